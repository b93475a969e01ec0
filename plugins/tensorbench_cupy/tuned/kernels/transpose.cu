// Transposes a square matrix. A block transposes one TILE x TILE square in shared memory, so that
// it both reads and writes along rows, WIDTH elements at a time. WIDTH divides n.

#include "element.cuh"

constexpr int LANES = TILE / WIDTH;  // Threads along a row of the tile.
constexpr int ROWS_PER_PASS = THREADS / LANES;
constexpr int PASSES = TILE / ROWS_PER_PASS;
static_assert(PASSES * ROWS_PER_PASS == TILE, "the passes must cover the tile");

extern "C" __global__ void __launch_bounds__(THREADS)
    transpose(Element* out, const Element* a, Index n) {
  // The extra column spreads each column over the banks.
  __shared__ Element tile[TILE][TILE + 1];

  const int x = threadIdx.x % LANES * WIDTH, first_y = threadIdx.x / LANES;
  const int out_top = blockIdx.y * TILE, out_left = blockIdx.x * TILE;

  // Past the edge, read the edge again. With no branches, the loads are in flight together.
  const int column = min(out_top + x, int(n) - WIDTH);
  Pack<Element, WIDTH> packs[PASSES];
#pragma unroll
  for (int pass = 0; pass < PASSES; ++pass) {
    const int row = min(out_left + first_y + pass * ROWS_PER_PASS, int(n) - 1);
    packs[pass] = load<WIDTH>(a + row * n + column);
  }
#pragma unroll
  for (int pass = 0; pass < PASSES; ++pass) {
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) tile[first_y + pass * ROWS_PER_PASS][x + i] = packs[pass][i];
  }
  __syncthreads();

#pragma unroll
  for (int pass = 0; pass < PASSES; ++pass) {
    const int y = first_y + pass * ROWS_PER_PASS;
    Pack<Element, WIDTH> pack;
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) pack[i] = tile[x + i][y];
    if (out_top + y < n && out_left + x < n) store(out + (out_top + y) * n + out_left + x, pack);
  }
}
