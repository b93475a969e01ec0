"""Compiles the values of some arguments in, which removes branches and unrolls loops.

The types stay the same, so another value repeats only LLVM's share of the compilation.
"""

# mypy: allow-subclassing-any, allow-untyped-decorators

from dataclasses import dataclass
from typing import Any

from numba.core import cgutils, types
from numba.core.imputils import lower_constant
from numba.extending import models, register_model, typeof_impl

from tensorbench_numba.simd.extend import INT64, Code, Value, primitive


@dataclass(frozen=True)
class Constants:
    """The value of each 64-bit word of a block of arguments, or None if it is read at run time."""

    words: tuple[int | None, ...]


class _ConstantsType(types.Type):
    def __init__(self, constants: Constants) -> None:
        self.words = constants.words
        super().__init__(f"Constants{self.words}")


register_model(_ConstantsType)(models.OpaqueModel)


@typeof_impl.register(Constants)
def _typeof_constants(constants: Constants, _: Any) -> _ConstantsType:
    return _ConstantsType(constants)


@lower_constant(_ConstantsType)
def _lower_constants(context: Any, *_: Any) -> Any:
    return context.get_dummy_value()


@primitive(lambda block, _: block.dtype)
def load_arguments(code: Code, block: Value, constants: Value) -> Any:
    """Return `block[0]`, with the constants in place of their words."""
    builder = code.builder
    copy = cgutils.alloca_once_value(builder, builder.load(block.llvm))
    words = builder.bitcast(copy, INT64.as_pointer())
    for index, word in enumerate(constants.type.words):
        if word is not None:
            builder.store(INT64(word), builder.gep(words, [INT64(index)]))
    return builder.load(copy)
