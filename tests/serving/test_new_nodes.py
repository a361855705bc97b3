"""A request must give what the same rows give when they are added to the fit's tables."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Data

from pyro_gsnn import GSNN, Graph, InputError, NewNodePredictor, make_model, read_tables
from pyro_gsnn.serving.requests import RequestReader
from tests.graphs import planted_graph

pytestmark = pytest.mark.filterwarnings("ignore::pyro_gsnn.errors.ReadingWarning", "ignore:.*knows no kinds")
OLD, ALL = 36, 40
rng = np.random.default_rng(0)
group = np.arange(ALL) % 2
PEOPLE = pd.DataFrame(
    {
        "person": [f"{row:03}" for row in range(ALL)],
        "age": np.where(
            np.arange(ALL) % 13 == 11, np.nan, (30 + 9 * group + rng.normal(size=ALL) * 5).round(1)
        ),
        "town": rng.choice(["Aix", "Bath", "Köln"], ALL),
        "joined": [f"20{10 + row % 9}-03-{10 + row % 17}" for row in range(ALL)],
        "phone": [f"p{row % 8}" for row in range(ALL - 2)] + ["new", "new"],
        "team": np.array(["red", "blue"])[group],
    }
)
DEVICES = pd.DataFrame({"serial": [f"d{row}" for row in range(7)], "price": np.arange(7) * 1.5})
PAIRS = np.column_stack([np.repeat(np.arange(1, ALL), 3), rng.random(3 * ALL - 3)])
CALLS = pd.DataFrame(
    {
        "caller": PEOPLE["person"].to_numpy()[PAIRS[:, 0].astype(int)],
        "callee": PEOPLE["person"].to_numpy()[PAIRS.prod(axis=1).astype(int)],  # an earlier person
        "minutes": rng.integers(1, 9, len(PAIRS)).astype(float),
        "way": rng.choice(["voice", "video"], len(PAIRS)),
    }
)
USES = pd.DataFrame({"user": PEOPLE["person"], "device": [f"d{row % 6}" for row in range(ALL - 1)] + ["d6"]})


def records(frame):
    """As a client would send them."""
    return json.loads(frame.to_json(orient="records"))


def tables(case, people, calls, uses, devices):
    plain = {"nodes": people, "edges": calls[["caller", "callee"]]}
    return {
        "plain": plain,
        "weighted types": plain | {"edges": calls, "weight_column": "minutes", "edge_type_column": "way"},
        "edge columns": plain | {"edges": calls},
        "link columns": {"nodes": people, "link_columns": "phone"},
        "kinds": {
            "nodes": {"user": people, "device": devices},
            "edges": {("user", "calls", "user"): plain["edges"], ("user", "uses", "device"): uses},
        },
    }[case]


def fitted(case, model=None, **options):
    parts = PEOPLE[:OLD], CALLS[: 3 * OLD - 3], USES[:OLD], DEVICES[:6]
    graph = read_tables(**tables(case, *parts), **{"label_column": "team", "id_column": "person"} | options)
    return NewNodePredictor((model or make_model("gcn", epochs=3)).fit(graph), graph)


def request(case):
    new = PEOPLE[OLD:].drop(columns="team"), CALLS[3 * OLD - 3 :], USES[OLD:], DEVICES[6:]
    people, calls, uses, devices = map(records, new)
    if case == "kinds":
        return {"user": people, "device": devices}, calls + uses
    return people, None if case == "link columns" else calls


def dense(matrix):
    return matrix if matrix is None or isinstance(matrix, np.ndarray) else matrix.toarray()


@pytest.mark.parametrize("case", ["plain", "weighted types", "edge columns", "link columns", "kinds"])
def test_a_request_equals_the_longer_tables(case):
    predictor = fitted(case)
    model, grown = predictor.classifier, predictor.grown(*request(case))
    whole = read_tables(**tables(case, PEOPLE, CALLS, USES, DEVICES), encoding=model.encoding_)
    for ours, theirs in zip(grown.kinds, whole.kinds, strict=True):
        np.testing.assert_equal([ours.ids, dense(ours.features)], [theirs.ids, dense(theirs.features)])
    for ours, theirs in zip(grown.relations, whole.relations, strict=True):
        np.testing.assert_array_equal(dense(ours.edges), dense(theirs.edges))

    answer = predictor.predict(*request(case))
    assert answer["node"].tolist() == ["036", "037", "038", "039"]
    np.testing.assert_allclose(answer[["p_blue", "p_red"]], model.predict_proba(whole)[OLD:], atol=1e-6)
    assert predictor.predict(**RequestReader.of(predictor.graph).example())["node"].tolist() == ["new node"]


@pytest.mark.parametrize(("weights", "expected"), [([10, 1, 7], 17), ([1, 1, 1], 2), (None, 1)])
def test_a_repeated_edge_weighs_what_it_would_in_a_fit(weights, expected):
    rows = pd.DataFrame(
        {"source": list("aba"), "target": list("bcb")} | ({"weight": weights} if weights else {})
    )
    graph = read_tables(rows[:2], labels={"a": "p", "c": "q"})
    predictor = NewNodePredictor(make_model("gcn", epochs=1).fit(graph), graph)
    assert predictor.grown([{"id": "a"}], records(rows[2:])).adjacency[0, 1] == expected
    assert read_tables(rows, encoding=graph.encoding).adjacency[0, 1] == expected


def test_composite_and_null_keys_are_read_as_in_the_tables():
    people = PEOPLE[["town", "age", "team"]].assign(number=PEOPLE.groupby("town").cumcount())
    orders = people[["number", "town"]].assign(
        coupon=np.resize(["c1", None, "c2", "NULL"], ALL), amount=np.arange(ALL) * 1.5
    )

    def read(rows, **options):
        return read_tables({("user", "coupon"): orders[:rows]}, {"user": people[:rows]}, **options)

    graph = read(OLD, label_column="team")
    predictor = NewNodePredictor(make_model("gcn", epochs=3).fit(graph), graph)
    whole = read(ALL, encoding=graph.encoding)
    answer = predictor.predict(records(people[OLD:]), records(orders[OLD:]))
    assert answer["node"].tolist() == whole.ids[OLD:].tolist()
    expected = predictor.classifier.predict_proba(whole)[OLD:]
    np.testing.assert_allclose(answer[["p_blue", "p_red"]], expected, atol=1e-6)


def test_edge_attr_comes_as_a_list():
    ends = torch.tensor(PAIRS[:, 0]).long(), torch.tensor(PAIRS.prod(axis=1)).long()
    values = torch.tensor(np.column_stack([CALLS["minutes"], CALLS["way"] == "voice"])).long()

    def data(nodes):
        rows = slice(3 * nodes - 3)
        labels = torch.tensor(group[:nodes])
        return Data(torch.ones(nodes, 1), torch.stack(ends)[:, rows], values[rows], labels)

    model = make_model("gcn", epochs=3).fit(data(ALL - 1))
    edges = [
        {"source": ALL - 1, "target": int(ends[1][at]), "edge_attr": values[at].tolist()}
        for at in (-3, -2, -1)
    ]
    answer = NewNodePredictor(model, data(ALL - 1)).predict([{"id": ALL - 1, "features": [1]}], edges)
    np.testing.assert_allclose(answer[["p_0", "p_1"]], model.predict_proba(data(ALL))[-1:], atol=1e-6)


@pytest.fixture(scope="module")
def plain():
    return fitted("weighted types")


def test_a_known_id_is_that_node_with_or_without_new_columns(plain):
    as_fitted = plain.classifier.predict_proba(plain.graph)[5]
    rows = [{"person": "005"}, *records(PEOPLE[5:6]), *records(PEOPLE[5:6].assign(age=90))]
    bare, same, older = (plain.predict([row])[["p_blue", "p_red"]].to_numpy()[0] for row in rows)
    np.testing.assert_allclose([bare, same], [as_fitted] * 2, atol=1e-6)
    assert abs(older - as_fitted).max() > 1e-4


NODE = {"person": "x", "age": None, "town": "Aix", "joined": None, "phone": None}
EDGE = {"caller": "x", "callee": "001", "way": "voice"}


@pytest.mark.parametrize(
    ("nodes", "edges", "cause"),
    [
        ([], [], "no 'node' to label"),
        ("people.csv", [], "nodes is of type str"),
        ([NODE, 3], [], r"nodes\[1\] is of type int"),
        ({"device": [NODE]}, [], "no kind 'device'"),
        ([NODE | {"person": None}], [], "has no 'person'"),
        ([NODE | {"person": ["x"]}], [], "as text or a whole number"),
        ([NODE, NODE], [], "repeats the id 'x'"),
        ([{"person": "x", "age": 3}], [], "lacks .*'town'"),
        ([NODE | {"age": "old"}], [], r"nodes\[0\].*'age'.*'old'"),
        ([NODE], [EDGE | {"callee": "1"}], r"edges\[0\] names the node '1', which is neither"),
        ([NODE], [{"caller": "x", "way": "voice"}], "has no 'callee'"),
        ([NODE], [EDGE | {"way": "fax"}], "'fax'; the fit had 'video', 'voice'"),
        ([NODE], [EDGE | {"minutes": -1}], "from 0 up"),
        ([NODE], [EDGE | {"minutes": 10**400}], "from 0 up"),
        ([NODE], {"mail": [EDGE]}, "isn't clear which"),
    ],
)
def test_a_bad_request_names_its_cause(plain, nodes, edges, cause):
    with pytest.raises(InputError, match=cause):
        plain.predict(nodes, edges)


@pytest.mark.parametrize(
    "bad",
    [
        {"person": "no such id"},
        {key.replace("age", "Age"): value for key, value in NODE.items()},
        {"person": "005", "Age": 90},
        NODE | {"age": "1,234"},
    ],
)
def test_a_record_that_is_refused_alone_is_refused_beside_a_good_one(plain, bad):
    good = NODE | {"person": "good", "age": "800,50"}
    for nodes in ([bad], [bad, good], [good, bad]):
        with pytest.raises(InputError, match=rf"nodes\[{nodes.index(bad)}\]"):
            plain.predict(nodes)


CELLS = {
    "age": [None, 41, 40.5, "40.5", "40,50", "1.040", "1.040,5", "$41", "NA", True, 2**60],
    "town": [None, "Aix", " bath", 7, 7.5, True, ["Aix"]],
    "joined": [None, "2015-03-04", "03/04/2015", "13/04/2015", "04/13/2015", "4 Mar 2015", "04.03.2015"],
    "phone": [None, "p1", "p1|p2", ["p1", "p3"], 7, 7.5, 1e15],
}


@pytest.fixture(scope="module")
def linking():
    return fitted("link columns")


@given(
    st.lists(
        st.fixed_dictionaries({name: st.sampled_from(each) for name, each in CELLS.items()}),
        max_size=4,
        min_size=2,
    )
)
def test_each_record_is_read_as_it_is_alone(linking, rows):
    def read(nodes):
        """Each node's features and linked values; None if the request is refused."""
        try:
            graph = linking.grown(nodes)
        except InputError:
            return None
        links, values = dense(graph.relations[-1].edges), graph.kinds[-1].ids
        return [
            (list(dense(graph.features)[row]), set(values[links[row] > 0]))
            for row in range(OLD, graph.num_nodes)
        ]

    nodes = [row | {"person": f"x{at}"} for at, row in enumerate(rows)]
    alone = [read([node]) for node in nodes]
    if None in alone:
        assert read(nodes) is None
    if accepted := [node for node, found in zip(nodes, alone, strict=True) if found]:
        assert read(accepted) == [found[0] for found in alone if found]


def test_numbers_in_two_styles_are_one_number(plain):
    styles = [800.5, "800,50", "800.50"]
    features = dense(
        plain.grown([NODE | {"person": f"x{at}", "age": age} for at, age in enumerate(styles)]).features
    )
    np.testing.assert_array_equal(
        features[OLD:], dense(plain.grown([NODE | {"age": 800.5}]).features)[[OLD] * 3]
    )


def test_an_answer_ignores_records_that_no_edge_joins_to_it():
    predictor = fitted("plain", GSNN(epochs=2, samples=2))
    others = [NODE | {"person": f"other {at}", "age": 1e4, "town": "Bath"} for at in range(50)]
    alone, among = (predictor.predict([NODE, *more], [EDGE])["p_red"][0] for more in ([], others))
    assert among == pytest.approx(alone, abs=1e-6)


def test_deep_nesting_is_refused(plain):
    deep = []
    for _ in range(5000):
        deep = [deep]
    with pytest.raises(InputError, match="nested"):
        plain.predict([NODE | {"town": deep}])


def test_a_fit_with_knn_links_a_new_node_to_the_nearest():
    graph = read_tables(
        nodes=PEOPLE[["person", "team"]].assign(x=np.arange(ALL) - 9.5), label_column="team", knn=2
    )
    grown = NewNodePredictor(make_model("gcn", epochs=1).fit(graph), graph).grown([{"person": 7e3, "x": 0.1}])
    assert (grown.ids[-1], *grown.ids[grown.adjacency[[ALL]].indices]) == ("7000", "009", "010")


def test_features_of_an_array_come_as_a_list_or_by_position(graph):
    predictor = NewNodePredictor(make_model("gcn", epochs=3).fit(graph), graph)
    nodes = [{"id": "a", "features": [2.0] + [0] * 29}, {"id": "b", "features": {"0": 2}}]
    grown = predictor.grown(nodes, [{"source": "a", "target": 7}, {"source": 7, "target": "a"}])
    np.testing.assert_array_equal(grown.features[-2:].toarray(), 2 * np.eye(30)[[0, 0]])
    assert grown.adjacency[[120]].toarray().tolist() == [np.eye(122)[7].tolist()]
    for wrong in ([1, 2], {"30": 1}, {"-1": 1}, "many", None):
        with pytest.raises(InputError, match="a list of 30 numbers"):
            predictor.predict([{"id": "a", "features": wrong}])


def test_without_a_record_a_large_graph_is_seen_only_around_the_request(monkeypatch):
    graph = planted_graph(nodes=3000, degree=4, per_class=40, val=0)
    model = make_model("gcn", epochs=15).fit(graph)
    nodes = [{"id": f"n{row}", "features": graph.features[[row]].toarray()[0]} for row in range(10)]
    edges = [
        {"source": f"n{row}", "target": other}
        for row in range(10)
        for other in graph.adjacency[[row]].indices
    ]
    exact = NewNodePredictor(model, graph, reach=1).predict(nodes, edges, exact=True)
    sizes, predict = [], model.predict_distribution
    monkeypatch.setattr(
        model, "predict_distribution", lambda part, rows: sizes.append(part.num_nodes) or predict(part, rows)
    )
    near = NewNodePredictor(model, graph, reach=50)
    assert near.predict(nodes, edges)["label"].tolist() == exact["label"].tolist()
    assert len(near.predict(nodes[:1])) == 1
    assert 250 <= sizes[0] <= 700 and sizes[-1] == 3


@pytest.mark.parametrize("case", ["weighted types", "edge columns", "link columns", "kinds"])
@pytest.mark.parametrize("with_record", [False, True])
def test_a_part_of_linked_tables_serves(case, with_record, monkeypatch):
    exact = fitted(case, GSNN(members=["ridge", "sparse"], epochs=2, samples=2) if with_record else None)
    monkeypatch.setattr("pyro_gsnn.serving.new_nodes._WHOLE_UP_TO", 0)
    near = NewNodePredictor(exact.classifier, exact.graph, reach=20).predict(*request(case))
    expected = exact.classifier.predict_proba(exact.grown(*request(case)))[OLD:]
    np.testing.assert_allclose(near[["p_blue", "p_red"]], expected, atol=0.003 if with_record else 1e-5)


def test_a_graph_without_features_needs_only_ids(graph):
    bare = Graph(graph.adjacency, labels=graph.labels)
    edges = pd.DataFrame({"source": "a", "target": [0, 3, 6, 9]})
    answer = NewNodePredictor(make_model("gcn", epochs=40).fit(bare), bare).predict([{"id": "a"}], edges)
    assert answer["label"].tolist() == [0]


@pytest.mark.parametrize(
    ("labels", "task", "fit", "columns"),
    [
        (np.where(group, "a|b", "c"), "multi-label", {}, "label p_a p_b p_c"),
        (group * 10 + np.arange(ALL) / 9, "number", {}, "value sd mean"),
        (
            np.where((group == 1) & (np.arange(ALL) < 24), "bad", ""),
            "class",
            {"positive": "bad"},
            "label rank p_bad",
        ),
    ],
)
def test_every_task_is_answered_on_linked_tables(labels, task, fit, columns):
    parts = PEOPLE.assign(team=labels)[:OLD], CALLS[: 3 * OLD - 3], USES[:OLD], DEVICES[:6]
    graph = read_tables(**tables("kinds", *parts), label_column="team", task=task)
    model = GSNN(epochs=2, samples=2).fit(graph, **fit)
    predictor = NewNodePredictor(model, graph)
    answer = predictor.predict(*request("kinds"))
    assert set(answer) >= {"node", *columns.split()} and not answer.isna().any(axis=None)
    whole = model.predict_distribution(predictor.grown(*request("kinds")))
    np.testing.assert_allclose(answer["entropy"], whole.entropy[OLD:])
