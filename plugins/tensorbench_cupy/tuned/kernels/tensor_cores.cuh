// This file computes the three float16 products of two split operands. Each warp multiplies 16 rows
// of x by 64 rows of y.

constexpr int WARPGROUP = 4;  // A warpgroup has this many warps.
constexpr int EIGHTS = 8;  // The 64 rows of y make this many groups of eight.

// Tensor cores read shared memory in units of 8 rows by 8 columns of float16.
using CoreMatrix = unsigned[WARP];

struct HalvesOfY {
  struct {
    CoreMatrix high[2], low[2];
  } at[EIGHTS][GROUPS];
};

// From each group of eight rows of y, a lane has the products of two with its own two rows of x.
struct Products {
  float high[EIGHTS * 4];         // high * high
  float corrections[EIGHTS * 4];  // high * low + low * high
};

using Pairs = unsigned[2];

#ifdef __CUDA_ARCH_FEAT_SM90_ALL  // A warpgroup multiplies as one, straight from shared memory.

// Warpgroups 1 and 2 take turns, so that one splits or adds while the other multiplies.
// Each waits at the barrier of its own number.
__device__ inline int warpgroup() { return __shfl_sync(~0u, threadIdx.x / (WARPGROUP * WARP), 0); }
__device__ inline void wait_for_turn() { asm volatile("bar.sync %0, 256;" : : "r"(warpgroup())); }
__device__ inline void pass_turn() { asm volatile("bar.arrive %0, 256;" : : "r"(3 - warpgroup())); }

// Warpgroup 0 only feeds them, so it gives up most of its registers to them.
__device__ inline void begin_feeding() { asm volatile("setmaxnreg.dec.sync.aligned.u32 24;"); }

__device__ inline void begin_multiplying() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 240;");
  if (warpgroup() == 2) pass_turn();
}

#define FOUR(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SIXTEEN(i) FOUR(i), FOUR(i + 4), FOUR(i + 8), FOUR(i + 12)

// `y` is an address in units of 16 bytes. The product is added to `sums`, or replaces them.
__device__ inline void start_product(float (&sums)[32], const Pairs& even_x, const Pairs& odd_x,
                                     unsigned y, bool adds) {
  constexpr unsigned ALONG_K = sizeof(CoreMatrix) / 16, ACROSS = sizeof(HalvesOfY) / EIGHTS / 16;
  asm volatile(
      "{ .reg .pred adds; setp.ne.b32 adds, %38, 0;"
      "  .reg .b64 descriptor; mov.b64 descriptor, {%36, %37};"
      "  wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16"
      "  { %0,  %1,  %2,  %3,  %4,  %5,  %6,  %7,  %8,  %9, %10, %11, %12, %13, %14, %15,"
      "   %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31},"
      "  {%32, %33, %34, %35}, descriptor, adds, 1, 1, 0; }"
      : SIXTEEN(0), SIXTEEN(16)
      : "r"(even_x[0]), "r"(odd_x[0]), "r"(even_x[1]), "r"(odd_x[1]), "r"(y + (ALONG_K << 16)),
        "r"(ACROSS), "r"(int(adds)));
}

// Keeps the compiler from reading the sums any sooner.
__device__ inline void hold(float (&sums)[32]) { asm volatile("" : SIXTEEN(0), SIXTEEN(16)); }

__device__ inline void multiply(Products& products, const SplitValues& x, const HalvesOfY& y) {
  constexpr unsigned GROUP = sizeof y.at[0][0] / 16;
  const unsigned first = shared_address(&y) / 16;
  wait_for_turn();
  asm volatile("wgmma.fence.sync.aligned;");
#pragma unroll
  for (int group = 0; group < GROUPS; ++group) {
    const Halves &even = x.halves[0][group], &odd = x.halves[1][group];
    const unsigned y_high = first + group * GROUP, y_low = y_high + GROUP / 2;
    start_product(products.high, even.high, odd.high, y_high, group > 0);
    start_product(products.corrections, even.high, odd.high, y_low, group > 0);
    start_product(products.corrections, even.low, odd.low, y_high, true);
  }
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" : : : "memory");
  pass_turn();
  hold(products.high), hold(products.corrections);
}

#else  // Each warp multiplies by itself, from registers.

__device__ inline void begin_feeding() {}
__device__ inline void begin_multiplying() {}

__device__ inline void add_product(float* sums, const Pairs& even_x, const Pairs& odd_x,
                                   const Pairs& y) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(even_x[0]), "r"(odd_x[0]), "r"(even_x[1]), "r"(odd_x[1]), "r"(y[0]), "r"(y[1]));
}

__device__ inline void multiply(Products& products, const SplitValues& x, const HalvesOfY& y) {
  products = {};
#pragma unroll
  for (int group = 0; group < GROUPS; ++group) {
    const Halves &even = x.halves[0][group], &odd = x.halves[1][group];
#pragma unroll
    for (int eight = 0; eight < EIGHTS; ++eight) {
      Halves of_y;
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(of_y.high[0]), "=r"(of_y.high[1]), "=r"(of_y.low[0]), "=r"(of_y.low[1])
                   : "r"(shared_address(&y.at[eight][group]) + 16 * lane()));
      add_product(&products.corrections[4 * eight], even.high, odd.high, of_y.low);
      add_product(&products.high[4 * eight], even.high, odd.high, of_y.high);
      add_product(&products.corrections[4 * eight], even.low, odd.low, of_y.high);
    }
  }
}

#endif
