"""Every kind of source gives the same tables and predictions, is only read, and keeps its password."""

import json
import sqlite3
import sys
import traceback
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd
import pytest

from pyro_gsnn import GSNN, read_database
from pyro_gsnn.__main__ import main
from pyro_gsnn.core.secrets import without_secrets
from pyro_gsnn.data.database.opening import open_database
from pyro_gsnn.data.database.schema_file import schema_as_json
from pyro_gsnn.errors import InputError
from tests.data.database import declared_shop, postgresql
from tests.data.database.declared_shop import FIRST_NUMBER, ODD, SCHEMA
from tests.stores import new_store, query

pytestmark = pytest.mark.filterwarnings(
    "ignore::pyro_gsnn.errors.ReadingWarning", "ignore::pyro_gsnn.errors.FitWarning"
)
DECLARING = ["sqlite", "duckdb", "postgresql"]


@pytest.fixture(scope="module")
def server():
    with postgresql.server() as url:
        yield url


@pytest.fixture(scope="module")
def shop_url(server):
    return declared_shop.write_postgresql(f"{server}/postgres")


@pytest.fixture(scope="module")
def source(request, tmp_path_factory):
    """The shop as one kind of source, and the schema that it needs. Files get names that mislead."""
    path = tmp_path_factory.mktemp("source") / "my shop?#%.csv"
    if request.param == "postgresql":
        return request.getfixturevalue("shop_url"), None
    if request.param == "duckdb":
        pytest.importorskip("duckdb")
    write = getattr(declared_shop, f"write_{request.param}")
    return write(path), None if request.param in DECLARING else SCHEMA


def sqlite(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path


def test_the_frames_hold_the_values_that_were_written():
    opened = open_database(declared_shop.frames(), SCHEMA)
    customers, orders = opened.frames["customers"], opened.frames["orders"]
    assert customers.dtypes.astype(str).tolist() == [
        *("Int64", "string", "Int64", "boolean", "Int64", "datetime64[us]", "string")
    ]
    assert opened.ids("orders")[:2].tolist() == [f"0|{FIRST_NUMBER}", f"0|{FIRST_NUMBER + 1}"]
    assert orders["placed"][1] == pd.Timestamp("2024-01-03 07:30:00.5")
    assert sorted(opened.frames["products"]["price"]) == [0.35, 1.35, 2.35, 3.35, 4.35, 5.35]
    assert opened.parent_rows("customers", ("land",))[:3].tolist() == [1, 0, -1]
    items, parents = opened.frames[ODD], orders.iloc[opened.parent_rows(ODD, ("store", "nr"))]
    assert items[["store", "nr"]].to_numpy().tolist() == parents[["shop", "number"]].to_numpy().tolist()


@pytest.mark.parametrize("source", [*DECLARING, "parquet", "csv"], indirect=True)
def test_every_source_gives_the_same_frames_and_schema(source):
    opened, expected = open_database(*source), open_database(declared_shop.frames(), SCHEMA)
    assert json.dumps(schema_as_json(opened.schema)) == json.dumps(SCHEMA)
    for table, frame in expected.frames.items():
        pd.testing.assert_frame_equal(opened.frames[table], frame, check_exact=True)
    assert not opened.warnings


def probabilities(source, schema):
    questions = [{"label_column": "select"}, {"forecast": "count(orders via buyer) == 0", "horizon": "28d"}]
    graphs = [read_database(source, schema=schema, label_kind="customers", **each) for each in questions]
    return [np.asarray(GSNN(epochs=2, seed=1000).fit(graph).predict_proba(graph)) for graph in graphs]


@pytest.fixture(scope="module")
def expected():
    return probabilities(declared_shop.frames(), SCHEMA)


@pytest.mark.parametrize("source", [*DECLARING, "parquet"], indirect=True)
def test_every_source_gives_the_same_predictions(source, expected):
    for ours, theirs in zip(probabilities(*source), expected, strict=True):
        assert theirs.std(axis=0).min() > 0
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("source", DECLARING, indirect=True)
def test_a_schema_overrides_parts_leaves_tables_out_and_names_views(source):
    opened = open_database(source[0], {"Orders": {"time": None}, "countries": None, "late": {"links": {}}})
    schema = schema_as_json(opened.schema)
    assert schema["orders"] == SCHEMA["orders"] | {"time": None}
    assert schema["customers"]["links"] == {"sponsor": "customers"}
    assert "countries" not in schema and len(opened.frames["late"]) == 160
    assert any("customers.land is not used" in note for note in opened.notes)


@pytest.mark.parametrize("kind", ["sqlite", "duckdb"])
def test_a_file_is_neither_changed_nor_created(kind, tmp_path, capsys):
    pytest.importorskip("duckdb")
    path = getattr(declared_shop, f"write_{kind}")(tmp_path / "shop.db")
    before = path.read_bytes()
    assert open_database(f"{kind}:///{path}").name == "shop"
    for missing in (tmp_path / "typo.db", f"{kind}:///{tmp_path}/typo.db", f"{kind}://"):
        with pytest.raises(InputError, match="doesn't exist"):
            open_database(missing)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == before
    assert main(["fit", "--edges", str(path), "--dry-run"]) == 2
    assert f"Give it as --database {path}" in capsys.readouterr().err
    path.write_bytes(before[:5000])
    with pytest.raises(InputError, match="cannot be read"):
        open_database(path)


def test_postgresql_is_read_only_and_gives_each_row_once(server):
    import psycopg

    with psycopg.connect(f"{server}/postgres") as connection:
        connection.execute("""
            CREATE SCHEMA other; SET search_path = other; CREATE SEQUENCE counter;
            CREATE VIEW counting AS SELECT nextval('counter') AS id;
            CREATE TABLE visits (id int, until timestamp, stay interval, tags text[], extra jsonb)
                PARTITION BY RANGE (id);
            CREATE TABLE visits_1 PARTITION OF visits DEFAULT;
            INSERT INTO visits VALUES (1, 'infinity', '1 min', '{a,b}', '{"b": 1}'),
                (2, '2024-03-01', NULL, '{}', NULL)
        """)
    url = f"{server}/postgres?options=-csearch_path%3Dother"
    [visits] = open_database(url).frames.values()
    assert visits.iloc[0].tolist() == [1, pd.NaT, 60, ["a", "b"], '{"b": 1}']
    with pytest.raises(InputError, match="read-only transaction"):
        open_database(url, {"counting": {}})


def test_sqlite_values_are_read_whatever_they_were_stored_as(tmp_path):
    script = """
        CREATE TABLE Users (id INTEGER PRIMARY KEY, zip TEXT, age INT, paid BOOLEAN, seen DATETIME);
        CREATE TABLE posts (who TEXT REFERENCES users, gone INT REFERENCES nowhere (id));
        INSERT INTO Users VALUES (1, '10115', '', 't', 1709251200), (2, '75001', 30, 'f', 1709337600);
        INSERT INTO posts VALUES ('2', 1), ('9', 1), (NULL, 1);
    """
    opened = open_database(sqlite(tmp_path / "loose.db", script))
    assert opened.frames["Users"].iloc[1].tolist() == [2, "75001", 30, False, pd.Timestamp("2024-03-02")]
    assert opened.parent_rows("posts", ("who",)).tolist() == [1, -1, -1]
    assert "1 of 2 values of posts.who, such as '9', name no row" in opened.warnings[0]
    imported = sqlite(
        tmp_path / "text.db", "CREATE TABLE a (id TEXT, x TEXT); INSERT INTO a VALUES ('07', '1.5')"
    )
    assert open_database(imported).frames["a"].iloc[0].tolist() == ["07", 1.5]


def test_a_workbook_has_a_table_for_each_sheet(tmp_path):
    users = pd.DataFrame({"user_id": [2, 1], "joined": pd.to_datetime(["2024-03-01", "2024-03-02"])})
    tables = {"users": users, "posts": pd.DataFrame({"user_id": [1, 1, 2], "score": [0.5, None, 2]})}
    with pd.ExcelWriter(tmp_path / "site.xlsx") as book:
        for name, frame in {**tables, "Sheet3": pd.DataFrame()}.items():
            frame.to_excel(book, sheet_name=name, index=False)
    opened, expected = open_database(tmp_path / "site.xlsx"), open_database(tables)
    assert opened.schema == expected.schema and opened.schema["posts"].links == {("user_id",): "users"}
    for table, frame in expected.frames.items():
        pd.testing.assert_frame_equal(opened.frames[table], frame)


def test_a_folders_labels_and_results_are_not_tables(tmp_path):
    users = pd.DataFrame({"id": [1, 2], "label": ["a", "b"]})
    (tmp_path / "out").mkdir()
    (tmp_path / "posts").mkdir()
    for name in ("users.csv", "mine.csv", "churn.labels.csv.gz", "out/predictions.csv", "posts/part-0.csv"):
        users.to_csv(tmp_path / name, index=False)
    users.assign(time="2024-03-01").to_csv(tmp_path / "outcomes.csv", index=False)
    assert list(open_database(tmp_path, labels=tmp_path / "mine.csv").frames) == ["posts", "users"]
    users.to_parquet(tmp_path / "users.parquet")
    with pytest.raises(InputError, match="are both the table 'users'"):
        open_database(tmp_path)


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ('{"orders": ', "not valid JSON"),
        ('{"orders": {}, "orders": {}}', "stands twice"),
        ("[]", "no object of tables"),
        ('{"order": {}}', "names the table 'order', but"),
        ('{"orders": {"keys": "shop"}}', "has the field 'keys'"),
        ('{"orders": {"key": 1}}', "Give a column, a list of them or null"),
        ('{"orders": {"time": "when"}}', "names the column 'when' of 'orders'"),
        ('{"countries": {"time": "code"}}', "is not a time"),
        ('{"orders": {"key": "shop"}}', "is the key, but '[01]' is in several rows"),
        ('{"customers": {"key": "age"}}', "is null in 6 row"),
        ('{"orders": {"links": ["buyer"]}}', "has the links"),
        ('{"customers": {"links": {"age": "orders"}}}', "whose key is shop, number"),
        ('{"customers": {"links": {"age": "orders(shop)"}}}', "is what customers.age refers to, but"),
    ],
)
@pytest.mark.parametrize("source", ["sqlite"], indirect=True)
def test_a_wrong_schema_is_refused(schema, message, source, tmp_path):
    (tmp_path / "schema.json").write_text(schema, encoding="utf-8-sig")
    with pytest.raises(InputError, match=message):
        open_database(source[0], tmp_path / "schema.json")


def test_a_missing_driver_is_named(tmp_path, monkeypatch):
    path = tmp_path / "shop.duckdb"
    path.write_bytes(b"checksumDUCK@\0\0\0")
    for driver in ("duckdb", "psycopg"):
        monkeypatch.setitem(sys.modules, driver, None)
    with pytest.raises(InputError, match=r"pip install 'pyro-gsnn\[duckdb\]'"):
        open_database(path)
    with pytest.raises(InputError, match=r"pip install 'pyro-gsnn\[postgresql\]'"):
        open_database(f"postgres:///shop?host={tmp_path}")
    with pytest.raises(InputError, match="SQLAlchemy doesn't know"):
        open_database(f"postgers:///shop?host={tmp_path}")


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("postgresql://ann:hunter2@db:5432/shop", "postgresql://ann@db:5432/shop"),
        ("--database=mysql://ann:h/u?n#t er2@[::1]/shop", "--database=mysql://ann@[::1]/shop"),
        ("postgresql://db/shop?password=hun&ter2&sslmode=require", "postgresql://db/shop?sslmode=require"),
        ("mssql+pyodbc:///?odbc_connect=UID%3Dann%3BPWD%3Dhunter2", "mssql+pyodbc:///"),
        ("postgresql://ann:hun@ter2@db/shop", "postgresql://***"),
        ("postgresql://db:5432/shop?password=hun@ter2", "postgresql://***"),
        ("postgresql://ann:hunter2/shop", "postgresql://***"),
        ("jdbc:sqlserver://db;password=hunter2", "jdbc:sqlserver://***"),
        ("postgresql:/ann:hunter2@db/shop", "***"),
        ("host=db password=hunter2", "***"),
        ("sqlite:////home/ann@work/shop.db", "sqlite:////home/ann@work/shop.db"),
        ("exports/year=2024", "exports/year=2024"),
    ],
)
def test_a_source_is_shown_without_its_secrets(given, shown):
    assert without_secrets(given) == shown


def test_no_refusal_holds_the_password(server, capsys):
    place = server.rpartition("@")[2]
    urls = [
        f"postgresql://ann:hunter2wrong@{place}/postgres",
        f"postgresql://ann@{place}/postgres?password=hunter2wrong",
        f"{server}/missing",
        f"{server}/postgres?connect_timeout=hunter2",  # the driver quotes what it can't use
        f"postgresql+asyncpg://ann:hunter2@{place}/postgres",
    ]
    for url in urls:
        with pytest.raises(InputError, match="postgresql") as caught:
            open_database(url)
        assert caught.value.__context__ is None
        assert "hunter2" not in "".join(traceback.format_exception(caught.value))
    for flag in ("--database", "--databse", "--edges", "--graph", "--dataset"):
        assert main(["fit", flag, urls[0], "--dry-run"]) == 2
        assert "hunter2" not in "".join(capsys.readouterr())


def test_no_file_or_run_of_a_fit_holds_the_password(shop_url, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    url = f"{shop_url}?password={quote(postgresql.PASSWORD, safe='')}"
    question = ["--label-kind", "customers", "--label-column", "select", "--epochs", "2", "--folds", "0"]
    arguments = ["fit", "--database", url, *question, "--tracking-uri", new_store(tmp_path)]
    monkeypatch.setattr(sys, "argv", ["pyro-gsnn", *arguments])
    assert main(arguments) == 0
    assert main(["predict", "--model", "out/model", "--database", url]) == 0
    assert main(["explain", "--model", "out/model", "--database", url, "--node", "35"]) == 0
    assert "hunter2" not in "".join(capsys.readouterr())
    assert query(tmp_path, "select value from params where key = 'database'") == [(without_secrets(url),)]
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]
    # The schema that the fit wrote also serves a question with times.
    assert schema_as_json(open_database(url, Path("out/schema.json")).schema) == SCHEMA


def test_parts_may_differ_in_their_types_and_folders_keep_their_text(tmp_path):
    pd.DataFrame({"id": [1, 2], "age": [30, 41]}).to_parquet(tmp_path / "users.parquet")
    for user, zone, note in (1, "007", None), (2, "7", "late"):
        (folder := tmp_path / f"posts/user_id={user}/zone={zone}").mkdir(parents=True)
        pd.DataFrame({"post_id": [user + 10], "note": [note]}).to_parquet(folder / "part-0.parquet")
    source = open_database(tmp_path)
    posts = source.frames["posts"]
    assert posts.zone.tolist() == ["007", "7"] and posts.note.fillna("").tolist() == ["", "late"]
    assert source.schema["posts"].links == {("user_id",): "users"}
