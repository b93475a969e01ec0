"""The `cuda` device, on a GPU, as a plugin's author meets it."""

import pytest

from support import BRIEFLY, cases_in, tensorbench

pytestmark = pytest.mark.gpu

KERNELS = """
    mine = tb.Backend("mine", device="cuda")

    @mine.implements("memcpy")
    def copy(problem, a, out):
        import cupy

        timed = cupy.cuda.get_current_stream()
        assert timed.ptr == tb.context().stream != 0
        other = cupy.cuda.Stream(non_blocking=True)

        def right():
            cupy.copyto(out, a)

        def on(stream):
            with stream:
                right()

        def forked_and_joined():
            other.wait_event(timed.record())
            on(other)
            timed.wait_event(other.record())

        def simulated_fault():
            raise cupy.cuda.runtime.CUDARuntimeError(700)

        lazy = cupy.RawKernel('''
            extern "C" __global__ void lazy(const float* a, float* out) {
              if (out[0] == a[0] && out[99] == a[99]) return;
              for (long long start = clock64(); clock64() - start < 1000000;) {}
              for (int i = 0; i < 100; ++i) out[i] = a[i];
            }''', "lazy")

        return {
            1: right,
            2: lambda: on(other),
            3: lambda: on(cupy.cuda.Stream.null),
            4: lambda: (right(), timed.synchronize()),
            5: forked_and_joined,
            6: lambda: cupy.copyto(out, a.astype("float16")),
            7: lambda: cupy.empty(2**42, "uint8"),
            8: simulated_fault,
            9: lambda: cupy.copyto(out, a + 0),
            10: lambda: lazy((1,), (1,), (a, out)),
        }[len(a)]

    @tb.hookimpl
    def tensorbench_backends():
        return [mine]
"""


OLD_DRIVER = """
    from tensorbench_cuda.timing import context

    context.available = lambda: False
"""


def run(plugin, tmp_path, sizes, *arguments, more=""):
    output = tmp_path / "r.json"
    selection = ["memcpy", "--backend", "mine", "-d", "0", "-a", f"N={sizes}"]
    tensorbench("-p", plugin(KERNELS + more), *selection, *BRIEFLY, "-o", output, *arguments)
    return list(cases_in(output).values())


def test_each_kind_of_kernel(plugin, tmp_path):
    expected = [
        ("ok", "launch-bound"),
        ("ok", "batch is launched from Python"),
        ("ok", "batch is launched from Python"),
        ("ok", "timed by gpu-busy"),
        ("ok", ""),
        ("wrong", "off by"),
        ("failed", "OutOfMemoryError"),
        ("failed", "cudaErrorIllegalAddress"),
        ("ok", ""),
        ("wrong", "skips work that it has done before"),
        ("skipped", "for its tensors"),
    ]
    cases = run(plugin, tmp_path, "1,2,3,4,5,6,7,8,9,10,1000000")
    for case, (status, remark) in zip(cases, expected, strict=True):
        remarks = case["reason"] or "; ".join(case["warnings"])
        assert (case["name"], case["status"], remark in remarks) == (case["name"], status, True)
        if status == "ok":
            assert case["cold_ns"] == pytest.approx(case["ns_per_op"])
            assert min(case["batch_ns"], case["host_ns"], case["sm_clock_hz"]) > 0
            assert ("cannot be captured" in remarks) == (case["axes"]["N"] == 4)


def test_an_old_driver_times_one_stream_and_refuses_the_others(plugin, tmp_path):
    right, *others = run(plugin, tmp_path, "1,2,3", more=OLD_DRIVER)
    assert any("only one stream was timed" in note for note in right["warnings"])
    assert [case["reason"].split(":")[0] for case in others] == ["ran on another stream"] * 2


def test_profile(plugin, tmp_path):
    right, wrong = run(plugin, tmp_path, "1,6", "--profile")
    assert (right["status"], wrong["status"]) == ("skipped", "wrong")
    assert "--profile" in right["reason"]


@pytest.mark.parametrize("size", [1, 15, 16, 4099, 2**26 + 5])
def test_a_checksum_follows_every_byte_and_its_place(size):
    import cupy

    from tensorbench_cuda.checksum import checksum_of

    memory = cupy.random.default_rng(0).integers(1, 256, size).astype("uint8")
    before = checksum_of(memory)
    assert checksum_of(memory.copy()) == before
    others = [memory.copy() for _ in range(3)]
    for other, place in zip(others, (0, size // 2, -1), strict=True):
        other[place] ^= 0x80
    others += [cupy.roll(memory, 8), memory ^ 0x80] if size > 8 else []
    assert before not in map(checksum_of, others)
