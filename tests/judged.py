"""Writes problems and solutions of our own in KernelBench's form, and judges them."""

import textwrap

import tensorbench as tb

PROBLEM = """
import torch
from torch import nn

rows, width = 32, 64

class Model(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.linear = nn.Linear(width, width)
        self.norm = nn.LayerNorm(width)

    def forward(self, x):
        return self.norm(self.linear(torch.relu(x)))

def get_inputs():
    return [torch.rand(rows, width)]

def get_init_inputs():
    return [width]
"""

SAME = "class ModelNew(Model): pass"


def problem_that(returns, inputs="torch.rand(32, 64)", members="pass"):
    """Return a problem whose `forward` returns this expression of `x`, and perhaps `y`."""
    return f"""
        import torch
        from torch import nn

        class Model(nn.Module):
            def __init__(self):
                super().__init__()
                {members}

            def forward(self, x, y=None):
                return {returns}

        def get_inputs():
            return [{inputs}]

        def get_init_inputs():
            return []
    """


def solution_that(returns):
    return f"class ModelNew(Model):\n    def forward(self, x, y=None):\n        return {returns}"


def write(folder, **sources):
    """Write each source to a file of its name, and return their paths."""
    for name, source in sources.items():
        (folder / f"{name}.py").write_text(textwrap.dedent(source))
    return [folder / f"{name}.py" for name in sources]


def judge(folder, solutions, problem=PROBLEM, **options):
    """Judge the solutions, given by name, and return every row by its backend."""
    results = tb.judge(*write(folder, problem=problem, **solutions), threads=[1], **options)
    return {case.backend: case for case in results.cases}
