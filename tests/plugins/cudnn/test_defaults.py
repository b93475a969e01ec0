"""The cuDNN plugin gives its defaults to the layers that the shapes plugin reads."""

import pytest

from support import in_process
from tensorbench_cudnn import tensorbench_defaults
from tensorbench_shapes import Layer

RIVAL = """
import tensorbench as tb

backend = tb.Backend("rival")
backend.axis("math", ["strict", "tf32"], default="strict", methods=["tf32"])
backend.implements("convolutionLayer")(lambda problem, x, w, out: lambda: None)
"""
CONFIG = """convolution_benchmark {
  label: "mine"
  input { dimension: [1, 1, 4] data_type: DATA_FLOAT format: TENSOR_NCHW }
  filter { dimension: [1, 1, 3] data_type: DATA_FLOAT format: TENSOR_NCHW }
  all_algos: CONVOLUTION_FWD
}"""


@pytest.mark.parametrize(
    ("settings", "command", "algo", "math"),
    [
        ({}, "run", "auto", "strict"),
        ({}, "check", "all", "strict"),
        ({"algorithm": "find", "math": "default"}, "check", "auto", "tf32"),
        ({"algorithm": "all", "math": "tensor_op", "dtype": "float16"}, "run", "all", "strict"),
        ({"algorithm": 0}, "check", "IMPLICIT_GEMM", "strict"),
    ],
)
def test_the_source_chooses_the_algorithm_and_the_math(settings, command, algo, math):
    defaults = tensorbench_defaults(Layer((1, 1, 4), (1, 1, 3), **settings), command)
    assert defaults == {"algo": algo, "math": math, "timing": "kernel-duration", "devices": (0,)}


@pytest.mark.parametrize(("flags", "is_tf32"), [([], True), (["-a", "math=strict"], False)])
def test_they_reach_every_backend_unless_the_user_chooses(tmp_path, flags, is_tf32):
    (tmp_path / "rival.py").write_text(RIVAL)
    (tmp_path / "my.textproto").write_text(CONFIG)
    arguments = "-p", "rival.py", "--proto_path", "my.textproto", "--backend", "rival"
    done = in_process(*arguments, *flags, "--list-cases", cwd=tmp_path)
    (name,) = done.stdout.split()
    assert (name.startswith("conv_FWD_mine/"), "math:tf32" in name) == (True, is_tf32)
