// A warp's sums leave through shared memory, from which Hopper's copy engine stores whole rows.
//
// Memory is written in sectors of 32 bytes, and one that is written in part must first be read.
// If the patches overlap by a sector, each can start and end its rows at a sector's boundary.

constexpr int SECTOR = 8, OVERLAP = Y_ROWS - Y_STRIDE;
static_assert(Out::ROW_MAJOR && (OVERLAP == 0 || OVERLAP == SECTOR));

// An outlet holds ROWS rows. Each lies as far from a pack boundary as it does in the output.
template <int ROWS>
struct alignas(PACK_BYTES) Outlet {
  __device__ float& at(const float* out, int row, int column) {
    return elements[(Out::SIZE % PACK ? misalignment(out) : 0) + row * PITCH + column];
  }

  // A warp waits for the last rows to be read before it puts others, and before it ends.
  __device__ void wait_for_room() {
    asm volatile("cp.async.bulk.wait_group.read 0;" : : : "memory");
    __syncwarp();
  }

  // Takes those of COUNT sums, from `first` on, that are in the ROWS rows from `first_row` on.
  template <int COUNT>
  __device__ void put(const Sums& sums, const float* out, int first, int first_row = 0) {
    constexpr int WIDTH = Out::WIDTH > 1 ? 2 : 1;
#pragma unroll
    for (int i = first; i < first + COUNT; i += WIDTH) {
      if (i / 2 % 2 * 8 / ROWS != first_row / ROWS) continue;
      Pack<float, WIDTH> some;
      memcpy(&some, &sums.values[i], sizeof some);
      store(&at(out, Sums::row(i) - first_row, Sums::column(i)), some);
    }
  }

  __device__ void send(float* out, int top, int left) {
    asm volatile("fence.proxy.async.shared::cta;" : : : "memory");
    __syncwarp();
    const int row = lane() / ROW_LANES;
    if (top + row < M) send_row(out + Out::at(top + row, left), &at(out, row, 0), left);
  }

 private:
  static constexpr int PITCH = Y_ROWS + 8 + N % PACK;  // The 8 spreads the rows over the banks.
  static constexpr int ROW_LANES = WARP / ROWS;

  float elements[ROWS * PITCH];

  // Copies the body of a row, from a sector's boundary on. Its two ends are stored one by one.
  __device__ static void send_row(float* to, const float* from, int left) {
    const int own = lane() % ROW_LANES;
    const int body = N % SECTOR ? -unsigned(Index(to)) / sizeof(float) % SECTOR : 0;
    const bool is_last = N - left <= Y_ROWS;
    const int begin = OVERLAP && left > 0 ? body : 0;
    const int end = is_last ? N - left : Y_STRIDE + (OVERLAP ? body : 0);
    const int tail = end - ((end - body) & (PACK - 1));
    if (own == 0 && tail > body) {
      asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;"
                   "cp.async.bulk.commit_group;"
                   : : "l"(to + body), "r"(shared_address(from + body)), "r"((tail - body) * 4)
                   : "memory");
    }
    if (N % SECTOR == 0 || (OVERLAP && left > 0 && !is_last)) return;
#pragma unroll
    for (int i = own; i < own + SECTOR + PACK; i += ROW_LANES) {
      const int column = i < body ? i : tail + i - body;
      if (begin <= column && column < end) to[column] = from[column];
    }
  }
};
