"""The model's settings and learning curves, in plain words."""

import dataclasses

import numpy as np

from pyro_gsnn.core.options.base import Options, flag
from pyro_gsnn.reporting.page.charts import Json, axis, figure, guide, line
from pyro_gsnn.training.loop import History

_CURVE_TITLES = {
    "loss": "Training loss (lower is better)",
    "val_accuracy": "Share of the validation labels predicted correctly",
    "val_nll": "Misfit to the validation labels (lower is better)",
    "nll_labelled": "Misfit to the training labels",
    "nll_held_out": "Misfit to labels that were hidden from the predictor",
    "nll_unlabelled": "Misfit to the classes guessed for unlabelled nodes",
    "log_q_unlabelled": "Firmness of the guesses for unlabelled nodes",
    "supervision": "Misfit of the guessing network to the training labels",
    "z_term": "How far the model's random part, z, has moved from its prior",
    "kl": "How far the model has moved from its prior",
}
# What tells one GSNN from another, even where it is the default.
_DEFINING = ("preset", "backbone", "prior", "guide", "objective", "seed")


def learning_curves(history: History) -> dict[str, list[tuple[str, Json]]]:
    """Titles and figures: the ``main`` curves, and the ``terms`` of the loss that aren't always zero."""
    curves: dict[str, list[tuple[str, Json]]] = {"main": [], "terms": []}
    kept = guide([history.kept_epoch] * 2, [0, 1], yref="paper")
    for name in dict.fromkeys(name for record in history.records for name in record):
        values = np.array([record.get(name, np.nan) for record in history.records])
        known = np.flatnonzero(np.isfinite(values))
        if values[known].any():
            chart = figure([line(known + 1, values[known], name="")], axis("epoch"), {}, shapes=[kept])
            title = _CURVE_TITLES.get(
                name, name.replace("val_", "validation ").replace("_", " ").capitalize()
            )
            curves["main" if name == "loss" or name.startswith("val_") else "terms"].append((title, chart))
    return curves


def settings(options: Options) -> list[tuple[str, object, str]]:
    """Each option's flag, value and meaning."""
    values = options.to_dict()
    fields = (spec for spec in dataclasses.fields(options) if spec.name in values)
    return [(flag(spec.name), values[spec.name], spec.metadata.get("help", "")) for spec in fields]


def defining_settings(options: Options) -> list[tuple[str, object, str]]:
    """The ``settings`` that say which model this is, and those that aren't its preset's."""
    values = options.to_dict()
    usual = options.resolve(**({"preset": values["preset"]} if "preset" in values else {})).to_dict()
    changed = [name for name in values if values[name] != usual.get(name) and name != "device"]
    shown = set(map(flag, [*_DEFINING, *changed]))
    return [setting for setting in settings(options) if setting[0] in shown]
