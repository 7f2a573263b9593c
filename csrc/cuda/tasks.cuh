// Grids depend on the shape alone. Each block has its own partial sums, and those are added in a
// fixed order, so there are no atomics and every run gives the same bits.
//
// A kernel's `run` takes a `Stream`: stream.launch(kernel, blocks, arguments...) starts kThreads
// threads a block, and stream.scratch<T>(n) gives memory that lasts until its kernels are done.
#pragma once

#include "simd.cuh"

namespace sgrl::cuda {

constexpr int64_t kMostSummingBlocks = 1024;
constexpr int kMostTotalColumns = 8;

// out[c] = Σ partial[task, c]. A block takes `columns` columns, and its threads share out the
// tasks.
template <class T>
__global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    total_kernel(const T* partial, int64_t tasks, int64_t length, int columns, double* out) {
  __shared__ double sums[kThreads];
  const int slices = kThreads / columns, slice = threadIdx.x / columns;
  const int64_t c = int64_t{blockIdx.x} * columns + threadIdx.x % columns;
  double sum = 0;
  if (c < length) {
#pragma unroll 8
    for (int64_t task = slice; task < tasks; task += slices) sum += partial[task * length + c];
  }
  sums[threadIdx.x] = sum;
  __syncthreads();
  if (slice == 0 && c < length) {
    for (int other = 1; other < slices; ++other) sum += sums[other * columns + threadIdx.x];
    out[c] = sum;
  }
}

template <class T, class Stream>
void total(Stream& stream, const T* partial, int64_t tasks, int64_t length, double* out) {
  const int columns = length == 1 ? 1 : kMostTotalColumns;
  if (length > 0)
    stream.launch(total_kernel<T>, ceil_div(length, columns), partial, tasks, length, columns, out);
}

}  // namespace sgrl::cuda
