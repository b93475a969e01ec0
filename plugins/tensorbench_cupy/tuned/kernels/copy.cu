// These kernels write an output that is made of contiguous runs of their inputs, or of zeros.

#include "flat.cuh"

// A run says where an output element comes from, and how many elements are contiguous from there.
struct Run {
  const Element* from;  // Null for zeros.
  Index length;
};

__device__ inline Element first_of(Run run) { return run.from ? *run.from : Element{}; }

template <class RunAt>
__device__ Pack<Element, PACK> gather(Index i, RunAt run_at) {
  const Run run = run_at(i);
  Pack<Element, PACK> pack = {};
  if (run.length < PACK) {
#pragma unroll
    for (int j = 0; j < PACK; ++j) pack[j] = first_of(run_at(i + j));
  } else if (misalignment(run.from) != 0) {
#pragma unroll
    for (int j = 0; j < PACK; ++j) pack[j] = run.from[j];
  } else if (run.from) {
    pack = load<PACK>(run.from);
  }
  return pack;
}

template <class RunAt>
__device__ void copy_runs(Element* out, Index count, RunAt run_at) {
  write_flat<PACK>(
      out, count, [=](Index i) { return gather(i, run_at); },
      [=](Index i) { return first_of(run_at(i)); });
}

// out = a[start : start + count]
extern "C" __global__ void __launch_bounds__(THREADS)
    copy(Element* out, Index count, const Element* a, Index start) {
  copy_runs(out, count, [=](Index i) { return Run{a + start + i, PACK}; });
}

// out = a[:seam], then b[seam:]
extern "C" __global__ void __launch_bounds__(THREADS)
    splice(Element* out, Index count, const Element* a, const Element* b, Index seam) {
  copy_runs(out, count, [=](Index i) {
    return i < seam ? Run{a + i, seam - i} : Run{b + i, count - i};
  });
}

// out[start:stop] = a, with zeros around it
extern "C" __global__ void __launch_bounds__(THREADS)
    pad(Element* out, Index count, const Element* a, Index start, Index stop) {
  copy_runs(out, count, [=](Index i) {
    if (i < start) return Run{nullptr, start - i};
    if (i < stop) return Run{a + (i - start), stop - i};
    return Run{nullptr, count - i};
  });
}

// Row r of out, of n elements, is read from a + r * pitch. A pitch of 0 repeats one row.
extern "C" __global__ void __launch_bounds__(THREADS)
    copy_rows(Element* out, Index count, const Element* a, Index n, Index pitch) {
  copy_runs(out, count, [=](Index i) {
    const Index row = i / n, column = i - row * n;
    return Run{a + row * pitch + column, n - column};
  });
}
