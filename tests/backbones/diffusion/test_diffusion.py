"""The diffusion's arithmetic, and that each part of z finds what was planted for it."""

import math

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.metrics import f1_score

from pyro_gsnn import GSNN, Graph, draw_split
from pyro_gsnn.backbones.diffusion import batches
from pyro_gsnn.backbones.diffusion.edges import CandidateEdges, find_lookalikes, random_pair_cosines
from pyro_gsnn.backbones.diffusion.filters import Filter
from pyro_gsnn.backbones.diffusion.operator import Diffusion
from pyro_gsnn.backbones.diffusion.probe import Probe
from pyro_gsnn.backbones.diffusion.walks import SampledRows, Walker
from pyro_gsnn.core.options.gsnn import GSNNOptions
from pyro_gsnn.graph import stratified_folds
from tests.graphs import planted_graph

CPU = torch.device("cpu")


def parameters(**values):
    return Filter(*(torch.tensor(float(values.get(name, 0))) for name in Filter._fields))


def small_links(seed, nodes=12):
    torch.manual_seed(seed)
    graph = Graph(sp.random_array((nodes, nodes), density=0.15, random_state=seed))
    points, edges = torch.randn(nodes, 4), graph.adjacency
    fitted = find_lookalikes(points, np.diff(edges.indptr)), random_pair_cosines(points)
    return graph, CandidateEdges.build(edges, points, torch.tensor([0, 1]), *fitted)


def as_dense(candidates, values):
    return (candidates.given.with_values(values) @ torch.eye(candidates.given.shape[0])).double().numpy()


@given(
    seed=st.integers(0, 50),
    depth=st.floats(0.05, 1.6),
    band=st.floats(0, 1.5),
    guard=st.floats(0, 8),
    distrust=st.floats(0, 4),
)
def test_diffusion_and_its_gradient_equal_dense_matrix_powers(seed, depth, band, guard, distrust):
    graph, candidates = small_links(seed)
    touches = np.add.outer(np.arange(12) < 2, np.arange(12) < 2)
    trust = np.exp(-guard * touches - distrust * as_dense(candidates, candidates.unlike))
    adjacency = graph.adjacency.toarray()
    weighted = adjacency * trust + 0.3 * as_dense(candidates, candidates.lookalike) + np.eye(12)
    s = weighted / np.sqrt(np.outer(weighted.sum(1), weighted.sum(1)))
    weights = [depth**k * (2.5**k / math.factorial(k)) ** band for k in range(5)]
    expected = sum(weight * np.linalg.matrix_power(s, k) for k, weight in enumerate(weights)) / sum(weights)

    values, upstream = torch.randn(12, 3, requires_grad=True), torch.randn(12, 3)
    settings = parameters(depth=depth, band=band, guard=guard, distrust=distrust, lookalikes=0.3)
    result = Diffusion(candidates, settings, 4) @ values
    result.backward(upstream)
    np.testing.assert_allclose(result.detach(), expected @ values.detach().numpy(), atol=1e-5)
    np.testing.assert_allclose(values.grad, expected.T @ upstream.numpy(), atol=1e-5)


def test_walks_estimate_the_diffusion_without_bias():
    _, candidates = small_links(0)
    settings = parameters(depth=0.8, lookalikes=0.2, guard=1)
    diffusion, rows, eye = Diffusion(candidates, settings, 3), torch.tensor([0, 5, 7]), torch.eye(12)
    walker = Walker(diffusion, 20_000)
    sampled = SampledRows(walker, rows)
    torch.testing.assert_close(
        sampled(settings) @ eye[sampled.sources], (diffusion @ eye)[rows], rtol=0, atol=0.01
    )
    for estimate, exact in zip(walker.powers(eye, rows), diffusion.powers(eye, rows), strict=True):
        torch.testing.assert_close(estimate, exact, rtol=0, atol=0.02)


@pytest.mark.parametrize("width", [4, 40])
def test_the_probe_is_ridge_regression_that_never_saw_the_label(graph, width):
    probe = Probe.of(graph, CPU, seed=0, folds=stratified_folds(graph.labels, graph.split.train, 5, 0))
    table = torch.randn(len(probe.rows), width, generator=torch.Generator().manual_seed(0))
    scores = probe.scores(table)
    for row in (0, 7, 20):
        seen = probe.member[probe.judge[row]].bool()
        assert not seen[row]
        ridge = Ridge(alpha=(2 / 15 + 0.002) * int(seen.sum()), fit_intercept=False)
        ridge.fit(table[seen].numpy(), probe.targets[seen].numpy() - 1 / 3)
        np.testing.assert_allclose(scores[row], ridge.predict(table[row, None].numpy())[0], atol=1e-4)


def fit(graph, **options):
    gsnn = GSNN(backbone="diffusion", samples=4, device="cpu", **options).fit(graph)
    return gsnn, (gsnn.predict(graph) == graph.labels)[graph.split.test].mean()


def test_z_sets_the_depth_by_whether_edges_help():
    helpful, useless = (planted_graph(nodes=600, homophily=share, per_class=30, val=0) for share in (0.9, 0))
    assert fit(helpful)[0].summary_["z_depth"] > 0.7
    gsnn, accuracy = fit(useless)
    assert gsnn.summary_["z_depth"] < 0.3
    assert accuracy > fit(useless, pin="depth")[1]


def test_a_faint_signal_survives_on_a_graph_that_mixes_fast():
    rng = np.random.default_rng(0)
    labels, sources = np.arange(2000) % 4, np.repeat(np.arange(2000), 8)
    alike = rng.integers(500, size=len(sources)) * 4 + labels[sources]
    targets = np.where(rng.random(len(sources)) < 0.5, alike, rng.integers(2000, size=len(sources)))
    features = rng.normal(size=(2000, 40)) + 0.12 * rng.normal(size=(4, 40))[labels]
    split = draw_split(labels, labels_per_class=20)
    gsnn, accuracy = fit(
        Graph.from_edges(sources, targets, 2000, features=features, labels=labels, split=split)
    )
    assert len(gsnn.program.networks.statistics.typical)
    assert accuracy > 0.9


def test_z_ignores_junk_edges_at_the_labels():
    clean = planted_graph(nodes=600, features=90, per_class=15, val=0, homophily=1)
    sources = np.repeat(clean.split.train, 8)
    targets = np.random.default_rng(0).integers(200, size=len(sources)) * 3 + (clean.labels[sources] + 1) % 3
    poisoned = clean.replace(adjacency=clean.adjacency + Graph.from_edges(sources, targets, 600).adjacency)
    assert fit(clean)[0].summary_["z_guard"] == 0
    gsnn, accuracy = fit(poisoned)
    assert any("untrustworthy" in sentence for sentence in gsnn.findings_)
    assert accuracy > 0.95


def test_z_reads_neighbours_whose_class_differs():
    rng = np.random.default_rng(0)
    labels, sources = np.arange(800) % 2, np.repeat(np.arange(800), 5)
    targets = rng.integers(400, size=len(sources)) * 2 + 1 - labels[sources]
    features = rng.normal(size=(800, 8)) + 0.25 * labels[:, None]
    split = draw_split(labels, labels_per_class=60)
    gsnn, accuracy = fit(
        Graph.from_edges(sources, targets, 800, features=features, labels=labels, split=split)
    )
    assert gsnn.summary_["z_contrast"] > 0
    assert accuracy > 0.9


@pytest.fixture(scope="module")
def rare_class():
    """5% positives, with as many labels for them as for the rest."""
    rng = np.random.default_rng(0)
    labels = (np.arange(2000) < 100).astype(int)
    features = rng.normal(size=(2000, 6)) + 1.0 * labels[:, None]
    split = draw_split(labels, labels_per_class=20)
    return Graph.from_edges(
        *rng.integers(2000, size=(2, 4000)), 2000, features=features, labels=labels, split=split
    )


def test_a_rare_class_is_not_predicted_as_often_as_it_was_labelled(rare_class):
    def share(**options):
        return fit(rare_class, **options)[0].predict(rare_class).mean()

    assert share(pin="shares") > share() + 0.1
    assert 0.02 < share() < 0.2
    assert 0.005 < share(class_prior={"1": 0.05}) < 0.08


def test_a_rare_class_is_found_from_randomly_drawn_labels():
    rng = np.random.default_rng(0)
    labels, sources = (np.arange(2000) < 120).astype(int), rng.integers(2000, size=6000)
    alike = np.where(labels[sources], rng.integers(120, size=6000), rng.integers(120, 2000, size=6000))
    targets = np.where(rng.random(6000) < 0.8, alike, rng.integers(2000, size=6000))
    features, split = rng.normal(size=(2000, 10)) + 0.5 * labels[:, None], draw_split(labels, label_rate=0.06)
    graph = Graph.from_edges(sources, targets, 2000, features=features, labels=labels, split=split)
    assert f1_score(labels[split.test], fit(graph)[0].predict(graph)[split.test]) > 0.8


def test_the_unit_of_edge_weights_and_of_columns_does_not_matter(rare_class):
    rescaled = rare_class.replace(
        adjacency=rare_class.adjacency * 1024, features=rare_class.features * 2.0 ** np.arange(-6, 12, 3)
    )
    first, second = (fit(each, epochs=5)[0].predict_proba(each) for each in (rare_class, rescaled))
    np.testing.assert_allclose(first, second, atol=1e-3)


def test_labels_are_not_recalled_for_other_nodes_with_the_same_ids(graph):
    gsnn, _ = fit(graph, epochs=1)
    assert gsnn.prepare(graph).inputs.votes.std() > 0.05
    assert gsnn.prepare(graph.replace(features=planted_graph(seed=1).features)).inputs.votes.std() < 1e-4


def test_size_and_free_memory_choose_the_batch(graph, monkeypatch):
    def chosen(parallel=False, **options):
        return batches.choose_batch_size(graph, GSNNOptions.resolve(**options), CPU, parallel)

    assert (chosen(), chosen(batch_size=64), chosen(parallel=True)) == (0, 64, 2048)
    monkeypatch.setattr(batches, "free_bytes", lambda device: 100_000)
    assert (chosen(), chosen(batch_size=0)) == (2048, 0)
