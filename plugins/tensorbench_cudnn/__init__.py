"""This plugin offers the `cudnn` backend, with XLA's denylist and TensorFlow's switches.

Only declarations are here. The rest is imported when it is needed, which keeps `--list` quick.
"""

from collections.abc import Mapping
from typing import Any

import tensorbench as tb
from tensorbench_cudnn.options import declared_options
from tensorbench_shapes import Layer

Array = Any
Settings = Mapping[str, Any]

CONVOLUTIONS = ("convolutionLayer", "convolution")
HOW_TO_INSTALL = "make bench-gpu, or pip install '.[cudnn13]' (or cudnn12) in a clone"


class CudnnBackend(tb.Backend):
    def unavailable(self, options: Settings) -> str | None:
        if not options["use_cudnn"]:
            return "TF_USE_CUDNN or --use-cudnn turns it off"
        return super().unavailable(options)

    def discover(self) -> Mapping[str, str]:
        from tensorbench_cudnn.library import cudnn_version

        try:
            return {"cuDNN": ".".join(map(str, cudnn_version()))}
        except tb.Unsupported as reason:
            raise tb.Unsupported(f"{reason}; to install: {HOW_TO_INSTALL}") from None


def _every_algorithm(problem: tb.Problem, axes: Settings, options: Settings) -> list[str]:
    from tensorbench_cudnn.convolution import candidates_for

    return list(candidates_for(problem, axes["math"], options).algorithms)


backend = CudnnBackend("cudnn", "cuda", requires=["cupy"], install=HOW_TO_INSTALL)
backend.axis(
    "math", ["strict", "tf32"], default="strict", operations=CONVOLUTIONS, methods=["tf32"]
)
backend.axis(
    "algo",
    ["auto", "all"],
    default="auto",
    operations=CONVOLUTIONS,
    expand={"all": _every_algorithm},
)


@backend.implements("convolutionLayer")
@backend.implements("convolution")
def convolve(problem: tb.Problem, first: Array, second: Array, out: Array) -> tb.Kernel:
    from tensorbench_cudnn.convolution import set_up

    return set_up(problem, first, second, out)


@backend.implements("layoutTransform")
def layout_transform(problem: tb.Problem, a: Array, out: Array) -> tb.Kernel:
    from tensorbench_cudnn.library import transform

    return transform(a, out, tb.context().stream)


@tb.hookimpl
def tensorbench_backends() -> list[tb.Backend]:
    return [backend]


@tb.hookimpl
def tensorbench_metrics() -> list[tb.Metric]:
    return [
        tb.Metric("algorithm", "algorithm", hint="algorithm", axis="algo"),
        tb.Metric("workspace", "workspace"),
        tb.Metric("workspace_mib", unit="MiB", hint="workspace"),
        tb.Metric("heuristic", hint="pick"),
    ]


@tb.hookimpl
def tensorbench_options() -> list[tb.Option]:
    return declared_options()


@tb.hookimpl
def tensorbench_benchmarks(command: str, options: Settings) -> None:
    """Offer no benchmarks, but report a bad denylist here, before anything runs."""
    if not options["list"]:
        from tensorbench_cudnn.denylist import validate

        validate(options, checking=command == "check")


@tb.hookimpl
def tensorbench_defaults(problem: tb.Problem, command: str) -> Settings | None:
    if not isinstance(problem, Layer):
        return None
    from tensorbench_cudnn.defaults import defaults_for

    return defaults_for(problem, checking=command == "check")


@tb.hookimpl
def tensorbench_explain(problem: tb.Problem, facts: Settings, options: Settings) -> str | None:
    from tensorbench_cudnn.failures import explain

    return explain(problem, facts, options, on_cudnn=facts["backend"] == backend.name)
