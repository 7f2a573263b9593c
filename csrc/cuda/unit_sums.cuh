// The scattering loss's half of the op: sums of unit rows, and their gradient.
#pragma once

#include "../problems.h"
#include "simd.cuh"

namespace sgrl::cuda {

// Adds u = h / max(|h|, ε) to sums[:width], and |u|² to sums[width], for the row h of each of the
// block's first `count` groups. Every thread of the block must call it.
template <int N, class T>
__device__ void add_unit_rows(Groups groups, const T* h, int count, int64_t width, bool first,
                              Wide<T>* sums) {
  __shared__ const T* rows[kThreads];
  __shared__ Wide<T> scales[kThreads], squares[kThreads];

  const int group = groups.group();
  const auto norm = groups.norm<N>(h, group < count ? width : 0);
  if (groups.lane() == 0) {
    rows[group] = h;
    scales[group] = norm.scale;
    squares[group] = norm.square;
  }
  __syncthreads();

  // Now a thread takes a column. The rows have just been read, so they come from cache.
  for (int64_t c = threadIdx.x; c <= width; c += kThreads) {
    Wide<T> sum = first ? 0 : sums[c];
#pragma unroll 8
    for (int g = 0; g < count; ++g) sum += c < width ? scales[g] * widen(rows[g][c]) : squares[g];
    sums[c] = sum;
  }
  __syncthreads();  // The next call overwrites the shared arrays.
}

template <class T, int N>
__global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    unit_sums_backward_kernel(UnitSumsBackward<T> p, Groups groups) {
  const int64_t row = int64_t{blockIdx.x} * groups.per_block() + groups.group();
  const int64_t width = row < p.rows ? p.width : 0, offset = row * width;
  const T* h = p.h + offset;
  const Wide<T> scale = groups.norm<N>(h, width).slope;
  const Wide<T> along = groups.dot<N>(p.g, h, width) * scale * scale;
  for (int64_t c = groups.lane() * N; c < width; c += groups.lanes * N) {
    const Pack<Wide<T>, N> x = load<N>(h + c), g = load<N>(p.g + c);
    auto out = p.add ? load<N>(p.add + offset + c) : Pack<Wide<T>, N>{};
#pragma unroll
    for (int k = 0; k < N; ++k) out.at[k] += scale * (g.at[k] - along * x.at[k]);
    store<N>(p.out + offset + c, out);
  }
}

template <class T, class Stream>
void run(Stream& stream, const UnitSumsBackward<T>& p) {
  in_packs<T>(p.width, {p.h, p.g, p.add, p.out}, [&]<int N>(Size<N>, Groups groups) {
    if (const int64_t blocks = ceil_div(p.rows, groups.per_block()))
      stream.launch(unit_sums_backward_kernel<T, N>, blocks, p, groups);
  });
}

}  // namespace sgrl::cuda
