"""What a PyTorch tensor is besides its elements, and how to save it and put it back in place."""

from functools import cache
from typing import Any, Self

SMALL_BYTES = 2**20
"""A smaller tensor is always saved where it is, since a thousand such take only a gibibyte."""


def unusual_kind(tensor: Any) -> str | None:
    """Say what a tensor is, unless its elements lie in one block of memory, at strides."""
    import torch

    kind = type(tensor)
    if tensor.is_nested:
        return "a nested tensor"
    if torch.nn.parameter.is_lazy(tensor):
        return "a lazy module's parameter, before its first call"
    if kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return f"a {kind.__name__}"
    if tensor.is_quantized:
        return "a quantized tensor"
    if tensor.layout != torch.strided:
        return f"a tensor of the layout {str(tensor.layout).removeprefix('torch.')}"
    return None


def plain(tensor: Any) -> Any:
    """Return a `torch.Tensor` on the same memory, outside autograd and any subclass."""
    import torch

    with torch._C.DisableTorchFunctionSubclass():
        return tensor.data


def dressed(tensor: Any, like: Any) -> Any:
    """Give a plain tensor the class of `like`, and its place in autograd."""
    import torch

    tensor = torch.Tensor._make_subclass(type(like), tensor, like.requires_grad and like.is_leaf)
    if not like.is_leaf:  # Unlike a leaf, it may be overwritten.
        with torch.enable_grad():
            _computed().apply(tensor, torch.zeros((), device="cpu", requires_grad=True))
    return tensor


def gradient_of(tensor: Any) -> Any:
    return tensor.grad if tensor.is_leaf or tensor.retains_grad else None


def weights_of(module: Any) -> dict[str, Any]:
    """Return a module's parameters, buffers and other tensors, named as if it were not compiled."""
    import torch

    if not isinstance(module, torch.nn.Module):
        return {}
    weights = dict([*module.named_parameters(), *module.named_buffers()])
    for prefix, part in module.named_modules():
        for name, value in vars(part).items():
            if isinstance(value, torch.Tensor):
                weights[f"{prefix}.{name}".lstrip(".")] = value
    return {name.replace("_orig_mod.", ""): tensor for name, tensor in weights.items()}


class SavedValues:
    """A tensor's elements. Bits are compared, since a Triton kernel's writes raise no version."""

    def __init__(self, tensor: Any) -> None:
        import torch

        values = plain(tensor)
        values = values.conj() if values.is_conj() else values
        values = values._neg_view() if values.is_neg() else values
        values = torch.view_as_real(values) if values.is_complex() else values
        self._bits = values.view(getattr(torch, f"int{8 * values.itemsize}"))
        self._saved = self._bits.to("cpu" if _crowds_its_gpu(values) else values.device, copy=True)

    def has_changed(self) -> bool:
        return not self._bits.equal(self._saved.to(self._bits.device))

    def restore(self) -> None:
        import torch

        with torch.inference_mode():  # Only there can a tensor that was made there be written.
            self._bits.copy_(self._saved)
        if self._bits.is_cuda:
            torch.cuda.synchronize(self._bits.device)


class SavedWhole:
    """A tensor that only PyTorch's own operations can write, such as a sparse one."""

    def __init__(self, tensor: Any) -> None:
        self._tensor, self._saved, self._version = tensor, tensor.detach().clone(), tensor._version

    @classmethod
    def of(cls, tensor: Any) -> Self | None:
        import torch

        if torch.nn.parameter.is_lazy(tensor):
            raise TypeError(f"a function holds {unusual_kind(tensor)}: call the module once first")
        return None if tensor.is_inference() or tensor.is_meta else cls(tensor)

    def has_changed(self) -> bool:
        return bool(self._tensor._version != self._version)

    def restore(self) -> None:
        import torch

        with torch.no_grad():
            self._tensor.copy_(self._saved)
        self._version = self._tensor._version


class SavedAttributes:
    """A tensor's memory, shape and type, which `.data =` and `.half()` change, and its gradient."""

    def __init__(self, tensor: Any) -> None:
        self._tensor, self._data, self._gradient = tensor, plain(tensor), gradient_of(tensor)
        self._requires_grad = tensor.requires_grad

    def has_changed(self) -> bool:
        tensor = self._tensor
        return (
            _place_of(plain(tensor)) != _place_of(self._data)
            or gradient_of(tensor) is not self._gradient
            or tensor.requires_grad != self._requires_grad
        )

    def restore(self) -> None:
        tensor = self._tensor
        if tensor.requires_grad and not (self._requires_grad or tensor._is_view()):
            tensor.detach_()  # An update in place may have drawn it into a graph.
        if _place_of(plain(tensor)) != _place_of(self._data):
            tensor.data = self._data
        if tensor.is_leaf:
            tensor.requires_grad_(self._requires_grad)
            tensor.grad = self._gradient


def _crowds_its_gpu(tensor: Any) -> bool:
    """Return whether a copy would leave under half of the GPU, which the calls may well need."""
    import torch

    if not tensor.is_cuda or tensor.nbytes < SMALL_BYTES:
        return False
    free, total = torch.cuda.mem_get_info(tensor.device)
    return bool(free - tensor.nbytes < total / 2)


def _place_of(tensor: Any) -> tuple[object, ...]:
    return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


@cache
def _computed() -> Any:
    """Return an operation that does nothing in place, but makes its tensor a computed one."""
    import torch

    class Computed(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, tensor: Any, anchor: Any) -> Any:
            context.mark_dirty(tensor)
            return tensor

        @staticmethod
        def backward(context: Any, gradient: Any) -> tuple[None, None]:
            return None, None

    return Computed
