// Computes a float32 product from three float16 products on tensor cores.
//
// split_y splits the smaller operand ahead. Then each warp of split_product takes 16 rows of x. At
// each step it splits 64 of their columns in registers, and multiplies them by Y_TILES tiles of y.
// Tensor cores round toward zero, so a step's sums start from zero and are added up outside them.

#include "product.cuh"
#include "warp.cuh"
#include "async_copy.cuh"
#include "tile.cuh"
#include "halves.cuh"
#include "tensor_cores.cuh"

constexpr int Y_ROWS = WARPGROUP * TILE_ROWS, X_STAGES = 2;

// A piece is Y_TILES tiles of y by one of the K_PARTS. A block's pieces lie gridDim.y apart.
constexpr int ALL_Y_TILES = ceil_div(N, Y_ROWS);
constexpr int PIECES = ceil_div(ALL_Y_TILES, Y_TILES) * K_PARTS;
constexpr int PIECE_STEPS = ceil_div(K, TILE_COLUMNS * K_PARTS), K_TILES = K_PARTS * PIECE_STEPS;

struct Step {
  unsigned index;

  __device__ unsigned piece() const { return blockIdx.y + index / PIECE_STEPS * gridDim.y; }
  __device__ bool exists() const { return piece() < PIECES; }
  __device__ bool ends_piece() const { return index % PIECE_STEPS == PIECE_STEPS - 1; }
  __device__ int part() const { return piece() % K_PARTS; }
  __device__ int y_tile() const { return piece() / K_PARTS * Y_TILES; }
  __device__ bool has_y_tile(int i) const { return i == 0 || y_tile() + i < ALL_Y_TILES; }
  __device__ int k_tile() const { return part() * PIECE_STEPS + index % PIECE_STEPS; }
  __device__ int first_k() const { return k_tile() * TILE_COLUMNS; }
};

// This holds 64 rows by 64 columns of y, once they are split. Each warp's rows are stored as two
// groups of eight: the even ones, and then the odd ones.
struct alignas(128) SplitY {
  HalvesOfY halves;
  float inverse_scales[Y_ROWS];
  Pack<int, WARPGROUP> fit;
};

using AllOfY = SplitY[ALL_Y_TILES][K_TILES];

extern "C" __global__ void __launch_bounds__(WARPGROUP * WARP)
    split_y(AllOfY* all, const float* y) {
  __shared__ TileMemory memory[WARPGROUP];
  const int warp = threadIdx.x / WARP;
  const int y_tile = blockIdx.x / K_TILES, k_tile = blockIdx.x % K_TILES;

  const Tile<Y> tile{memory[warp]};
  const int top = y_tile * Y_ROWS + warp * TILE_ROWS;
  tile.start_copy_from(y + blockIdx.y * Y::SIZE, top, k_tile * TILE_COLUMNS);
  end_group_of_copies();
  wait_for_copies<0>();
  const SplitValues own = split(tile.read());

  SplitY& to = all[blockIdx.y][y_tile][k_tile];
#pragma unroll
  for (int i = 0; i < 2 * GROUPS * 2; ++i) {
    const int row = i / (GROUPS * 2), group = i / 2 % GROUPS, pair = i % 2;
    auto& matrices = to.halves.at[2 * warp + row][group];
    matrices.high[pair][lane()] = own.halves[row][group].high[pair];
    matrices.low[pair][lane()] = own.halves[row][group].low[pair];
  }
  float* inverse_scales = &to.inverse_scales[warp * TILE_ROWS + lane_row()];
  if (lane_column() == 0) store(inverse_scales, own.inverse_scales);
  if (lane() == 0) to.fit[warp] = own.fit;
}

// Returns false, and adds nothing, if either operand does not fit in its halves.
__device__ inline bool add_split_product(Values& sums, const SplitValues& x, const SplitY& y) {
  const auto y_fit = y.fit;
  Products products;
  multiply(products, x, y.halves);
  if (!(x.fit & y_fit[0] & y_fit[1] & y_fit[2] & y_fit[3])) return false;
#pragma unroll
  for (int group = 0; group < GROUPS; ++group) {
    const auto y_inverse_scales = load<4>(&y.inverse_scales[group * GROUP_COLUMNS + lane_column()]);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int row = i / 2 % 2, column = i % 2 * 2 + i / 4, at = 8 * group + i;
      const float scaled = products.high[at] + products.corrections[at] * (1 / LOW_SCALE);
      sums[row][group][column] += scaled * x.inverse_scales[row] * y_inverse_scales[column];
    }
  }
  return true;
}

__device__ inline void add_plain_product(Values& sums, const float* x, const float* y, int top,
                                         int left, int first_k) {
#pragma unroll 1
  for (int k = first_k; k < min(first_k + TILE_COLUMNS, K); ++k) {
#pragma unroll
    for (int i = 0; i < 2 * GROUPS * 4; ++i) {
      const int row = i % 2, group = i / 8, column = i / 2 % 4;
      const int m = top + lane_row() + row;
      const int n = left + group * GROUP_COLUMNS + lane_column() + column;
      sums[row][group][column] += x[X::at(min(m, M - 1), k)] * y[Y::at(min(n, N - 1), k)];
    }
  }
}

// These are the sums of one tile of the output, for each part of k.
struct Parts {
  Pack<float, 4> sums[K_PARTS][2 * GROUPS][WARP];
  unsigned finished;
};

// Stores one part. The warp that finishes last gets their total, added in order.
__device__ inline bool join(Values& sums, int own_part, Parts& parts) {
#pragma unroll
  for (int i = 0; i < 2 * GROUPS; ++i) {
    store_whole(parts.sums[own_part][i][lane()].values, sums[i / GROUPS][i % GROUPS]);
  }
  __syncwarp();
  if (!__any_sync(~0u, lane() == 0 && finishes_last(&parts.finished, K_PARTS))) return false;
  __syncwarp();
  sums = {};
#pragma unroll 4
  for (int part = 0; part < K_PARTS; ++part) {
#pragma unroll
    for (int i = 0; i < 2 * GROUPS; ++i) {
      const auto four = load<4>(parts.sums[part][i][lane()].values);
#pragma unroll
      for (int j = 0; j < 4; ++j) sums[i / GROUPS][i % GROUPS][j] += four[j];
    }
  }
  return true;
}

using YQueue = Queue<SplitY, Y_SLOTS, X_WARPS>;

struct Shared {
  YQueue y;
  TileMemory x[X_WARPS][X_STAGES], out[X_WARPS];
};
static_assert(sizeof(Shared) <= SHARED_BYTES && sizeof(SplitY) == SPLIT_Y_BYTES &&
              sizeof(Parts) == PARTS_BYTES, "split.py must reserve this much");

__device__ inline void feed(YQueue& queue, const AllOfY& y) {
  unsigned item = 0;
  for (Step step{0}; step.exists(); ++step.index) {
    for (int i = 0; i < Y_TILES && step.has_y_tile(i); ++i) {
      queue.push(item++, y[step.y_tile() + i][step.k_tile()]);
    }
  }
}

__device__ inline void multiply_rows(Shared& shared, int warp, float* out, const float* x,
                                     const float* y, Parts* parts) {
  const int top = (blockIdx.x * X_WARPS + warp) * TILE_ROWS;
  const auto x_tile = [&](Step step) { return Tile<X>{shared.x[warp][step.index % X_STAGES]}; };
  // If k is one tile long, x stays in registers.
  const auto reads_x = [](Step step) { return K_TILES > 1 ? step.exists() : step.index == 0; };
  const auto prefetch = [&](Step step) {
    if (reads_x(step)) x_tile(step).start_copy_from(x, top, step.first_k());
    end_group_of_copies();
  };
#pragma unroll 1
  for (Step step{0}; step.index < X_STAGES; ++step.index) prefetch(step);

  SplitValues own;
  Values sums[Y_TILES] = {};
  unsigned item = 0;
#pragma unroll 1
  for (Step step{0}; step.exists(); ++step.index) {
    if (reads_x(step)) {
      wait_for_copies<X_STAGES - 1>();
      own = split(x_tile(step).read());
      __syncwarp();
      prefetch({step.index + X_STAGES});
    }
#pragma unroll
    for (int i = 0; i < Y_TILES; ++i) {
      if (!step.has_y_tile(i)) break;
      const int y_tile = step.y_tile() + i, left = y_tile * Y_ROWS;
      const bool added = add_split_product(sums[i], own, shared.y.wait_for(item));
      shared.y.release(item++);
      if (!added) add_plain_product(sums[i], x, y, top, left, step.first_k());
      if (!step.ends_piece()) continue;

      if (K_PARTS == 1 || join(sums[i], step.part(), parts[y_tile])) {
        const Tile<Out> result{shared.out[warp]};  // Through shared memory, to coalesce the stores.
        result.write(sums[i]);
        __syncwarp();
        result.copy_to(out, top, left);
        __syncwarp();
      }
      sums[i] = {};
    }
  }
}

// The first warpgroup only feeds y to the others.
extern "C" __global__ void __launch_bounds__((WARPGROUP + X_WARPS) * WARP, 1)
    split_product(float* out, const float* x, const float* y, const AllOfY* all, Parts* parts) {
  extern __shared__ Shared shared[];
  shared->y.set_up();

  // The shuffle tells the compiler that all lanes agree.
  const int batch = blockIdx.z, warp = __shfl_sync(~0u, threadIdx.x / WARP, 0);
  if (warp < WARPGROUP) {
    begin_feeding();
    if (warp == 0) feed(shared->y, all[batch]);
  } else {
    begin_multiplying();
    const Index x_tile = (Index(batch) * gridDim.x + blockIdx.x) * X_WARPS + warp - WARPGROUP;
    multiply_rows(*shared, warp - WARPGROUP, out + batch * Out::SIZE, x + batch * X::SIZE,
                  y + batch * Y::SIZE, parts + x_tile * ALL_Y_TILES);
  }
}
