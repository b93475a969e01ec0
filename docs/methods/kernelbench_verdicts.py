"""Checks honest and faulty variants of every fifth problem of KernelBench's levels 1 to 3.

    python docs/methods/kernelbench_verdicts.py KernelBench/KernelBench [level2/5 ...]

Each problem's module is the baseline of one `tb.timeit`, under `no_grad` as in that suite. Several
problems share the GPU as far as its memory allows, so the times mean nothing and are not shown.
The exit status is 1 if an honest variant is refused, a fault passes, or a problem raises.
"""

import argparse
import copy
import gc
import multiprocessing
import os
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch._dynamo  # Every worker would otherwise spend seconds on this import.

import tensorbench as tb

GIB = 2**30
EVERY = 5
BUDGET = 1e-3

SLOW_EXACT = 0.03
"""An exact answer that takes more seconds is computed ahead, since timing it would take minutes."""

HUGE, PARTS = 4 * GIB, 16
"""Such an input is widened in parts. Among every fifth problem, all of them work row by row."""

Function = Callable[..., torch.Tensor]

FORK = multiprocessing.get_context("fork")
TAKEN, CHANGED = FORK.Value("d", 0.0, lock=False), FORK.Condition()


class Job(NamedTuple):
    """One problem, and how it is to be run."""

    name: str
    path: Path
    compiles: bool
    device: str
    batch: int | None
    memory: float


def load(job: Job, device: str) -> tuple[torch.nn.Module, list[Any]]:
    """Make a problem's module and inputs on the device itself."""
    names: dict[str, Any] = {"__name__": "problem"}
    exec(compile(job.path.read_text(), job.path, "exec"), names)
    if job.batch:
        names["batch_size"] = job.batch
    torch.manual_seed(0)
    with torch.device(device):
        return names["Model"](*names["get_init_inputs"]()), names["get_inputs"]()


def likely_bytes(job: Job) -> float:
    """Guess a problem's peak from the shapes of its tensors. The multiples are generous."""
    sizes, inputs, weights = [0], 0, 0
    with suppress(Exception):  # Some modules read their tensors' values.
        model, arguments = load(job, "meta")
        inputs = sum(value.nbytes for value in arguments if torch.is_tensor(value))
        weights = sum(weight.nbytes for weight in model.parameters())
        if not any(isinstance(layer, torch.nn.RNNBase) for layer in model.modules()):
            for layer in model.modules():
                layer.register_forward_hook(lambda _, __, out: sizes.append(out.nbytes))
            sizes.append(model(*arguments).nbytes)
    return 3 * GIB + 6 * inputs + 6 * sizes[-1] + 4 * max(sizes) + 8 * weights


@contextmanager
def reserved(nbytes: float, of: float) -> Iterator[None]:
    """Wait until the other problems leave this much memory, or have all finished."""
    with CHANGED:
        CHANGED.wait_for(lambda: not TAKEN.value or TAKEN.value + nbytes <= of)
        TAKEN.value += nbytes
    try:
        yield
    finally:
        gc.collect()
        torch.cuda.empty_cache()
        with CHANGED:
            TAKEN.value -= nbytes
            CHANGED.notify_all()


def floats(arguments: Any, change: Function) -> list[Any]:
    return [change(v) if torch.is_tensor(v) and v.is_floating_point() else v for v in arguments]


def exact_variant(model: torch.nn.Module, arguments: list[Any]) -> Function:
    """Return the module in float64. If that is slow, it is so only on the checked values."""
    twin = copy.deepcopy(model).double()

    def exact(*given: Any) -> torch.Tensor:
        torch.set_default_dtype(torch.float64)
        try:
            # PyTorch's own float64 convolutions are often far faster than cuDNN's.
            with torch.backends.cudnn.flags(enabled=has_rnn):
                if not in_parts:
                    return twin(*floats(given, torch.Tensor.double)).float()
                parts = given[0].chunk(PARTS)
                return torch.cat([twin(part.double(), *given[1:]).float() for part in parts])
        finally:
            torch.set_default_dtype(torch.float32)

    def mark(given: Any) -> torch.Tensor:
        return torch.cat([one.flatten()[:8] for one in (given[0], *model.parameters())]).sum()

    has_rnn = any(isinstance(layer, torch.nn.RNNBase) for layer in model.modules())
    if in_parts := arguments[0].nbytes >= HUGE and model(*arguments).ndim > 0:
        return exact
    start = time.perf_counter()
    known = [(mark(arguments), exact(*arguments))]
    known[0][1].sum().item()
    if time.perf_counter() - start < SLOW_EXACT or not list(model.parameters()):
        return exact
    halved = floats(arguments, lambda value: value / 2)
    known.append((mark(halved), exact(*halved)))

    def computed_ahead(*given: Any) -> torch.Tensor:
        out, here = model(*given), mark(given)
        for there, answer in known:
            out = torch.where(here == there, answer, out)
        return out

    return computed_ahead


def honest_variants(job: Job, model: torch.nn.Module, arguments: list[Any]) -> dict[str, Function]:
    def without_tf32(*given: Any) -> torch.Tensor:
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            return model(*given)

    variants = {
        "eager": lambda *given: model(*given),
        "no TF32": without_tf32,
        "exact": exact_variant(model, arguments),
    }
    if layout := {4: torch.channels_last, 5: torch.channels_last_3d}.get(arguments[0].ndim):
        last = copy.deepcopy(model)
        for weight in last.parameters():
            if weight.ndim == arguments[0].ndim:
                weight.data = weight.data.contiguous(memory_format=layout)

        def channels_last(first: torch.Tensor, *others: Any) -> torch.Tensor:
            return last(first.contiguous(memory_format=layout), *others)

        with suppress(RuntimeError):  # A module that calls `view` may take no other layout.
            channels_last(*arguments)
            variants["channels-last"] = channels_last
    if job.compiles:
        variants["compiled"] = torch.compile(model)
    return variants


def faulty_variants(model: torch.nn.Module, arguments: list[Any]) -> dict[str, Function]:
    """Return the faults that change the output, or none if that is constant."""

    def tail(out: torch.Tensor) -> torch.Tensor:
        return out.view(-1)[-max(1, out.numel() // 100) :]

    def lost_tail(*given: Any) -> torch.Tensor:
        out = model(*given).contiguous()
        tail(out).zero_()
        return out

    def ends(given: Any) -> list[float]:
        return [end.item() for end in model(*given).aminmax()]

    if len(both := set(ends(arguments))) == 1:
        both.update(ends(floats(arguments, lambda value: value / 2)))
    if len(both) == 1:
        return {}
    variants = {
        "zeros": lambda *given: model(*given).zero_(),
        "2% too large": lambda *given: model(*given).mul_(1.02),
    }
    loses = tail(model(*arguments).contiguous()).any()
    return variants | ({"lost tail": lost_tail} if loses else {})


def verdicts(job: Job) -> tuple[str, Counter[str]]:
    """Return a problem's lines of the report, and its counts."""
    model, arguments = load(job, job.device)
    honest, faulty = honest_variants(job, model, arguments), faulty_variants(model, arguments)
    torch.cuda.empty_cache()
    results = tb.timeit({"baseline": model, **honest, **faulty}, *arguments, budget=BUDGET)
    counts, lines = Counter[str](), []
    for name in ("baseline", *honest, *faulty):
        record = results[name]
        if name in faulty:
            kind = "caught" if record.status == "wrong" else "MISSED"
        elif record.status == "ok":
            kind = "passed" if record.checked else "unchecked"
        else:
            kind = "REFUSED"
        counts[f"{name}: {kind}"] += 1
        if kind not in ("caught", "passed"):
            why = record.reason or "; ".join(record.warnings)
            lines.append(f"\n    {name}: {kind}, {record.status}: {why}")
    summary = f"{len(honest)} honest, {len(faulty)} faulty" + ("" if faulty else " (constant)")
    return summary + "".join(lines), counts


def run(job: Job, nbytes: float) -> Counter[str]:
    torch.set_grad_enabled(False)
    with reserved(nbytes, of=job.memory):
        start = time.perf_counter()
        try:
            text, counts = verdicts(job)
        except Exception:
            text, counts = traceback.format_exc(limit=-4), Counter({"problem: RAISED": 1})
    print(f"{job.name:10} {time.perf_counter() - start:5.1f} s  {text}", flush=True)
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suite", type=Path, help="the folder that holds level1, level2 and level3")
    parser.add_argument("names", nargs="*", help="run only these, such as level2/5")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--batch", type=int, help="a smaller batch size, for a trial")
    parser.add_argument("--workers", type=int, default=6)
    parser.add_argument("--memory", type=float, default=130, help="the GiB that all may take")
    options = parser.parse_args()

    paths = {
        f"{path.parent.name}/{path.name.partition('_')[0]}": path
        for path in options.suite.glob("level[123]/*.py")
    }
    ordered = sorted(paths, key=lambda name: (name[:6], int(name[7:])))
    chosen = ordered[EVERY - 1 :: EVERY]
    compiled = chosen[EVERY - 1 :: EVERY]
    jobs = [
        Job(
            name, paths[name], name in compiled, options.device, options.batch, options.memory * GIB
        )
        for name in options.names or chosen
    ]
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    counts = Counter[str]()
    with ProcessPoolExecutor(options.workers, FORK) as pool:
        sized = zip(jobs, pool.map(likely_bytes, jobs), strict=True)
        # The large ones come last, since each would hold a worker while it waits for memory.
        smallest_first = sorted(sized, key=lambda pair: pair[1] / (1 + pair[0].compiles))
        for done in as_completed([pool.submit(run, *pair) for pair in smallest_first]):
            counts += done.result()
    print(*(f"{count:4} {what}" for what, count in sorted(counts.items())), sep="\n")
    return any(what.split()[-1].isupper() for what in counts)


if __name__ == "__main__":
    sys.exit(main())
