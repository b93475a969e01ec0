"""The core's options, declared as any plugin's are."""

from functools import partial

from tensorbench.api import (
    ASKING,
    LONG_RUNS,
    MEASURING,
    OUTPUT,
    SELECTING,
    Option,
    hookimpl,
    parsers,
)
from tensorbench.api.parsers import count, file, indices, positive, seconds_or_off, words
from tensorbench.plan.axis_spec import AxisSpec
from tensorbench.plan.case import MAX_CASES
from tensorbench.registry.plugin_files import source_files
from tensorbench.results.key import Shard


@hookimpl
def tensorbench_options() -> list[Option]:
    """Return the core's options. Where NVBench has the same flag, the default is NVBench's."""
    return [*_selecting(), *_measuring(), *_long_runs(), *_output(), *_asking()]


def _selecting() -> list[Option]:
    return [
        Option(
            "--benchmark",
            "run this benchmark, by name or by its index in --list; repeatable",
            str,
            metavar="NAME",
            aliases=("-b",),
            group=SELECTING,
        ),
        Option(
            "--axis",
            "replace an axis: 'N=[100,333]'; see --help-axes",
            AxisSpec.parse,
            metavar="SPEC",
            aliases=("-a",),
            group=SELECTING,
            scoped=True,
        ),
        Option(
            "--benchmark_filter",
            "keep only the cases that match, in the same letter case; "
            "with a leading -, keep those that do not",
            str,
            metavar="REGEX",
            group=SELECTING,
        ),
        Option(
            "--backend",
            "backends to run (default: every available one but baselines and peers)",
            words,
            metavar="A,B",
            group=SELECTING,
        ),
        Option(
            "--threads",
            "thread counts (default: 1; 4, 8, 12 and 16 where they fit; all cores)",
            parsers.thread_counts,
            metavar="1,4",
            group=SELECTING,
        ),
        Option(
            "--devices",
            "GPUs to use: 0, 0,1 or all (default: all)",
            indices,
            metavar="LIST",
            aliases=("-d", "--device", "--cuda_device"),
            group=SELECTING,
            scoped=True,
        ),
        Option(
            "--plugin",
            "load a plugin without installing it",
            str,
            metavar="FILE_OR_MODULE",
            aliases=("-p",),
            group=SELECTING,
            repeats=True,
            reads=source_files,
        ),
        Option(
            "--gtest_filter",
            "check the tests that match these globs, which are joined by ':'; "
            "globs after a '-' leave tests out",
            str,
            metavar="GLOBS",
            group="check",
        ),
    ]


def _measuring() -> list[Option]:
    return [
        Option("--quick", "run one short round, with the same checks", group=MEASURING),
        Option(
            "--budget",
            "end within this time, such as 60s or 5m, by dropping rounds, then sampling less, "
            "then leaving out the costliest cases",
            parsers.duration,
            metavar="TIME",
            group=MEASURING,
        ),
        Option(
            "--rounds",
            "how many fresh processes time each case; unless you set it, noisy cases get more",
            parsers.rounds,
            default=3,
            metavar="R",
            group=MEASURING,
            quick=1,
        ),
        Option(
            "--stopping-criterion",
            "when to stop sampling: stdrel, entropy, sample-count, or a plugin's",
            str,
            default="stdrel",
            metavar="NAME",
            group=MEASURING,
            scoped=True,
        ),
        Option(
            "--min-samples",
            "the fewest samples with which a case may stop",
            count,
            default=10,
            metavar="COUNT",
            group=MEASURING,
            split=True,
            quick=5,
            scoped=True,
        ),
        Option(
            "--max-time",
            "wall seconds after which a noisy case is good enough (default: 1.5 x "
            "--min-time, but no limit once you choose a criterion or set its parameters)",
            positive,
            metavar="S",
            group=MEASURING,
            split=True,
            scoped=True,
        ),
        Option(
            "--timeout",
            "wall seconds after which a case stops, with a warning",
            positive,
            default=15.0,
            metavar="S",
            group=MEASURING,
            split=True,
            quick=5.0,
            scoped=True,
        ),
        Option(
            "--cold",
            "on the CPU, rotate the operands through more memory than the caches hold",
            group=MEASURING,
        ),
        Option(
            "--cold-warmup-runs",
            "make at least this many untimed calls before each round's samples",
            count,
            default=1,
            metavar="COUNT",
            group=MEASURING,
            scoped=True,
        ),
        Option(
            "--cold-max-warmup-walltime",
            "end those untimed calls after this many seconds; -1 sets no limit",
            seconds_or_off,
            default=-1.0,
            metavar="S",
            group=MEASURING,
            scoped=True,
        ),
        Option(
            "--rtol",
            "check as allclose does with this relative tolerance, in place of the error bounds",
            parsers.non_negative,
            metavar="R",
            group=MEASURING,
            scoped=True,
        ),
        Option(
            "--atol",
            "check as allclose does with this absolute tolerance, in place of the error bounds",
            parsers.non_negative,
            metavar="A",
            group=MEASURING,
            scoped=True,
        ),
        Option(
            "--skip-time",
            "skip a case whose call, once warm, is faster than this; -1 skips none",
            seconds_or_off,
            default=-1.0,
            metavar="S",
            group=MEASURING,
            scoped=True,
        ),
        Option(
            "--profile",
            "run each case once, untimed, between the profiler's start and stop",
            group=MEASURING,
            scoped=True,
        ),
        Option("--kernels", "list the kernels and copies of each case on a GPU", group=MEASURING),
        Option(
            "--kill-after",
            "kill and fail a case that makes no progress for this long",
            positive,
            default=120.0,
            metavar="S",
            group=MEASURING,
        ),
        Option(
            "--roofline",
            "also measure the machine's ceilings, and show each row's share of them",
            group=MEASURING,
        ),
        Option("--parallel-devices", "measure all GPUs at once, not in turn", group=MEASURING),
    ]


def _long_runs() -> list[Option]:
    return [
        Option(
            "--resume", "continue the results file that -o names, if it exists", group=LONG_RUNS
        ),
        Option("--retry-failed", "resume, and also run the failed cases again", group=LONG_RUNS),
        Option(
            "--shard",
            "run only the K-th of N parts, from 1; tensorbench merge joins their files",
            Shard.parse,
            metavar="K/N",
            group=LONG_RUNS,
        ),
        Option(
            "--slurm",
            "run N shards as an exclusive Slurm job array, and merge them into -o",
            partial(parsers.count_up_to, MAX_CASES),
            metavar="N",
            group=LONG_RUNS,
        ),
        Option(
            "--slurm-option",
            "an option of sbatch, such as partition=gpu or gpus=1; repeatable",
            parsers.key_and_value,
            metavar="KEY=VALUE",
            group=LONG_RUNS,
            repeats=True,
        ),
    ]


def _output() -> list[Option]:
    return [
        Option(
            "--output",
            "write the results file, and keep it current during the run",
            file,
            metavar="FILE",
            aliases=("-o",),
            group=OUTPUT,
            writes=True,
        ),
        Option(
            "--dump",
            "save the inputs, the output and the reference of the first wrong case",
            file,
            metavar="FILE.npz",
            group=OUTPUT,
            writes=True,
            signature=r"(?s)PK\x03\x04.{26}(input0|output0?)\.npy",  # A zip file's first member.
        ),
        Option(
            "--label",
            "a name for this run in the results file, which report shows in a history",
            str,
            metavar="TEXT",
            group=OUTPUT,
        ),
        Option(
            "--by-family",
            "compare this backend with each other one, by kind of operation",
            str,
            metavar="BACKEND",
            group=OUTPUT,
        ),
        Option("--quiet", "show neither the table nor progress", aliases=("-q",), group=OUTPUT),
        Option("--color", "color the table's rows by their outcome, even in a pipe", group=OUTPUT),
        Option(
            "--units",
            "ns shows ns/op and MiB/s; auto shows µs, ms or s, and GB/s",
            parsers.one_of({"ns": "ns", "auto": "auto"}),
            default="ns",
            metavar="ns|auto",
            group=OUTPUT,
        ),
    ]


def _asking() -> list[Option]:
    return [
        Option("--list", "show devices, backends and benchmarks", aliases=("-l",), group=ASKING),
        Option("--dry-run", "count the cases, and estimate their time", group=ASKING),
        Option("--list-cases", "print the name of each selected case", group=ASKING),
        Option(
            "--list-json", "print the parts of each selected case's name, as JSON", group=ASKING
        ),
        Option("--help", "show help; -h is brief", aliases=("-h", "--helpfull"), group=ASKING),
        Option("--help-axes", "explain the syntax of -a", aliases=("--help-axis",), group=ASKING),
        Option("--version", "print the version", group=ASKING),
    ]
