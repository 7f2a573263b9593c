// The elementwise steps of an epoch, each in one pass and without a temporary.
#pragma once

#include <algorithm>

#include "../problems.h"
#include "simd.cuh"
#include "tasks.cuh"

namespace sgrl::cuda {

// A block takes every `blocks`-th row, and a thread the same columns of each, so that it can add
// them up alone.
template <class T, int N>
__global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    bias_prelu_kernel(BiasPReLU<T> p, int64_t blocks, Wide<T>* partial) {
  using W = Wide<T>;
  const W slope = *p.slope;
  for (int64_t c = threadIdx.x * N; c < p.width; c += kThreads * N) {
    const Pack<W, N> bias = load<N>(p.bias + c);
    Pack<W, N> of_bias = {}, of_slope = {};
#pragma unroll 1
    for (int64_t row = blockIdx.x; row < p.rows; row += blocks) {
      const int64_t at = row * p.width + c;
      const Pack<W, N> x = load<N>(p.x + at);
      Pack<W, N> out = p.sums ? load<N>(p.grad + at) : x;
#pragma unroll
      for (int k = 0; k < N; ++k) {
        const W v = x.at[k] + bias.at[k], given = p.sums ? out.at[k] : v;
        out.at[k] = given * (v > 0 ? 1 : slope);
        of_bias.at[k] += out.at[k];
        of_slope.at[k] += given * (v > 0 ? 0 : v);
      }
      store<N>(p.out + at, out);
    }
    if (p.sums) {
      store<N>(partial + 2 * blockIdx.x * p.width + c, of_bias);
      store<N>(partial + (2 * blockIdx.x + 1) * p.width + c, of_slope);
    }
  }
}

template <class T, class Stream>
void run(Stream& stream, const BiasPReLU<T>& p) {
  const int64_t blocks = std::min(p.rows, kMostSummingBlocks);
  Wide<T>* partial = stream.template scratch<Wide<T>>(p.sums ? 2 * blocks * p.width : 0);
  in_packs<T>(p.width, {p.x, p.bias, p.grad, p.out}, [&]<int N>(Size<N>, Groups) {
    if (blocks > 0) stream.launch(bias_prelu_kernel<T, N>, blocks, p, blocks, partial);
  });
  if (p.sums) total(stream, partial, blocks, 2 * p.width, p.sums);
}

template <class T, int N>
__global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    cosine_kernel(CosineSum<T> p, Groups groups, Wide<T>* cosines) {
  using W = Wide<T>;
  const int64_t row = int64_t{blockIdx.x} * groups.per_block() + groups.group();
  const int64_t width = row >= p.rows ? 0 : p.width, offset = row * width;
  const T *z = p.z + offset, *t = p.t + offset;
  const auto norm = groups.norm<N>(z, width);
  const W t_scale = groups.norm<N>(t, width).scale;
  const W cosine = groups.dot<N>(z, t, width) * norm.scale * t_scale;
  if (row < p.rows && groups.lane() == 0) cosines[row] = cosine;
  const W scale = p.factor * norm.slope, along = cosine * norm.scale;
  for (int64_t c = groups.lane() * N; c < width; c += groups.lanes * N) {
    const Pack<W, N> a = load<N>(z + c);
    Pack<W, N> out = load<N>(t + c);
#pragma unroll
    for (int k = 0; k < N; ++k) out.at[k] = scale * (t_scale * out.at[k] - along * a.at[k]);
    store<N>(p.grad + offset + c, out);
  }
}

template <class T, class Stream>
void run(Stream& stream, const CosineSum<T>& p) {
  Wide<T>* cosines = stream.template scratch<Wide<T>>(p.rows);
  in_packs<T>(p.width, {p.z, p.t, p.grad}, [&]<int N>(Size<N>, Groups groups) {
    if (const int64_t blocks = ceil_div(p.rows, groups.per_block()))
      stream.launch(cosine_kernel<T, N>, blocks, p, groups, cosines);
  });
  total(stream, cosines, p.rows, 1, p.total);
}

}  // namespace sgrl::cuda
