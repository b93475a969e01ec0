"""`--cold`: which memory each timed call gets, and what is said of it. No test is timed."""

import mmap
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import tensorbench as tb
from support import BRIEFLY, cases_in, in_process, tensorbench
from tensorbench.cpu import cold, rotation
from tensorbench.cpu.rotation import HUGE_PAGES_FROM, PAGE, Rotation
from tensorbench.host import processor, resources
from verify.simulated import CALL, WORK, Command, product_problem, seconds_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs mremap")

CACHE, MIB = 8 * PAGE, 2**20


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(processor, "cache_bytes", lambda cpus: CACHE)
    return Command(monkeypatch)


def pages(size):
    return np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE), np.uint8)


@pytest.mark.parametrize("size", [PAGE, HUGE_PAGES_FROM + PAGE])
def test_each_copy_comes_back_to_the_same_address_after_all_the_others(size):
    around = pages(size + 2 * PAGE)
    around[:] = 7
    array = around[PAGE:-PAGE]
    copies, found = Rotation(array, 3), []
    for turn in range(7):
        found.append((array.min(), array.max()))
        array[:] = turn
        copies.advance()
    assert found == [(value, value) for value in (7, 7, 7, 0, 1, 2, 3)]
    del copies
    assert (set(array), set(around[:PAGE]), set(around[-PAGE:])) == ({4}, {7}, {7})


def test_rotating_does_not_use_up_the_mappings_that_a_process_may_have():
    def mappings():
        return len(Path("/proc/self/maps").read_text().splitlines())

    copies, before = Rotation(pages(PAGE), 2000), mappings()
    for _ in range(3000):
        copies.advance()
    assert mappings() < before + 20


@pytest.mark.parametrize(
    ("sizes", "moved", "free", "expected"),
    [
        ([PAGE, PAGE], 8, 2**40, (15 * MIB // PAGE, 0)),
        ([MIB, MIB], 2 * MIB, 2**40, (15, 0)),
        ([MIB, MIB], 0, 2**40, (15, 0)),
        ([MIB, MIB], 100 * MIB, 2**40, (15, 0)),
        ([4 * MIB], 2 * MIB, 2**40, (15, 0)),
        ([2**33], 2**33, 2**20, (1, 0)),
        ([30 * MIB], MIB - PAGE, 2**40, (3, 27 * MIB)),
        ([2**33], MIB - PAGE, 2**40, (2, 28 * MIB)),
        ([2**33], MIB - PAGE, 2**33, (1, 29 * MIB)),
        ([MIB, MIB], 2 * MIB, 8 * MIB, (2, 26 * MIB)),
        ([], 0, 2**40, (1, 0)),
    ],
)
def test_the_copies_outgrow_the_caches_within_bounded_memory(
    monkeypatch, sizes, moved, free, expected
):
    monkeypatch.setattr(processor, "cache_bytes", lambda cpus: 10 * MIB)
    monkeypatch.setattr(resources, "free_memory", lambda: free)
    assert cold.copies_needed(sizes, moved) == expected


def test_a_cache_counts_once_however_many_cpus_share_it(monkeypatch, tmp_path):
    for cpu, last in enumerate(["3", "3", "4"]):
        for level, size, mask in (2, "1K", f"{1 << cpu:x}"), (3, "32K", last):
            folder = tmp_path / f"cpu{cpu}/cache/index{level}"
            folder.mkdir(parents=True)
            facts = {"type": "Unified", "level": level, "size": size, "shared_cpu_map": mask}
            for name, value in facts.items():
                (folder / name).write_text(f"{value}\n")
    monkeypatch.setattr(processor, "_CPUS", tmp_path)
    sizes = [processor.cache_bytes(cpus) // 1024 for cpus in ([0], [0, 1], [0, 1, 2], [9])]
    assert sizes == [33, 34, 67, 0]


class Cache:
    """Holds the latest few pages that were read, which it tells apart by where they have been."""

    MISS = 1e-3

    def __init__(self, monkeypatch, clock):
        self._clock, self._origins, self._held = clock, {}, []
        move = rotation._move

        def recording(source, target, size):
            self._origins[target] = self._origins.pop(source, None) or object()
            move(source, target, size)

        class Filler(np.ndarray):
            def max(filler):
                self.read(*(filler[start:] for start in range(0, len(filler), PAGE)))

        monkeypatch.setattr(rotation, "_move", recording)
        monkeypatch.setattr(cold, "np", SimpleNamespace(**vars(np) | {"ones": Filler}))

    def read(self, *arrays):
        for address in (array.ctypes.data // PAGE * PAGE for array in arrays):
            page = self._origins.get(address, address)
            self._clock.spend(0 if page in self._held else self.MISS)
            self._held = [page, *(other for other in self._held if other != page)][: CACHE // PAGE]


FORMS = {
    "callable": (lambda run, out: lambda: run(out), 3),
    "loop": (lambda run, out: tb.Loop(lambda count: [run(out) for _ in range(count)]), 3),
    "returning": (lambda run, out: tb.Returning(run), 2),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_kernel_misses_the_cache_after_one_set_up(monkeypatch, clock, form):
    cache, (kernel, rotated), set_ups = Cache(monkeypatch, clock), FORMS[form], []

    def set_up(a, b, out):
        def run(*into):
            cache.read(a, b, *into)
            return clock.product(a, b, *into)

        set_ups.append(form)
        return kernel(run, out)

    measured = clock.run(product_problem(), set_up, "--cold")
    assert seconds_of(measured) == pytest.approx(WORK + CALL + rotated * Cache.MISS)
    assert (measured.timing, len(set_ups)) == ("cold", 1)
    assert ("result that it allocates" in measured.notes["caches"]) == (form == "returning")
    warm = clock.run(product_problem(), set_up)
    assert seconds_of(warm) == pytest.approx(WORK + CALL, rel=0.05)
    assert (warm.timing, warm.notes) == ("wall", {})


def test_a_short_call_has_the_cost_of_timing_it_alone_stated(clock):
    def set_up(a, b, out):
        return tb.Loop(lambda count: (clock.spend(count * 20e-6), np.matmul(a, b, out=out)))

    measured = clock.run(product_problem(), set_up, "--cold")
    assert seconds_of(measured) == pytest.approx(20e-6 + CALL)
    assert measured.figures["cold_overhead_ns"] == pytest.approx(CALL * 1e9, rel=0.1)


def test_a_cold_time_does_not_hide_remembered_results(monkeypatch, entry):
    monkeypatch.setattr(processor, "cache_bytes", lambda cpus: CACHE)
    clock = entry
    cache, results = Cache(monkeypatch, clock), {}

    def set_up(a, b, out):
        def run():
            cache.read(a, b)
            if (key := a.tobytes() + b.tobytes()) not in results:
                results[key] = clock.product(a, b)
            out[...] = results[key]

        return run

    with pytest.raises(tb.WrongResult, match="it remembers results"):
        clock.run(product_problem(), set_up, "--cold")


@pytest.mark.parametrize("copies", [1, 2])
def test_other_memory_makes_up_for_too_few_copies(monkeypatch, clock, copies):
    cache = Cache(monkeypatch, clock)

    def set_up(*arrays):
        def run():
            cache.read(*arrays)
            clock.product(*arrays)

        return run

    monkeypatch.setattr(resources, "free_memory", lambda: 2 * copies * 3 * PAGE)
    measured = clock.run(product_problem(), set_up, "--cold")
    assert measured.rounds[0].min_ns / 1e9 == pytest.approx(WORK + CALL + 3 * Cache.MISS)
    assert measured.warnings == (cold.FEW_COPIES,)


def test_timeit_is_cold_for_a_function_that_reads_little_of_a_large_array(monkeypatch, clock):
    cache = Cache(monkeypatch, clock)

    def look_up(table):
        cache.read(table)
        clock.spend(WORK)
        return table[:2] * 2

    (case,) = tb.timeit(look_up, np.arange(CACHE, dtype=float), cold=True, budget=0.01).cases
    assert case.ns_per_op / 1e9 == pytest.approx(WORK + Cache.MISS)


def test_timeit_rotates_and_restores_the_arguments(monkeypatch, clock):
    cache, x, found = Cache(monkeypatch, clock), np.arange(1.0, 9.0), []

    def doubled(values):
        cache.read(values)
        clock.spend(WORK)
        found.append(values.max())
        values *= 2

    warm, rotated = (
        tb.timeit([doubled, doubled], x, inplace=0, cold=on, budget=0.01) for on in (False, True)
    )
    assert [case.ns_per_op / 1e9 for case in warm.cases] == pytest.approx([WORK] * 2)
    assert [case.ns_per_op / 1e9 for case in rotated.cases] == pytest.approx(
        [WORK + Cache.MISS] * 2
    )
    assert max(found) == x.max() == 8
    assert "caches: cold" in str(rotated)


def test_a_system_that_hides_its_caches_gets_no_cold_time(monkeypatch, clock):
    monkeypatch.setattr(processor, "cache_bytes", lambda cpus: 0)
    with pytest.raises(tb.Unsupported, match="sizes of the caches"):
        clock.run(product_problem(), lambda *all_: lambda: clock.product(*all_), "--cold")
    with pytest.raises(ValueError, match="sizes of the caches"):
        tb.timeit(np.sum, np.ones(3), cold=True)


def test_functions_with_no_array_to_rotate_are_refused(clock):
    with pytest.raises(ValueError, match="among the arguments, and there is none"):
        tb.timeit(np.ones, 3, cold=True)


def test_arrays_that_functions_get_copies_of_are_refused(clock):
    jnp = pytest.importorskip("jax.numpy")
    with pytest.raises(ValueError, match="cannot rotate the arrays of jax"):
        tb.timeit(jnp.sum, jnp.ones(3), cold=True)


@pytest.mark.skipif(not processor.caches(0), reason="this system hides its caches")
@pytest.mark.slow
def test_cold_and_warm_runs_are_never_mixed_in_silence(tmp_path):
    case = ["memcpy/80/numpy", "--threads=1", *BRIEFLY]
    for name, flags in ("warm", []), ("cold", ["--cold"]):
        done = tensorbench(*case, *flags, "-o", f"{name}.json", cwd=tmp_path)
        assert (done.returncode, "numpy: caches: cold" in done.stdout) == (0, bool(flags))
    (row,) = cases_in(tmp_path / "cold.json").values()
    assert (row["status"], row["timing"]) == ("ok", "cold")
    # As in a file from before the option.
    text = (tmp_path / "warm.json").read_text()
    (tmp_path / "warm.json").write_text(text.replace('"cold":', '"gone":'))
    assert '"cold":' in text

    def complaint(*arguments):
        return in_process(*arguments, cwd=tmp_path).stderr

    assert "--cold false against true" in complaint("compare", "warm.json", "cold.json")
    assert "--cold false against true now" in complaint(*case, "--cold", "--resume", "-owarm.json")
    for command in ["merge", "-o", "all.json"], ["report"]:
        refusal = complaint(*command, "warm.json", "cold.json")
        assert "cold.json has cold times on the CPU and warm.json warm ones" in refusal
    assert not (tmp_path / "all.json").exists()
    assert complaint("merge", "cold.json", "cold.json", "-o", "all.json") == ""


def test_a_free_form_benchmark_is_skipped():
    examples = Path(__file__).parents[2] / "examples"
    done = tensorbench("-p", examples / "free_form.py", "sort/12345", "--cold", *BRIEFLY)
    assert "--cold cannot rotate the data of a free-form benchmark" in done.stdout
    assert "1 case: 1 skipped" in done.stdout
