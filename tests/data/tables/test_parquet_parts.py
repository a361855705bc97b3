import gzip

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as parquet
import pytest

from pyro_gsnn import InputError, read_tables
from pyro_gsnn.data.tables.files.parquet_parts import ParquetParts
from tests.data.tables.samples import labels_by_id


def put(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(pa.table(columns), path)


def test_a_folder_of_parts_is_one_table(tmp_path):
    nodes, edges = tmp_path / "nodes", tmp_path / "edges"
    put(nodes / "label=007/a.parquet", id=["01", "1"], size=[1, 2])
    put(nodes / "label=a%2Fb/a.parquet", size=[2.5], id=pa.array(["x"]).dictionary_encode())
    put(nodes / "label=__HIVE_DEFAULT_PARTITION__/a.parquet", id=[7], size=[None])
    put(nodes / "_temporary/a.parquet", id=["unfinished"], size=[0])
    put(edges / "part-0.parquet", source=["01", "x"], target=["1", "7"])
    put(edges / "part-1.parquet", nothing=pa.nulls(0))
    (edges / "_SUCCESS").touch()
    (edges / ".part-0.parquet.crc").write_text("checksum")
    graph = read_tables(edges, nodes)
    assert list(graph.ids) == ["01", "1", "7", "x"]
    assert (graph.class_names, graph.labels.tolist(), graph.num_edges) == (["007", "a/b"], [0, 0, -1, 1], 2)


def test_a_pandas_index_counts_on_through_batches(tmp_path):
    for start in (0, 5):
        frame = pd.DataFrame({"size": range(5)}, pd.RangeIndex(start, start + 5, name="id"))
        frame.to_parquet(tmp_path / f"{start}.parquet", row_group_size=2)
    parts = ParquetParts.open(tmp_path)
    batches = [batch for piece in parts.pieces(3) for batch in parts.batches(piece, 3)]
    assert len(batches) > 4 and all(list(numbers) == rows["id"].to_pylist() for numbers, rows in batches)
    assert parts.read("nodes").where(7) == f"{tmp_path}, row 2 (from 0) of 5.parquet"


def test_a_bad_folder_is_refused_with_the_file(tmp_path):
    with pytest.raises(InputError, match="folder without Parquet files"):
        read_tables(tmp_path)
    put(tmp_path / "a.parquet", source=[1], target=[2])
    put(tmp_path / "b.parquet", source=[1], weight=[2])
    with pytest.raises(InputError, match=r"b\.parquet and a\.parquet differ in .* 'target', 'weight'"):
        read_tables(tmp_path)
    (tmp_path / "b.parquet").write_text("source,target\n1,2\n")
    with pytest.raises(InputError, match=r"b\.parquet is damaged, or not Parquet"):
        read_tables(tmp_path)


@pytest.mark.parametrize("ids", [[*"dcba"], [3, 1, 0, 2], range(4, 0, -1), range(1, 5)])
@pytest.mark.parametrize("writer", ["file", "pandas", "dask"])
def test_an_unnamed_index_holds_the_ids(tmp_path, ids, writer):
    frame, nodes = pd.DataFrame({"label": [*"xxyy"]}, ids), tmp_path / "nodes"
    if writer == "file":
        frame.to_parquet(nodes)
    else:
        nodes.mkdir()
        stored = frame.rename_axis("__null_dask_index__") if writer == "dask" else frame
        for at in (0, 2):
            stored[at : at + 2].to_parquet(nodes / f"{at}.parquet", index=writer == "dask" or None)
    graph = read_tables(pd.DataFrame({"source": ids[:3], "target": ids[1:]}), nodes)
    assert list(graph.ids) == [str(each) for each in ids]


def test_parts_without_ids_are_numbered_in_their_own_order(tmp_path):
    for at in range(12):  # each index starts again, and pandas stores only the first as a column
        frame = pd.DataFrame({"label": ["ab"[at // 6]] * 2})
        frame.to_parquet(tmp_path / f"part.{at}.parquet", index=at == 0 or None)
    graph = read_tables(pd.DataFrame({"source": range(23), "target": range(1, 24)}), tmp_path)
    assert graph.labels.tolist() == [0] * 12 + [1] * 12


def test_a_delta_table_is_refused(tmp_path):
    put(tmp_path / "part-0.parquet", source=[1], target=[2])
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(InputError, match="Delta Lake"):
        read_tables(tmp_path)


@pytest.mark.parametrize("index_name", [None, "id"])
def test_ids_that_partitioning_lost_are_asked_for(tmp_path, index_name):
    frame = pd.DataFrame({"x": [at / 7 for at in range(8)], "label": [*"ab"] * 4}).rename_axis(index_name)
    edges = pd.DataFrame({"source": range(6), "target": range(2, 8)})
    frame.to_parquet(tmp_path / "lost", partition_cols=["label"])
    filtered = pa.Table.from_pandas(frame).slice(1)
    for nodes in (tmp_path / "lost", filtered):
        with pytest.raises(InputError, match=r"no column of ids.*reset_index\(\)"):
            read_tables(edges, nodes)
    frame.rename_axis("id").reset_index().to_parquet(tmp_path / "kept", partition_cols=["label"])
    assert labels_by_id(read_tables(edges, tmp_path / "kept")) == {str(at): "ab"[at % 2] for at in range(8)}
    assert read_tables(edges, tmp_path / "lost", id_column="none").labels.tolist() == [0] * 4 + [1] * 4


def text_folder(folder, parts):
    for name, text in (parts | {"_SUCCESS": ""}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(gzip.compress(text.encode()) if name.endswith("gz") else text.encode())
    return folder


@pytest.mark.parametrize(
    "parts",
    [
        {"part-0.csv": "id,label\n1,p\n2,q", "part-1.csv": "", "part-2.csv.gz": "id,label\r\n3,p\r\n"},
        {"part-00000-c000.csv": "1,p\n2,q\n", "part-00001-c000.csv": "3,p\n"},
        {"2023.csv": "who;team\n1;p\n2;q\n", "2024.csv": "who;team\n3;p\n"},
        {
            "part-0.json": '{"id":1,"label":"p"}\n{"id":2,"label":"q"}\n',
            "part-1.json": '{"id":3,"label":"p"}',
        },
    ],
    ids=["headers", "no headers", "unusual names", "json"],
)
def test_a_folder_of_text_parts_is_one_table(tmp_path, parts):
    edges = pd.DataFrame({"source": [1, 2], "target": [2, 3]})
    assert labels_by_id(read_tables(edges, labels=text_folder(tmp_path, parts))) == dict(
        zip("123", "pqp", strict=True)
    )


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"edges.csv": "1,2\n", "nodes.csv": "1,p\n"}, "not parts of one table.*--database"),
        ({"part-0.csv": "source,target\n1,2\n", "part-1.csv": "target,source\n3,2\n"}, "different lines"),
        ({"year=2020/part-0.csv": "source,target\n1,2\n"}, "names of folders, such as year=2020"),
        ({"part-0.csv": "source,target\n1,2\n", "part-1.csv": "source,target\n3,\n"}, "line 3 of its parts"),
    ],
)
def test_text_files_that_are_not_one_table_are_refused(tmp_path, parts, cause):
    with pytest.raises(InputError, match=cause):
        read_tables(text_folder(tmp_path, parts))
