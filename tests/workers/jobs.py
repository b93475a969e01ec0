"""Jobs that know nothing of the catalog's cases. A worker imports them by this module's name."""

import os
import runpy
import threading
from collections import Counter


def run_files(paths, worker):
    """Run the `solve` of each of a user's files, and return what they gave, by name."""
    found = {}
    for path in paths:
        worker.report("being loaded", path.stem)
        solve = runpy.run_path(str(path))["solve"]
        worker.report("being called", path.stem)
        found[path.stem] = solve()
    return found


def new_counter(worker):
    return Counter()


def count_visits(worker):
    visits = worker.state(new_counter)
    visits[os.getpid()] += 1
    return visits.total()


def return_a_lock(worker):
    return threading.Lock()


def return_nothing(worker):
    worker.report("idling")
