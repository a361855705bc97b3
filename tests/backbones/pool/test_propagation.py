"""Labels spread over long walks: against a dense solution, and for nodes that the fit never saw."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from pyro_gsnn import GSNN, Graph, Split, explain, load_model
from pyro_gsnn.backbones.diffusion.shares import Shares
from pyro_gsnn.backbones.pool.members.walk import DAMPING, Walk
from pyro_gsnn.backbones.pool.shares import ShareEstimate
from pyro_gsnn.features.aggregator import Aggregator, Step
from pyro_gsnn.graph import Kind, Relation

CHAIN, CHAINS = 12, 6
PAPERS = CHAIN * CHAINS
LABELS = np.arange(PAPERS) // CHAIN % 2


def chains(more_papers=0):
    """Each paper shares an author with the next. Labels lie at one end, and new papers at the other."""
    papers, new = np.arange(PAPERS), np.arange(more_papers)
    linked = papers[papers % CHAIN > 0]
    rows = np.concatenate([papers, linked, PAPERS + new])
    authors = np.concatenate([papers, linked - 1, CHAIN * new + CHAIN - 1])
    return Graph(
        features=np.ones((PAPERS + more_papers, 1)),
        labels=np.append(LABELS, np.full(more_papers, -1)),
        split=Split(papers[papers % CHAIN < 4]),
        relations=[Relation("by", sp.csr_array((np.ones(len(rows)), (rows, authors))), "paper", "author")],
        num_nodes=PAPERS + more_papers,
        kind="paper",
        other_kinds=[Kind("author", PAPERS)],
    )


@pytest.fixture(scope="module")
def gsnn():
    return GSNN(members=["propagation"], epochs=4, samples=4, device="cpu").fit(chains())


def test_the_potentials_solve_the_linear_system():
    walk = Walk.of(Aggregator(chains(), torch.device("cpu")), [Step("by", "out"), Step("by", "in")])
    incidence = chains().relations[0].edges.toarray()
    adjacency = np.block([[0 * incidence, incidence], [incidence.T, 0 * incidence]])
    sources = np.zeros(2 * PAPERS)
    sources[[0, 20]] = 1, -1
    exact = np.linalg.solve(np.diag(adjacency.sum(1)) - DAMPING * adjacency, sources)
    found = walk.potentials(np.array([0, 20]), torch.tensor([[1.0], [-1.0]]))
    np.testing.assert_allclose(found[:, 0], exact, atol=0.02 * exact.max())


def test_labels_reach_papers_sixteen_steps_away(gsnn):
    np.testing.assert_array_equal(gsnn.predict(chains()), LABELS)


def test_a_saved_model_answers_the_same_and_labels_new_nodes(gsnn, tmp_path):
    gsnn.save(tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(chains()), gsnn.predict_proba(chains()))
    assert loaded.predict(chains(more_papers=4))[PAPERS:].tolist() == [0, 1, 0, 1]


def test_an_explanation_credits_the_links_that_the_labels_came_along(gsnn):
    (explanation,) = explain(gsnn, chains(), [6])
    assert explanation.confidence == pytest.approx(gsnn.predict_proba(chains())[6, 0], abs=1e-5)
    assert explanation.reasons[0].effect > 0.02


def test_links_alone_keep_the_shares_of_even_labels():
    truth = torch.eye(2).repeat(30, 1)
    estimate = ShareEstimate(4 * truth, truth, torch.tensor([[4.0, 0]]).repeat(50, 1))
    uneven = Shares(torch.zeros(2), torch.tensor([90.0, 10]))
    assert estimate.shrunk(uneven, links_alone=False).mean[0] > 0.8
    assert estimate.shrunk(uneven, links_alone=True).mean[0] == pytest.approx(0.5)
