"""Writes the time tutorial's made-up shop as a SQLite file: python docs/examples/make_shop.py FILE [DAYS]."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import numpy as np

CUSTOMERS, FIRST_DAY, LAST_DAY = 300, np.datetime64("2024-01-01"), 420
TABLES = """
create table customers (id text primary key, joined date, plan text, region text);
create table orders (id integer primary key, customer text references customers, placed date, amount real);
create table tickets (id integer primary key, customer text references customers, opened date, topic text);
"""

rng = np.random.default_rng(0)
customers, orders, tickets = [], [], []
for number in range(CUSTOMERS):
    customer, joined, plan = f"c{number:03}", rng.integers(240), rng.choice(["basic", "plus"])
    customers.append((joined, customer, plan, rng.choice(["north", "south", "west"])))
    rate, basket = rng.uniform(0.08, 0.3), rng.lognormal(3.5, 0.4)
    # A customer cools off after a late delivery, or at random, and then orders less and less.
    is_cooling = False
    for day in range(joined, LAST_DAY):
        if rng.random() < rate:
            orders.append((day, customer, round(basket * rng.lognormal(0, 0.3), 2)))
        if rng.random() < rate / 15:
            topic = rng.choice(["late delivery", "question"])
            tickets.append((day, customer, topic))
            is_cooling |= topic == "late delivery" and rng.random() < 0.7
        is_cooling |= rng.random() < (0.003 if plan == "basic" else 0.0005)
        rate *= 0.94 if is_cooling else 1

path, days = Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 274
path.parent.mkdir(parents=True, exist_ok=True)
path.unlink(missing_ok=True)
with closing(sqlite3.connect(path)) as shop, shop:
    shop.executescript(TABLES)
    for table, rows in {
        "customers (joined, id, plan, region)": customers,
        "orders (placed, customer, amount)": orders,
        "tickets (opened, customer, topic)": tickets,
    }.items():
        known = [(str(FIRST_DAY + day), *rest) for day, *rest in sorted(rows) if day < days]
        shop.executemany(f"insert into {table} values ({', '.join('?' * len(known[0]))})", known)
