import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from experiments.faithfulness import DECIDERS, first_reason_is_right, planted, without
from pyro_gsnn import InputError, explain, make_model, read_tables, write_npz
from pyro_gsnn.__main__ import main
from pyro_gsnn.explanation.surroundings import closeness
from pyro_gsnn.explanation.trials import Trial, copies_of
from tests.graphs import planted_graph


@pytest.fixture(scope="module")
def gcn(graph):
    return make_model("gcn", epochs=30).fit(graph)


@pytest.fixture(scope="module")
def default(graph):
    return make_model(epochs=10, samples=4).fit(graph)


@pytest.mark.parametrize("decider", DECIDERS)
def test_what_decides_the_class_comes_first(decider):
    graph, truth = planted(decider, nodes=300)
    assert (
        first_reason_is_right(make_model(epochs=10, samples=4).fit(graph), graph, truth, decider, 10) >= 0.9
    )


@pytest.mark.parametrize("name", ["gcn", "default", "lp"])
def test_an_effect_is_what_removing_the_input_from_the_whole_graph_does(name, graph, request):
    """This graph is small enough for the surroundings to hold all of it."""
    model = make_model("lp").fit(graph) if name == "lp" else request.getfixturevalue(name)
    [found], probabilities = explain(model, graph, [7]), model.predict_proba(graph)[7]
    assert (found.label, found.confidence) == (
        str(probabilities.argmax()),
        pytest.approx(probabilities.max(), rel=1e-4),
    )
    sizes = [abs(reason.effect) for reason in found.reasons]
    assert sizes == sorted(sizes, reverse=True)
    own = [
        r for r in found.reasons if r.kind in ("column", "neighbour") and not r.via and r.value != "absent"
    ]
    assert len(own) >= 2
    for reason in own[:3]:
        after = model.predict_proba(without(graph, 7, [reason]))[7, probabilities.argmax()]
        assert reason.effect == pytest.approx(probabilities.max() - after, abs=1e-3)


def test_a_column_nearby_is_removed_from_the_nearest_nodes_alone(graph, gcn):
    [found] = explain(gcn, graph, [7])
    reason = next(r for r in found.reasons if r.kind == "nearby_column" and r.value is None)
    features = sp.csr_array(graph.features).toarray()
    features[closeness(graph.adjacency, 7, 300)[0][1:40], int(reason.name)] = 0
    after = gcn.predict_proba(graph.replace(features=sp.csr_array(features)))[7, int(found.label)]
    assert reason.effect == pytest.approx(found.confidence - after, abs=1e-5)


def test_unchanged_copies_of_a_graph_get_its_prediction(graph, default):
    copies, [rows] = copies_of(graph, [Trial(5, np.arange(120), [[], []])])
    assert list(rows) == [5, 125, 245]
    first, *others = default.predict_proba(copies).reshape(3, 120, -1)
    np.testing.assert_allclose(others, [first, first], atol=1e-5)
    np.testing.assert_allclose(first, default.predict_proba(graph), atol=1e-5)
    np.testing.assert_allclose(
        default.predict_distribution(copies, rows).probabilities, first[[5] * 3], atol=1e-5
    )


def test_closeness_is_a_truncated_pagerank(graph):
    steps = graph.adjacency.toarray() / graph.adjacency.sum(axis=1)[:, None].clip(1e-9)
    exact = sum(np.linalg.matrix_power(0.7 * steps, length)[3] for length in range(1, 7))
    nodes, scores = closeness(graph.adjacency, 3, 120)
    assert nodes[0] == 3 and scores[1:] == pytest.approx(exact[nodes[1:]], rel=1e-4)
    assert len(closeness(graph.adjacency, 3, 10)[0]) == 10


@pytest.mark.parametrize(("name", "kinds"), [("mlp", {"column"}), ("lp", {"neighbour"})])
def test_a_model_has_no_reason_that_it_does_not_read(name, kinds, graph):
    found = explain(make_model(name, epochs=20).fit(graph), graph, [1, 2, 3])
    assert {reason.kind for each in found for reason in each.reasons} == kinds


def test_one_column_is_found_among_many():
    rng, graph = np.random.default_rng(0), planted_graph(nodes=600, classes=2, per_class=200)
    features = 0.05 * rng.standard_normal((600, 400))
    features[:, 321] = 2 * graph.labels - 1
    graph = graph.replace(features=features)
    found = explain(make_model("mlp", epochs=40).fit(graph), graph, [0, 1])
    assert [(each.reasons[0].name, each.reasons[0].value) for each in found] == [
        ("321", "low"),
        ("321", "high"),
    ]


def test_reasons_for_another_class_have_the_other_sign(graph):
    graph = graph.replace(labels=graph.labels.clip(max=1), classes=["a", "b"])
    model = make_model("gcn", epochs=20).fit(graph)
    [one], [other] = (explain(model, graph, 0, about=name) for name in "ab")
    assert one.confidence + other.confidence == pytest.approx(1) and one.label == other.label
    assert one.reasons[0].effect == pytest.approx(-other.reasons[0].effect, abs=1e-5)


def test_a_node_without_links_or_words_is_no_error(graph, gcn):
    keep = sp.diags_array((np.arange(120) > 0).astype(float))
    [found] = explain(
        gcn, graph.replace(adjacency=keep @ graph.adjacency @ keep, features=keep @ graph.features), 0
    )
    assert all(reason.value == "absent" for reason in found.reasons)


def test_tables_are_explained_in_their_own_names():
    rng, names = np.random.default_rng(0), [f"u{row}" for row in range(200)]
    plans = rng.choice(["free", "gold"], 200)
    nodes = pd.DataFrame({"id": names, "plan": plans, "age": rng.normal(size=200), "label": plans == "gold"})
    graph = read_tables(pd.DataFrame(rng.choice(names, (300, 2)), columns=["source", "target"]), nodes)
    [found] = explain(make_model("mlp", epochs=30).fit(graph), graph, "u3")
    assert str(found.reasons[0]) == f"column plan is {plans[3]}"


def test_the_command(graph, gcn, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    gcn.save("model")
    write_npz(graph.replace(labels=None, split=None), "graph.npz")
    start = ["explain", "--model", "model", "--graph", "graph.npz", "--node", "4"]
    assert main([*start, "9", "--json"]) == 0
    printed, expected = json.loads(capsys.readouterr().out), explain(gcn, graph, [4, 9])
    assert printed == [each.to_dict() for each in expected]
    assert {"node", "label", "confidence"} < printed[0].keys() and {"kind", "name", "effect"} <= printed[0][
        "reasons"
    ][0].keys()
    assert main(start) == 0 and str(expected[0].reasons[0]) in capsys.readouterr().out
    assert main([*start, "nobody"]) == 2 and "no node 'nobody'" in capsys.readouterr().err
    assert main([*start, "--about", "x"]) == 2 and "choose from '0', '1', '2'" in capsys.readouterr().err


def test_the_function_survives_importing_the_module_of_its_name(graph, gcn):
    import pyro_gsnn.explain

    assert pyro_gsnn.explain(gcn, graph, [4]) == explain(gcn, graph, [4])


def test_a_model_that_is_not_local_is_refused(graph, gcn, monkeypatch):
    monkeypatch.setattr(type(gcn), "answers_locally", make_model("bgcn").answers_locally)
    with pytest.raises(InputError, match="another --model"):
        explain(gcn, graph, [0])
