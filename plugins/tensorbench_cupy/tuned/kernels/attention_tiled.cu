// Computes attention with plain multiply-adds, for heads of any size and on any GPU.
//
// A block takes a piece, and VALUE_TILES tiles of its output. At each step it scores a tile of
// keys, and multiplies their weights by the values. Both products go through shared memory.

#include "attention.cuh"

// A tile is square. Sixteen neighbouring lanes share OWN_ROWS of its rows, with a pack of each.
constexpr int TILE = PIECE_ROWS, ROW_LANES = 16, WIDTH = TILE / ROW_LANES;
constexpr int ROW_GROUPS = THREADS / ROW_LANES, OWN_ROWS = TILE / ROW_GROUPS;

using Reals = Pack<Real, WIDTH>;
using Tile = Reals[TILE][ROW_LANES + 1];  // The extra pack puts neighbouring rows on other banks.
using Share = Reals[OWN_ROWS];

__device__ inline int own_row(int i) { return threadIdx.x / ROW_LANES + i * ROW_GROUPS; }
__device__ inline int own_pack() { return threadIdx.x % ROW_LANES; }
__device__ inline int own_key(int i) { return own_pack() + i * ROW_LANES; }

// Reads a thread's share of a tile of queries, from the column `left` on.
__device__ inline void read_queries(Share& share, const Element* q, Piece piece, int left) {
#pragma unroll
  for (int i = 0; i < OWN_ROWS; ++i) {
    const Element* query = q + piece.row(own_row(i)).position(piece.head()) * SIZE;
    share[i] = load_within<WIDTH, SIZE>(query, left + own_pack() * WIDTH);
  }
}

// Reads keys or values likewise. Those from `end` on read as zeros.
template <int LENGTH>
__device__ void read_vectors(Share& share, const Element* vectors, int first, int end, int left) {
#pragma unroll
  for (int i = 0; i < OWN_ROWS; ++i) {
    const int key = first + own_row(i), column = key < end ? left + own_pack() * WIDTH : LENGTH;
    share[i] = load_within<WIDTH, LENGTH>(vectors + Index(key) * LENGTH, column);
  }
}

__device__ inline void write(Tile& tile, const Share& share) {
#pragma unroll
  for (int i = 0; i < OWN_ROWS; ++i) tile[own_row(i)][own_pack()] = share[i];
}

__device__ inline void add_scores(Share& scores, const Tile& queries, const Tile& keys, int packs) {
#pragma unroll 4
  for (int pack = 0; pack < packs; ++pack) {
    Reals of_keys[WIDTH];
#pragma unroll
    for (int key = 0; key < WIDTH; ++key) of_keys[key] = keys[own_key(key)][pack];
#pragma unroll
    for (int row = 0; row < OWN_ROWS; ++row) {
      const Reals query = queries[own_row(row)][pack];
#pragma unroll
      for (int i = 0; i < WIDTH * WIDTH; ++i) {
        const int key = i % WIDTH, column = i / WIDTH;
        scores[row][key] += query[column] * of_keys[key][column];
      }
    }
  }
}

__device__ inline void add_values(Share& sums, const Tile& weights, const Tile& values) {
#pragma unroll 4
  for (int pack = 0; pack < ROW_LANES; ++pack) {
    Reals of_keys[WIDTH];
#pragma unroll
    for (int key = 0; key < WIDTH; ++key) of_keys[key] = values[pack * WIDTH + key][own_pack()];
#pragma unroll
    for (int row = 0; row < OWN_ROWS; ++row) {
      const Reals of_row = weights[own_row(row)][pack];
#pragma unroll
      for (int i = 0; i < WIDTH * WIDTH; ++i) {
        const int key = i / WIDTH, column = i % WIDTH;
        sums[row][column] += of_row[key] * of_keys[key][column];
      }
    }
  }
}

// Turns a row's products with `seen` keys into weights. Returns the factor by which its earlier
// weights shrink.
__device__ inline Real weigh(Softmax& softmax, Reals& scores, int seen, Real scale) {
  Real top = hidden();
#pragma unroll
  for (int i = 0; i < WIDTH; ++i) {
    scores[i] = own_key(i) < seen ? scores[i] * scale : hidden();
    top = fmax(top, scores[i]);
  }
  const Real factor = softmax.raise_top(max_of_neighbours<ROW_LANES>(top));
#pragma unroll
  for (Real& score : scores.values) softmax.total += score = softmax.weight_of(score);
  return factor;
}

extern "C" __global__ void __launch_bounds__(THREADS, VALUE_TILES == 1 ? 3 : 2)
    attend_in_tiles(Element* out, const Element* q, const Element* k, const Element* v,
                    double scale) {
  // One holds queries and then weights, and the other keys and then values.
  __shared__ Tile of_rows, of_keys;
  const Piece piece{blockIdx.x};
  const Index head = piece.head();
  const int end = piece.keys_seen(), first_column = blockIdx.y * VALUE_TILES * TILE;
  k += head * KEYS * SIZE, v += head * KEYS * VALUE_SIZE;

  Softmax softmax[OWN_ROWS];
  Share sums[VALUE_TILES] = {};
#pragma unroll 1
  for (int first = 0; first < end; first += TILE) {
    Share scores = {}, share;
#pragma unroll 1
    for (int left = 0; left < SIZE; left += TILE) {
      __syncthreads();
      read_queries(share, q, piece, left);
      write(of_rows, share);
      read_vectors<SIZE>(share, k, first, end, left);
      write(of_keys, share);
      __syncthreads();
      const int columns = SIZE % TILE ? min(SIZE - left, TILE) : TILE;
      add_scores(scores, of_rows, of_keys, ceil_div(columns, WIDTH));
    }

    __syncthreads();
#pragma unroll
    for (int row = 0; row < OWN_ROWS; ++row) {
      const int seen = piece.row(own_row(row)).keys_seen() - first;
      const Real factor = weigh(softmax[row], scores[row], seen, scale * LOG2_E);
#pragma unroll
      for (int i = 0; i < WIDTH; ++i) {
        of_rows[own_row(row)][own_key(i) / WIDTH][own_key(i) % WIDTH] = scores[row][i];
#pragma unroll
        for (Share& of_tile : sums) of_tile[row][i] *= factor;
      }
    }

#pragma unroll
    for (int tile = 0; tile < VALUE_TILES; ++tile) {
      read_vectors<VALUE_SIZE>(share, v, first, end, first_column + tile * TILE);
      if (tile > 0) __syncthreads();
      write(of_keys, share);
      __syncthreads();
      add_values(sums[tile], of_rows, of_keys);
    }
  }

#pragma unroll
  for (int i = 0; i < OWN_ROWS; ++i) {
    const Row row = piece.row(own_row(i));
    const Real factor = 1 / sum_of_neighbours<ROW_LANES>(softmax[i].total);
    if (!row.exists()) continue;
#pragma unroll
    for (int tile = 0; tile < VALUE_TILES; ++tile) {
      const int column = first_column + tile * TILE + own_pack() * WIDTH;
      store_output(out + row.position(head) * VALUE_SIZE, column, sums[tile][i], factor);
    }
  }
}
