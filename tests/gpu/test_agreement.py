"""A fit on the GPU against the same on the CPU.

The two draw different random numbers, so they can agree only as two seeds do. The CPU's seeds set the bound.
"""

import os
from itertools import combinations

import numpy as np
import pytest
import torch

from pyro_gsnn import GSNN
from tests.gpu.cases import count_as_large, linked, positives_alone, timed
from tests.graphs import planted_graph
from tests.oracle import multi_label_case, number_case

pytestmark = pytest.mark.filterwarnings("ignore::pyro_gsnn.errors.FitWarning")
SEEDS = 3
# Were the GPU just one more seed, its mean distance to the others would be below the largest among them
# more often than not. A distance is a mean over all nodes, so it seldom doubles.
SLACK = 2
NEGLIGIBLE = 0.02  # of a constant answer's distance; where seeds all but agree, three say little of a fourth
PAPER = {"epochs": 200, "patience": 0}


def classes(_):
    return planted_graph(per_class=10)


def large(monkeypatch):
    count_as_large(monkeypatch)
    return planted_graph(per_class=10)


CASES = {
    "paper": (classes, {"preset": "paper"} | PAPER),
    "paper-scarce": (classes, {"preset": "paper-scarce", "epochs": 60}),
    "gat": (classes, {"backbone": "gat"} | PAPER),
    "diffusion": (classes, {"backbone": "diffusion"}),
    "diffusion in batches": (classes, {"backbone": "diffusion", "batch_size": 32}),
    "classes": (classes, {}),
    "positives alone": (lambda _: positives_alone(), {"positive": "1"}),
    "multi-label": (lambda _: multi_label_case(120, 3)[0], {}),
    "number": (lambda _: number_case(120)[0], {}),
    "linked": (lambda _: linked(), {}),
    "timed": (timed, {}),
    "large": (large, {}),
}
CHEAP = ("paper-scarce",)


def answers(graph, positive=None, **options):
    model = GSNN(**options).fit(graph, positive=positive)
    return model.predict(graph) if graph.task == "number" else model.predict_proba(graph)


def distance(first, second):
    return np.abs(first - second).mean()


@pytest.mark.parametrize("case", CASES)
def test_the_gpu_is_as_near_to_the_cpu_as_another_seed(case, request, monkeypatch):
    if not (torch.cuda.is_available() or case in CHEAP or os.environ.get("PYRO_GSNN_SIMULATE_ALL")):
        pytest.skip("slow without a GPU: set PYRO_GSNN_SIMULATE_ALL=1")
    make, options = CASES[case]
    graph = make(monkeypatch)
    on_cpu = [answers(graph, device="cpu", seed=seed, **options) for seed in range(SEEDS)]
    on_gpu = answers(graph, device=request.getfixturevalue("gpu"), seed=0, **options)
    found, uninformed = (
        np.mean([distance(answer, each) for each in on_cpu]) for answer in (on_gpu, on_cpu[0].mean(0))
    )
    bound = SLACK * max(distance(*pair) for pair in combinations(on_cpu, 2)) + NEGLIGIBLE * uninformed
    print(f"The GPU's distance is {found:.4f}, the bound {bound:.4f}, and a constant's {uninformed:.4f}.")
    assert found <= bound < uninformed  # the second shows that a fit which learnt nothing would fail
