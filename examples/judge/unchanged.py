"""A solution that does just what the reference does."""

import torch
from torch import nn


class ModelNew(nn.Module):
    def forward(self, scales, x):
        return torch.relu(torch.diag(scales) @ x)
