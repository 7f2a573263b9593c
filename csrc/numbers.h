// The element types. Those of 16 bits are only stored: all arithmetic on them is in float.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

// A helper takes on its caller's instruction set only if it is inlined, and clang's `flatten`
// reaches just one call deep.
#if defined(__CUDACC__)
#include <cuda_fp16.h>
#define SGRL_INLINE __host__ __device__ __forceinline__
#else
#define SGRL_INLINE inline __attribute__((always_inline))
#endif

namespace sgrl {

struct BFloat16 {
  uint16_t bits;
};
struct Half {
  uint16_t bits;
};

template <class T>
using Wide = std::conditional_t<sizeof(T) == 2, float, T>;

template <class To, class From>
SGRL_INLINE To bits_as(const From& from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// Converts between floats F and the upper 16 bits of U, which may both be vectors. It compares by
// subtracting, since g++ would compile a comparison for the default instruction set.
template <class T, class F, class U>
struct Upper {
  // All ones where a > b, for numbers below 2^31.
  SGRL_INLINE static U above(const U& a, uint32_t b) { return 0 - ((b - a) >> 31); }

  SGRL_INLINE static F widen(const U& upper) {
    if constexpr (std::is_same_v<T, BFloat16>) {
      return bits_as<F>(upper);
    } else {
      const U size = (upper & 0x7fffffff) >> 3;
      const U finite = bits_as<U>(bits_as<F>(size) * 0x1p112f);  // Moves the exponent's bias.
      return bits_as<F>(finite | (above(size, 0x0f7fffff) & 0x7f800000) | (upper & 0x80000000));
    }
  }

  // To the nearest, and to even in a tie.
  SGRL_INLINE static U narrow(const F& value) {
    const U u = bits_as<U>(value), size = u & 0x7fffffff, is_nan = above(size, 0x7f800000);
    U rounded;
    if constexpr (std::is_same_v<T, BFloat16>) {
      rounded = u + 0x7fff + (u >> 16 & 1);
    } else {
      // Adding a power of two makes the float's own rounding drop the bits that a half lacks.
      const U is_normal = above(size, 0x387fffff);
      const U power = (u & 0x7f800000 & is_normal) | (0x38800000 & ~is_normal);
      const F overflowed = bits_as<F>(size) * 0x1p112f;
      const U sum = bits_as<U>(bits_as<F>(power + 0x07800000) + overflowed * 0x1p-110f);
      rounded = ((sum >> 13 & 0x7c00) + (sum & 0x0fff)) << 16 | (u & 0x80000000);
    }
    return (rounded | (is_nan & 0x7fff0000)) & 0xffff0000 & ~(is_nan & 0x80000000);
  }
};

template <class T>
SGRL_INLINE Wide<T> widen(T x) {
#if defined(__CUDA_ARCH__)
  if constexpr (std::is_same_v<T, Half>) return __half2float(__ushort_as_half(x.bits));
#endif
  if constexpr (sizeof(T) == 2) {
    return Upper<T, float, uint32_t>::widen(uint32_t{x.bits} << 16);
  } else {
    return x;
  }
}

template <class T>
SGRL_INLINE T narrow(Wide<T> x) {
  if constexpr (sizeof(T) == 2) {
    return {uint16_t(Upper<T, float, uint32_t>::narrow(x) >> 16)};
  } else {
    return x;
  }
}

}  // namespace sgrl
