// These functions let the threads of a warp, and the blocks of a grid, work together.

constexpr int WARP = 32;

__device__ inline unsigned lane() { return threadIdx.x % WARP; }

// The shuffle tells the compiler that all lanes agree.
__device__ inline int warp_in_block() { return __shfl_sync(~0u, threadIdx.x / WARP, 0); }

// Combines the lanes that are a multiple of `stride` apart. Each of them gets the result.
template <class T, class Combine>
__device__ T over_warp(T value, Combine combine, int stride = 1) {
#pragma unroll
  for (int distance = WARP / 2; distance >= stride; distance /= 2) {
    value = combine(value, __shfl_xor_sync(~0u, value, distance));
  }
  return value;
}

template <class T>
__device__ T warp_sum(T value, int stride = 1) {
  return over_warp(value, [](T a, T b) { return a + b; }, stride);
}

// Counts one of `parts` as finished. The last to finish may then read what the others stored.
// Its increment wraps the count to 0, which is what the next launch needs.
__device__ inline bool finishes_last(unsigned* finished, unsigned parts) {
  unsigned before;
  asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
               : "=r"(before) : "l"(finished), "r"(parts - 1) : "memory");
  return before == parts - 1;
}
