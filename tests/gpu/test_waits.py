"""What an epoch costs a GPU beside its kernels: the host's waits for it, and copies between the two."""

from collections import Counter

import pytest

from pyro_gsnn import GSNN

# One read for each of the history's groups of figures, and one for the number of nodes that the walks reach.
OF_ALL = {"objective.py:loss_and_grads": 1, "loop.py:validation_scores": 1}
OF_POOL, OF_BATCH = {"diffusion_copies.py:step": 1}, {"sparse.py:of_bags": 1}
CASES = {
    "paper": ({"preset": "paper"}, OF_ALL),
    "diffusion": ({"backbone": "diffusion"}, OF_ALL),
    "diffusion in batches": ({"backbone": "diffusion", "batch_size": 16}, OF_ALL | OF_BATCH),
    "pool": ({}, OF_ALL | OF_POOL),
    "pool in batches": ({"batch_size": 16, "members": ["diffusion"]}, OF_ALL | OF_POOL | OF_BATCH),
}


class Counted(Exception):
    pass


@pytest.mark.parametrize("case", CASES)
def test_an_epoch_copies_no_array_and_waits_only_for_its_figures(simulator, graph, case, monkeypatch):
    (options, expected), counts = CASES[case], (simulator.waits, simulator.uploads, simulator.downloads)
    monkeypatch.setattr("pyro_gsnn.backbones.diffusion.pseudo_labels._WARM_UP", 0)

    def on_epoch(epoch, record):
        if epoch == 8:  # which renews the pseudo-labels too
            raise Counted
        for count in counts:
            count.clear()

    with pytest.raises(Counted):
        GSNN(device="cuda", epochs=8, **options).fit(graph, on_epoch=on_epoch)
    assert counts == (Counter(expected), Counter(), Counter())
