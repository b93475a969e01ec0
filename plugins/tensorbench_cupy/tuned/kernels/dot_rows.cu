// Multiplies a row-major matrix x by a few vectors, which are the rows of y.
//
// A block takes BLOCK_ROWS rows, which share its loads of y. They lie PERIOD apart, so that all are
// aligned alike. They are read in whole packs, and what the first and the last pack hold beyond a
// row is ignored. Loading those ends one by one would make the block wait for memory twice. The
// very last pack may pass the end of x, but being aligned, it stays within the allocation.

#include "product.cuh"
#include "warp.cuh"

constexpr int STEP = THREADS * PACK, WARPS = THREADS / WARP, PERIOD = PACK / X::WIDTH;
constexpr bool ALIGNED = PERIOD == 1;

using Rows = const Element* [BLOCK_ROWS];
using Sums = Real[BLOCK_ROWS][N];

__device__ inline bool is_column(int k) { return unsigned(k) < K; }

// Loads the part of a vector that meets the pack at column k.
__device__ inline Pack<Element, PACK> factors_at(const Element* y, int n, int k) {
  if (ALIGNED) return k < K ? Y::along_row<PACK>(y, n, k) : Pack<Element, PACK>{};
  Pack<Element, PACK> factors;
#pragma unroll
  for (int i = 0; i < PACK; ++i) factors[i] = is_column(k + i) ? y[Y::at(n, k + i)] : Element{};
  return factors;
}

// Adds LOADS_IN_FLIGHT packs of each row, which lie STEP apart.
__device__ inline void add_columns(Sums& sums, const Rows& rows, const Element* y, int first) {
  Pack<Element, PACK> packs[LOADS_IN_FLIGHT][BLOCK_ROWS] = {};
#pragma unroll
  for (int p = 0; p < LOADS_IN_FLIGHT; ++p) {
#pragma unroll
    for (int r = 0; r < BLOCK_ROWS; ++r) {
      if (first + p * STEP < K) packs[p][r] = load_once<PACK>(rows[r] + first + p * STEP);
    }
  }
  __syncwarp();  // Otherwise the assembler saves registers by putting off some of the loads.
#pragma unroll
  for (int p = 0; p < LOADS_IN_FLIGHT; ++p) {
    const int k = first + p * STEP;
#pragma unroll
    for (int n = 0; n < N; ++n) {
      const auto factors = factors_at(y, n, k);
#pragma unroll
      for (int i = 0; i < BLOCK_ROWS * PACK; ++i) {
        const int r = i / PACK, j = i % PACK;
        // A factor of zero would not do, since another row may hold an infinity.
        if (ALIGNED || is_column(k + j)) sums[r][n] += Real(packs[p][r][j]) * Real(factors[j]);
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

  const int first = threadIdx.x * PACK - (ALIGNED ? 0 : misalignment(rows[0]));
  Sums sums = {};
#pragma unroll 1
  for (int k = 0; k < K + PACK - X::WIDTH; k += LOADS_IN_FLIGHT * STEP) {
    add_columns(sums, rows, y, first + k);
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
