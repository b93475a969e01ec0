// This is Eigen's uniform generator, seeded afresh for each packet.
//
// On a GPU, every thread gets a copy of one generator, and so starts with the same numbers.
#pragma once

#include "harness.h"

struct Reseeded {
  using Generator = Eigen::internal::UniformRandomGenerator<Scalar>;

  template <typename AnyIndex>
  EIGEN_DEVICE_FUNC Scalar operator()(AnyIndex i) const {
    return at(i)(i);
  }

  template <typename Packet, typename AnyIndex>
  EIGEN_DEVICE_FUNC Packet packetOp(AnyIndex i) const {
    return at(i).template packetOp<Packet>(i);
  }

  // This is one round of SplitMix64's mixing. The generator multiplies its seed once more.
  EIGEN_DEVICE_FUNC Generator at(std::uint64_t i) const {
    const std::uint64_t bits = (seed + i) * 0x9e3779b97f4a7c15;
    return Generator((bits ^ bits >> 30) | 1);
  }

  std::uint64_t seed = Eigen::internal::random<std::uint64_t>();
};

namespace Eigen::internal {
template <>
struct functor_traits<Reseeded> : functor_traits<Reseeded::Generator> {};
}  // namespace Eigen::internal
