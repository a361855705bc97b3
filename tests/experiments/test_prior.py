"""The generator, and the training of the learned prior."""

import numpy as np
import torch

from experiments.prior.__main__ import stored_cases
from experiments.prior.cases import Case
from experiments.prior.generator import FAMILIES, generated
from experiments.prior.training import Design, prior_of, trained
from pyro_gsnn.backbones.pool.networks import PoolInputs
from pyro_gsnn.backbones.pool.prior_network import PriorNetwork


def test_every_family_gives_the_same_graph_again_with_labels_of_every_class():
    for seed in range(len(FAMILIES)):
        graph = generated(seed)
        assert graph.fingerprint() == generated(seed).fingerprint()
        assert np.bincount(graph.labels[graph.split.train], minlength=graph.num_classes).all()


def test_a_case_is_fitted_once_and_suits_the_shipped_network(tmp_path, monkeypatch):
    (first,) = stored_cases(1, tmp_path)
    monkeypatch.delattr(Case, "of")
    (again,) = stored_cases(1, tmp_path)
    assert torch.equal(first.scored.evidence, again.scored.evidence)
    assert prior_of(PriorNetwork.load(), again)[0].isfinite().all()


def made_up(good, seed):
    """The member ``good`` tells the class, the other is noise, and one statistic says which is which."""
    torch.manual_seed(seed)
    truth = torch.randint(2, (60,))
    labels, evidence = torch.eye(2)[truth], torch.randn(2, 60, 2)
    evidence[good] += 3 * labels
    inputs = PoolInputs(evidence, torch.zeros(60, 2), torch.zeros(60, 2))
    return Case(
        "", {"hint": good}, ["trees", "sparse"], torch.full((2,), 0.5), inputs, labels[:2], inputs, truth
    )


def test_training_finds_the_statistic_that_tells_the_better_member():
    network = trained([made_up(seed % 2, seed) for seed in range(16)], Design(epochs=6, rate=0.05, draws=16))
    for good in (0, 1):
        loc, _ = prior_of(network, made_up(good, 99))
        assert loc[good] > loc[1 - good] + 0.5
