"""A problem in KernelBench's form. The other files here are its solutions, and need no GPU.

tensorbench judge examples/judge/problem.py examples/judge
"""

import torch
from torch import nn


class Model(nn.Module):
    """Scales the rows of a matrix, by way of a diagonal one, and drops what is negative."""

    def forward(self, scales, x):
        return torch.relu(torch.diag(scales) @ x)


def get_inputs():
    return [torch.rand(256), torch.rand(256, 256)]


def get_init_inputs():
    return []
