"""This package reads and writes nvidia_libs_test's convolution configs, which are protobuf text."""

from tensorbench_shapes.configs.writer import config_text

__all__ = ["config_text"]
