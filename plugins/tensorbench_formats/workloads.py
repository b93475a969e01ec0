"""A definition at one of its workloads, which is a problem of SOL-ExecBench or FlashInfer-Bench."""

import ast
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

import tensorbench as tb
from tensorbench_formats import distributions, schema
from tensorbench_formats.distributions import Distribution
from tensorbench_formats.tasks import TorchTask

FLASHINFER_TOLERANCE = 1e-2
"""FlashInfer-Bench's default, for the absolute error and for the relative one."""

FLASHINFER_SHARES = {"moe": 0.95}
"""The kinds of operation for which it lets some elements be off, from its `eval_config.yaml`."""

_OPERATORS: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
}


class Workload(TorchTask):
    """What the two formats share. One that does not fit its definition raises ValueError."""

    def __init__(
        self,
        definition: schema.Definition,
        workload: schema.Workload,
        files: Sequence[Path],
        root: Path,
    ) -> None:
        """`files` are the definition's and the workload's. Stored tensors are under `root`."""
        self.definition, self.workload = definition, workload
        self.name, self.family = definition.name, definition.op_type
        self.source = definition.reference
        self._sizes = _sizes(definition, workload)
        self.axes = {
            name: self._sizes[name]
            for name, axis in definition.axes.items()
            if isinstance(axis, schema.Variable)
        }
        self._shapes = {name: self._shape(one) for name, one in definition.inputs.items()}
        if unknown := [name for name in workload.inputs if name not in definition.inputs]:
            raise ValueError(f"{definition.name} has no input {unknown[0]!r}")
        self._custom = list(self._inputs_of(schema.Custom))
        if self._custom and not definition.custom_inputs_entrypoint:
            raise ValueError(f"{definition.name} has no custom_inputs_entrypoint for custom inputs")
        stored = self._inputs_of(schema.Stored)
        self._blobs = {name: _found(one.path, root) for name, one in stored.items()}
        self.files = [one.absolute() for one in (*files, *self._blobs.values()) if one.exists()]
        self.modules = ("torch", "safetensors") if stored else ("torch",)
        # A definition has a generator of its own where not any values will do.
        self.fixed = [
            at
            for at, name in enumerate(definition.inputs)
            if name in self._custom or not self.distribution(name).may_be_scaled
        ]
        as_read = msgspec.to_builtins(workload)
        del as_read["tolerance"]
        self.facts = {"definition": definition.name, "workload": as_read}

    def distribution(self, name: str) -> Distribution:
        """Return the distribution of an input, were it random."""
        is_probability = (self.definition.op_type, name) == ("sampling", "probs")
        return Distribution.SOFTMAX if is_probability else Distribution.PLAIN

    def reference(self, setup: tb.Setup) -> Callable[..., Any]:
        tensors = {**self.definition.inputs, **self.definition.outputs}
        if packed := [name for name, one in tensors.items() if one.dtype.startswith("float4")]:
            raise tb.Unsupported(f"{packed[0]} holds 4-bit floats, which cannot be checked")
        if absent := [file for file in self._blobs.values() if not file.exists()]:
            raise tb.Unsupported(f"its stored inputs are missing: there is no {absent[0]}")
        return self.returning_outputs(self.module().run, setup)

    def returning_outputs(self, run: Callable[..., Any], setup: tb.Setup) -> Callable[..., Any]:
        """Wrap a function so that its results are tensors, in the order of the outputs."""
        import torch

        dtypes = {name: getattr(torch, one.dtype) for name, one in self.definition.outputs.items()}
        device = setup.device

        def call(*arguments: Any) -> Any:
            results = run(*arguments)
            if isinstance(results, dict):
                results = [results[name] for name in dtypes]
            elif not isinstance(results, tuple | list):
                results = [results]
            if len(results) != len(dtypes):
                raise ValueError(f"it returned {len(results)} results for {', '.join(dtypes)}")
            tensors = [
                torch.tensor(one, dtype=dtype, device=device)
                if isinstance(one, int | float)
                else one
                for one, dtype in zip(results, dtypes.values(), strict=True)
            ]
            return tensors if len(tensors) > 1 else tensors[0]

        return call

    def inputs(self, setup: tb.Setup) -> list[Any]:
        import torch

        scalars = self._inputs_of(schema.Scalar)
        known: dict[str, Any] = {name: one.value for name, one in scalars.items()}
        torch.manual_seed(setup.seed)
        if self._custom:
            generate = getattr(self.module(), str(self.definition.custom_inputs_entrypoint))
            made = generate(self._sizes | known, torch.device(setup.device))
            known |= {name: made[name] for name in self._custom}
        known |= {name: self._stored(name) for name in self._blobs}
        with torch.device(setup.device):
            values = [known[name] if name in known else self._drawn(name) for name in self._shapes]
        return [one.to(setup.device) if torch.is_tensor(one) else one for one in values]

    def _inputs_of(self, kind: type[schema.Kind]) -> dict[str, schema.Kind]:
        return {name: one for name, one in self.workload.inputs.items() if isinstance(one, kind)}

    def _shape(self, tensor: schema.Tensor) -> list[int]:
        axes = list(map(str, tensor.shape or ()))
        if unknown := [axis for axis in axes if not (axis in self._sizes or axis.isdecimal())]:
            raise ValueError(f"{self.name} has no axis {unknown[0]!r}")
        return [self._sizes[axis] if axis in self._sizes else int(axis) for axis in axes]

    def _drawn(self, name: str) -> Any:
        tensor = self.definition.inputs[name]
        values = distributions.draw(self.distribution(name), self._shapes[name], tensor.dtype)
        return values.item() if tensor.shape is None else values

    def _stored(self, name: str) -> Any:
        from safetensors import safe_open

        key, file = self._inputs_of(schema.Stored)[name].tensor_key, self._blobs[name]
        with safe_open(file, "pt") as stored:
            tensor = stored.get_tensor(key).clone()  # The caller may write to it.
        found = f"{str(tensor.dtype).removeprefix('torch.')}{list(tensor.shape)}"
        if found != (wanted := f"{self.definition.inputs[name].dtype}{self._shapes[name]}"):
            raise ValueError(f"{key} in {file.name} is {found}, but {name} must be {wanted}")
        return tensor


class FlashInferWorkload(Workload):
    @property
    def matched_share(self) -> float:  # type: ignore[override]
        return FLASHINFER_SHARES.get(self.definition.op_type or "", 1.0)

    def is_close(self, xp: Any, actual: Any, expected: Any, setup: tb.Setup) -> Any:
        return abs(actual - expected) <= FLASHINFER_TOLERANCE * xp.maximum(1, abs(expected))


class SolWorkload(Workload):
    @property
    def tolerance(self) -> schema.Tolerance:
        return self.workload.tolerance or schema.Tolerance()

    @property
    def matched_share(self) -> float:  # type: ignore[override]
        share = self.tolerance.required_matched_ratio
        return self.tolerance.required_match_ratio if share is None else share

    def distribution(self, name: str) -> Distribution:
        found = distributions.by_name(name, self.definition.inputs[name], self._shapes[name])
        return super().distribution(name) if found is Distribution.PLAIN else found

    def is_close(self, xp: Any, actual: Any, expected: Any, setup: tb.Setup) -> Any:
        """Accept no element if one is over the cap or not finite, or if all are wrongly zero."""
        limits = self.tolerance
        error = xp.where(actual == expected, 0, abs(actual - expected))
        cap = math.inf if limits.max_error_cap is None else limits.max_error_cap
        is_sound = (xp.isfinite(error) & (error <= cap)).all() & (actual.any() | ~expected.any())
        return (error <= limits.max_atol + limits.max_rtol * abs(expected)) & is_sound


def _sizes(definition: schema.Definition, workload: schema.Workload) -> dict[str, int]:
    """Return the size of every axis. An expression may use any but the expressions after it."""
    sizes = {}
    for name, axis in definition.axes.items():
        if isinstance(axis, schema.Constant):
            sizes[name] = axis.value
        elif isinstance(axis, schema.Variable):
            if name not in workload.axes:
                raise ValueError(f"the workload gives no size for the axis {name!r}")
            sizes[name] = workload.axes[name]
    for name, axis in definition.axes.items():
        if isinstance(axis, schema.Expression):
            try:
                sizes[name] = int(_value(ast.parse(axis.expression, mode="eval").body, sizes))
            except (SyntaxError, ValueError, ArithmeticError) as error:
                raise ValueError(f"the axis {name} = {axis.expression}: {error}") from None
    return sizes


def _value(node: ast.expr, sizes: Mapping[str, int]) -> Any:
    match node:
        case ast.Constant(value=int() | float() as number):
            return number
        case ast.Name(id=name) if name in sizes:
            return sizes[name]
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_value(operand, sizes)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_value(left, sizes), _value(right, sizes))
    raise ValueError(f"{ast.unparse(node)} is neither a number, a known axis nor arithmetic")


def _found(path: str, root: Path) -> Path:
    """Return a stored tensor's file. SOL-ExecBench's paths start above a problem's folder."""
    root = root.resolve()
    candidates = [folder / path for folder in (root, *root.parents)]
    return next(filter(Path.exists, candidates), candidates[0])
