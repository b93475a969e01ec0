// A tile is a warp's copy, in shared memory, of 16 rows by 64 columns of a float32 matrix.
//
// In registers, a lane holds two neighbouring rows and, of every 16 columns, four neighbours. That
// is the tensor cores' layout with the rows and columns renumbered, which changes no sum.

constexpr int TILE_ROWS = 16, TILE_COLUMNS = 64, TILE_GAP = 8;
constexpr int GROUP_COLUMNS = 16, GROUPS = TILE_COLUMNS / GROUP_COLUMNS;

struct alignas(PACK_BYTES) TileMemory {
  float elements[TILE_ROWS * (TILE_COLUMNS + TILE_GAP)];
};

using Values = Pack<Pack<Pack<float, 4>, GROUPS>, 2>;

__device__ inline unsigned lane_row() { return lane() / 4 * 2; }
__device__ inline unsigned lane_column() { return lane() % 4 * 4; }

template <class Source>
struct Tile {
  using Own = Matrix<TILE_ROWS, TILE_COLUMNS, Source::ROW_MAJOR>;
  static constexpr int WIDTH = Source::WIDTH;
  TileMemory& memory;

  // What lies outside the matrix reads as zero.
  __device__ void start_copy_from(const float* matrix, int top, int left) const {
    for_each_access(matrix, top, left, copy_async<WIDTH * sizeof(float)>);
  }

  __device__ void copy_to(float* matrix, int top, int left) const {
    for_each_access(matrix, top, left, [](const float* shared, float* global, bool exists) {
      if (exists) store_whole(global, load<WIDTH>(shared));
    });
  }

  __device__ Values read() const {
    Values values;
    const float* own = memory.elements + offset(lane_row(), lane_column());
#pragma unroll
    for (int group = 0; group < GROUPS; ++group) {
      const int column = group * GROUP_COLUMNS;
      if constexpr (Source::ROW_MAJOR) {
        values[0][group] = load<4>(own + offset(0, column));
        values[1][group] = load<4>(own + offset(1, column));
      } else {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const auto pair = load<2>(own + offset(0, column + i));
          values[0][group][i] = pair[0], values[1][group][i] = pair[1];
        }
      }
    }
    return values;
  }

  __device__ void write(const Values& values) const {
    float* own = memory.elements + offset(lane_row(), lane_column());
#pragma unroll
    for (int group = 0; group < GROUPS; ++group) {
      const int column = group * GROUP_COLUMNS;
      if constexpr (Source::ROW_MAJOR) {
        store(own + offset(0, column), values[0][group]);
        store(own + offset(1, column), values[1][group]);
      } else {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const Pack<float, 2> pair{values[0][group][i], values[1][group][i]};
          store(own + offset(0, column + i), pair);
        }
      }
    }
  }

 private:
  // The tile keeps the matrix's order. A gap after every 64 puts the lanes on different banks.
  __device__ static constexpr unsigned offset(unsigned row, unsigned column) {
    const unsigned index = Own::at(row, column);
    return index + index / 64 * TILE_GAP;
  }

  __device__ static constexpr int2 position(unsigned index) {
    const int major = index / Own::LEADING, minor = index % Own::LEADING;
    return Source::ROW_MAJOR ? int2{major, minor} : int2{minor, major};
  }

  // Neighbouring lanes touch neighbours in memory. Each access is a constant away from the first.
  template <class T, class Access>
  __device__ void for_each_access(T* matrix, int top, int left, Access access) const {
    const auto [own_row, own_column] = position(lane() * WIDTH);
    float* shared = memory.elements + offset(own_row, own_column);
    T* global = matrix + Source::at(top + own_row, left + own_column);
    const int rows = Source::ROWS - top - own_row, columns = Source::COLUMNS - left - own_column;
#pragma unroll
    for (int index = 0; index < Own::SIZE; index += WARP * WIDTH) {
      const auto [row, column] = position(index);
      access(shared + offset(row, column), global + Source::at(row, column),
             row < rows && column < columns);
    }
  }
};
