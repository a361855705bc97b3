"""What release 0.3.0 saved still opens, and gives the same answers. third.py wrote it."""

import json

import numpy as np
import pytest

from pyro_gsnn import load_model
from tests.release.third import FITS, SAVED, answers, graph_of


@pytest.mark.parametrize("name", FITS)
def test_a_model_answers_as_it_did_even_if_saved_again(name, tmp_path):
    load_model(SAVED / name, device="cpu").save(tmp_path / name)
    model, released = load_model(tmp_path / name, device="cpu"), (SAVED / f"{name}.json").read_text()
    found = answers(model, graph_of(name, model.encoding_))
    np.testing.assert_allclose(found, json.loads(released), rtol=2e-3, atol=1e-3)
