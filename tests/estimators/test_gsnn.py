"""What holds for GSNN under every backbone."""

import copy
import itertools

import numpy as np
import pyro
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pyro import poutine
from pyro.infer import SVI, Predictive, Trace_ELBO

from experiments.dense_gsnn import DenseGSNN
from pyro_gsnn import GSNN, FitWarning, Graph, InputError, Split
from pyro_gsnn.core.options.gsnn import GUIDES, PRIORS, GSNNOptions
from pyro_gsnn.estimators.gsnn import build_program
from pyro_gsnn.inference import predictive
from tests.graphs import planted_graph

KINDS = {
    "paper": {"preset": "paper"},
    "default": {},
    "diffusion": {"backbone": "diffusion"},
    "mini-batch": {"batch_size": 16, "members": ["diffusion"]},  # the one member that takes batches
}
every_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def quick(**options):
    return GSNN(**{"epochs": 4, "samples": 3, "device": "cpu"} | options)


def accuracy_on_test(model, graph):
    return (model.predict(graph) == graph.labels)[graph.split.test].mean()


def covering(*factors):
    """Half of all combinations, in which the values of any three factors still meet."""
    for picked in itertools.product(*map(enumerate, factors)):
        places, values = zip(*picked, strict=True)
        if sum(places) % 2 == 0:
            yield values


@pytest.mark.parametrize(
    ("backbone", "guide", "prior", "objective"),
    list(covering(["gcn", "gat", "diffusion"], GUIDES, PRIORS, ["balanced", "elbo"])),
)
def test_every_combination_trains_every_parameter_or_is_refused(
    graph, monkeypatch, backbone, guide, prior, objective
):
    options = {"backbone": backbone, "guide": guide, "prior": prior, "objective": objective}
    if guide == "point" and prior in ("mixture", "flow"):
        with pytest.raises(InputError, match="collapse"):
            quick(**options)
        return
    # Without weight decay, a parameter moves only if it gets a gradient.
    gsnn, states = quick(epochs=2, samples=1, patience=0, weight_decay=0, **options), []
    programs = []
    monkeypatch.setattr(
        "pyro_gsnn.estimators.gsnn.build_program",
        lambda *a: programs.append(build_program(*a)) or programs[0],
    )
    gsnn.fit(graph, on_epoch=lambda *_: states.append(copy.deepcopy(dict(programs[0].named_parameters()))))
    idle = {name for name, before in states[0].items() if torch.equal(before, states[1][name])}
    unused_by_a_point = {"networks.q_net2.scale.weight", "networks.q_net2.scale.bias"}
    assert idle <= (unused_by_a_point if guide == "point" else set())
    np.testing.assert_allclose(gsnn.predict_proba(graph).sum(1), 1, rtol=1e-5)
    assert np.isfinite(gsnn.summary_["kl_z"])


@pytest.mark.parametrize(
    "options",
    [{}, {"batch_size": 32, "members": ["diffusion"]}, {"preset": "paper-scarce", "epochs": 100}],
)
def test_it_learns(graph, options):
    assert accuracy_on_test(GSNN(samples=5, **options).fit(graph), graph) > 0.85


@pytest.mark.parametrize("floats_a_call", [1, 10**6])
def test_eq_11_equals_a_hand_loop(graph, monkeypatch, floats_a_call):
    monkeypatch.setattr(predictive, "_FLOATS_A_CALL", floats_a_call)
    gsnn = quick(preset="paper", epochs=20, samples=7).fit(graph)
    dense = DenseGSNN(graph, gsnn.program.networks.state_dict())
    draws = torch.stack([dense.p_net(z).exp() for z in gsnn.z_]).detach().double()
    entropy = torch.special.entr
    prediction = gsnn.predict_distribution(graph)
    assert len(gsnn.z_.unique(dim=0)) == 7
    np.testing.assert_allclose(prediction.probabilities, draws.mean(0), atol=1e-6)
    information = entropy(draws.mean(0)).sum(-1) - entropy(draws).sum(-1).mean(0)
    np.testing.assert_allclose(prediction.mutual_information, information, atol=1e-5)


@every_kind
def test_labels_outside_training_and_validation_change_no_bit(graph, kind):
    labels = np.random.default_rng(0).integers(-1, 3, graph.num_nodes)
    labels[graph.split.visible] = graph.labels[graph.split.visible]
    scrambled = graph.replace(labels=labels)
    first, second = (quick(epochs=14, **kind).fit(each).predict_proba(each) for each in (graph, scrambled))
    np.testing.assert_array_equal(first, second)


@every_kind
def test_a_seed_gives_one_result_and_the_process_is_left_alone(graph, kind):
    with pyro.get_param_store().scope():
        mine = pyro.param("first_weight", torch.ones(2))
        generator, validation = torch.get_rng_state(), pyro.infer.is_validation_enabled()
        first, other, again = (quick(seed=seed, **kind).fit(graph).predict_proba(graph) for seed in (0, 1, 0))
        assert list(pyro.get_param_store().keys()) == ["first_weight"]
        assert mine.tolist() == [1, 1]
        assert mine.grad is None
    assert torch.equal(torch.get_rng_state(), generator)
    assert pyro.infer.is_validation_enabled() == validation
    assert torch.tensor(1e-30) * 1e-10 > 0  # denormals are back
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("preset", ["paper", "default"])
def test_model_and_guide_are_ordinary_pyro_callables(graph, preset):
    first, second = (quick(preset=preset).fit(graph) for _ in range(2))
    untouched = first.predict_proba(graph)
    with pyro.get_param_store().scope():
        sites = poutine.trace(first.model).get_trace(graph).nodes
        assert sites["y_L"]["is_observed"]
        assert sites["y_U"]["value"].shape == (105, 3)
        draws = Predictive(first.model, guide=first.guide, num_samples=2, return_sites=["probs"])(graph)
        assert draws["probs"].shape == (2, 120, 3)
        SVI(second.model, second.guide, pyro.optim.ClippedAdam({"lr": 0.1}), Trace_ELBO()).step(graph)
    np.testing.assert_array_equal(first.predict_proba(graph), untouched)
    assert not np.allclose(second.predict_proba(graph), untouched)


@every_kind
def test_a_saved_model_predicts_the_same_and_labels_a_grown_graph(kind, tmp_path):
    grown = planted_graph(nodes=150)
    graph = grown.subgraph(np.arange(120)).replace(split=Split(np.arange(30)))
    gsnn = quick(epochs=60, prior="conditional", **kind).fit(graph)
    gsnn.save(tmp_path / "model")
    loaded = GSNN.load(tmp_path / "model", device="cpu")
    np.testing.assert_array_equal(loaded.predict_proba(graph), gsnn.predict_proba(graph))
    predicted = loaded.predict(Graph(grown.adjacency, grown.features))
    assert (predicted == grown.labels)[120:].mean() > 0.75


@every_kind
@settings(max_examples=8)
@given(
    nodes=st.integers(2, 14),
    density=st.sampled_from([0, 0.1, 1]),
    features=st.sampled_from(["none", "zero", "constant", "signed", "huge", "words"]),
    labelled=st.sampled_from([2, 3, 14]),
)
def test_odd_graphs_give_probabilities(kind, nodes, density, features, labelled):
    rng = np.random.default_rng(nodes)
    values = {
        "none": None,
        "zero": np.zeros((nodes, 40)),
        "constant": np.ones((nodes, 1)),
        "signed": rng.normal(size=(nodes, 3)),
        "huge": 1e6 * rng.normal(size=(nodes, 3)) + 1e8,
        "words": sp.random_array((nodes, 50), density=0.05, random_state=rng),
    }[features]
    labels = np.where(np.arange(nodes) < labelled, np.arange(nodes) % 3, -1)
    graph = Graph(
        sp.random_array((nodes, nodes), density=density, random_state=rng), values, labels, classes="abcd"
    )
    prediction = quick(epochs=17, **kind).fit(graph).predict_distribution(graph)
    np.testing.assert_allclose(prediction.probabilities.sum(1), 1, rtol=1e-4)
    assert (prediction.mutual_information >= 0).all()


def test_the_paper_presets_are_the_release():
    standard, scarce = (GSNNOptions.resolve(preset=name) for name in ("paper", "paper-scarce"))
    for options in (standard, scarce):
        assert (options.backbone, options.hidden, options.latent, options.samples) == ("gcn", 32, 32, 40)
        assert (options.lr, options.weight_decay, options.p_dropout, options.unlabelled_weight) == (
            0.01,
            5e-4,
            0.9,
            1,
        )
    assert (standard.patience, standard.q_dropout, standard.normalise_features) == (100, 0.5, True)
    assert (scarce.epochs, scarce.patience, scarce.q_dropout, scarce.normalise_features) == (200, 0, 0, False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": 0}, "at least 1"),
        ({"lr": float("nan")}, "finite"),
        ({"sample": 3}, "Did you mean --samples"),
        ({"latent": 8}, "no effect on the pool"),
        ({"preset": "paper", "batch_size": 64}, "no effect on the gcn"),
        ({"pin": ["height"]}, "choose from"),
        ({"class_prior": {"0": "5%"}}, "above 0"),
        ({"class_prior": {"fraud": 0.05}}, "the classes are 0, 1, 2"),
        ({"device": "cuda:99"}, "Use --device cpu"),
    ],
)
def test_bad_options_are_refused(graph, options, message):
    with pytest.raises(InputError, match=message):
        GSNN(**options).fit(graph)


@needs_cuda
@pytest.mark.parametrize("options", [{}, {"batch_size": 32}, {"preset": "paper"}, {"backbone": "gat"}])
def test_cuda_learns_and_its_model_predicts_alike_on_the_cpu(graph, options, tmp_path):
    gsnn = GSNN(device="cuda", **options).fit(graph)
    assert all(weight.is_cuda for weight in gsnn.program.state_dict().values())
    assert accuracy_on_test(gsnn, graph) > 0.8
    gsnn.save(tmp_path / "model")
    on_cpu = GSNN.load(tmp_path / "model", device="cpu")
    np.testing.assert_allclose(on_cpu.predict_proba(graph), gsnn.predict_proba(graph), atol=0.02)


def test_direction_that_the_graph_lacks_gets_a_warning():
    gsnn, directed = GSNN(directed="yes", members=["ridge"], epochs=1), planted_graph()
    assert not gsnn.fit(directed).notes_
    with pytest.warns(FitWarning, match="--directed yes has no effect"):
        gsnn.fit(directed.replace(adjacency=directed.adjacency))
