// These are the tensor cores' instructions for float16 operands and float32 sums.
//
// A warp multiplies 16 rows of x by some rows of y, over 16 columns. Lane 4g + c has rows g and
// g + 8 of x, and gets their sums with rows 2c and 2c + 1 of every eight of y.

constexpr int WARPGROUP = 4;  // A warpgroup has this many warps.

// Tensor cores read shared memory in units of 8 rows by 8 columns. A lane's pair is at its number.
using CoreMatrix = unsigned[WARP];

// These are a lane's four of the 16 columns of a row, as pairs of float16.
using Pairs = unsigned[2];

// Threads meet at numbered barriers. __syncthreads has 0, and warpgroups' turns have 1 to 3.
constexpr int BLOCK_BARRIER = 4, FIRST_WARPGROUP_BARRIER = 5;
constexpr int TWO_WARPGROUPS = 2 * WARPGROUP * WARP;

template <int THREADS>
__device__ void sync_threads(int barrier) {
  asm volatile("bar.sync %0, %1;" : : "r"(barrier), "n"(THREADS) : "memory");
}

template <int THREADS>
__device__ void arrive_at(int barrier) {
  asm volatile("bar.arrive %0, %1;" : : "r"(barrier), "n"(THREADS));
}

__device__ inline void sync_warpgroup() {
  sync_threads<WARPGROUP * WARP>(FIRST_WARPGROUP_BARRIER + threadIdx.x / (WARPGROUP * WARP));
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL  // A warpgroup multiplies as one, straight from shared memory.

// A warpgroup that only feeds the others gives up most of its registers, and they take them.
template <int KEPT>
__device__ void give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" : : "n"(KEPT));
}

template <int TOTAL>
__device__ void take_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" : : "n"(TOTAL));
}

// Warpgroups 1 to COUNT take turns, so that one multiplies while the others do the rest of their
// work. Each waits at the barrier of its own number.
template <int COUNT>
struct Turns {
  const int own = warp_in_block() / WARPGROUP;

  __device__ Turns() {
    if (own == COUNT) pass();
  }
  __device__ void wait() const { sync_threads<TWO_WARPGROUPS>(own); }
  __device__ void pass() const { arrive_at<TWO_WARPGROUPS>(own % COUNT + 1); }
};

// A descriptor says where 16 columns of an operand lie in shared memory.
struct Descriptor {
  unsigned start, stride;
};

// Describes two core matrices of each eight rows, from `column` on. All is in units of 16 bytes.
template <int EIGHTS, int COLUMNS>
__device__ Descriptor describe(const CoreMatrix (&matrices)[EIGHTS][COLUMNS], int column,
                               int first_eight = 0) {
  constexpr unsigned NEXT = sizeof(CoreMatrix) / 16;
  const unsigned start = shared_address(matrices) / 16 + (first_eight * COLUMNS + column) * NEXT;
  return {start + (NEXT << 16), COLUMNS * NEXT};
}

// Products run in the background. A group of them is begun, started one by one, and ended.
__device__ inline void begin_products() {
  asm volatile("wgmma.fence.sync.aligned;" : : : "memory");
}

__device__ inline void end_products() { asm volatile("wgmma.commit_group.sync.aligned;"); }

// Waits for all of the warpgroup's groups of products but the latest UNFINISHED.
template <int UNFINISHED = 0>
__device__ void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" : : "n"(UNFINISHED) : "memory");
}

// Keeps the compiler from moving any use of the sums across this point.
template <int COUNT>
__device__ void hold(float (&sums)[COUNT]) {
#pragma unroll
  for (float& sum : sums) asm volatile("" : "+f"(sum));
}

#define FOUR(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SIXTEEN(i) FOUR(i), FOUR(i + 4), FOUR(i + 8), FOUR(i + 12)

// Multiplies x in registers by 64 rows of y. The product is added to `sums`, or replaces them.
__device__ inline void start_product(float (&sums)[32], const Pairs& upper_x, const Pairs& lower_x,
                                     Descriptor y, bool adds) {
  asm volatile(
      "{ .reg .pred adds; setp.ne.b32 adds, %38, 0;"
      "  .reg .b64 y; mov.b64 y, {%36, %37};"
      "  wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16"
      "  { %0,  %1,  %2,  %3,  %4,  %5,  %6,  %7,  %8,  %9, %10, %11, %12, %13, %14, %15,"
      "   %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31},"
      "  {%32, %33, %34, %35}, y, adds, 1, 1, 0; }"
      : SIXTEEN(0), SIXTEEN(16)
      : "r"(upper_x[0]), "r"(lower_x[0]), "r"(upper_x[1]), "r"(lower_x[1]), "r"(y.start),
        "r"(y.stride), "r"(int(adds)));
}

// Multiplies x in shared memory by 192 rows of y.
__device__ inline void start_product(float (&sums)[96], Descriptor x, Descriptor y, bool adds) {
  asm volatile(
      "{ .reg .pred adds; setp.ne.b32 adds, %100, 0;"
      "  .reg .b64 x, y; mov.b64 x, {%96, %97}; mov.b64 y, {%98, %99};"
      "  wgmma.mma_async.sync.aligned.m64n192k16.f32.f16.f16"
      "  { %0,  %1,  %2,  %3,  %4,  %5,  %6,  %7,  %8,  %9, %10, %11, %12, %13, %14, %15,"
      "   %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31,"
      "   %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47,"
      "   %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63,"
      "   %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79,"
      "   %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95},"
      "  x, y, adds, 1, 1, 0, 0; }"
      : SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48), SIXTEEN(64), SIXTEEN(80)
      : "r"(x.start), "r"(x.stride), "r"(y.start), "r"(y.stride), "r"(int(adds)));
}

#else  // Each warp multiplies by itself, from registers, and keeps the registers that it has.

template <int KEPT> __device__ void give_up_registers() {}
template <int TOTAL> __device__ void take_registers() {}
template <int COUNT> struct Turns {};

#endif

// Loads a lane's share of two core matrices that follow each other in shared memory.
__device__ inline void load_pairs(Pairs& pairs, const CoreMatrix* two) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
               : "=r"(pairs[0]), "=r"(pairs[1]) : "r"(shared_address(two) + lane() % 16 * 16)
               : "memory");
}

// Adds the product with eight rows of y to four sums.
__device__ inline void add_product(float* sums, const Pairs& upper_x, const Pairs& lower_x,
                                   const Pairs& y) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(upper_x[0]), "r"(lower_x[0]), "r"(upper_x[1]), "r"(lower_x[1]), "r"(y[0]), "r"(y[1]));
}
