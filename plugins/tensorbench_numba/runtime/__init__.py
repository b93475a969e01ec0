"""How a serial kernel becomes a timed loop: compilation, the cache, the threads and the number of threads."""
