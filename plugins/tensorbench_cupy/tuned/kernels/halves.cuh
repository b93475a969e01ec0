// Splits a tile of float32 into two float16 halves: value * scale = high + low / LOW_SCALE.
//
// float16 has few exponents, so each warp's rows have a scale of their own: the power of two that
// brings its largest magnitude just below 2^15. The halves keep 22 bits of any value from 2^-14 up.

constexpr float LOW_SCALE = 0x1p11f;
constexpr int INFINITY_BITS = 0x7F800000;

// A warp splits 16 rows by 64 columns. A lane has two rows, and four of every group of 16 columns.
constexpr int GROUPS = 4;
using Values = Pack<Pack<Pack<float, 4>, GROUPS>, 2>;

// These are the halves of four consecutive values of a row, as pairs of float16.
struct Halves {
  unsigned high[2], low[2];
};

// This is one lane's share of a tile, once it is split.
struct SplitValues {
  Halves halves[2][GROUPS];
  float inverse_scale;  // It is infinite if the halves do not hold every value to full precision.
};

__device__ inline float power_of_two(int n) { return __int_as_float((n + 127) << 23); }

// Returns a * b + c. Unlike the operators as CuPy compiles them, it keeps subnormal values.
__device__ inline float multiply_add(float a, float b, float c) {
  asm("fma.rn.f32 %0, %1, %2, %0;" : "+f"(c) : "f"(a), "f"(b));
  return c;
}

__device__ inline unsigned round_pair(float first, float second) {
  unsigned pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

__device__ inline Halves split(Pack<float, 4> values, float scale) {
  Halves halves;
#pragma unroll
  for (int pair = 0; pair < 2; ++pair) {
    const float first = values[2 * pair] * scale, second = values[2 * pair + 1] * scale;
    halves.high[pair] = round_pair(first, second);
    Half high[2];
    memcpy(high, &halves.high[pair], sizeof high);
    halves.low[pair] = round_pair((first - float(high[0])) * LOW_SCALE,
                                  (second - float(high[1])) * LOW_SCALE);
  }
  return halves;
}

__device__ inline SplitValues split(const Values& values) {
  // As integers, magnitudes keep their order, and NaN is above infinity.
  int largest = 0;
  unsigned smallest = ~0u;
#pragma unroll
  for (int i = 0; i < 2 * GROUPS * 4; ++i) {
    // Taking away the least subnormal makes a zero negative, and so neither largest nor smallest.
    int magnitude;
    asm("{ .reg .f32 absolute; abs.f32 absolute, %1; sub.rn.f32 %0, absolute, 0f00000001; }"
        : "=r"(magnitude) : "f"(values[i % 2][i / 8][i / 2 % 4]));
    largest = max(largest, magnitude), smallest = min(smallest, unsigned(magnitude));
  }
  largest = __reduce_max_sync(~0u, largest), smallest = __reduce_min_sync(~0u, smallest);

  // The limit keeps the product of two inverse scales from vanishing.
  const int exponent = max((largest >> 23) - 127, -60) - 14;
  const unsigned least_that_fits = __float_as_uint(power_of_two(exponent - 14));
  const bool fit = largest < INFINITY_BITS && smallest >= least_that_fits;

  SplitValues result;
  result.inverse_scale = fit ? power_of_two(exponent) : __int_as_float(INFINITY_BITS);
#pragma unroll
  for (int i = 0; i < 2 * GROUPS; ++i) {
    result.halves[i % 2][i / 2] = split(values[i % 2][i / 2], power_of_two(-exponent));
  }
  return result;
}
