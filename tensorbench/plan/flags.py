"""The core's options, declared as any plugin's are."""

from functools import partial

from tensorbench.api import ASKING, MEASURING, OUTPUT, SELECTING, SWEEPS, Option, hookimpl, parsers
from tensorbench.api.parsers import count, file, indices, positive, seconds_or_off, words
from tensorbench.plan.axis_spec import AxisSpec
from tensorbench.plan.case import MAX_CASES
from tensorbench.registry.plugin_files import source_files
from tensorbench.results.key import Shard


@hookimpl
def tensorbench_options() -> list[Option]:
    return [
        Option(
            "--benchmark", "run this benchmark, by name or by its index in --list; repeatable",
            str, metavar="NAME", aliases=("-b",), group=SELECTING,
        ),
        Option(
            "--axis", "replace an axis: 'N=[100,333]'; see --help-axes",
            AxisSpec.parse, metavar="SPEC", aliases=("-a",), group=SELECTING, scoped=True,
        ),
        Option(
            "--benchmark_filter", "keep the cases that match, letter case included; "
            "after a leading -, those that do not", str, metavar="REGEX", group=SELECTING,
        ),
        Option(
            "--backend", "backends to run (default: every available one but baselines and peers)",
            words, metavar="A,B", group=SELECTING,
        ),
        Option(
            "--threads", "thread counts (default: 1; 4, 8, 12 and 16 where they fit; all cores)",
            parsers.thread_counts, metavar="1,4", group=SELECTING,
        ),
        Option(
            "--devices", "GPUs to use: 0, 0,1 or all (default: all)",
            indices, metavar="LIST", aliases=("-d", "--device", "--cuda_device"),
            group=SELECTING, scoped=True,
        ),
        Option(
            "--plugin", "load a plugin without installing it",
            str, metavar="FILE_OR_MODULE", aliases=("-p",), group=SELECTING, repeats=True,
            reads=source_files,
        ),
        Option(
            "--gtest_filter", "tests to check: globs joined by ':', and after a '-' those to "
            "leave out", str, metavar="GLOBS", group="check",
        ),
        Option("--quick", "one round, short budgets, the same checks", group=MEASURING),
        Option(
            "--budget", "end within this time, such as 60s or 5m: gives up rounds, then sample "
            "time, then the costliest cases", parsers.duration, metavar="TIME", group=MEASURING,
            yields=True,
        ),
        Option(
            "--rounds", "fresh processes per case; unless you set it, noisy cases get more",
            parsers.rounds, 3, "R", group=MEASURING, quick=1,
        ),
        Option(
            "--stopping-criterion", "stdrel, entropy, sample-count, or a plugin's",
            str, "stdrel", "NAME", group=MEASURING, scoped=True,
        ),
        Option(
            "--min-samples", "samples before a case may stop",
            count, 10, "COUNT", group=MEASURING, split=True, quick=5, scoped=True,
        ),
        Option(
            "--max-time", "wall seconds after which a noisy case is good enough (default: 1.5 x "
            "--min-time, but no limit once you choose a criterion or set its parameters)",
            positive, metavar="S", group=MEASURING, split=True, scoped=True,
        ),
        Option(
            "--timeout", "wall seconds after which a case stops, with a warning",
            positive, 15.0, "S", group=MEASURING, split=True, quick=5.0, scoped=True,
        ),
        Option(
            "--cold", "on the CPU, rotate the operands through more memory than the caches hold",
            group=MEASURING, yields=True,
        ),
        Option(
            "--cold-warmup-runs", "untimed calls before each round's samples, at the least",
            count, 1, "COUNT", group=MEASURING, scoped=True,
        ),
        Option(
            "--cold-max-warmup-walltime", "cut those calls short after this long; -1 never does",
            seconds_or_off, -1.0, "S", group=MEASURING, scoped=True,
        ),
        Option(
            "--rtol", "replace every bound by allclose's, with this relative tolerance",
            parsers.non_negative, metavar="R", group=MEASURING, scoped=True, yields=True,
        ),
        Option(
            "--atol", "the same, with this absolute one",
            parsers.non_negative, metavar="A", group=MEASURING, scoped=True, yields=True,
        ),
        Option(
            "--skip-time", "skip a case whose call, once warm, is faster than this; -1 skips none",
            seconds_or_off, -1.0, "S", group=MEASURING, scoped=True,
        ),
        Option(
            "--profile", "run each case once, untimed, between the profiler's start and stop",
            group=MEASURING, scoped=True,
        ),
        Option(
            "--kill-after", "kill and fail a case that makes no progress for this long",
            positive, 120.0, "S", group=MEASURING,
        ),
        Option(
            "--roofline", "also measure the machine's ceilings, and show each row's share of them",
            group=MEASURING,
        ),
        Option("--parallel-devices", "measure all GPUs at once, not in turn", group=MEASURING),
        Option("--resume", "continue the results file that -o names, if it exists", group=SWEEPS),
        Option("--retry-failed", "--resume, with the failed cases too", group=SWEEPS, yields=True),
        Option(
            "--shard", "run only the K-th of N parts, from 1; tensorbench merge joins their files",
            Shard.parse, metavar="K/N", group=SWEEPS,
        ),
        Option(
            "--slurm", "run N shards as an exclusive Slurm job array, and merge them into -o",
            partial(parsers.count_up_to, MAX_CASES), metavar="N", group=SWEEPS,
        ),
        Option(
            "--slurm-option", "an option of sbatch, such as partition=gpu or gpus=1; repeatable",
            parsers.key_and_value, metavar="KEY=VALUE", group=SWEEPS, repeats=True,
        ),
        Option(
            "--output", "write the results file, and keep it current during the run",
            file, metavar="FILE", aliases=("-o",), group=OUTPUT, writes=True,
        ),
        Option(
            "--dump", "save the inputs, the output and the reference of the first wrong case",
            file, metavar="FILE.npz", group=OUTPUT, writes=True, yields=True,
        ),
        Option(
            "--label", "a name for this run in the results file, which report shows in a history",
            str, metavar="TEXT", group=OUTPUT, yields=True,
        ),
        Option(
            "--by-family", "compare this backend with each other one, by kind of operation",
            str, metavar="BACKEND", group=OUTPUT,
        ),
        Option("--quiet", "show neither the table nor progress", aliases=("-q",), group=OUTPUT),
        Option("--color", "color the table's rows by their outcome, even in a pipe", group=OUTPUT),
        Option(
            "--units", "ns shows ns/op and MiB/s; auto shows µs, ms or s, and GB/s",
            parsers.one_of({"ns": "ns", "auto": "auto"}), "ns", "ns|auto", group=OUTPUT,
            yields=True,
        ),
        Option("--list", "show devices, backends and benchmarks", aliases=("-l",), group=ASKING),
        Option("--dry-run", "count the cases, and estimate their time", group=ASKING, yields=True),
        Option("--list-cases", "print the name of each selected case", group=ASKING),
        Option("--list-json", "the same, in parts, as JSON", group=ASKING, yields=True),
        Option("--help", "show help; -h is brief", aliases=("-h", "--helpfull"), group=ASKING),
        Option("--help-axes", "explain the syntax of -a", aliases=("--help-axis",), group=ASKING),
        Option("--version", "print the version", group=ASKING),
    ]  # fmt: skip
