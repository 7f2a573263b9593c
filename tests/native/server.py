"""Builds server.cpp, and offers its kernels with the signatures of `ops.torch_kernels`."""

import os
import shutil
import struct
import subprocess

import torch

from sgrl_dgl.ops.torch_kernels import compute_dtype
from tests.support import ROOT, require

SANITIZE = ["-O1", "-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
BUILDS = {  # The compiler with its flags, and what runs the result.
    "emulated cuda": (["g++", *SANITIZE, "-DEMULATE_CUDA"], []),
    "sanitized cpu": (["g++", *SANITIZE, "-march=native"], []),
    "arm": (["aarch64-linux-gnu-g++", "-O2", "-static"], ["qemu-aarch64"]),
}


TYPES = [torch.float32, torch.float64, torch.bfloat16, torch.float16]


def _bytes(tensor):
    return (
        tensor.detach().ravel().view(torch.uint8).numpy()
        if tensor.numel()
        else memoryview(bytearray())
    )


class KernelCrashed(Exception):
    pass


class Server:
    def __init__(self, build, folder, sources=ROOT / "csrc"):
        compiler, runner = BUILDS[build]
        for tool in compiler[:1] + runner:
            require(shutil.which(tool), tool)
        flags = ["-std=c++20", "-Wno-psabi", f"-I{sources}", "-o", folder / "server"]
        subprocess.run([*compiler, *flags, ROOT / "tests/native/server.cpp"], check=True)
        self.command, self.log, self.process = [*runner, folder / "server"], folder / "log", None

    def close(self):
        if self.process:
            self.process.communicate()
            self.process = None

    def _call(self, request, like, rows, length, arguments):
        """Gives a matrix of `rows` like this one, and `length` sums."""
        results = like.new_empty(rows, like.shape[1]), torch.empty(length, dtype=torch.float64)
        if not self.process:
            with self.log.open("w") as log:
                self.process = subprocess.Popen(
                    self.command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    env=os.environ
                    | {"ASAN_OPTIONS": "detect_leaks=0:detect_stack_use_after_return=0"},
                )
        for argument in [TYPES.index(like.dtype), request, *results[0].shape, length, *arguments]:
            if argument is None:
                message = struct.pack("2q", -1, 0)
            elif isinstance(argument, torch.Tensor):
                message = struct.pack("2q", argument.numel(), argument.data_ptr() % 16)
                message += _bytes(argument).tobytes()
            else:
                message = struct.pack("q", argument)
            self.process.stdin.write(message)
        self.process.stdin.flush()
        for result in results:
            if self.process.stdout.readinto(_bytes(result)) < result.nbytes:
                self.close()
                raise KernelCrashed(self.log.read_text())
        return results

    def sweep(self, indptr, indices, numbers, order, cols, hops, x, residual, target, measure):
        values, scales = (None, numbers) if numbers.dim() == 2 else (numbers, None)
        arguments = [
            indptr,
            indices,
            values,
            scales,
            order,
            len(indptr) - 1 - len(order),
            cols,
            hops,
            x,
        ]
        for matrix in residual, target:
            arguments += [matrix, 0 if matrix is None else len(matrix)]
        return self._call(0, x, len(order), measure * (x.shape[1] + 1), arguments)

    def unit_sums(self, h):
        nothing = torch.empty(0, dtype=torch.int32)
        plan = torch.zeros(1, dtype=torch.int64), nothing, nothing, nothing, 0, 1
        return self.sweep(*plan, h[:0], None, h, True)[1]

    def unit_sums_backward(self, h, g, add):
        return self._call(1, h, len(h), 0, [h, g, add])[0]

    def bias_prelu(self, x, bias, slope, grad):
        length = 0 if grad is None else 2 * x.shape[1]
        out, sums = self._call(2, x, len(x), length, [x, bias, slope, grad])
        return out, sums.view(-1, x.shape[1])

    def cosine_sum(self, z, t, factor):
        grad, total = self._call(
            3, z, len(z), 1, [z, t, torch.tensor(factor, dtype=compute_dtype(z.dtype))]
        )
        return total[0], grad
