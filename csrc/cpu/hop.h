// One product with a sparse matrix, on any run of columns.
#pragma once

#include "../problems.h"
#include "simd.h"
#include "tasks.h"
#include "unit_sums.h"

namespace sgrl::cpu {

constexpr int64_t kPanelBytes = 256;  // Of a row of a panel; see sweep.h.
constexpr int64_t kWideBytes = 1024;  // The processor follows a row of more bytes by itself.

template <int N>
constexpr int kMostVectors = N == 64 ? 16 : 8;  // Half of the vector registers.

template <class T>
struct Rows {
  T* first;
  int64_t stride;

  SGRL_INLINE T* operator[](int64_t row) const { return first + row * stride; }
};

// out = plan · x + residual, on `width` columns.
template <class T>
struct Hop {
  Plan plan;
  const Wide<T>* scales;  // Of the input's rows, if the plan has no values.
  int64_t width;
  Rows<const T> x, residual;
  int64_t residual_rows;
  Rows<T> out;
  Wide<T>* scratch;  // [pieces, width]
  bool stream;       // See `worth_streaming`.
  bool prefetch;     // Whether x is too large for the cache.
  int64_t tasks;
  Measure<T>
      measure;  // Done by the same tasks. If it is of `out`, each row is taken as it is made.
};

// One segment that reads the input: out = start + factor · Σ weight · row.
template <class T, class Out>
struct Gather {
  using W = Wide<T>;
  static constexpr bool kMixed = std::is_same_v<T, Out>;
  static constexpr int kGroup = 8;  // Rows. At 4 KB apart, more would overflow a set of L1.
  static constexpr int64_t kStrip = 4096 / sizeof(W);  // Columns, whose sums stay in L1.
  static constexpr int64_t kLine = 64 / sizeof(T);     // Columns in a cache line.

  const Hop<T>& hop;
  int64_t begin, end;
  const T* start;  // Null stands for zeros.
  W factor;
  Out* out;
  bool stream;

  // Columns [c, c + Vectors · lanes), which stay in registers across all the neighbours.
  template <int N, int Vectors>
  SGRL_INLINE void tile(int64_t c) const {
    using S = Simd<W, N>;
    const Rows<const T> x{hop.x.first + c, hop.x.stride};
    const int32_t* indices = hop.plan.indices;

    typename S::Vec sum[Vectors] = {};
    const auto add = [&](W weight, const T* row) __attribute__((always_inline)) {
      asm("" : "+r"(row));  // Or g++ keeps each vector's offset in a register of its own.
#pragma GCC unroll 16
      for (int k = 0; k < Vectors; ++k)
        sum[k] += weight * S::template load<Vectors, kMixed>(row, k);
    };
    if (const W* scales = hop.scales) {
      for (int64_t e = begin; e < end; ++e) add(scales[indices[e]], x[indices[e]]);
    } else {
      for (int64_t e = begin; e < end; ++e) add(W(hop.plan.values[e]), x[indices[e]]);
    }
    finish<N>(c, sum);
  }

  // Adds up to `Count` entries, from e on, to the sums that are `kept` for a strip of columns.
  // Their rows are read side by side and from left to right, which the prefetcher can follow.
  template <int N, int Count>
  SGRL_INLINE void group(int64_t e, Range strip, typename Simd<W, N>::Vec* kept) const {
    using S = Simd<W, N>;
    constexpr int kVectors = kLine / S::kLanes;
    if constexpr (Count > 1) {
      if (end - e < Count) return group<N, Count - 1>(e, strip, kept);
    }
    const T* rows[Count];
    W weights[Count];
    for (int i = 0; i < Count; ++i) {
      const int32_t j = hop.plan.indices[e + i];
      rows[i] = hop.x[j];
      weights[i] = hop.scales ? hop.scales[j] : W(hop.plan.values[e + i]);
    }
    const bool is_first = e == begin, is_last = e + Count == end;
    const Gather self = *this;  // A copy, so that no store can be taken to change it.
    for (int64_t c = strip.begin; c < strip.end; c += kLine, kept += kVectors) {
      typename S::Vec sum[kVectors];
#pragma GCC unroll 8
      for (int k = 0; k < kVectors; ++k) sum[k] = is_first ? typename S::Vec{} : kept[k];
#pragma GCC unroll 8
      for (int i = 0; i < Count; ++i)
#pragma GCC unroll 8
        for (int k = 0; k < kVectors; ++k)
          sum[k] += weights[i] * S::template load<kVectors, kMixed>(rows[i] + c, k);
      if (is_last) {
        self.template finish<N>(c, sum);
      } else {
#pragma GCC unroll 8
        for (int k = 0; k < kVectors; ++k) kept[k] = sum[k];
      }
    }
  }

  // Scales the sums of the columns from c on, adds the start, and stores them.
  template <int N, int Vectors>
  SGRL_INLINE void finish(int64_t c, typename Simd<W, N>::Vec (&sum)[Vectors]) const {
    using S = Simd<W, N>;
    static constexpr T kZeros[Vectors * S::kLanes] = {};
    const T* first = start ? start + c : kZeros;
    asm("" : "+r"(first));  // Given a branch, g++ fuses only some of these multiply-adds.
#pragma GCC unroll 16
    for (int k = 0; k < Vectors; ++k)
      sum[k] = S::template load<Vectors, kMixed>(first, k) + factor * sum[k];
    S::template store<Vectors, kMixed>(out + c, sum, stream);
  }

  // All the columns. A tile takes a short run from every neighbour, and each run waits for memory
  // anew. So wide rows go by groups instead, unless the registers hold long runs.
  template <int N>
  SGRL_INLINE void columns() const {
    int64_t c = 0;
    if constexpr (N < 64) {
      if (begin < end && hop.width * int64_t{sizeof(T)} > kWideBytes) {
        const int64_t whole_lines = hop.width - hop.width % kLine;
        typename Simd<W, N>::Vec sums[kStrip / Simd<W, N>::kLanes];
        while (c < whole_lines) {
          const Range strip{c, std::min(c + kStrip, whole_lines)};
          for (int64_t e = begin; e < end; e += kGroup) group<N, kGroup>(e, strip, sums);
          c = strip.end;
        }
      }
    }
    tiles<N, kMostVectors<N>>(c);
  }

  // Columns from c on, in ever narrower tiles.
  template <int N, int Vectors>
  SGRL_INLINE void tiles(int64_t c) const {
    constexpr int kLanes = Simd<W, N>::kLanes;
    for (; c + Vectors * kLanes <= hop.width; c += Vectors * kLanes) tile<N, Vectors>(c);
    if (c == hop.width) return;
    if constexpr (Vectors > 1) {
      tiles<N, Vectors / 2>(c);
    } else if (hop.width >= kLanes) {
      tile<N, 1>(hop.width - kLanes);  // Overlaps the last tile, and rewrites the same values.
    } else if constexpr (kLanes > 1) {
      tiles<(N > 16 ? 16 : sizeof(W)), 1>(c);
    }
  }
};

// A task's share of `segments`, of about equal cost: their entries, and a few more for each.
inline Range share_by_cost(const int64_t* indptr, Range segments, int64_t task, int64_t tasks) {
  const auto cost = [&](int64_t end) {
    return indptr[end] - indptr[segments.begin] + 4 * (end - segments.begin);
  };
  const auto reaching = [&](int64_t wanted) {
    auto [low, high] = segments;
    while (low < high) {
      const int64_t middle = (low + high) / 2;
      if (cost(middle) < wanted) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  };
  const auto [from, to] = share(cost(segments.end), task, tasks);
  return {reaching(from), reaching(to)};
}

// Asks for the input rows that these entries name.
template <class T>
SGRL_INLINE void prefetch_rows(const Hop<T>& hop, int64_t begin, int64_t end) {
  const int64_t bytes = hop.width * sizeof(T);
  for (int64_t e = begin; e < end; ++e) {
    const int32_t j = std::min<int64_t>(hop.plan.indices[e], hop.plan.cols - 1);
    const char* row = reinterpret_cast<const char*>(hop.x[j]);
    for (int64_t at = 0; at < bytes; at += 64) __builtin_prefetch(row + at, 0, 2);
    __builtin_prefetch(row + bytes - 1, 0, 2);
    if (hop.scales) __builtin_prefetch(hop.scales + j, 0, 2);
  }
}

// A long row is the sum of its pieces, which lie side by side in the scratch rows.
template <class T>
SGRL_INLINE void add_pieces(const Hop<T>& hop, int64_t first, int64_t count, const T* start,
                            Wide<T> factor, T* out) {
  const int64_t width = hop.width;
  Wide<T>* __restrict sum = hop.scratch + first * width;
  for (int64_t piece = first + 1; piece < first + count; ++piece)
    for (int64_t c = 0; c < width; ++c) sum[c] += hop.scratch[piece * width + c];
  for (int64_t c = 0; c < width; ++c)
    out[c] = narrow<T>((start ? widen(start[c]) : 0) + factor * sum[c]);
}

// Some output rows. If `Vectors` is not 0, it is their width, and so they need no tiling.
// The hop is a copy, so that no store can be taken to change it.
template <int N, int Vectors, class T>
SGRL_INLINE void output_rows(const Hop<T> hop, Range segments, Wide<T>* sums) {
  const Plan& plan = hop.plan;
  const int32_t* order = plan.order - plan.pieces;
  for (int64_t segment = segments.begin; segment < segments.end; ++segment) {
    const int64_t row = order[segment], first = plan.indptr[segment],
                  last = plan.indptr[segment + 1];
    const T* start = row < hop.residual_rows ? hop.residual[row] : nullptr;
    const Wide<T> factor = plan.scales ? plan.scales[row] : 1;
    if (hop.prefetch && segment + 1 < segments.end)
      prefetch_rows(hop, last, plan.indptr[segment + 2]);
    if (Vectors && segment + 4 < segments.end) {
      const int64_t soon = order[segment + 4];
      for (int at = 0; at < Vectors * N / int(sizeof(Wide<T>)); at += 64 / sizeof(T)) {
        if (!hop.stream) __builtin_prefetch(hop.out[soon] + at, 1);
        if (soon < hop.residual_rows) __builtin_prefetch(hop.residual[soon] + at);
      }
    }

    const Gather<T, T> gather{hop, first, last, start, factor, hop.out[row], hop.stream};
    if (first < last && plan.indices[first] >= plan.cols) {
      add_pieces(hop, plan.indices[first] - plan.cols, last - first, start, factor, hop.out[row]);
    } else if constexpr (Vectors > 0) {
      gather.template tile<N, Vectors>(0);
    } else {
      gather.template columns<N>();
    }
    if (sums) add_unit_row(Bytes<N>{}, hop.out[row], hop.out[row], hop.width, sums);
  }
}

template <class T, class Pool>
void run(Pool& pool, const Hop<T>& hop) {
  const Plan& plan = hop.plan;
  const int64_t width = hop.width, *indptr = plan.indptr;

  if (plan.pieces > 0) {
    const int64_t tasks = count_tasks(indptr[plan.pieces] * width / 2);
    pool(tasks, [&]<int N>(Bytes<N>, int64_t task) {
      const auto [begin, end] = share(plan.pieces, task, tasks);
      for (int64_t p = begin; p < end; ++p)
        Gather<T, Wide<T>>{hop,  indptr[p], indptr[p + 1], nullptr, 1, hop.scratch + p * width,
                           false}
            .template columns<N>();
    });
  }

  const bool measure_out = hop.measure.h == hop.out.first;
  pool(hop.tasks, [&]<int N>(Bytes<N> bytes, int64_t task) {
    constexpr int kPanel = kPanelBytes / sizeof(T) / Simd<Wide<T>, N>::kLanes;
    const Range segments =
        share_by_cost(indptr, {plan.pieces, plan.pieces + plan.rows}, task, hop.tasks);
    Wide<T>* sums = measure_out ? hop.measure.sums->of(task) : nullptr;
    if (kPanel <= 8 && width * sizeof(T) == kPanelBytes)
      output_rows<N, kPanel <= 8 ? kPanel : 0>(hop, segments, sums);
    else
      output_rows<N, 0>(hop, segments, sums);
    if (!measure_out) hop.measure(bytes, task, hop.tasks);
  });
}

}  // namespace sgrl::cpu
