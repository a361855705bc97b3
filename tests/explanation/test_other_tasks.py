import numpy as np
import pytest
import scipy.sparse as sp

from pyro_gsnn import explain, make_model
from pyro_gsnn.graph import Block, Graph, Kind, Relation, Split
from tests.oracle import multi_label_case, number_case


def fitted(graph, **arguments):
    return make_model(epochs=3, members=("ridge",), samples=4).fit(graph, **arguments)


def test_a_numbers_effects_are_in_its_units():
    """The number is 100 + 10 times the sum of four standard columns."""
    graph, _ = number_case()
    model, row = fitted(graph), 200 + abs(graph.features[200:]).max(axis=1).argmax()
    [found], values = explain(model, graph, row), graph.features[row]
    assert (
        found.label == pytest.approx(model.predict_distribution(graph).value[row], rel=1e-4)
        and found.confidence is None
    )
    assert (found.reasons[0].kind, found.reasons[0].name) == ("column", str(abs(values).argmax()))
    assert found.reasons[0].effect == pytest.approx(10 * values[abs(values).argmax()], rel=0.3)


def test_each_of_several_labels_has_its_own_reason():
    graph, _ = multi_label_case(classes=3)
    model, row = fitted(graph), 200 + graph.features[200:].min(axis=1).argmax()
    [whole] = explain(model, graph, row)
    assert whole.label == whole.about == "0|1|2"
    assert [explain(model, graph, row, about=k)[0].reasons[0].name for k in range(3)] == ["0", "1", "2"]


def test_a_ranking_is_explained_by_the_class_to_find(graph):
    model = fitted(graph, positive="2")
    [found] = explain(model, graph, 0)
    assert found.about == "2"
    assert found.confidence == pytest.approx(model.predict_proba(graph)[0, 2], rel=1e-4)


def test_linked_tables_name_the_relation_the_neighbour_and_its_column():
    """Users are fraud if their device is rooted. Cards say nothing."""
    rng, users = np.random.default_rng(0), np.arange(300)
    device, card = rng.integers(60, size=(2, 300))
    rooted = np.column_stack([np.arange(60) % 2, rng.random(60)])
    devices = Kind(
        "device",
        60,
        rooted,
        (Block("", "numbers", 0, 2, ("rooted", "age")),),
        np.array([f"d{k}" for k in range(60)], object),
    )
    relations = [
        Relation(name, sp.csr_array((np.ones(300), (users, ends)), shape=(300, 60)), "user", kind)
        for name, ends, kind in (("logins", device, "device"), ("payments", card, "card"))
    ]
    graph = Graph(
        features=rng.random((300, 2)),
        labels=device % 2,
        split=Split(users[:200]),
        relations=relations,
        num_nodes=300,
        kind="user",
        other_kinds=[devices, Kind("card", 60)],
    )
    [found] = explain(fitted(graph), graph, 250)
    assert {(reason.kind, reason.name, reason.source) for reason in found.reasons[:3]} == {
        ("relation", "logins", None),
        ("neighbour", f"d{device[250]}", "device"),
        ("nearby_column", "rooted", "device"),
    }
    assert all(reason.effect > 0 for reason in found.reasons[:3])
