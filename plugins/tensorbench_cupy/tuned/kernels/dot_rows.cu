// A row-major matrix x times a few vectors, the rows of y. A block takes BLOCK_ROWS rows of x from
// end to end, so that each value of y that it reads serves them all.

#include "product.cuh"
#include "warp.cuh"

constexpr int WIDTH = X::WIDTH, STEP = THREADS * WIDTH;

extern "C" __global__ void __launch_bounds__(THREADS)
    dot_rows(Element* out, const Element* x, const Element* y) {
  __shared__ Real by_warp[THREADS / WARP][BLOCK_ROWS][N];

  out += blockIdx.y * Out::SIZE, x += blockIdx.y * X::SIZE, y += blockIdx.y * Y::SIZE;
  const int top = blockIdx.x * BLOCK_ROWS;

  Real sums[BLOCK_ROWS][N] = {};
  for (int first = threadIdx.x * WIDTH; first < K; first += LOADS_IN_FLIGHT * STEP) {
    Pack<Element, WIDTH> packs[LOADS_IN_FLIGHT][BLOCK_ROWS] = {};
#pragma unroll
    for (int p = 0; p < LOADS_IN_FLIGHT; ++p) {
#pragma unroll
      for (int row = 0; row < BLOCK_ROWS; ++row) {
        const int m = min(top + row, M - 1), k = first + p * STEP;
        if (k < K) packs[p][row] = load_once<WIDTH>(x + X::at(m, k));
      }
    }
#pragma unroll
    for (int p = 0; p < LOADS_IN_FLIGHT; ++p) {
      const int k = first + p * STEP;
#pragma unroll
      for (int n = 0; n < N; ++n) {
        const auto factors = k < K ? Y::along_row<WIDTH>(y, n, k) : Pack<Element, WIDTH>{};
#pragma unroll
        for (int row = 0; row < BLOCK_ROWS; ++row) {
#pragma unroll
          for (int i = 0; i < WIDTH; ++i) sums[row][n] += Real(packs[p][row][i]) * Real(factors[i]);
        }
      }
    }
  }

#pragma unroll
  for (int row = 0; row < BLOCK_ROWS; ++row) {
#pragma unroll
    for (int n = 0; n < N; ++n) {
      const Real sum = warp_sum(sums[row][n]);
      if (threadIdx.x % WARP == 0) by_warp[threadIdx.x / WARP][row][n] = sum;
    }
  }
  __syncthreads();

  static_assert(BLOCK_ROWS * N <= THREADS, "a thread writes one result");
  const int row = threadIdx.x / N, n = threadIdx.x % N;
  if (row < BLOCK_ROWS && top + row < M) {
    Real sum = 0;
    for (int warp = 0; warp < THREADS / WARP; ++warp) sum += by_warp[warp][row][n];
    out[Out::at(top + row, n)] = Element(sum);
  }
}
