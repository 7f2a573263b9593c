// A warp sums one segment of the plan, on one tile of columns.
//
// It loads 32 entries at once and shares them. `Lanes` of its threads cover the tile, a pack each;
// if that is fewer than 32, the other threads take other entries.
#pragma once

#include "../problems.h"
#include "simd.cuh"

namespace sgrl::cuda {

template <class W>
struct alignas(2 * sizeof(W)) Entry {
  uint32_t row;
  W weight;
};

// Σ weight · (the pack at `column` of the row that the entry names), in every thread.
template <int N, int Lanes, class T>
__device__ __forceinline__ Pack<Wide<T>, N> gather(const Plan& plan, int64_t begin, int64_t end,
                                                   const T* column, uint32_t row_bytes) {
  using W = Wide<T>;
  constexpr int kInFlight = 4;  // Loads issued before the first is waited for.
  constexpr int kStep = kInFlight * kWarp / Lanes;
  static_assert(kStep <= kWarp);
  __shared__ Pack<Entry<W>, kInFlight> shared[kWarps][kWarp / kInFlight];
  Pack<Entry<W>, kInFlight>* batch = shared[threadIdx.x / kWarp];
  const int lane = threadIdx.x % kWarp;

  Pack<W, N> sum = {};
  for (int64_t first = begin; first < end; first += kWarp) {
    // Past the end, the last entry is repeated with no weight, so the loop below needs no guard.
    const int64_t e = first + lane < end ? first + lane : end - 1;
    const int32_t j = plan.indices[e];
    const W weight = plan.scales ? plan.scales[plan.rows + j] : plan.values[e];
    batch[lane / kInFlight].at[lane % kInFlight] = {uint32_t(j), e == first + lane ? weight : 0};
    __syncwarp();

    const int count = end - first < kWarp ? end - first : kWarp;
    const Pack<Entry<W>, kInFlight>* next = batch + lane / Lanes;
#pragma unroll 1
    for (int done = 0; done < count; done += kStep, next += kWarp / Lanes) {
      const Pack<Entry<W>, kInFlight> entries = *next;
      Pack<T, N> rows[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const uint64_t offset = uint64_t{entries.at[i].row} * row_bytes;
        rows[i] = load_as_stored<N>(
            reinterpret_cast<const T*>(reinterpret_cast<const char*>(column) + offset));
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
#pragma unroll
        for (int k = 0; k < N; ++k) sum.at[k] += entries.at[i].weight * widen(rows[i].at[k]);
      }
    }
    __syncwarp();  // The next batch overwrites this one.
  }
#pragma unroll
  for (int step = Lanes; step < kWarp; step *= 2) {
#pragma unroll
    for (int k = 0; k < N; ++k) sum.at[k] += __shfl_xor_sync(~0u, sum.at[k], step);
  }
  return sum;
}

// A long row is the sum of its pieces, which lie side by side in the scratch rows.
template <int N, class W>
__device__ __forceinline__ Pack<W, N> add_pieces(const W* column, int64_t count, int64_t width) {
  Pack<W, N> sum = {};
#pragma unroll 2
  for (int64_t piece = 0; piece < count; ++piece) {
    const Pack<W, N> part = load<N>(column + piece * width);
#pragma unroll
    for (int k = 0; k < N; ++k) sum.at[k] += part.at[k];
  }
  return sum;
}

}  // namespace sgrl::cuda
