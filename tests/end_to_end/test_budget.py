"""`--budget` and compiling ahead, with real workers."""

from functools import partial

import pytest

from support import BRIEFLY, cases_in, in_process
from tensorbench.host.resources import usable_cpus
from tensorbench.workers.deadline import Deadline

pytestmark = pytest.mark.slow

SELECTION = ["^memcpy/", "--backend", "mine", "-a", "N=[1:12]", *BRIEFLY, "-o", "r.json"]


@pytest.fixture
def run(plugin, tmp_path):
    def run(set_up, *arguments, precompile=False):
        path = plugin(f"""
            import signal, time

            backend = tb.Backend("mine", precompile={precompile})

            @backend.implements("memcpy")
            def copy(problem, a, out):
                {set_up}
                return lambda: np.copyto(out, a)
        """)
        done = in_process("-p", path, *SELECTION, *arguments, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done, [case["status"] for case in cases_in(tmp_path / "r.json").values()]

    return run


def test_a_case_that_hangs_does_not_outlast_the_budget(run, tmp_path, monkeypatch):
    def clock():
        return 1e6 * (tmp_path / "hanging").exists()

    monkeypatch.setattr("tensorbench.runner.run.Deadline", partial(Deadline, clock=clock))
    done, statuses = run("open('hanging', 'w').close(); signal.pause()", "--budget", "1h")
    assert statuses == ["pending"] * 12
    assert "left 12 of 12 cases unmeasured; " in done.stderr
    assert "the time ran out during memcpy/1/mine/threads:1; --resume" in done.stderr


@pytest.mark.skipif(len(usable_cpus()) < 2, reason="needs two cores")
@pytest.mark.parametrize("precompile", [True, False])
def test_only_a_backend_that_allows_it_is_set_up_ahead(run, tmp_path, precompile):
    # The second set-up seems to compile, by putting its worker's clock forward.
    compiling = "time.monotonic = lambda now=time.monotonic, late=len(a) == 2: now() + late"
    _, statuses = run(f"{compiling}; print(len(a), file=open('log', 'a'))", precompile=precompile)
    assert statuses == ["ok"] * 12
    sizes = list(map(int, (tmp_path / "log").read_text().split()))
    assert sorted(sizes[2:-10]) == (list(range(3, 13)) if precompile else [])
    assert sizes[-10:] == list(range(3, 13))
