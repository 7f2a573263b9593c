// Grids depend on the shape alone. Each block has its own partial sums, and those are added in a
// fixed order, so there are no atomics and every run gives the same bits.
//
// A kernel's `run` takes a `Stream`: stream.launch(kernel, blocks, arguments...) starts kThreads
// threads a block, and stream.scratch<T>(n) gives memory that lasts until its kernels are done.
#pragma once

#include "simd.cuh"

namespace sgrl::cuda {

constexpr int64_t kMostSummingBlocks = 1024;
constexpr int kTotalColumns = 8, kTotalSlices = kThreads / kTotalColumns;

// out[c] = Σ partial[task, c]
template <class T>
__global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    total_kernel(const T* partial, int64_t tasks, int64_t length, double* out) {
  __shared__ double slices[kTotalSlices][kTotalColumns];
  const int column = threadIdx.x % kTotalColumns, slice = threadIdx.x / kTotalColumns;
  const int64_t c = int64_t{blockIdx.x} * kTotalColumns + column;
  double sum = 0;
  if (c < length) {
#pragma unroll 8
    for (int64_t task = slice; task < tasks; task += kTotalSlices)
      sum += partial[task * length + c];
  }
  slices[slice][column] = sum;
  __syncthreads();
  if (slice == 0 && c < length) {
    for (int other = 1; other < kTotalSlices; ++other) sum += slices[other][column];
    out[c] = sum;
  }
}

template <class T, class Stream>
void total(Stream& stream, const T* partial, int64_t tasks, int64_t length, double* out) {
  if (length > 0)
    stream.launch(total_kernel<T>, ceil_div(length, kTotalColumns), partial, tasks, length, out);
}

}  // namespace sgrl::cuda
