#include "harness.h"

void copy(const Device& device, Matrix a, Matrix out) {
  device.memcpy(out.data(), a.data(), a.size() * sizeof(Scalar));
}

void type_casting(const Device& device, Map<2, std::int32_t> a, Matrix out) {
  out.device(device) = a.cast<Scalar>();
}

// Two quadrants of each source adjoin in memory, and Eigen is faster on them as one slice.
void slicing(const Device& device, Matrix a, Matrix b, Matrix out) {
  const Index n = out.dimension(0), half = n / 2;
  const Eigen::DSizes<Index, 2> start(0, 0), left(n, half), middle(0, half), right(n, n - half);
  if (half > 0) out.slice(start, left).device(device) = a.slice(start, left);
  out.slice(middle, right).device(device) = b.slice(middle, right);
}

template <int Axis>
void chip(const Device& device, Matrix a, Vector out) {
  out.device(device) = a.chip<Axis>(a.dimension(Axis) / 2);
}

void shuffling(const Device& device, Matrix a, Matrix out) {
  out.device(device) = a.shuffle(FixedList<1, 0>());
}

void padding(const Device& device, Matrix a, Matrix out) {
  using Margins = Eigen::IndexPairList<Eigen::type2indexpair<0, 0>, Eigen::type2indexpair<2, 1>>;
  out.device(device) = a.pad(Margins());
}

void striding(const Device& device, Matrix a, Matrix out) {
  out.device(device) = a.stride(FixedList<1, 2>());
}

void broadcasting(const Device& device, Vector a, Matrix out) {
  Eigen::IndexList<Fixed<1>, Index> copies;
  copies.set(1, out.dimension(1));
  const Matrix column(a.data(), a.size(), 1);
  out.device(device) = column.broadcast(copies);
}

const Table operations = {
    {"memcpy", loop<copy>},
    {"typeCasting", loop<type_casting>},
    {"slicing", loop<slicing>},
    {"rowChip", loop<chip<0>>},
    {"colChip", loop<chip<1>>},
    {"shuffling", loop<shuffling>},
    {"padding", loop<padding>},
    {"striding", loop<striding>},
    {"broadcasting", loop<broadcasting>},
};
