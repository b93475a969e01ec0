// Runs chains of multiply-adds in registers, which show the most arithmetic that the GPU can do.

#include "flat.cuh"

constexpr int UNROLL = 128;  // This makes the loop's own instructions a negligible share.

extern "C" __global__ void __launch_bounds__(THREADS)
    multiply_add(Element* out, Index count, const Element* a, const Element* r) {
  const Real ratio = Real(*r);
  const auto advance = [=](auto x) {
#pragma unroll UNROLL
    for (int step = 0; step < STEPS; ++step) {
#pragma unroll
      for (auto& value : x.values) value = value * ratio + 1;
    }
    return convert<Element>(x);
  };
  write_flat<PACK>(
      out, count, [=](Index i) { return advance(convert<Real>(load<PACK>(a + i))); },
      [=](Index i) { return advance(convert<Real>(load<1>(a + i)))[0]; });
}
