// A tile is a copy, in shared memory, of 64 rows by 64 columns of a float32 matrix.
//
// It keeps the matrix's order: its lines are the rows or the columns, whichever are contiguous.
// Every line lies as far from a pack boundary as it does in the matrix. So whole packs are copied,
// however the matrix is aligned, and the few elements that come along are never read.

constexpr int TILE = 64;
constexpr int WARP_ROWS = TILE / WARPGROUP;

__device__ inline unsigned lane_row(int row) { return lane() / 4 + row * 8; }

template <class Source>
struct alignas(PACK_BYTES) Tile {
  // A warpgroup starts to copy the tile at (top, left). What lies outside the matrix reads as 0.
  __device__ void start_copy_from(const float* matrix, int top, int left) {
    const int rows = Source::ROWS - top, columns = Source::COLUMNS - left;
    const int lines = min(Source::ROW_MAJOR ? rows : columns, TILE);
    const int room = Source::ROW_MAJOR ? columns : rows;
    const float* corner = matrix + Source::at(top, left);

    // This is where a pack starts in its line. The first one may start before the line does.
    const auto position = [&](unsigned line, unsigned pack) -> int {
      return pack * PACK - (shift(matrix) + line * Source::LEADING) % PACK;
    };
    float* const shifted = elements + shift(matrix);
    const auto to = [&](unsigned line, int at) { return shifted + offset(line) + at; };
    const auto from = [&](int line, int at) { return corner + Index(line) * Source::LEADING + at; };
    const auto copy_what_exists = [&](int line, int pack) {
      const int at = position(line, pack), count = line < lines ? min(max(room - at, 0), PACK) : 0;
      copy_pack_async(to(line, at), from(line, at), count * sizeof(float));
    };

    const unsigned thread = threadIdx.x % (WARPGROUP * WARP);
    const unsigned first_line = thread / LINE_PACKS, pack = thread % LINE_PACKS;
    // A line that starts inside a pack ends inside one more.
    const bool copies_an_end = Source::WIDTH < PACK && thread < TILE;
    if (lines == TILE && room >= TILE + PACK) {
      const int at = position(first_line, pack), end = position(thread, LINE_PACKS);
#pragma unroll
      for (int i = 0; i < TILE / 8; ++i) {
        copy_pack_async(to(first_line, at) + i * EIGHT_LINES,
                        from(first_line, at) + Index(8 * i) * Source::LEADING);
      }
      if (copies_an_end) copy_pack_async(to(thread, end), from(thread, end));
    } else {
#pragma unroll 2
      for (int line = first_line; line < TILE; line += 8) copy_what_exists(line, pack);
      if (copies_an_end) copy_what_exists(thread, LINE_PACKS);
    }
  }

  // Returns the share of the `warp`th warp of a warpgroup. Of every 32 columns, a lane has eight
  // neighbours. That is the tensor cores' layout with the columns renumbered, which changes no sum.
  __device__ Values read(const float* matrix, int warp) const {
    Values values;
    constexpr int WIDTH = Source::ROW_MAJOR ? Source::WIDTH : 1;
    const unsigned first = at(warp * WARP_ROWS + lane_row(0), lane() % 4 * 8);
    const float* own = elements + shift(matrix) + first;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
#pragma unroll
      for (int i = 0; i < GROUPS * 4; i += WIDTH) {
        const auto some = load<WIDTH>(own + at(row * 8, i / 8 * 32 + i % 8));
        store(&values[row][i / 4][i % 4], some);
      }
    }
    return values;
  }

 private:
  static constexpr int LINE_PACKS = TILE / PACK;
  static constexpr int PITCH = TILE + PACK + Source::LEADING % PACK;

  // This holds eight lines. It is 8 more than a multiple of 32, to spread a warp over all banks.
  static constexpr int EIGHT_LINES = 584;

  float elements[TILE / 8 * EIGHT_LINES];

  __device__ static constexpr unsigned offset(unsigned line) {
    return line / 8 * EIGHT_LINES + line % 8 * PITCH;
  }

  __device__ static constexpr unsigned at(unsigned row, unsigned column) {
    return Source::ROW_MAJOR ? offset(row) + column : offset(column) + row;
  }

  // Tiles start at multiples of a pack both ways, so their corners are aligned as the matrix's is.
  __device__ static unsigned shift(const float* matrix) {
    return Source::SIZE % PACK ? misalignment(matrix) : 0;
  }
};

// This has room for a tile of either operand.
union AnyTile {
  Tile<X> x;
  Tile<Y> y;
};
