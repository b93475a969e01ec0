"""The `cudnn` backend, and the files and switches that users bring to it."""
