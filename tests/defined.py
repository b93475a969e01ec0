"""Writes problems and solutions of our own in SOL-ExecBench's and FlashInfer-Bench's forms."""

import json
import textwrap

MATRIX = {"shape": ["rows", "width"], "dtype": "float32"}

DEFINITION = {
    "name": "scaled",
    "op_type": "scaling",
    "axes": {"rows": {"type": "var"}, "width": {"type": "const", "value": 64}},
    "inputs": {
        "x": MATRIX,
        "norm_weight": {"shape": ["width"], "dtype": "float32"},
        "shift": {"shape": None, "dtype": "float32"},
    },
    "outputs": {"y": MATRIX, "z": MATRIX},
    "reference": "def run(x, norm_weight, shift):\n    return x * norm_weight, x + shift",
}


def workload(rows=8, **more):
    inputs = {"x": {"type": "random"}, "shift": {"type": "scalar", "value": 0.5}}
    return {"uuid": f"rows-{rows}", "axes": {"rows": rows}, "inputs": inputs, **more}


def save(file, *documents):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(json.dumps(one) + "\n" for one in documents))
    return file


def sol_problem(folder, *workloads, **changes):
    save(folder / "definition.json", DEFINITION | changes)
    save(folder / "workload.jsonl", *(workloads or [workload()]))
    return folder


def trace_set(folder, *workloads, **changes):
    save(folder / "definitions/scaling/scaled.json", DEFINITION | changes)
    traces = [
        {"definition": "scaled", "workload": one, "solution": None, "evaluation": None}
        for one in workloads or [workload()]
    ]
    save(folder / "workloads/scaling/scaled.jsonl", *traces)
    return folder


def solution(folder, name, sources, passed=False, **spec):
    """Save a solution whose entry is `run` in the first source. A lone text is `main.py`."""
    sources = {"main.py": sources} if isinstance(sources, str) else sources
    language = {} if "language" in spec else {"languages": ["pytorch"]}
    defaults = {
        "entry_point": f"{next(iter(sources))}::run",
        "target_hardware": ["LOCAL"],
        "destination_passing_style": passed,
    }
    files = [{"path": path, "content": textwrap.dedent(text)} for path, text in sources.items()]
    document = {"name": name, "definition": "scaled", "author": "us", "sources": files}
    return save(folder / f"{name}.json", document | {"spec": language | defaults | spec})
