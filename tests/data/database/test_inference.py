"""Keys, links and times that nothing declares."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from pyro_gsnn.data.database.opening import open_database
from pyro_gsnn.data.database.schema_file import schema_as_json
from pyro_gsnn.errors import InputError

DAYS = pd.date_range("2024-01-01", periods=200)


def table(rows, **columns):
    """A list is repeated to fill the rows, and None counts them from 1."""
    counting = range(1, rows + 1)
    return pd.DataFrame({name: np.resize(counting if c is None else c, rows) for name, c in columns.items()})


def inferred(tables, *arguments, **options):
    return schema_as_json(open_database(tables, *arguments, **options).schema)


def cure_in(text):
    return json.loads(re.search(r"\{.*\}", text)[0])


@pytest.mark.parametrize("name", ["f1", "travel", "flights"])
def test_real_databases_give_their_own_schema(name, data_dir):
    folder = data_dir / "timed" / name
    if not folder.is_dir():
        pytest.skip(f"needs timed/{name} in PYRO_GSNN_DATA")
    assert inferred(folder, {}) == json.loads((folder / "schema.json").read_text())


def test_an_ordinary_shop_needs_no_answer():
    tables = {
        "customers": table(50, id=None, birth_date=DAYS[:9], signup_date=DAYS[:3], last_login=DAYS),
        "categories": table(4, id=None, parent_id=[None, 1, 1, 2]),
        "products": table(
            50, sku=[f"P{at}" for at in range(50)], category_id=[2, 3], updated_at=[None, DAYS[0]]
        ),
        "orders": table(
            200, id=None, customer_id=range(1, 45), status_id=[1, 2, 3, 4], order_date=DAYS, shipped_at=DAYS
        ),
        "order_items": table(300, order_id=range(1, 201), sku=["P1", "P2", "P7"], quantity=[1, 2, 3, 4]),
        "returns": table(9, order_id=None, returned_at=DAYS),
    }
    assert inferred(tables) == {
        "categories": {"key": "id", "time": None, "links": {"parent_id": "categories"}},
        "customers": {"key": "id", "time": "signup_date", "links": {}},
        "order_items": {"key": None, "time": None, "links": {"order_id": "orders", "sku": "products"}},
        "orders": {"key": "id", "time": "order_date", "links": {"customer_id": "customers"}},
        "products": {"key": "sku", "time": None, "links": {"category_id": "categories"}},
        "returns": {"key": None, "time": "returned_at", "links": {"order_id": "orders"}},
    }
    opened = open_database(tables)
    assert "orders.customer_id to customers: all its 44 distinct values are in customers.id" in str(
        opened.notes
    )
    assert not opened.warnings


@pytest.mark.parametrize(
    ("parent", "key", "column"),
    [
        ("Customers", "CustomerID", "CustomerID"),
        ("tbl_customer", "id", "customerid"),
        ("dim_companies", "company_key", "company_key"),
        ("addresses", "id", "billing_address_id"),
        ("customers", "id", "cust_id"),
        ("customers", "id", "customer"),
        ("people", "id", "sender_id"),
        ("users", "id", "created_by"),
        ("users", "id", "user_b"),
        ("olist_sellers_dataset", "seller_id", "seller_id"),
        ("kunden", "kunden_nr", "kunden_nr"),
        ("客户", "id", "客户_id"),
    ],
)
def test_names_pick_the_parent_among_tables_that_all_count_from_1(parent, key, column):
    tables = {parent: table(30, **{key: None}), "shelves": table(30, id=None)}
    tables["events"] = table(90, id=None, **{column: range(1, 31)}, size=range(1, 31), shelves=range(1, 31))
    assert inferred(tables)["events"]["links"] == {column: parent}


def test_text_keys_unique_columns_and_composite_keys():
    tables = {
        "airports": table(4, faa=["JFK", "LGA", "SFO", "LAX"], country_code=["US", "CA"]),
        "countries": table(2, id=None, code=["CA", "US"]),
        "flights": table(12, carrier=["AA"] * 6 + ["UA"] * 6, flight_no=range(6), origin=["JFK", "LGA"]),
        "seats": table(20, flight_no=range(5), carrier=["UA", "AA"], price=[1.5]),
        "employees": table(30, id=None, manager_id=[None, 1, 1, 2], reports_to=[None, 1]),
    }
    schema = inferred(tables)
    assert schema["airports"] == {"key": "faa", "time": None, "links": {"country_code": "countries(code)"}}
    assert schema["flights"] == {
        "key": ["carrier", "flight_no"],
        "time": None,
        "links": {"origin": "airports"},
    }
    assert schema["seats"]["links"] == {"carrier, flight_no": "flights"}
    assert schema["employees"]["links"] == {"manager_id": "employees", "reports_to": "employees"}


def test_the_ends_of_an_edge_refer_to_the_one_table_that_they_span():
    tables = {"pages": table(30, id=None), "words": table(900, id=None)}
    tables["hits"] = table(30, src=None, dst=range(30, 0, -1), source=[1, 2])
    assert inferred(tables)["hits"]["links"] == {"dst": "pages", "src": "pages"}


def test_two_plausible_parents_are_a_question_whose_cure_works():
    tables = {name: table(40, id=None) for name in ("shops", "firms")}
    tables["deals"] = table(90, shop_id=range(1, 9), party_id=range(1, 41))
    with pytest.raises(InputError, match=r"Which table does deals\.party_id refer to") as caught:
        open_database(tables, label_kind="shops")
    cure = cure_in(str(caught.value))
    assert cure == {"deals": {"links": {"shop_id": "shops", "party_id": "firms or shops"}}}
    cure["deals"]["links"]["party_id"] = "firms"
    assert inferred(tables, cure)["deals"]["links"] == cure["deals"]["links"]
    # It doesn't stop a question about other tables.
    assert list(inferred(tables | {"cats": table(3, id=None)}, label_kind="cats")) == ["cats"]


@pytest.mark.parametrize(
    ("column", "values"), [("warehouse_id", range(1, 41)), ("customer_id", range(35, 135))], ids=str
)
def test_a_name_alone_or_values_alone_make_no_link_but_a_warning(column, values):
    tables = {"customers": table(40, id=None), "orders": table(100, **{column: values})}
    opened = open_database(tables)
    assert not opened.schema["orders"].links
    assert cure_in(opened.warnings[0]) == {"orders": {"links": {column: "customers"}}}


def test_a_key_with_repeats_is_a_question():
    tables = {"customers": table(5, customer_id=[1, 2, 3, 4]), "orders": table(9, customer_id=[1, 2])}
    with pytest.raises(InputError, match=r"What is the key of 'customers'.*'1' is in several rows"):
        open_database(tables, label_kind="orders")


@pytest.mark.parametrize(
    ("columns", "choices"),
    [
        ({"created_at": DAYS, "order_date": DAYS[9:]}, ["created_at", "order_date"]),
        ({"check_in": DAYS, "check_out": DAYS[9:]}, ["check_in", "check_out"]),
        ({"shipped_at": DAYS}, ["shipped_at"]),
        ({"placed": [DAYS[0], None]}, ["placed"]),
    ],
)
def test_a_doubtful_time_is_a_question_whose_cure_works(columns, choices):
    tables = {"users": table(5, id=None), "orders": table(50, user_id=range(1, 6), **columns)}
    with pytest.raises(InputError, match="When did a row of 'orders' become known") as caught:
        open_database(tables)
    assert re.findall(r"--time-column orders=(\w+)", str(caught.value)) == [*choices, "none"]
    assert inferred(tables, None, [f"orders={choices[-1]}"])["orders"]["time"] == choices[-1]
    assert inferred(tables, None, ["orders=none"])["orders"]["time"] is None
    assert inferred(tables, timed=False)["orders"]["time"] is None


def test_a_birthday_or_a_date_after_the_references_is_no_time():
    tables = {"orders": table(50, user_id=range(1, 6), date=DAYS), "teams": table(2, id=None)}
    for column, days, links in [
        ("dob", DAYS, {}),
        ("checkup", DAYS[100:], {}),
        ("updated_at", DAYS, {"team_id": [1]}),
    ]:
        opened = open_database(tables | {"users": table(5, id=None, **{column: days}, **links)})
        assert opened.schema["users"].time is None and f"--time-column users={column}" in str(opened.notes)
    with pytest.raises(InputError, match="rows of 'orders' refer to one before its 'checkup'"):
        open_database(tables | {"users": table(5, id=None, team_id=[1], checkup=DAYS[100:])})


@pytest.mark.parametrize(
    "written",
    [
        [1710288000, 1710374400],
        [1710288000000, 1710374400000],
        [20240313, 20240314],
        ["13/03/2024", "14/03/2024"],
    ],
)
def test_times_in_other_types_are_found(written):
    opened = open_database({"calls": table(2, phone=[1710288001, 1710288002], created_at=written)})
    assert opened.frames["calls"]["created_at"].tolist() == [
        pd.Timestamp("2024-03-13"),
        pd.Timestamp("2024-03-14"),
    ]
    assert opened.schema["calls"].time == "created_at" and opened.frames["calls"]["phone"].dtype == "Int64"


def test_times_that_can_be_read_in_two_ways_are_refused():
    tables = {"calls": table(2, date=["01/02/2024", "03/04/2024"])}
    with pytest.raises(InputError, match="--column-types date=date-dmy"):
        open_database(tables)
    assert open_database(tables, column_types=["date=date-dmy"]).frames["calls"]["date"][0].month == 2
    with pytest.raises(InputError, match="time zone"):
        open_database({"calls": table(2, date=["2024-03-01 10:00+02:00", "2024-03-01 10:00"])})
