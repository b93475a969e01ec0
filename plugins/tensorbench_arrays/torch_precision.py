"""Runs any PyTorch code in float64, or with products in a lower precision, and changes none of it.

Importing this imports PyTorch.
"""

import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
from torch.utils.weak import WeakIdKeyDictionary

import tensorbench as tb

CASTS = {"float": "double", "half": "double", "bfloat16": "double", "cfloat": "cdouble"}

CONVOLUTION = re.compile(r"convolution|conv\dd|conv_transpose")
RECURRENT = re.compile(r"rnn|lstm|gru")
PRODUCT = re.compile(r"mm$|mv$|dot$|matmul|^linear$|^bilinear|einsum|attention|transformer")

KEPT_BITS = {"tf32": 10, "float16": 10, "bfloat16": 7, "float8": 3}
"""The bits of the mantissa that each precision stores. Of the float8 types, this is e4m3."""

FLOAT32_BITS = 23


def in_float64(call: Callable[[], Any]) -> Any:
    """Make the call with a float64 twin in place of every narrower tensor that it touches."""
    with uncompiled(), _Float64() as mode:
        returned = call()
    return mode.with_twins(returned)


def with_rounded_products(call: Callable[[], Any], math: str | None) -> Any:
    """Make the call with the operands of its products rounded, or raise if it has none."""
    with uncompiled(), _RoundedProducts(math) as mode:
        returned = call()
    if not mode.has_rounded:
        raise tb.Unsupported("it has no such products")
    return returned


def draws(call: Callable[[], Any]) -> bool:
    """Return whether the call draws from the default generators."""
    before = generator_states()
    call()
    return not all(map(torch.equal, before, generator_states()))


@contextmanager
def without_tf32() -> Iterator[None]:
    """Keep cuDNN from using TF32 for a while, as it does by default."""
    cudnn, switches = torch.backends.cudnn, list[tuple[Any, str, object]]()
    if hasattr(cudnn, "conv"):
        switches = [(getattr(cudnn, kind), "fp32_precision", "ieee") for kind in ("conv", "rnn")]
    with uncompiled(), ExitStack() as undo:
        for owner, name, off in switches or [(cudnn, "allow_tf32", False)]:
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, off)
        yield


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the default generators for a while, and then put back their states."""
    generators, states = _generators(), generator_states()
    try:
        for generator in generators:
            generator.manual_seed(seed)
        yield
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)


def generator_states() -> list[torch.Tensor]:
    return [generator.get_state() for generator in _generators()]


def _generators() -> list[torch.Generator]:
    return [torch.default_generator, *torch.cuda.default_generators]


def uncompiled() -> AbstractContextManager[object]:
    """Keep a call from compiled code, which would be compiled again and lose its CUDA graphs."""
    if "torch._dynamo" not in sys.modules:  # Nothing is compiled, and the import takes seconds.
        return nullcontext()
    stance: AbstractContextManager[object] = torch.compiler.set_stance("force_eager")
    return stance


class _Float64(TorchFunctionMode):  # type: ignore[misc]
    """Gives every operation the twins of its tensors, so that it also writes only to those."""

    def __init__(self) -> None:
        super().__init__()
        self._twins = WeakIdKeyDictionary()

    def __torch_function__(
        self,
        func: Any,
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name == "data_ptr" and args[0].is_floating_point():
            raise TypeError("a kernel that takes addresses is compiled for the types that it got")
        if name == "view" and any(isinstance(v, torch.dtype) for v in (*args, *kwargs.values())):
            if args[0].is_floating_point():
                raise TypeError("the bits of a float64 are not those of a narrower type")
            return func(*args, **kwargs)
        if name in CASTS:
            func = getattr(torch.Tensor, CASTS[name])
        return func(*self._widened(args), **self._widened(kwargs))

    def with_twins(self, returned: Any) -> Any:
        """Put their twins in place of any tensors that were returned as they were found."""
        tensors = [leaf for leaf in tree_leaves(returned) if isinstance(leaf, torch.Tensor)]
        if not any(tensor in self._twins for tensor in tensors):
            return returned
        return tree_map_only(torch.Tensor, self._twin, returned)

    def _widened(self, values: Any) -> Any:
        def widened(value: Any) -> Any:
            if isinstance(value, torch.Tensor):
                return self._twin(value)
            return _wide_type(value) if isinstance(value, torch.dtype) else value

        return tree_map(widened, values, is_leaf=lambda value: isinstance(value, torch.Size))

    def _twin(self, tensor: torch.Tensor) -> torch.Tensor:
        if (dtype := _wide_type(tensor.dtype)) == tensor.dtype:
            return tensor
        if tensor not in self._twins:
            with torch.inference_mode(tensor.is_inference()), torch.enable_grad():
                twin = tensor.to(dtype)
                if tensor.is_leaf:  # Gradients then go to the twin, and not to the user's weight.
                    twin = twin.detach().requires_grad_(tensor.requires_grad)
                    twin.grad = None if tensor.grad is None else tensor.grad.to(dtype)
            self._twins[tensor] = twin
        found: torch.Tensor = self._twins[tensor]
        return found


def _wide_type(dtype: torch.dtype) -> torch.dtype:
    if dtype.is_complex:
        return torch.complex128
    return torch.float64 if dtype.is_floating_point else dtype


class _RoundedProducts(TorchDispatchMode):  # type: ignore[misc]
    """Rounds the operands of products to `math`, or else to TF32 where PyTorch's switches let it.

    So what is allowed does not depend on the kernel that cuDNN happens to choose. Operators are
    seen after they are dispatched, which includes those of TorchScript and of a backward pass.
    """

    def __init__(self, math: str | None) -> None:
        super().__init__()
        self._math = math
        self.has_rounded = False

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Skipping it would import it, and it is switched off already.

    def __torch_dispatch__(
        self,
        func: Any,
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        first = next((value for value in args if isinstance(value, torch.Tensor)), None)
        if first is None or func._schema.is_mutable or not self._applies(name, first):
            return func(*args, **kwargs)
        self.has_rounded = True
        # PyTorch's libraries round to the nearest TF32, and Triton's `dot` cuts the bits off.
        rounded = partial(_rounded, KEPT_BITS[self._math or "tf32"], self._math == "tf32")
        result = func(*tree_map_only(torch.Tensor, rounded, args), **kwargs)
        if self._math in ("float16", "bfloat16"):  # Autocast stores the result so too.
            return tree_map_only(torch.Tensor, rounded, result)
        return result

    def _applies(self, operator: str, first: torch.Tensor) -> bool:
        if self._math:
            return any(kind.search(operator) for kind in (CONVOLUTION, RECURRENT, PRODUCT))
        return first.dtype == torch.float32 and allows_tf32(operator)


def allows_tf32(operator: str) -> bool:
    """Return whether PyTorch's switches now let this operator use TF32 on a GPU."""
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    for kind, name in (CONVOLUTION, "conv"), (RECURRENT, "rnn"), (PRODUCT, None):
        if kind.search(operator):
            if not hasattr(cudnn, "conv"):  # Each kind has had a switch since PyTorch 2.9.
                return bool((cudnn if name else matmul).allow_tf32)
            return bool((getattr(cudnn, name) if name else matmul).fp32_precision == "tf32")
    return False


def _rounded(kept: int, cuts_off: bool, tensor: torch.Tensor) -> torch.Tensor:
    """Round a tensor's mantissas to so many bits. Its range stays, as it does with scaling."""
    if not tensor.is_floating_point() or tensor.layout != torch.strided:
        return tensor
    unit = 1 << (FLOAT32_BITS - kept)
    bits = tensor.float().view(torch.int32) + (0 if cuts_off else unit // 2)
    rounded = bits.bitwise_and_(-unit).view(torch.float32).to(tensor.dtype)
    return torch.where(rounded.float().isfinite(), rounded, tensor)
