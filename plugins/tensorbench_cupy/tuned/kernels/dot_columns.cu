// Multiplies a column-major matrix x by a few vectors, which are the rows of y.
//
// A block takes a strip of x's rows, and one of K_PARTS parts of k. The last block of a strip to
// finish adds the parts in order. LANES lanes cover a column of the strip. If it is not aligned,
// each makes several narrow ACCESSES, so that as many bytes are in flight.

#include "product.cuh"
#include "warp.cuh"

constexpr int WIDTH = X::WIDTH, SPAN = LANES * WIDTH, STRIP = ACCESSES * SPAN;
constexpr int STEP = K_PARTS * THREADS / LANES;  // The parts take the columns in turns.
static_assert(WARP % LANES == 0, "a warp must cover whole columns of the strip");

using Sums = Real[N][ACCESSES][WIDTH];

// Adds every STEPth column of a lane's rows, from `first` on.
__device__ inline void add_columns(Sums& sums, const Element* x, const Element* y, int top,
                                   int first) {
  for (; first < K; first += LOADS_IN_FLIGHT * STEP) {
    Pack<Element, WIDTH> packs[LOADS_IN_FLIGHT][ACCESSES] = {};
    Element factors[LOADS_IN_FLIGHT][N] = {};
#pragma unroll
    for (int p = 0; p < LOADS_IN_FLIGHT; ++p) {
      const int k = first + p * STEP;
#pragma unroll
      for (int a = 0; a < ACCESSES; ++a) {
        const bool exists = k < K && (a == 0 || top + a * SPAN < M);
        if (exists) packs[p][a] = load_once<WIDTH>(x + X::at(top, k) + a * SPAN);
      }
#pragma unroll
      for (int n = 0; n < N; ++n) factors[p][n] = k < K ? y[Y::at(n, k)] : Element{};
    }
#pragma unroll
    for (int p = 0; p < LOADS_IN_FLIGHT; ++p) {
#pragma unroll
      for (int n = 0; n < N; ++n) {
#pragma unroll
        for (int i = 0; i < ACCESSES * WIDTH; ++i) {
          const int a = i / WIDTH, j = i % WIDTH;
          sums[n][a][j] += Real(packs[p][a][j]) * Real(factors[p][n]);
        }
      }
    }
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    dot_columns(Element* out, const Element* x, const Element* y, Real* parts, unsigned* finished) {
  __shared__ Real by_warp[THREADS / WARP][N * STRIP];

  out += blockIdx.z * Out::SIZE, x += blockIdx.z * X::SIZE, y += blockIdx.z * Y::SIZE;
  const int top = blockIdx.x * STRIP, row = threadIdx.x % LANES * WIDTH;

  Sums sums = {};
  const int first_column = (blockIdx.y * THREADS + threadIdx.x) / LANES;
  if (top + row < M) add_columns(sums, x, y, top + row, first_column);
#pragma unroll
  for (int n = 0; n < N; ++n) {
#pragma unroll
    for (int i = 0; i < ACCESSES * WIDTH; ++i) {
      const int a = i / WIDTH, j = i % WIDTH;
      const Real sum = warp_sum(sums[n][a][j], LANES);
      if (lane() < LANES) by_warp[threadIdx.x / WARP][n * STRIP + a * SPAN + row + j] = sum;
    }
  }
  __syncthreads();

  static_assert(N * STRIP <= THREADS, "a thread writes one result");
  const int m = top + threadIdx.x % STRIP, n = threadIdx.x / STRIP;
  const bool writes = m < M && n < N;
  Real sum = 0;
  for (int warp = 0; writes && warp < THREADS / WARP; ++warp) sum += by_warp[warp][threadIdx.x];

  if constexpr (K_PARTS > 1) {
    const Index strip = Index(blockIdx.z) * gridDim.x + blockIdx.x;
    Real* own = parts + strip * K_PARTS * N * STRIP + threadIdx.x;
    if (writes) own[blockIdx.y * N * STRIP] = sum;
    __syncthreads();
    if (!__syncthreads_or(threadIdx.x == 0 && finishes_last(finished + strip, K_PARTS))) return;
    sum = 0;
#pragma unroll
    for (int part = 0; part < K_PARTS; ++part) sum += writes ? __ldcg(own + part * N * STRIP) : 0;
  }
  if (writes) out[Out::at(m, n)] = Element(sum);
}
