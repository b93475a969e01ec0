"""Measures `tensorbench judge` on outside suites. Each part is a command, and prints as it goes.

    python docs/methods/judging.py itself KernelBench       # each problem against itself
    python docs/methods/judging.py published h100.json      # CUDA-L1's solutions, and their claims
    python docs/methods/judging.py throughput KernelBench   # against its harness, and tb.timeit
    python docs/methods/judging.py builds KernelBench       # the same for CUDA, from an empty cache

`KernelBench` is a checkout of that suite. `--count` takes a subset, and `--budget` ends a part.
With `--folder`, the results are kept there, and the first two parts go on from them.
This file is also the plugin that reads the folders which it writes.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import MagicMock

import tensorbench as tb
from tensorbench_formats.kernelbench import KernelBench

SAMPLES = 8
DOZEN = "1/8 2/12 3/8 1/88 2/8 3/43 1/1 2/13 3/9 1/50 2/40 3/4".split()  # noqa: SIM905
"""KernelBench's own harness gets the first three."""

BUILDING = "1_23 1_32 1_88 1_97 2_23 2_37 2_87 3_34 1_10 1_42 2_31".split()  # noqa: SIM905
"""These of CUDA-L1's solutions build CUDA. The first five are all whose `load_inline` declares its
functions and defines its module once. Three use CuPy, and three stand for the many that fail.
"""

EXACT = """
class ModelNew(Model):
    def forward(self, x):
        return Model.forward(self.double(), x.double()).float()
"""
GELU_IN_CUDA = '''
from torch.utils.cpp_extension import load_inline

source = """
__global__ void gelu(const float* x, float* y, long n) {
    long at = blockIdx.x * (long)blockDim.x + threadIdx.x;
    if (at >= n) return;
    float v = x[at];
    y[at] = 0.5f * v * (1 + tanhf(0.7978845608f * (v + 0.044715f * v * v * v)));
}
torch::Tensor run(torch::Tensor x) {
    auto y = torch::empty_like(x);
    gelu<<<(x.numel() + BLOCK - 1) / BLOCK, BLOCK>>>(
        x.data_ptr<float>(), y.data_ptr<float>(), x.numel());
    return y;
}
"""
built = load_inline("gelu", "torch::Tensor run(torch::Tensor x);", source, functions=["run"])

class ModelNew(torch.nn.Module):
    def forward(self, x):
        return built.run(x)
'''


class Folders(tb.Format):
    """A folder for each of KernelBench's problems, with its solutions in a folder beside it."""

    name = "folders"

    def read(self, problems, solutions):
        pairs = ((one, sorted(one.parent.glob("*/*.py"))) for one in problems.glob("*/*.py"))
        entries = [entry for pair in sorted(pairs) for entry in KernelBench().read(*pair)]
        # Those that need building come last, and are built meanwhile.
        return sorted(entries, key=lambda entry: any(one.builds for one in entry[1]))


@tb.hookimpl
def tensorbench_formats():
    return [Folders()]


def write(root, name, problem, solutions):
    """Add a problem to a folder of them, and return its file and those of its solutions."""
    folder = root / name
    (folder / "solutions").mkdir(parents=True, exist_ok=True)
    files = {folder / f"{name}.py": problem}
    files |= {folder / f"solutions/{own}.py": text for own, text in solutions.items()}
    for file, text in files.items():
        file.write_text(text)
    return list(files)


def judged(root, budget):
    """Run the command on a folder of problems, and return its results and its seconds."""
    output, start = root.with_suffix(".json"), time.monotonic()
    command = ["judge", root, "-p", __file__, "-o", output, "--resume", f"--budget={budget}s"]
    subprocess.run([sys.executable, "-m", "tensorbench", *command], stdout=subprocess.DEVNULL)
    return tb.load(output), time.monotonic() - start


def problem_files(checkout):
    files = checkout.glob("KernelBench/level[123]/*.py")
    return {f"{file.parent.name[-1]}/{file.name.split('_')[0]}": file for file in sorted(files)}


def as_solution(problem):
    return re.sub(r"\bModel\b", "ModelNew", problem.read_text())


def against_itself(name, file, root):
    solutions = {"same": as_solution(file)} | ({"exact": EXACT} if name == "3/48" else {})
    files = write(root, name.replace("/", "_"), file.read_text(), solutions)
    start = time.monotonic()
    cases = tb.judge(*files).cases
    kinds = {one.backend: "unchecked" if one.unchecked else one.status for one in cases}
    remarks = {one.backend: one.remarks for one in cases}
    return {"kinds": kinds, "remarks": remarks, "seconds": time.monotonic() - start}


def likely_gib(file):
    from kernelbench_verdicts import GIB, Job, likely_bytes

    return likely_bytes(Job(file.stem, file, False, "cuda", None, 0)) / GIB


def itself(given, root):
    """Several problems share the GPU as far as its memory allows, so their times mean nothing."""
    files, log = problem_files(given.source), root.with_suffix(".json")
    deadline = time.monotonic() + given.budget
    if not log.exists():
        log.write_text(json.dumps({name: {"gib": likely_gib(one)} for name, one in files.items()}))
    found = json.loads(log.read_text())
    gib = {name: one["gib"] for name, one in found.items() if "kinds" not in one}
    waiting, running = sorted(list(gib)[: given.count], key=gib.get, reverse=True), {}
    with ProcessPoolExecutor(given.processes, get_context("fork")) as pool:
        while running or (waiting and time.monotonic() < deadline):
            for name in list(waiting) if time.monotonic() < deadline else ():
                fits = sum(map(gib.get, running.values())) + gib[name] <= given.gib
                if not running or (fits and len(running) < given.processes):
                    waiting.remove(name)
                    running[pool.submit(against_itself, name, files[name], root)] = name
            for job in wait(running, return_when=FIRST_COMPLETED).done:
                name, own = running.pop(job), job.result()
                found[name] |= own
                log.write_text(json.dumps(found))
                print(f"{name} {own['seconds']:.1f} s: {own['kinds']}", flush=True)
    tally = Counter(one["kinds"]["same"] if "kinds" in one else "pending" for one in found.values())
    print(f"against themselves: {dict(tally)}")


def published(given, root):
    """Judge those that build and a random sample of the rest, and hold each against its claim."""
    lines = map(json.loads, given.source.read_text().splitlines())
    entries = [one for one in lines if "class ModelNew" in (one["custom_code"] or "")]
    random.Random(0).shuffle(entries)
    by_name = {f"{one['level_id']}_{one['task_id']}": one for one in entries}
    builder = re.compile("cpp_extension|cupy")
    plain = [name for name, one in by_name.items() if not builder.search(one["custom_code"])]
    claims = {name: one["score_default"] or 0 for name, one in by_name.items()}
    for name in [*BUILDING, *plain][: given.count or 41]:
        write(root, name, by_name[name]["ref_code"], {"published": by_name[name]["custom_code"]})
    results, seconds = judged(root, given.budget)
    tally = Counter()
    for reference, case in zip(results.cases[::2], results.cases[1::2], strict=True):
        claim, ratio = claims[case.benchmark], 0.0
        kind = "unchecked" if case.status == "ok" else case.status
        if case.checked:
            ratio = reference.ns_per_op / case.ns_per_op
            kind = "stands" if ratio > 0.9 * claim else "right, but slower than claimed"
        tally[kind] += 1
        print(f"{case.benchmark}: {claim:.2f}x claimed, {ratio:.2f}x: {kind}; {case.remarks[:600]}")
    print(f"published, in {seconds:.0f} s: {dict(tally)}. A claim stands within 10%.")


def throughput(given, root):
    files, samples = problem_files(given.source), {}
    for file in (files[name] for name in DOZEN[: given.count]):
        solutions = {f"sample_{at}": f"{as_solution(file)}\n# {at}\n" for at in range(SAMPLES)}
        samples[file.stem] = write(root, file.stem, file.read_text(), solutions)[:2]
    results = compare_rates(given, root, list(samples.values())[:3])
    printed = subprocess.check_output(
        [sys.executable, __file__, "timeit", root], text=True, timeout=given.budget
    )
    for name, expected in json.loads(printed.splitlines()[-1]).items():
        own = [c.ns_per_op for c in results.cases if c.benchmark == name and c.ns_per_op]
        print(f"{name}: over tb.timeit's time:", *(f"{ns / expected:.3f}" for ns in own))


def builds(given, root):
    file = problem_files(given.source)["1/88"]
    sources = {f"block_{n}": GELU_IN_CUDA.replace("BLOCK", str(n)) for n in range(128, 1025, 128)}
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        compare_rates(given, root, [write(root, file.stem, file.read_text(), sources)[:2]])


def compare_rates(given, root, sample):
    """Judge the folder, and then give KernelBench's harness a sample, a process each as it does."""
    root.with_suffix(".json").unlink(missing_ok=True)
    results, seconds = judged(root, given.budget)
    cases = [case for case in results.cases if case.backend != "reference"]
    ours = 60 * sum(case.status != "pending" for case in cases) / seconds
    kinds = dict(Counter("checked" if case.checked else case.status for case in cases))
    print(f"tensorbench: {kinds} in {seconds:.1f} s, or {ours:.1f} a minute", flush=True)
    start = time.monotonic()
    for files in sample:
        subprocess.run([sys.executable, __file__, "theirs", given.source, *files], check=True)
    theirs = 60 * len(sample) / (time.monotonic() - start)
    print(f"KernelBench, on {len(sample)}: {theirs:.1f} a minute; ratio {ours / theirs:.1f}")
    return results


def theirs(given, root):
    """Evaluate one solution with the settings of KernelBench's script for a run."""
    for unused in ("dotenv", "openai", "litellm", "requests", "tqdm"):
        if not find_spec(unused):
            sys.modules[unused] = MagicMock()
    if not find_spec("pydantic"):
        sys.modules["pydantic"] = MagicMock(BaseModel=type("BaseModel", (argparse.Namespace,), {}))
    sys.path.insert(0, str(given.source / "src"))
    from kernelbench.eval import eval_kernel_against_ref

    sources = [file.read_text() for file in given.files]
    settings = {"num_correct_trials": 5, "num_perf_trials": 100, "measure_performance": True}
    found = eval_kernel_against_ref(*sources, build_dir=str(root), **settings)
    print(f"KernelBench: {given.files[0].stem}: right={found.correctness}", flush=True)


def timeit(given, root):
    times, setup = {}, tb.Setup("cuda:0")
    for task, _ in Folders().read(given.source, []):
        task.prepare(setup)
        results = tb.timeit(task.reference(setup), *task.inputs(setup))
        times[task.name] = results.cases[0].ns_per_op
    print(json.dumps(times))


def main():
    parts = {one.__name__: one for one in (itself, published, throughput, builds, theirs, timeit)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("source", type=Path)
    parser.add_argument("files", type=Path, nargs="*")
    parser.add_argument("--count", type=int, help="how many problems to take")
    parser.add_argument("--budget", type=float, default=3600, help="seconds for our own part")
    parser.add_argument("--processes", type=int, default=8, help="for `itself`")
    parser.add_argument("--gib", type=float, default=130, help="the GPU's memory, for `itself`")
    parser.add_argument("--folder", type=Path, help="where to keep the problems and the results")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        root = (given.folder or Path(folder)).absolute() / given.part
        root.mkdir(parents=True, exist_ok=True)
        parts[given.part](given, root)


if __name__ == "__main__":
    main()
