// A float32 product from three float16 products on tensor cores, split on the way, in one pass.
//
// At each step, every warp copies a tile of 16 rows by 64 of k, and splits it in registers. Four
// warps take a tile of y each, and pass the halves on through shared memory. Each of the others
// multiplies its tile of x by all four. Tensor cores round toward zero, so a step's sums start
// from zero and are added up outside them.

#include "product.cuh"
#include "halves.cuh"
#include "warp.cuh"
#include "tile.cuh"

constexpr int Y_WARPS = GROUPS, THREADS = (Y_WARPS + X_WARPS) * WARP;

// A piece is 64 rows of y by one of SPLITS parts of k. A block takes every gridDim.y-th piece.
constexpr int Y_TILES = ceil_div(N, TILE_COLUMNS), PIECES = Y_TILES * SPLITS;
constexpr int PIECE_STEPS = ceil_div(K, TILE_COLUMNS * SPLITS);

struct Step {
  unsigned index;

  __device__ unsigned piece() const { return blockIdx.y + index / PIECE_STEPS * gridDim.y; }
  __device__ bool exists() const { return piece() < PIECES; }
  __device__ bool ends_piece() const { return index % PIECE_STEPS == PIECE_STEPS - 1; }
  __device__ int first_n() const { return piece() / SPLITS * TILE_COLUMNS; }
  __device__ int first_k() const {
    return (piece() % SPLITS * PIECE_STEPS + index % PIECE_STEPS) * TILE_COLUMNS;
  }
};

// Four neighbours in a row, as pairs of float16.
struct alignas(16) Halves {
  unsigned high[2], low[2];
};

struct SplitTile {
  Halves halves[2][GROUPS];
  float inverse_scales[2];
  bool fits;
};

struct SplitY {
  Halves halves[Y_WARPS][2][GROUPS][WARP];
  float inverse_scales[Y_WARPS][TILE_ROWS];
};

struct Shared {
  TileMemory tiles[Y_WARPS + X_WARPS][STAGES];
  SplitY split_y[2];  // The next step's is written while this step's is read.
};
static_assert(sizeof(Shared) == SHARED_BYTES, "the launch must reserve this much");

// Calls use(step, tile) for each step, while start_copy(step, tile) runs STAGES steps ahead.
template <class Source, class StartCopy, class Use>
__device__ void for_each_step(Shared& shared, StartCopy start_copy, Use use) {
  const auto tile = [&](Step step) {
    return Tile<Source>{shared.tiles[threadIdx.x / WARP][step.index % STAGES]};
  };
  const auto prefetch = [&](Step step) {
    if (step.exists()) start_copy(step, tile(step));
    asm volatile("cp.async.commit_group;");
  };
#pragma unroll 1
  for (Step step{0}; step.index < STAGES; ++step.index) prefetch(step);
#pragma unroll 1
  for (Step step{0}; step.exists(); ++step.index) {
    asm volatile("cp.async.wait_group %0;" : : "n"(STAGES - 1) : "memory");
    __syncwarp();
    use(step, tile(step));
    prefetch({step.index + STAGES});
  }
}

// __syncthreads_and, for warps that reach it from different places.
__device__ inline bool barrier_and(bool own) {
  unsigned all;
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0;"
               "  barrier.red.and.pred p, 1, %2, p; selp.u32 %0, 1, 0, p; }"
               : "=r"(all) : "r"(unsigned(own)), "n"(THREADS) : "memory");
  return all;
}

__device__ inline unsigned round_pair(float first, float second) {
  unsigned pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

__device__ inline Halves split(Pack<float, 4> values, float scale) {
  Halves halves;
#pragma unroll
  for (int pair = 0; pair < 2; ++pair) {
    const float first = values[2 * pair] * scale, second = values[2 * pair + 1] * scale;
    halves.high[pair] = round_pair(first, second);
    Half high[2];
    memcpy(high, &halves.high[pair], sizeof high);
    halves.low[pair] = round_pair(low_part(first, high[0]), low_part(second, high[1]));
  }
  return halves;
}

template <class Source>
__device__ SplitTile split(Tile<Source> tile) {
  Values values;
  tile.read(values);
  SplitTile result;
  bool fits = true;
#pragma unroll
  for (int row = 0; row < 2; ++row) {
    Magnitudes own;
#pragma unroll
    for (int i = 0; i < GROUPS * 4; ++i) own.include(values[row][i / 4][i % 4]);
    // Four lanes share a row, and so a scale.
    own.largest = max(own.largest, __shfl_xor_sync(~0u, own.largest, 1));
    own.largest = max(own.largest, __shfl_xor_sync(~0u, own.largest, 2));
    fits &= own.fit();
    result.inverse_scales[row] = own.inverse_scale();
#pragma unroll
    for (int group = 0; group < GROUPS; ++group) {
      result.halves[row][group] = split(values[row][group], own.scale());
    }
  }
  result.fits = __all_sync(~0u, fits);
  return result;
}

// Adds the product of 16 rows of x and 8 rows of y, over 16 of k.
__device__ inline void mma(float (&sums)[2][2], const unsigned (&even_x)[2],
                           const unsigned (&odd_x)[2], const unsigned (&y)[2]) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0][0]), "+f"(sums[0][1]), "+f"(sums[1][0]), "+f"(sums[1][1])
      : "r"(even_x[0]), "r"(odd_x[0]), "r"(even_x[1]), "r"(odd_x[1]), "r"(y[0]), "r"(y[1]));
}

__device__ inline void add_split_product(Values& sums, const SplitTile& x, const SplitY& y) {
#pragma unroll
  for (int y_warp = 0; y_warp < Y_WARPS; ++y_warp) {
    const auto y_inverse_scales = load<4>(y.inverse_scales[y_warp] + lane_column());
#pragma unroll
    for (int parity = 0; parity < 2; ++parity) {  // The even rows of y's tile, then the odd ones.
      float high[2][2] = {}, low[2][2] = {};
#pragma unroll
      for (int group = 0; group < GROUPS; ++group) {
        const Halves of_y = y.halves[y_warp][parity][group][lane()];
        const Halves &even = x.halves[0][group], &odd = x.halves[1][group];
        mma(low, even.high, odd.high, of_y.low);
        mma(high, even.high, odd.high, of_y.high);
        mma(low, even.low, odd.low, of_y.high);
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int row = i / 2, column = i % 2 * 2 + parity;
        const float scaled = high[row][i % 2] + low[row][i % 2] * (1 / LOW_SCALE);
        sums[row][y_warp][column] += scaled * x.inverse_scales[row] * y_inverse_scales[column];
      }
    }
  }
}

// For a step whose values do not fit in halves.
__device__ inline void add_plain_product(Values& sums, const float* x, const float* y, int top,
                                         Step step) {
#pragma unroll 1
  for (int k = step.first_k(); k < min(step.first_k() + TILE_COLUMNS, K); ++k) {
#pragma unroll
    for (int i = 0; i < GROUPS * 4; ++i) {
      const int group = i / 4, n = step.first_n() + group * GROUP_COLUMNS + lane_column() + i % 4;
#pragma unroll
      for (int row = 0; row < 2; ++row) {
        const int m = top + lane_row() + row;
        if (m < M && n < N) sums[row][group][i % 4] += x[X::at(m, k)] * y[Y::at(n, k)];
      }
    }
  }
}

using Parts = Pack<float, 4>[SPLITS][2 * GROUPS][WARP];

// Stores one part of a tile's sums. The warp that finishes last gets all the parts' total.
__device__ inline bool join(Values& sums, int own_part, Parts& parts, unsigned* finished) {
#pragma unroll
  for (int i = 0; i < 2 * GROUPS; ++i) parts[own_part][i][lane()] = sums[i / GROUPS][i % GROUPS];
  __syncwarp();
  if (!__any_sync(~0u, lane() == 0 && finishes_last(finished, SPLITS))) return false;
  __syncwarp();
  memset(sums, 0, sizeof sums);
#pragma unroll 4
  for (int part = 0; part < SPLITS; ++part) {
#pragma unroll
    for (int i = 0; i < 2 * GROUPS; ++i) {
      const auto four = parts[part][i][lane()];
#pragma unroll
      for (int j = 0; j < 4; ++j) sums[i / GROUPS][i % GROUPS][j] += four[j];
    }
  }
  return true;
}

__device__ inline void provide_y(Shared& shared, const float* y, int warp) {
  const auto start_copy = [&](Step step, Tile<Y> tile) {
    tile.start_copy_from(y, step.first_n() + warp * TILE_ROWS, step.first_k());
  };
  for_each_step<Y>(shared, start_copy, [&](Step step, Tile<Y> tile) {
    const SplitTile own = split(tile);
    SplitY& split_y = shared.split_y[step.index % 2];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
#pragma unroll
      for (int group = 0; group < GROUPS; ++group) {
        split_y.halves[warp][row][group][lane()] = own.halves[row][group];
      }
      if (lane_column() == 0) split_y.inverse_scales[warp][lane_row() + row] = own.inverse_scales[row];
    }
    barrier_and(own.fits);
  });
}

__device__ inline void multiply(Shared& shared, float* out, const float* x, const float* y, int top,
                                Parts* parts, unsigned* finished) {
  // If k is one tile long, x stays in registers.
  const auto reads_x = [](Step step) { return K > TILE_COLUMNS || step.index == 0; };
  const auto start_copy = [&](Step step, Tile<X> tile) {
    if (reads_x(step)) tile.start_copy_from(x, top, step.first_k());
  };
  SplitTile own;
  Values sums = {};
  for_each_step<X>(shared, start_copy, [&](Step step, Tile<X> tile) {
    if (reads_x(step)) own = split(tile);
    const bool y_fits = barrier_and(true);
    if (top >= M) return;
    if (own.fits && y_fits) add_split_product(sums, own, shared.split_y[step.index % 2]);
    else add_plain_product(sums, x, y, top, step);
    if (!step.ends_piece()) return;

    const int y_tile = step.piece() / SPLITS, part = step.piece() % SPLITS;
    if (SPLITS == 1 || join(sums, part, parts[y_tile], finished + y_tile)) {
      const Tile<Out> result{tile.memory};  // Through shared memory, to coalesce the stores.
      result.write(sums);
      __syncwarp();
      result.copy_to(out, top, step.first_n());
      __syncwarp();
    }
    memset(sums, 0, sizeof sums);
  });
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    split_tiles(float* out, const float* x, const float* y, Parts* parts, unsigned* finished) {
  extern __shared__ float4 memory[];
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  out += blockIdx.z * Out::SIZE, x += blockIdx.z * X::SIZE, y += blockIdx.z * Y::SIZE;

  const int warp = threadIdx.x / WARP;
  if (warp < Y_WARPS) return provide_y(shared, y, warp);
  const int x_tile = blockIdx.x * X_WARPS + warp - Y_WARPS;
  const Index first_tile = (Index(blockIdx.z) * gridDim.x * X_WARPS + x_tile) * Y_TILES;
  multiply(shared, out, x, y, x_tile * TILE_ROWS, parts + first_tile, finished + first_tile);
}
