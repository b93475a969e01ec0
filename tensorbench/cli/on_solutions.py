"""The command that takes problems and solutions from files: `judge`."""

import sys

from tensorbench.cli.command import Command, Invocation
from tensorbench.cli.on_cases import execute_and_show
from tensorbench.cli.streams import show
from tensorbench.judging.options import accepted, for_judging
from tensorbench.plan.request import make_request
from tensorbench.report.render.layout import fitted


def _judge(call: Invocation) -> bool:
    from tensorbench.judging.scheduler import dismiss_warm_workers
    from tensorbench.runner.judge import JudgeRun, Selection
    from tensorbench.runner.slurm import SlurmRun

    catalog = for_judging(call.catalog)
    request = make_request("judge", list(call.arguments), call.words, call.uses, catalog)
    if request.options["list_cases"]:
        names = (row.case.key.name for row in Selection(request, catalog).plan.rows)
        show(fitted("".join(f"{name}\n" for name in names), sys.stdout))
        return True
    job = (SlurmRun if request.options["slurm"] else JudgeRun)(request, catalog)
    try:
        return execute_and_show(job, request, catalog)
    finally:
        dismiss_warm_workers()


JUDGE = Command(
    "judge",
    _judge,
    accepted,
    usage=["judge PROBLEMS [SOLUTION...] [OPTION...]"],
    description=(
        "Checks and times solutions that nobody has read, each in a process of its own. "
        "Without solutions, it says how good a test each problem is."
    ),
    examples=[
        ("judge gemm.py try*.py", "solutions of one problem"),
        ("judge KernelBench/ runs/mine/ -o mine.json", "a run of KernelBench"),
        ("judge rmsnorm/ rmsnorm/solution_triton.json", "SOL-ExecBench or FlashInfer-Bench"),
        ("judge KernelBench/level1", "the problems alone"),
    ],
)
