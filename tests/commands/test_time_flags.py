import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from pyro_gsnn import load_model
from pyro_gsnn.__main__ import main
from tests.data.database.timed_shop import labels, shop, write
from tests.results import predictions

CHURN = ["--label-kind", "customers", "--forecast", "count(orders) == 0", "--horizon", "28d"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(Path("shop"), shop())
    labels().to_csv("labels.csv", index=False)


def test_a_forecast_is_ranked_by_yes_and_predicted_again_without_its_flags(capsys):
    quick = ["--model", "trees", "--no-tracking", "--folds", "0", "--keep-columns", "plan"]
    assert main(["fit", "--database", "shop", *CHURN, "--at", "2024-08-01", *quick]) == 0
    assert load_model("out/model").positive_ == "yes"
    assert main(["predict", "--model", "out/model", "--database", "shop"]) == 0
    assert "30 examples at 2024-09-01" in capsys.readouterr().out
    ranked = [row for row in predictions("predicted") if row["rank"]]
    assert sorted(int(row["rank"]) for row in ranked) == list(range(1, 31))
    assert {row["plan"] for row in ranked} == {"free", "paid"}


def test_a_dry_run_shows_what_was_understood(capsys):
    with closing(sqlite3.connect("shop.db")) as connection:
        for name in ("customers", "orders"):
            shop()[name].to_sql(name, connection, index=False)
    times = ["--time-column", "joined", "orders=placed"]
    assert main(["fit", "--database", "shop.db", *times, *CHURN, "--active", "90d", "--dry-run"]) == 0
    said = " ".join(capsys.readouterr().out.split())
    assert "active in the last 90 days" in said and "orders.placed time" in said
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--database shop --horizon 28", "one of the units"),
        ("--database shop --label-kind customers --labels labels.csv", "has times, but without --horizon"),
        ("--database shop --at 2024-06-01", "--at needs --horizon"),
        ("--database shop --edges shop/orders.csv", "--edges and --database belong to different sources"),
        ("--dataset digits --horizon 28d", "--dataset and --horizon belong to different sources"),
        ("--graph g.gml --at 2024-06-01", "--graph and --at belong to different sources"),
        ("--edges shop/orders.csv --schema shop/schema.json", "Give --database too"),
        ("--database shop.db --horizon 1d --scheduler local", "--scheduler can't serve --database shop.db"),
        (
            "--database shop --label-kind customers --labels labels.csv --horizon 1d --label-rate 0.5",
            "at random",
        ),
    ],
)
def test_flags_that_do_not_combine(flags, message, capsys):
    assert main(["fit", *flags.split(), "--dry-run"]) == 2
    assert message in capsys.readouterr().err
