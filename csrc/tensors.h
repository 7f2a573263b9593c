// From torch's tensors to the structs of problems.h, for either device.
// Only the stable ABI is used, so the torch that builds a library need not be the one that loads
// it.
#pragma once

#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include <algorithm>
#include <optional>
#include <tuple>

#include "problems.h"

namespace sgrl {

using torch::headeronly::ScalarType;
using torch::stable::new_empty;
using torch::stable::Tensor;
using MaybeTensor = std::optional<Tensor>;

// Calls f with a zero of the matrix's element type.
template <class F>
auto with_element_type(const Tensor& matrix, F f) {
  STD_TORCH_CHECK(matrix.dim() == 2, "expected a matrix, got ", matrix.dim(), " dimensions");
  const ScalarType type = matrix.scalar_type();
  if (type == ScalarType::Double) return f(double{});
  if (type == ScalarType::BFloat16) return f(BFloat16{});
  if (type == ScalarType::Half) return f(Half{});
  STD_TORCH_CHECK(type == ScalarType::Float, "expected a floating type of 16, 32 or 64 bits");
  return f(float{});
}

template <class T>
constexpr ScalarType kTypeOf = std::is_same_v<T, BFloat16>  ? ScalarType::BFloat16
                               : std::is_same_v<T, Half>    ? ScalarType::Half
                               : std::is_same_v<T, float>   ? ScalarType::Float
                               : std::is_same_v<T, double>  ? ScalarType::Double
                               : std::is_same_v<T, int32_t> ? ScalarType::Int
                                                            : ScalarType::Long;

template <class T>
T* output(const Tensor& t) {
  return static_cast<T*>(t.mutable_data_ptr());
}

// The elements of t, which must be contiguous, of type T and on the same device as `like`.
template <class T>
const T* elements(const Tensor& t, const Tensor& like) {
  STD_TORCH_CHECK(t.device() == like.device(), "expected all tensors on one device");
  STD_TORCH_CHECK(t.is_contiguous(), "expected a contiguous tensor");
  STD_TORCH_CHECK(t.scalar_type() == kTypeOf<T>, "expected another element type");
  return static_cast<const T*>(t.const_data_ptr());
}

template <class T>
const T* vector_of(int64_t length, const Tensor& t, const Tensor& like) {
  STD_TORCH_CHECK(t.numel() == length, "expected ", length, " elements, got ", t.numel());
  return elements<T>(t, like);
}

template <class T>
const T* same_width(const Tensor& t, const Tensor& like) {
  STD_TORCH_CHECK(t.dim() == 2 && t.size(1) == like.size(1), "expected matrices of one width");
  return elements<T>(t, like);
}

template <class T>
const T* same_shape(const Tensor& t, const Tensor& like) {
  STD_TORCH_CHECK(t.dim() == 2 && t.size(0) == like.size(0), "expected matrices of one shape");
  return same_width<T>(t, like);
}

// The ops of one device. `Device` allocates matrices and runs the structs of problems.h.
template <class Device>
struct Ops {
  // The plan's indices are trusted: Adjacency has validated them. Without a target, it measures
  // the output. A plan's `numbers` are its values or, as one row, its scales.
  static std::tuple<Tensor, MaybeTensor> sweep(Tensor indptr, Tensor indices, Tensor numbers,
                                               Tensor order, int64_t cols, int64_t hops, Tensor x,
                                               MaybeTensor residual, MaybeTensor target,
                                               bool measure) {
    return with_element_type(x, [&]<class T>(T) {
      const int64_t rows = order.numel(), pieces = indptr.numel() - 1 - rows;
      STD_TORCH_CHECK(pieces >= 0, "the plan has fewer segments than rows");
      STD_TORCH_CHECK(x.size(0) == cols, "expected ", cols, " rows, got ", x.size(0));
      STD_TORCH_CHECK(hops == 1 || (hops > 1 && rows == cols), "expected one hop, or a square");
      STD_TORCH_CHECK(x.size(1) <= 1 << 28, "expected at most 2^28 columns");
      const bool scaled = numbers.dim() == 2;
      Sweep<T> s{};
      s.plan = {elements<int64_t>(indptr, x),
                elements<int32_t>(indices, x),
                scaled ? nullptr : vector_of<double>(indices.numel(), numbers, x),
                scaled ? vector_of<double>(rows + cols, numbers, x) : nullptr,
                elements<int32_t>(order, x),
                pieces,
                rows,
                cols};
      s.hops = hops;
      s.width = x.size(1);
      s.x = elements<T>(x, x);
      if (residual) {
        s.residual = same_width<T>(*residual, x);
        s.residual_rows = residual->size(0);
      }
      Tensor out = Device::matrix(x, rows);
      s.out = output<T>(out);
      MaybeTensor sums;
      if (measure) {
        s.target = same_width<T>(target ? *target : out, x);
        s.target_rows = target ? target->size(0) : rows;
        sums = new_empty(x, {s.width + 1}, ScalarType::Double);
        s.sums = output<double>(*sums);
      }
      Device::run(s, x);
      return std::tuple{out, sums};
    });
  }

  static Tensor unit_sums(Tensor h) {
    return with_element_type(h, [&]<class T>(T) {
      Sweep<T> s{};
      s.width = h.size(1);
      s.target = elements<T>(h, h);
      s.target_rows = h.size(0);
      Tensor sums = new_empty(h, {s.width + 1}, ScalarType::Double);
      s.sums = output<double>(sums);
      Device::run(s, h);
      return sums;
    });
  }

  static Tensor unit_sums_backward(Tensor h, Tensor g, MaybeTensor add) {
    return with_element_type(h, [&]<class T>(T) {
      Tensor out = Device::matrix(h, h.size(0));
      Device::run(UnitSumsBackward<T>{h.size(0), h.size(1), elements<T>(h, h),
                                      vector_of<Wide<T>>(h.size(1), g, h),
                                      add ? same_shape<T>(*add, h) : nullptr, output<T>(out)},
                  h);
      return out;
    });
  }

  static std::tuple<Tensor, Tensor> bias_prelu(Tensor x, Tensor bias, Tensor slope,
                                               MaybeTensor grad) {
    return with_element_type(x, [&]<class T>(T) {
      Tensor out = Device::matrix(x, x.size(0));
      Tensor sums = new_empty(x, {grad ? 2 : 0, x.size(1)}, ScalarType::Double);
      Device::run(
          BiasPReLU<T>{x.size(0), x.size(1), elements<T>(x, x),
                       vector_of<Wide<T>>(x.size(1), bias, x), vector_of<Wide<T>>(1, slope, x),
                       grad ? same_shape<T>(*grad, x) : nullptr, output<T>(out),
                       grad ? output<double>(sums) : nullptr},
          x);
      return std::tuple{out, sums};
    });
  }

  static std::tuple<Tensor, Tensor> cosine_sum(Tensor z, Tensor t, double factor) {
    return with_element_type(z, [&]<class T>(T) {
      Tensor grad = Device::matrix(z, z.size(0)), total = new_empty(z, {}, ScalarType::Double);
      Device::run(CosineSum<T>{z.size(0), z.size(1), elements<T>(z, z), same_shape<T>(t, z),
                               Wide<T>(factor), output<T>(grad), output<double>(total)},
                  z);
      return std::tuple{total, grad};
    });
  }

  template <class Library>
  static void define(Library& m) {
    m.def(
        "sweep(Tensor indptr, Tensor indices, Tensor numbers, Tensor order, int cols, int hops, "
        "Tensor x, Tensor? residual, Tensor? target, bool measure) -> (Tensor, Tensor?)");
    m.def("unit_sums(Tensor h) -> Tensor");
    m.def("unit_sums_backward(Tensor h, Tensor g, Tensor? add) -> Tensor");
    m.def("bias_prelu(Tensor x, Tensor bias, Tensor slope, Tensor? grad) -> (Tensor, Tensor)");
    m.def("cosine_sum(Tensor z, Tensor t, float factor) -> (Tensor, Tensor)");
  }

  template <class Library>
  static void implement(Library& m) {
    m.impl("sweep", TORCH_BOX(&sweep));
    m.impl("unit_sums", TORCH_BOX(&unit_sums));
    m.impl("unit_sums_backward", TORCH_BOX(&unit_sums_backward));
    m.impl("bias_prelu", TORCH_BOX(&bias_prelu));
    m.impl("cosine_sum", TORCH_BOX(&cosine_sum));
  }
};

}  // namespace sgrl
