"""Runs commands as an exclusive Slurm job array, through submitit."""

import io
import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stderr
from functools import partial
from pathlib import Path
from typing import Any

from tensorbench.api import UsageError

FIRST_PAUSE = 0.5
"""The queue is first read after this many seconds, so that a job that fails at once is noticed."""

PAUSE_GROWTH = 1.2
"""Each pause is longer by this factor, so that waiting adds at most a fifth to a job's time."""

LONGEST_PAUSE = 30.0
"""A long job is asked after twice a minute, which spares the cluster's shared controller."""

MEMORY_OPTIONS = ("mem", "mem_per_cpu", "mem_per_gpu")

SlurmJob = Any
"""This stands for submitit's `Job`, since submitit is imported only when it is needed."""


class Cluster:
    """Submits jobs to Slurm, and waits for them."""

    def __init__(self, folder: Path, sbatch_options: Mapping[str, str]) -> None:
        """Prepare to submit jobs whose logs go to `folder`, which the nodes must be able to see."""
        # Slurm and submitit fill in such as %j, and the path is a line of the job's script.
        if mark := re.search(r"[%\\\n\r]", str(folder.absolute())):
            raise UsageError(
                f"Slurm would misread the {mark[0]!r} in {str(folder)!r}: choose another -o"
            )
        try:
            self._executor = self._new_executor(folder, sbatch_options)
        except ModuleNotFoundError as error:
            raise UsageError(
                f"--slurm needs {error.name}: in the clone, pip install '.[slurm]'"
            ) from None

    def submit(self, function: Callable[[Any], int], arguments: Sequence[Any]) -> list[SlurmJob]:
        from submitit.core.utils import FailedJobError, FailedSubmissionError

        try:
            with redirect_stderr(io.StringIO()):  # It would echo what its exception says.
                return list(self._executor.map_array(partial(_undisturbed, function), arguments))
        except OSError as error:
            raise UsageError(f"cannot submit the jobs: {error}") from None
        except (FailedJobError, FailedSubmissionError) as error:
            raise UsageError(f"Slurm refused the jobs: {' '.join(str(error).split())}") from None

    def wait(self, jobs: Sequence[SlurmJob], ended: Callable[[SlurmJob], None]) -> None:
        pause = FIRST_PAUSE
        while jobs:
            time.sleep(pause)
            pause = min(pause * PAUSE_GROWTH, LONGEST_PAUSE)
            left = self._unfinished(jobs)
            for job in jobs:
                if job not in left:
                    ended(job)
            jobs = left

    def _new_executor(self, folder: Path, sbatch_options: Mapping[str, str]) -> Any:
        import submitit

        if not all(map(shutil.which, ("sbatch", "srun", "squeue"))):
            raise UsageError("--slurm needs Slurm's sbatch, srun and squeue on the PATH")
        given = {key.replace("-", "_"): value or True for key, value in sbatch_options.items()}
        # `--exclusive` alone gives a job all of a node's cores, but not all of its memory.
        whole_memory = {} if given.keys() & MEMORY_OPTIONS else {"mem": "0"}
        executor = submitit.SlurmExecutor(folder)
        executor.update_parameters(
            job_name="tensorbench",
            exclusive=True,
            time=None,  # The partition's limit, in place of submitit's five minutes.
            signal_delay_s=0,
            srun_args=["--cpu-bind=none"],
            stderr_to_stdout=True,
            additional_parameters=whole_memory | given,
        )
        return executor

    def _unfinished(self, jobs: Sequence[SlurmJob]) -> list[SlurmJob]:
        """Ask squeue. submitit asks sacct, which misses a lost job where there is no accounting."""
        queue = subprocess.run(
            ["squeue", "--me", "--all", "--array", "--noheader", "--format=%i"],
            capture_output=True,
        )
        queued = set(os.fsdecode(queue.stdout).split())
        return [job for job in jobs if queue.returncode or job.job_id in queued]


def _undisturbed(function: Callable[[Any], int], argument: Any) -> int:
    """Ignore Slurm's early warning, at which submitit would end the job. SIGTERM lets it save."""
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    return function(argument)
