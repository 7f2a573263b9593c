"""Which device the work runs on."""

import torch

from sgrl_dgl.errors import InputError
from sgrl_dgl.messages import arg


def choose_device(name: str | torch.device) -> torch.device:
    """Return the device for "auto", "cpu", "cuda" or "cuda:N". Raise if there is no such one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = str(name).partition(":")
    if kind == "cpu":
        return torch.device("cpu")
    if kind != "cuda" or not (index == "" or index.isdigit()):
        raise InputError(f"{arg('device')} must be auto, cpu, cuda or cuda:N; got {name!r}")
    if not torch.cuda.is_available() or int(index or 0) >= torch.cuda.device_count():
        cause = "finds no such GPU" if torch.version.cuda else "was built without CUDA"
        raise InputError(
            f"{arg('device')} is {name}, but torch {torch.__version__} {cause}; use cpu or auto"
        )
    return torch.device("cuda", int(index) if index else torch.cuda.current_device())
