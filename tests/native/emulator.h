// Runs CUDA device code on one host thread, with a fibre for each CUDA thread.
//
// Blocks, warps and lanes run in random orders, and a warp runs on until it meets a barrier, so a
// missing barrier shows as a wrong result. It knows nothing of streams, caches or speed.
#pragma once

#include <ucontext.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <random>
#include <vector>

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static

inline struct {
  unsigned x;
} threadIdx, blockIdx;

namespace emulator {

constexpr unsigned kWarp = 32;
constexpr size_t kStackBytes = 64 << 10;

enum class State { kReady, kShuffling, kAtBarrier, kDone };

using Context = void* [5];  // Of __builtin_setjmp, which unlike swapcontext makes no system call.

struct Thread {
  State state;
  Context context;
  double offered, received;
  unsigned partner;
};

inline std::vector<Thread> threads;
inline std::function<void()> kernel;
inline Context scheduler;
inline std::mt19937 rng;

[[noreturn]] inline void fail(const char* why) {
  std::fprintf(stderr, "emulator: %s\n", why);
  std::abort();
}

inline std::vector<unsigned> shuffled(unsigned first, unsigned count) {
  std::vector<unsigned> order(count);
  std::iota(order.begin(), order.end(), first);
  std::shuffle(order.begin(), order.end(), rng);
  return order;
}

__attribute__((noinline, no_sanitize("address"))) inline void jump(Context to) {
  __builtin_longjmp(to, 1);
}

__attribute__((noinline, no_sanitize("address"))) inline void change(Context from, Context to) {
  void (*volatile returns)(Context) = jump;  // ASan would clear the stack before a known jump.
  if (__builtin_setjmp(from) == 0) returns(to);
}

inline void pause(State state) {
  Thread& self = threads[threadIdx.x];
  self.state = state;
  change(self.context, scheduler);
}

inline void fibre() {
  for (;;) {
    pause(State::kDone);
    kernel();
  }
}

__attribute__((noinline, no_sanitize("address"))) inline void start_fibre(char* stack) {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stack;
  context.uc_stack.ss_size = kStackBytes;
  makecontext(&context, fibre, 0);
  if (__builtin_setjmp(scheduler) == 0) setcontext(&context);
}

inline void run_lanes(unsigned warp) {
  const unsigned first = rng(), stride = rng() | 1;
  for (unsigned i = 0; i < kWarp; ++i) {
    threadIdx.x = warp * kWarp + (first + i * stride) % kWarp;
    if (threads[threadIdx.x].state == State::kReady)
      change(scheduler, threads[threadIdx.x].context);
  }
}

// Wakes the threads if any is in `state`. All of them must then be.
inline bool release(Thread* first, size_t count, State state, const char* otherwise) {
  const size_t waiting =
      std::count_if(first, first + count, [&](auto& t) { return t.state == state; });
  if (waiting != 0 && waiting != count) fail(otherwise);
  for (size_t t = 0; t < waiting; ++t) first[t].state = State::kReady;
  return waiting != 0;
}

inline void run_warp(unsigned warp) {
  Thread* lanes = &threads[warp * kWarp];
  for (run_lanes(warp); release(lanes, kWarp, State::kShuffling, "a lane missed a shuffle");
       run_lanes(warp))
    for (unsigned l = 0; l < kWarp; ++l) lanes[l].received = lanes[lanes[l].partner].offered;
}

inline void launch(int64_t blocks, unsigned block_size, std::function<void()> body) {
  if (blocks < 1 || blocks > INT32_MAX || block_size > 1024 || block_size % kWarp)
    fail("invalid launch");
  kernel = body;
  if (threads.empty()) {
    threads.resize(block_size);
    for (threadIdx.x = 0; threadIdx.x < block_size; ++threadIdx.x)
      start_fibre(new char[kStackBytes]);
  }
  for (unsigned block : shuffled(0, blocks)) {
    blockIdx.x = block;
    for (Thread& thread : threads) thread.state = State::kReady;
    do {
      for (unsigned warp : shuffled(0, block_size / kWarp)) run_warp(warp);
    } while (release(threads.data(), block_size, State::kAtBarrier, "a thread missed a barrier"));
  }
}

}  // namespace emulator

inline void __syncthreads() { emulator::pause(emulator::State::kAtBarrier); }

template <class T>
T __shfl_xor_sync(unsigned mask, T value, unsigned step) {
  if (mask != ~0u || step >= emulator::kWarp) emulator::fail("only whole warps can shuffle");
  emulator::Thread& self = emulator::threads[threadIdx.x];
  self.offered = value;
  self.partner = threadIdx.x % emulator::kWarp ^ step;
  emulator::pause(emulator::State::kShuffling);
  return T(self.received);
}

inline void __syncwarp() { __shfl_xor_sync(~0u, 0, 0); }
