"""The CPU device, with what only a CPU needs: warming up, and cold caches."""
