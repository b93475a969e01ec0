// Turns a table of Eigen expressions into a library of timing loops.
// A source file includes this header and defines `operations`. The build defines SCALAR and INDEX.
#pragma once

#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "device.h"

using Scalar = SCALAR;
using Index = INDEX;

// Half precision is computed in float and rounded once. For the others, a cast to Wide is no cast.
using Wide = std::conditional_t<std::is_same_v<Scalar, Eigen::half>, float, Scalar>;

// An operand is column-major, so its axes are those of the C-order array, reversed.
template <int Rank, typename Element = Scalar>
using Map = Eigen::TensorMap<Eigen::Tensor<Element, Rank, Eigen::ColMajor, Index>, Eigen::Aligned>;
using Vector = Map<1>;
using Matrix = Map<2>;

template <Eigen::Index Value>
using Fixed = Eigen::type2index<Value>;
template <Eigen::Index... Values>
using FixedList = Eigen::IndexList<Fixed<Values>...>;

struct Operand {
  void* data;
  const std::int64_t* dimensions;

  template <typename AnyMap>
  AnyMap as() const {
    Eigen::array<Index, AnyMap::NumIndices> sizes;
    for (int axis = 0; axis < AnyMap::NumIndices; ++axis) sizes[axis] = dimensions[axis];
    return AnyMap(static_cast<typename AnyMap::Scalar*>(data), sizes);
  }
};

// Returns the operands as the maps that an operation takes.
template <typename... Maps>
std::tuple<Maps...> maps_for(void (*)(const Device&, Maps...), const Operand* operands) {
  return {operands++->as<Maps>()...};  // Braces evaluate in order.
}

// Repeats `void operation(const Device&, inputs..., out)`.
template <auto operation>
void loop(const Device& device, const Operand* operands, std::int64_t iterations) {
  auto maps = maps_for(operation, operands);
  for (std::int64_t i = 0; i < iterations; ++i) {
    std::apply([&](auto&... each) { operation(device, each...); }, maps);
    asm volatile("" ::: "memory");  // No iteration can be dropped, or merged with the next.
  }
}

using Loop = void(const Device&, const Operand*, std::int64_t);
using Table = std::vector<std::pair<std::string, Loop*>>;
extern const Table operations;

// Python calls these. All else is hidden, so that libraries share no template instances.
#pragma GCC visibility push(default)
extern "C" {

Loop* find_loop(const char* name) {
  for (const auto& [known, function] : operations) {
    if (known == name) return function;
  }
  return nullptr;
}

Executor* open_executor(int threads, int pool_threads, void* stream) {
  return new Executor({threads, pool_threads, stream});
}

void close_executor(Executor* executor) { delete executor; }

// Returns what went wrong, or null.
const char* run_loop(Loop* function, Executor* executor, const Operand* operands,
                     std::int64_t iterations) {
  try {
    function(executor->device, operands, iterations);
    executor->check();
    return nullptr;
  } catch (const std::exception& error) {
    static std::string message;
    return (message = error.what()).c_str();
  }
}

}  // extern "C"
#pragma GCC visibility pop
