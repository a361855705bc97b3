"""Held out means held out: no fit reads the labels of the fold that judges it."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st

from pyro_gsnn import Graph, Split
from pyro_gsnn.backbones.diffusion.filtering import fit_filter
from pyro_gsnn.backbones.pool.backbone import start_members
from pyro_gsnn.backbones.pool.folds import Folds
from pyro_gsnn.backbones.pool.member import find_member
from pyro_gsnn.backbones.pool.members.diffusion import DiffusionTraining
from pyro_gsnn.backbones.pool.members.network import DeepNetwork
from pyro_gsnn.backbones.pool.members.points import Points, diffusion_graph
from pyro_gsnn.backbones.pool.tabulation import Tabulation
from pyro_gsnn.backbones.pool.training_set import TrainingSet
from pyro_gsnn.core.options.gsnn import MEMBERS, GSNNOptions
from pyro_gsnn.features.aggregator import Aggregator
from pyro_gsnn.graph import Examples, Kind, Relation
from pyro_gsnn.graph.forward import forward_folds
from pyro_gsnn.training.parallel import Alone

CPU, NODES, EPOCHS = torch.device("cpu"), 160, 18
OPTIONS = GSNNOptions(epochs=EPOCHS, hidden=8, members=tuple(MEMBERS))


def households(task, linked):
    """Groups of four, whose labels are alike but for noise."""
    rng, group = np.random.default_rng(0), np.arange(NODES) // 4
    value = rng.normal(size=(NODES // 4, 3))[group] + 0.5 * rng.normal(size=(NODES, 3))
    labels = {"class": value.argmax(1), "multi-label": value > 0, "number": value[:, 0]}[task]
    lives_in = sp.csr_array((np.ones(NODES), (np.arange(NODES), group)))
    shared = {"features": value + rng.normal(size=value.shape), "labels": labels, "task": task}
    shared["split"] = Split(rng.permutation(NODES)[:120])
    if not linked:
        return Graph(lives_in @ lives_in.T, **shared)
    relations = [Relation("lives in", lives_in, "node", "home")]
    return Graph(relations=relations, num_nodes=NODES, other_kinds=[Kind("home", NODES // 4)], **shared)


def changed_at(graph, fold):
    labels = graph.labels.copy()
    if graph.task == "class":
        labels[fold] = 0
    else:
        labels[fold] = 1 - labels[fold]
    return graph.replace(labels=labels).for_fitting()


def shortened(fit):
    return replace(fit, options=replace(OPTIONS, epochs=2))


def assert_only_other_folds_move(evidence_of, graph, folds):
    sizes = [len(fold) for fold in folds.judged]
    before = evidence_of(graph)
    for at in (0, 3):
        for name, evidence in evidence_of(changed_at(graph, folds.judged[at])).items():
            pairs = zip(
                evidence[: sum(sizes)].split(sizes), before[name][: sum(sizes)].split(sizes), strict=True
            )
            assert [torch.equal(*pair) for pair in pairs] == [fold == at for fold in range(4)], name


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize("task", ["class", "multi-label", "number"])
@torch.no_grad()
def test_a_folds_labels_change_no_members_evidence_for_that_fold(task, linked):
    graph = households(task, linked).for_fitting()
    folds = Folds.of(graph, seed=0)
    tabulation = Tabulation.fit(Aggregator(graph, CPU), folds, OPTIONS.rank, OPTIONS.directed)
    kinds = [find_member(name) for name in MEMBERS if name != "diffusion"]

    def evidence_of(graph):
        torch.manual_seed(0)
        data = TrainingSet.given(Aggregator(graph, CPU), tabulation, folds, OPTIONS)
        assert "labels" in [view.of for view in data.whole.inputs.table.views]
        trainings, _ = start_members(kinds, data)
        trainings += DeepNetwork.start_after(replace(data, fits=[shortened(fit) for fit in data.fits]), [])
        assert {"propagation", "network"} < {training.member.title for training in trainings}
        return {training.member.title: training.evidence(data) for training in trainings}

    assert_only_other_folds_move(evidence_of, graph, folds)


@pytest.mark.parametrize("linked", [False, True])
def test_a_folds_labels_do_not_change_the_diffusion_for_that_fold(linked):
    graph = households("class", linked).for_fitting()
    first = TrainingSet.of(graph, OPTIONS, CPU)
    folds, inputs, points = first.folds, first.whole.inputs, Points.fit(first.whole)
    among = diffusion_graph(graph, inputs.encoder)
    chosen = fit_filter(
        among, points(inputs.table, among.num_nodes), points.spread, folds.all, OPTIONS, False
    )
    assert chosen.profile.parameters.votes > 0

    def evidence_of(graph):
        torch.manual_seed(0)
        data = TrainingSet.given(Aggregator(graph, CPU), first.tabulation, folds, OPTIONS)
        fitted = chosen.relabelled(diffusion_graph(graph, inputs.encoder), folds.all)
        training = DiffusionTraining(data, fitted, points, batch_size=0)
        for epoch in range(EPOCHS):
            training.step(epoch, data, Alone())
        return {"diffusion": training.evidence(data)}

    assert_only_other_folds_move(evidence_of, graph, folds)


@given(days=st.lists(st.integers(0, 30), min_size=1, max_size=80), horizon=st.integers(0, 9))
def test_a_forward_fold_is_later_than_every_horizon_that_it_learns_from(days, horizon):
    days, rows = np.array(days), np.arange(len(days))
    times = np.datetime64("2024-01-01") + days * np.timedelta64(1, "D")
    folds = forward_folds(Examples("node", rows, times, np.timedelta64(horizon, "D")), rows % 2, rows)
    for learnt, held_out in folds:
        first, last = days[held_out].min(), days[held_out].max()
        assert learnt.tolist() == np.flatnonzero((days + horizon <= first) & (days < first)).tolist()
        assert held_out.tolist() == np.flatnonzero((first <= days) & (days <= last)).tolist()
    judged = [row for fold in folds for row in fold.held_out]
    assert len(judged) == len(set(judged))
    assert not folds or days[folds[-1].held_out].max() == days.max()
