// Computes a float32 product from three float16 products, and splits x as it streams past.
//
// First the blocks split y, the smaller operand, between them. Then one warp of each feeds
// its panels to the other warpgroups. At each step, one of those splits a tile of x in registers,
// and multiplies it by Y_TILES panels.

#include "panels.cuh"
#include "split_sums.cuh"
#include "pieces.cuh"

constexpr int X_TILES = X_ROWS / TILE, Y_TILES = Y_ROWS / TILE;
constexpr int FEEDING_REGISTERS = X_TILES == 2 ? 40 : 32;
constexpr int MULTIPLYING_REGISTERS = X_TILES == 2 ? 232 : 160;

using YPanels = Panels<Y, TILE, Y_PANELS * Y_TILES>;
using YQueue = Queue<Panel<TILE>, Y_SLOTS, MULTIPLYING_WARPS>;

struct Shared {
  YQueue y;
  AnyTile slots[X_TILES][X_SLOTS];
};
static_assert(sizeof(Shared) <= SHARED_BYTES && sizeof(YPanels) == Y_BYTES,
              "the launch must reserve this much");

// The multiplying warps meet the feeding one here, once they have split their share of y.
__device__ inline void finish_splitting() {
  sync_threads<MULTIPLYING_THREADS + WARP>(BLOCK_BARRIER);
}

__device__ inline void feed(YQueue& queue, const YPanels& y, GridBarrier& barrier) {
  asm volatile("prefetch.global.L2 [%0];" : : "l"(&barrier));
  finish_splitting();
  if (lane() == 0) barrier.arrive_and_wait();
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  asm volatile("fence.proxy.async.global;" : : : "memory");
#endif
  __syncwarp();

  unsigned count = 0;
  for (Cursor at; at.has_step(); at.advance()) {
    for (int i = 0; i < Y_TILES; ++i) {
      queue.push(count++, y.at[at.piece.batch][at.piece.y_panel * Y_TILES + i][at.step]);
    }
  }
}

// This copies a warpgroup's tiles of x, X_SLOTS - 1 steps before they are read.
struct Stream {
  AnyTile (&slots)[X_SLOTS];
  const float* x;
  int warpgroup;
  Cursor ahead;

  __device__ void start_copy(unsigned count) {
    if (ahead.has_step()) {
      slots[count % X_SLOTS].x.start_copy_from(
          x + ahead.piece.batch * X::SIZE, ahead.piece.top() + warpgroup * TILE, ahead.step * TILE);
      ahead.advance();
    }
    end_group_of_copies();
  }

  __device__ void start() {
#pragma unroll 1
    for (int count = 0; count < X_SLOTS - 1; ++count) start_copy(count);
  }

  __device__ const Tile<X>& wait_for(unsigned count) {
    wait_for_copies<X_SLOTS - 2>();
    sync_warpgroup();  // All its warps have now read the tile before this one, whose slot is free.
    start_copy(count + X_SLOTS - 1);
    return slots[count % X_SLOTS].x;
  }
};

__device__ inline void split_y(YPanels& panels, const float* y, AnyTile& slot, int warpgroup) {
#pragma unroll 1
  for (unsigned tile = warpgroup * gridDim.x + blockIdx.x; tile < YPanels::TILES;
       tile += X_TILES * gridDim.x) {
    panels.split_tile(tile, y, slot.y);
    sync_warpgroup();
  }
  finish_splitting();
}

__device__ inline void multiply_rows(Shared& shared, int warp, float* out, const float* all_x,
                                     const float* all_y, Parts& parts) {
  Stream stream{shared.slots[warp / WARPGROUP], all_x, warp / WARPGROUP};
  stream.start();
  unsigned count = 0;
#pragma unroll 1
  for (unsigned index = blockIdx.x; index < PIECES; index += gridDim.x) {
    const Piece piece(index);
    const float *x = all_x + piece.batch * X::SIZE, *y = all_y + piece.batch * Y::SIZE;
    const int top = piece.top() + warp * WARP_ROWS, left = piece.left();
    Sums sums;
#pragma unroll 1
    for (int step = piece.first_step; step < piece.end_step; ++step, ++count) {
      const SplitValues own = split(stream.wait_for(count).read(x, warp % WARPGROUP));
#pragma unroll
      for (int i = 0; i < Y_TILES; ++i) {
        const Panel<TILE>& panel = shared.y.wait_for(count * Y_TILES + i);
        const InverseScales scales(own.inverse_scale, panel.high);
        TileProducts products;
        multiply(products, own, panel);
        shared.y.release(count * Y_TILES + i);
        if (scales.are_finite()) {
          sums.add_scaled(products, scales, i * TILE / 2);
        } else {
          sums.add_plain<TILE>(x, y, top, left, step, i * TILE / 2);
        }
      }
    }
    if (piece.is_cut()) {
      parts.put(sums, piece, warp);
      continue;
    }
#pragma unroll
    for (int i = 0; i < Y_ROWS / 8; ++i) {
      store_four(sums.four(i), out + piece.batch * Out::SIZE, top, left + 8 * i);
    }
  }
  parts.join(out, warp);
}

extern "C" __global__ void __launch_bounds__(WARPGROUP * WARP + MULTIPLYING_THREADS, 1)
    split_streaming(float* out, const float* x, const float* y, Parts* parts, YPanels* y_panels) {
  extern __shared__ Shared shared[];
  shared->y.set_up();

  if (const int warp = warp_in_block() - WARPGROUP; warp < 0) {
    give_up_registers<FEEDING_REGISTERS>();
    if (warp == -1) feed(shared->y, *y_panels, parts->barrier);
  } else {
    take_registers<MULTIPLYING_REGISTERS>();
    split_y(*y_panels, y, shared->slots[warp / WARPGROUP][X_SLOTS - 1], warp / WARPGROUP);
    multiply_rows(*shared, warp, out, x, y, *parts);
  }
}
