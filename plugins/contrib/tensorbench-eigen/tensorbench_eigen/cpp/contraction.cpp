#include "harness.h"

void contraction(const Device& device, Matrix a, Matrix b, Matrix out) {
  out.device(device) = a.contract(b, Eigen::IndexPairList<Eigen::type2indexpair<1, 0>>());
}

const Table operations = {
    {"contraction", loop<contraction>},
};
