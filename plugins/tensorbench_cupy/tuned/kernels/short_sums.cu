// Computes a product whose k is so short that writing the row-major output is most of the work.
// A thread writes one access's worth of columns in THREAD_ROWS rows, straight from the caches.

#include "product.cuh"

constexpr int WIDTH = Out::WIDTH, ROW_THREADS = N / WIDTH;

extern "C" __global__ void __launch_bounds__(THREADS)
    short_sums(Element* __restrict__ out, const Element* __restrict__ x,
               const Element* __restrict__ y) {
  out += blockIdx.y * Out::SIZE, x += blockIdx.y * X::SIZE, y += blockIdx.y * Y::SIZE;
  const Index thread = Index(blockIdx.x) * THREADS + threadIdx.x;
  const int top = thread / ROW_THREADS * THREAD_ROWS, left = thread % ROW_THREADS * WIDTH;
  if (top >= M) return;

  using Transposed = Matrix<K, N, !Y::ROW_MAJOR>;
  Pack<Real, WIDTH> sums[THREAD_ROWS] = {};
#pragma unroll
  for (int k = 0; k < K; ++k) {
    const auto factors = convert<Real>(Transposed::along_row<WIDTH>(y, k, left));
#pragma unroll
    for (int row = 0; row < THREAD_ROWS; ++row) {
      const Real value = Real(x[X::at(min(top + row, M - 1), k)]);
#pragma unroll
      for (int i = 0; i < WIDTH; ++i) sums[row][i] += value * factors[i];
    }
  }
#pragma unroll
  for (int row = 0; row < THREAD_ROWS; ++row) {
    if (top + row < M) store_whole(out + Out::at(top + row, left), convert<Element>(sums[row]));
  }
}
