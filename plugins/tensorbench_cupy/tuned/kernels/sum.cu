// Sums contiguous elements: each row of a matrix, or all of it. The order of the additions is
// fixed, so the result is the same at every call. A block is any number of whole warps.

#include "element.cuh"
#include "warp.cuh"

// Returns one thread's share of a[0] + ... + a[count - 1]. `a` need not be aligned.
__device__ inline Real thread_sum(const Element* a, Index count, int thread, int threads) {
  const int head = min(Index((PACK - misalignment(a)) % PACK), count);
  const Index tail_start = count - (count - head) % PACK;
  const Element from_head = thread < head ? a[thread] : Element{};
  const Element from_tail = tail_start + thread < count ? a[tail_start + thread] : Element{};

  Real sum = 0;
  const Index step = threads * PACK;
  for (Index first = head + thread * PACK; first < tail_start; first += LOADS_IN_FLIGHT * step) {
    Pack<Element, PACK> packs[LOADS_IN_FLIGHT] = {};
#pragma unroll
    for (int p = 0; p < LOADS_IN_FLIGHT; ++p) {
      if (first + p * step < tail_start) packs[p] = load_once<PACK>(a + first + p * step);
    }
#pragma unroll
    for (int p = 0; p < LOADS_IN_FLIGHT; ++p) {
#pragma unroll
      for (int i = 0; i < PACK; ++i) sum += Real(packs[p][i]);
    }
  }
  return sum + Real(from_head) + Real(from_tail);
}

// Sums over a block, whose first warp gets the result. Two calls need a barrier between them.
__device__ inline Real block_sum(Real value) {
  __shared__ Real warp_sums[WARP];
  value = warp_sum(value);
  if (blockDim.x == WARP) return value;
  if (lane() == 0) warp_sums[threadIdx.x / WARP] = value;
  __syncthreads();
  return warp_sum(threadIdx.x < blockDim.x / WARP ? warp_sums[threadIdx.x] : Real(0));
}

// Each block sums one row.
extern "C" __global__ void sum_rows(Element* out, const Element* a, Index n) {
  const Real sum = block_sum(thread_sum(a + blockIdx.x * n, n, threadIdx.x, blockDim.x));
  if (threadIdx.x == 0) out[blockIdx.x] = Element(sum);
}

// The block that finishes last adds up the blocks' sums, which saves a second launch.
extern "C" __global__ void sum_all(Element* out, const Element* a, Index count,
                                   volatile Real* block_sums, unsigned* finished) {
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  Real sum = block_sum(thread_sum(a, count, thread, gridDim.x * blockDim.x));
  if (gridDim.x > 1) {
    if (threadIdx.x == 0) block_sums[blockIdx.x] = sum;
    if (!__syncthreads_or(threadIdx.x == 0 && finishes_last(finished, gridDim.x))) return;
    sum = 0;
    for (int block = threadIdx.x; block < gridDim.x; block += blockDim.x) sum += block_sums[block];
    sum = block_sum(sum);
  }
  if (threadIdx.x == 0) *out = Element(sum);
}
