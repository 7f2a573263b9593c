"""Prints the packages that `on_gpu.sh` needs, and that this Python lacks or has too old."""

from importlib import metadata

from packaging.requirements import Requirement

NEEDED = """
    torch>=2.10 numpy scipy pandas scikit-learn networkx chardet threadpoolctl safetensors filelock
    psutil pooch platformdirs tqdm setuptools>=77 pytest pytest-benchmark hypothesis
    graspologic-native>=1.3.1
"""


def is_installed(requirement):
    try:
        version = metadata.version(requirement.name)
    except metadata.PackageNotFoundError:
        return False
    return requirement.specifier.contains(version, prereleases=True)


if __name__ == "__main__":
    print(*(needed for needed in NEEDED.split() if not is_installed(Requirement(needed))))
