// Multiplies a row-major matrix x by a few vectors, which are the rows of y. A block takes one row.

#include "product.cuh"
#include "warp.cuh"

constexpr int WIDTH = X::WIDTH, STEP = THREADS * WIDTH, WARPS = THREADS / WARP;

extern "C" __global__ void __launch_bounds__(THREADS)
    dot_rows(Element* out, const Element* x, const Element* y) {
  __shared__ Real by_warp[N][WARPS];

  out += blockIdx.y * Out::SIZE, x += blockIdx.y * X::SIZE, y += blockIdx.y * Y::SIZE;
  const int m = blockIdx.x;

  Real sums[N] = {};
  for (int first = threadIdx.x * WIDTH; first < K; first += LOADS_IN_FLIGHT * STEP) {
    Pack<Element, WIDTH> packs[LOADS_IN_FLIGHT] = {};
#pragma unroll
    for (int p = 0; p < LOADS_IN_FLIGHT; ++p) {
      if (first + p * STEP < K) packs[p] = load_once<WIDTH>(x + X::at(m, first + p * STEP));
    }
#pragma unroll
    for (int p = 0; p < LOADS_IN_FLIGHT; ++p) {
      const int k = first + p * STEP;
#pragma unroll
      for (int n = 0; n < N; ++n) {
        const auto factors = k < K ? Y::along_row<WIDTH>(y, n, k) : Pack<Element, WIDTH>{};
#pragma unroll
        for (int i = 0; i < WIDTH; ++i) sums[n] += Real(packs[p][i]) * Real(factors[i]);
      }
    }
  }

#pragma unroll
  for (int n = 0; n < N; ++n) {
    const Real sum = warp_sum(sums[n]);
    if (lane() == 0) by_warp[n][threadIdx.x / WARP] = sum;
  }
  __syncthreads();
  for (int n = threadIdx.x / WARP; n < N; n += WARPS) {
    const Real sum = warp_sum(lane() < WARPS ? by_warp[n][lane()] : 0);
    if (lane() == 0) out[Out::at(m, n)] = Element(sum);
  }
}
