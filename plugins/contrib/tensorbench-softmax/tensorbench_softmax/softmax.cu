// Each block computes one row. THREADS_PER_ROW is a power of two.

// Combines every thread's value, and gives all of them the result.
template <typename Combine>
__device__ float across_block(float value, Combine combine) {
    __shared__ float partial[THREADS_PER_ROW];
    partial[threadIdx.x] = value;
    __syncthreads();
    for (int half = THREADS_PER_ROW / 2; half > 0; half /= 2) {
        if (threadIdx.x < half)
            partial[threadIdx.x] = combine(partial[threadIdx.x], partial[threadIdx.x + half]);
        __syncthreads();
    }
    return partial[0];
}

extern "C" __global__ void softmax(const float* x, float* out, int columns) {
    x += (size_t)blockIdx.x * columns;
    out += (size_t)blockIdx.x * columns;

    float peak = x[0];
    for (int i = threadIdx.x; i < columns; i += THREADS_PER_ROW) peak = fmaxf(peak, x[i]);
    peak = across_block(peak, [](float a, float b) { return fmaxf(a, b); });

    float total = 0;
    for (int i = threadIdx.x; i < columns; i += THREADS_PER_ROW) total += expf(x[i] - peak);
    total = across_block(total, [](float a, float b) { return a + b; });

    for (int i = threadIdx.x; i < columns; i += THREADS_PER_ROW) out[i] = expf(x[i] - peak) / total;
}
