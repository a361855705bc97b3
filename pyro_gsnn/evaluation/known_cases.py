"""Whether the labels of other classes, beside those of a class to find, are only a few checked suspects.

A model that tells the cases from such labels has never seen an ordinary node, and may call them all cases.
The tests here take no model, so they can decide what the model is to learn.
"""

import numpy as np
from scipy.stats import rankdata
from sklearn.preprocessing import StandardScaler

from pyro_gsnn.evaluation.representative import nearness, rank_shift
from pyro_gsnn.graph import Features, Graph
from pyro_gsnn.graph.merged import merged_adjacency
from pyro_gsnn.graph.split import picked_evenly

_FEW_NEGATIVES = 10  # with fewer, a rank test can't tell suspects from a random sample
_CASES_FOR_EACH = 3  # a class that is worth finding is not three quarters of a random sample
_MOST_CHECKED = 200  # more are a study of their own, and cover the other class well enough to learn it
_LEAST_SHIFT = 0.2  # of an AUROC from a half; below it, the labels overlap the unlabelled nodes widely
_FEWEST_UNLABELLED, _MOST_COMPARED = 40, 4000  # nodes; the latter fix an AUROC to a hundredth


def _likeness_by_features(
    features: Features, cases: np.ndarray, others: np.ndarray, background: np.ndarray
) -> np.ndarray:
    """For the cases and then the others: the product with the other cases' mean, about the background's."""
    rows = features[np.concatenate([cases, others, background])].astype(np.float64)
    rows = StandardScaler(with_mean=False).fit_transform(rows)
    of_cases, centre = rows[: len(cases)], rows[-len(background) :].mean(axis=0)
    direction = of_cases.sum(axis=0) - len(cases) * centre
    products = rows[: -len(background)] @ direction - centre @ direction
    with_itself = (of_cases * of_cases).sum(axis=1) - 2 * of_cases @ centre + centre @ centre
    products[: len(cases)] -= with_itself
    return products


def _likeness_to_cases(
    graph: Graph, cases: np.ndarray, others: np.ndarray, background: np.ndarray
) -> list[np.ndarray]:
    """Scores of the cases and then the others: by edges, and if there are features by those and by both."""
    by_edges = nearness(merged_adjacency(graph), cases)[np.concatenate([cases, others])]
    if graph.features is None:
        return [by_edges]
    by_features = _likeness_by_features(graph.features, cases, others, background)
    return [by_edges, by_features, rankdata(by_edges) + rankdata(by_features)]


def are_checked_suspects(graph: Graph, cases: np.ndarray, negatives: np.ndarray) -> bool:
    """Whether the ``negatives`` can't stand for the nodes that are not cases.

    That is so if they are very few beside the cases; or if they resemble the cases more than unlabelled
    nodes do; or if the cases outnumber them and the labels as a whole do so. A random sample does neither.

    Args:
        graph: only its edges and features are read.
        cases, negatives: rows with the label of the class to find, and with any other.
    """
    if len(negatives) < _FEW_NEGATIVES and len(cases) >= _CASES_FOR_EACH * len(negatives):
        return True
    if graph.timeline:  # The unlabelled examples are later ones, which must have no say in the fit.
        return False
    rng = np.random.default_rng(0)
    unlabelled = np.setdiff1d(np.arange(graph.num_nodes), graph.known_split.visible)
    if len(negatives) > _MOST_CHECKED or len(unlabelled) < _FEWEST_UNLABELLED or not len(cases):
        return False
    outnumbered = len(cases) > len(negatives) and not picked_evenly(np.array([len(cases), len(negatives)]))
    cases = rng.permutation(cases)[:_MOST_COMPARED]
    background, compared = np.array_split(rng.permutation(unlabelled)[:_MOST_COMPARED], 2)
    for scores in _likeness_to_cases(graph, cases, np.concatenate([negatives, compared]), background):
        of_labels, of_unlabelled = np.split(scores, [-len(compared)])
        if rank_shift(of_labels[len(cases) :], of_unlabelled) > _LEAST_SHIFT:
            return True
        # Two cases that resemble each other count twice.
        if outnumbered and rank_shift(of_labels, of_unlabelled, dependence=2) > _LEAST_SHIFT:
            return True
    return False
