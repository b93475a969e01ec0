"""A progress bar in a notebook, and nothing anywhere else."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

STEPS = 20
"""The bar moves in steps of 5%, since each update wakes threads of the notebook's kernel."""


@contextmanager
def progress_bar(parts: int) -> Iterator[Callable[[int, float], None]]:
    """Yield a function that takes how many parts are done, and what share of the next."""
    shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
    if not hasattr(shell, "kernel"):
        yield lambda done, share: None
        return
    from IPython.display import HTML, display

    def bar(step: int) -> object:
        return HTML(f'<progress value="{step}" max="{STEPS}"></progress>')

    handle, shown = display(bar(0), display_id=True), 0

    def show(done: int, share: float) -> None:
        nonlocal shown
        if (step := int((done + share) / parts * STEPS)) > shown:
            handle.update(bar(shown := step))

    try:
        yield show
    finally:
        handle.update(HTML(""))
