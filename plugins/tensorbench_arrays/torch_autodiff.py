"""PyTorch's autograd. Gradients are returned and never accumulated, so no `.grad` changes."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import tensorbench as tb
from tensorbench_arrays.torch_state import plain


class TorchAutodiff(tb.Autodiff):
    """Differentiates with respect to every tensor that requires a gradient."""

    needs = "a tensor with requires_grad=True"

    def is_differentiable(self, value: object) -> bool:
        import torch

        return isinstance(value, torch.Tensor) and value.requires_grad

    def passes(self, function: Callable[..., Any], select: Callable[[Any], Any]) -> tb.Passes:
        return _Passes(function, select)

    def constant(self, array: Any) -> Any:
        return plain(array)

    def recording(self) -> Any:
        return _recording()

    def used(
        self, outputs: Sequence[Any], given: Sequence[Any], held: Mapping[str, Any]
    ) -> set[int]:
        nodes = _graph_of(outputs)
        for name, tensor in held.items():
            # A view's node saves nothing, but any other would be freed by the first backward pass.
            if tensor.grad_fn in nodes and not (tensor._is_view() and tensor._base.is_leaf):
                raise TypeError(
                    f"it uses {name}, whose graph a backward pass would free: compute it in the "
                    "function, or pass it as an argument"
                )
        leaves = [node.variable for node in nodes if hasattr(node, "variable")]
        return set(map(id, [*leaves, *outputs, *(one for one in given if not one.is_leaf)]))

    def signature(self, function: Callable[..., Any]) -> inspect.Signature:
        module = getattr(function, "_orig_mod", function)
        return inspect.signature(getattr(module, "forward", module))


class _Passes(tb.Passes):
    def __init__(self, function: Callable[..., Any], select: Callable[[Any], Any]) -> None:
        import torch

        self._torch, self._function, self._select = torch, function, select

    def forward(self, call: tb.Call) -> tuple[Any, Callable[[Sequence[Any]], Sequence[Any]]]:
        torch = self._torch
        if not torch.is_grad_enabled() or torch.is_inference_mode_enabled():
            with _recording():
                return self.forward(call)
        # An input that is overwritten gets a new place in the graph, and its old one is wanted.
        edge_of = torch.autograd.graph.get_gradient_edge
        edges = [one if one.is_leaf else edge_of(one) for one in call.inputs]
        output = self._function(*call.positional, **call.keywords)
        return output, partial(self._backward, self._select(output), call.inputs, edges)

    def _backward(
        self,
        outputs: Sequence[Any],
        inputs: Sequence[Any],
        edges: Sequence[Any],
        cotangents: Sequence[Any],
    ) -> list[Any]:
        gradients = self._torch.autograd.grad(outputs, edges, cotangents, allow_unused=True)
        return [
            one.new_zeros(()).expand(one.shape) if gradient is None else gradient
            for one, gradient in zip(inputs, gradients, strict=True)
        ]


@contextmanager
def _recording() -> Iterator[None]:
    import torch

    with torch.inference_mode(False), torch.enable_grad():
        yield


def _graph_of(outputs: Sequence[Any]) -> set[Any]:
    """Return the nodes that a backward pass from these outputs may run."""
    nodes, waiting = set(), [output.grad_fn for output in outputs]
    while waiting:
        if (node := waiting.pop()) is not None and node not in nodes:
            nodes.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return nodes
