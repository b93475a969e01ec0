#include "harness.h"

template <int Axis>
void sum_along(const Device& device, Matrix a, Vector out) {
  out.device(device) = a.sum(FixedList<Axis>());
}

void sum_all(const Device& device, Matrix a, Map<0> out) { out.device(device) = a.sum(); }

const Table operations = {
    {"reduction", loop<sum_along<0>>},
    {"colReduction", loop<sum_along<1>>},
    {"fullReduction", loop<sum_all>},
};
