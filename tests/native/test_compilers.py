import re
import shutil
import subprocess

import pytest
from torch.utils.cpp_extension import include_paths

from tests.support import ROOT, require

pytestmark = pytest.mark.slow
ARCHITECTURES = [75, 80, 86, 89, 90, 100, 120]
KERNELS = 14  # Three for each element type and pack size, and a total for each type.


@pytest.mark.parametrize("compiler", ["aarch64-linux-gnu-g++", "clang++"])
def test_the_cpu_kernels_compile_cleanly(tmp_path, compiler):
    require(shutil.which(compiler), compiler)
    flags = ["-std=c++20", "-O1", "-Wall", "-Wextra", "-Werror", "-Wno-psabi"]
    flags += [f"-isystem{path}" for path in include_paths()]
    command = [compiler, *flags, "-c", ROOT / "csrc/cpu/bindings.cpp", "-o", tmp_path / "out.o"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_cuda_compiles_for_every_architecture_without_spills(tmp_path):
    require(shutil.which("nvcc"), "nvcc")
    known = subprocess.check_output(["nvcc", "--list-gpu-code"], text=True).split()
    require("sm_120" in known, "nvcc 12.8 or later")
    flags = ["-std=c++20", "-O3", "-DUSE_CUDA", "-DTORCH_TARGET_VERSION=0x020a000000000000"]
    flags += ["--threads=2", "-Xptxas=-v", *(f"-isystem={path}" for path in include_paths())]
    flags += [f"-gencode=arch=compute_{sm},code=sm_{sm}" for sm in ARCHITECTURES]
    command = ["nvcc", *flags, "-c", ROOT / "csrc/cuda/bindings.cu", "-o", tmp_path / "out.o"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    usage = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores", done.stderr)
    assert len(usage) >= KERNELS * len(ARCHITECTURES)
    assert set(usage) == {("0", "0")}, done.stderr
