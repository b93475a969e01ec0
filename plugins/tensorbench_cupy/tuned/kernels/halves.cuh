// Splits a tile of float32 into two float16 halves: value * scale = high + low / LOW_SCALE.
//
// float16 has few exponents, so each row of the tile has a scale of its own: the power of two that
// brings its largest magnitude just below 2^15. The halves keep 22 bits of any value from 2^-14 up.

constexpr float LOW_SCALE = 0x1p11f;

// These are the halves of four consecutive values of a row, as pairs of float16.
struct Halves {
  unsigned high[2], low[2];
};

// This is one lane's share of a tile, once it is split.
struct SplitValues {
  Halves halves[2][GROUPS];
  Pack<float, 2> inverse_scales;
  bool fit;  // This is true if the halves hold the whole tile to full precision.
};

__device__ inline float power_of_two(int n) { return __int_as_float((n + 127) << 23); }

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
  SplitValues result;
  bool fit = true;
#pragma unroll
  for (int row = 0; row < 2; ++row) {
    // As integers, magnitudes keep their order, and NaN is above infinity.
    int largest = 0;
    unsigned smallest = ~0u;
#pragma unroll
    for (int i = 0; i < GROUPS * 4; ++i) {
      // Only a zero turns negative here, and so it is neither the largest nor the smallest.
      const int magnitude = __float_as_int(fabsf(values[row][i / 4][i % 4]) - 0x1p-126f);
      largest = max(largest, magnitude), smallest = min(smallest, unsigned(magnitude));
    }
    // Four lanes share a row.
    largest = max(largest, __shfl_xor_sync(~0u, largest, 1));
    largest = max(largest, __shfl_xor_sync(~0u, largest, 2));

    // The limits keep a sum of scaled products within float32 while one of its scales is undone.
    const int exponent = min(max((largest >> 23) - 127, -60), 100) - 14;
    fit &= largest < __float_as_int(power_of_two(exponent + 15));
    fit &= smallest >= __float_as_uint(power_of_two(exponent - 14));
    result.inverse_scales[row] = power_of_two(exponent);
#pragma unroll
    for (int group = 0; group < GROUPS; ++group) {
      result.halves[row][group] = split(values[row][group], power_of_two(-exponent));
    }
  }
  result.fit = __all_sync(~0u, fit);
  return result;
}
