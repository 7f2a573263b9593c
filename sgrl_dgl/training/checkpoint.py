"""A trainer's whole state in one file."""

from pathlib import Path
from typing import Any

import torch
from torch import nn

from sgrl_dgl import storage
from sgrl_dgl.errors import InputError
from sgrl_dgl.training.loop import Trainer

State = tuple[dict[str, Any], storage.Arrays]


def weights(module: nn.Module) -> storage.Arrays:
    return {name: tensor.cpu().numpy() for name, tensor in module.state_dict().items()}


def load_weights(module: nn.Module, arrays: storage.Arrays) -> None:
    try:
        module.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
    except RuntimeError as error:
        raise InputError(f"the stored weights don't fit this encoder: {error}") from error


def save_checkpoint(trainer: Trainer, path: Path) -> None:
    trainer.read_losses()
    arrays = storage.prefixed("weights", weights(trainer.method))
    for name, parameter in trainer.method.named_parameters():
        if not parameter.isfinite().all():  # Keep the last good checkpoint.
            raise trainer.diverged("the weights are not finite")
        for key, value in trainer.optimiser.state.get(parameter, {}).items():
            arrays[f"adam.{key}.{name}"] = value.cpu().numpy()
    steps = [{name: loss.item() for name, loss in step.items()} for step in trainer.step_losses]
    record = {"history": trainer.history, "steps": steps, "seconds": trainer.seconds}
    storage.write_arrays(path, "checkpoint", record, arrays)


def read_checkpoint(path: Path) -> State | None:
    return storage.read_arrays(path, "checkpoint") if path.exists() else None


def restore(trainer: Trainer, state: State) -> None:
    record, arrays = state
    load_weights(trainer.method, storage.under("weights", arrays))
    for name, parameter in trainer.method.named_parameters():
        if f"adam.step.{name}" in arrays:
            trainer.optimiser.state[parameter] = {
                key: torch.tensor(arrays[f"adam.{key}.{name}"], device=parameter.device)
                for key in ("step", "exp_avg", "exp_avg_sq")
            }
    trainer.history[:], trainer.seconds = record["history"], record["seconds"]
    trainer.step_losses = [
        {name: torch.tensor(loss, device=trainer.device) for name, loss in step.items()}
        for step in record.get("steps", [])
    ]
