"""Relies on every hook and on the documented conventions, on a device with scripted times."""

import json
import math
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import tensorbench as tb


class Scripted(tb.Device):
    name = "scripted"
    xp = np
    stream = 7
    settings = (tb.Option("--scripted-fan", "set the fan's speed", int),)
    seconds = 1e-3

    def configure(self, changes):
        for device, setting, value in changes:
            yield f"{device['name']} {device['index']}: {setting} is {value}"

    def discover(self):
        return [{"name": "Abacus", "memory": 2**30, "versions": {"beads": "1.2"}, "rods": 13}]

    def open(self, index):
        self.index = index

    def free_memory(self):
        return 2**30

    def allocate(self, nbytes):
        storage = np.zeros(nbytes + 64, np.uint8)
        start = -storage.ctypes.data % 64
        return storage[start : start + nbytes]

    def synchronize(self):
        pass

    def measure(self, workload):
        workload.progress("counting beads")
        workload.poison_output()
        workload.run(1)
        if workload.brief:
            workload.sample_loops(lambda loops: loops * Scripted.seconds)
            return tb.Timing("abacus")
        assert workload.out.shape == workload.problem.output.shape
        workload.check(lambda: workload.run(1))
        workload.sample_calls(lambda: Scripted.seconds)
        workload.warn(f"counted on {workload.options['rods']} rods")
        return tb.Timing("abacus", {"batch_ns": 123, "host_ns": 456, "cycles": 789, "joules": 2.5})

    @contextmanager
    def profiling(self, case):
        yield
        Path("profiled").write_text(case)

    def release(self):
        pass


def taking(milliseconds, work):
    def run():
        Scripted.seconds = milliseconds / 1000
        work()

    return run


class Dots(tb.Sum):
    name = "dots"
    family = "sums of products"

    def __init__(self, n):
        self.inputs = [tb.Tensor((8, n))] * 2
        self.output = tb.Tensor((8,))
        self.terms = n
        self.flops = 2 * 8 * n

    def reference(self, xp, a, b):
        return (a * b).sum(axis=1)


class Doubling(tb.Problem):
    name = "doubling"

    def __init__(self, n, slack):
        if n == 1:
            raise tb.Unsupported("one is too few")
        self.inputs = [tb.Tensor((n, n), "float64", tb.Uniform(1, 2), (1, n))]
        self.output = tb.Tensor((n, n), "float64")
        self.slack = slack

    def reference(self, xp, x):
        return 2 * x

    def error_bound(self, xp, reference, x):
        return self.slack * abs(reference)


class Accumulation(tb.Problem):
    name = "accumulation"
    reads_output = True

    def __init__(self, n):
        self.inputs = [tb.Tensor((n,))]
        self.output = tb.Tensor((n,))
        self.bytes = 3 * self.output.nbytes
        self.defaults = {"rods": 5}

    def reference(self, xp, x, previous):
        return previous + x


tb.op_benchmark("dots", Dots).arg(64)
tb.op_benchmark("doubling", Doubling).arg(1).arg(4).axis("slack", [0.1, 0.001])
tb.op_benchmark("accumulation", Accumulation).arg(16)


def rounded(x):
    """To the 10 bits that TF32 keeps."""
    return ((x.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32)


def dots_backend(name, milliseconds, rounds_always=False):
    backend = tb.Backend(name, "scripted", default=False)
    backend.axis("math", ["strict", "tf32"], default="strict", operations=["dots"])

    @backend.implements("dots")
    def dots(problem, a, b, out):
        mode = tb.context().axes["math"]
        read = rounded if mode == "tf32" or rounds_always else np.asarray
        return taking(milliseconds[mode], lambda: np.sum(read(a) * read(b), axis=1, out=out))

    return backend


hare = dots_backend("hare", {"strict": 4, "tf32": 1})
tortoise = dots_backend("tortoise", {"strict": 8, "tf32": 3})
careless = dots_backend("careless", {"strict": 2, "tf32": 2}, rounds_always=True)


@hare.implements("doubling")
def one_percent_off(problem, x, out):
    assert x.flags.f_contiguous
    return taking(1, lambda: np.multiply(x, 2.02, out=out))


@hare.implements("accumulation")
def accumulate(problem, x, out):
    def loop(iterations):
        for _ in range(iterations):
            np.add(out, x, out=out)

    return tb.Loop(loop)


@tortoise.implements("accumulation")
def overwrite(problem, x, out):
    return lambda: np.copyto(out, x)


@careless.implements("accumulation")
def give_up(problem, x, out):
    raise tb.WrongResult("no candidate passed")


def algorithms(problem, axes, options):
    return ["direct", "fft", "undeclared-fft", "absent"]


library = tb.Backend("library", "scripted", default=False, requires=["numpy"])
library.axis("algo", ["auto", "all"], default="auto", expand={"all": algorithms})


@library.implements("dots")
def by_algorithm(problem, a, b, out):
    def dots(milliseconds, scale=1.0):
        def work():
            out[:] = scale * (a.astype(float) * b).sum(axis=1)

        return taking(milliseconds, work)

    # This error is between the plain bound of 64 terms and that of an FFT.
    scale = 1 + 200 * 2**-24
    kernels = {
        "direct": dots(5),
        "fft": tb.Approximate(dots(2, scale), ["fft"]),
        "undeclared-fft": dots(1, scale),
    }
    context = tb.context()
    name = context.axes["algo"]
    if name == "absent":
        raise tb.Unsupported("not in this build")
    if name == "auto":
        times = {name: context.trial(kernel) for name, kernel in kernels.items()}
        name = min(times, key=times.get)
        context.note("refused", " and ".join(n for n in times if math.isinf(times[n])))
        seen = {
            "threads": context.threads,
            "stream": context.stream,
            "axes": dict(context.axes),
            "options": dict(context.options),
            "direct": times["direct"],
        }
        Path("context.json").write_text(json.dumps(seen, default=str))
    context.note("algorithm", name)
    context.note("workspace", f"{len(name)} MiB")
    return kernels[name]


class Absent(tb.Backend):
    def unavailable(self, options):
        return f"it needs more than {options['rods']} rods"


class Three(tb.Criterion):
    name = "three"

    def __init__(self, options):
        super().__init__(options)
        self.samples = []

    def add(self, seconds):
        self.samples.append(seconds)

    def finished(self):
        return len(self.samples) >= 3


@tb.hookimpl
def tensorbench_backends():
    return [hare, tortoise, careless, library, Absent("absent", "scripted")]


@tb.hookimpl
def tensorbench_devices():
    return [Scripted()]


@tb.hookimpl
def tensorbench_options():
    return [
        tb.Option("--rods", "rods to count on", int, 13, "COUNT", ("--wires",), scoped=True),
        tb.Option("--length", "check dots of this length", int, repeats=True),
    ]


@tb.hookimpl
def tensorbench_criteria():
    return [Three]


@tb.hookimpl
def tensorbench_reporters():
    return [tb.Reporter("count", "write the count", lambda results: str(len(results.cases)))]


@tb.hookimpl
def tensorbench_benchmarks(command, options, selecting):
    name = f"{command}_{'selected' if selecting else 'all'}"
    return [tb.op_benchmark(f"{name}_{n}", Dots).arg(n) for n in options["length"]]


@tb.hookimpl
def tensorbench_explain(problem, facts, options):
    return f"{facts['backend']} rounds {problem.terms} terms as {facts['math']}, {options['rods']}"
