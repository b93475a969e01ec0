// This file shares a split product out among the blocks, which stay for as long as there is work.
//
// A patch is X_ROWS by Y_ROWS of the output. The first WHOLE_PATCHES fill whole waves of blocks.
// The rest would leave part of the GPU idle, so each of them is cut along k into K_PARTS pieces.

constexpr int PATCHES = BATCH * X_PANELS * Y_PANELS, CUT_PATCHES = PATCHES - WHOLE_PATCHES;
constexpr int PIECES = WHOLE_PATCHES + CUT_PATCHES * K_PARTS;
constexpr int MULTIPLYING_WARPS = X_ROWS / WARP_ROWS;
constexpr int MULTIPLYING_THREADS = MULTIPLYING_WARPS * WARP;

struct Piece {
  unsigned patch, part = 0, first_step = 0, end_step = STEPS;
  unsigned batch, x_panel, y_panel;

  // Pieces that run together take the same part of k, so that they share what they read.
  __device__ explicit Piece(unsigned index) : patch(index) {
    if (is_cut()) {
      part = (index - WHOLE_PATCHES) / max(CUT_PATCHES, 1);
      patch = index - part * CUT_PATCHES;
      first_step = part * STEPS / K_PARTS, end_step = (part + 1) * STEPS / K_PARTS;
    }
    // Patches are numbered down the columns of a band of BAND rows, to make a wave nearly square.
    batch = patch / (X_PANELS * Y_PANELS);
    const unsigned in_matrix = patch % (X_PANELS * Y_PANELS);
    const unsigned band_top = in_matrix / (BAND * Y_PANELS) * BAND;
    const unsigned in_band = in_matrix % (BAND * Y_PANELS);
    const bool is_short = X_PANELS % BAND && band_top + BAND > X_PANELS;
    const unsigned height = is_short ? X_PANELS % BAND : BAND;
    x_panel = band_top + in_band % height, y_panel = in_band / height;
  }

  __device__ int top() const { return x_panel * X_ROWS; }
  __device__ int left() const { return y_panel * Y_STRIDE; }
  __device__ bool is_cut() const { return CUT_PATCHES > 0 && int(patch) >= WHOLE_PATCHES; }
};

// A cursor goes through the steps of the block's pieces.
struct Cursor {
  unsigned index = blockIdx.x;
  Piece piece{index};
  unsigned step = piece.first_step;

  __device__ bool has_step() const { return index < PIECES; }

  __device__ void advance() {
    if (++step < piece.end_step) return;
    piece = Piece(index += gridDim.x);
    step = piece.first_step;
  }
};

// The blocks meet at this barrier, so the launch must be cooperative. One thread of each calls it.
struct alignas(128) GridBarrier {
  unsigned count;

  // The blocks' shares add up to the top bit, which flips. That leaves it ready for the next use.
  __device__ void arrive_and_wait() {
    constexpr unsigned TOP_BIT = 1u << 31;
    const unsigned share = blockIdx.x == 0 ? TOP_BIT - (gridDim.x - 1) : 1;
    unsigned before, now;
    asm volatile("atom.release.gpu.global.add.u32 %0, [%1], %2;"
                 : "=r"(before) : "l"(&count), "r"(share) : "memory");
    for (unsigned done = 0; !done;) {
      asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(now) : "l"(&count) : "memory");
      done = (now ^ before) & TOP_BIT;
    }
  }
};

// These are the sums of the pieces of the patches that are cut.
struct Parts {
  static constexpr int EIGHTS = Y_ROWS / 8;

  GridBarrier barrier;
  Pack<float, 4> at[CUT_PATCHES ? CUT_PATCHES : 1][MULTIPLYING_WARPS][EIGHTS][K_PARTS][WARP];

  __device__ void put(const Sums& sums, const Piece& piece, int warp) {
    auto& own = at[piece.patch - WHOLE_PATCHES][warp];
#pragma unroll
    for (int i = 0; i < EIGHTS; ++i) store_whole(own[i][piece.part][lane()].values, sums.four(i));
  }

  // Once all are stored, the multiplying warps of the whole grid add the parts, in order.
  __device__ void join(float* out, int warp) {
    if constexpr (CUT_PATCHES > 0) {
      sync_threads<MULTIPLYING_THREADS>(BLOCK_BARRIER);
      if (warp == 0 && lane() == 0) barrier.arrive_and_wait();
      sync_threads<MULTIPLYING_THREADS>(BLOCK_BARRIER);
      constexpr int COUNT = CUT_PATCHES * MULTIPLYING_WARPS * EIGHTS, AT_ONCE = 2;
      for (unsigned first = (warp * gridDim.x + blockIdx.x) * AT_ONCE; first < COUNT;
           first += MULTIPLYING_WARPS * gridDim.x * AT_ONCE) {
        join<AT_ONCE>(out, first / EIGHTS / MULTIPLYING_WARPS, first / EIGHTS % MULTIPLYING_WARPS,
                      first % EIGHTS);
      }
    }
  }

 private:
  template <int AT_ONCE>
  __device__ void join(float* out, int patch, int warp, int first_eight) const {
    Pack<float, 4> totals[AT_ONCE] = {};
#pragma unroll
    for (int i = 0; i < AT_ONCE * K_PARTS; ++i) {
      const auto four = at[patch][warp][first_eight + i / K_PARTS][i % K_PARTS][lane()];
      auto& total = totals[i / K_PARTS];
#pragma unroll
      for (int j = 0; j < 4; ++j) total[j] = multiply_add(four[j], 1, total[j]);
    }
    const Piece piece(WHOLE_PATCHES + patch);
#pragma unroll
    for (int i = 0; i < AT_ONCE; ++i) {
      store_four(totals[i], out + piece.batch * Out::SIZE, piece.top() + warp * WARP_ROWS,
                 piece.left() + 8 * (first_eight + i));
    }
  }
};
static_assert(sizeof(Parts) == PARTS_BYTES, "the launch must reserve this much");
static_assert(CUT_PATCHES == 0 || Y_STRIDE == Y_ROWS, "patches that overlap cannot be cut");
