// These kernels compute each output element from the inputs' elements at the same place.

#include "flat.cuh"

template <class Function>
__device__ void combine(Element* out, Index count, const Element* a, const Element* b, Function f) {
  const auto apply = [=](Element x, Element y) { return Element(f(Real(x), Real(y))); };
  const auto pack_at = [=](Index i) {
    const auto x = load<PACK>(a + i), y = load<PACK>(b + i);
    Pack<Element, PACK> result;
#pragma unroll
    for (int j = 0; j < PACK; ++j) result[j] = apply(x[j], y[j]);
    return result;
  };
  write_flat<PACK>(out, count, pack_at, [=](Index i) { return apply(a[i], b[i]); });
}

extern "C" __global__ void __launch_bounds__(THREADS)
    coeff_wise(Element* out, Index count, const Element* a, const Element* b) {
  combine(out, count, a, b, [](Real x, Real y) { return Real(3.14) * x + Real(2.7) * y; });
}

extern "C" __global__ void __launch_bounds__(THREADS)
    algebraic(Element* out, Index count, const Element* a, const Element* b) {
  combine(out, count, a, b, [](Real x, Real y) { return rsqrt(x) + sqrt(y) * y * y; });
}

extern "C" __global__ void __launch_bounds__(THREADS)
    transcendental(Element* out, Index count, const Element* a, const Element* b) {
  combine(out, count, a, b, [](Real x, Real y) { return exp(x) + log(y); });
}

extern "C" __global__ void __launch_bounds__(THREADS)
    swiglu(Element* out, Index count, const Element* gate, const Element* up) {
  combine(out, count, gate, up, [](Real x, Real y) { return x / (1 + exp(-x)) * y; });
}
