// The elementwise steps of an epoch, each in one pass and without a temporary.
#pragma once

#include <cmath>

#include "../problems.h"
#include "simd.h"
#include "tasks.h"
#include "unit_sums.h"

namespace sgrl::cpu {

template <class T, class W>
SGRL_INLINE void prelu_row(int64_t width, const T* x, const W* bias, W slope, T* __restrict out) {
  for (int64_t c = 0; c < width; ++c) {
    const W v = widen(x[c]) + bias[c];
    out[c] = narrow<T>(v * (v > 0 ? 1 : slope));
  }
}

template <class T, class W>
SGRL_INLINE void prelu_row_backward(int64_t width, const T* grad, const T* x, const W* bias,
                                    W slope, T* __restrict grad_x, W* __restrict of_bias,
                                    W* __restrict of_slope) {
  for (int64_t c = 0; c < width; ++c) {
    const W v = widen(x[c]) + bias[c], g = widen(grad[c]), passed = g * (v > 0 ? 1 : slope);
    grad_x[c] = narrow<T>(passed);
    of_bias[c] += passed;
    of_slope[c] += g * (v > 0 ? 0 : v);
  }
}

template <class T, class Pool>
void run(Pool& pool, const BiasPReLU<T>& p) {
  const int64_t width = p.width, tasks = count_tasks(p.rows * width / (p.sums ? 4 : 1));
  PartialSums<Wide<T>> partial(p.sums ? tasks : 0, 2 * width);
  pool(tasks, [&](auto, int64_t task) {
    const auto [begin, end] = share(p.rows, task, tasks);
    for (int64_t at = begin * width; at < end * width; at += width) {
      if (p.sums)
        prelu_row_backward(width, p.grad + at, p.x + at, p.bias, *p.slope, p.out + at,
                           partial.of(task), partial.of(task) + width);
      else
        prelu_row(width, p.x + at, p.bias, *p.slope, p.out + at);
    }
  });
  if (p.sums) partial.total(p.sums);
}

// out = xᵀ, in blocks that read and write whole cache lines.
template <class T, class Pool>
void transpose(const Pool& pool, int64_t rows, int64_t width, const T* x, T* out) {
  constexpr int64_t kBlock = 16, kBand = 8 * kBlock;
  pool((rows + kBand - 1) / kBand, [=](auto, int64_t band) {
    const int64_t end = std::min(rows, (band + 1) * kBand);
    for (int64_t c = 0; c < width; c += kBlock) {
      const int64_t columns = std::min(kBlock, width - c);
      T block[kBand][kBlock];
      for (int64_t r = band * kBand; r < end; ++r) {
        if (columns == kBlock)
          std::memcpy(block[r % kBand], x + r * width + c, sizeof block[0]);
        else
          std::copy_n(x + r * width + c, columns, block[r % kBand]);
      }
      for (int64_t k = 0; k < columns; ++k)
        for (int64_t r = 0; r < end - band * kBand; ++r)
          out[(c + k) * rows + band * kBand + r] = block[r][k];
    }
  });
}

template <class T, class Pool>
void run(Pool& pool, const CosineSum<T>& p) {
  const int64_t width = p.width, tasks = count_tasks(p.rows * width);
  PartialSums<double> partial(tasks, 1);
  pool(tasks, [&, width](auto bytes, int64_t task) {
    const auto [begin, end] = share(p.rows, task, tasks);
    for (int64_t row = begin; row < end; ++row) {
      const T *z = p.z + row * width, *t = p.t + row * width;
      T* __restrict out = p.grad + row * width;
      const auto norm = norm_of(bytes, z, width);
      const Wide<T> t_scale = norm_of(bytes, t, width).scale;
      const Wide<T> cosine = dot(bytes, z, t, width) * norm.scale * t_scale;
      *partial.of(task) += cosine;
      const Wide<T> scale = p.factor * norm.slope, along = cosine * norm.scale;
      for (int64_t c = 0; c < width; ++c)
        out[c] = narrow<T>(scale * (t_scale * widen(t[c]) - along * widen(z[c])));
    }
  });
  partial.total(p.total);
}

}  // namespace sgrl::cpu
