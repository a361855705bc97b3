"""The plain recipe that a model with times has to beat: aggregates along the links, and three learners.

It is untuned and the same for every task. It reads every earlier label whose horizon has ended, those of the
scored period too. As a script, it takes the fit command's flags for a database and writes predictions.csv.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn import ensemble, linear_model
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer

from pyro_gsnn import read_database
from pyro_gsnn.features.history.aggregate import aggregate
from pyro_gsnn.features.history.labels import EarlierLabels, label_classes
from pyro_gsnn.features.history.paths import paths_from
from pyro_gsnn.features.history.specs import LABELS, FeatureSpec, Window
from pyro_gsnn.features.history.values import values_of
from pyro_gsnn.graph import Graph

_HORIZONS, _LAST_ROWS = (1, 4, 16), (10, 40)
_MOST_LINKS = 3
_CATEGORIES = 5  # of each column
_COLUMNS_KEPT = 200


def recipe_features(graph: Graph) -> np.ndarray:
    """(examples, columns), with NaN for none."""
    assert graph.timeline is not None
    classes, examples = label_classes(graph), graph.timeline.examples
    timeline = EarlierLabels.of(graph.replace(split=None), classes).added_to(graph.timeline, classes)
    until = examples.time[graph.known_split.visible].max()
    values = {
        name: [
            value
            for value, rank in values_of(table, until).items()
            if value.reading in ("number", "date", "category") and rank < _CATEGORIES
        ]
        for name, table in timeline.database.tables.items()
    }
    horizon = int(examples.horizon.view(np.int64))
    windows = [Window(), *(Window(horizon * by) for by in _HORIZONS), *(Window(rows=n) for n in _LAST_ROWS)]
    specs = []
    for path in paths_from(timeline.database, examples.kind):
        if len(path.steps) > _MOST_LINKS or any(step.way == "latest" for step in path.lookups):
            continue
        if path.end == LABELS and len(path.steps) > 1:
            continue
        specs += [FeatureSpec(path, value, "mean", Window(rows=1)) for value in values[path.end]]
        if timeline.database.tables[path.end].time is not None:
            specs += [FeatureSpec(path, None, "age", window) for window in (Window(), Window(rows=1))]
        for window in windows if path.joins else ():
            specs.append(FeatureSpec(path, None, "count", window))
            specs += [
                FeatureSpec(path, value, how, window) for value in values[path.end] for how in ("sum", "mean")
            ]
    table = np.empty((graph.num_nodes, len(specs)), np.float32)
    for at, column in aggregate(timeline, specs):
        table[:, at] = column
    return table


def _most_correlated(table: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The columns with the highest rank correlation. A missing value has the middle rank."""
    ranks = pd.DataFrame(table).rank(pct=True)
    ranks = (ranks - ranks.mean()).fillna(0).to_numpy()
    lengths = np.maximum(np.linalg.norm(ranks, axis=0), 1e-9)
    return np.argsort(-abs(rankdata(labels) @ ranks) / lengths)[:_COLUMNS_KEPT]


def recipe(graph: Graph, seed: int) -> np.ndarray:
    """(examples,) the number, or the probability of the second of two classes, by the visible labels."""
    table, train = recipe_features(graph), graph.known_split.visible
    labels, is_number = graph.labels[train], graph.task == "number"
    table = table[:, _most_correlated(table[train], labels)]
    boosting = (
        ensemble.HistGradientBoostingRegressor if is_number else ensemble.HistGradientBoostingClassifier
    )
    trees = ensemble.ExtraTreesRegressor if is_number else ensemble.ExtraTreesClassifier
    linear = linear_model.Ridge(100) if is_number else linear_model.LogisticRegression(C=0.03, max_iter=300)
    learners = [
        boosting(
            learning_rate=0.05, max_leaf_nodes=15, max_features=0.3, early_stopping=False, random_state=seed
        ),
        make_pipeline(
            SimpleImputer(strategy="median"),
            trees(200, min_samples_leaf=5, max_features="sqrt", random_state=seed),
        ),
        make_pipeline(QuantileTransformer(n_quantiles=100, random_state=seed), SimpleImputer(), linear),
    ]
    fitted = [learner.fit(table[train], labels) for learner in learners]
    return np.mean(
        [each.predict(table) if is_number else each.predict_proba(table)[:, 1] for each in fitted], axis=0
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--database", "--labels", "--label-kind", "--horizon", "--task"):
        parser.add_argument(flag, required=True)
    parser.add_argument("--seed", type=int, default=0)
    options = vars(parser.parse_args())
    database, seed = options.pop("database"), options.pop("seed")
    graph = read_database(database, **options)
    assert graph.timeline is not None
    examples = {"node": graph.timeline.node_ids, "time": graph.timeline.examples.time}
    pd.DataFrame(examples | {"expected": recipe(graph, seed)}).to_csv("predictions.csv", index=False)


if __name__ == "__main__":
    main()
