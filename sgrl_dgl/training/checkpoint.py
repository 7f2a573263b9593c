"""A trainer's whole state in one file."""

from pathlib import Path

import torch
from torch import nn

from sgrl_dgl import storage
from sgrl_dgl.errors import InputError
from sgrl_dgl.training.adam import AdamState
from sgrl_dgl.training.loop import Trainer


def weights_as_arrays(module: nn.Module) -> storage.Arrays:
    return {name: tensor.cpu().numpy() for name, tensor in module.state_dict().items()}


def load_weights(module: nn.Module, arrays: storage.Arrays) -> None:
    try:
        module.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
    except RuntimeError as error:
        raise InputError(f"the stored weights don't fit this encoder: {error}") from error


def save_checkpoint(trainer: Trainer, path: Path) -> None:
    """Write the trainer's state. If training has diverged, raise and keep the last good file."""
    trainer.read_losses()
    arrays = storage.add_prefix("weights", weights_as_arrays(trainer.method))
    for name, parameter in trainer.method.named_parameters():
        if not parameter.isfinite().all():
            raise trainer.divergence_error("the weights are not finite")
        if parameter in trainer.optimiser.state:
            for key, value in trainer.optimiser.state[parameter]._asdict().items():
                arrays[f"adam.{key}.{name}"] = value.cpu().numpy()
    steps = []
    for losses in trainer.step_losses:
        steps.append({name: loss.item() for name, loss in losses.items()})
    record = {"history": trainer.history, "steps": steps, "seconds": trainer.seconds}
    storage.write_arrays(path, "checkpoint", record, arrays)


def read_checkpoint(path: Path) -> storage.State | None:
    """Return the state in a checkpoint file, or None if there is no such file."""
    if not path.exists():
        return None
    record, arrays = storage.read_arrays(path, "checkpoint")
    return record | arrays


def restore_checkpoint(trainer: Trainer, state: storage.State) -> None:
    """Put the trainer back where `save_checkpoint` found it."""
    load_weights(trainer.method, storage.strip_prefix("weights", state))
    for name, parameter in trainer.method.named_parameters():
        if f"adam.step.{name}" in state:
            arrays = [state[f"adam.{key}.{name}"] for key in AdamState._fields]
            tensors = [torch.tensor(array, device=parameter.device) for array in arrays]
            trainer.optimiser.state[parameter] = AdamState(*tensors)
    trainer.history[:] = state["history"]  # In place, since the model shares this list.
    trainer.seconds = state["seconds"]
    trainer.step_losses = []
    for losses in state.get("steps", []):
        on_device = {
            name: torch.tensor(loss, device=trainer.device) for name, loss in losses.items()
        }
        trainer.step_losses.append(on_device)
