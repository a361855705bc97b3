"""A quick part of the study of noise. With 400 coin flips, an honest score has a spread of 2.5 points."""

import numpy as np

from experiments.noise import GENERATED, verdict_of, with_coin_flips
from pyro_gsnn import GSNN, make_model


def test_the_default_scores_chance_on_every_shape():
    graphs = [with_coin_flips(shape, seed) for seed, shape in enumerate(GENERATED.values())]
    verdicts = [verdict_of(GSNN(epochs=12, hidden=16, device="cpu"), graph) for graph in graphs]
    estimates = [verdict.model.scores["accuracy"] for verdict in verdicts]
    assert max(estimates) < 0.58
    assert abs(np.mean(estimates) - 0.5) < 0.03
    assert sum("clearly better" in verdict.headline for verdict in verdicts) <= 1


def test_trees_and_rankings_score_chance_in_small_groups():
    graph = with_coin_flips(GENERATED["cliques of 4"], 0)
    assert verdict_of(make_model("trees", device="cpu"), graph).model.scores["accuracy"] < 0.58
    ranked = verdict_of(GSNN(epochs=12, hidden=16, device="cpu"), graph, positive="heads")
    assert ranked.model.scores["auroc"] < 0.6
