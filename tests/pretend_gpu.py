"""A GPU for tests on machines that have none.

Within `pretend_gpu()`, torch lists one GPU. Its tensors are ordinary CPU tensors whose storage is
kept in a set, so they hold real values, and the CPU library stands in for the CUDA one. They give
"cuda:0" as their device, and they are held to CUDA's rules:

- An op may not mix them with tensors on the host, other than scalars and indices.
- NumPy can't read them, and the host's random generator can't fill them.

Each copy between host and GPU is logged, and so is each op for which the host would have to wait.
Only the thread that entered the block is watched. Streams, memory, speed and the GPU's own random
generators are not modelled.
"""

import contextlib
import dataclasses
import inspect
import weakref
from pathlib import Path

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from sgrl_dgl.ops import backend

GPU = torch.device("cuda:0")
MEMORY_BYTES = 80 * 10**9
TORCH_FOLDER = str(Path(torch.__file__).parent)

CUDA_ANSWERS = {
    "is_available": True,
    "device_count": 1,
    "current_device": 0,
    "get_device_capability": (9, 0),
    "mem_get_info": (MEMORY_BYTES, MEMORY_BYTES),
    "memory_allocated": 0,
    "memory_reserved": 0,
    "max_memory_allocated": 0,
}
BACKWARD_FUNCTIONS = (Tensor.backward, torch.autograd.backward, torch.autograd.grad)
INDEXING_OPS = ("index", "index_put", "index_put_", "_index_put_impl_")
# The host needs a value from the GPU for these: their result, its shape, or an error code.
WAITING_TAGS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
WAITING_OPS = ("_linalg_check_errors", "_linalg_eigh", "_linalg_svd")

# Views share a storage, and so its device. These sets outlive a block, as cached tensors do.
GPU_STORAGES = weakref.WeakSet()
PINNED_STORAGES = weakref.WeakSet()


class DeviceError(Exception):
    """CUDA would refuse this. It is no `RuntimeError`, so that no handler of ours can hide it."""


@dataclasses.dataclass
class Log:
    """What passed between the host and the GPU."""

    uploaded_bytes: int = 0
    downloaded_bytes: int = 0
    waits: list[str] = dataclasses.field(default_factory=list)  # Each with its file and line.
    gpu_ops: int = 0


class PretendGpu:
    """Knows which tensors are on the GPU, and logs what the host asks of it."""

    def __init__(self):
        self.log = Log()
        # Torch's C++ makes temporaries from no tensor. They go where the Python call's work is.
        self.call_is_on_gpu = False

    def holds(self, tensor):
        return tensor.layout == torch.strided and tensor.untyped_storage() in GPU_STORAGES

    def place(self, result):
        for tensor in tensors_in(result):
            GPU_STORAGES.add(tensor.untyped_storage())

    def log_wait(self, cause):
        self.log.waits.append(f"{cause} at {calling_line()}")

    def log_upload(self, source, non_blocking=False):
        self.log.uploaded_bytes += source.nbytes
        if not (non_blocking and source.untyped_storage() in PINNED_STORAGES):
            self.log_wait("upload")

    def log_download(self, source):
        self.log.downloaded_bytes += source.nbytes
        self.log_wait("download")


class PythonCalls(TorchFunctionMode):
    """Answers the calls that name a device, which a torch without CUDA would refuse."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu
        self.handlers = {
            Tensor.device.__get__: self.device,
            Tensor.is_cuda.__get__: gpu.holds,
            Tensor.is_cpu.__get__: lambda tensor: self.device(tensor).type == "cpu",
            Tensor.to: self.to,
            Tensor.cpu: lambda tensor: self.to(tensor, "cpu"),
            Tensor.cuda: lambda tensor: self.to(tensor, GPU),
            Tensor.pin_memory: self.pin_memory,
        }

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function in self.handlers:
            return self.handlers[function](*args, **kwargs)

        on_gpu = any(self.gpu.holds(tensor) for tensor in tensors_in([args, kwargs]))
        if on_gpu and function in (Tensor.numpy, Tensor.__array__):
            raise DeviceError("NumPy can't read a tensor on the GPU")
        if on_gpu and function is Tensor.tolist:
            self.gpu.log_download(args[0])
        if kwargs.get("device") is not None:
            return self.create(function, args, kwargs)

        with self.working_on(on_gpu):
            if function in BACKWARD_FUNCTIONS:
                # Torch suspends a mode while it handles a call, but our gradients need this one.
                with self:
                    return torch.overrides.redispatch_function(function, types, args, kwargs)
            return function(*args, **kwargs)

    @contextlib.contextmanager
    def working_on(self, on_gpu):
        previous = self.gpu.call_is_on_gpu
        self.gpu.call_is_on_gpu = on_gpu
        try:
            yield
        finally:
            self.gpu.call_is_on_gpu = previous

    def device(self, tensor):
        if self.gpu.holds(tensor):
            return GPU
        return tensor.device

    def create(self, function, args, kwargs):
        """Run a function that is told the device of its result, such as `torch.zeros`."""
        device = torch.device(kwargs["device"])
        if device.type != "cuda":
            with self.working_on(False):
                return function(*args, **kwargs)
        kwargs = kwargs | {"device": "cpu"}
        if function in (torch.tensor, torch.as_tensor):  # Their values come from the host.
            with self.working_on(False):
                return self.to(function(*args, **kwargs), GPU)
        with self.working_on(True):
            result = function(*args, **kwargs)
        self.gpu.place(result)
        return result

    def to(self, tensor, *args, copy=False, **kwargs):
        if args and isinstance(args[0], Tensor):
            args = (self.device(args[0]), args[0].dtype, *args[1:])
        device, dtype, non_blocking, _ = torch._C._nn._parse_to(*args, **kwargs)
        dtype = dtype or tensor.dtype
        if device is None or device.type == self.device(tensor).type:
            return tensor.to(dtype, copy=copy)

        moved = tensor.to(dtype, copy=True)
        if device.type == "cuda":
            self.gpu.log_upload(tensor, non_blocking)
            self.gpu.place(moved)
        else:
            self.gpu.log_download(tensor)
            GPU_STORAGES.discard(moved.untyped_storage())
        return moved

    def pin_memory(self, tensor):
        if self.gpu.holds(tensor):
            raise DeviceError("only a tensor on the host can be pinned")
        pinned = tensor.clone()
        PINNED_STORAGES.add(pinned.untyped_storage())
        return pinned


class Ops(TorchDispatchMode):
    """Holds every op, forward or backward, to CUDA's rules, and puts its result on its device."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        name = op.overloadpacket.__name__
        inputs = list(tensors_in([args, kwargs]))
        if name == "copy_":
            self.log_copy(*args[:2])
            return op(*args, **kwargs)

        on_gpu = self.gpu.call_is_on_gpu
        if inputs:
            on_gpu = any(self.gpu.holds(tensor) for tensor in inputs)
        if not on_gpu or name == "_has_compatible_shallow_copy_type":  # `Module.to` asks that.
            return op(*args, **kwargs)

        if kwargs.get("generator") is not None:
            raise DeviceError(f"{op} draws on the GPU from the host's generator")
        if name in INDEXING_OPS:
            self.check_indexing(op, *args[:3])
        else:
            self.check_one_device(op, inputs)
            if name in WAITING_OPS or WAITING_TAGS.intersection(op.tags):
                self.gpu.log_wait(name)
        result = op(*args, **kwargs)
        self.gpu.place(result)
        self.gpu.log.gpu_ops += 1
        return result

    def log_copy(self, destination, source):
        if self.gpu.holds(source) and not self.gpu.holds(destination):
            self.gpu.log_download(source)
        if self.gpu.holds(destination) and not self.gpu.holds(source):
            self.gpu.log_upload(source)

    def check_one_device(self, op, inputs):
        for tensor in inputs:
            if tensor.dim() > 0 and not self.gpu.holds(tensor):
                shape = list(tensor.shape)
                raise DeviceError(f"{op} mixes devices: its {shape} tensor is on the host")

    def check_indexing(self, op, indexed, indices, values=None):
        """Indices may be on the host, but are then uploaded. A mask must first be counted."""
        self.check_one_device(op, tensors_in([indexed, values]))
        for index in tensors_in(indices):
            if not self.gpu.holds(index):
                self.gpu.log_upload(index)
            elif index.dtype == torch.bool:
                self.gpu.log_wait("mask")


def tensors_in(value):
    """Yield the tensors in nested lists, tuples and dictionaries."""
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, dict):
        yield from tensors_in(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)


def calling_line():
    """Return the innermost line on the stack that is neither torch's nor this file's."""
    frame = inspect.currentframe()
    while frame.f_code.co_filename.startswith((TORCH_FOLDER, __file__)):
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"


@contextlib.contextmanager
def pretend_gpu():
    """Give torch one GPU within the block, and yield it."""
    cpu_failure = backend.load_failure("cpu")
    gpu = PretendGpu()
    with pytest.MonkeyPatch.context() as patch:
        for name, answer in CUDA_ANSWERS.items():
            patch.setattr(torch.cuda, name, lambda *args, answer=answer, **kwargs: answer)
        patch.setattr(backend, "load_failure", lambda device_type: cpu_failure)
        patch.setattr(torch.ops, "sgrl_cuda", torch.ops.sgrl_cpu)
        try:
            with backend.use_backend("auto"), PythonCalls(gpu), Ops(gpu):
                yield gpu
        finally:
            backend._kernels_of.cache_clear()
