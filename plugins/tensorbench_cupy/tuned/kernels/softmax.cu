// Computes a softmax. A row of one chunk takes one kernel, and one pass over memory.
//
// A longer row, such as a vocabulary, gets a block for each chunk, so that even one row fills the
// GPU. One kernel then finds each chunk's statistics, and another joins them and writes the result.

#include "row.cuh"

constexpr int CHUNKS = ceil_div(COLUMNS, CHUNK);

// This is finite, so that a chunk of nothing but masked scores has a sum of 0, and not NaN.
constexpr Real LOWEST = sizeof(Real) == sizeof(float) ? -0x1.fffffep127 : -0x1.fffffffffffffp1023;

// Returns e to the power x. The fast version errs about as much as rounding its argument does.
__device__ inline float power(float x) { return __expf(x); }
__device__ inline double power(double x) { return exp(x); }

__device__ inline Real row_max(Real value) {
  return over_row(value, LOWEST, [](Real a, Real b) { return fmax(a, b); });
}

struct Statistics {
  Real top;
  Real sum;  // This is the sum of exp(x - top), where top is the maximum.
};

template <class Scores>
__device__ __forceinline__ Statistics statistics_of(Scores& scores) {
  Real top = LOWEST, sum = 0;
  scores.for_elements([&](Real score) { top = fmax(top, score); });
  top = row_max(top);
  scores.for_elements([&](Real score) { sum += power(score - top); });
  return {top, row_sum(sum)};
}

template <class Scores>
__device__ __forceinline__ void normalise(Element* out, Scores& scores, Statistics whole) {
  const Real scale = 1 / whole.sum;
  scores.transform(out, [=](Real score) { return power(score - whole.top) * scale; });
}

__device__ __forceinline__ auto scores_from(const Element* x, int length) {
  return make_row<1>([=](int column) { return read(x + column); }, length);
}

#if !SPLIT

extern "C" __global__ void __launch_bounds__(THREADS)
    softmax(Element* __restrict__ out, const Element* __restrict__ x, Index rows) {
  if (row_index() >= rows) return;
  auto scores = scores_from(x + row_index() * COLUMNS, COLUMNS);
  normalise(out + row_index() * COLUMNS, scores, statistics_of(scores));
}

#else

__device__ inline int chunk_column() { return blockIdx.x % CHUNKS * CHUNK; }
__device__ inline int chunk_length() { return min(CHUNK, COLUMNS - chunk_column()); }
__device__ inline Index chunk_row() { return blockIdx.x / CHUNKS; }
__device__ inline Index chunk_start() { return chunk_row() * COLUMNS + chunk_column(); }

extern "C" __global__ void __launch_bounds__(THREADS)
    measure_chunks(Statistics* of_chunks, const Element* __restrict__ x) {
  auto scores = scores_from(x + chunk_start(), chunk_length());
  const Statistics own = statistics_of(scores);
  if (threadIdx.x == 0) of_chunks[blockIdx.x] = own;
}

extern "C" __global__ void __launch_bounds__(THREADS)
    normalise_chunks(Element* __restrict__ out, const Element* __restrict__ x,
                     const Statistics* __restrict__ of_chunks) {
  auto scores = scores_from(x + chunk_start(), chunk_length());
  const Statistics* of_row = of_chunks + chunk_row() * CHUNKS;
  Real top = LOWEST, sum = 0;
  for (int i = threadIdx.x; i < CHUNKS; i += THREADS) top = fmax(top, of_row[i].top);
  top = row_max(top);
  for (int i = threadIdx.x; i < CHUNKS; i += THREADS) {
    sum += of_row[i].sum * power(of_row[i].top - top);
  }
  normalise(out + chunk_start(), scores, {top, row_sum(sum)});
}

#endif
