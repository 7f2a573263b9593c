// Registers the CUDA kernels as torch.ops.sgrl_cuda.*; sgrl_dgl/ops adds autograd on top.
#include <cuda_runtime.h>
#include <torch/csrc/stable/accelerator.h>

#include <climits>
#include <stdexcept>
#include <string>
#include <vector>

#include "../tensors.h"
#include "layers.cuh"
#include "sweep.cuh"

namespace sgrl::cuda {
namespace {

// The stable ABI replaces the allocator's error with one that doesn't name the cause.
Tensor allocate(const Tensor& like, std::vector<int64_t> shape, ScalarType type) {
  try {
    return new_empty(like, shape, type);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(std::string("CUDA out of memory: ") + error.what());
  }
}

// The current stream of a tensor's device. Nothing here waits for the GPU, and all memory comes
// from torch's allocator, so a CUDA graph can capture the ops.
class Stream {
 public:
  explicit Stream(const Tensor& like) : like_(like), guard_(like.get_device_index()) {
    TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(like.get_device_index(), &stream_));
  }

  // The allocator reuses freed memory in stream order, so it may be freed before the kernels run.
  template <class T>
  T* scratch(int64_t count) {
    if (count == 0) return nullptr;
    held_.push_back(allocate(like_, {count}, kTypeOf<T>));
    return output<T>(held_.back());
  }

  template <class Kernel, class... Arguments>
  void launch(Kernel kernel, int64_t blocks, Arguments... arguments) {
    STD_TORCH_CHECK(blocks <= INT_MAX, "the matrix is too large for one CUDA grid");
    kernel<<<unsigned(blocks), kThreads, 0, static_cast<cudaStream_t>(stream_)>>>(arguments...);
    const cudaError_t status = cudaGetLastError();
    STD_TORCH_CHECK(status == cudaSuccess, "a CUDA launch failed: ", cudaGetErrorString(status));
  }

 private:
  Tensor like_;
  torch::stable::accelerator::DeviceGuard guard_;
  void* stream_ = nullptr;
  std::vector<Tensor> held_;
};

struct Device {
  static Tensor matrix(const Tensor& like, int64_t rows) {
    return allocate(like, {rows, like.size(1)}, like.scalar_type());
  }

  template <class Problem>
  static void run(const Problem& problem, const Tensor& like) {
    Stream stream(like);
    cuda::run(stream, problem);
  }
};

}  // namespace

STABLE_TORCH_LIBRARY(sgrl_cuda, m) { Ops<Device>::define(m); }

STABLE_TORCH_LIBRARY_IMPL(sgrl_cuda, CUDA, m) { Ops<Device>::implement(m); }

}  // namespace sgrl::cuda
