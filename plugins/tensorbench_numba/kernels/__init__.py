"""The operations. Each is a serial kernel, and a function that plans how threads share it."""
