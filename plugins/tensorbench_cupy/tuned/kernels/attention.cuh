// This file describes the operands of attention, and its softmax, for all of its kernels.
//
// The batch and the key heads make one axis, called `head` here. All the queries that use a head
// are its rows, so that they share each read of its keys and values.

#include "element.cuh"
#include "warp.cuh"

constexpr int ROWS = QUERIES * GROUPED_HEADS;
constexpr int MOST_KEYS_SEEN = CAUSAL && QUERIES < KEYS ? QUERIES : KEYS;

// Rows are ordered by query first, so that neighbours see nearly the same keys. A row past the end
// repeats one that exists.
struct Row {
  int index;

  __device__ bool exists() const { return index < ROWS; }
  __device__ int query() const { return min(index, ROWS - 1) / GROUPED_HEADS; }
  __device__ int keys_seen() const { return CAUSAL ? min(query() + 1, KEYS) : KEYS; }

  // Returns which row of q, or of the output, this is.
  __device__ Index position(Index head) const {
    return (head * GROUPED_HEADS + index % GROUPED_HEADS) * QUERIES + query();
  }
};

// A piece is the rows of one head that a block takes at a time. The heads are taken in sections
// that fit in the L2 cache, and in each section the pieces that see the most keys come first.
struct Piece {
  static constexpr unsigned PER_HEAD = ceil_div(ROWS, PIECE_ROWS);
  unsigned index;

  __device__ bool exists() const { return index < HEADS * PER_HEAD; }
  __device__ Index head() const {
    return index / (SECTION_HEADS * PER_HEAD) * SECTION_HEADS + index % SECTION_HEADS;
  }
  __device__ Row row(int within) const {
    return {int(PER_HEAD - 1 - index / SECTION_HEADS % PER_HEAD) * PIECE_ROWS + within};
  }
  __device__ int keys_seen() const { return row(PIECE_ROWS - 1).keys_seen(); }
};

// Loads COUNT neighbours from a row of LENGTH. What lies outside it reads as zero.
template <int COUNT, int LENGTH>
__device__ Pack<Real, COUNT> load_within(const Element* row, int column) {
  Pack<Real, COUNT> pack{};
  if constexpr (LENGTH % COUNT == 0) {
    if (column < LENGTH) pack = convert<Real>(load<COUNT>(row + column));
  } else {
#pragma unroll
    for (int i = 0; i < COUNT; ++i) pack[i] = column + i < LENGTH ? Real(row[column + i]) : 0;
  }
  return pack;
}

// Stores `sums * factor` in a row of the output, but for what lies outside it.
template <int COUNT>
__device__ void store_output(Element* row, int column, Pack<Real, COUNT> sums, Real factor) {
#pragma unroll
  for (Real& sum : sums.values) sum *= factor;
  if constexpr (VALUE_SIZE % COUNT == 0) {
    if (column < VALUE_SIZE) store_whole(row + column, convert<Element>(sums));
  } else {
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
      if (column + i < VALUE_SIZE) row[column + i] = Element(sums[i]);
    }
  }
}

// Combines each run of LANES neighbouring lanes. Each of them gets the result.
template <int LANES, class Combine>
__device__ Real over_neighbours(Real value, Combine combine) {
#pragma unroll
  for (int distance = 1; distance < LANES; distance *= 2) {
    value = combine(value, __shfl_xor_sync(~0u, value, distance));
  }
  return value;
}

template <int LANES>
__device__ Real max_of_neighbours(Real value) {
  return over_neighbours<LANES>(value, [](Real a, Real b) { return fmax(a, b); });
}

template <int LANES>
__device__ Real sum_of_neighbours(Real value) {
  return over_neighbours<LANES>(value, [](Real a, Real b) { return a + b; });
}

// Scores are multiplied by log2(e), so that a weight is a power of two.
constexpr double LOG2_E = 1.4426950408889634;

// This is the score of a key that is not seen: minus infinity.
__device__ inline Real hidden() { return __int_as_float(0xff800000); }

// This is a softmax that takes a row's scores a few at a time.
struct alignas(2 * sizeof(Real)) Softmax {
  // The top starts finite, so that hidden keys alone give weights of 0, not NaN.
  Real top = sizeof(Real) == 4 ? -0x1.fffffep127 : -0x1.fffffffffffffp1023;
  Real total = 0;  // This is the sum of the weights so far.

  __device__ Real weight_of(Real score) const { return exp2(score - top); }

  // Makes room for a score. Returns the factor by which all earlier weights shrink.
  __device__ Real raise_top(Real score) {
    const Real before = top;
    top = fmax(top, score);
    const Real factor = weight_of(before);
    total *= factor;
    return factor;
  }
};
