// What the threads of a warp, and the blocks of a grid, do together.

constexpr int WARP = 32;

// Sums over the lanes that are a multiple of `stride` apart. Each of them gets the sum.
template <class T>
__device__ T warp_sum(T value, int stride = 1) {
#pragma unroll
  for (int distance = WARP / 2; distance >= stride; distance /= 2) {
    value += __shfl_xor_sync(~0u, value, distance);
  }
  return value;
}

// Counts one of `parts` as finished. The last to finish may then read what the others stored.
// Its increment wraps the count to 0, which is what the next launch needs.
__device__ inline bool finishes_last(unsigned* finished, unsigned parts) {
  __threadfence();
  const bool is_last = atomicInc(finished, parts - 1) == parts - 1;
  __threadfence();
  return is_last;
}
