"""Builds csrc/ on the LibTorch stable ABI.

A library that fails to build leaves a `.unbuilt` file with the reason, which the package quotes
when it falls back on torch's sparse ops. SGRL_REQUIRE_NATIVE=1 makes such a failure an error.
"""

import os
import shutil
import subprocess
import sys
from glob import glob
from pathlib import Path

from setuptools import Extension, setup

if "SGRL_TORCH_FOLDER" in os.environ:
    sys.path.append(os.environ["SGRL_TORCH_FOLDER"])

import torch
from torch.utils import cpp_extension

STABLE_ABI = "-DTORCH_TARGET_VERSION=0x020a000000000000"  # torch 2.10
STANDARD = "-std=c++20"  # torch 2.10 and 2.11 would choose C++17.
HEADERS = glob("csrc/**/*.h", recursive=True) + glob("csrc/cuda/*.cuh")
CXX_FLAGS = [
    STANDARD,
    STABLE_ABI,
    "-O3",
    "-g0",
    "-ffp-contract=fast",
    "-fno-trapping-math",  # Lets loops with a comparison vectorise; changes no result.
    "-fno-math-errno",
    "-fvisibility=hidden",
    "-Wno-psabi",
]


def cpu_library() -> Extension:
    return cpp_extension.CppExtension(
        "sgrl_dgl.ops._cpu",
        ["csrc/cpu/bindings.cpp"],
        depends=HEADERS,
        extra_compile_args={"cxx": CXX_FLAGS},
        py_limited_api=True,
    )


def cuda_obstacle() -> str | None:
    """Why the CUDA library can't be built here, if it can't."""
    if os.environ.get("SGRL_BUILD_CUDA") == "0":
        return "SGRL_BUILD_CUDA was 0 when it was installed"
    if not torch.version.cuda:
        return "it was installed beside a torch without CUDA"
    # torch takes the folder above nvcc for the toolkit, which is wrong if nvcc is a wrapper script.
    homes = [home for home in (cpp_extension.CUDA_HOME, "/usr/local/cuda") if home]
    homes = [home for home in homes if Path(home, "include/cuda_runtime.h").exists()]
    if not homes or not shutil.which("nvcc", path=f"{homes[0]}/bin"):
        return "no CUDA toolkit was found (set CUDA_HOME)"
    cpp_extension.CUDA_HOME = homes[0]
    banner = subprocess.check_output([f"{homes[0]}/bin/nvcc", "--version"], text=True)
    if f"release {torch.version.cuda.partition('.')[0]}." not in banner:
        return f"torch was built for CUDA {torch.version.cuda}, and {homes[0]} is another release"
    return None


def cuda_library() -> Extension:
    if not torch.cuda.is_available():  # Otherwise torch builds for the GPUs that it sees.
        os.environ.setdefault("TORCH_CUDA_ARCH_LIST", "7.5;8.0;9.0+PTX")
    return cpp_extension.CUDAExtension(
        "sgrl_dgl.ops._cuda",
        ["csrc/cuda/bindings.cu"],
        depends=HEADERS,
        extra_compile_args={
            "cxx": [STANDARD],
            "nvcc": [
                STANDARD,
                STABLE_ABI,
                "-DUSE_CUDA",
                "-O3",
                "-lineinfo",
                "-Xcompiler=-fvisibility=hidden",
            ],
        },
        py_limited_api=True,
    )


class BuildLibraries(cpp_extension.BuildExtension):
    """Builds each library on its own, so that one failure costs neither another nor the install."""

    extensions: list[Extension]
    compiler: object
    inplace: bool

    def run(self) -> None:
        libraries, compiler, inplace, built = self.extensions, self.compiler, self.inplace, []
        for library in libraries:
            self.extensions, self.compiler = [library], compiler
            try:
                super().run()
            except Exception as error:
                if os.environ.get("SGRL_REQUIRE_NATIVE") == "1":
                    raise
                print(f"warning: {library.name} was not built: {error}", file=sys.stderr)
                self.inplace = inplace
                self.leave_note(library.name, explain(error))
            else:
                self.note_path(library.name).unlink(missing_ok=True)
                built.append(library)
        if CUDA_OBSTACLE:
            self.leave_note("sgrl_dgl.ops._cuda", CUDA_OBSTACLE)
        self.extensions = built

    def note_path(self, name: str) -> Path:
        return Path(self.get_ext_fullpath(name)).with_name(name.rpartition(".")[2] + ".unbuilt")

    def leave_note(self, name: str, reason: str) -> None:
        note = self.note_path(name)
        note.parent.mkdir(parents=True, exist_ok=True)
        for stale in note.parent.glob(f"{note.stem}.*"):
            stale.unlink()
        note.write_text(reason, encoding="utf-8")


def explain(error: Exception) -> str:
    compiler = cpp_extension.get_cxx_compiler().split()[0]
    if not shutil.which(compiler):
        return f"no C++ compiler was found (looked for `{compiler}`)"
    return "its build failed with: " + " ".join(str(error).split())[:300]


CUDA_OBSTACLE = cuda_obstacle()
LIBRARIES = [cpu_library()] if CUDA_OBSTACLE else [cpu_library(), cuda_library()]
ONLY = os.environ.get("SGRL_BUILD_ONLY", "")  # "cpu" or "cuda", so that two builds can run at once.
setup(
    ext_modules=[library for library in LIBRARIES if library.name.endswith(ONLY)],
    cmdclass={"build_ext": BuildLibraries},
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)
