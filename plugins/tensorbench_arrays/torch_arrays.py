"""PyTorch's tensors, on the CPU or a GPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import tensorbench as tb
from tensorbench_arrays import dlpack


class TorchArrays(tb.ArrayLibrary):
    """PyTorch's dense tensors, which share their memory with ours through DLPack."""

    name = "torch"

    def owns(self, value: object) -> bool:
        import torch

        return isinstance(value, torch.Tensor) and value.layout == torch.strided

    def device(self, array: Any) -> tuple[str, int]:
        return array.device.type, array.device.index or 0

    def unwrap(self, array: Any) -> Any:
        import torch

        plain = array.detach().resolve_conj().resolve_neg()
        dtype = str(array.dtype).removeprefix("torch.")
        if dlpack.is_extension(dtype):
            plain = plain.view(getattr(torch, f"int{8 * array.itemsize}"))
        return dlpack.imported(plain, array.device.type, dtype)

    def wrap(self, array: Any, like: Any) -> Any:
        import torch

        dtype = getattr(torch, array.dtype.name)
        if dlpack.is_extension(array.dtype.name):
            array = array.view(f"i{array.itemsize}")
        return torch.from_dlpack(array).view(dtype).requires_grad_(like.requires_grad)

    def poisoned_like(self, array: Any) -> Any:
        import torch

        return torch.full((array.nbytes,), 0xFF, dtype=torch.uint8, device=array.device)

    def wait(self, array: Any) -> None:
        import torch

        if array.is_cuda:
            torch.cuda.synchronize(array.device)


@contextmanager
def limited_threads(threads: int) -> Iterator[None]:
    """Limit PyTorch's own thread pool for a while."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)
