// This file shares a matrix's row among ROW_THREADS threads, which are a warp or a whole block.
//
// Each thread holds PACKS packs of WIDTH elements in registers, which together make a chunk. A row
// of one chunk is read once. A longer one is read again at each pass. WIDTH divides COLUMNS.

#include "element.cuh"
#include "warp.cuh"

constexpr int THREADS = ROW_THREADS * ROWS_PER_BLOCK;
constexpr int CHUNK = ROW_THREADS * PACKS * WIDTH;
static_assert(ROW_THREADS == WARP || ROWS_PER_BLOCK == 1, "a barrier is for the whole block");

using Values = Pack<Real, WIDTH>;

__device__ inline Values read(const Element* from) { return convert<Real>(load<WIDTH>(from)); }
__device__ inline void write(Element* to, const Values& x) { store(to, convert<Element>(x)); }

template <class Function, class... Arguments>
__device__ __forceinline__ Values apply(Function f, const Arguments&... arguments) {
  Values results;
#pragma unroll
  for (int i = 0; i < WIDTH; ++i) results[i] = f(arguments[i]...);
  return results;
}

__device__ inline Index row_index() {
  return Index(blockIdx.x) * ROWS_PER_BLOCK + threadIdx.x / ROW_THREADS;
}

// Combines the values of a row's threads, and gives each of them the result. Combining a value with
// `nothing` must leave it unchanged.
template <class Combine>
__device__ Real over_row(Real value, Real nothing, Combine combine) {
  value = over_warp(value, combine);
  if constexpr (ROW_THREADS > WARP) {
    __shared__ Real of_warps[WARP];
    if (lane() == 0) of_warps[threadIdx.x / WARP] = value;
    __syncthreads();
    value = over_warp(lane() < ROW_THREADS / WARP ? of_warps[lane()] : nothing, combine);
    __syncthreads();
  }
  return value;
}

__device__ inline Real row_sum(Real value) {
  return over_row(value, 0, [](Real a, Real b) { return a + b; });
}

// `values_at(column)` gives the pack that starts there. `length` is at most CHUNKS chunks.
template <int CHUNKS, class ValuesAt>
struct Row {
  ValuesAt values_at;
  int length;
  Values packs[PACKS];

  __device__ __forceinline__ Row(ValuesAt values_at, int length)
      : values_at(values_at), length(length) {
    if constexpr (CHUNKS == 1) fetch(0);
  }

  // Calls `visit(column, values)` with each of this thread's packs.
  template <class Visit>
  __device__ __forceinline__ void for_packs(Visit visit) {
#pragma unroll 1
    for (int chunk = 0; chunk < CHUNKS; ++chunk) {
      if constexpr (CHUNKS > 1) fetch(chunk);
#pragma unroll
      for (int p = 0; p < PACKS; ++p) {
        if (column(chunk, p) < length) visit(column(chunk, p), packs[p]);
      }
    }
  }

  template <class Visit>
  __device__ __forceinline__ void for_elements(Visit visit) {
    for_packs([&](int, const Values& values) {
#pragma unroll
      for (int i = 0; i < WIDTH; ++i) visit(values[i]);
    });
  }

  // Sets each element of `out` to `result` of this row's element, and of the other rows'.
  template <class Result, class... Others>
  __device__ __forceinline__ void transform(Element* out, Result result, Others... others) {
    for_packs([&](int column, const Values& values) {
      write(out + column, apply(result, values, read(others + column)...));
    });
  }

 private:
  __device__ static int column(int chunk, int p) {
    return chunk * CHUNK + (p * ROW_THREADS + threadIdx.x % ROW_THREADS) * WIDTH;
  }

  // Past the end, read the end again. With no branches, the loads are in flight together.
  __device__ __forceinline__ void fetch(int chunk) {
#pragma unroll
    for (int p = 0; p < PACKS; ++p) packs[p] = values_at(min(column(chunk, p), length - WIDTH));
  }
};

template <int CHUNKS, class ValuesAt>
__device__ __forceinline__ Row<CHUNKS, ValuesAt> make_row(ValuesAt values_at, int length) {
  return {values_at, length};
}
