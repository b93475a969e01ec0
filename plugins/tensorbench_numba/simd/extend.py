"""The two ways to add a function to compiled code: in Python, or as LLVM instructions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing import templates
from numba.extending import lower_builtin, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])
TypeRule = Callable[..., Any]

OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
INT32 = ir.IntType(32)
INT64 = ir.IntType(64)


@dataclass(frozen=True)
class Value:
    """An argument of a primitive while it is compiled: its Numba type and its LLVM value."""

    type: Any
    llvm: Any


@dataclass(frozen=True)
class Code:
    """The place where a primitive writes its instructions."""

    context: Any
    builder: Any
    result_type: Any

    def cast(self, value: Value, to: Any) -> Any:
        return self.context.cast(self.builder, value.llvm, value.type, to)

    def call(self, name: str, returns: Any, *arguments: Any, **options: Any) -> Any:
        """Call an LLVM intrinsic or a function of the C library."""
        signature = ir.FunctionType(returns, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, arguments, **options)


def jit(function: Function) -> Function:
    """Compile `function` into whichever compiled code calls it."""
    no_wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    register_jitable(forceinline=True, **no_wrappers, **OPTIONS)(function)
    return function


def primitive(result: TypeRule) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Define a function of compiled code by the instructions that it emits.

    `result` maps the argument types to the result type. The decorated function gets a `Code` and
    a `Value` for each argument, and returns the LLVM value of the result.
    """

    def define(emit: Callable[..., Any]) -> Callable[..., Any]:
        overload(emit, result, emit, [types.VarArg(types.Any)])
        return emit

    return define


def overload(key: Any, result: TypeRule, emit: Callable[..., Any], *accepts: Sequence[Any]) -> None:
    """Give a function or an operator a meaning for each list of argument types in `accepts`."""
    templates.infer_global(key, types.Function(_template(key, result)))
    for argument_types in accepts:
        lower_builtin(key, *argument_types)(_lowering(emit))


def method(owner: type, result: TypeRule) -> Callable[[Function], Function]:
    """Define a method of the Numba type `owner`, in the way that `primitive` defines a function."""

    def define(emit: Function) -> Function:
        template = _template(emit, result)

        def resolve(_: Any, instance: Any) -> Any:
            return types.BoundFunction(template, instance)

        members = {"key": owner, f"resolve_{emit.__name__}": resolve}
        templates.infer_getattr(type("Method", (templates.AttributeTemplate,), members))
        lower_builtin(emit, owner, types.VarArg(types.Any))(_lowering(emit))
        return emit

    return define


def nothing(*_: Any) -> Any:
    """Give the result type of a primitive that returns nothing."""
    return types.none


def integer(*_: Any) -> Any:
    """Give the result type of a primitive that returns an integer."""
    return types.int64


def like_first(first: Any, *_: Any) -> Any:
    """Give the result type of a primitive that returns the type of its first argument."""
    return first


def _template(key: Any, result: TypeRule) -> Any:
    def generic(template: Any, arguments: tuple[Any, ...], _: Any) -> Any:
        receiver = getattr(template, "this", None)
        returns = result(*arguments) if receiver is None else result(receiver, *arguments)
        if returns is None:
            return None
        return templates.Signature(returns, arguments, receiver)

    return type(
        "Rule", (templates.AbstractTemplate,), {"key": staticmethod(key), "generic": generic}
    )


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        code = Code(context, builder, signature.return_type)
        value = emit(code, *map(Value, signature.args, arguments))
        return context.get_dummy_value() if signature.return_type == types.none else value

    return lower
