// Runs the shipped kernels on arrays that server.py sends down a pipe. Without torch it can be
// built with sanitizers, for Arm, or (-DEMULATE_CUDA) from the CUDA sources.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#ifdef EMULATE_CUDA
#include "emulator.h"
// The emulator's keywords come first.
#include "cuda/layers.cuh"
#include "cuda/sweep.cuh"
#else
#include "cpu/layers.h"
#include "cpu/sweep.h"
#endif

std::vector<void*> allocations;

// Ends exactly at ASan's red zone, and is full of NaNs.
template <class T>
T* allocate(int64_t count, int64_t misalignment = 0) {
  void* memory = nullptr;
  if (posix_memalign(&memory, 16, misalignment + count * sizeof(T)) != 0) std::abort();
  allocations.push_back(memory);
  return static_cast<T*>(
      std::memset(static_cast<char*>(memory) + misalignment, 0xff, count * sizeof(T)));
}

int64_t read_number() {
  int64_t number;
  if (std::fread(&number, sizeof number, 1, stdin) != 1) std::exit(0);
  return number;
}

template <class T>
T* read_array() {
  const int64_t count = read_number(), misalignment = read_number();
  if (count < 0) return nullptr;
  T* array = allocate<T>(count, misalignment);
  if (std::fread(array, sizeof(T), count, stdin) != size_t(count)) std::abort();
  return array;
}

struct Allocator {
  template <class T>
  T* scratch(int64_t count) {
    return allocate<T>(count);
  }
};

#ifdef EMULATE_CUDA
struct Runner : Allocator {
  template <class Kernel, class... Arguments>
  void launch(Kernel kernel, int64_t blocks, Arguments... arguments) {
    emulator::launch(blocks, sgrl::cuda::kThreads, [&] { kernel(arguments...); });
  }
};
using sgrl::cuda::run;
#else
struct Runner : Allocator {
  template <class F>
  void operator()(int64_t tasks, const F& f) const {
    // Only this machine's widest instruction set is compiled, which saves two thirds of the time.
#if defined(__AVX512VL__)
    while (tasks-- > 0) sgrl::cpu::as_avx512(f, tasks);
#elif defined(__AVX2__)
    while (tasks-- > 0) sgrl::cpu::as_avx2(f, tasks);
#else
    while (tasks-- > 0) sgrl::cpu::as_generic(f, tasks);
#endif
  }
};
using sgrl::cpu::run;
#endif

template <class T>
void write(const T* array, int64_t count) {
  if (count > 0) std::fwrite(array, sizeof(T), count, stdout);
}

template <class T>
void serve(Runner runner) {
  using W = sgrl::Wide<T>;
  const int64_t request = read_number(), rows = read_number(), width = read_number();
  T* out = allocate<T>(rows * width);
  const int64_t length = read_number();
  double* sums = length ? allocate<double>(length) : nullptr;
  if (request == 0) {
    const sgrl::Plan plan{read_array<int64_t>(),
                          read_array<int32_t>(),
                          read_array<double>(),
                          read_array<double>(),
                          read_array<int32_t>(),
                          read_number(),
                          rows,
                          read_number()};
    sgrl::Sweep<T> s{plan,
                     read_number(),
                     width,
                     read_array<T>(),
                     read_array<T>(),
                     read_number(),
                     read_array<T>(),
                     read_number(),
                     out,
                     sums};
    if (sums && !s.target) s.target = out, s.target_rows = rows;
    run(runner, s);
  } else if (request == 1) {
    run(runner, sgrl::UnitSumsBackward<T>{rows, width, read_array<T>(), read_array<W>(),
                                          read_array<T>(), out});
  } else if (request == 2) {
    run(runner, sgrl::BiasPReLU<T>{rows, width, read_array<T>(), read_array<W>(), read_array<W>(),
                                   read_array<T>(), out, sums});
  } else {
    run(runner, sgrl::CosineSum<T>{rows, width, read_array<T>(), read_array<T>(), *read_array<W>(),
                                   out, sums});
  }
  write(out, rows * width);
  write(sums, length);
}

int main() {
  constexpr void (*kTypes[])(Runner) = {serve<float>, serve<double>, serve<sgrl::BFloat16>,
                                        serve<sgrl::Half>};
  for (;;) {
    kTypes[read_number()]({});
    std::fflush(stdout);
    for (void* memory : allocations) std::free(memory);
    allocations.clear();
  }
}
