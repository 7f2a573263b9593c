"""The public names, and how each is called."""

import functools
import importlib
import inspect
import subprocess
import sys

import pytest

import sgrl_dgl

EXPORTED = {
    "sgrl_dgl": "SGRL GraphData InputError TrainingError evaluate evaluate_links load_dataset "
    "load_graph most_similar ops suggest_links",
    "sgrl_dgl.data": "fit_preprocessor",
    "sgrl_dgl.nn": "Batch Encoder Predictor SGRLModel alignment_loss ema_update",
    "sgrl_dgl.ops": "Adjacency backend_name propagate scattering_loss tcm tcm_scatter",
}

SIGNATURES = {
    "SGRL": "recipe='auto', hidden_dim=None, hops=None, epochs=None, online_lr=None, "
    "target_lr=None, momentum=None, seed=0, device='auto', *, encoder='gcn', layers=None, "
    "method='sgrl', without=(), drop_edges=None, drop_features=None, temperature=None, "
    "batch_size=None, fanout=None",
    "SGRL.fit": "self, graph, features=None, *, callback=None",
    "SGRL.fit_transform": "self, graph, features=None, *, callback=None, out=None",
    "SGRL.transform": "self, graph, features=None, *, out=None",
    "SGRL.fit_classifier": "self, graph, features=None, *, labels=None",
    "SGRL.predict": "self, graph, features=None",
    "SGRL.save": "self, path",
    "SGRL.load": "path, *, encoder=None, device='auto'",
    "load_dataset": "name, data_dir=None",
    "load_graph": "edges, features=None, labels=None, *, ids=None, source_column=None, "
    "target_column=None, weight_column=None, id_column=None, label_column=None, "
    "label_id_column=None, header=None, mmap=False",
    "evaluate": "embeddings, labels, train_fraction=None, *, labels_per_class=None, splits=10, "
    "seed=0",
    "evaluate_links": "model, graph, features=None",
    "most_similar": "embeddings, nodes=None, *, top=10",
    "suggest_links": "embeddings, graph, nodes=None, *, top=10",
    "data.fit_preprocessor": "features",
    "nn.Batch.from_graph": "graph, features, layers=1, hops=1, device='cpu'",
    "nn.Encoder": "in_dim, hidden_dim, layers=1, kind='gcn'",
    "nn.Predictor": "dim, hidden_dim",
    "nn.SGRLModel": "online, target, predictor, momentum=0.99",
    "nn.SGRLModel.loss": "self, batch",
    "nn.SGRLModel.after_step": "self",
    "nn.SGRLModel.embed": "self, batch",
    "nn.alignment_loss": "predictor, h, target",
    "nn.ema_update": "target, online, momentum",
    "ops.Adjacency": "matrix",
    "ops.Adjacency.from_graph": "graph",
    "ops.Adjacency.to": "self, device",
    "ops.Adjacency.transpose": "self",
    "ops.tcm_scatter": "adj, h_online, h_target=None, hops=1, *, average=None",
    "ops.tcm": "adj, h, hops=1",
    "ops.propagate": "adj, h, hops=1",
    "ops.scattering_loss": "h",
    "ops.backend_name": "device='cpu'",
}


@pytest.mark.parametrize("name", EXPORTED)
def test_a_module_exports_its_names(name):
    module, frozen = importlib.import_module(name), set(EXPORTED[name].split())
    assert frozen <= set(module.__all__)
    assert [name for name in frozen if not hasattr(module, name)] == []


def test_importing_the_package_is_enough_to_reach_its_modules():
    """In a process of its own, since any earlier import of a module would set the attribute."""
    reached = [f"{module}.{name}" for module, names in EXPORTED.items() for name in names.split()]
    program = "\n".join(["import sgrl_dgl", *reached])
    subprocess.run(
        [sys.executable, "-c", f"import sys; sys.path[:] = {sys.path!r}\n{program}"], check=True
    )


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_signature_only_grows(name):
    frozen = inspect.signature(eval(f"lambda {SIGNATURES[name]}: None")).parameters
    found = inspect.signature(functools.reduce(getattr, name.split("."), sgrl_dgl)).parameters

    positional = [p.name for p in frozen.values() if p.kind is not p.KEYWORD_ONLY]
    assert list(found)[: len(positional)] == positional
    for parameter in frozen.values():
        assert found[parameter.name].kind is parameter.kind, parameter
        if parameter.default is not parameter.empty:
            assert found[parameter.name].default == parameter.default, parameter
    for added in (found[name] for name in found.keys() - frozen.keys()):
        variadic = added.kind in (added.VAR_POSITIONAL, added.VAR_KEYWORD)
        assert variadic or added.default is not added.empty, added


def test_the_errors_keep_their_bases():
    assert issubclass(sgrl_dgl.InputError, ValueError)
    assert issubclass(sgrl_dgl.TrainingError, RuntimeError)
