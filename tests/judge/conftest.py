import importlib.util

import pytest

from tensorbench.judging.scheduler import dismiss_warm_workers

collect_ignore_glob = [] if importlib.util.find_spec("torch") else ["test_*.py"]


@pytest.fixture(scope="module", autouse=True)
def one_warm_worker(tmp_path_factory):
    """Keep builds out of the user's cache, and let a module's tests share a worker."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
        yield
    dismiss_warm_workers()
