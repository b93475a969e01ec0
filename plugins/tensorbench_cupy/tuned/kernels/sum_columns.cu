// Sums the columns of a square matrix. A block takes a strip of STRIP columns from top to bottom,
// so blocks share nothing. A thread reads WIDTH columns at a time, and WIDTH divides n.

#include "element.cuh"
#include "warp.cuh"

constexpr int LANES = STRIP / WIDTH;  // Threads across the strip.
static_assert(WARP % LANES == 0, "a warp must cover whole rows of the strip");

using Sums = Pack<Real, WIDTH>;

// Adds up every `step`th row of WIDTH columns, from `first_row` on.
__device__ inline Sums thread_sums(const Element* columns, Index n, int first_row, int step) {
  Sums sums = {};
  for (int row = first_row; row < n; row += LOADS_IN_FLIGHT * step) {
    Pack<Element, WIDTH> packs[LOADS_IN_FLIGHT] = {};
#pragma unroll
    for (int p = 0; p < LOADS_IN_FLIGHT; ++p) {
      if (row + p * step < n) packs[p] = load_once<WIDTH>(columns + (row + p * step) * n);
    }
#pragma unroll
    for (int p = 0; p < LOADS_IN_FLIGHT; ++p) {
#pragma unroll
      for (int i = 0; i < WIDTH; ++i) sums[i] += Real(packs[p][i]);
    }
  }
  return sums;
}

// Adds up the lanes of a warp that hold the same columns.
__device__ inline Sums warp_sums(Sums sums) {
#pragma unroll
  for (int distance = LANES; distance < WARP; distance *= 2) {
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) sums[i] += __shfl_xor_sync(~0u, sums[i], distance);
  }
  return sums;
}

extern "C" __global__ void __launch_bounds__(MAX_THREADS)
    sum_columns(Element* out, const Element* a, Index n) {
  __shared__ Real by_warp[MAX_THREADS / WARP][STRIP];

  const int left = blockIdx.x * STRIP, x = threadIdx.x % LANES * WIDTH;
  Sums sums = {};
  if (left + x < n) sums = thread_sums(a + left + x, n, threadIdx.x / LANES, blockDim.x / LANES);
  sums = warp_sums(sums);
  if (lane() < LANES) {
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) by_warp[threadIdx.x / WARP][x + i] = sums[i];
  }
  __syncthreads();

  for (int column = threadIdx.x; column < STRIP && left + column < n; column += blockDim.x) {
    Real sum = 0;
    for (int warp = 0; warp < blockDim.x / WARP; ++warp) sum += by_warp[warp][column];
    out[left + column] = Element(sum);
  }
}
