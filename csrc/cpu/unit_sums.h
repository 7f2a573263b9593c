// The scattering loss's half of the op: sums of unit rows, and their gradient.
#pragma once

#include <cmath>

#include "../problems.h"
#include "simd.h"
#include "tasks.h"

namespace sgrl::cpu {

template <class T>
__attribute__((noinline, cold)) Wide<T> shrunk_squares(const T* h, int64_t width) {
  Wide<T> squares = 0;
  for (int64_t c = 0; c < width; ++c) {
    const Wide<T> shrunk = widen(h[c]) * Norm<Wide<T>>::kShrink;
    squares += shrunk * shrunk;
  }
  return squares;
}

template <class T, int N>
SGRL_INLINE Norm<Wide<T>> norm_of(Bytes<N> bytes, const T* h, int64_t width) {
  using Result = Norm<Wide<T>>;
  const Wide<T> squares = dot(bytes, h, h, width);
  if (squares > Result::kLargest) return Result::of(shrunk_squares(h, width), Result::kShrink);
  return Result::of(squares);
}

// Adds u = h / max(|h|, ε) to sums[:width], and |u|² to sums[width]. It asks for the `next` row.
template <class T, int N>
SGRL_INLINE void add_unit_row(Bytes<N> bytes, const T* h, const T* next, int64_t width,
                              Wide<T>* __restrict sums) {
  using S = Simd<Wide<T>, N>;
  const auto norm = norm_of(bytes, h, width);
  int64_t c = 0;
  for (; c + S::kLanes <= width; c += S::kLanes) {
    __builtin_prefetch(next + c);
    S::store(sums + c, S::load(sums + c) + norm.scale * S::load(h + c));
  }
  for (; c < width; ++c) sums[c] += norm.scale * widen(h[c]);
  sums[width] += norm.square;
}

// Some rows whose unit sums are wanted, for tasks to share.
template <class T>
struct Measure {
  const T* h;
  Range rows;
  int64_t width;
  PartialSums<Wide<T>>* sums;

  template <int N>
  SGRL_INLINE void operator()(Bytes<N> bytes, int64_t task, int64_t tasks) const {
    const auto [begin, end] = share(rows.end - rows.begin, task, tasks);
    for (int64_t row = rows.begin + begin; row < rows.begin + end; ++row) {
      const T* from = h + row * width;
      add_unit_row(bytes, from, row + 1 < rows.end ? from + width : from, width, sums->of(task));
    }
  }
};

template <class T, class Pool>
void run(Pool& pool, const UnitSumsBackward<T>& p) {
  const int64_t tasks = count_tasks(p.rows * p.width), width = p.width;
  const bool stream = worth_streaming(p.out, p.rows, width);
  pool(tasks, [&]<int N>(Bytes<N> bytes, int64_t task) {
    using S = Simd<Wide<T>, N>;
    const auto [begin, end] = share(p.rows, task, tasks);
    for (int64_t row = begin; row < end; ++row) {
      const T *h = p.h + row * width, *add = p.add ? p.add + row * width : nullptr;
      const T* next = row + 1 < end ? h + width : h;
      const Wide<T>* g = p.g;
      T* out = p.out + row * width;
      const Wide<T> scale = norm_of(bytes, h, width).slope;
      const Wide<T> along = dot(bytes, g, h, width) * scale * scale;
      int64_t c = 0;
      for (; c + S::kLanes <= width; c += S::kLanes) {
        __builtin_prefetch(next + c);
        const auto gradient = scale * (S::load(g + c) - along * S::load(h + c));
        S::template store<1, false>(out + c, {add ? gradient + S::load(add + c) : gradient},
                                    stream);
      }
      for (; c < width; ++c)
        out[c] = narrow<T>(scale * (g[c] - along * widen(h[c])) + (add ? widen(add[c]) : 0));
    }
  });
}

}  // namespace sgrl::cpu
