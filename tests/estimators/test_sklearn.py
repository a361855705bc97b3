import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from pyro_gsnn import InputError, NodeClassifier, NodeRegressor, make_model
from pyro_gsnn.graph import Split
from tests.oracle import multi_label_case, number_case

ROWS = np.arange(120)
QUICK = {"epochs": 20, "members": ("ridge",), "samples": 4}
# docs/scikit-learn.md gives the same reasons.
NEED_COLUMNS = (
    "check_dict_unchanged",
    "check_dont_overwrite_parameters",
    "check_f_contiguous_array_estimator",
    "check_fit2d_1feature",
    "check_fit2d_1sample",
    "check_methods_sample_order_invariance",
    "check_methods_subset_invariance",
)
SEVERAL_LABELS = [
    f"check_classifiers_multilabel_{name}"
    for name in (
        "representation_invariance",
        "output_format_predict",
        "output_format_predict_proba",
        "output_format_decision_function",
    )
]
NOT_FOR_IDS = {
    "check_classifiers_train": "it wants accuracy from the values in X",
    "check_estimator_sparse_array": "it can't make a sparse array of one dimension",
    "check_fit2d_predict1d": "ids may come in one dimension",
    "check_n_features_in": "X has no features to count",
    "check_n_features_in_after_fitting": "X has no features to count",
    "check_positive_only_tag_during_fit": "it names nodes that the graph doesn't have",
}


class FirstColumn(NodeClassifier):
    """Lets the checks that insist on several columns run."""

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = False
        return tags

    def fit(self, X, y):
        return super().fit(X[:, :1], y)

    def _prediction_for(self, X):
        return super()._prediction_for(X[:, :1])


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks(graph):
    excused = NOT_FOR_IDS | dict.fromkeys(NEED_COLUMNS, "it indexes columns")
    excused |= dict.fromkeys(SEVERAL_LABELS, "label propagation takes one class a node")
    if sklearn.__version__.startswith("1.6."):
        excused["check_dtype_object"] = "the check itself fails on the X of one dimension that it makes"
    estimator_checks.check_estimator(NodeClassifier(graph, model="lp"), expected_failed_checks=excused)
    for name in NEED_COLUMNS:
        getattr(estimator_checks, name)("NodeClassifier", FirstColumn(graph, model="lp"))


def test_it_is_the_model_fitted_on_y_alone(graph):
    train, settings = ROWS[:30], {"model": "gcn", "epochs": 5, "seed": 3}
    direct = make_model(**settings).fit(graph.replace(split=Split(train))).predict_proba(graph)
    misleading = graph.replace(labels=np.roll(graph.labels, 1))
    for given in (graph, misleading, graph.replace(labels=None, split=None, classes=None)):
        fitted = NodeClassifier(given, **settings).fit(train, graph.labels[train])
        np.testing.assert_allclose(fitted.predict_proba(ROWS[::-1, None] * 1.0), direct[::-1], atol=1e-6)


def test_the_graphs_own_labels_dont_help_a_cross_validation(graph):
    noise = np.random.default_rng(0).integers(3, size=120)
    leaky = NodeClassifier(graph.replace(labels=noise), model="lp")
    assert cross_val_score(leaky, ROWS, noise, cv=3).mean() < 0.5
    assert cross_val_score(leaky, ROWS, graph.labels, cv=3).mean() > 0.8


def test_a_search_over_a_pipeline_with_text_ids_and_classes(graph):
    ids, names = [f"n{row}" for row in ROWS], np.array(["pear", "apple", "fig"])[graph.labels]
    table = pd.DataFrame({"other": 0, "id": ids})
    pipeline = make_pipeline(
        make_column_transformer(("passthrough", ["id"])),
        NodeClassifier(graph.replace(node_ids=ids), model="gcn", epochs=15),
    )
    search = GridSearchCV(pipeline, {"nodeclassifier__lr": [1e-9, 0.05]}, cv=2).fit(table, names)
    assert search.best_params_ == {"nodeclassifier__lr": 0.05} and search.best_score_ > 0.8
    assert list(search.classes_) == ["apple", "fig", "pear"]
    assert (pickle.loads(pickle.dumps(search)).predict(table[:9]) == names[:9]).mean() > 0.8


def test_out_of_fold_probabilities_find_a_wrong_label(graph):
    """This is what cleanlab asks of a classifier."""
    labels = np.where(ROWS == 7, 0, graph.labels)
    found = cross_val_predict(
        NodeClassifier(graph, model="lp"), ROWS[:, None], labels, method="predict_proba"
    )
    assert found.shape == (120, 3) and 7 in found[ROWS, labels].argsort()[:5]


def test_several_labels_and_numbers():
    train, test = np.arange(200), np.arange(200, 400)
    graph, _ = multi_label_case()
    fitted = NodeClassifier(graph, **QUICK).fit(train, graph.labels[train].astype(int))
    assert (
        fitted.predict_proba(test).shape == (200, 6)
        and (fitted.predict(test) == graph.labels[test]).mean() > 0.85
    )
    # The graph's own task is no more read than its labels are.
    values = number_case()[0].labels
    fitted = NodeRegressor(graph.replace(features=number_case()[0].features), **QUICK).fit(
        train, values[train]
    )
    predicted, spread = fitted.predict(test, return_std=True)
    assert (
        fitted.score(test, values[test]) > 0.9 and (abs(predicted - values[test]) < 2 * spread).mean() > 0.85
    )


def test_a_clone_shares_the_graph_and_nothing_else(graph):
    original = NodeClassifier(graph, 4, model="lp").fit([0, 0, 0, 1], ["b", "a", "b", "a"])
    twin = clone(original).set_params(model="gcn", hidden=8)
    assert twin.graph is graph and not hasattr(twin, "model_") and clone(twin).get_params()["hidden"] == 8
    assert "hidden" not in original.get_params() and original.predict([0]) == ["b"]


@pytest.mark.parametrize("wrapper", [NodeClassifier, NodeRegressor])
@pytest.mark.parametrize("given", [{}, {"epochs": 30}])
def test_options_are_attributes(graph, wrapper, given):
    estimator = wrapper(graph, members=("ridge",), **given)
    assert estimator.epochs == make_model(**given).options.epochs and estimator.members == ("ridge",)
    estimator.epochs = 2
    assert clone(estimator).get_params()["epochs"] == 2 and "epochs=2" in repr(estimator)
    assert len(estimator.fit(ROWS[:30], graph.labels[:30]).model_.history_.records) == 2
    assert estimator.set_params(epochs=3).epochs == 3 and not hasattr(estimator, "epohcs")


def test_bad_input_names_its_cause(graph):
    with pytest.raises(InputError, match="no node '120'"):
        NodeClassifier(graph).fit([0, 120], [0, 1])
    with pytest.raises(InputError, match="one column of node ids"):
        NodeClassifier(graph).fit(graph.features.toarray(), graph.labels)
    with pytest.raises(InputError, match="'hiden'"):
        NodeClassifier(graph).set_params(hiden=3)
    with pytest.raises(InputError, match="Did you mean --hidden"):
        clone(NodeClassifier(graph, hiden=3)).fit([0, 1], [0, 1])
