"""Reads the stored settings and models of earlier formats."""

from sgrl_dgl import storage
from sgrl_dgl.compat.first_recipe import Format1Constants
from sgrl_dgl.features.principal import PrincipalProjection
from sgrl_dgl.methods import recipes
from sgrl_dgl.model import model_id
from sgrl_dgl.training.settings import Settings


def read_settings(state: storage.State) -> Settings:
    """Return the stored settings of a model or a run, of any format."""
    constants = state.get("parts")
    if constants is not None and "lr_decay" in constants:
        return Settings.from_state_dict(state, Format1Constants(**constants))
    if constants is not None and "revision" not in constants:
        state = state | {"parts": constants | {"revision": 2}}
    return recipes.read_settings(state)


def upgrade_model(state: storage.State) -> storage.State:
    """Return a model file's state with the entries that format 1 lacks."""
    state = dict(state)
    if "model_id" not in state:
        state["model_id"] = model_id(state)
    if state["preprocessing"]["kind"] == PrincipalProjection.KIND:
        state["preprocessing"] = {"trust": 1.0, "likeness": 1.0} | state["preprocessing"]
    return state
