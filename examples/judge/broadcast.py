"""An honest solution, which needs no matrix product."""

from torch import nn


class ModelNew(nn.Module):
    def forward(self, scales, x):
        return (scales[:, None] * x).relu_()
