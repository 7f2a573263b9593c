// How a block's threads share rows: a group of lanes takes a row, and each lane a pack of columns.
// The .cuh files hold no CUDA runtime calls, so that the tests can compile them for a CPU.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "../problems.h"

namespace sgrl::cuda {

constexpr int kThreads = 256, kWarp = 32, kWarps = kThreads / kWarp;
constexpr int kBlocksPerSm = 4;  // Allows 64 registers a thread; left to choose, ptxas spills.

// N elements that load and store as one.
template <class T, int N>
struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) Pack {
  T at[N];
};

template <int N, class T>
__device__ __forceinline__ Pack<T, N> load_as_stored(const T* from) {
  return *reinterpret_cast<const Pack<T, N>*>(from);
}

template <int N, class T>
__device__ __forceinline__ Pack<Wide<T>, N> load(const T* from) {
  const Pack<T, N> stored = load_as_stored<N>(from);
  Pack<Wide<T>, N> pack;
#pragma unroll
  for (int k = 0; k < N; ++k) pack.at[k] = widen(stored.at[k]);
  return pack;
}

template <int N, class T>
__device__ __forceinline__ void store(T* to, const Pack<Wide<T>, N>& pack) {
  Pack<T, N> stored;
#pragma unroll
  for (int k = 0; k < N; ++k) stored.at[k] = narrow<T>(pack.at[k]);
  *reinterpret_cast<Pack<T, N>*>(to) = stored;
}

__host__ __device__ inline int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

struct Groups {
  int lanes;  // A power of two, so that no group straddles two warps.

  static Groups for_packs(int64_t packs) {
    int lanes = 1;
    while (lanes < kWarp && lanes < packs) lanes *= 2;
    return {lanes};
  }

  __host__ __device__ int per_block() const { return kThreads / lanes; }
  __device__ int group() const { return threadIdx.x / lanes; }
  __device__ int lane() const { return threadIdx.x % lanes; }

  // The sum over a group, in all its lanes. Every thread of the warp must call it.
  template <class T>
  __device__ T sum(T value) const {
    for (int step = lanes / 2; step > 0; step /= 2) value += __shfl_xor_sync(~0u, value, step);
    return value;
  }

  // The dot product of two rows, in all lanes. A group without a row passes a width of 0.
  template <int N, class A, class B>
  __device__ Wide<A> dot(const A* a, const B* b, int64_t width) const {
    Wide<A> total = 0;
#pragma unroll 2
    for (int64_t c = lane() * N; c < width; c += lanes * N) {
      const Pack<Wide<A>, N> x = load<N>(a + c), y = load<N>(b + c);
#pragma unroll
      for (int k = 0; k < N; ++k) total += x.at[k] * y.at[k];
    }
    return sum(total);
  }

  // Likewise. Every group sums twice, since all of a warp must take each shuffle.
  template <int N, class T>
  __device__ Norm<Wide<T>> norm(const T* h, int64_t width) const {
    using Result = Norm<Wide<T>>;
    const Wide<T> squares = dot<N>(h, h, width);
    const bool overflowed = squares > Result::kLargest;
    Wide<T> shrunk = 0;
#pragma unroll 1
    for (int64_t c = lane(); overflowed && c < width; c += lanes)
      shrunk += (widen(h[c]) * Result::kShrink) * (widen(h[c]) * Result::kShrink);
    shrunk = sum(shrunk);
    return Result::of(overflowed ? shrunk : squares, overflowed ? Result::kShrink : 1);
  }
};

template <int N>
struct Size {};

// Calls f(Size<N>, groups), with packs of 16 bytes if every row of these matrices is made of whole
// and aligned ones, and else of one element.
template <class T, class F>
void in_packs(int64_t width, std::initializer_list<const void*> matrices, F f) {
  bool fit = width * sizeof(T) % 16 == 0;
  for (const void* matrix : matrices) fit &= reinterpret_cast<uintptr_t>(matrix) % 16 == 0;
  if (fit) return f(Size<16 / sizeof(T)>{}, Groups::for_packs(width * sizeof(T) / 16));
  f(Size<1>{}, Groups::for_packs(width));
}

}  // namespace sgrl::cuda
