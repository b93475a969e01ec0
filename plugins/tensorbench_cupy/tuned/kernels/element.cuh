// This file defines the element type, the type it is computed in, and vector access to memory.
//
// ELEMENT and the other undeclared capitals in these files are defined by the Python module that
// launches the kernel, so that a tile size is written in one place.

using Index = long long;

// Two conversions are all we need of a 16-bit type. With these, the kernels need no system header.
struct Half {
  static constexpr float BELOW_ONE = 1 - 0x1p-11f;
  unsigned short bits;

  Half() = default;
  __device__ explicit Half(float x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); }

  __device__ explicit operator float() const {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
  }
};

struct BFloat16 {
  static constexpr float BELOW_ONE = 1 - 0x1p-8f;
  unsigned short bits;

  BFloat16() = default;
  __device__ explicit BFloat16(float x) {
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
#else
    const unsigned wide = __float_as_uint(x), to_nearest_even = 0x7FFF + (wide >> 16 & 1);
    bits = x == x ? (wide + to_nearest_even) >> 16 : 0x7FFF;
#endif
  }

  __device__ explicit operator float() const { return __uint_as_float(unsigned(bits) << 16); }
};

template <class Stored> struct Arithmetic { using Type = Stored; };
template <> struct Arithmetic<Half> { using Type = float; };
template <> struct Arithmetic<BFloat16> { using Type = float; };

using Element = ELEMENT;
using Real = Arithmetic<Element>::Type;

constexpr int PACK_BYTES = 16;  // The widest load or store.
constexpr int PACK = PACK_BYTES / sizeof(Element);

__device__ constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }
__device__ constexpr int round_up(int a, int b) { return ceil_div(a, b) * b; }

// A pack is consecutive elements that move in one instruction, so it must be aligned as a whole.
template <class T, int COUNT>
struct alignas(COUNT * sizeof(T)) Pack {
  T values[COUNT];

  __device__ T& operator[](int i) { return values[i]; }
  __device__ const T& operator[](int i) const { return values[i]; }
};

template <int BYTES> struct Bits;
template <> struct Bits<2> { using Type = unsigned short; };
template <> struct Bits<4> { using Type = unsigned; };
template <> struct Bits<8> { using Type = uint2; };
template <> struct Bits<16> { using Type = uint4; };

template <int COUNT, class T>
__device__ Pack<T, COUNT> load(const T* from) {
  return *reinterpret_cast<const Pack<T, COUNT>*>(from);
}

// Loads data that is read only once, so that its cache lines are the first to be evicted.
template <int COUNT, class T>
__device__ Pack<T, COUNT> load_once(const T* from) {
  const auto bits = __ldcs(reinterpret_cast<const typename Bits<COUNT * sizeof(T)>::Type*>(from));
  Pack<T, COUNT> pack;
  memcpy(&pack, &bits, sizeof pack);
  return pack;
}

template <int COUNT, class T>
__device__ void store(T* to, const Pack<T, COUNT>& pack) {
  *reinterpret_cast<Pack<T, COUNT>*>(to) = pack;
}

// Stores to global memory in one instruction. In an unrolled loop, the compiler may split `store`.
template <int COUNT, class T>
__device__ void store_whole(T* to, const Pack<T, COUNT>& pack) {
  typename Bits<sizeof pack>::Type bits;
  memcpy(&bits, &pack, sizeof pack);
  __stwb(reinterpret_cast<decltype(bits)*>(to), bits);
}

template <class To, class From, int COUNT>
__device__ Pack<To, COUNT> convert(const Pack<From, COUNT>& from) {
  Pack<To, COUNT> to;
#pragma unroll
  for (int i = 0; i < COUNT; ++i) to[i] = To(from[i]);
  return to;
}

// Returns how many elements lie between the last pack boundary and this address.
__device__ inline int misalignment(const Element* address) {
  return reinterpret_cast<unsigned long long>(address) / sizeof(Element) % PACK;
}
