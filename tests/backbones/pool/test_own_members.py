"""A researcher's own member, as the manual shows it."""

import importlib
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch

from pyro_gsnn import GSNN, InputError, Member, load_model, write_npz
from pyro_gsnn.commands import predict
from tests.graphs import planted_graph

DOCS = Path(__file__).parents[3] / "docs"


@pytest.fixture
def my_member(monkeypatch):
    monkeypatch.syspath_prepend(DOCS / "examples")
    yield importlib.import_module("my_member")
    sys.modules.pop("my_member", None)


def test_the_manual_shows_the_example():
    assert (DOCS / "examples/my_member.py").read_text() in (DOCS / "ablations.md").read_text()


def test_a_pyg_network_learns_is_saved_and_is_imported_only_on_request(my_member, tmp_path):
    graph = planted_graph()
    gsnn = GSNN(members=[my_member.Sage], epochs=30, device="cpu").fit(graph)
    assert gsnn.options.members == ("my_member:Sage",)
    assert gsnn.summary_["z_weight_sage"] == pytest.approx(1)
    assert (gsnn.predict(graph) == graph.labels).mean() > 0.8
    gsnn.save(tmp_path / "model")
    np.testing.assert_array_equal(
        load_model(tmp_path / "model").predict_proba(graph), gsnn.predict_proba(graph)
    )

    del sys.modules["my_member"]
    with pytest.raises(InputError, match="give --members my_member:Sage"):
        load_model(tmp_path / "model")
    assert "my_member" not in sys.modules
    write_npz(graph, tmp_path / "graph.npz")
    flags = ["--model", tmp_path / "model", "--graph", tmp_path / "graph.npz", "--dry-run"]
    assert predict.main([*map(str, flags), "--members", "my_member:Sage"]) == 0


@pytest.mark.parametrize("task", ["number", "multi-label"])
def test_it_serves_the_other_tasks(my_member, task):
    graph = planted_graph(per_class=15)
    labels = graph.labels * 1.0 if task == "number" else np.eye(3, dtype=bool)[graph.labels]
    graph = graph.replace(labels=labels, task=task, classes=() if task == "number" else range(3))
    gsnn = GSNN(members=["my_member:Sage"], epochs=30, device="cpu").fit(graph)
    assert np.abs(gsnn.predict(graph) - 1.0 * labels).mean() < 0.6 * labels.std()


@dataclass
class Cheat(Member):
    """Repeats any label that it can find."""

    @classmethod
    def fit(cls, fit):
        return cls()

    def evidence(self, inputs, rows):
        return 5.0 * torch.tensor(inputs.graph.labels[rows, None] == np.arange(3))


def test_a_member_finds_no_held_out_or_validation_label():
    graph = planted_graph()
    batch = GSNN(members=[Cheat], epochs=1, device="cpu").fit(graph).prepare(graph)
    assert len(batch.labelled) == len(graph.split.visible)
    assert not batch.inputs.evidence[:, batch.labelled].any()
    assert batch.inputs.evidence[:, graph.split.train.tolist()].all()


class Narrow(Cheat):
    def evidence(self, inputs, rows):
        return torch.zeros(len(rows), 1)


@pytest.mark.parametrize(
    ("member", "cause"),
    [
        (Narrow, r"Narrow must give finite evidence of shape \(\d+, 3\)"),
        ("os:path", "derives from"),
        ("no:such", "imported"),
    ],
)
def test_a_member_that_breaks_the_contract_is_named(member, cause):
    with pytest.raises(InputError, match=cause):
        GSNN(members=[member], epochs=1, device="cpu").fit(planted_graph())
