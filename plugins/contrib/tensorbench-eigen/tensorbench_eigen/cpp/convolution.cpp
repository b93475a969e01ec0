#include "harness.h"

// Eigen reads these axes once, at run time. Its GPU code takes no IndexList with 32-bit indices.
void convolution(const Device& device, Matrix a, Matrix w, Matrix out) {
  out.device(device) = a.convolve(w, Eigen::array<Index, 2>{0, 1});
}

template <int Axis>
void convolution_along(const Device& device, Matrix a, Matrix w, Matrix out) {
  const Vector taps(w.data(), w.size());
  out.device(device) = a.convolve(taps, Eigen::array<Index, 1>{Axis});
}

const Table operations = {
    {"convolution", loop<convolution>},
    {"convolution along x", loop<convolution_along<0>>},
    {"convolution along y", loop<convolution_along<1>>},
};
