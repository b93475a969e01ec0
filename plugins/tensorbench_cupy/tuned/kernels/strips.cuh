// This file multiplies on tensor cores in a way that lets one product feed the next.
//
// A strip is a warp's 16 rows. A lane holds two neighbouring rows and, of every 16 columns, four
// neighbours. That is the tensor cores' layout with the rows and columns renumbered. A product
// comes out in it too, so it can be split and multiplied again without leaving its registers.
//
// Each value is scaled and split into HALVES float16 values. Two make a float32, in three products.
// One holds a 16-bit value exactly, or a float32 to the precision of TF32.

constexpr int STRIP_ROWS = 16, GROUP_COLUMNS = 16;
constexpr int TILE_ROWS = WARPGROUP * STRIP_ROWS, TILE_GROUPS = TILE_ROWS / GROUP_COLUMNS;
constexpr int ROW_LANES = 4;  // This many neighbouring lanes share a row.

__device__ inline int lane_row() { return lane() / ROW_LANES * 2; }
__device__ inline int lane_column(int group) {
  return group * GROUP_COLUMNS + lane() % ROW_LANES * 4;
}

template <int GROUPS>
struct Strip {
  Pack<float, 4> at[2][GROUPS];

  // Calls `visit(value, column)` on each value that the lane holds of one of its rows.
  template <class Visit>
  __device__ void for_row(int row, Visit visit) {
#pragma unroll
    for (int i = 0; i < GROUPS * 4; ++i) visit(at[row][i / 4][i % 4], lane_column(i / 4) + i % 4);
  }
};

// Each value is (high + low / 2^LOW_BITS) * inverse_scales[row]. Raising the low halves keeps the
// precision of a row's small values, and costs a little in each product.
template <int GROUPS, int LOW_BITS = 0>
struct SplitStrip {
  Halves at[2][GROUPS];
  Pack<float, 2> inverse_scales;

  SplitStrip() = default;

  // The magnitudes of each row must be below 2^(exponents[row] + 1).
  __device__ SplitStrip(const Strip<GROUPS>& strip, const int (&exponents)[2]) {
#pragma unroll
    for (int row = 0; row < 2; ++row) split_row(strip, row, exponents[row]);
  }

  __device__ explicit SplitStrip(Strip<GROUPS> strip) {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float largest = 0x1p-100f;  // This keeps the scale and its inverse within float32.
      strip.for_row(row, [&](float value, int) { largest = fmaxf(largest, fabsf(value)); });
      split_row(strip, row, (__float_as_int(max_of_neighbours<ROW_LANES>(largest)) >> 23) - 127);
    }
  }

 private:
  __device__ void split_row(const Strip<GROUPS>& strip, int row, int exponent) {
    const float scale = power_of_two(14 - exponent);
    inverse_scales[row] = power_of_two(exponent - 14);
#pragma unroll
    for (int i = 0; i < GROUPS * 2; ++i) {
      const int group = i / 2, pair = i % 2;
      const float first = strip.at[row][group][2 * pair] * scale;
      const float second = strip.at[row][group][2 * pair + 1] * scale;
      unsigned& high = at[row][group].high[pair];
      if constexpr (HALVES == 1) {
        high = round_pair(first, second);
      } else {
        // An infinity ends up in the low half alone, so that it is in only one of the products.
        asm("cvt.rn.satfinite.f16x2.f32 %0, %1, %2;" : "=r"(high) : "f"(second), "f"(first));
        Half rounded[2];
        memcpy(rounded, &high, sizeof rounded);
        at[row][group].low[pair] = round_pair((first - float(rounded[0])) * (1 << LOW_BITS),
                                              (second - float(rounded[1])) * (1 << LOW_BITS));
      }
    }
  }
};

// A tile is four split strips, as the tensor cores read them from shared memory. A strip is two
// groups of eight rows: the even ones, and then the odd ones.
template <int GROUPS, int LOW_BITS = 0>
struct alignas(128) SplitTile {
  CoreMatrix halves[HALVES][TILE_ROWS / 8][2 * GROUPS];
  float inverse_scales[TILE_ROWS];

  // Writes `values * factor` as one of the strips.
  __device__ void write(int strip, const Strip<GROUPS>& values, float factor = 1) {
    const SplitStrip<GROUPS, LOW_BITS> split(values);
#pragma unroll
    for (int row = 0; row < 2; ++row) {
#pragma unroll
      for (int i = 0; i < 2 * GROUPS; ++i) {
        const Halves& own = split.at[row][i / 2];
        halves[0][2 * strip + row][i][lane()] = own.high[i % 2];
        if constexpr (HALVES == 2) halves[1][2 * strip + row][i][lane()] = own.low[i % 2];
      }
      if (lane() % ROW_LANES == 0) {
        inverse_scales[strip * STRIP_ROWS + lane_row() + row] = split.inverse_scales[row] * factor;
      }
    }
  }
};

// These are a lane's pairs of one half of a strip, by row and group.
template <int GROUPS>
using HalfStrip = Pairs[2][GROUPS];

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

template <int GROUPS>
__device__ void multiply_halves(float (&sums)[32], const HalfStrip<GROUPS>& x,
                                const CoreMatrix (&y)[TILE_ROWS / 8][2 * GROUPS], bool adds) {
#pragma unroll
  for (int group = 0; group < GROUPS; ++group) {
    start_product(sums, x[0][group], x[1][group], describe(y, 2 * group), adds || group > 0);
  }
}

template <class Start>
__device__ void run_products(float (&sums)[32], Start start) {
  begin_products();
  start();
  end_products();
  wait_for_products();
  hold(sums);
}

#else

template <int GROUPS>
__device__ void multiply_halves(float (&sums)[32], const HalfStrip<GROUPS>& x,
                                const CoreMatrix (&y)[TILE_ROWS / 8][2 * GROUPS], bool adds) {
#pragma unroll
  for (float& sum : sums) sum = adds ? sum : 0;
#pragma unroll
  for (int i = 0; i < GROUPS * TILE_ROWS / 8; ++i) {
    const int group = i / (TILE_ROWS / 8), eight = i % (TILE_ROWS / 8);
    Pairs of_y;
    load_pairs(of_y, &y[eight][2 * group]);
    add_product(&sums[4 * eight], x[0][group], x[1][group], of_y);
  }
}

template <class Start>
__device__ void run_products(float (&)[32], Start start) {
  start();
}

#endif

// Returns a copy that the compiler cannot see through, because it multiplies by the grid's depth,
// which is 1. A strip that is multiplied again in a later turn of a loop needs one in each turn:
// the assemblers of CUDA 12.8 and 13.0 may take the registers that wgmma has read to be free.
template <int GROUPS>
__device__ SplitStrip<GROUPS> disposable_copy(SplitStrip<GROUPS> strip) {
#pragma unroll
  for (int i = 0; i < 2 * GROUPS * 2; ++i) {
    Halves& halves = strip.at[i / (GROUPS * 2)][i / 2 % GROUPS];
    halves.high[i % 2] *= gridDim.z;
    if constexpr (HALVES == 2) halves.low[i % 2] *= gridDim.z;
  }
  return strip;
}

// Divides a pair of float16 by 2^BITS.
template <int BITS>
__device__ unsigned lowered(unsigned pair) {
  constexpr unsigned FACTORS = ((15 - BITS) << 10) * 0x10001;
  if (BITS > 0) asm("mul.f16x2 %0, %0, %1;" : "+r"(pair) : "r"(FACTORS));
  return pair;
}

// Returns the products of the rows of x with those of y. The scales of x are left for the caller.
template <int GROUPS, int LOW_BITS>
__device__ Strip<TILE_GROUPS> multiply(const SplitStrip<GROUPS>& x,
                                       const SplitTile<GROUPS, LOW_BITS>& y) {
  HalfStrip<GROUPS> high, low, lowered_high;
#pragma unroll
  for (int i = 0; i < 2 * GROUPS * 2; ++i) {
    const int row = i / (GROUPS * 2), group = i / 2 % GROUPS, pair = i % 2;
    high[row][group][pair] = x.at[row][group].high[pair];
    if constexpr (HALVES == 2) {
      low[row][group][pair] = x.at[row][group].low[pair];
      lowered_high[row][group][pair] = lowered<LOW_BITS>(high[row][group][pair]);
    }
  }

  // Tensor cores round toward zero, which loses least if the small products come first.
  float sums[32];
  run_products(sums, [&] {
    if constexpr (HALVES == 2) {
      multiply_halves<GROUPS>(sums, lowered_high, y.halves[1], false);
      multiply_halves<GROUPS>(sums, low, y.halves[0], true);
    }
    multiply_halves<GROUPS>(sums, high, y.halves[0], HALVES == 2);
  });

  Strip<TILE_GROUPS> products;
#pragma unroll
  for (int group = 0; group < TILE_GROUPS; ++group) {
    const auto inverse_scales = load<4>(&y.inverse_scales[lane_column(group)]);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int row = i / 2 % 2, column = i % 2 * 2 + i / 4;
      products.at[row][group][column] = sums[8 * group + i] * inverse_scales[column];
    }
  }
  return products;
}
