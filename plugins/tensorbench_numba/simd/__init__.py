"""The small language that the kernels are written in: matrix views and register tiles.

Everything here lowers to target-independent LLVM vector IR, so any tile runs on any processor.
"""
