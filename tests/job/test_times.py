"""The fit and predict jobs with times."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pyro_gsnn import (
    InputError,
    fit_and_report,
    label_next,
    load_model,
    make_model,
    predict_and_report,
    set_aside,
)
from pyro_gsnn.__main__ import main
from pyro_gsnn.estimators.label_checks import check_labels
from pyro_gsnn.evaluation.held_out import plan_held_out
from pyro_gsnn.features.history import History
from tests.data.database.timed_shop import read, says, write
from tests.job.busy_shop import SCHEMA, day, examples, shop

pytestmark = pytest.mark.filterwarnings("ignore::pyro_gsnn.FitWarning")
TABLES = shop()
PAST = range(100, 240, 14)  # the last horizon ends on day 240
QUESTION = {"schema": SCHEMA, "label_kind": "customers", "horizon": "14d"}


def churn(days=PAST, tables=TABLES):
    rows = examples(tables, days)
    return rows[["id", "time"]].assign(label=np.where(rows.orders == 0, "gone", "stays"))


def with_blanks(labels, days):
    return pd.concat([labels, churn(days).assign(label=None)], ignore_index=True)


def graph_of(labels, **options):
    return read(TABLES, labels=labels, **QUESTION | options)


def fit(labels, out, model="trees", task=None, settings=None, **options):
    classifier = make_model(model, seed=1000, **settings or {})
    return fit_and_report(classifier, graph_of(labels, **{"task": task} if task else {}), out=out, **options)


@pytest.fixture
def few_trees(monkeypatch):
    """For tests that no score decides."""
    monkeypatch.setattr("pyro_gsnn.backbones.pool.members.trees._TREES", 16)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    out = tmp_path_factory.mktemp("fit")
    outcome = fit(with_blanks(churn(), [250, 300]), out, positive="gone", coverage=0.9)
    return outcome, out


def predicted(fitted, out, tables=TABLES, **options):
    model = load_model(fitted[1] / "model")
    return predict_and_report(model, read(tables, encoding=model.encoding_, **options), out=out)


def test_each_example_has_a_row_and_each_date_its_own_ranks(fitted):
    outcome, out = fitted
    table = pd.read_csv(out / "predictions.csv")
    assert list(table.columns[:2]) == ["node", "time"] and len(table) == 12 * 60
    asked = table[table["rank"].notna()]
    assert sorted(asked.time.unique()) == ["2024-09-07", "2024-10-27"]
    for _, rows in asked.groupby("time"):
        assert sorted(rows["rank"]) == list(range(1, 61)) and set(rows.node) == set(TABLES["customers"].id)
        assert rows.sort_values("rank").p_gone.is_monotonic_decreasing
    assert outcome.overview.startswith("Predicted 60 example(s) of customers on 2024-10-27")
    assert outcome.metrics["expected_in_all"] == pytest.approx(rows.p_gone.sum(), abs=1e-3)
    assert not any(says(outcome.warnings, words) for words in ("represent", "no path", "drifted"))


def test_the_verdict_scores_the_latest_labels_by_period_beside_its_rivals(fitted):
    outcome, out = fitted
    verdict = json.loads((out / "metrics.json").read_text())["verdict"]
    assert verdict["basis"] == "forward" and {"last_label", "own_row", "random_order"} <= verdict.keys()
    dates = [period["from"] for period in verdict["periods"]]
    assert dates == [str(day(at).date()) for at in PAST[-len(dates) :]] and len(dates) >= 3
    assert sum(period["labels"] for period in verdict["periods"]) == outcome.metrics["held_out_labels"]
    # The last label, by plain pandas
    labels = churn().assign(gone=lambda rows: rows.label == "gone")
    labels["last"] = labels.groupby("id").gone.shift()
    latest = labels[labels.time == labels.time.max()]
    hits, false_alarms = (latest["last"][latest.gone == truth].mean() for truth in (True, False))
    assert verdict["periods"][-1]["last_label"]["auroc"] == pytest.approx((1 + hits - false_alarms) / 2)
    assert "Do the scores hold up over time?" in (out / "report.html").read_text()


def _cases_alone(rows):
    return pd.Series("gone", rows.index).where((rows.orders == 0) & (rows.index % 3 > 0))


@pytest.mark.usefixtures("few_trees")
@pytest.mark.parametrize(
    ("flags", "label"),
    [
        ("--positive gone --coverage 0.9 --epochs 3", lambda rows: np.where(rows.orders, "stays", "gone")),
        ("--model trees --coverage 0.9", lambda rows: rows.orders.clip(0, 2).map("{} orders".format)),
        ("--model trees --positive gone", _cases_alone),
        ("--model trees --task number --coverage 0.9", lambda rows: rows.spend),
        (
            "--model trees --task multi-label",
            lambda rows: np.char.add(
                np.where(rows.orders, "buys", "idle"), np.where(rows.spend > 30, "|big", "")
            ),
        ),
    ],
    ids=["positive", "classes", "known cases", "number", "several"],
)
def test_later_rows_move_nothing_in_the_command(tmp_path, monkeypatch, flags, label):
    monkeypatch.chdir(tmp_path)
    tables = shop(customers=30, days=320)
    past, orders = examples(tables, PAST[-6:]), tables["orders"]
    labels = past[["id", "time"]].assign(label=label(past))
    pd.concat([labels, examples(tables, [250, 300])[["id", "time"]]]).to_csv("labels.csv", index=False)
    later, rng = orders.placed > day(250), np.random.default_rng(0)
    scrambled = orders.assign(
        customer=orders.customer.mask(later, rng.permutation(orders.customer)),
        amount=orders.amount.mask(later, 1e9),
    )

    def result(name, orders):
        write(Path(name), tables | {"orders": orders}, SCHEMA)
        question = f"--label-kind customers --labels labels.csv --horizon 14d --out {name}-out --no-tracking"
        assert main(["fit", "--database", name, *question.split(), *flags.split()]) == 0
        table = pd.read_csv(f"{name}-out/predictions.csv")
        verdict = json.loads(Path(f"{name}-out/metrics.json").read_text())["verdict"]
        return table[table.time <= "2024-09-07"], table[table.time > "2024-09-07"], verdict

    early, late, verdict = result("deleted", orders[~later])
    same, changed, same_verdict = result("scrambled", scrambled)
    pd.testing.assert_frame_equal(early, same)
    assert verdict == same_verdict and "own_row" in verdict
    assert not np.allclose(late.entropy + late.get("value", 0), changed.entropy + changed.get("value", 0))


@pytest.mark.usefixtures("few_trees")
def test_a_forecast_ranks_by_yes_in_python_and_at_a_later_date(tmp_path):
    graph = read(TABLES, forecast="count(orders) == 0", at=day(150), **QUESTION)
    make_model("trees").fit(graph).save(tmp_path / "model")
    outcome = predicted((None, tmp_path), tmp_path / "later", at=day(300))
    table = pd.read_csv(tmp_path / "later" / "predictions.csv")
    assert outcome.classifier.positive_ == "yes" and set(table.time) == {"2024-10-27"}
    assert len(table) == 60 and table.sort_values("rank").p_yes.is_monotonic_decreasing


def test_a_forecasts_rare_no_is_an_ordinary_label():
    graph = read(TABLES, forecast="count(orders) < 7", at=day(150), **QUESTION)
    assert 0 < (graph.labels == 0).sum() < 10
    assert not check_labels(graph, "yes", make_model("trees"))


def test_too_few_dates_get_a_cause_and_a_cure(tmp_path):
    with pytest.raises(InputError, match=r"2 date.*too few for a forward fold.*shorten --horizon"):
        fit(churn([100, 107]), tmp_path)


def test_paths_that_the_budget_cuts_are_named(monkeypatch):
    assert not says(History.fit(graph_of(churn())).findings(), "Paths cut")
    monkeypatch.setattr("pyro_gsnn.features.history.selection._MOST_ROWS_SUMMED", 2000)
    assert says(History.fit(graph_of(churn())).findings(), "Paths cut", "orders")


def test_noise_is_not_flattered_and_a_repeated_coin_flip_is_caught_by_the_last_label(tmp_path):
    rng, labels = np.random.default_rng(1000), churn()
    noise = fit(labels.assign(label=rng.choice(["a", "b"], len(labels))), tmp_path)
    assert noise.verdict.model.intervals["auroc"][0] < 0.5 and noise.verdict.headline.startswith("Be careful")

    flips = dict(zip(TABLES["customers"].id, rng.choice(["a", "b"], 60), strict=True))
    repeated = fit(labels.assign(label=labels.id.map(flips)), tmp_path)
    assert repeated.metrics["held_out_auroc"] > 0.9
    assert says(repeated.verdict.doubts, "does not beat repeating the node's last label")


@pytest.mark.parametrize("folds", [1, 4, None])
def test_every_refit_learns_only_what_was_known_before_its_fold(folds):
    graph = graph_of(churn(range(100, 240, 7)))  # horizons overlap
    plan, times = plan_held_out(graph, folds), graph.timeline.examples
    assert plan.method == "forward" and plan.refits == (folds or 3)
    assert times.time[plan.nodes].max() == times.time[graph.known].max()
    for fold in plan.folds:
        assert times.known_from[plan.training_nodes(fold)].max() == times.time[fold].min()
    split = set_aside(graph, 0.9).split
    assert times.known_from[split.train].max() <= times.time[split.calibration].min()


@pytest.mark.usefixtures("few_trees")
def test_a_baseline_is_judged_calibrated_and_given_sets_by_forward_refits(tmp_path):
    outcome = fit(churn(), tmp_path, "mlp", settings={"epochs": 5}, calibrate=True, coverage=0.9)
    assert outcome.held_out.plan.method == "forward" and outcome.held_out.plan.refits == 3
    count = outcome.metrics["held_out_labels"]
    assert outcome.classifier.calibration_.labels == outcome.metrics["calibration_labels"] == count
    assert outcome.metrics["train_labels"] == len(churn())


def test_sets_and_intervals_cover_a_later_period_without_the_fits_labels(fitted, tmp_path):
    later = range(254, 380, 14)
    sets = predicted(fitted, tmp_path / "sets", labels=churn(later).assign(split="test"))
    assert 0.85 <= sets.metrics["test_coverage"] <= 0.96
    rows = examples(TABLES, [*PAST, *later])
    labels = rows[["id", "time"]].assign(
        label=rows.spend, split=np.where(rows.time > day(240), "test", "train")
    )
    intervals = fit(labels, tmp_path / "intervals", task="number", coverage=0.9)
    assert 0.85 <= intervals.metrics["test_coverage"] <= 0.96


def test_known_cases_are_told_from_examples_of_their_own_time(tmp_path):
    labels = churn()
    labels = labels.assign(label=labels.label.where((labels.label == "gone") & (labels.index % 3 > 0)))
    outcome = fit(with_blanks(labels, [300]), tmp_path, positive="gone")
    times = outcome.graph.timeline.examples.time
    assert outcome.classifier.timed_fit_.known_until == day(240)
    scored, cases = times[outcome.held_out.nodes], outcome.held_out.labels == 0
    assert set(scored[cases]) == set(scored[~cases]) and scored.min() > day(150)
    assert outcome.metrics["held_out_auroc"] > 0.6
    with pytest.raises(InputError, match="no unlabelled example of that time"):
        fit(labels.dropna(), tmp_path, positive="gone")


@pytest.mark.usefixtures("few_trees")
def test_a_split_must_run_forward(tmp_path):
    labels = churn(range(100, 240, 7))
    with pytest.raises(InputError, match=r"would know their future.*--split-column none"):
        fit(labels.assign(split=np.where(labels.index % 4, "train", "val")), tmp_path)
    outcome = fit(labels.assign(split=np.where(labels.time > day(200), "test", "train")), tmp_path)
    assert says(outcome.loaded.reading.warnings, "60 of the 300 test labels", "the 60 train labels")


@pytest.mark.parametrize("at", [254, 450, 690])
def test_a_shop_that_only_ages_has_not_drifted(fitted, tmp_path, at):
    outcome = predicted(fitted, tmp_path, at=day(at))
    assert not says(outcome.warnings, "drifted") and not says(outcome.warnings, "knows their future")
    assert says(outcome.warnings, "reads each node's earlier labels") == (at > 254)


@pytest.mark.parametrize(
    ("change", "column"),
    [
        (
            lambda rows: rows.assign(amount=rows.amount.mask(rows.placed > day(300), 3 * rows.amount)),
            "amount",
        ),
        (lambda rows: rows.assign(amount=rows.amount.mask(rows.placed > day(300))), "amount"),
        (lambda rows: rows[rows.placed < day(300)], "the number of orders"),
    ],
)
def test_drift_names_the_column(fitted, tmp_path, change, column):
    outcome = predicted(fitted, tmp_path, TABLES | {"orders": change(TABLES["orders"])}, at=day(380))
    assert says(outcome.warnings, "drifted", column) and not says(outcome.warnings, "customers.size")


def test_drift_among_far_more_nodes_than_were_labelled_points_at_active(fitted, tmp_path):
    stopped = TABLES | {"orders": TABLES["orders"][TABLES["orders"].placed < day(300)]}
    for count, hinted in ((10, True), (60, False)):
        outcome = predicted(fitted, tmp_path, stopped, at=day(380), labels=churn([254]).head(count))
        assert says(outcome.warnings, "drifted") and says(outcome.warnings, "--active") == hinted


def test_a_time_whose_future_the_model_knows_gets_a_warning_and_ranks(fitted, tmp_path):
    outcome = predicted(fitted, tmp_path, at=day(PAST[-1]))
    assert says(outcome.warnings, "knows their future", "--at 2024-08-14")
    assert pd.read_csv(tmp_path / "predictions.csv")["rank"].count() == 60


def test_what_would_read_later_examples_is_off(fitted):
    outcome, out = fitted
    assert says(outcome.sentences, "label_next and label_doubt are off")
    assert pd.read_csv(out / "predictions.csv")[["label_next", "label_doubt"]].isna().all(axis=None)
    with pytest.raises(InputError, match="with times"):
        label_next(outcome.classifier, outcome.graph)
