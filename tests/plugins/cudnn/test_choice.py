"""Which algorithm runs: the switches, the denylist, the workspace and the autotuner. No GPU."""

import math
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

import tensorbench as tb
from support import tensorbench
from tensorbench_cudnn import autotune
from tensorbench_cudnn.candidates import Candidates, arithmetic_of, ban_of
from tensorbench_cudnn.denylist import Ban
from tensorbench_cudnn.switches import switch_options
from tensorbench_shapes import Layer

LAYER = Layer((2, 8, 5, 5), (8, 8, 1, 1), dtype="float16", layout="nhwc")
SECONDS = {"eng1_k2=0": 5, "eng1_k2=1": 4, "eng70": 1, "GEMM": 3, "gemm1x1": 6, "GEMM+half": 2}


@dataclass
class Fake:
    name: str
    nbytes: int | None = 0
    compiles: bool = False

    @property
    def workspace_bytes(self):
        if self.nbytes is None:
            raise tb.Unsupported("CUDNN_STATUS_NOT_SUPPORTED")
        return self.nbytes


def list_algorithms(arithmetic):
    engines = [Fake("eng1_k2=0"), Fake("eng1_k2=1"), Fake("eng70", compiles=True)]
    return SimpleNamespace(
        engines=lambda: [] if arithmetic.compute else engines,
        classic=lambda: [Fake("GEMM", 100), Fake("FFT", None)],
        gemm1x1=lambda: Fake("gemm1x1"),
    )


@pytest.fixture
def candidates(monkeypatch):
    def make(bans=(), limit=100, **environment):
        for variable, value in environment.items():
            monkeypatch.setenv(variable, value)
        options = {option.name: option.default for option in switch_options("")}
        arithmetic = arithmetic_of(LAYER, "strict")
        return Candidates(LAYER, arithmetic, options, list_algorithms, bans.__contains__, limit)

    return make


def tuned(candidates, wrong=()):
    def trial(name):
        return math.inf if name in wrong else SECONDS[name]

    return autotune.fastest_correct(candidates, lambda name, to_beat: SECONDS[name], trial)


def test_the_autotuner_takes_the_fastest_that_is_right(candidates):
    assert tuned(candidates()) == "GEMM"
    assert tuned(candidates(), wrong=["GEMM", "eng1_k2=1"]) == "eng1_k2=0"
    with pytest.raises(tb.WrongResult, match="all 4 algorithms failed"):
        tuned(candidates(), wrong=SECONDS)


def test_nothing_picks_a_denied_algorithm(candidates):
    denied = candidates([Ban(1), Ban(70), Ban(2, tensor_ops=True, classic=True)])
    assert denied.skip_reason("eng1_k2=1") == denied.skip_reason("GEMM") == "denied by the denylist"
    assert (tuned(denied), denied.heuristic) == ("gemm1x1", None)
    assert candidates([Ban(2, tensor_ops=False, classic=True)]).skip_reason("GEMM") is None


def test_the_workspace_limit_and_cudnns_refusals(candidates):
    tight = candidates(limit=99)
    assert tuned(tight) == "eng1_k2=1"
    assert "above the limit" in tight.skip_reason("GEMM")
    assert tight.skip_reason("FFT") == "CUDNN_STATUS_NOT_SUPPORTED"


def test_the_1x1_switch(candidates):
    assert autotune.without_timing(candidates()) == "gemm1x1"
    without = candidates(TF_CUDNN_DISABLE_CONV_1X1_OPTIMIZATION="TRUE")
    assert autotune.without_timing(without) == without.heuristic == "eng1_k2=0"


def test_the_fast_mode_lets_half_precision_compete(candidates):
    assert tuned(candidates(TF_FP16_CONV_MODE="Fast")) == "GEMM+half"


def test_xlas_switch_leaves_only_half_precision(candidates):
    half = candidates(TF_FP16_CONV_USE_FP32_COMPUTE="0")
    assert list(half.algorithms) == ["GEMM+half", "FFT+half"]
    assert tuned(half) == autotune.without_timing(half) == half.full_name("GEMM") == "GEMM+half"


@pytest.mark.parametrize("value", ["1", "false"])
def test_only_zero_turns_xlas_switch_off(candidates, value):
    assert tuned(candidates(TF_FP16_CONV_USE_FP32_COMPUTE=value)) == "GEMM"


def test_each_listed_name_runs_its_own_algorithm(candidates):
    engines = [Fake("eng1_k2=6_k3=0"), Fake("eng10"), Fake("eng1")]
    listing = candidates(TF_FP16_CONV_MODE="fast")
    listing.list_algorithms = lambda arithmetic: SimpleNamespace(
        engines=lambda: engines, classic=list, gemm1x1=lambda: Fake("gemm1x1")
    )
    names = list(listing.algorithms)
    assert names[:3] == ["eng1_k2=6_k3=0", "eng10", "eng1_default"]
    assert [listing.full_name(name) for name in names] == names
    assert listing.algorithms["eng1_default"] is engines[2]
    assert listing.full_name("eng1+half") == "eng1_k2=6_k3=0+half"
    assert ban_of("eng1_default", "forward", listing.arithmetic) == Ban(1)


def test_a_bad_variable_is_named_and_its_default_stands(candidates, capsys):
    assert candidates(TF_CUDNN_USE_AUTOTUNE="maybe").options["cudnn_use_autotune"] is True
    assert "TF_CUDNN_USE_AUTOTUNE='maybe'" in capsys.readouterr().err


def test_names(candidates):
    assert [candidates().full_name(name) for name in ("eng1", "gemm")] == ["eng1_k2=0", "GEMM"]
    with pytest.raises(tb.Unsupported, match="eng9 is not offered"):
        candidates().full_name("eng9")


def test_the_backend_can_be_turned_off_and_the_flag_wins(monkeypatch):
    monkeypatch.setenv("TF_USE_CUDNN", "0")
    assert "TF_USE_CUDNN" in tensorbench("--backend", "cudnn", "--list-cases").stderr
    on = tensorbench("--backend", "cudnn", "--list-cases", "--use-cudnn", "true")
    assert "TF_USE_CUDNN" not in on.stderr
