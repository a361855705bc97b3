import re
import shutil
import socket
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pyro_gsnn.__main__ import main
from pyro_gsnn.cluster import connection
from pyro_gsnn.core.options.cluster import TABLE_MEMBERS
from pyro_gsnn.core.options.tracking import TrackingOptions
from pyro_gsnn.tracking import open_tracker, read_runs
from tests.cluster.tables import planted, predicted, write, write_parts
from tests.results import contents, metrics
from tests.stores import new_store

ALONE = "--nodes nodes --edges edges"


def test_a_fit_and_its_model_label_every_node(run, through_dask, capsys):
    nodes, edges = planted()
    write(nodes.assign(note=[f"n{at}" for at in nodes.index]), edges)
    flags = "--keep-columns note --coverage 0.8"
    assert main(f"fit {ALONE} {flags} --epochs 10 --no-tracking".split()) == 0
    alone = pd.read_parquet("out/predictions.parquet")
    shutil.copytree("out/model", "alone")
    capsys.readouterr()
    assert run("fit", f"{flags} --partitions 3") == 0
    rows, found, test = predicted(), metrics(), nodes.split == "test"
    assert sorted(path.name for path in Path("out").glob("[!.]*")) == [
        "metrics.json",
        "model",
        "predictions",
        "report.html",
    ]
    assert not any("draft" in name for name in contents("out"))
    assert rows.dtypes.equals(alone.dtypes)
    for column in ("node", "note", "given_label", "role"):
        assert rows[column].equals(alone[column])
    assert (rows.label == nodes.label)[test].mean() > max(
        (alone.label == nodes.label)[test].mean() - 0.03, 0.9
    )
    assert np.mean([label in str(each) for label, each in zip(nodes.label, rows.set, strict=True)]) > 0.7
    assert rows.label_next.dropna().is_unique and rows.novelty.notna().all()
    assert found["predicted_shares"] == pytest.approx(rows.label.value_counts(normalize=True).to_dict())
    assert found["params"]["num_nodes"] == 450
    assert found["verdict"]["features_only"]["accuracy"]["value"] < 0.75  # it is not given the views
    said = capsys.readouterr().out + Path("out/report.html").read_text().partition("<script")[0]
    assert "450, in 3 partition(s)" in said and "The graph lay on a cluster" in said
    assert not any(text in said for text in ("without an edge", "edges add nothing", "predictions.csv"))

    # Without labels, in other partitions, and with one more node.
    new = nodes[:1].assign(id="new")
    write_parts(pd.concat([nodes, new]).drop(columns=["label", "split"]), "nodes")
    assert run("predict", "--model out/model --partitions 2") == 0
    later = predicted("predicted")
    assert list(later.node) == [*nodes.id, "new"]
    np.testing.assert_allclose(later.p_ash[:450], rows.p_ash, atol=1e-3)
    assert later.role[:450].equals(rows.role)

    assert "lie far from" not in capsys.readouterr().out

    assert main(f"predict --model out/model {ALONE} --out here".split()) == 0
    np.testing.assert_allclose(pd.read_parquet("here/predictions.parquet").p_ash, later.p_ash, atol=1e-3)
    assert run("predict", "--model alone") == 2
    assert re.search("diffusion.* sparse.* need the edges .* --members trees", capsys.readouterr().err)


def test_a_model_of_one_process_predicts_on_a_cluster_if_its_members_read_the_table(run, capsys):
    nodes, edges = planted()
    write(nodes, edges.assign(weight=1 + edges.index % 4))
    assert main(f"fit {ALONE} --members {' '.join(TABLE_MEMBERS)} --epochs 10 --no-tracking".split()) == 0
    assert run("predict", "--model out/model") == 0
    alone = pd.read_parquet("out/predictions.parquet")
    np.testing.assert_allclose(predicted("predicted").p_ash, alone.p_ash, atol=1e-3)


def test_known_cases_are_ranked_over_all_partitions(run):
    nodes, edges = planted()
    write(nodes.drop(columns=["label", "split"]), edges)
    nodes[["id", "label"]][:120:3].to_csv("cases.csv", index=False)
    assert run("fit", "--labels cases.csv --positive ash --class-prior ash=0.33 --partitions 3") == 0
    ranked = predicted().assign(truth=nodes.label).dropna(subset="rank").sort_values("rank")
    assert list(ranked["rank"]) == list(range(1, 411)) and ranked.p_ash.is_monotonic_decreasing
    assert (ranked.truth[:80] == "ash").mean() > 0.8
    assert metrics()["expected_in_next_100"] == pytest.approx(ranked.p_ash[:100].sum(), rel=1e-4)


def test_a_number_gets_intervals_and_is_recorded(run, tmp_path, capsys):
    uri = new_store(tmp_path)
    nodes, edges = planted()
    values = np.maximum(10 * (np.arange(450) % 3) + np.random.default_rng(1).standard_normal(450), 0)
    slip = np.where(nodes.index == 7, 1e6, values)
    write(nodes.assign(label=slip, split=np.where(nodes.index < 195, "train", "test")), edges)
    assert run("fit", f"--task number --coverage 0.8 --epochs 10 --tracking-uri {uri}") == 0
    rows = predicted()
    assert "at node '0007'" in capsys.readouterr().out
    assert np.corrcoef(rows.value, values)[0, 1] > 0.85
    assert rows.low.min() == 0 and rows["mean"].sum() == pytest.approx(values.sum(), rel=0.05)
    # One draw of 65 calibration labels moves the coverage by 5 points, as a standard deviation.
    assert 0.65 < ((rows.low <= values) & (values <= rows.high))[195:].mean() < 0.95
    [record] = read_runs(open_tracker(TrackingOptions(tracking_uri=uri)).store, "pyro_gsnn")
    assert record.params["num_nodes"] == "450" and record.metrics["test_r2"] == metrics()["test_r2"]


def test_coin_flips_in_small_groups_are_judged_as_chance(run):
    rng, ids = np.random.default_rng(0), np.arange(400)
    labels = np.where(ids % 200 < 96, rng.choice(["no", "yes"], 400), None)
    pairs = np.argwhere(np.triu(ids[:, None] // 4 == ids // 4, 1))
    nodes = pd.DataFrame({"id": ids, "x": rng.standard_normal(400), "label": labels})
    write(nodes, pd.DataFrame(pairs, columns=["source", "target"]))
    assert run("fit") == 0
    assert metrics()["held_out_accuracy"] < 0.59  # 2.5 standard errors


def test_several_labels_on_a_graph_without_features(run):
    nodes, edges = planted()
    labels = nodes.label.replace({"ash": "ash|old"})
    write(nodes[["id"]].assign(label=labels.where(nodes.index < 190)), edges)
    assert run("fit", "--task multi-label --label-rate 0.8") == 0
    assert (predicted().label == labels).mean() > 0.8
    assert "features_only" not in metrics()["verdict"]


def test_a_dry_run_or_a_failure_leaves_nothing(run, capsys):
    write(*planted())
    assert run("fit", "--dry-run") == 0
    assert "120 train" in capsys.readouterr().out
    assert run("fit", "--label-rate 0.1") == 2
    assert "a split is drawn from at most" in capsys.readouterr().err
    assert not Path("out").exists()


def test_no_advice_names_what_a_cluster_refuses(run, capsys):
    nodes, edges = planted()
    write(nodes.drop(columns=["label", "split"]), edges.assign(type=["call", "mail"] * 1125))
    nodes[:50].replace({"id": {"0000": "gone"}})[["id", "label"]].to_csv("labels.csv", index=False)
    assert run("fit", "--labels labels.csv --dry-run") == 0
    write(nodes, edges[:0])
    assert run("fit", "--dry-run") == 2
    said = "".join(capsys.readouterr())
    assert all(text in said for text in ("not used: 'type'", "'gone'", "edges has no edges"))
    assert not any(flag in said for flag in ("--unknown-nodes add", "--knn"))


def test_better_trees_are_advised_as_a_member(run, capsys):
    nodes, edges = planted()
    write(nodes.assign(label=(nodes.x0 > 0.2) != (nodes.x1 > 0.2)).drop(columns="split"), edges)
    assert run("fit", "--members ridge --rank 2") == 0
    said = capsys.readouterr().out + Path("out/report.html").read_text().partition("<script")[0]
    assert said.count("Try --members trees") == 2 and "--model trees" not in said


@pytest.mark.parametrize(
    "flags",
    [
        "--model gcn",
        "--preset paper",
        "--backbone diffusion",
        "--members diffusion",
        "--runs 2",
        "--folds 3",
        "--calibrate",
        "--resume",
        "--lr 0.1",
        "--knn 5",
        "--unknown-nodes add",
        "--features more.npy",
        "--log-graph",
    ],
)
def test_what_a_cluster_cannot_serve_is_refused_before_connecting(flags, capsys):
    assert main(f"fit --scheduler tcp://127.0.0.1:1 {ALONE} {flags}".split()) == 2
    message = capsys.readouterr().err
    assert "--scheduler can't serve" in message and flags.split()[0] in message


def test_a_missing_scheduler_or_dask_is_named(capsys, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(connection, "_PATIENCE", 0.2)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        command = f"fit {ALONE} --scheduler 127.0.0.1:{unanswered.getsockname()[1]}".split()
        assert main(command) == 2
        assert "No Dask scheduler answers" in capsys.readouterr().err
        monkeypatch.setitem(sys.modules, "distributed", None)
        assert main(command) == 2
        assert "pyro-gsnn[dask]" in capsys.readouterr().err
