// Multiplies a row-major matrix x by a few vectors, which are the rows of y.
//
// A block takes BLOCK_ROWS rows, which share its loads of y. They lie PERIOD apart, so that all are
// aligned alike. Their bodies are read in whole packs, and the elements at their ends one by one.

#include "product.cuh"
#include "warp.cuh"

constexpr int STEP = THREADS * PACK, WARPS = THREADS / WARP, PERIOD = PACK / X::WIDTH;
constexpr bool ALIGNED = PERIOD == 1;

using Rows = const Element* [BLOCK_ROWS];
using Sums = Real[BLOCK_ROWS][N];

// Adds a thread's share of the columns from `begin` to `end`, in loads of WIDTH elements.
template <int WIDTH, int LOADS>
__device__ void add_columns(Sums& sums, const Rows& rows, const Element* y, int begin, int end) {
  Pack<Element, WIDTH> packs[LOADS][BLOCK_ROWS] = {};
#pragma unroll
  for (int p = 0; p < LOADS; ++p) {
#pragma unroll
    for (int r = 0; r < BLOCK_ROWS; ++r) {
      if (begin + p * STEP < end) packs[p][r] = load_once<WIDTH>(rows[r] + begin + p * STEP);
    }
  }
#pragma unroll
  for (int p = 0; p < LOADS; ++p) {
    const int k = begin + p * STEP;
#pragma unroll
    for (int n = 0; n < N; ++n) {
      const auto factors = k < end ? Y::along_row<WIDTH>(y, n, k) : Pack<Element, WIDTH>{};
#pragma unroll
      for (int i = 0; i < BLOCK_ROWS * WIDTH; ++i) {
        sums[i / WIDTH][n] += Real(packs[p][i / WIDTH][i % WIDTH]) * Real(factors[i % WIDTH]);
      }
    }
  }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    dot_rows(Element* out, const Element* x, const Element* y) {
  __shared__ Real by_warp[BLOCK_ROWS * N][WARPS];

  out += blockIdx.y * Out::SIZE, x += blockIdx.y * X::SIZE, y += blockIdx.y * Y::SIZE;
  const int top = blockIdx.x / PERIOD * PERIOD * BLOCK_ROWS + blockIdx.x % PERIOD;
  if (top >= M) return;
  Rows rows;
#pragma unroll
  for (int r = 0; r < BLOCK_ROWS; ++r) {
    rows[r] = x + X::at(top + r * PERIOD < M ? top + r * PERIOD : top, 0);
  }

  const int body = ALIGNED ? 0 : min((PACK - misalignment(rows[0])) % PACK, K);
  const int tail = K - (K - body) % PACK;
  Sums sums = {};
  for (int k = body + threadIdx.x * PACK; k < tail; k += LOADS_IN_FLIGHT * STEP) {
    add_columns<PACK, LOADS_IN_FLIGHT>(sums, rows, y, k, tail);
  }
  if constexpr (!ALIGNED) {
    // The last threads have the least of the body to do.
    const int rank = THREADS - 1 - threadIdx.x;
    add_columns<1, 1>(sums, rows, y, rank < body ? rank : tail + rank - body, K);
  }

#pragma unroll
  for (int i = 0; i < BLOCK_ROWS * N; ++i) {
    const Real sum = warp_sum(sums[i / N][i % N]);
    if (lane() == 0) by_warp[i][threadIdx.x / WARP] = sum;
  }
  __syncthreads();
  for (int i = threadIdx.x / WARP; i < BLOCK_ROWS * N; i += WARPS) {
    const Real sum = warp_sum(lane() < WARPS ? by_warp[i][lane()] : 0);
    const int m = top + i / N * PERIOD;
    if (lane() == 0 && m < M) out[Out::at(m, i % N)] = Element(sum);
  }
}
