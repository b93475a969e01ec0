// Correlates an n x n image with a FILTER_Y x FILTER_X filter, without padding.
//
// A block computes one tile of the output, and a thread ROWS x COLUMNS of it, in registers. The
// filter is cut twice: into panels, whose part of the image fits in shared memory, and those into
// chunks, whose weights fit in registers. The image is read WIDTH elements at a time.

#include "element.cuh"

constexpr int COLUMNS = PACK_BYTES / sizeof(Real);  // So a warp's reads meet no bank conflict.
constexpr int THREADS = THREADS_X * THREADS_Y;
constexpr int TILE_X = THREADS_X * COLUMNS, TILE_Y = THREADS_Y * ROWS;
constexpr int PATCH_X = round_up(TILE_X + PANEL_X - 1, COLUMNS), PATCH_Y = TILE_Y + PANEL_Y - 1;
// A thread issues this many loads before it stores any. It is a judgement: more loads hide more
// latency, but take more registers.
constexpr int LOADS_IN_FLIGHT = 12;

static_assert(CHUNK_X % COLUMNS == 0, "chunks must start on a pack");
static_assert(PANEL_X == FILTER_X || PANEL_X % CHUNK_X == 0, "only the last chunk may be narrow");
static_assert(PANEL_Y == FILTER_Y || PANEL_Y % CHUNK_Y == 0, "only the last chunk may be short");

using Sums = Pack<Real, COLUMNS>[ROWS];

struct alignas(PACK_BYTES) Staged {
  Real patch[PATCH_Y][PATCH_X];
  Real panel[PANEL_Y][round_up(PANEL_X, COLUMNS)];
};

__device__ inline int thread_top() { return threadIdx.x / THREADS_X * ROWS; }
__device__ inline int thread_left() { return threadIdx.x % THREADS_X * COLUMNS; }

// Fills `to` from a matrix, starting at (top, left), N elements at a time. Past the edge it
// reads the edge again, which needs no branch; those values reach no output that is stored.
template <int N, int Y, int X>
__device__ void stage(Real (&to)[Y][X], const Element* matrix, int height, int width, int top,
                      int left) {
  constexpr int PACKS_PER_ROW = X / N, PACKS = Y * PACKS_PER_ROW;
  constexpr int BATCHES = ceil_div(PACKS, THREADS * LOADS_IN_FLIGHT);
  constexpr int BATCH = ceil_div(PACKS, THREADS * BATCHES);
#pragma unroll 1
  for (int batch = 0; batch < BATCHES; ++batch) {
    const unsigned first = batch * BATCH * THREADS + threadIdx.x;
    Pack<Element, N> packs[BATCH];
#pragma unroll
    for (int p = 0; p < BATCH; ++p) {
      const unsigned i = min(first + p * THREADS, PACKS - 1u);
      const int row = min(top + int(i / PACKS_PER_ROW), height - 1);
      const int column = min(left + int(i % PACKS_PER_ROW) * N, width - N);
      packs[p] = load<N>(matrix + Index(row) * width + column);
    }
#pragma unroll
    for (int p = 0; p < BATCH; ++p) {
      const unsigned i = first + p * THREADS;
      if (i < PACKS) store(&to[0][0] + i * N, convert<Real>(packs[p]));
    }
  }
}

// A window holds N consecutive values from shared memory in registers.
template <int N>
struct Window {
  Pack<Real, COLUMNS> packs[ceil_div(N, COLUMNS)];

  __device__ void read(const Real* from) {
#pragma unroll
    for (int p = 0; p < ceil_div(N, COLUMNS); ++p) packs[p] = load<COLUMNS>(from + p * COLUMNS);
  }

  __device__ Real operator[](int i) const { return packs[i / COLUMNS][i % COLUMNS]; }
};

// Applies the Y x X weights at (top, left) of the panel. Each row of pixels is read once, and then
// serves every output row that it lies under.
template <int Y, int X>
__device__ __forceinline__ void apply_chunk(Sums& sums, const Staged& staged, int top, int left) {
  Window<X> weights[Y];
#pragma unroll
  for (int y = 0; y < ROWS + Y - 1; ++y) {
    if (y < Y) weights[y].read(&staged.panel[top + y][left]);
    Window<COLUMNS + X - 1> pixels;
    pixels.read(&staged.patch[thread_top() + top + y][thread_left() + left]);
#pragma unroll
    for (int x = 0; x < X; ++x) {
#pragma unroll
      for (int row = 0; row < ROWS; ++row) {
        if (y - row < 0 || y - row >= Y) continue;
#pragma unroll
        for (int column = 0; column < COLUMNS; ++column) {
          sums[row][column] += weights[y - row][x] * pixels[column + x];
        }
      }
    }
  }
}

// Applies Y rows of a panel that is `width` weights wide.
template <int Y>
__device__ __forceinline__ void apply_band(Sums& sums, const Staged& staged, int top, int width) {
  int left = 0;
#pragma unroll 1
  for (; left + CHUNK_X <= width; left += CHUNK_X) apply_chunk<Y, CHUNK_X>(sums, staged, top, left);
  if constexpr (FILTER_X % CHUNK_X != 0) {
    if (left < width) apply_chunk<Y, FILTER_X % CHUNK_X>(sums, staged, top, left);
  }
}

__device__ __forceinline__ void apply_panel(Sums& sums, const Staged& staged, int height,
                                            int width) {
  int top = 0;
#pragma unroll 1
  for (; top + CHUNK_Y <= height; top += CHUNK_Y) apply_band<CHUNK_Y>(sums, staged, top, width);
  if constexpr (FILTER_Y % CHUNK_Y != 0) {
    if (top < height) apply_band<FILTER_Y % CHUNK_Y>(sums, staged, top, width);
  }
}

// The output's rows are seldom aligned for packs. Passing the sums through shared memory lets
// neighbouring threads write neighbouring elements instead.
__device__ __forceinline__ void write_tile(Element* out, int height, int width, const Sums& sums,
                                           Staged& staged) {
#pragma unroll
  for (int row = 0; row < ROWS; ++row) {
    store(&staged.patch[thread_top() + row][thread_left()], sums[row]);
  }
  __syncthreads();

  constexpr int ROWS_PER_PASS = THREADS / TILE_X;
  static_assert(THREADS % TILE_X == 0, "a pass must write whole rows of the tile");
  const int x = threadIdx.x % TILE_X, first_y = threadIdx.x / TILE_X;
  const int column = blockIdx.x * TILE_X + x, first_row = blockIdx.y * TILE_Y + first_y;
  if (column >= width) return;
  Element* to = out + Index(first_row) * width + column;
#pragma unroll
  for (int y = 0; y < TILE_Y; y += ROWS_PER_PASS, to += ROWS_PER_PASS * width) {
    const Element sum = Element(staged.patch[first_y + y][x]);
    if (y < height - first_row) *to = sum;
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    convolve(Element* out, const Element* image, const Element* filter, Index n) {
  __shared__ Staged staged;
  const int top = blockIdx.y * TILE_Y, left = blockIdx.x * TILE_X;

  Sums sums = {};
#pragma unroll 1
  for (int y = 0; y < FILTER_Y; y += PANEL_Y) {
#pragma unroll 1
    for (int x = 0; x < FILTER_X; x += PANEL_X) {
      stage<WIDTH>(staged.patch, image, n, n, top + y, left + x);
      stage<1>(staged.panel, filter, FILTER_Y, FILTER_X, y, x);
      __syncthreads();
      apply_panel(sums, staged, min(PANEL_Y, FILTER_Y - y), min(PANEL_X, FILTER_X - x));
      __syncthreads();
    }
  }
  write_tile(out, n - FILTER_Y + 1, n - FILTER_X + 1, sums, staged);
}
