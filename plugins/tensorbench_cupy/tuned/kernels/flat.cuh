// Writes an output as a flat run of aligned packs, whatever the length of its rows.
// Needs THREADS and PACKS_PER_THREAD.

#include "element.cuh"

// pack_at(i) gives the N elements from out[i] on, and element_at(i) gives out[i] alone.
template <int N, class PackAt, class ElementAt>
__device__ void write_flat(Element* out, Index count, PackAt pack_at, ElementAt element_at) {
  constexpr int STEP = THREADS * N;
  const Index first = Index(blockIdx.x) * STEP * PACKS_PER_THREAD + threadIdx.x * N;

  if (first + (PACKS_PER_THREAD - 1) * STEP + N <= count) {
    // No store comes before the last load, so the loads are in flight together.
    Pack<Element, N> packs[PACKS_PER_THREAD];
#pragma unroll
    for (int p = 0; p < PACKS_PER_THREAD; ++p) packs[p] = pack_at(first + p * STEP);
#pragma unroll
    for (int p = 0; p < PACKS_PER_THREAD; ++p) store(out + first + p * STEP, packs[p]);
    return;
  }

  Index i = first;
#pragma unroll 1
  for (; i + N <= count; i += STEP) store(out + i, pack_at(i));
#pragma unroll 1
  for (; i < count; ++i) out[i] = element_at(i);
}
