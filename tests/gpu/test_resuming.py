"""Checkpoints and saved models that change devices."""

import json

import numpy as np
import pytest
import safetensors.torch
import torch
from safetensors import safe_open

from pyro_gsnn import GSNN, Checkpointing, InputError, load_model, make_model

PAPER = {"preset": "paper", "epochs": 4, "samples": 2}
DIFFUSION = {"backbone": "diffusion", "epochs": 4, "samples": 2}


class Killed(Exception):
    pass


def killed(model, graph, path):
    """Leaves the checkpoint of two epochs, and gives the settings that resume it."""

    def on_epoch(epoch, record):
        if epoch == 3:
            raise Killed

    with pytest.raises(Killed):
        model.fit(graph, on_epoch=on_epoch, checkpoint=Checkpointing(path, every_seconds=0))
    return Checkpointing(path, resume=True)


def rewrite(path, change):
    with safe_open(path, "pt") as file:
        content = json.loads(file.metadata()["fit"])
    tensors = safetensors.torch.load(path.read_bytes())
    change(content, tensors)
    safetensors.torch.save_file(tensors, path, metadata={"fit": json.dumps(content)})


@pytest.mark.parametrize(
    "options",
    [PAPER, DIFFUSION | {"batch_size": 16}, {"epochs": 4, "samples": 2}],
    ids=["paper", "batches", "pool"],
)
def test_a_second_gpu_resumes_the_firsts_fit(simulator, graph, tmp_path, options):
    resume = killed(GSNN(device="cuda:0", **options), graph, tmp_path / "checkpoint")
    rewrite(resume.path, lambda content, _: content["history"]["records"][0].update(loss=-1.0))
    resumed = GSNN(device="cuda:1", **options).fit(graph, checkpoint=resume)
    assert resumed.history_.records[0]["loss"] == -1 and resumed.z_.device == torch.device("cuda:1")
    unbroken = GSNN(device="auto", **options).fit(graph)
    np.testing.assert_array_equal(resumed.predict_proba(graph), unbroken.predict_proba(graph))


@pytest.mark.parametrize(("before", "after"), [("cpu", "auto"), ("cuda", "cpu")])
def test_the_other_kind_of_device_is_refused_with_the_cure(simulator, graph, tmp_path, before, after):
    resume = killed(GSNN(device=before, **PAPER), graph, tmp_path / "checkpoint")
    with pytest.raises(InputError, match=f"is of a fit on {before}.*Give --device {before}"):
        GSNN(device=after, **PAPER).fit(graph, checkpoint=resume)


@pytest.mark.parametrize(("before", "after", "size"), [(2**34, 1000, 0), (1000, 2**34, 2048)])
def test_a_resumed_fit_keeps_its_batches_whatever_is_free(simulator, graph, tmp_path, before, after, size):
    simulator.free = before
    resume = killed(GSNN(device="cuda", **DIFFUSION), graph, tmp_path / "checkpoint")
    simulator.free = after
    assert GSNN(device="cuda", **DIFFUSION).fit(graph, checkpoint=resume).summary_["batch_size"] == size


def as_released(content, tensors):
    for key in ("format", "device", "batch_size"):
        del content[key]
    tensors["generator"] = tensors.pop("generator.cpu")


def narrower(content, tensors):
    name = "live.networks.p_net.embed.bias"
    tensors[name] = tensors[name][:1].clone()  # which copy_ would broadcast without a word


@pytest.mark.parametrize(("change", "cause"), [(as_released, "another version"), (narrower, "other sizes")])
def test_a_checkpoint_that_cannot_serve_is_refused_with_the_cause(graph, tmp_path, change, cause):
    resume = killed(GSNN(device="cpu", **PAPER), graph, tmp_path / "checkpoint")
    rewrite(resume.path, change)
    with pytest.raises(InputError, match=f"{cause}.*without --resume"):
        GSNN(device="cpu", **PAPER).fit(graph, checkpoint=resume)


def test_a_gpus_model_loads_where_there_is_none(simulator, graph, tmp_path, monkeypatch):
    make_model("gcn", device="cuda:1", epochs=2).fit(graph).save(tmp_path)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    assert load_model(tmp_path).device_.type == "cpu"
