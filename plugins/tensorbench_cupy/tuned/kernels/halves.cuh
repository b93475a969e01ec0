// Splits float32 values into two float16 halves: value * scale = high + low / LOW_SCALE.
//
// float16 has few exponents, so each row has a scale of its own: the power of two that brings its
// largest magnitude just below 2^15. The halves then keep 22 bits of any value from 2^-14 up.

constexpr float LOW_SCALE = 0x1p11f;

__device__ inline float low_part(float scaled, Half high) {
  return (scaled - float(high)) * LOW_SCALE;
}

// The magnitudes in a row, as bits: integers order them as floats do, with NaN above infinity.
struct Magnitudes {
  unsigned largest = 0;
  unsigned below_smallest = ~0u;  // Taking one off sends a zero to the far end.

  __device__ void include(float value) {
    const unsigned magnitude = __float_as_uint(fabsf(value));
    largest = max(largest, magnitude);
    below_smallest = min(below_smallest, magnitude - 1);
  }

  // The limits keep a sum of scaled products within float32 while one of its scales is undone.
  __device__ int exponent() const { return min(max(int(largest >> 23) - 127, -48), 78) - 14; }

  __device__ float scale() const { return __uint_as_float(power_of_two(-exponent())); }
  __device__ float inverse_scale() const { return __uint_as_float(power_of_two(exponent())); }

  // Whether the halves hold every value to full precision.
  __device__ bool fit() const {
    return largest < power_of_two(exponent() + 15) &&
           below_smallest >= power_of_two(exponent() - 14) - 1;
  }

  __device__ static unsigned power_of_two(int exponent) { return unsigned(exponent + 127) << 23; }
};
