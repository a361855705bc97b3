import csv
import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyro_gsnn import make_model
from pyro_gsnn.data.reading import LoadedGraph, describe
from pyro_gsnn.job.fit import fit_and_report
from pyro_gsnn.reporting.predictions import neutralised, write_csv
from tests.results import predictions

IDS = ["007", "1e5", "NA", "=1+1", "-5", 'a,"b"\nc', "節點", "</title><script>x</script>"]
CLASSES = ["@cmd", "<img src=x>", "-1"]


@pytest.fixture(scope="module")
def out(graph, tmp_path_factory):
    named = graph.replace(node_ids=IDS + [f"n{row}" for row in range(112)], classes=CLASSES, name="<b>g")
    kept = {name: np.full(120, "+x", object) for name in ("label", "=note")}
    folder = tmp_path_factory.mktemp("out")
    fit_and_report(make_model("gcn", epochs=5), LoadedGraph(named, describe(named), kept), out=folder)
    return folder


def test_parquet_is_exact_and_csv_is_neutralised(out):
    exact, rows = pyarrow.parquet.read_table(out / "predictions.parquet").to_pylist(), predictions(out)
    assert [row["node"] for row in exact[:8]] == IDS
    assert [row["node"] for row in rows[:8]] == [*IDS[:3], "'=1+1", *IDS[4:]]
    assert {row["given_label"] for row in rows} == {"", "'@cmd", "<img src=x>", "-1"}
    assert (exact[0]["kept_label"], rows[0]["kept_label"], rows[0]["'=note"]) == ("+x", "'+x", "'+x")
    assert [np.float32(row["p_-1"]) for row in rows] == [row["p_-1"] for row in exact]


@pytest.mark.parametrize("text", ["=A1", "+A1", "-1+1", "@SUM(A1)", " =A1", "\tx", "\rx", "-1\n=A1", "＝A1"])
def test_formulas_are_neutralised(text):
    assert neutralised(pa.array([text, "-1.5", "+2", "a=b"])).to_pylist() == [f"'{text}", "-1.5", "+2", "a=b"]


@given(texts=st.lists(st.text('ab ,;"\n\r\t=é'), min_size=1, max_size=4))
def test_any_text_survives_the_csv(texts, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    write_csv(pa.table({texts[0] + "!": texts, "n": range(len(texts))}), path)
    read = [row[0] for row in csv.reader(io.StringIO(path.read_bytes().decode(), newline=""))]
    assert [text.removeprefix("'") for text in read] == [texts[0] + "!", *texts]
