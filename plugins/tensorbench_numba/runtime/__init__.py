"""How a serial kernel becomes a timed loop: compilation, the cache and the threads."""
