// Computes a float32 product from three float16 products, if k is at most one step.
//
// Writing the output is then most of the work, so it must start soon. No block waits for another:
// each splits its own Y_ROWS of y into shared memory. Its warpgroups then take tiles of x in turn,
// and split them in registers. It needs Hopper, and a row-major output.

#include "panels.cuh"
#include "split_sums.cuh"
#include "outlet.cuh"

constexpr int WARPGROUPS = Y_ROWS / TILE;  // Each splits one panel of y.

struct Shared {
  Panel<TILE> y[WARPGROUPS];
  Outlet<WARP_ROWS> outlets[WARPGROUPS * WARPGROUP];
};
static_assert(STEPS == 1 && sizeof(Shared) <= SHARED_BYTES, "the launch must reserve this much");

// Loads a lane's share of the warp's rows from `top` on, in the order that a tile is read in.
template <class Source>
__device__ Values load_values(const float* matrix, int top) {
  constexpr int WIDTH = Source::ROW_MAJOR ? Source::WIDTH : 1;
  const int first = lane() % 4 * 8;
  Values values = {};
#pragma unroll
  for (int row = 0; row < 2; ++row) {
    const float* own = matrix + Source::at(min(top + lane_row(row), Source::ROWS - 1), first);
#pragma unroll
    for (int i = 0; i < GROUPS * 4; i += WIDTH) {
      const int k = i / 8 * 32 + i % 8;
      if (first + k >= K) continue;
      store(&values[row][i / 4][i % 4], load<WIDTH>(own + Source::at(0, k)));
    }
  }
  return values;
}

// Replaces the outlet's rows by plain float32 sums, for operands that do not fit in their halves.
__device__ inline void put_plain(Outlet<WARP_ROWS>& outlet, const float* out, const float* x,
                                 const float* y, int top, int left) {
  __syncwarp();
#pragma unroll 1
  for (int i = lane(); i < WARP_ROWS * Y_ROWS; i += WARP) {
    const int row = i / Y_ROWS, column = i % Y_ROWS;
    const int m = min(top + row, M - 1), n = min(left + column, N - 1);
    float sum = 0;
#pragma unroll 4
    for (int k = 0; k < K; ++k) sum = multiply_add(x[X::at(m, k)], y[Y::at(n, k)], sum);
    outlet.at(out, row, column) = sum;
  }
}

extern "C" __global__ void __launch_bounds__(WARPGROUPS * WARPGROUP * WARP, 1)
    split_short(float* out, const float* x, const float* y) {
  extern __shared__ Shared shared[];
  out += blockIdx.z * Out::SIZE, x += blockIdx.z * X::SIZE, y += blockIdx.z * Y::SIZE;
  const int warp = warp_in_block(), warpgroup = warp / WARPGROUP;
  const int in_tile = warp % WARPGROUP * WARP_ROWS, left = blockIdx.x * Y_STRIDE;
  const int stride = gridDim.y * WARPGROUPS * TILE;
  int top = (warpgroup * gridDim.y + blockIdx.y) * TILE + in_tile;

  Values next = load_values<X>(x, top);
  shared->y[warpgroup].put(in_tile, split(load_values<Y>(y, left + warp * WARP_ROWS)));
  publish_shared();

  auto& outlet = shared->outlets[warp];
#pragma unroll 1
  for (; top - in_tile < M; top += stride) {
    const SplitValues own = split(next);
    // The warpgroups begin one after another, so that some store while the others multiply.
    const bool is_first = top < stride;
    if (is_first && warpgroup > 0) sync_threads<TWO_WARPGROUPS>(warpgroup);
    Sums sums;
    bool fit = true;
#pragma unroll
    for (int i = 0; i < WARPGROUPS; ++i) {
      TileProducts products;
      multiply(products, own, shared->y[i]);
      if (i == WARPGROUPS - 1) {
        if (is_first && warpgroup + 1 < WARPGROUPS) arrive_at<TWO_WARPGROUPS>(warpgroup + 1);
        next = load_values<X>(x, top + stride);
      }
      const InverseScales scales(own.inverse_scale, shared->y[i].high);
      fit &= scales.are_finite();
      sums.add_scaled(products, scales, i * TILE / 2);
      if (i == 0) outlet.wait_for_room();
      outlet.put<TILE / 2>(sums, out, i * TILE / 2);
    }
    if (!fit) put_plain(outlet, out, x, y, top, left);
    outlet.send(out, top, left);
  }
  outlet.wait_for_room();
}
