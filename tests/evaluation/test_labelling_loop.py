"""Label what a ranking puts first, and fit again."""

import runpy

import numpy as np
import pandas as pd
import pytest

from pyro_gsnn import FitWarning, InputError, fit_and_report, load_model, make_model, read_tables, set_aside
from pyro_gsnn.data.npz import read_npz, write_npz
from pyro_gsnn.estimators.label_checks import lacks_ordinary_negatives
from pyro_gsnn.evaluation.held_out import plan_held_out
from pyro_gsnn.evaluation.representative import crowds_the_top
from pyro_gsnn.graph import Split
from tests.docs.pages import DOCS

TUTORIAL = DOCS / "tutorial"
FRAUD, OK = 0, 1

pytestmark = pytest.mark.filterwarnings("ignore:This model knows no kinds")


def trees():
    return make_model("trees")


def ranking(model, graph):
    unlabelled = np.flatnonzero(~graph.known)
    return unlabelled[np.argsort(-model.predict_proba(graph)[unlabelled, FRAUD], kind="stable")]


def checked(graph, is_fraud, rows, recorded=False):
    """The graph with the true labels of these rows too."""
    labels = graph.labels.copy()
    labels[rows] = np.where(is_fraud[rows], FRAUD, OK)
    split = Split(np.flatnonzero(labels >= 0), chosen=rows) if recorded else None
    return graph.replace(labels=labels, split=split)


@pytest.fixture(scope="module")
def caught(tmp_path_factory):
    """The known cases of docs/tasks.md, the truth, and the first ranking."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("caught"))
        is_fraud = runpy.run_path(str(TUTORIAL / "accounts.py"))["fraud"]
        ignored = ["status", "interests", "spend"]
        graph = read_tables("friends.csv", "accounts.csv", label_column="caught", ignore_columns=ignored)
    graph = graph.replace(classes=("fraud", "ok"))
    return graph, is_fraud, ranking(trees().fit(graph, positive="fraud"), graph)


def bank_tables():
    nodes = {"account": TUTORIAL / "accounts.csv", "device": TUTORIAL / "devices.csv"}
    return read_tables(nodes=nodes, edges={("account", "device"): TUTORIAL / "logins.csv"})


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    """The linked tutorial's graph, the truth, its outcome, and the top 20."""
    graph = bank_tables()
    is_fraud = np.isin(graph.ids, pd.read_csv(TUTORIAL / "all_frauds.csv")["id"])
    outcome = fit_and_report(trees(), graph, positive="fraud", out=tmp_path_factory.mktemp("bank"))
    return graph, is_fraud, outcome, ranking(outcome.classifier, graph)[:20]


@pytest.mark.parametrize(("count", "recorded"), [(1, False), (5, True), (20, False)])
def test_checked_negatives_dont_spoil_the_ranking_of_known_cases(caught, count, recorded):
    graph, is_fraud, first = caught
    later = checked(graph, is_fraud, first[~is_fraud[first]][:count], recorded)
    model = trees().fit(later, positive="fraud")
    assert is_fraud[ranking(model, later)[:100]].sum() >= is_fraud[first[:100]].sum() - 1 > 12
    assert (model.predict(later) == "fraud").mean() < 0.1


def test_the_default_model_says_what_it_made_of_a_negative_and_saves_it(caught, tmp_path):
    graph, is_fraud, first = caught
    later = checked(graph, is_fraud, first[~is_fraud[first]][:1])
    outcome = fit_and_report(
        make_model(epochs=5, members=["trees"]), later, positive="fraud", folds=0, out=tmp_path
    )
    assert is_fraud[ranking(outcome.classifier, later)[:100]].sum() >= 16
    assert "The 1 label(s) that are not 'fraud' were taken for checked suspects" in outcome.overview
    saved = load_model(tmp_path / "model")
    assert saved.from_known_cases
    np.testing.assert_allclose(saved.predict_proba(later), outcome.prediction.probabilities, atol=1e-5)


def test_a_model_that_needs_both_classes_warns_and_sets_are_refused(caught, tmp_path):
    graph, is_fraud, first = caught
    later = checked(graph, is_fraud, first[~is_fraud[first]][:2])
    with pytest.warns(FitWarning, match="too few, or too like the cases"):
        make_model("lp").fit(later, positive="fraud")
    with pytest.raises(InputError, match="checked suspects"):
        fit_and_report(trees(), later, positive="fraud", coverage=0.9, out=tmp_path)


@pytest.mark.parametrize("size", [30, 100])
def test_a_random_sample_is_not_taken_for_checked_suspects(caught, size):
    graph, is_fraud, _ = caught
    blank, rng = graph.replace(labels=None), np.random.default_rng(1000)
    for truth in (is_fraud, np.arange(len(is_fraud)) % 20 < 10):  # a rare class, and half of the groups
        samples = [checked(blank, truth, rng.permutation(len(truth))[:size]) for _ in range(15)]
        assert not any(lacks_ordinary_negatives(sample, "fraud") for sample in samples)


def test_confirming_the_top_leaves_the_estimate_as_it_was(bank, tmp_path):
    graph, is_fraud, before, top = bank
    later = checked(graph, is_fraud, top, recorded=True)
    after = fit_and_report(trees(), later, positive="fraud", out=tmp_path)
    assert (after.metrics["train_labels"], after.metrics["held_out_labels"]) == (140, 120)
    assert after.verdict.table() == before.verdict.table()
    assert any(text.startswith("20 label(s) are no random sample") for text in after.warnings)
    saved = load_model(tmp_path / "model").predict_proba(later)
    np.testing.assert_allclose(saved, after.prediction.probabilities, atol=1e-5)


def test_confirmed_labels_without_a_record_get_a_warning(bank, tmp_path):
    graph, is_fraud, before, _ = bank
    top = ranking(before.classifier, graph)[:30]  # 20 are noticed on only half of the seeds
    after = fit_and_report(trees(), checked(graph, is_fraud, top), positive="fraud", out=tmp_path)
    assert before.verdict.representative and after.verdict.headline.startswith("Be careful")
    assert any("fill the top of the ranking" in text for text in after.warnings)


def test_neither_chance_nor_ties_crowd_the_top():
    rng = np.random.default_rng(1000)
    assert not any(crowds_the_top(rng.random(100), rng.random(900)) for _ in range(100))
    assert not crowds_the_top(np.ones(100), np.ones(900))
    assert crowds_the_top(np.append(rng.random(2000), np.full(10, 2)), rng.random(100_000))


def test_an_archive_keeps_the_chosen_labels(bank, tmp_path):
    graph, is_fraud, _, top = bank
    write_npz(checked(graph, is_fraud, top, recorded=True), tmp_path / "bank.npz")
    assert set(read_npz(tmp_path / "bank.npz").split.chosen) == set(top)


@pytest.mark.parametrize("options", [{"folds": 2}, {"label_rate": 0.5}])
def test_chosen_labels_are_never_scored_and_move_no_cross_fitted_estimate(bank, tmp_path, options):
    graph, is_fraud, _, top = bank
    outcomes = [
        fit_and_report(trees(), checked(graph, truth, top, recorded=True), out=tmp_path / str(at), **options)
        for at, truth in enumerate((is_fraud, ~is_fraud))
    ]
    for outcome in outcomes:
        assert np.isin(top, outcome.roles.train).all()
        assert not np.isin(top, outcome.verdict.evidence.nodes).any()
    if "label_rate" not in options:  # Test labels score the model itself.
        np.testing.assert_array_equal(*(outcome.held_out.probabilities for outcome in outcomes))


def test_chosen_labels_dont_raise_the_base_rate(caught):
    graph, is_fraud, _ = caught
    blind = graph.replace(adjacency=graph.adjacency * 0, features=np.ones((800, 1)), labels=None)
    sample = checked(blind, is_fraud, np.arange(200))
    later = checked(sample, is_fraud, 200 + np.flatnonzero(is_fraud[200:]), recorded=True)
    assert (later.labels[later.known] == FRAUD).mean() > 2.5 * is_fraud[:200].mean()
    chances = trees().fit(later).predict_proba(later)[~later.known, FRAUD]
    assert chances.mean() == pytest.approx(is_fraud[:200].mean(), abs=0.025)


def test_chosen_labels_size_no_sets(bank):
    graph, is_fraud, _, top = bank
    split = set_aside(checked(graph, is_fraud, top, recorded=True), 0.9).split
    assert len(split.calibration) == 40 and set(split.chosen) == set(top)


def test_without_a_random_sample_there_is_no_estimate(bank, tmp_path):
    graph = bank[0].replace(split=Split(bank[0].known, chosen=bank[0].known))
    assert plan_held_out(graph) is None
    for options in ({}, {"positive": "fraud"}):
        outcome = fit_and_report(trees(), graph, out=tmp_path, **options)
        assert outcome.verdict is None and any("can't judge it" in text for text in outcome.warnings)


def read_labels(tmp_path, text, **options):
    (tmp_path / "labels.csv").write_text(text)
    edges = pd.DataFrame({"source": list("abcd"), "target": list("bcde")})
    return read_tables(edges, labels=tmp_path / "labels.csv", **options)


@pytest.mark.parametrize(
    ("text", "chosen"),
    [
        ("id,status,chosen_by\na,x,report\nb,y,\nc,y,random\nd,,report\n", ["a"]),
        ("id;Chosen By;status\na; Ranking;x\nb;NA;y\nc;hand;y\n", ["a", "c"]),
        ("id,status,split,chosen_by\na,x,train,report\nb,y,train,\nc,y,test,\n", ["a"]),
        ("id,status,chosen_by\na,x,\nb,y,\n", []),
        ("id,label,chosen_by\na,x,Ann\nb,y,Bo\n", []),
    ],
)
def test_the_column_is_read(tmp_path, text, chosen):
    graph = read_labels(tmp_path, text)
    assert graph.class_names == ["x", "y"] and graph.ids[graph.known_split.chosen].tolist() == chosen


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,label,chosen_by\na,x,report\nb,y,reprot\n", "'reprot' is not report"),
        ("id,label,split,chosen_by\na,x,train,\nb,y,test,report\n", "can't judge the model"),
    ],
)
def test_a_doubtful_column_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_labels(tmp_path, text)


def test_in_the_table_of_nodes_the_column_is_no_feature():
    nodes = pd.DataFrame({"id": list("abc"), "age": [1, 2, 4], "label": ["x", "y", "x"]})
    edges = pd.DataFrame({"source": ["a"], "target": ["b"]})
    graph = read_tables(edges, nodes.assign(chosen_by=[None, None, "ranking"]))
    assert graph.split.chosen.tolist() == [2] and graph.num_features == read_tables(edges, nodes).num_features
