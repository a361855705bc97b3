"""A made-up shop with every awkward kind of link, and ways to change its future."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pyro_gsnn.graph import Graph, Split
from pyro_gsnn.graph.database import NO_ROW, Database, DatabaseTable, Link
from pyro_gsnn.graph.timeline import Examples, Timeline

START = np.datetime64("2023-01-02", "us")


def day(days):
    return START + np.asarray(days) * np.timedelta64(1, "D")


def shop(seed=0, customers=40, orders=900):
    random = np.random.default_rng(seed)

    def link(parent, size, rows, weights=None):
        chosen = random.choice(size, rows, p=weights)
        return Link(parent, np.where(random.random(rows) < 0.1, NO_ROW, chosen))

    def table(name, rows, days, links, **columns):
        ids = np.array([f"{name[0]}{row}" for row in range(rows)], object)
        time = None if days is None else day(random.integers(*days, rows))
        return DatabaseTable(name, pd.DataFrame(columns, index=range(rows)), links, ids, time)

    def categories(names, rows):
        return pd.Categorical(random.choice(np.array([*names, None], object), rows))

    keenness = random.dirichlet(np.full(customers, 0.7))
    tables = [
        table("regions", 3, None, {}, size=[1.0, 5.0, 2.0]),
        table(
            "customers",
            customers,
            (-60, 50),
            {"region": link("regions", 3, customers), "referrer": link("customers", customers, customers)},
            born=day(random.integers(-20_000, -7000, customers)),
            plan=categories(["free", "gold"], customers),
        ),
        table("products", 12, (-200, 150), {}, price=random.lognormal(size=12)),
        table(
            "orders",
            orders,
            (0, 240),
            {
                "customer": link("customers", customers, orders, keenness),
                "product": link("products", 12, orders),
            },
            amount=np.where(random.random(orders) < 0.1, np.nan, random.lognormal(3, 1, orders)),
            status=categories(["paid", "open"], orders),
            note=pd.array(
                random.choice(["Late again", "thanks", "a gift, thanks!", "ok", ""], orders), "string"
            ),
        ),
        table(
            "returns",
            200,
            (0, 240),
            {"order": link("orders", orders, 200)},
            items=random.poisson(1, 200) * 1.0,
        ),
        table("follows", 90, (0, 240), {end: link("customers", customers, 90) for end in ("who", "whom")}),
        table("tags", 30, None, {"customer": link("customers", customers, 30)}, tag=categories("ab", 30)),
        table("claims", 0, (0, 1), {"customer": link("customers", customers, 0)}, cost=np.empty(0)),
    ]
    tables[3].time[::97] = np.datetime64("NaT")
    return Database({each.name: each for each in tables})


def spend(database, days=(60, 74, 88, 102, 116, 130, 144, 158), train_until=130, horizon=14):
    """Each customer's spend in the next two weeks. The labels after ``train_until`` are test labels."""
    size, orders = database.tables["customers"].size, database.tables["orders"]
    nodes, times = np.tile(np.arange(size), len(days)), np.repeat(day(days), size)
    coming = (orders.time > times[:, None]) & (orders.time <= times[:, None] + np.timedelta64(14, "D"))
    labels = (coming & (orders.links["customer"].rows == nodes[:, None])) @ orders.columns.amount.fillna(0)
    examples = Examples("customers", nodes, times, np.timedelta64(horizon, "D"))
    split = Split(times <= day(train_until), test=times > day(train_until))
    return Graph.from_timeline(Timeline(database, examples), np.asarray(labels), task="number", split=split)


def with_database(graph, database):
    return graph.replace(timeline=replace(graph.timeline, database=database))


def with_table(graph, name, **changes):
    tables = graph.timeline.database.tables
    return with_database(graph, Database({**tables, name: replace(tables[name], **changes)}))


def deleted_after(graph, time):
    tables = graph.timeline.database.tables
    kept = {name: table.known_at(time) for name, table in tables.items()}
    places = {
        name: np.append(np.where(rows, rows.cumsum() - 1, NO_ROW), NO_ROW) for name, rows in kept.items()
    }

    def rest(table, rows):
        links = {name: Link(to.parent, places[to.parent][to.rows[rows]]) for name, to in table.links.items()}
        time = None if table.time is None else table.time[rows]
        return DatabaseTable(table.name, table.columns[rows], links, table.ids[rows], time)

    return with_database(graph, Database({name: rest(table, kept[name]) for name, table in tables.items()}))


def scrambled_after(graph, time):
    """Later rows get other links, times and values, among them huge numbers and new categories."""
    random = np.random.default_rng(0)
    for name, table in graph.timeline.database.tables.items():
        if table.time is None:
            continue
        later = table.time > time
        source = np.where(later, random.integers(max(table.size, 1), size=table.size), np.arange(table.size))
        columns = table.columns.iloc[source].reset_index(drop=True)
        for column in columns.select_dtypes("float"):
            columns.loc[later, column] *= 1e25
        for column in columns.select_dtypes("category"):
            columns[column] = columns[column].astype(object).mask(later, "a new one").astype("category")
        links = {key: Link(to.parent, to.rows[source]) for key, to in table.links.items()}
        times = np.where(later, time + random.integers(1, 10**12, table.size), table.time)
        graph = with_table(graph, name, columns=columns, links=links, time=times)
    return graph
