#include "harness.h"
#include "reseeded.h"

using Uniform = std::conditional_t<Executor::on_gpu, Reseeded, Reseeded::Generator>;

void uniform(const Device& device, Matrix out) { out.device(device) = out.random(Uniform()); }

void coeff_wise(const Device& device, Matrix a, Matrix b, Matrix out) {
  out.device(device) = (a.cast<Wide>() * Wide(3.14) + b.cast<Wide>() * Wide(2.7)).cast<Scalar>();
}

void algebraic(const Device& device, Matrix a, Matrix b, Matrix out) {
  out.device(device) =
      (a.cast<Wide>().rsqrt() + b.cast<Wide>().sqrt() * b.cast<Wide>().square()).cast<Scalar>();
}

void transcendental(const Device& device, Matrix a, Matrix b, Matrix out) {
  out.device(device) = (a.cast<Wide>().exp() + b.cast<Wide>().log()).cast<Scalar>();
}

const Table operations = {
    {"random", loop<uniform>},
    {"coeffWiseOp", loop<coeff_wise>},
    {"algebraicFunc", loop<algebraic>},
    {"transcendentalFunc", loop<transcendental>},
};
