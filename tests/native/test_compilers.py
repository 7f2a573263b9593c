import re
import shutil
import subprocess

import pytest
from torch.utils.cpp_extension import include_paths

from tests.support import ROOT, require

pytestmark = pytest.mark.slow
ARCHITECTURES = [75, 80, 90, 120]
KERNELS = 50  # Twelve for each element type, and a total for each type of arithmetic.
NVCC = ["nvcc", "-std=c++20", "-O3", "-DUSE_CUDA", "-DTORCH_TARGET_VERSION=0x020a000000000000"]
NVCC += [f"-isystem={path}" for path in include_paths()]


@pytest.mark.parametrize("compiler", ["aarch64-linux-gnu-g++", "clang++"])
def test_the_cpu_kernels_compile_cleanly(tmp_path, compiler):
    require(shutil.which(compiler), compiler)
    flags = ["-std=c++20", "-O0", "-Wall", "-Wextra", "-Werror", "-Wno-psabi"]
    flags += [f"-isystem{path}" for path in include_paths()]
    command = [compiler, *flags, "-c", ROOT / "csrc/cpu/bindings.cpp", "-o", tmp_path / "out.o"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_cuda_compiles_for_every_architecture_without_spills(tmp_path):
    require(shutil.which("nvcc"), "nvcc")
    known = subprocess.check_output(["nvcc", "--list-gpu-code"], text=True).split()
    require("sm_120" in known, "nvcc 12.8 or later")
    flags = ["--threads=2", "-Xptxas=-v"]
    flags += [f"-gencode=arch=compute_{sm},code=sm_{sm}" for sm in ARCHITECTURES]
    command = [*NVCC, *flags, "-c", ROOT / "csrc/cuda/bindings.cu", "-o", tmp_path / "out.o"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    usage = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores", done.stderr)
    assert len(usage) >= KERNELS * len(ARCHITECTURES)
    assert set(usage) == {("0", "0")}, done.stderr


def test_the_gathers_inner_loop_is_mostly_arithmetic(tmp_path):
    for tool in "nvcc", "cuobjdump", "nvdisasm":
        require(shutil.which(tool), tool)
    source, cubin = tmp_path / "one.cu", tmp_path / "one.cubin"
    source.write_text(
        '#include "cuda/sweep.cuh"\nvoid* kernel = (void*)sgrl::cuda::sweep_kernel<float, 4, 32>;\n'
    )
    subprocess.run(
        [*NVCC, f"-I{ROOT}/csrc", "-arch=sm_90", "-cubin", source, "-o", cubin], check=True
    )
    sass = subprocess.check_output(["cuobjdump", "-sass", cubin], text=True)
    code = {int(at, 16): text for at, text in re.findall(r"/\*([0-9a-f]{4})\*/\s+(.*?);", sass)}
    jumps = ((at, re.search(r"BRA 0x([0-9a-f]+)", text)) for at, text in code.items())
    loops = ([code[i] for i in range(int(to[1], 16), at + 1, 16)] for at, to in jumps if to)
    # The shortest loop that reads shared entries and 16-byte packs of rows.
    inner = min((x for x in loops if "LDS" in str(x) and "LDG.E.128" in str(x)), key=len)
    assert sum("FFMA" in text for text in inner) >= 0.4 * len(inner), inner
