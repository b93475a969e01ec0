// Draws uniform values in [0, 1) from Philox4x32-10, the generator of cuRAND and PyTorch.
// A pack's 128 bits are a function of its position and of the number of calls so far.

#include "element.cuh"

using Counter = unsigned long long;
using Words = Pack<unsigned, 4>;

// These constants define Philox4x32-10.
constexpr int ROUNDS = 10;
constexpr unsigned MULTIPLIER_0 = 0xD2511F53, MULTIPLIER_1 = 0xCD9E8D57;
constexpr unsigned KEY_STEP_0 = 0x9E3779B9, KEY_STEP_1 = 0xBB67AE85;

__device__ inline unsigned low(Counter x) { return unsigned(x); }
__device__ inline unsigned high(Counter x) { return unsigned(x >> 32); }

__device__ inline Words philox(Counter position, Counter call) {
  Words x = {low(position), high(position), low(call), high(call)};
#pragma unroll
  for (int round = 0; round < ROUNDS; ++round) {
    x = {__umulhi(MULTIPLIER_1, x[2]) ^ x[1] ^ (round * KEY_STEP_0), MULTIPLIER_1 * x[2],
         __umulhi(MULTIPLIER_0, x[0]) ^ x[3] ^ (round * KEY_STEP_1), MULTIPLIER_0 * x[0]};
  }
  return x;
}

// Floats and doubles take only the bits that they hold exactly, so none rounds up to 1.
__device__ inline void set_uniform(float& value, const Words& bits, int i) {
  value = float(bits[i] >> 8) * 0x1p-24f;
}

__device__ inline void set_uniform(double& value, const Words& bits, int i) {
  value = double((Counter(bits[2 * i]) << 32 | bits[2 * i + 1]) >> 11) * 0x1p-53;
}

// Eleven bits would bias the mean by 2^-12, which a large sample shows. So round 16, and clamp.
template <class Narrow>
__device__ void set_uniform(Narrow& value, const Words& bits, int i) {
  const unsigned sixteen = i % 2 ? bits[i / 2] >> 16 : bits[i / 2] & 0xFFFF;
  value = Narrow(fminf(float(sixteen) * 0x1p-16f + 0x1p-17f, Narrow::BELOW_ONE));
}

__device__ inline Pack<Element, PACK> random_pack(Index position, Counter call) {
  const Words bits = philox(position, call);
  Pack<Element, PACK> pack;
#pragma unroll
  for (int i = 0; i < PACK; ++i) set_uniform(pack[i], bits, i);
  return pack;
}

// The count of calls is in device memory so that a replayed graph gives new values. Each block has
// its own copy, and so can advance it without waiting for the others to read it.
extern "C" __global__ void __launch_bounds__(THREADS)
    uniform(Element* out, Index count, Counter* calls) {
  const Counter call = calls[blockIdx.x];
  __syncthreads();
  if (threadIdx.x == 0) calls[blockIdx.x] = call + 1;

  const Index whole_packs = count / PACK;
  Index position = Index(blockIdx.x) * THREADS + threadIdx.x;
  for (; position < whole_packs; position += gridDim.x * THREADS) {
    store(out + position * PACK, random_pack(position, call));
  }

  if (position == whole_packs) {
    const auto last = random_pack(position, call);
#pragma unroll
    for (int i = 0; i < PACK; ++i) {
      if (i < count % PACK) out[position * PACK + i] = last[i];
    }
  }
}
