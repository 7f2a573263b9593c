// Work is cut into tasks by its shape alone. Each task has its own partial sums, and those are
// added in task order, so no result depends on the number of threads or on which ran what.
//
// A kernel takes a `Pool`: pool(n, f) calls f(Bytes<N>{}, task) once for each task in [0, n),
// and pool.scratch<T>(n) gives memory that lasts as long as the pool.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace sgrl::cpu {

inline int64_t count_tasks(int64_t elements) {
  constexpr int64_t kGrain = 1 << 16, kMost = 256;
  return std::clamp<int64_t>(elements / kGrain, 1, kMost);
}

struct Range {
  int64_t begin, end;
};

inline Range share(int64_t n, int64_t task, int64_t tasks) {
  return {n * task / tasks, n * (task + 1) / tasks};
}

template <class T>
class PartialSums {
 public:
  // A cache line of padding keeps two threads from writing to one line.
  PartialSums(int64_t tasks, int64_t length)
      : tasks_(tasks), length_(length), stride_(length + 64 / sizeof(T)), sums_(tasks * stride_) {}

  T* of(int64_t task) { return sums_.data() + task * stride_; }

  void total(double* out) {
    std::fill_n(out, length_, 0.0);
    for (int64_t task = 0; task < tasks_; ++task)
      for (int64_t c = 0; c < length_; ++c) out[c] += of(task)[c];
  }

 private:
  int64_t tasks_, length_, stride_;
  std::vector<T> sums_;
};

}  // namespace sgrl::cpu
