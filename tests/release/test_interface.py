"""The names, arguments, flags, columns and keys that releases 0.1.0 to 0.3.0 document. Never cut any."""

import csv
import inspect
import json
import re
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest

import pyro_gsnn
from pyro_gsnn.core.options.attack import AttackOptions
from pyro_gsnn.core.options.tracking import TrackingOptions
from pyro_gsnn.models import make_model
from tests.graphs import planted_graph
from tests.release import second

SAVED = Path(__file__).with_name("saved")

NAMES = {
    "pyro_gsnn": """GSNN Checkpointing Classifier Graph Guide InputError Prior Split as_graph draw_split
        fit_and_report label_next load_dataset load_model make_model novelty predict_and_report
        prediction_sets read_npz read_tables set_aside suspect_labels write_npz FitWarning NewNodePredictor
        NodeClassifier NodeRegressor ReadingWarning explain prediction_intervals read_graph
        Member NewRowPredictor read_database""",
    "pyro_gsnn.models": "make_model load_model",
    "pyro_gsnn.attacks": "attack",
    "pyro_gsnn.tracking": "open_tracker",
}
# The arguments that may be given by position, in order, and then those given by name alone.
ARGUMENTS = {
    "Checkpointing": ("path resume every_seconds", ""),
    "Graph": ("adjacency features labels", "classes node_ids split name encoding task"),
    "Graph.from_edges": ("sources targets num_nodes weights", "features labels split"),
    "Split": ("train val test calibration", ""),
    "Guide": ("sizes", ""),
    "Prior": ("sizes", ""),
    "Classifier.fit": ("self graph", "on_epoch calibrate positive"),
    "GSNN.fit": ("self graph", "on_epoch calibrate checkpoint parallel positive"),
    "GSNN.calibrate": ("self graph", ""),
    "GSNN.get_params": ("self", ""),
    "GSNN.load": ("path", "device guide prior"),
    "GSNN.save": ("self path", ""),
    "GSNN.clone": ("self", "seed"),
    **{
        f"GSNN.{method}": ("self graph", "")
        for method in ("predict", "predict_proba", "predict_distribution", "model", "guide", "prepare")
    },
    "NewNodePredictor": ("classifier graph", "reach"),
    "NewNodePredictor.predict": ("self nodes edges", "exact"),
    "NewNodePredictor.grown": ("self nodes edges", ""),
    "NewRowPredictor": ("classifier tables", ""),
    "NewRowPredictor.predict": ("self nodes rows at", ""),
    "NodeClassifier": ("graph seed", "model calibrate epochs"),
    "NodeClassifier.fit": ("self X y", ""),
    "NodeClassifier.predict": ("self X", ""),
    "NodeClassifier.predict_proba": ("self X", ""),
    "NodeRegressor": ("graph seed", "model calibrate epochs"),
    "NodeRegressor.fit": ("self X y", ""),
    "NodeRegressor.predict": ("self X return_std", ""),
    "as_graph": ("source", "encoding features labels label_kind edge_type_column"),
    "explain": ("model graph nodes", "about at"),
    "draw_split": ("labels", "labels_per_class label_rate val_size seed"),
    "fit_and_report": ("classifier graph", "tracker progress parallel out positive"),
    "label_next": ("classifier graph", ""),
    "load_dataset": ("name", "attack_rate progress"),
    "load_model": ("path", "device"),
    "make_model": ("model", "seed"),
    "novelty": ("classifier graph", ""),
    "predict_and_report": ("classifier graph", "out coverage positive"),
    "prediction_intervals": ("classifier graph coverage", ""),
    "prediction_sets": ("classifier graph coverage", ""),
    "read_database": ("source", "encoding"),
    "read_graph": ("path", "encoding first_id"),
    "read_npz": ("path", "task"),
    "read_tables": ("edges nodes", "encoding label_column task link_columns ignore_columns"),
    "set_aside": ("graph coverage", "seed"),
    "suspect_labels": ("classifier graph", ""),
    "write_npz": ("graph path", ""),
}

_NETWORK = "lr normalise_features hidden dropout weight_decay"
MODEL_OPTIONS = {
    "gsnn": """preset backbone guide guide_arg prior prior_arg objective patience lr weight_decay samples
        label_draws z_draws alpha unlabelled_weight temperature hidden latent heads q_dropout p_dropout
        normalise_features rank hops node_dropout hidden_dropout sharpening class_prior pin batch_size
        directed members likelihood""",
    "trees": "directed rank",
    "gcn": f"{_NETWORK} patience checkpoint input_dropout bias decay_all",
    "gat": f"{_NETWORK} patience checkpoint heads output_heads",
    "sage": f"{_NETWORK} patience checkpoint first_fanout second_fanout",
    "bgcn": f"{_NETWORK} cross_probability",
    "g3nn": f"""{_NETWORK} patience checkpoint edge_model backbone heads objective supervised_weight
        within_probability cross_probability""",
    "ggp": "lr normalise_features inducing tolerance",
    "rgcn": f"{_NETWORK} patience checkpoint gamma kl_weight",
    "mlp": f"{_NETWORK} patience checkpoint",
    "lp": "spread",
}
CHOICES = {
    "preset": "default paper paper-scarce",
    "backbone": "diffusion gcn gat pool",
    "directed": "auto yes no",
    "members": "diffusion trees perceptron sparse ridge paths propagation network boosting linear forest",
    "guide": "relaxed enumerated mean-field point",
    "prior": "standard conditional mixture flow learned",
    "objective": "balanced elbo",
    "pin": "all depth band detail focus lookalikes distrust guard votes contrast shares clusters",
}

_SOURCE = """dataset attack-rate graph edges nodes features labels knn id-column label-column split-column
    source-column target-column weight-column ignore-columns keep-columns column-types blank-labels
    unknown-nodes feature-rows header separator decimal text-encoding skip-rows sheet first-id
    link-columns task label-kind edge-type-column"""
_TIMES = "database schema time-column horizon forecast active at"
_SPLIT = "labels-per-class label-rate val-size split-seed"
FLAGS = {
    "fit": f"""{_SOURCE} {_TIMES} {_SPLIT} out runs folds calibrate no-calibrate coverage resume no-resume
        checkpoint-seconds dry-run tracking-uri experiment tag no-tracking model seed device epochs
        positive log-graph no-log-graph scheduler partitions
        no-normalise-features no-bias no-decay-all {" ".join(MODEL_OPTIONS.values()).replace("_", "-")}""",
    "predict": f"{_SOURCE} {_TIMES} model out device coverage dry-run positive scheduler partitions",
    "explain": f"{_SOURCE} {_TIMES} model node about json device",
    "attack": f"""{_SOURCE} {_SPLIT} out method budget seed device inner-steps rounds weight-steps
        weight-decay loss-nodes""",
    "compare": "tracking-uri experiment reference metrics",
    "ui": "tracking-uri port experiment",
}

FILES = "predictions.csv predictions.parquet metrics.json report.html"
COLUMNS = """node label given_label role confidence p_0 p_1 entropy mutual_information novelty set label_next
    label_doubt"""
_SCORES = "accuracy macro_f1 nll ece auroc ece_floor labels"
METRICS = f"""{" ".join(f"{basis}_{score}" for basis in ("test", "val") for score in _SCORES.split())}
    train_labels epochs kept_epoch stop_reason fit_seconds batch_size kl_z z_depth z_band z_detail z_focus
    z_lookalikes z_distrust z_guard z_votes z_contrast logit_factor logit_power calibration_labels set_size
    empty_sets test_coverage test_worst_class_coverage test_set_size test_empty_sets label_next_gain
    suspect_labels test_accuracy_std model runs seeds interrupted predicted_shares findings warnings
    task"""
_INTERVALS = dict.fromkeys(("accuracy", "macro_f1", "auroc"), "value low high")
NESTED_METRICS = {
    "params": """model seed device epochs preset backbone guide prior dataset data_fingerprint
        labels_fingerprint split_fingerprint train_labels val_labels test_labels num_nodes num_edges
        num_features num_classes version.pyro_gsnn version.python version.torch labels_per_class label_rate
        val_size split_seed folds calibrate coverage""",
    "calibration": "basis labels",
    "sets": {"level": "", "warnings": "", "basis": "", "by_class": {"0": "labels coverage"}},
    "verdict": dict.fromkeys(["basis", "labels", "beats_rivals", "representative"], "")
    | dict.fromkeys(["model", "commonest_class", "features_only", "trees"], _INTERVALS),
}
# For fits of second.py: the task's own columns, held-out scores, other metrics, and guess among the rivals.
OF_TASKS = {
    "positive": (
        "label rank confidence p_fraud",
        "average_precision precision_at_k recall_at_k auroc k positives nll ece",
        "expected_in_next_100 expected_in_all outlying_share",
        "random_order",
    ),
    "known_cases": (
        "label rank p_fraud",
        "auroc recall_in_top_1_percent recall_in_top_10_percent",
        "expected_in_next_100 expected_in_all",
        "random_order",
    ),
    "several": (
        "label p_books p_sport p_tea label_next label_doubt",
        "micro_average_precision macro_average_precision micro_f1 macro_f1 nll ece",
        "",
        "class_shares",
    ),
    "number": (
        "value sd low high label_next label_doubt",
        "r2 mae spearman rmse",
        "interval_width intervals calibration_labels",
        "median",
    ),
}


def missing(wanted, present):
    """The wanted keys, as words or as a tree of them, that ``present`` lacks."""
    if isinstance(wanted, str):
        return [key for key in wanted.split() if key not in present]
    absent = [key for key in wanted if key not in present]
    return absent or [f"{key}.{lack}" for key in wanted for lack in missing(wanted[key], present[key])]


def command(name, flags):
    return import_module(f"pyro_gsnn.{name}").main([str(flag) for flag in flags])


def written(folder):
    with (folder / "predictions.csv").open(encoding="utf-8", newline="") as file:
        return next(csv.reader(file)), json.loads((folder / "metrics.json").read_text())


@pytest.mark.parametrize("module", NAMES)
def test_names(module):
    assert [name for name in NAMES[module].split() if not hasattr(import_module(module), name)] == []


@pytest.mark.parametrize("name", ARGUMENTS)
def test_arguments(name):
    by_position, by_name = (names.split() for names in ARGUMENTS[name])
    signature = inspect.signature(attrgetter(name)(pyro_gsnn))
    assert list(signature.parameters)[: len(by_position)] == by_position
    signature.bind(*by_position, **dict.fromkeys(by_name))  # so nothing new is required


@pytest.mark.parametrize("model", MODEL_OPTIONS)
def test_model_options(model):
    defaults = make_model(model).options
    options = {name: getattr(defaults, name) for name in f"seed device epochs {MODEL_OPTIONS[model]}".split()}
    assert isinstance(make_model(model, **options), pyro_gsnn.Classifier)


@pytest.mark.parametrize("option", CHOICES)
def test_choices(option):
    for choice in CHOICES[option].split():
        assert getattr(pyro_gsnn.GSNN(**{option: choice}).options, option)


def test_the_options_of_attacks_and_tracking(graph):
    for method in ("meta-self", "min-max", "random"):
        assert AttackOptions.resolve(method=method).method == method
    poisoned = import_module("pyro_gsnn.attacks").attack(graph, method="random", budget=0.1, seed=0)
    assert (poisoned.adjacency != graph.adjacency).nnz
    assert import_module("pyro_gsnn.tracking").open_tracker(TrackingOptions(no_tracking=True)).store is None


@pytest.mark.parametrize("name", FLAGS)
def test_flags(name, capsys):
    assert command(name, ["--help-all"]) == 0
    assert missing(FLAGS[name], re.findall(r"--([a-z][a-z0-9-]*)", capsys.readouterr().out)) == []


def test_what_fit_and_predict_write(tmp_path):
    graph, fit, again = tmp_path / "graph.npz", tmp_path / "fit", tmp_path / "again"
    pyro_gsnn.write_npz(planted_graph(classes=2), graph)
    flags = ["--graph", graph, "--out", fit, "--epochs", 3, "--coverage", 0.8, "--no-tracking"]
    assert command("fit", flags) == 0
    assert command("predict", ["--model", fit / "model", "--graph", graph, "--out", again]) == 0

    assert missing(FILES, [path.name for path in fit.iterdir()]) == []
    assert missing(FILES, [path.name for path in again.iterdir()]) == []
    assert missing("model.json weights.safetensors", [path.name for path in (fit / "model").iterdir()]) == []
    columns, metrics = written(fit)
    assert [name for name in columns if name in COLUMNS.split()] == COLUMNS.split()
    assert missing(METRICS, metrics) + missing(NESTED_METRICS, metrics) == []
    columns, metrics = written(again)
    assert missing(COLUMNS, columns) + missing("test_accuracy test_macro_f1 test_nll test_ece", metrics) == []


def test_what_several_runs_without_test_labels_write(tmp_path):
    source = ["--edges", SAVED / "edges.csv", "--nodes", SAVED / "nodes.csv", "--keep-columns", "colour"]
    flags = ["--model", "lp", "--runs", 2, "--folds", 2, "--out", tmp_path, "--no-tracking"]
    assert command("fit", source + flags) == 0
    columns, metrics = written(tmp_path)
    assert missing("p_garden colour", columns) == []
    scores = "accuracy accuracy_std macro_f1 nll ece labels"
    assert [score for score in scores.split() if f"held_out_{score}" not in metrics] == []
    assert written(tmp_path / "runs/1")[1]["seeds"] == [1]


@pytest.mark.parametrize("name", OF_TASKS)
def test_what_a_fit_of_each_task_writes(name, tmp_path, monkeypatch):
    second.copy_tables(tmp_path)
    monkeypatch.chdir(tmp_path)
    columns, metrics = written(second.fit(name, "--members ridge --no-tracking"))
    own_columns, scores, others, guess = OF_TASKS[name]
    assert missing(f"node given_label role entropy mutual_information novelty {own_columns}", columns) == []
    assert [score for score in scores.split() if f"held_out_{score}" not in metrics] == []
    assert missing(others, metrics) + missing(f"model features_only {guess}", metrics["verdict"]) == []


def test_what_python_returns(tmp_path):
    graph = pyro_gsnn.set_aside(planted_graph(per_class=10, val=45), coverage=0.8)
    outcome = pyro_gsnn.fit_and_report(pyro_gsnn.GSNN(epochs=2, samples=3), graph, out=tmp_path)
    model = outcome.classifier
    (explained,) = pyro_gsnn.explain(model, graph, [0])
    documented = [
        (graph, "adjacency features labels classes node_ids ids split.train split.val split.test"),
        (outcome, "verdict.headline metrics warnings interrupted"),
        (model, "classes_ history_ summary_ findings_ fit_seconds_ encoding_ calibration_ z_ program.train"),
        (model.predict_distribution(graph), "probabilities entropy mutual_information"),
        (pyro_gsnn.prediction_sets(model, graph, coverage=0.8), "members warnings"),
        (pyro_gsnn.suspect_labels(model, graph), "rows given suggested doubt"),
        (graph, "kinds relations task"),
        (model, "held_out_ notes_"),
        (explained, "node label about confidence reasons to_dict"),
        (explained.reasons[0], "kind name effect value source via"),
    ]
    for value, attributes in documented:
        attrgetter(*attributes.split())(value)
    assert pyro_gsnn.novelty(model, graph).shape == (120,)
    assert not np.isin(pyro_gsnn.label_next(model, graph)[:20], graph.split.train).any()
    assert issubclass(pyro_gsnn.InputError, ValueError)
