// This kernel reads memory once, and adds up a hash of each word with its place.

using Word = unsigned long long;

// SplitMix64, whose constants these are. No two words have the same hash at one place.
__device__ inline Word hash(Word word, Word place) {
  Word mixed = word + (place + 1) * 0x9E3779B97F4A7C15ULL;
  mixed = (mixed ^ (mixed >> 30)) * 0xBF58476D1CE4E5B9ULL;
  mixed = (mixed ^ (mixed >> 27)) * 0x94D049BB133111EBULL;
  return mixed ^ (mixed >> 31);
}

// `memory` must be aligned to 16 bytes, and a block must be of whole warps.
extern "C" __global__ void checksum(const unsigned char* memory, Word bytes, Word* total) {
  const Word first = blockIdx.x * Word(blockDim.x) + threadIdx.x;
  const Word threads = gridDim.x * Word(blockDim.x);
  const Word pairs = bytes / sizeof(ulonglong2);
  Word sum = 0;
#pragma unroll 4
  for (Word at = first; at < pairs; at += threads) {
    const ulonglong2 pair = reinterpret_cast<const ulonglong2*>(memory)[at];
    sum += hash(pair.x, 2 * at) + hash(pair.y, 2 * at + 1);
  }
  if (const Word left_over = pairs * sizeof(ulonglong2) + first; left_over < bytes) {
    sum += hash(memory[left_over], left_over);
  }
  for (int lanes = warpSize / 2; lanes > 0; lanes /= 2) {
    sum += __shfl_down_sync(~0u, sum, lanes);
  }
  if (threadIdx.x % warpSize == 0) atomicAdd(total, sum);
}
