"""What z found, in words and in numbers."""

import torch
from torch import Tensor

from pyro_gsnn.backbones.pool.members import OWN, PRIOR_WEIGHTS
from pyro_gsnn.backbones.pool.networks import PoolInputs, PoolPNet
from pyro_gsnn.features.table import TableEncoder

_IN_WORDS = {
    "diffusion": "a network that averages along the edges",
    "trees": "trees",
    "perceptron": "a perceptron",
    "sparse": "a linear model of single words and neighbours",
    "ridge": "a linear model of all columns",
    OWN: "a linear model of a node's own columns",
}
_WORTH_NAMING = 0.1  # of the say
_FEWEST_LABELS = 50  # to say that something is of no use
_NO_GAIN = 0.97
_FACTORS = 2.0 ** torch.linspace(-3, 2, 11, device="cpu")


def _alone(p_net: PoolPNet, observed: PoolInputs, targets: Tensor, member: int | None) -> Tensor:
    """Each held-out label's loss under one member at its best scale; or under none."""
    evidence = observed.evidence[member or 0] * (member is not None)
    losses = p_net.likelihood.loss(_FACTORS.to(evidence)[:, None, None] * evidence, observed.base, targets)
    return losses[losses.sum(1).argmin()]


def _clearly_lower(losses: Tensor, others: Tensor) -> bool:
    """By two standard errors of the paired difference."""
    gain = others - losses
    return len(gain) > 1 and bool(gain.mean() > 2 * gain.std() / len(gain) ** 0.5)


def describe(
    names: list[str], encoder: TableEncoder, p_net: PoolPNet, observed: PoolInputs, targets: Tensor, z: Tensor
) -> tuple[list[str], dict[str, float]]:
    """From the draws of z, and the members' out-of-fold evidence."""
    weights = dict(zip(names, p_net.weights(z).mean(0).tolist(), strict=True))
    figures = {"z_sharpness": float(p_net.sharpness(z).mean())}
    for name, weight in weights.items():
        key = f"z_weight_{name if name in PRIOR_WEIGHTS else 'paths'}"
        figures[key] = figures.get(key, 0) + weight
    ranked = sorted(weights, key=weights.__getitem__, reverse=True)
    said = [
        f"{_IN_WORDS.get(name, f'a linear model of the {name}')} ({weights[name]:.0%})"
        for name in ranked
        if weights[name] >= _WORTH_NAMING or name == ranked[0]
    ]
    basis = (
        f"By {len(targets):,} held-out labels" if len(targets) else "With no label to hold out, by the prior"
    )
    findings = [f"{basis}, z gives most of the say to {'; '.join(said)}."]
    if encoder.direction_helps:
        findings.append(
            "Direction matters here: what points to a node and what it points to tell different things "
            f"({', '.join(encoder.direction_helps)})."
        )
    losses = {name: _alone(p_net, observed, targets, at) for at, name in enumerate(names)}
    of_paths = _of_paths(losses, _alone(p_net, observed, targets, None), encoder)
    findings += of_paths
    if (
        len(targets) >= _FEWEST_LABELS
        and encoder.routes
        and encoder.has_own_columns
        and {OWN, "ridge"} <= losses.keys()
    ):
        own = losses[OWN]  # with a rare class a large gain may not be clear, so its size counts too
        if not any(
            _clearly_lower(loss, own) or loss.sum() < _NO_GAIN * own.sum() for loss in losses.values()
        ):
            lead = "Beside the nodes' own columns, and as" if of_paths else "As"
            findings.append(
                f"{lead} far as these labels show, the edges add nothing: a table model would do."
            )
    return findings, figures


def _of_paths(losses: dict[str, Tensor], nothing: Tensor, encoder: TableEncoder) -> list[str]:
    paths = sorted(
        (name for name in losses if name.startswith("path ")), key=lambda name: float(losses[name].sum())
    )
    useful = [name for name in paths if _clearly_lower(losses[name], nothing)]
    listed = [name.removeprefix("path ") for name in useful]
    leading = {name.partition(" > ")[0] for name in useful}
    unclear = [name.removeprefix("path ") for name in paths if name not in {*useful, *leading}]
    return [
        f"{start}: {'; '.join(items)}."
        for start, items in (
            ("Useful relations and paths, the most telling first", listed),
            ("Relations and paths of no clear use", unclear),
            ("Useless relations and paths, which no member reads", encoder.unused),
        )
        if items
    ]
