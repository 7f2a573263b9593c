"""`help()` on a public name is enough to use it."""

import doctest
import functools
import inspect

import pytest

import sgrl_dgl
from sgrl_dgl import SGRL, nn, ops

METHODS = [
    name
    for name in vars(SGRL)
    if name[0] != "_" and callable(getattr(SGRL, name)) and not name.endswith("_request")
]
PUBLIC = [
    *(name for name in sgrl_dgl.__all__ if name != "ops" and not name.endswith("Error")),
    *(f"SGRL.{name}" for name in METHODS),
    *(f"ops.{name}" for name in ops.__all__),
    *(f"nn.{name}" for name in nn.__all__),
    "ops.Adjacency.from_graph",
    "nn.Batch.from_graph",
    "data.fit_preprocessor",
]
MADE_FOR_THE_USER = "GraphData", "nn.Batch"  # Their constructors are not public.


@pytest.mark.parametrize("name", PUBLIC)
def test_it_describes_each_parameter_and_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    public = functools.reduce(getattr, name.split("."), sgrl_dgl)
    text = inspect.getdoc(public)
    described = text.partition("Parameters\n")[2].partition("Examples\n")[0]
    heads = " ".join(line.partition(" : ")[0] for line in described.split("\n") if line[:1] != " ")
    if name not in MADE_FOR_THE_USER:
        parameters = set(inspect.signature(public).parameters) - {"self"}
        assert parameters <= set(heads.replace(",", " ").split())
    if not inspect.isclass(public) and inspect.signature(public).return_annotation is not None:
        assert "Returns\n" in text

    names = dict(vars(inspect.getmodule(public)))
    example = doctest.DocTestParser().get_doctest(text, names, name, None, None)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example)
    assert (failed, attempted > 0) == (0, True)
