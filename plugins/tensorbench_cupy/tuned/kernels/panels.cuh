// A panel is some rows of an operand by one step of k, split for the tensor cores.

#include "product.cuh"
#include "warp.cuh"
#include "async_copy.cuh"
#include "tensor_cores.cuh"
#include "halves.cuh"
#include "tile.cuh"

constexpr int STEPS = ceil_div(K, TILE);

template <int ROWS>
struct alignas(128) Float16s {
  CoreMatrix at[ROWS / 8][2 * GROUPS];
};

// The high halves are the last to be multiplied, so they bring what is needed after that.
template <int ROWS>
struct HighHalves : Float16s<ROWS> {
  float inverse_scales[ROWS / WARP_ROWS];
};

template <int ROWS>
struct Panel {
  Float16s<ROWS> low;
  HighHalves<ROWS> high;

  // A warp stores its rows, from `top` on.
  __device__ void put(int top, const SplitValues& own) {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
#pragma unroll
      for (int i = 0; i < 2 * GROUPS; ++i) {
        low.at[top / 8 + row][i][lane()] = own.halves[row][i / 2].low[i % 2];
        high.at[top / 8 + row][i][lane()] = own.halves[row][i / 2].high[i % 2];
      }
    }
    if (lane() == 0) high.inverse_scales[top / WARP_ROWS] = own.inverse_scale;
  }
};

// These are all the panels of a batch of matrices. Each matrix has COUNT, STRIDE rows apart.
template <class Source, int ROWS, int COUNT, int STRIDE = ROWS>
struct Panels {
  static constexpr int PANEL_TILES = ROWS / TILE, ROW_TILES = COUNT * PANEL_TILES;
  static constexpr unsigned TILES = BATCH * ROW_TILES * STEPS;

  Panel<ROWS> at[BATCH][COUNT][STEPS];

  // A warpgroup splits one of the TILES, which are numbered as they lie in the source.
  __device__ void split_tile(unsigned index, const float* source, Tile<Source>& tile) {
    const int batch = index / (ROW_TILES * STEPS), warp = threadIdx.x / WARP % WARPGROUP;
    const int row_tile = (Source::ROW_MAJOR ? index / STEPS : index) % ROW_TILES;
    const int step = (Source::ROW_MAJOR ? index : index / ROW_TILES) % STEPS;
    const int panel = row_tile / PANEL_TILES, top = row_tile % PANEL_TILES * TILE;
    const float* matrix = source + batch * Source::SIZE;

    tile.start_copy_from(matrix, panel * STRIDE + top, step * TILE);
    end_group_of_copies();
    wait_for_copies<0>();
    sync_warpgroup();
    at[batch][panel][step].put(top + warp * WARP_ROWS, split(tile.read(matrix, warp)));
  }
};

using TileProducts = float[TILE / 2];

// Computes high * high + (high * low + low * high) / LOW_SCALE.
__device__ inline void multiply(TileProducts& products, const SplitValues& x,
                                const Panel<TILE>& y) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  TileProducts corrections;
  begin_products();
#pragma unroll
  for (int group = 0; group < GROUPS; ++group) {
    const Halves &upper = x.halves[0][group], &lower = x.halves[1][group];
    const Descriptor high = describe(y.high.at, 2 * group), low = describe(y.low.at, 2 * group);
    start_product(products, upper.high, lower.high, high, group > 0);
    start_product(corrections, upper.high, lower.high, low, group > 0);
    start_product(corrections, upper.low, lower.low, high, true);
  }
  end_products();
  wait_for_products();
  hold(products), hold(corrections);
#else
  TileProducts corrections = {};
  for (float& product : products) product = 0;
#pragma unroll
  for (int group = 0; group < GROUPS; ++group) {
    const Halves &upper = x.halves[0][group], &lower = x.halves[1][group];
#pragma unroll
    for (int eight = 0; eight < TILE / 8; ++eight) {
      Pairs high, low;
      load_pairs(high, &y.high.at[eight][2 * group]);
      load_pairs(low, &y.low.at[eight][2 * group]);
      add_product(&corrections[4 * eight], upper.high, lower.high, low);
      add_product(&products[4 * eight], upper.high, lower.high, high);
      add_product(&corrections[4 * eight], upper.low, lower.low, high);
    }
  }
#endif
#pragma unroll
  for (int i = 0; i < TILE / 2; ++i) products[i] += corrections[i] * (1 / LOW_SCALE);
}
