"""How columns and arrays become features."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from pyro_gsnn import InputError
from tests.data.tables.samples import NODES, dense, with_column

BARE = "id,label\na,p\nb,q\nc,\nd,p\né,q\n"
COLUMN = np.array([3.14, 2.5, 10.25, 7.0, 1.5])


def saved(save, *arguments, **named):
    stream = io.BytesIO()
    save(stream, *arguments, **named)
    return stream.getvalue()


def how_read(loaded, name="x"):
    return dict(loaded.reading.columns)[f"{name} (nodes)"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "NA", "3.5", "", "#DIV/0!"], "numbers, standardised; 3 missing"),
        (["0", "1", "1", "0", "1"], "numbers, as they are"),
        (["3,05", "2,5", "1", "-7,25", "4"], "numbers, standardised"),
        (["5%", "10%", "7.5%", "0%", "1%"], "numbers, standardised"),
        (["Red", "red ", "NA", "blue", "RED"], "category: 3 categories"),
        (["01234", "01234", "90210", "10001", "90210"], "category: 3 categories"),
        (["1", "2", "3+", "3+", "1"], "category: 3 categories"),
        (["the red fox", "a red hen", "The fox!", "北京 大学", "北京"], "text: 5 words"),
        (["a|b", "b|c", "a", "c|a", "b|a"], "tags: 3 tags"),
        (["1,4,2", "0", "", "[3, 2]", "4 1"], "indices: 5 indices"),
        (["0,1,0,0", "1,1,0,0", "0,0,0,1", "", "1,0,0,0"], "4 numbers, standardised; 4 missing"),
        (["0.5,-1", "2,3.5", "1,1", "0,2", "-4,1e3"], "2 numbers, standardised"),
        (
            ["2020-01-31", "2021-05-06 12:30", "", "3 Feb 2020", "2019/12/01"],
            "dates, standardised; 1 missing",
        ),
        (["7"] * 5, "left out: the same in every row"),
        ([""] * 5, "left out: no values"),
        ([f"u{at}" for at in range(12)], "left out: looks like an id"),
        (list(range(100, 112)), "left out: looks like an id"),
    ],
)
def test_a_columns_type_is_guessed(load, cells, expected):
    assert how_read(load(nodes=with_column(cells))) == expected


@pytest.mark.parametrize(
    ("cells", "separator", "message"),
    [
        (
            ["3,14", "2,5", "1,7", "4,1", "9,2"],
            "\t",
            "line 2.*'3,14' may be one number or a list.* or a vector",
        ),
        (["1,2,3", "4,5,6", "1,5,9", "2,4,8", "3,6,7"], "\t", "x=indices or x=vector"),
        (["1.234", "12", "5.678", "7", "8"], ";", "line 2.*'1.234' may have a decimal mark or a thousands"),
        (["1.5", "2,5", "3.5", "4.25", "1"], ";", "line 3.*'2,5' is not a number with a decimal point"),
        (["01/02/2024", "03/04/2024", "", "", ""], "\t", "x=date-dmy or --column-types x=date-mdy"),
        (["2024-02-30", "2024-01-01", "2024-01-02", "", ""], "\t", "'2024-02-30' is not a date"),
        (["1", "2", "ten", "4", "5"], "\t", "line 4.*'ten' is not a number"),
        (["1,2", "1000000000000", "3,4,5", "1", "2"], "\t", "line 3.*index 1,000,000,000,000.*limit"),
        (["0.5 1"] * 9 + ["0.5 1 2"], "\t", "line 11.*has 3 numbers"),
    ],
)
def test_ambiguous_or_odd_cells_are_refused(load, cells, separator, message):
    with pytest.raises(InputError, match=message):
        load(nodes=with_column(cells, separator))


def test_a_declared_type_settles_what_a_cell_means(load):
    nodes = with_column(["3,14", "2,5", "10,25", "7,0", "1,5"])
    as_number = dense(load(nodes=with_column(COLUMN)).graph)
    np.testing.assert_allclose(dense(load(nodes=nodes, column_types={"x": "number"}).graph), as_number)
    np.testing.assert_allclose(dense(load(nodes=nodes, decimal="nodes=comma").graph), as_number)
    assert np.flatnonzero(dense(load(nodes=nodes, column_types="1=indices").graph)[0]).tolist() == [3, 14]
    assert load(nodes=nodes, column_types="x=vector").graph.num_features == 2


def test_other_columns_show_what_a_point_means(load):
    def table(amounts):
        rows = zip("abcdé", amounts, ["0,5", "1,25", "2", "3", "4"], "pqpqp", strict=True)
        return "id;x;z;label\n" + "".join(";".join(row) + "\n" for row in rows)

    grouped = load(nodes=table(["1.234", "12", "5.678", "700", "8"])).graph
    np.testing.assert_allclose(
        dense(grouped), dense(load(nodes=table(["1234", "12", "5678", "700", "8"])).graph)
    )


def test_dates_are_days_in_either_order(load):
    days = dense(load(nodes=with_column([18293, 18262, 18324, 18263.5, 18294])).graph)
    for cells, types in (
        (["01/02/2020", "01/01/2020", "03/03/2020", "02/01/2020 12:00", "02/02/2020"], "x=date-dmy"),
        (["2/1/20", "1/1/20", "3/3/20", "1/2/20 12:00 PM", "2/2/20"], "x=date-mdy"),
        (["2020-02-01", "Jan 1, 2020", "03.03.2020", "2020-01-02T14:00:00+02:00", "2-Feb-2020"], ()),
    ):
        np.testing.assert_allclose(
            dense(load(nodes=with_column(cells), column_types=types).graph), days, atol=1e-6
        )


def test_scaling_ignores_units_and_resists_outliers(load):
    values = np.random.default_rng(0).standard_normal(200)
    plain = dense(load(nodes=with_column(values)).graph)[:, 0]
    np.testing.assert_allclose(
        dense(load(nodes=with_column(values * 1e6 - 5e6)).graph)[:, 0], plain, atol=1e-4
    )
    assert abs(np.median(plain)) < 1e-3 and 0.8 < plain.std() < 1.2
    values[0] = 1e300
    spoilt = dense(load(nodes=with_column(values)).graph)[:, 0]
    assert spoilt[0] == 8 and np.abs(spoilt - plain)[1:].max() < 0.1


def test_amounts_over_many_decades_keep_their_small_values_apart(load):
    logs = np.random.default_rng(0).normal(8, 3, 200)
    assert np.corrcoef(logs, dense(load(nodes=with_column(np.exp(logs))).graph)[:, 0])[0, 1] > 0.97


def test_word_counts_stay_sparse_and_a_wide_block_does_not_drown_a_narrow_one(load):
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.1, (60, 40))
    nodes = pd.DataFrame(counts).add_prefix("w").assign(id=[*"abcdé", *range(55)], label=["p", "q"] * 30)
    graph = load(nodes=nodes).graph
    assert sp.issparse(graph.features) and (dense(graph) == counts).all()
    mixed = dense(load(nodes=nodes, features=rng.standard_normal((60, 500))).graph)
    assert (mixed[:, :40] == counts).all()
    assert (mixed[:, 40:] ** 2).sum(axis=1).mean() == pytest.approx(16, rel=0.01)


def test_no_feature_columns_give_no_features(load):
    assert load(nodes=BARE).graph.features is None
    assert load(ignore_columns=["inc*", 2]).graph.features is None


def test_kept_columns_are_copied_as_typed_and_are_not_features(load):
    loaded = load(keep_columns="Income")
    assert loaded.kept["income"].tolist() == ["1234.5", "52000.25", "", "-45.5", "980.75"]
    assert loaded.graph.num_features == 3


BAG = np.array([[0, 1, 1], [1, 0, 0], [0, 0, 0], [0, 1, 0], [1, 1, 1]])
INDICES = {"é": [0, 1, 2], "b": [0], "a": [2, 1, 1], "d": [1], "c": []}


@pytest.mark.parametrize(
    "features",
    [
        saved(np.save, BAG),
        saved(np.savez, BAG),
        saved(sp.save_npz, sp.coo_matrix(BAG)),
        json.dumps(INDICES),
        json.dumps(dict(zip("abcdé", BAG.tolist(), strict=True))),
        "node,f1,f2,f3\né,1,1,1\nd,0,1,0\nc,0,0,0\nb,1,0,0\na,0,1,1\n",
        "0 1 1\n1 0 0\n0 0 0\n0 1 0\n1 1 1\n",
        pd.DataFrame({"id": list(INDICES), "words": list(INDICES.values())}).to_parquet(),
        pd.DataFrame(BAG, index=list("abcdé"))[::-1],
        INDICES,
        sp.csr_array(BAG),
    ],
    ids=range(11),
)
def test_features_in_every_form_reach_their_own_nodes(load, features):
    assert (dense(load(nodes=BARE, features=features).graph) == BAG).all()


def test_features_are_added_to_those_of_the_node_table(load):
    both = dense(load(features=BAG).graph)
    np.testing.assert_allclose(both, np.hstack([dense(load().graph), BAG]))


def test_array_rows_that_could_follow_the_table_or_the_ids_need_a_flag(load):
    tables = {"edges": "0,1\n1,2\n", "nodes": "id,label\n2,p\n0,q\n1,p\n", "features": np.eye(3)}
    with pytest.raises(InputError, match="--feature-rows order or --feature-rows ids"):
        load(**tables)
    assert dense(load(**tables, feature_rows="order").graph).argmax(axis=1).tolist() == [0, 1, 2]
    assert dense(load(**tables, feature_rows="ids").graph).argmax(axis=1).tolist() == [2, 0, 1]
    graph = load(edges="2,0\n0,1\n", nodes=None, labels="0,p\n1,q\n", features=np.eye(3)).graph
    assert dense(graph).argmax(axis=1).tolist() == list(map(int, graph.ids))


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (saved(np.save, BAG[:4]), "has 4 rows, but there are 5 nodes"),
        (saved(np.save, BAG)[:-8], "truncated"),
        (saved(np.save, BAG).replace(b"(5, 3), }" + b" " * 12, b"(1000000000000, 3), }"), "claims shape"),
        (saved(np.save, np.array([{}] * 5)), "not an array of numbers"),
        (saved(np.savez, format="csr", shape=[10**12, 3], data=[1]), "1,000,000,000,000 nodes; the limit"),
        (
            saved(np.savez, format="csr", shape=[5, 3], data=[1], indices=[9], indptr=[0, 1, 1, 1, 1, 1]),
            "damaged",
        ),
        ('{"a": [1], "b": [2, 1000000000000]}', r"entry 2 \(id 'b'\).*limit"),
        ('{"a": [1], "a": [2, 3]}', "'a' is a duplicate id"),
        ('{"a": {"x": 1}}', "id 'a'.*not a number in a list"),
    ],
    ids=range(9),
)
def test_bad_feature_files_are_refused(load, features, message):
    with pytest.raises(InputError, match=message):
        load(nodes=NODES, features=features)


def test_knn_links_the_nearest_nodes(load):
    points = np.random.default_rng(0).standard_normal((30, 3))
    nodes = pd.DataFrame(points, columns=list("uvw")).assign(label=["p", "q"] * 15)
    graph = load(edges=None, nodes=nodes.to_csv(index=False), knn=2).graph
    distances = np.linalg.norm(dense(graph)[:, None] - dense(graph), axis=2)
    nearest = distances.argsort(axis=1).argsort(axis=1) <= 2
    assert (graph.adjacency.toarray() == (nearest | nearest.T) & ~np.eye(30, dtype=bool)).all()
    assert graph.num_features == 3 and graph.ids[7] == "7"
    again = load(graph.encoding, edges=None, nodes=nodes.drop(columns="label").to_csv(index=False)).graph
    assert again.fingerprint() == graph.fingerprint()


def test_knn_leaves_a_node_without_words_alone(load):
    assert load(edges=None, nodes=BARE, features=BAG, knn=1).graph.adjacency[[2]].nnz == 0
    for options, message in (
        ({}, "no edges.*--knn"),
        ({"knn": 5}, "only 5 nodes"),
        ({"knn": 1, "nodes": BARE}, "needs features"),
    ):
        with pytest.raises(InputError, match=message):
            load(edges=None, **options)


def test_units_and_lists_of_neighbours_get_a_warning(load):
    rows = "".join(f"n{at},{150 + at % 15} cm,{'pq'[at % 2]}\n" for at in range(40))
    warnings = load(edges="source,target\nn0,n1\n", nodes="id,height,label\n" + rows).reading.warnings
    assert any("numbers with a unit, such as '150 cm'" in warning for warning in warnings)
    lists = load(edges="id,friends\na,b;c\nb,a;c\nc,a\n", nodes=None, labels="id,label\na,p\nb,q\n")
    assert any("lists of other ids" in warning for warning in lists.reading.warnings)
