// A sweep on a GPU: the sparse product, the residual, the row norms and the centre's sums.
#pragma once

#include <algorithm>

#include "../problems.h"
#include "gather.cuh"
#include "simd.cuh"
#include "tasks.cuh"
#include "unit_sums.cuh"

namespace sgrl::cuda {

// Deals `count` segments out to warps, one tile of columns after another: the blocks that run
// together then read the same narrow slice of the input, which can stay in the L2 cache.
template <int N, int Lanes>
struct Place {
  int64_t segment, column;
  bool writes;

  static int64_t blocks(int64_t count, int64_t width) {
    return ceil_div(count, kWarps) * ceil_div(width, N * Lanes);
  }

  // A thread past the width reads the last pack again, and writes nothing.
  __device__ Place(unsigned block, int64_t count, int64_t width) {
    const unsigned blocks_per_tile = ceil_div(count, kWarps), lane = threadIdx.x % kWarp;
    segment = int64_t{block % blocks_per_tile} * kWarps + threadIdx.x / kWarp;
    column = (int64_t{block / blocks_per_tile} * Lanes + lane % Lanes) * N;
    writes = lane < Lanes && column < width;
    column = column < width ? column : width - N;
  }
};

template <class T, int N, int Lanes>
__global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    pieces_kernel(Sweep<T> s, Wide<T>* pieces) {
  const Place<N, Lanes> at(blockIdx.x, s.plan.pieces, s.width);
  if (at.segment >= s.plan.pieces) return;
  const int64_t* bounds = s.plan.indptr + at.segment;
  const auto sum =
      gather<N, Lanes>(s.plan, bounds[0], bounds[1], s.x + at.column, s.width * sizeof(T));
  if (at.writes) store<N>(pieces + at.segment * s.width + at.column, sum);
}

template <int N, int Lanes, class T>
__device__ __forceinline__ void output_row(const Sweep<T>& s, const Wide<T>* pieces,
                                           unsigned block) {
  const Plan& plan = s.plan;
  const Place<N, Lanes> at(block, plan.rows, s.width);
  if (at.segment >= plan.rows) return;
  const int64_t begin = plan.indptr[plan.pieces + at.segment],
                end = plan.indptr[plan.pieces + at.segment + 1];
  const int64_t piece = plan.pieces > 0 && begin < end ? plan.indices[begin] - plan.cols : -1;
  auto sum = piece >= 0 ? add_pieces<N>(pieces + piece * s.width + at.column, end - begin, s.width)
                        : gather<N, Lanes>(plan, begin, end, s.x + at.column, s.width * sizeof(T));
  if (!at.writes) return;

  const int64_t row = plan.order[at.segment], offset = row * s.width + at.column;
  const Wide<T> factor = plan.scales ? plan.scales[row] : 1;
  const auto start = row < s.residual_rows ? load<N>(s.residual + offset) : Pack<Wide<T>, N>{};
#pragma unroll
  for (int k = 0; k < N; ++k) sum.at[k] = start.at[k] + factor * sum.at[k];
  store<N>(s.out + offset, sum);
}

// The first `measuring` blocks sum whole rows of the target. Any further ones compute the output.
template <class T, int N, int Lanes>
__global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    sweep_kernel(Sweep<T> s, const Wide<T>* pieces, Groups groups, unsigned measuring,
                 Wide<T>* partial) {
  if (blockIdx.x >= measuring) return output_row<N, Lanes>(s, pieces, blockIdx.x - measuring);

  const int64_t rows = s.target_rows, batch = groups.per_block(), first = blockIdx.x * batch;
  for (int64_t begin = first; begin < rows; begin += measuring * batch) {
    const int64_t row = begin + groups.group();
    const int count = rows - begin < batch ? rows - begin : batch;
    add_unit_rows<N>(groups, row < rows ? s.target + row * s.width : nullptr, count, s.width,
                     begin == first, partial + blockIdx.x * (s.width + 1));
  }
}

template <int N, int Lanes, class T, class Stream>
void launch_hop(Stream& stream, const Sweep<T>& s, Groups groups) {
  Wide<T>* pieces = stream.template scratch<Wide<T>>(s.plan.pieces * s.width);
  if (const int64_t blocks = Place<N, Lanes>::blocks(s.plan.pieces, s.width))
    stream.launch(pieces_kernel<T, N, Lanes>, blocks, s, pieces);

  const int64_t measuring =
      std::min(ceil_div(s.target_rows, groups.per_block()), kMostSummingBlocks);
  Wide<T>* partial = stream.template scratch<Wide<T>>(measuring * (s.width + 1));
  if (const int64_t blocks = measuring + Place<N, Lanes>::blocks(s.plan.rows, s.width))
    stream.launch(sweep_kernel<T, N, Lanes>, blocks, s, pieces, groups, unsigned(measuring),
                  partial);
  if (s.sums) total(stream, partial, measuring, s.width + 1, s.sums);
}

// One hop, of a target that is not the output.
template <class T, class Stream>
void run_hop(Stream& stream, const Sweep<T>& s) {
  in_packs<T>(s.width, {s.x, s.residual, s.target, s.out}, [&]<int N>(Size<N>, Groups groups) {
    if constexpr (N > 1) {
      if (groups.lanes < kWarp) return launch_hop<N, 8>(stream, s, groups);
    }
    launch_hop<N, kWarp>(stream, s, groups);
  });
}

template <class T, class Stream>
void run(Stream& stream, Sweep<T> s) {
  T* between[] = {stream.template scratch<T>((s.hops > 1) * s.plan.rows * s.width), s.out};
  for (int64_t left = s.hops - 1; left > 0; --left) {
    T* out = between[(left - 1) % 2];
    run_hop(stream, Sweep<T>{s.plan, 1, s.width, s.x, nullptr, 0, nullptr, 0, out, nullptr});
    s.x = out;
  }
  if (s.sums && s.target == s.out) {  // Its rows are whole only once every tile is done.
    run_hop(stream, Sweep<T>{s.plan, 1, s.width, s.x, s.residual, s.residual_rows, nullptr, 0,
                             s.out, nullptr});
    s.plan = {};
  }
  run_hop(stream, s);
}

}  // namespace sgrl::cuda
