// Computes attention on tensor cores.
//
// split_keys splits the keys and values ahead, 64 at a time. Then each warp of attend_in_strips
// keeps 16 rows in registers. At each step it scores 64 keys, splits their weights, and multiplies
// those by the values. Tensor cores round toward zero, so the steps are added up outside them.

#include "attention.cuh"
#include "async_copy.cuh"
#include "tensor_cores.cuh"
#include "halves.cuh"
#include "strips.cuh"

constexpr int STEP_KEYS = TILE_ROWS, STEPS = ceil_div(MOST_KEYS_SEEN, STEP_KEYS);
constexpr int SIZE_GROUPS = ceil_div(SIZE, GROUP_COLUMNS);
constexpr int VALUE_TILES = ceil_div(VALUE_SIZE, TILE_ROWS);

// This is all that a step reads. The values are transposed, so their rows run along the keys.
// A key's small elements hardly change its scores, but a small value may get all of the weight.
struct Step {
  SplitTile<SIZE_GROUPS> keys;
  SplitTile<TILE_GROUPS, 11> values[VALUE_TILES];
};

// Reads a strip of queries or keys. `find(row)` says where each of the lane's two rows starts.
template <class Find>
__device__ Strip<SIZE_GROUPS> read_rows(Find find) {
  Strip<SIZE_GROUPS> strip;
#pragma unroll
  for (int i = 0; i < 2 * SIZE_GROUPS; ++i) {
    const int row = i / SIZE_GROUPS, group = i % SIZE_GROUPS;
    strip.at[row][group] = load_within<4, SIZE>(find(row), lane_column(group));
  }
  return strip;
}

// Reads a strip of the transposed values, of which only `count` exist.
__device__ inline Strip<TILE_GROUPS> read_columns(const Element* v, int count, int first_column) {
  Strip<TILE_GROUPS> strip;
#pragma unroll
  for (int i = 0; i < TILE_GROUPS * 4; ++i) {
    const int key = lane_column(i / 4) + i % 4, column = first_column + lane_row();
    Pack<float, 2> pair{};
    if (key < count) pair = load_within<2, VALUE_SIZE>(v + key * VALUE_SIZE, column);
    strip.at[0][i / 4][i % 4] = pair[0], strip.at[1][i / 4][i % 4] = pair[1];
  }
  return strip;
}

// A block splits one step, with a warp for each strip. The keys take on the scale of the scores.
extern "C" __global__ void __launch_bounds__((VALUE_TILES + 1) * WARPGROUP * WARP)
    split_keys(Step* steps, const Element* k, const Element* v, double scale) {
  const int warp = warp_in_block(), tile = warp / WARPGROUP, strip = warp % WARPGROUP;
  const int first_key = blockIdx.x % STEPS * STEP_KEYS, count = MOST_KEYS_SEEN - first_key;
  const Index first = Index(blockIdx.x / STEPS) * KEYS + first_key;
  Step& step = steps[blockIdx.x];
  if (tile < VALUE_TILES) {
    step.values[tile].write(strip, read_columns(v + first * VALUE_SIZE, count, warp * STRIP_ROWS));
  } else {
    // The last step is filled up with copies of the last key, which no row sees.
    const auto keys = read_rows([&](int row) {
      return k + (first + min(strip * STRIP_ROWS + lane_row() + row, count - 1)) * SIZE;
    });
    step.keys.write(strip, keys, scale * LOG2_E);
  }
}

constexpr int WARPS = PIECE_ROWS / STRIP_ROWS, WARPGROUPS = WARPS / WARPGROUP;

using StepQueue = Queue<Step, STEP_SLOTS, WARPS>;
static_assert(sizeof(StepQueue) <= SHARED_BYTES && sizeof(Step) == STEP_BYTES,
              "attention.py must reserve this much");

// This walks a block's steps, piece after piece. Every other round deals the pieces backward, so
// that the blocks get about equal work.
struct Walk {
  Piece piece{blockIdx.x};
  unsigned round = 0, count = 0;
  int first_key = 0;

  __device__ bool ends_piece() const { return first_key + STEP_KEYS >= piece.keys_seen(); }

  __device__ void advance() {
    ++count;
    first_key = ends_piece() ? 0 : first_key + STEP_KEYS;
    round += first_key == 0;
    piece = {round * gridDim.x + (round % 2 ? gridDim.x - 1 - blockIdx.x : blockIdx.x)};
  }
};

__device__ inline void feed(StepQueue& queue, const Step* steps) {
  for (Walk walk; walk.piece.exists(); walk.advance()) {
    queue.push(walk.count, steps[walk.piece.head() * STEPS + walk.first_key / STEP_KEYS]);
  }
}

// This is the attention of a lane's two rows to the keys so far.
struct Attention {
  Row rows[2];
  SplitStrip<SIZE_GROUPS> queries;
  Softmax softmax[2];
  Strip<TILE_GROUPS> sums[VALUE_TILES] = {};

  Attention() = default;
  __device__ Attention(const Element* q, Index head, Row first)
      : rows{first, {first.index + 1}},
        queries(read_rows([&](int row) { return q + rows[row].position(head) * SIZE; })) {}

  __device__ void add(const Step& step, int first_key) {
    auto scores = multiply(disposable_copy(queries), step.keys);
    if (__any_sync(~0u, first_key + STEP_KEYS > rows[0].keys_seen())) hide(scores, first_key);
    const float factors[2] = {weigh(scores, 0), weigh(scores, 1)};
    const SplitStrip<TILE_GROUPS> weights(scores, {0, 0});
#pragma unroll
    for (int tile = 0; tile < VALUE_TILES; ++tile) {
      const auto terms = multiply(weights, step.values[tile]);
#pragma unroll
      for (int i = 0; i < 2 * TILE_GROUPS * 4; ++i) {
        const int row = i % 2, group = i / 8, column = i / 2 % 4;
        float& sum = sums[tile].at[row][group][column];
        sum = fmaf(sum, factors[row], terms.at[row][group][column]);
      }
    }
  }

  __device__ void write(Element* out, Index head) const {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      // All weights were split with the same scale, which is undone only here.
      const float factor = 0x1p-14f / sum_of_neighbours<ROW_LANES>(softmax[row].total);
      if (!rows[row].exists()) continue;
#pragma unroll
      for (int group = 0; group < VALUE_TILES * TILE_GROUPS; ++group) {
        store_output(out + rows[row].position(head) * VALUE_SIZE, lane_column(group),
                     sums[group / TILE_GROUPS].at[row][group % TILE_GROUPS], factor);
      }
    }
  }

 private:
  __device__ void hide(Strip<TILE_GROUPS>& scores, int first_key) const {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const int seen = rows[row].keys_seen() - first_key;
      scores.for_row(row, [&](float& score, int key) { score = key < seen ? score : hidden(); });
    }
  }

  // Turns a row's scores, which still have its query's scale, into weights. Returns the factor by
  // which its earlier weights shrink.
  __device__ float weigh(Strip<TILE_GROUPS>& scores, int row) {
    const float inverse_scale = queries.inverse_scales[row];
    float top = hidden(), total = 0;
    scores.for_row(row, [&](float score, int) { top = fmaxf(top, score); });
    const float factor = softmax[row].raise_top(max_of_neighbours<ROW_LANES>(top) * inverse_scale);
    scores.for_row(row, [&](float& score, int) {
      total += score = softmax[row].weight_of(score * inverse_scale);
    });
    softmax[row].total += total;
    return factor;
  }
};

// There is no loop over one piece's steps, since the copy of the queries would be hoisted from it.
__device__ inline void attend(StepQueue& queue, int warp, Element* out, const Element* q) {
  Attention attention;
#pragma unroll 1
  for (Walk walk; walk.piece.exists(); walk.advance()) {
    const Piece piece = walk.piece;
    if (walk.first_key == 0) {
      attention = Attention(q, piece.head(), piece.row(warp * STRIP_ROWS + lane_row()));
    }
    attention.add(queue.wait_for(walk.count), walk.first_key);
    queue.release(walk.count);
    if (walk.ends_piece()) attention.write(out, piece.head());
  }
}

// The first warpgroup only feeds the steps to the others.
extern "C" __global__ void __launch_bounds__((WARPGROUP + WARPS) * WARP, 1)
    attend_in_strips(Element* out, const Element* q, const Step* steps) {
  extern __shared__ StepQueue queue[];
  queue->set_up();

  const int warp = warp_in_block();
  if (warp < WARPGROUP) {
    if constexpr (WARPGROUPS > 1) give_up_registers<24>();
    if (warp == 0) feed(*queue, steps);
  } else {
    if constexpr (WARPGROUPS > 1) take_registers<WARPGROUPS == 2 ? 240 : 160>();
    attend(*queue, warp - WARPGROUP, out, q);
  }
}
