"""PyTorch's tensors, on the CPU or a GPU."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import tensorbench as tb
from tensorbench_arrays import allocations, dlpack, torch_state
from tensorbench_arrays.torch_autodiff import TorchAutodiff

DEVICE_NAMES = {"rocm": "ROCm", "mps": "MPS", "xpu": "XPU"}

TF32_DEVICES = {"cuda"}


class TorchArrays(tb.ArrayLibrary):
    """PyTorch's tensors, which share their memory with ours through DLPack, and its modules."""

    name = "torch"
    autodiff = TorchAutodiff()

    def owns(self, value: object) -> bool:
        import torch

        return isinstance(value, torch.Tensor)

    def device(self, array: Any) -> tuple[str, int]:
        import torch

        is_rocm = array.is_cuda and torch.version.hip
        return "rocm" if is_rocm else array.device.type, array.device.index or 0

    def unwrap(self, array: Any) -> Any:
        import torch

        plain = torch_state.plain(array).resolve_conj().resolve_neg()
        dtype = str(array.dtype).removeprefix("torch.")
        if dlpack.is_extension(dtype):
            plain = plain.view(getattr(torch, f"int{8 * array.itemsize}"))
        return dlpack.imported(plain, array.device.type, dtype)

    def wrap(self, array: Any, like: Any) -> Any:
        import torch

        dtype = getattr(torch, array.dtype.name)
        if dlpack.is_extension(array.dtype.name):
            array = array.view(f"i{array.itemsize}")
        if like is None:
            return torch.from_dlpack(array).view(dtype)
        with torch.inference_mode(like.is_inference()):
            tensor = torch.from_dlpack(array).view(dtype)
            # DLPack loses the strides of axes of size 1, by which PyTorch tells memory formats.
            axes = zip(like.shape, like.stride(), tensor.stride(), strict=True)
            strides = [given if size == 1 else own for size, given, own in axes]
            return torch_state.dressed(tensor.as_strided(tensor.shape, strides), like)

    def join(self, wrapped: Sequence[Any], whole: Any) -> None:
        """Give the tensors one storage, which is how `torch.compile` tells that they overlap."""
        import torch

        storage = torch.from_dlpack(whole.reshape(-1).view("u1")).untyped_storage()
        for tensor in wrapped:
            values = torch_state.plain(tensor)
            offset, rest = divmod(
                values.untyped_storage().data_ptr() - storage.data_ptr(), values.itemsize
            )
            if not rest:
                with torch.inference_mode(values.is_inference()):
                    tensor.data = values.set_(storage, offset, values.shape, values.stride())

    def why_refused(self, array: Any) -> str | None:
        if what := torch_state.unusual_kind(array):
            return what
        if (kind := self.device(array)[0]) not in ("cpu", "cuda"):
            return f"a tensor on the device {DEVICE_NAMES.get(kind, kind)}"
        return dlpack.why_type_is_refused(array.dtype)

    def attributes(self, array: Any) -> dict[str, Any]:
        if torch_state.unusual_kind(array):
            return {}
        gradient = torch_state.gradient_of(array)
        return dict(vars(array)) | ({} if gradient is None else {"grad": gradient})

    def copy(self, array: Any) -> Any:
        import torch

        if self.why_refused(array):
            return array.detach().clone()
        values, pinned = torch_state.plain(array), self.is_pinned(array)
        copy = torch.empty_like(values, pin_memory=pinned).copy_(values)
        self.wait(copy)
        return torch_state.dressed(copy, array)

    def is_pinned(self, array: Any) -> bool:
        return not self.why_refused(array) and bool(array.is_pinned())

    def pinned_bytes(self, nbytes: int) -> Any:
        import torch

        return torch.zeros(nbytes, dtype=torch.uint8, device="cpu", pin_memory=True).numpy()

    def is_module(self, value: object) -> bool:
        import torch

        training = torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler, torch.amp.GradScaler
        return isinstance(value, (torch.nn.Module, *training))

    def weights(self, module: Any) -> dict[str, Any]:
        return torch_state.weights_of(module)

    def is_learned(self, name: str, array: Any) -> bool:
        import torch

        is_statistic = name.endswith(("running_mean", "running_var"))
        return is_statistic or isinstance(array, torch.nn.Parameter)

    @contextmanager
    def watching_weights(self, watcher: Callable[[str, Any], object]) -> Iterator[None]:
        from torch.nn.modules import module as hooks

        def on_parameter(module: Any, name: str, parameter: Any) -> None:
            watcher(name, parameter)

        def on_layer(module: Any, name: str, layer: Any) -> None:
            """A layer sets its parameters' values after it has registered them."""
            for own, parameter in (
                layer.named_parameters(recurse=False) if layer is not None else ()
            ):
                watcher(own, parameter)

        with (
            hooks.register_module_parameter_registration_hook(on_parameter),
            hooks.register_module_module_registration_hook(on_layer),
        ):
            yield

    def saved_values(self, array: Any) -> tb.Saved | None:
        if self.why_refused(array):
            return torch_state.SavedWhole.of(array)
        return torch_state.SavedValues(array)

    def saved_attributes(self, array: Any) -> tb.Saved | None:
        return None if self.why_refused(array) else torch_state.SavedAttributes(array)

    def forget_values(self) -> None:
        import torch

        torch.clear_autocast_cache()

    def is_future(self, value: object) -> bool:
        import torch

        return isinstance(value, torch._C.Future)

    def uncompiled(self) -> AbstractContextManager[object]:
        from tensorbench_arrays import torch_precision

        return torch_precision.uncompiled()

    def at_full_precision(self, device: str) -> AbstractContextManager[object] | None:
        from tensorbench_arrays import torch_precision

        return torch_precision.without_tf32() if device in TF32_DEVICES else None

    def release(self) -> None:
        import torch

        torch.cuda.empty_cache()

    def in_float64(self, call: Callable[[], Any]) -> Any:
        from tensorbench_arrays import torch_precision

        return torch_precision.in_float64(call)

    def with_rounded_products(self, call: Callable[[], Any], math: str | None, device: str) -> Any:
        from tensorbench_arrays import torch_precision

        if math is None and device not in TF32_DEVICES:
            return super().with_rounded_products(call, math, device)
        return torch_precision.with_rounded_products(call, math)

    def seeded(self, seed: int) -> AbstractContextManager[object]:
        from tensorbench_arrays import torch_precision

        return torch_precision.seeded(seed)

    def rewinder(self, value: Any) -> Callable[[], object] | None:
        import torch

        is_generator = isinstance(value, torch.Generator)
        return partial(value.set_state, value.get_state()) if is_generator else None

    def draws(self, call: Callable[[], Any]) -> bool:
        from tensorbench_arrays import torch_precision

        return torch_precision.draws(call)

    def poisoner(self, array: Any) -> Callable[[], object]:
        import torch

        return partial(torch.full, (array.nbytes,), 0xFF, dtype=torch.uint8, device=array.device)

    def peak_bytes(self, run: Callable[[], object], device: str) -> int | None:
        return allocations.of_torch(run, device)

    def wait(self, array: Any) -> None:
        import torch

        if array.is_cuda:
            torch.cuda.synchronize(array.device)
        elif self.is_pinned(array):  # A GPU may still be copying into it.
            torch.cuda.synchronize()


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
