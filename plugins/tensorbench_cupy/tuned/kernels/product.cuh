// This file describes the operands of a product: out[m][n] is the sum over k of x[m][k] * y[n][k].
// Each is a batch of dense matrices, which may be row-major or column-major.

#include "element.cuh"

template <int ROW_COUNT, int COLUMN_COUNT, bool IS_ROW_MAJOR>
struct Matrix {
  static constexpr int ROWS = ROW_COUNT, COLUMNS = COLUMN_COUNT;
  static constexpr bool ROW_MAJOR = IS_ROW_MAJOR;
  static constexpr Index SIZE = Index(ROWS) * COLUMNS;

  // WIDTH is the number of elements in the widest access that is aligned all over the matrix.
  static constexpr int LEADING = ROW_MAJOR ? COLUMNS : ROWS;
  static constexpr int WIDTH = LEADING % PACK ? LEADING & -LEADING : PACK;

  __device__ static constexpr Index at(Index row, Index column) {
    return ROW_MAJOR ? row * COLUMNS + column : column * ROWS + row;
  }

  // Loads COUNT consecutive elements of a row, from a column that is a multiple of COUNT.
  template <int COUNT>
  __device__ static Pack<Element, COUNT> along_row(const Element* matrix, int row, int column) {
    Pack<Element, COUNT> pack;
    if constexpr (ROW_MAJOR && WIDTH % COUNT == 0) {
      pack = load<COUNT>(matrix + at(row, column));
    } else {
#pragma unroll
      for (int i = 0; i < COUNT; ++i) pack[i] = matrix[at(row, column + i)];
    }
    return pack;
  }
};

using X = Matrix<M, K, X_ROW_MAJOR>;
using Y = Matrix<N, K, Y_ROW_MAJOR>;
using Out = Matrix<M, N, OUT_ROW_MAJOR>;
