// Copies one column of a square matrix. Each element is in a cache line of its own, so the work is
// spread as thinly as it can be: one element to a thread, in small blocks.

#include "element.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
    copy_column(Element* out, const Element* a, Index n, Index column) {
  const Index row = Index(blockIdx.x) * THREADS + threadIdx.x;
  if (row < n) out[row] = a[row * n + column];
}
