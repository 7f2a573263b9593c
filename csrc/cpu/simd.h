// Portable vectors, and the choice of an instruction set at run time.
// A kernel is written once, for any vector size, and compiled once for each instruction set.
#pragma once

#include <cstdint>
#include <cstring>

#include "../numbers.h"

namespace sgrl::cpu {

enum class Isa { kGeneric, kAvx2, kAvx512 };

// Names a vector size as a function argument.
template <int N>
struct Bytes {};

template <class T, int N>
struct Vector {
  typedef T Type __attribute__((vector_size(N)));
};

// Vectors of N bytes of float or double. They load from, and store to, any element type that
// widens to theirs, and need no alignment.
template <class W, int N>
struct Simd {
  static constexpr int kLanes = N / sizeof(W);
  using Vec = typename Vector<W, N>::Type;
  using Words = typename Vector<uint32_t, N>::Type;
  using Shorts = typename Vector<uint16_t, N / 2>::Type;

  template <class T>
  SGRL_INLINE static Vec load(const T* from) {
    if constexpr (sizeof(T) == 2) {
      Shorts shorts;
      std::memcpy(&shorts, from, N / 2);
      return Upper<T, Vec, Words>::widen(__builtin_convertvector(shorts, Words) << 16);
    } else {
      Vec v;
      std::memcpy(&v, from, N);
      return v;
    }
  }

  template <class T>
  SGRL_INLINE static void store(T* to, const Vec& v) {
    if constexpr (sizeof(T) == 2) {
      const Shorts shorts = __builtin_convertvector(Upper<T, Vec, Words>::narrow(v) >> 16, Shorts);
      std::memcpy(static_cast<void*>(to), &shorts, N / 2);
    } else {
      std::memcpy(to, &v, N);
    }
  }

  // K vectors' worth of elements. If they have 16 bits and may be `Mixed`, each pair of vectors
  // holds the even and the odd elements, which takes no shuffle.
  template <int K, bool Mixed, class T>
  SGRL_INLINE static Vec load(const T* from, int k) {
    if constexpr (sizeof(T) == 2 && Mixed && K % 2 == 0) {
      Words both;
      std::memcpy(&both, from + k / 2 * 2 * kLanes, N);
      return Upper<T, Vec, Words>::widen(k % 2 ? both & 0xffff0000 : both << 16);
    } else {
      return load(from + k * kLanes);
    }
  }

  template <int K, bool Mixed, class T>
  SGRL_INLINE static void store(T* to, const Vec (&v)[K], bool past_cache) {
    using Convert = Upper<T, Vec, Words>;
#pragma GCC unroll 16
    for (int k = 0; k < K; ++k) {
      if constexpr (sizeof(T) == 2 && Mixed && K % 2 == 0) {
        if (k % 2) continue;
        const Words both = Convert::narrow(v[k]) >> 16 | Convert::narrow(v[k + 1]);
        store(reinterpret_cast<W*>(to + k * kLanes), bits_as<Vec>(both), past_cache);
      } else if constexpr (sizeof(T) == 2) {
        store(to + k * kLanes, v[k]);
      } else {
        store(to + k * kLanes, v[k], past_cache);
      }
    }
  }

  // With `past_cache`, skips reading the line that it overwrites. See `worth_streaming`.
  SGRL_INLINE static void store(W* to, const Vec& v, [[maybe_unused]] bool past_cache) {
#if defined(__x86_64__)
    if constexpr (N >= 32) {
#if defined(__clang__)
      if (past_cache) return __builtin_nontemporal_store(v, reinterpret_cast<Vec*>(to));
#else
      if (past_cache) {
        asm("vmovntps %1, %0" : "=m"(*reinterpret_cast<Vec*>(to)) : "v"(v));
        return;
      }
#endif
    }
#endif
    store(to, v);
  }

  SGRL_INLINE static W sum(const Vec& v) {
    if constexpr (kLanes == 2) {
      return v[0] + v[1];
    } else {
      using Part = Simd<W, N / 2>;
      const W* lanes = reinterpret_cast<const W*>(&v);
      return Part::sum(Part::load(lanes) + Part::load(lanes + kLanes / 2));
    }
  }
};

// Whether a matrix is too large to be found in cache again, and its rows are whole cache lines.
template <class T>
bool worth_streaming(const T* out, int64_t rows, int64_t width) {
  const uint64_t row_bytes = width * sizeof(T);
  return rows * row_bytes >= (24 << 20) && row_bytes % 64 == 0 &&
         reinterpret_cast<uintptr_t>(out) % 64 == 0;
}

// The order of this sum depends on n and N alone.
template <class A, class B, int N>
SGRL_INLINE Wide<A> dot(Bytes<N>, const A* a, const B* b, int64_t n) {
  using S = Simd<Wide<A>, N>;
  constexpr int kChains = 4, kLanes = S::kLanes;
  constexpr bool kMixed = sizeof(A) == sizeof(B);
  typename S::Vec chains[kChains] = {};
  int64_t c = 0;
  for (; c + kChains * kLanes <= n; c += kChains * kLanes)
#pragma GCC unroll 4
    for (int k = 0; k < kChains; ++k)
      chains[k] +=
          S::template load<kChains, kMixed>(a + c, k) * S::template load<kChains, kMixed>(b + c, k);
  for (; c + kLanes <= n; c += kLanes) chains[0] += S::load(a + c) * S::load(b + c);
  Wide<A> total = S::sum((chains[0] + chains[1]) + (chains[2] + chains[3]));
  for (; c < n; ++c) total += widen(a[c]) * widen(b[c]);
  return total;
}

// `flatten` inlines f into these, which is what compiles it for their instruction set.
template <class F>
__attribute__((flatten)) void as_generic(const F& f, int64_t task) {
  f(Bytes<16>{}, task);  // SSE2 or NEON
}

#if defined(__x86_64__)
template <class F>
__attribute__((flatten, target("avx2,fma"))) void as_avx2(const F& f, int64_t task) {
  f(Bytes<32>{}, task);
  __builtin_ia32_sfence();  // Makes streamed stores visible to other threads.
}

template <class F>
__attribute__((flatten, target("avx512f,avx512vl,fma"))) void as_avx512(const F& f, int64_t task) {
  f(Bytes<64>{}, task);
  __builtin_ia32_sfence();
}
#endif

template <class F>
void run_as([[maybe_unused]] Isa isa, const F& f, int64_t task) {
#if defined(__x86_64__)
  if (isa == Isa::kAvx512) return as_avx512(f, task);
  if (isa == Isa::kAvx2) return as_avx2(f, task);
#endif
  as_generic(f, task);
}

inline Isa best_isa() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl")) return Isa::kAvx512;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return Isa::kAvx2;
#endif
  return Isa::kGeneric;
}

}  // namespace sgrl::cpu
