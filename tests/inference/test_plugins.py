import importlib
import sys
from pathlib import Path

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch

from pyro_gsnn import GSNN, Guide, InputError
from pyro_gsnn.inference.networks import Sizes

DOCS = Path(__file__).parents[2] / "docs"
QUICK = {"preset": "paper", "epochs": 3, "samples": 2}


@pytest.fixture
def my_parts(monkeypatch):
    monkeypatch.syspath_prepend(DOCS / "examples")
    yield importlib.import_module("my_parts")
    sys.modules.pop("my_parts", None)


def test_the_manual_shows_the_tested_example():
    assert (DOCS / "examples/my_parts.py").read_text() in (DOCS / "ablations.md").read_text()


@pytest.mark.parametrize("preset", ["paper", "default"])
def test_own_parts_train_by_name_and_predict_without_their_module(graph, my_parts, tmp_path, preset):
    named = {"guide": "my_parts:TemperedGuide", "guide_arg": {"start": 0.5}, "prior": "my_parts:HeavyPrior"}
    gsnn = GSNN(**QUICK | named | {"preset": preset}).fit(graph)
    learned = gsnn.program.posterior.log_factor.item()
    assert learned != pytest.approx(np.log(0.5), abs=1e-4)

    gsnn.save(tmp_path / "model")
    del sys.modules["my_parts"]
    loaded = GSNN.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(graph), gsnn.predict_proba(graph))
    assert "my_parts" not in sys.modules
    assert loaded.program.posterior.log_factor.item() == learned


def test_a_class_an_instance_and_a_name_give_one_result(graph, my_parts):
    instance = my_parts.TemperedGuide(Sizes(classes=3, hidden=32, latent=32))
    forms = ["my_parts:TemperedGuide", my_parts.TemperedGuide, instance]
    first, *others = (GSNN(guide=form, **QUICK).fit(graph).predict_proba(graph) for form in forms)
    for other in others:
        np.testing.assert_array_equal(other, first)
    assert instance.log_factor.item() == 0


def forgets_z(q):
    with q.unlabelled:
        pyro.sample("y_U", q.relaxed_labels())


def uses_the_param_store(q):
    forgets_z(q)
    pyro.sample("z", q.normal(pyro.param("loc", torch.zeros(32)), torch.ones(32)))


class EnumeratesBeforeZ(Guide):
    enumerates = True

    def forward(self, q):
        with q.unlabelled:
            y = pyro.sample("y_U", q.discrete_labels(), infer={"enumerate": "parallel"})
        pyro.sample("z", q.normal(*q.q_net2(y)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"guide": forgets_z}, "must sample 'z'"),
        ({"guide": uses_the_param_store}, "would not be saved"),
        ({"guide": EnumeratesBeforeZ}, "sample 'z' first"),
        ({"guide": "no_such_module:Guide"}, "can't be imported"),
        ({"guide": "relaxd"}, "choose from"),
        ({"prior": lambda labelled: dist.Normal(torch.zeros(5), 1.0).to_event(1)}, "event shape"),
        ({"prior": "mixture", "prior_arg": {"components": 0}}, "components is 0"),
        ({"prior": "flow", "prior_arg": {"depth": 2}}, "--prior-arg"),
    ],
)
def test_broken_parts_are_refused(graph, options, message):
    with pytest.raises(InputError, match=message):
        GSNN(**QUICK | options).fit(graph)
