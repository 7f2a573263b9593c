// A sweep on a CPU: the hops, on whole rows or on a panel of columns at a time, and the unit sums.
//
// A panel is copied together, so that it stays in cache while each of its rows is read once for
// every neighbour, and through all the hops. Either way each number is summed in the same order.
#pragma once

#if __has_include(<unistd.h>)
#include <unistd.h>
#endif

#include "../problems.h"
#include "hop.h"
#include "unit_sums.h"

namespace sgrl::cpu {

inline int64_t last_cache_bytes() {
#if defined(_SC_LEVEL3_CACHE_SIZE)
  static const int64_t reported = sysconf(_SC_LEVEL3_CACHE_SIZE);
  if (reported > 0) return std::min<int64_t>(reported, 32 << 20);  // More is shared with others.
#endif
  return 16 << 20;
}

// The columns of a panel, or 0 if the copy would not pay.
template <class T>
int64_t panel_width(const Sweep<T>& s) {
  constexpr int64_t kLeastReads = 64;  // Of a copied row.
  const Plan& plan = s.plan;
  const bool is_reused = s.hops * plan.indptr[plan.pieces + plan.rows] >= kLeastReads * plan.cols;
  const bool fits = 4 * kPanelBytes * plan.cols <= last_cache_bytes();
  const bool is_wide = s.width * int64_t{sizeof(T)} >= 3 * kPanelBytes;
  return is_reused && fits && is_wide && s.target != s.out ? kPanelBytes / sizeof(T) : 0;
}

template <class T, class Pool>
void copy_panel(Pool& pool, Rows<const T> from, Rows<T> to, int64_t rows, int64_t width) {
  const int64_t tasks = count_tasks(rows * width), bytes = width * sizeof(T);
  pool(tasks, [&](auto, int64_t task) {
    const auto [begin, end] = share(rows, task, tasks);
    for (int64_t row = begin; row < end; ++row) {
      const char* source = reinterpret_cast<const char*>(from[row]);
      const char* ahead = reinterpret_cast<const char*>(from[std::min(row + 16, end - 1)]);
      char* target = reinterpret_cast<char*>(to[row]);
      int64_t at = 0;
      for (; at + 64 <= bytes; at += 64) {
        __builtin_prefetch(ahead + at, 0, 2);
        std::memcpy(target + at, source + at, 64);
      }
      if (at < bytes) std::memcpy(target + at, source + at, bytes - at);
    }
  });
}

template <class T, class Pool>
void run_hops(Pool& pool, const Sweep<T>& s) {
  const Plan& plan = s.plan;
  std::vector<Wide<T>> scales;
  if (plan.scales) scales.assign(plan.scales + plan.rows, plan.scales + plan.rows + plan.cols);

  const int64_t panel = panel_width(s), step = panel ? panel : s.width;
  T* packed = pool.template scratch<T>(plan.cols * panel);
  T* between[] = {pool.template scratch<T>((s.hops > 1) * plan.rows * step),
                  panel ? pool.template scratch<T>((s.hops > 2) * plan.rows * step) : s.out};
  Wide<T>* pieces = pool.template scratch<Wide<T>>(plan.pieces * step);
  const bool stream = s.target != s.out && worth_streaming(s.out, plan.rows, s.width);
  const int64_t row_bytes = step * sizeof(T);
  const bool prefetch = row_bytes <= kWideBytes && 2 * row_bytes * plan.cols > last_cache_bytes();

  const int64_t cost = (plan.indptr[plan.pieces + plan.rows] / 4 + plan.rows) * step;
  const int64_t tasks = count_tasks(cost / 2);
  PartialSums<Wide<T>> sums(s.sums ? tasks : 0, s.width + 1);

  for (int64_t c = 0; c < s.width; c += step) {
    const Measure<T> measure{s.target, share(s.target_rows, c / step, (s.width + step - 1) / step),
                             s.width, &sums};
    const int64_t width = std::min(step, s.width - c);
    Rows<const T> x{s.x + c, s.width}, residual{s.residual ? s.residual + c : nullptr, s.width};
    if (panel) {
      copy_panel(pool, x, {packed, panel}, plan.cols, width);
      x = {packed, panel};
      if (s.residual == s.x) residual = x;
    }
    for (int64_t left = s.hops - 1; left >= 0; --left) {
      const Rows<T> out =
          left ? Rows<T>{between[(left - 1) % 2], step} : Rows<T>{s.out + c, s.width};
      run(pool, Hop<T>{plan, plan.scales ? scales.data() : nullptr, width, x, residual,
                       left ? 0 : s.residual_rows, out, pieces, stream && !(left && panel),
                       prefetch, tasks, left ? Measure<T>{} : measure});
      x = {out.first, out.stride};
    }
  }
  if (s.sums) sums.total(s.sums);
}

template <class T, class Pool>
void run(Pool& pool, const Sweep<T>& s) {
  if (s.plan.rows > 0 && s.width > 0) return run_hops(pool, s);
  if (!s.sums) return;
  const int64_t tasks = count_tasks(s.target_rows * s.width / 2);
  PartialSums<Wide<T>> sums(tasks, s.width + 1);
  const Measure<T> measure{s.target, {0, s.target_rows}, s.width, &sums};
  pool(tasks, [&](auto bytes, int64_t task) { measure(bytes, task, tasks); });
  sums.total(s.sums);
}

}  // namespace sgrl::cpu
