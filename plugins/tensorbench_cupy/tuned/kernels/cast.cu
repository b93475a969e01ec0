// Converts int32 to the element type, rounding to nearest. WIDTH elements of the wider of the two
// types make a pack.
//
// Going through float does not round a half twice: float is exact wherever half is finite.
// A bfloat16 is rounded twice above 2^24, as it is in NumPy and PyTorch.

#include "flat.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
    cast(Element* out, Index count, const int* a) {
  write_flat<WIDTH>(
      out, count, [=](Index i) { return convert<Element>(convert<Real>(load<WIDTH>(a + i))); },
      [=](Index i) { return Element(Real(a[i])); });
}
