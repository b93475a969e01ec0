// This file adds up the steps of a split product, and stores the sums.

// These undo the scales of the products of a warp's rows of x with ROWS rows of y.
template <int ROWS>
struct InverseScales {
  float values[ROWS / WARP_ROWS];

  __device__ InverseScales(float of_x, const HighHalves<ROWS>& y) {
#pragma unroll
    for (int i = 0; i < ROWS / WARP_ROWS; ++i) {
      values[i] = multiply_add(of_x, y.inverse_scales[i], 0);
    }
  }

  // This is false if an operand does not fit in its halves, or the scales do not fit in float32.
  __device__ bool are_finite() const {
    int largest = 0;
#pragma unroll
    for (const float value : values) largest = max(largest, __float_as_int(value));
    return largest < INFINITY_BITS;
  }
};

// These are a lane's sums of a warp's rows of x with Y_ROWS rows of y, in the tensor cores' order.
struct Sums {
  static constexpr int COUNT = Y_ROWS / 2;
  float values[COUNT] = {};

  __device__ static int row(int i) { return lane_row(i / 2 % 2); }
  __device__ static int column(int i) { return i / 4 * 8 + lane() % 4 * 2 + i % 2; }

  // Adds one step's products to the sums from `first` on.
  // Tensor cores round toward zero, which is why the steps are not added up in them.
  template <int ROWS>
  __device__ void add_scaled(const float (&products)[ROWS / 2], const InverseScales<ROWS>& scales,
                             int first = 0) {
#pragma unroll
    for (int i = 0; i < ROWS / 2; ++i) {
      values[first + i] = multiply_add(products[i], scales.values[i / 8], values[first + i]);
    }
  }

  // Adds one step in plain float32, for operands that do not fit in their halves.
  template <int ROWS>
  __device__ void add_plain(const float* x, const float* y, int top, int left, int step,
                            int first = 0) {
#pragma unroll 1
    for (int k = step * TILE; k < min((step + 1) * TILE, K); ++k) {
#pragma unroll
      for (int i = first; i < first + ROWS / 2; ++i) {
        const int m = min(top + row(i), M - 1), n = min(left + column(i), N - 1);
        values[i] = multiply_add(x[X::at(m, k)], y[Y::at(n, k)], values[i]);
      }
    }
  }

  // Returns the lane's sums in the `eight`th eight columns.
  __device__ Pack<float, 4> four(int eight) const {
    return {values[4 * eight], values[4 * eight + 1], values[4 * eight + 2], values[4 * eight + 3]};
  }
};

// Stores a lane's four sums in the eight columns from `left` on, straight from registers.
__device__ inline void store_four(const Pack<float, 4>& four, float* out, int top, int left) {
  constexpr int WIDTH = Out::ROW_MAJOR && Out::WIDTH > 1 ? 2 : 1;
#pragma unroll
  for (int i = 0; i < 4; i += WIDTH) {
    const int m = top + Sums::row(i), n = left + Sums::column(i);
    if (m < M && n < N) store_whole(out + Out::at(m, n), load<WIDTH>(&four[i]));
  }
}
