// The passes before and after cuBLAS's float16 products, which together make a float32 product.
//
// An operand's halves lie side by side along k: x as high, low and y as low, high. So one product
// over both gives the two corrections. All sides are padded with zeros to a multiple of PADDING.

#include "product.cuh"
#include "halves.cuh"

constexpr int PADDED_K = round_up(K, PADDING);
using Scaled = Matrix<round_up(M, PADDING), round_up(N, PADDING), true>;

// A block takes whole rows: one if it is contiguous, and otherwise a strip of neighbours.
template <class Source, bool HIGH_FIRST>
__device__ void split_rows(Half* halves, Magnitudes* of_rows, const float* matrix) {
  using Split = Matrix<round_up(Source::ROWS, PADDING), 2 * PADDED_K, Source::ROW_MAJOR>;
  constexpr int WIDTH = Source::WIDTH;
  constexpr int ROWS = Source::ROW_MAJOR ? 1 : STRIP;
  constexpr int LANES = Source::ROW_MAJOR ? 1 : STRIP / WIDTH;  // Threads across the strip.
  constexpr int OWN_ROWS = Source::ROW_MAJOR ? 1 : WIDTH, OWN_K = WIDTH / OWN_ROWS;
  __shared__ unsigned largest[ROWS], below_smallest[ROWS];

  halves += blockIdx.y * Split::SIZE, of_rows += blockIdx.y * Source::ROWS;
  matrix += blockIdx.y * Source::SIZE;
  const int own = threadIdx.x % LANES * OWN_ROWS, row = blockIdx.x * ROWS + own;
  const int first_k = row < Source::ROWS ? threadIdx.x / LANES * OWN_K : K;
  const int step = blockDim.x / LANES * OWN_K;
  if (threadIdx.x < ROWS) largest[threadIdx.x] = 0, below_smallest[threadIdx.x] = ~0u;
  __syncthreads();

  const auto for_each_pack = [&](auto use) {
    for (int k = first_k; k < K; k += LOADS_IN_FLIGHT * step) {
      Pack<float, WIDTH> packs[LOADS_IN_FLIGHT];
#pragma unroll
      for (int p = 0; p < LOADS_IN_FLIGHT; ++p) {
        if (k + p * step < K) packs[p] = load<WIDTH>(matrix + Source::at(row, k + p * step));
      }
#pragma unroll
      for (int p = 0; p < LOADS_IN_FLIGHT; ++p) {
        if (k + p * step < K) use(packs[p], k + p * step);
      }
    }
  };

  Magnitudes magnitudes[OWN_ROWS];
  for_each_pack([&](const auto& pack, int) {
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) magnitudes[i % OWN_ROWS].include(pack[i]);
  });
#pragma unroll
  for (int i = 0; i < OWN_ROWS; ++i) {
    atomicMax(&largest[own + i], magnitudes[i].largest);
    atomicMin(&below_smallest[own + i], magnitudes[i].below_smallest);
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < OWN_ROWS; ++i) {
    magnitudes[i] = {largest[own + i], below_smallest[own + i]};
    if (first_k == 0) of_rows[row + i] = magnitudes[i];
  }

  for_each_pack([&](const auto& pack, int k) {
    Pack<Half, WIDTH> high, low;
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) {
      const float scaled = pack[i] * magnitudes[i % OWN_ROWS].scale();
      high[i] = Half(scaled);
      low[i] = Half(low_part(scaled, high[i]));
    }
    store(halves + Split::at(row, k), HIGH_FIRST ? high : low);
    store(halves + Split::at(row, PADDED_K + k), HIGH_FIRST ? low : high);
  });
}

extern "C" __global__ void __launch_bounds__(1024)
    split_x(Half* halves, Magnitudes* of_rows, const float* x) {
  split_rows<X, true>(halves, of_rows, x);
}

extern "C" __global__ void __launch_bounds__(1024)
    split_y(Half* halves, Magnitudes* of_rows, const float* y) {
  split_rows<Y, false>(halves, of_rows, y);
}

// A value too small for its halves is off by at most 2^-36, and meets one below 2^15. Next to a
// scaled sum of this size, k such errors from each side are less than one rounding.
constexpr float OUTWEIGHS_LOST_BITS = 32.0f * K;

// Undoes the scales. A sum that the halves cannot vouch for is done again in plain float32.
extern "C" __global__ void __launch_bounds__(THREADS)
    unscale(float* __restrict__ out, const float* __restrict__ scaled, const float* x,
            const float* y, const Magnitudes* of_x, const Magnitudes* of_y) {
  constexpr int ROW_THREADS = N / Out::WIDTH;
  const int batch = blockIdx.y;
  out += batch * Out::SIZE, scaled += batch * Scaled::SIZE, of_x += batch * M, of_y += batch * N;
  x += batch * X::SIZE, y += batch * Y::SIZE;
  const Index thread = Index(blockIdx.x) * THREADS + threadIdx.x;
  const int top = thread / ROW_THREADS * THREAD_ROWS, left = thread % ROW_THREADS * Out::WIDTH;
  if (top >= M) return;

  Pack<float, Out::WIDTH> sums[THREAD_ROWS];
#pragma unroll
  for (int row = 0; row < THREAD_ROWS; ++row) {
    sums[row] = load_once<Out::WIDTH>(scaled + Scaled::at(top + row, left));
  }
#pragma unroll
  for (int row = 0; row < THREAD_ROWS && top + row < M; ++row) {
#pragma unroll
    for (int i = 0; i < Out::WIDTH; ++i) {
      const int m = top + row, n = left + i;
      float& sum = sums[row][i];
      if (isfinite(sum) && (fabsf(sum) >= OUTWEIGHS_LOST_BITS || of_x[m].fit() && of_y[n].fit())) {
        sum = sum * of_x[m].inverse_scale() * of_y[n].inverse_scale();
      } else {
        sum = 0;
#pragma unroll 4
        for (int k = 0; k < K; ++k) sum += x[X::at(m, k)] * y[Y::at(n, k)];
      }
    }
    store(out + Out::at(top + row, left), sums[row]);
  }
}
