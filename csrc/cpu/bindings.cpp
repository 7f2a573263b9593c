// Registers the CPU kernels as torch.ops.sgrl_cpu.*; sgrl_dgl/ops adds autograd on top.
#include <atomic>
#include <vector>

#include "../tensors.h"
#include "layers.h"
#include "pages.h"
#include "sweep.h"

namespace sgrl::cpu {
namespace {

std::atomic<Isa> chosen_isa{best_isa()};

int64_t widest_isa() { return static_cast<int64_t>(best_isa()); }

void choose_isa(int64_t isa) {
  STD_TORCH_CHECK(0 <= isa && isa <= widest_isa(), "this processor lacks that instruction set");
  chosen_isa = static_cast<Isa>(isa);
}

// torch's own threads, each taking the next task when it is free, and torch's allocator.
struct Pool {
  const Tensor& like;
  Isa isa = chosen_isa;
  std::vector<Tensor> held = {};

  template <class F>
  void operator()(int64_t tasks, const F& f) const {
    if (tasks == 1) return run_as(isa, f, 0);
    std::atomic<int64_t> next{0};
    torch::stable::parallel_for(0, tasks, 1, [&](int64_t, int64_t) {
      for (int64_t task; (task = next++) < tasks;) run_as(isa, f, task);
    });
  }

  template <class T>
  T* scratch(int64_t count) {
    if (count == 0) return nullptr;
    held.push_back(new_empty(like, {count}, kTypeOf<T>));
    prepare_pages(*this, output<T>(held.back()), count * sizeof(T));
    return output<T>(held.back());
  }
};

Tensor empty(Tensor like, int64_t rows, int64_t width) {
  Tensor out = new_empty(like, {rows, width});
  prepare_pages(Pool{like}, out.mutable_data_ptr(), rows * width * out.element_size());
  return out;
}

struct Device {
  static Tensor matrix(const Tensor& like, int64_t rows) { return empty(like, rows, like.size(1)); }

  template <class Problem>
  static void run(const Problem& problem, const Tensor& like) {
    Pool pool{like};
    cpu::run(pool, problem);
  }
};

Tensor transpose_op(Tensor x) {
  return with_element_type(x, [&]<class T>(T) {
    Tensor out = empty(x, x.size(1), x.size(0));
    transpose(Pool{x}, x.size(0), x.size(1), elements<T>(x, x), output<T>(out));
    return out;
  });
}

bool is_intel() {
#if defined(__x86_64__)
  return __builtin_cpu_is("intel");
#else
  return false;
#endif
}

}  // namespace

STABLE_TORCH_LIBRARY(sgrl_cpu, m) {
  Ops<Device>::define(m);
  m.def("empty(Tensor like, int rows, int width) -> Tensor");
  m.def("transpose(Tensor x) -> Tensor");
  m.def("widest_isa() -> int");
  m.def("choose_isa(int isa) -> ()");
  m.def("is_intel() -> bool");
}

STABLE_TORCH_LIBRARY_IMPL(sgrl_cpu, CPU, m) {
  Ops<Device>::implement(m);
  m.impl("empty", TORCH_BOX(&empty));
  m.impl("transpose", TORCH_BOX(&transpose_op));
}

STABLE_TORCH_LIBRARY_IMPL(sgrl_cpu, CompositeExplicitAutograd, m) {
  m.impl("widest_isa", TORCH_BOX(&widest_isa));
  m.impl("choose_isa", TORCH_BOX(&choose_isa));
  m.impl("is_intel", TORCH_BOX(&is_intel));
}

}  // namespace sgrl::cpu
