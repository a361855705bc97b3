"""Keys and foreign keys, in edge tables and in link columns."""

import numpy as np
import pandas as pd
import pytest

from pyro_gsnn import InputError, read_tables
from pyro_gsnn.data.database.key_values import key_text
from pyro_gsnn.data.tables.keys import names_kind
from tests.data.tables.samples import relations_by_id
from tests.data.tables.test_advice import advice

TWELVE = range(1, 13)


def table(header, rows):
    return header + "\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)


def people(header="customer_id,age,label", *more):
    return table(header, ((n, 20 + n % 5, *(each(n) for each in more), "pq"[n % 2]) for n in TWELVE))


def pairs(loaded):
    [edges] = relations_by_id(loaded.graph).values()
    return edges


def as_text(rows):
    return {tuple(map(str, row)) for row in rows}


SALES = [(n, 1 + (n + k) % 4) for n in TWELVE for k in (0, 1)]


@pytest.mark.parametrize(
    ("kinds", "header"),
    [
        ("customers:products", "product_id,customer_id"),
        ("customer:product", "sku,customer_id"),
        ("customer:product", "sku,customer_no"),
        ("customers:products", "ProductKey,CustomerKey"),
        ("customers:products", "item,cust_id"),
        ("customers:categories", "category,who"),
        ("clients:goods", "sku,customer_id"),
    ],
)
def test_either_name_tells_the_ends_apart(command, kinds, header):
    flags = f"--nodes {kinds.partition(':')[0]}=people.csv --edges {kinds}=sales.csv"
    loaded = command(flags, people=people(), sales=table(header, (row[::-1] for row in SALES)))
    assert pairs(loaded) == as_text(SALES) and not loaded.reader_warnings


@pytest.mark.parametrize("header", ["sale_id,day,price,sku,customer_id", "OrderNo,on,cost,sku,customer_id"])
def test_the_other_end_is_no_row_number_date_or_amount(command, header):
    rows = ((at, "2024-01-02", at + 0.5, sku, who) for at, (who, sku) in enumerate(SALES))
    flags = "--nodes customer=people.csv --edges customer:product=sales.csv"
    assert pairs(command(flags, people=people(), sales=table(header, rows))) == as_text(SALES)


def test_a_category_in_the_place_of_an_end_gets_advice(command):
    rows = (("ws"[at % 2], f"s{sku}", who) for at, (who, sku) in enumerate(SALES))
    flags = "--nodes customer=people.csv --edges customer:product=sales.csv"
    first = command(flags, people=people(), sales=table("channel,sku,customer_id", rows))
    second = command(f"{flags} {advice(first.reader_warnings, '--target-column')}")
    assert pairs(second) == as_text((who, f"s{sku}") for who, sku in SALES)


def test_ends_without_telling_names_get_advice(command):
    flags = "--nodes customer=people.csv --edges customer:product=sales.csv"
    first = command(flags, people=people(), sales=table("u,v", (row[::-1] for row in SALES)))
    assert pairs(command(f"{flags} {advice(first.reader_warnings, '--source-column')}")) == as_text(SALES)


@pytest.mark.parametrize(("name", "kind"), [("car_id", "card"), ("product_owner", "product"), ("id", "user")])
def test_other_names_refer_to_no_kind(name, kind):
    assert not names_kind(name, kind)


@pytest.mark.parametrize(
    ("kind", "key", "link"),
    [
        ("store", "store_id", "store_id"),
        ("store_id", "store_id", "store_id"),
        ("stores", "store_id", "customer:store_id"),
        ("stores", "id", "store_id"),
        ("shop", "store_id", "store_id"),
        ("shop", "id", "store_id=shop"),
    ],
)
def test_a_link_column_refers_to_the_table_whose_key_it_is(command, kind, key, link):
    files = {
        "people": people("customer_id,age,store_id,label", lambda n: 1 + n % 4),
        "stores": table(f"area,{key}", ((100 + 7 * n, n) for n in range(1, 5))),
    }
    nodes = f"--nodes customer=people.csv --nodes {kind}=stores.csv"
    loaded = command(f"{nodes} --link-columns {link}", **files)
    [stores] = loaded.graph.other_kinds
    assert (stores.name, stores.blocks[0].names, stores.ids.tolist()) == (kind, ("area",), list("1234"))
    assert pairs(loaded) == as_text((n, 1 + n % 4) for n in TWELVE) and not loaded.reader_warnings
    assert pairs(command(nodes, loaded.graph.encoding)) == pairs(loaded)


def test_a_value_that_two_tables_share_is_no_key(command):
    files = {
        "people": people("customer_id,age,city,label", lambda n: f"town{n % 6}"),
        "stores": "city,store,area\ntown1,s1,5\ntown2,s2,7\n",
    }
    graph = command("--nodes customer=people.csv --nodes store=stores.csv --link-columns city", **files).graph
    assert [(kind.name, kind.size) for kind in graph.other_kinds] == [("store", 2), ("city", 6)]


COUPONS = "--nodes customer=people.csv --edges customer:coupon=orders.csv"
USED = as_text((n, f"c{n % 4}") for n in TWELVE if n % 2 == 0)


def orders(null):
    return table("customer_id,coupon_id", ((n, null if n % 2 else f"c{n % 4}") for n in TWELVE))


@pytest.mark.parametrize("null", ["", "NULL", "\\N", "#N/A"])
@pytest.mark.parametrize("more", ["", "--unknown-nodes add --nodes coupon=coupons.csv"])
def test_a_null_foreign_key_links_nothing(command, null, more):
    loaded = command(
        f"{COUPONS} {more}", people=people(), orders=orders(null), coupons="id,off\nc0,1\nc2,5\n"
    )
    assert pairs(loaded) == USED and loaded.graph.other_kinds[0].size == 2 and not loaded.reader_warnings
    assert "6 of 12 rows have no 'coupon_id'" in " ".join(loaded.reading.notes)


def test_nulls_in_a_frame_link_nothing():
    edges = pd.DataFrame({"customer": [1, 2, None, 3], "coupon": [7, None, 8, 7]})
    graph = read_tables({("customer", "coupon"): edges}, labels={1: "p", 2: "q"})
    assert graph.ids.tolist() == list("123")
    assert relations_by_id(graph) == {"customer-coupon": {("1", "7"), ("3", "7")}}


def test_a_word_for_null_may_be_an_id(command):
    loaded = command(COUPONS, people=people(), orders=orders("NA"))
    assert len(pairs(loaded)) == 12
    loaded = command(COUPONS, orders=orders("None"))
    assert len(pairs(loaded)) == 12 and "'None' is read as a node" in loaded.reader_warnings[0]
    listed = {"orders": orders("NULL"), "coupons": "id,off\nc0,1\nc2,5\nNULL,0\n"}
    assert len(pairs(command(f"{COUPONS} --nodes coupon=coupons.csv", **listed))) == 12


def test_a_released_model_keeps_its_null_node(command):
    encoding = command(COUPONS, people=people(), orders=orders("NULL")).graph.encoding
    assert pairs(command(COUPONS, encoding)) == USED
    assert len(pairs(command(COUPONS, encoding | {"version": 2}))) == 12


KEYS = [(branch, n) for branch in ("north", "south", "a|b") for n in range(1, 5)]
BRANCHES = {
    "people": table("branch,number,age,label", ((*key, at % 5, "pq"[at % 2]) for at, key in enumerate(KEYS))),
    "logins": table("number,device,branch", ((n, f"d{at % 3}", b) for at, (b, n) in enumerate(KEYS))),
}
IDS = key_text(pd.DataFrame(KEYS, columns=["branch", "number"]), ["branch", "number"]).tolist()
LOGINS = "--nodes customer=people.csv --edges customer:device=logins.csv"


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--id-column branch --id-column number",
        "--id-column 'branch|number' --source-column 'branch|number'",
        "--source-column number --target-column device",
    ],
)
def test_a_composite_key_is_one_id_as_in_a_database(command, flags):
    loaded = command(f"{LOGINS} {flags}", **BRANCHES)
    assert loaded.graph.ids.tolist() == IDS and loaded.graph.blocks[0].names == ("age",)
    assert pairs(loaded) == {(node, f"d{at % 3}") for at, node in enumerate(IDS)}
    assert pairs(command(LOGINS, loaded.graph.encoding)) == pairs(loaded) and not loaded.reader_warnings


def test_part_of_a_composite_key_is_not_taken_for_it(command):
    files = BRANCHES | {"logins": table("number,device", ((n, "d") for _, n in KEYS))}
    assert "--id-column 'A|number'" in command(LOGINS, **files).reader_warnings[0]
    with pytest.raises(InputError, match="Name all the columns of the key"):
        command(f"{LOGINS} --id-column 'branch|number'")


def test_keys_are_the_same_with_times(command):
    rows = ((n, "NULL" if at % 4 else "d", b, f"2024-01-{1 + at:02}") for at, (b, n) in enumerate(KEYS))
    files = BRANCHES | {"logins": table("number,device,branch,day", rows)}
    flags = f"{LOGINS} --time-column day --forecast 'count(logins)' --horizon 2d"
    graph = command(flags, **files).graph
    tables = graph.timeline.database.tables
    links = tables["logins"].links
    by_time = np.argsort(tables["logins"].time)
    assert tables["customer"].ids[links["branch|number"].rows[by_time]].tolist() == IDS
    assert tables["device"].ids.tolist() == ["d"] and (links["device"].rows >= 0).sum() == 3
    assert command(LOGINS, graph.encoding).graph.fingerprint() == graph.fingerprint()


def test_a_link_may_have_several_columns(command):
    cards = table(
        "id,branch,number,label", ((f"k{at}", *key, "pq"[at % 2]) for at, key in enumerate(KEYS * 2))
    )
    nodes = "--nodes card=cards.csv --nodes customer=people.csv"
    loaded = command(f"{nodes} --link-columns 'branch|number'", cards=cards, **BRANCHES)
    assert pairs(loaded) == {(f"k{at}", node) for at, node in enumerate(IDS * 2)}
    assert pairs(command(nodes, loaded.graph.encoding)) == pairs(loaded)


@pytest.mark.parametrize(
    ("name", "prefix", "flags"),
    [
        ("manager_id", "", "--link-columns manager_id"),
        ("ReportsTo", "", "--link-columns ReportsTo"),
        ("chief", "e", "--link-columns chief"),
        ("chief", "", "--link-columns chief=node"),
        ("chief", "", "--edges staff.csv --source-column id --target-column chief"),
    ],
)
def test_a_table_may_refer_to_itself(command, name, prefix, flags):
    reports = {f"{prefix}{n}": f"{prefix}{(n + 1) // 3}" for n in TWELVE[1:]}
    rows = ((f"{prefix}{n}", reports.get(f"{prefix}{n}", ""), n % 5, "pq"[n % 2]) for n in TWELVE)
    loaded = command(f"--nodes staff.csv {flags}", staff=table(f"id,{name},age,label", rows))
    assert pairs(loaded) == set(reports.items()) and not loaded.graph.other_kinds
    assert loaded.graph.relations[0].events is None  # the nodes' own columns are not the edges'
    assert "--edge-type-column" not in " ".join(loaded.reading.notes)


def test_small_numbers_are_not_taken_for_own_ids_without_a_sign(command):
    staff = people("id,age,floor,label", lambda n: 1 + n % 3)
    first = command("--nodes staff.csv --link-columns floor", staff=staff)
    assert first.graph.other_kinds[0].size == 3
    assert not command(f"--nodes staff.csv {advice(first.reading.notes, '--link-columns')}").graph.other_kinds


def test_each_table_takes_the_sheet_of_its_name(command):
    with pd.ExcelWriter("shop.xlsx") as book:
        frames = {
            "Orders": pd.DataFrame(SALES, columns=["customer_id", "product_id"]),
            "Products": pd.DataFrame({"product_id": range(1, 5), "price": np.arange(4) * 1.5}),
            "Customers": pd.DataFrame({"customer_id": TWELVE, "label": list("pq") * 6}),
        }
        for name, frame in frames.items():
            frame.to_excel(book, sheet_name=name, index=False)
    flags = "--nodes {0}=shop.xlsx --nodes {1}=shop.xlsx --edges {0}:{2}:{1}=shop.xlsx"
    for names in (("customers", "products", "orders"), ("customer", "product", "order")):
        assert pairs(command(flags.format(*names))) == as_text(SALES)
    with pytest.raises(InputError, match="--sheet sales=NAME buyers=NAME goods=NAME"):
        command(flags.format("buyers", "goods", "sales"))
