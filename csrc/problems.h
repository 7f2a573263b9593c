// What the kernels compute, on raw pointers. Every matrix is row-major and contiguous.
#pragma once

#include <cmath>
#include <cstdint>

#include "numbers.h"

namespace sgrl {

// A row whose norm is at most this is divided by it instead, and gets no gradient.
constexpr double kEpsilon = 1e-12;

// What is needed of a row's norm. Where its squares overflow, they are summed again after each
// entry has been multiplied by kShrink.
template <class W>
struct Norm {
  static constexpr W kShrink = sizeof(W) == 4 ? 0x1p-80 : 0x1p-600;
  static constexpr W kLargest = sizeof(W) == 4 ? 0x1p127 : 0x1p1023;

  W scale;   // 1 / max(|h|, ε)
  W square;  // |h · scale|²
  W slope;   // The scale, or 0 for a row that gets no gradient.

  SGRL_INLINE static Norm of(W squares, W shrunk_by = 1) {
    const W norm = std::sqrt(squares);
    if (norm <= W(kEpsilon) * shrunk_by) {
      const W length = norm / W(kEpsilon);
      return {1 / W(kEpsilon), length * length, 0};
    }
    return {shrunk_by / norm, 1, shrunk_by / norm};
  }
};

// A sparse matrix as sgrl_dgl/ops/plan.py lays it out: a CSR of `pieces + rows` segments.
// The first `pieces` segments are the parts of long rows; they are summed into scratch rows.
// Segment `pieces + p` is output row `order[p]`. It names rows j of the input or, if it is a long
// row, its scratch rows, as j + cols.
struct Plan {
  const int64_t* indptr;
  const int32_t* indices;
  const double* values;  // Null if entry (i, j) is scales[i] · scales[rows + j].
  const double* scales;
  const int32_t* order;
  int64_t pieces, rows, cols;
};

// out = plan^hops · x + residual and, in the same sweep, the unit sums of `target`.
// With u_i = h_i / max(|h_i|, ε), the unit sums of h are [Σ u_i, Σ |u_i|²]: width + 1 numbers.
template <class T>
struct Sweep {
  Plan plan;
  int64_t hops;  // More than 1 only for a square plan.
  int64_t width;
  const T* x;             // [cols, width]
  const T* residual;      // [residual_rows, width]
  int64_t residual_rows;  // Output rows from here on have no residual.
  const T* target;        // [target_rows, width]. It may be `out`.
  int64_t target_rows;
  T* out;        // [rows, width]
  double* sums;  // [width + 1], or null for the product alone
};

// The gradient of g · Σ u_i:  out_i = (g - (g · u_i) u_i) / |h_i| + add_i.
template <class T>
struct UnitSumsBackward {
  int64_t rows, width;
  const T* h;        // [rows, width]
  const Wide<T>* g;  // [width]
  const T* add;      // [rows, width], or null
  T* out;            // [rows, width]
};

// out = PReLU(x + bias). With `grad`, out is x's gradient instead, sums[:width] the bias's, and
// sums[width:] adds up to the slope's.
template <class T>
struct BiasPReLU {
  int64_t rows, width;
  const T* x;                  // [rows, width]
  const Wide<T>*bias, *slope;  // [width], [1]
  const T* grad;               // [rows, width], or null
  T* out;                      // [rows, width]
  double* sums;                // [2 width]
};

// *total = Σ cos(z_i, t_i), and grad = factor · its gradient in z.
template <class T>
struct CosineSum {
  int64_t rows, width;
  const T *z, *t;  // [rows, width]
  Wide<T> factor;
  T* grad;  // [rows, width]
  double* total;
};

}  // namespace sgrl
