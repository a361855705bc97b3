"""One small shop with every kind of key and type, written to each kind of source in another order of rows."""

import datetime
import random
import sqlite3
import uuid
from contextlib import closing
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as parquet

ODD = 'line "items"; DROP TABLE orders'
_QUOTED = '"' + ODD.replace('"', '""') + '"'
TABLES = {
    "countries": "id INTEGER PRIMARY KEY, code CHAR(3) UNIQUE, vat NUMERIC(4, 2)",
    "customers": """id INTEGER PRIMARY KEY, land CHAR(3) REFERENCES countries (code),
        sponsor INTEGER REFERENCES customers (id), vip BOOLEAN, age INTEGER, joined DATE, "select" TEXT""",
    "products": "id UUID PRIMARY KEY, price NUMERIC(8, 2), mass REAL",
    "orders": """shop INTEGER, number BIGINT, buyer INTEGER REFERENCES customers (id),
        payer INTEGER REFERENCES customers (id), placed TIMESTAMPTZ, PRIMARY KEY (shop, number)""",
    ODD: """nr BIGINT, store INTEGER, item UUID REFERENCES products (id), "share %" NUMERIC(3, 1),
        FOREIGN KEY (store, nr) REFERENCES orders (shop, number)""",
}
SCHEMA = {
    "countries": {"key": "id", "time": None, "links": {}},
    "customers": {
        "key": "id",
        "time": "joined",
        "links": {"land": "countries(code)", "sponsor": "customers"},
    },
    ODD: {"key": None, "time": None, "links": {"item": "products", "store, nr": "orders"}},
    "orders": {
        "key": ["shop", "number"],
        "time": "placed",
        "links": {"buyer": "customers", "payer": "customers"},
    },
    "products": {"key": "id", "time": None, "links": {}},
}
START = datetime.datetime(2024, 1, 1, 9, 30, tzinfo=datetime.timezone(datetime.timedelta(hours=2)))
FIRST_NUMBER = 2**60 + 1  # a float would round it


def rows():
    draw = random.Random(1000)
    products = [uuid.UUID(int=draw.getrandbits(128)) for _ in range(6)]
    customers = [
        {
            "id": at,
            "land": ["DE", "FR", None][at % 3],
            "sponsor": at % 5 if at >= 10 else None,
            "vip": [True, False, False, None][at % 4],
            "age": None if at % 7 == 0 else 20 + at,
            "joined": datetime.date(2023, 12, 1 + at % 28),
            "select": ["red", "blue"][at % 2] if at < 30 else None,
        }
        for at in range(40)
    ]
    orders = [
        {
            "shop": at % 2,
            "number": FIRST_NUMBER + at // 2,
            "buyer": draw.randrange(40),
            "payer": None if at % 3 else draw.randrange(40),
            "placed": START + datetime.timedelta(days=at, seconds=at / 4),
        }
        for at in range(160)
    ]
    items = [
        {
            "nr": order["number"],
            "store": order["shop"],
            "item": item,
            "share %": Decimal(draw.randrange(9)) / 2,
        }
        for order in orders
        for item in draw.sample([*products, None], 2)
    ]
    return {
        "countries": [
            {"id": 1, "code": "FR", "vat": Decimal("20.00")},
            {"id": 2, "code": "DE", "vat": Decimal(19)},
        ],
        "customers": customers,
        "products": [
            {"id": each, "price": Decimal(f"{at}.35"), "mass": (at + 1) / 10}
            for at, each in enumerate(products)
        ],
        "orders": orders,
        ODD: items,
    }


def _shuffled(seed):
    """Sponsors stay ahead of the customers who refer to them."""
    for table, each in rows().items():
        random.Random(seed).shuffle(each)
        yield table, sorted(each, key=lambda row: row.get("sponsor") is not None)


def _as_text(cell):
    return cell if isinstance(cell, int | float | None) else str(cell)


def _fill(connection, seed):
    for table, each in _shuffled(seed):
        name = _QUOTED if table == ODD else table
        connection.execute(f"CREATE TABLE {name} ({TABLES[table]})")
        # DuckDB checks a whole statement against the rows before it, so the first 10 go ahead.
        for part in filter(None, (each[:10], each[10:])):
            cells = (
                ["NULL" if cell is None else repr(_as_text(cell)) for cell in row.values()] for row in part
            )
            connection.execute(
                f"INSERT INTO {name} VALUES " + ", ".join(f"({', '.join(row)})" for row in cells)
            )
    connection.execute("CREATE VIEW late AS SELECT buyer FROM orders")
    connection.commit()


def write_sqlite(path):
    with closing(sqlite3.connect(path)) as connection:
        _fill(connection, 1)
    return path


def write_duckdb(path):
    import duckdb

    with duckdb.connect(path) as connection:
        _fill(connection, 2)
    return path


def write_postgresql(url):
    import psycopg

    with psycopg.connect(url) as connection:
        _fill(connection, 3)
    return url


def frames(seed=4):
    return {table: pd.DataFrame(each, dtype=object) for table, each in _shuffled(seed)}


def write_parquet(folder):
    folder.mkdir()
    for table, each in _shuffled(5):
        stored = [
            {name: c.bytes if isinstance(c, uuid.UUID) else c for name, c in row.items()} for row in each
        ]
        parquet.write_table(pa.Table.from_pylist(stored), folder / f"{table}.parquet")
    return folder


def write_csv(folder, **style):
    folder.mkdir()
    for table, frame in frames(6).items():
        frame.to_csv(folder / f"{table}.csv", index=False, **style)
    return folder
