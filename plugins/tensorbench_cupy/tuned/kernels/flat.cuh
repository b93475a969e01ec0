// Writes an output as a flat run of aligned packs, whatever the length of its rows.
// A thread writes one pack: a full grid of them already keeps the memory busy.

#include "element.cuh"

// pack_at(i) gives the N elements from out[i] on, and element_at(i) gives out[i] alone.
template <int N, class PackAt, class ElementAt>
__device__ void write_flat(Element* out, Index count, PackAt pack_at, ElementAt element_at) {
  const Index first = (Index(blockIdx.x) * THREADS + threadIdx.x) * N;
  if (first + N <= count) {
    store(out + first, pack_at(first));
  } else {
#pragma unroll 1
    for (Index i = first; i < count; ++i) out[i] = element_at(i);
  }
}
