// Computes attention where a head has few rows, so that reading its keys is most of the work.
//
// A block takes a piece and one of the PARTS of its keys, which its warps share out. A lane has a
// few columns of every row, key and value. At the end the warps' results are joined, and then the
// blocks'.

#include "attention.cuh"
#include "async_copy.cuh"

// A step takes so many keys that each lane gets one score.
constexpr int STEP_KEYS = WARP / PIECE_ROWS;
constexpr int PART_KEYS = round_up(ceil_div(MOST_KEYS_SEEN, PARTS), STEP_KEYS);

using Columns = Pack<Real, WIDTH>;
constexpr int KEY_PACKS = ceil_div(SIZE, WARP * WIDTH);
constexpr int VALUE_PACKS = ceil_div(VALUE_SIZE, WARP * WIDTH);

__device__ inline int own_column(int pack) { return (pack * WARP + lane()) * WIDTH; }

// This is a step's keys or values, in shared memory. A lane reads only what it copied itself.
template <int LENGTH>
struct Vectors {
  static constexpr int PACKS = ceil_div(LENGTH, WARP * WIDTH);
  Pack<Element, WIDTH> at[STEP_KEYS][PACKS][WARP];

  __device__ void start_copy_from(const Element* vectors, int first, int end) {
    const Element* from = vectors + Index(first) * LENGTH;
#pragma unroll
    for (int i = 0; i < STEP_KEYS * PACKS; ++i) {
      const int key = i / PACKS, pack = i % PACKS;
      copy_async<WIDTH * sizeof(Element)>(&at[key][pack][lane()],
                                          from + key * LENGTH + own_column(pack),
                                          first + key < end && own_column(pack) < LENGTH);
    }
  }

  __device__ Columns own(int key, int pack) const {
    return convert<Real>(load<WIDTH>(at[key][pack][lane()].values));
  }
};

// This is the attention of a piece's rows to some of their keys, before it is normalised.
struct Partial {
  Columns sums[PIECE_ROWS][VALUE_PACKS * WARP];
  Softmax softmax[PIECE_ROWS];
};

struct WarpMemory {
  Vectors<SIZE> keys[STAGES];
  Vectors<VALUE_SIZE> values[STAGES];
  alignas(PACK_BYTES) Real weights[PIECE_ROWS][STEP_KEYS];
  Real factors[PIECE_ROWS];
};

struct Shared {
  WarpMemory warps[WARPS];
  Partial partials[WARPS];
};

struct Parts {
  Partial partials[PARTS];
  unsigned finished;
};
static_assert(sizeof(Shared) <= SHARED_BYTES && sizeof(Parts) <= PARTS_BYTES,
              "attention.py must reserve this much");

// Returns to lane i the warp's sum of terms[i]. Each round halves the terms that a lane keeps.
template <int HALF = WARP / 2>
__device__ Real sum_for_own_lane(Real (&terms)[WARP]) {
  const bool upper = lane() & HALF;
#pragma unroll
  for (int i = 0; i < HALF; ++i) {
    const Real kept = upper ? terms[HALF + i] : terms[i];
    const Real given = upper ? terms[i] : terms[HALF + i];
    terms[i] = kept + __shfl_xor_sync(~0u, given, HALF);
  }
  if constexpr (HALF > 1) sum_for_own_lane<HALF / 2>(terms);
  return terms[0];
}

// Returns the product of row `lane / STEP_KEYS` with key `lane % STEP_KEYS`.
__device__ inline Real own_product(const Columns (&queries)[PIECE_ROWS][KEY_PACKS],
                                    const Vectors<SIZE>& keys) {
  Real terms[WARP] = {};
#pragma unroll
  for (int i = 0; i < STEP_KEYS * KEY_PACKS; ++i) {
    const int key = i / KEY_PACKS, pack = i % KEY_PACKS;
    const Columns of_key = keys.own(key, pack);
#pragma unroll
    for (int j = 0; j < PIECE_ROWS * WIDTH; ++j) {
      const int row = j / WIDTH, column = j % WIDTH;
      terms[row * STEP_KEYS + key] += queries[row][pack][column] * of_key[column];
    }
  }
  return sum_for_own_lane(terms);
}

__device__ inline void add_values(Columns (&sums)[PIECE_ROWS][VALUE_PACKS],
                                  const Vectors<VALUE_SIZE>& values, const WarpMemory& memory) {
#pragma unroll
  for (int pack = 0; pack < VALUE_PACKS; ++pack) {
    Columns of_keys[STEP_KEYS];
#pragma unroll
    for (int key = 0; key < STEP_KEYS; ++key) of_keys[key] = values.own(key, pack);
#pragma unroll
    for (int i = 0; i < PIECE_ROWS * WIDTH; ++i) {
      const int row = i / WIDTH, column = i % WIDTH;
      Real& sum = sums[row][pack][column];
      sum *= memory.factors[row];
#pragma unroll
      for (int key = 0; key < STEP_KEYS; ++key) {
        sum += memory.weights[row][key] * of_keys[key][column];
      }
    }
  }
}

// A warp attends to one in every WARPS steps, from the key `first` to the key `end`.
__device__ inline void attend(Partial& result, WarpMemory& memory, const Element* q,
                              const Element* k, const Element* v, Piece piece, int first, int end,
                              Real scale) {
  const Index head = piece.head();
  constexpr int STRIDE = WARPS * STEP_KEYS;
  const auto prefetch = [&](int stage, int key) {
    if (key < end) {
      memory.keys[stage].start_copy_from(k + head * KEYS * SIZE, key, end);
      memory.values[stage].start_copy_from(v + head * KEYS * VALUE_SIZE, key, end);
    }
    end_group_of_copies();
  };

  Columns queries[PIECE_ROWS][KEY_PACKS], sums[PIECE_ROWS][VALUE_PACKS] = {};
#pragma unroll
  for (int i = 0; i < PIECE_ROWS * KEY_PACKS; ++i) {
    const int row = i / KEY_PACKS, pack = i % KEY_PACKS;
    const Element* query = q + piece.row(row).position(head) * SIZE;
    queries[row][pack] = load_within<WIDTH, SIZE>(query, own_column(pack));
  }
#pragma unroll 1
  for (int stage = 0; stage < STAGES; ++stage) prefetch(stage, first + stage * STRIDE);

  const int own_row = lane() / STEP_KEYS, own_key = lane() % STEP_KEYS;
  const int keys_seen = piece.row(own_row).keys_seen();
  Softmax softmax;
#pragma unroll 1
  for (int key = first, stage = 0; key < end; key += STRIDE, stage = (stage + 1) % STAGES) {
    wait_for_copies<STAGES - 1>();
    const Real product = own_product(queries, memory.keys[stage]);
    const Real score = key + own_key < keys_seen ? product * scale : hidden();
    const Real factor = softmax.raise_top(max_of_neighbours<STEP_KEYS>(score));
    const Real weight = softmax.weight_of(score);
    softmax.total += weight;

    memory.weights[own_row][own_key] = weight;
    if (own_key == 0) memory.factors[own_row] = factor;
    __syncwarp();
    add_values(sums, memory.values[stage], memory);
    prefetch(stage, key + STAGES * STRIDE);
  }

  softmax.total = sum_of_neighbours<STEP_KEYS>(softmax.total);
  if (own_key == 0) result.softmax[own_row] = softmax;
#pragma unroll
  for (int i = 0; i < PIECE_ROWS * VALUE_PACKS; ++i) {
    const int row = i / VALUE_PACKS, pack = i % VALUE_PACKS;
    result.sums[row][pack * WARP + lane()] = sums[row][pack];
  }
}

// The block adds up partial results in order, and calls `use(row, pack, softmax, sums)` on each
// pack of the total.
template <int COUNT, class Use>
__device__ void join(const Partial (&partials)[COUNT], Use use) {
  for (int i = threadIdx.x; i < PIECE_ROWS * VALUE_PACKS * WARP; i += WARPS * WARP) {
    const int row = i / (VALUE_PACKS * WARP), pack = i % (VALUE_PACKS * WARP);
    Softmax whole;
    Columns sums{};
#pragma unroll
    for (const Partial& partial : partials) whole.top = fmax(whole.top, partial.softmax[row].top);
#pragma unroll
    for (const Partial& partial : partials) {
      const Real factor = whole.weight_of(partial.softmax[row].top);
      const Columns terms = partial.sums[row][pack];
      whole.total += factor * partial.softmax[row].total;
#pragma unroll
      for (int column = 0; column < WIDTH; ++column) sums[column] += factor * terms[column];
    }
    use(row, pack, whole, sums);
  }
}

extern "C" __global__ void __launch_bounds__(WARPS * WARP, 1)
    decode(Element* out, const Element* q, const Element* k, const Element* v, Parts* all_parts,
           double scale) {
  extern __shared__ Shared shared[];
  const Piece piece{blockIdx.x};
  const int warp = warp_in_block(), part = blockIdx.y;
  const int first = part * PART_KEYS + warp * STEP_KEYS;
  const int end = min((part + 1) * PART_KEYS, piece.keys_seen());
  attend(shared->partials[warp], shared->warps[warp], q, k, v, piece, first, end, scale * LOG2_E);
  __syncthreads();

  const auto finish = [&](int row, int pack, Softmax softmax, Columns sums) {
    if (!piece.row(row).exists()) return;
    Element* to = out + piece.row(row).position(piece.head()) * VALUE_SIZE;
    store_output(to, pack * WIDTH, sums, 1 / softmax.total);
  };
  if constexpr (PARTS == 1) {
    join(shared->partials, finish);
  } else {
    Parts& parts = all_parts[blockIdx.x];
    join(shared->partials, [&](int row, int pack, Softmax softmax, Columns sums) {
      parts.partials[part].sums[row][pack] = sums;
      if (pack == 0) parts.partials[part].softmax[row] = softmax;
    });
    __syncthreads();
    if (__syncthreads_or(threadIdx.x == 0 && finishes_last(&parts.finished, PARTS))) {
      join(parts.partials, finish);
    }
  }
}
