// These kernels compute the norms of a transformer, each in one pass over memory.

#include "row.cuh"

constexpr int CHUNKS = ceil_div(COLUMNS, CHUNK);

// The variance is that of the centred values, so a mean far from 0 does no harm.
extern "C" __global__ void __launch_bounds__(THREADS)
    layer_norm(Element* __restrict__ out, const Element* __restrict__ x,
               const Element* __restrict__ weight, const Element* __restrict__ bias, Index rows,
               double eps) {
  if (row_index() >= rows) return;
  const Index start = row_index() * COLUMNS;
  auto row = make_row<CHUNKS>([=](int column) { return read(x + start + column); }, COLUMNS);

  Real sum = 0, squares = 0;
  row.for_elements([&](Real value) { sum += value; });
  const Real mean = row_sum(sum) / COLUMNS;
  row.for_elements([&](Real value) { squares += (value - mean) * (value - mean); });
  const Real scale = rsqrt(row_sum(squares) * (Real(1) / COLUMNS) + Real(eps));

  const auto result = [=](Real value, Real w, Real b) { return (value - mean) * scale * w + b; };
  row.transform(out + start, result, weight, bias);
}

extern "C" __global__ void __launch_bounds__(THREADS)
    add_rms_norm(Element* __restrict__ out, Element* __restrict__ total,
                 const Element* __restrict__ x, const Element* __restrict__ residual,
                 const Element* __restrict__ weight, Index rows, double eps) {
  if (row_index() >= rows) return;
  const Index start = row_index() * COLUMNS;
  const auto sums_at = [=](int column) {
    const auto add = [](Real a, Real b) { return a + b; };
    return apply(add, read(x + start + column), read(residual + start + column));
  };
  auto row = make_row<CHUNKS>(sums_at, COLUMNS);
  row.transform(total + start, [](Real value) { return value; });

  Real squares = 0;
  row.for_elements([&](Real value) { squares += value * value; });
  const Real scale = rsqrt(row_sum(squares) * (Real(1) / COLUMNS) + Real(eps));
  row.transform(out + start, [=](Real value, Real w) { return value * scale * w; }, weight);
}
