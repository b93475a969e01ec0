// This file defines the device on which expressions are evaluated.
// A build defines EIGEN_USE_GPU, EIGEN_USE_THREADS or neither.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <unsupported/Eigen/CXX11/Tensor>

struct Resources {
  int threads;       // Eigen splits the work this many ways.
  int pool_threads;  // The pool has one fewer, if the caller is to take a share.
  void* stream;
};

#if defined(EIGEN_USE_GPU)

struct Executor {
  explicit Executor(const Resources& given) : stream(static_cast<cudaStream_t>(given.stream)) {}

  void check() const {
    if (cudaError_t error = cudaGetLastError()) throw std::runtime_error(cudaGetErrorString(error));
  }

  static constexpr bool on_gpu = true;
  cudaStream_t stream;
  Eigen::GpuStreamDevice queue{&stream};
  Eigen::GpuDevice device{&queue};
};

#elif defined(EIGEN_USE_THREADS)

struct Executor {
  explicit Executor(const Resources& given)
      : pool(given.pool_threads), device(&pool, given.threads) {}

  void check() const {}

  static constexpr bool on_gpu = false;
  Eigen::ThreadPool pool;
  Eigen::ThreadPoolDevice device;
};

#else

struct Executor {
  explicit Executor(const Resources&) {}

  void check() const {}

  static constexpr bool on_gpu = false;
  Eigen::DefaultDevice device;
};

#endif

using Device = decltype(Executor::device);
