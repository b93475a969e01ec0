// Computes a float32 product from three float16 products, with both operands split ahead.
//
// That costs a pass over memory, but leaves split_packed little to do besides multiplying. Its
// first warpgroup feeds panels to the others, each of which takes 64 rows of a patch. It needs
// Hopper, and a row-major output.

#include "panels.cuh"
#include "split_sums.cuh"
#include "pieces.cuh"
#include "outlet.cuh"

constexpr int FEEDING_REGISTERS = 24, MULTIPLYING_REGISTERS = 240;
constexpr int SLOTS = 2, OUTLET_ROWS = 8;  // Shared memory has room for no more.

using XPanels = Panels<X, X_ROWS, X_PANELS>;
using YPanels = Panels<Y, Y_ROWS, Y_PANELS, Y_STRIDE>;

extern "C" __global__ void __launch_bounds__(WARPGROUP * WARP)
    split_ahead(const float* x, const float* y, XPanels* x_panels, YPanels* y_panels) {
  __shared__ AnyTile tile;
  if (blockIdx.x < XPanels::TILES) {
    x_panels->split_tile(blockIdx.x, x, tile.x);
  } else {
    y_panels->split_tile(blockIdx.x - XPanels::TILES, y, tile.y);
  }
}

// The low halves are released first, so they have a queue of their own.
template <int ROWS>
struct PanelQueues {
  Queue<Float16s<ROWS>, SLOTS, MULTIPLYING_WARPS> low;
  Queue<HighHalves<ROWS>, SLOTS, MULTIPLYING_WARPS> high;

  __device__ void set_up_barriers() { low.set_up_barriers(), high.set_up_barriers(); }

  __device__ void push(bool is_high, unsigned index, const Panel<ROWS>& panel) {
    is_high ? high.push(index, panel.high) : low.push(index, panel.low);
  }
};

struct Shared {
  PanelQueues<X_ROWS> x;
  PanelQueues<Y_ROWS> y;
  Outlet<OUTLET_ROWS> outlets[MULTIPLYING_WARPS];
};
static_assert(sizeof(Shared) <= SHARED_BYTES && sizeof(XPanels) == X_BYTES &&
              sizeof(YPanels) == Y_BYTES, "the launch must reserve this much");

// Each warp feeds one queue.
__device__ inline void feed(Shared& shared, int warp, const XPanels& x, const YPanels& y) {
  unsigned count = 0;
  for (Cursor at; at.has_step(); at.advance(), ++count) {
    if (warp < 2) {
      shared.x.push(warp % 2, count, x.at[at.piece.batch][at.piece.x_panel][at.step]);
    } else {
      shared.y.push(warp % 2, count, y.at[at.piece.batch][at.piece.y_panel][at.step]);
    }
  }
}

using Products = float[Sums::COUNT];

// Starts the product of a warpgroup's rows of x with all of y.
__device__ inline void start_products(Products& products, const Float16s<X_ROWS>& x, int warpgroup,
                                      const Float16s<Y_ROWS>& y, bool adds) {
#pragma unroll
  for (int group = 0; group < GROUPS; ++group) {
    start_product(products, describe(x.at, 2 * group, warpgroup * TILE / 8),
                  describe(y.at, 2 * group), adds || group > 0);
  }
}

// Waits for the warpgroup's turn, and passes it on as soon as the products are started.
template <class Start>
__device__ void multiply_in_turn(const Turns<X_ROWS / TILE>& turns, Products& products,
                                 Start start) {
  turns.wait();
  begin_products();
  start();
  end_products();
  turns.pass();
  wait_for_products();
  hold(products);
}

__device__ inline void multiply_rows(Shared& shared, int warp, float* all_out, const float* x,
                                     const float* y, Parts& parts) {
  const Turns<X_ROWS / TILE> turns;
  const int warpgroup = warp / WARPGROUP;
  auto& outlet = shared.outlets[warp];
  unsigned count = 0;
#pragma unroll 1
  for (unsigned index = blockIdx.x; index < PIECES; index += gridDim.x) {
    const Piece piece(index);
    const int top = piece.top() + warp * WARP_ROWS, left = piece.left();
    Sums sums;
#pragma unroll 1
    for (int step = piece.first_step; step < piece.end_step; ++step, ++count) {
      const auto& x_high = shared.x.high.wait_for(count);
      const auto& y_high = shared.y.high.wait_for(count);
      const auto& x_low = shared.x.low.wait_for(count);
      const auto& y_low = shared.y.low.wait_for(count);

      // The registers hold only one set of products. So the corrections come first, and are scaled
      // down before the main product is added to them.
      Products products;
      multiply_in_turn(turns, products, [&] {
        start_products(products, x_high, warpgroup, y_low, false);
        start_products(products, x_low, warpgroup, y_high, true);
      });
      shared.x.low.release(count), shared.y.low.release(count);
#pragma unroll
      for (float& product : products) product *= 1 / LOW_SCALE;
      hold(products);
      const InverseScales scales(x_high.inverse_scales[warp], y_high);
      multiply_in_turn(turns, products,
                       [&] { start_products(products, x_high, warpgroup, y_high, true); });
      shared.x.high.release(count), shared.y.high.release(count);

      if (scales.are_finite()) {
        sums.add_scaled(products, scales);
      } else {
        const Index batch = piece.batch;
        sums.add_plain<Y_ROWS>(x + batch * X::SIZE, y + batch * Y::SIZE, top, left, step);
      }
    }
    if (piece.is_cut()) {
      parts.put(sums, piece, warp);
      continue;
    }
    float* out = all_out + piece.batch * Out::SIZE;
#pragma unroll
    for (int row = 0; row < WARP_ROWS; row += OUTLET_ROWS) {
      outlet.wait_for_room();
      outlet.put<Sums::COUNT>(sums, out, 0, row);
      outlet.send(out, top + row, left);
    }
  }
  outlet.wait_for_room();
  parts.join(all_out, warp);
}

extern "C" __global__ void __launch_bounds__(WARPGROUP * WARP + MULTIPLYING_THREADS, 1)
    split_packed(float* out, const float* x, const float* y, Parts* parts, const XPanels* x_panels,
                 const YPanels* y_panels) {
  extern __shared__ Shared shared[];
  if (threadIdx.x == 0) shared->x.set_up_barriers(), shared->y.set_up_barriers();
  publish_shared();

  if (const int warp = warp_in_block(); warp < WARPGROUP) {
    give_up_registers<FEEDING_REGISTERS>();
    feed(*shared, warp, *x_panels, *y_panels);
  } else {
    take_registers<MULTIPLYING_REGISTERS>();
    multiply_rows(*shared, warp - WARPGROUP, out, x, y, *parts);
  }
}
