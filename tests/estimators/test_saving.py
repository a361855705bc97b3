import json
import shutil

import pytest

from pyro_gsnn import GSNN, InputError, load_model


@pytest.fixture(scope="module")
def original(graph, tmp_path_factory):
    folder = tmp_path_factory.mktemp("original") / "model"
    GSNN(epochs=1, samples=1).fit(graph).save(folder)
    return folder


@pytest.fixture
def saved(original, tmp_path):
    return shutil.copytree(original, tmp_path / "model")


def edit(folder, **changes):
    path = folder / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda folder: edit(folder, format_version=99), "Upgrade pyro_gsnn"),
        (lambda folder: edit(folder, classes=[2, 1, 0]), "damaged"),
        (lambda folder: (folder / "model.json").write_text('{"format": '), "damaged"),
        (lambda folder: (folder / "weights.safetensors").write_bytes(b"cut"), "damaged"),
        (lambda folder: (folder / "weights.safetensors").unlink(), "damaged"),
        (lambda folder: (folder / "model.json").unlink(), "not a saved model"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(saved, harm, message):
    harm(saved)
    with pytest.raises(InputError, match=message):
        load_model(saved)


def test_windows_line_ends_do_no_harm(saved):
    path = saved / "model.json"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert load_model(saved).classes_.tolist() == [0, 1, 2]


def test_saving_never_replaces_other_files(saved):
    (saved / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not a saved model"):
        load_model(saved).save(saved)
    assert (saved / "notes.txt").read_text() == "mine"
