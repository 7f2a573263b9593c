"""Reads the stored settings and models of earlier formats."""

from sgrl_dgl import storage
from sgrl_dgl.compat.first_recipe import Format1Constants
from sgrl_dgl.features.principal import PrincipalProjection
from sgrl_dgl.methods import recipes
from sgrl_dgl.model import model_id
from sgrl_dgl.training.settings import Settings

# What the `fast` recipe of format 2 did, without storing it.
FORMAT_2_CONSTANTS = {
    "max_widths": [None, None, None, None, None, 26],
    "width_multiple": 1,
    "max_own_hidden_width": None,
    "unskews_columns": False,
    "has_views_beside_users_encoder": True,
}


def read_settings(state: storage.State) -> Settings:
    """Return the stored settings of a model or a run, of any format."""
    constants = state.get("parts")
    if constants is not None and "lr_decay" in constants:
        return Settings.from_state_dict(state, Format1Constants(**constants))
    if constants is not None and "max_widths" not in constants:
        state = state | {"parts": constants | FORMAT_2_CONSTANTS}
    return recipes.read_settings(state)


def upgrade_model(state: storage.State) -> storage.State:
    """Return a model file's state with the entries that format 1 lacks."""
    state = dict(state)
    if "model_id" not in state:
        state["model_id"] = model_id(state)
    if state["preprocessing"]["kind"] == PrincipalProjection.KIND:
        state["preprocessing"] = {"trust": 1.0, "likeness": 1.0} | state["preprocessing"]
    return state
