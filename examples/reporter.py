"""This plugin adds an export format, whose name becomes an option.

    tensorbench -p examples/reporter.py memcpy/640/numpy --quick -q --tsv stdout

`tensorbench report` takes the option too.
"""

import tensorbench as tb


def tsv(results: tb.Results) -> str:
    return "".join(f"{case.name}\t{case.status}\t{case.ns_per_op}\n" for case in results.cases)


@tb.hookimpl
def tensorbench_reporters():
    return [tb.Reporter("tsv", "write names and times", tsv, signature=r".+\t[a-z]+\t\S+\n")]
