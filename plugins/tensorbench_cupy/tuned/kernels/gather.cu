// Copies the chosen rows of a table as one flat run of packs. WIDTH divides COLUMNS.
//
// Each load waits for its index, so a thread needs several packs in flight to keep the memory busy.

#include "element.cuh"

constexpr unsigned long long PACKS_PER_ROW = COLUMNS / WIDTH;

extern "C" __global__ void __launch_bounds__(THREADS)
    gather(Element* __restrict__ out, const Element* __restrict__ table,
           const Index* __restrict__ indices, Index total_packs) {
  const Index first = Index(blockIdx.x) * PACKS * THREADS + threadIdx.x;
  Pack<Element, WIDTH> packs[PACKS];
#pragma unroll
  for (int p = 0; p < PACKS; ++p) {
    const Index i = min(first + p * THREADS, total_packs - 1);
    const Element* row = table + indices[i / PACKS_PER_ROW] * COLUMNS;
    packs[p] = load<WIDTH>(row + i % PACKS_PER_ROW * WIDTH);
  }
#pragma unroll
  for (int p = 0; p < PACKS; ++p) {
    const Index i = first + p * THREADS;
    if (i < total_packs) store(out + i * WIDTH, packs[p]);
  }
}
