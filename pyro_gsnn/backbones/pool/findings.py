"""What z found, in words and in numbers."""

import torch
from torch import Tensor

from pyro_gsnn.backbones.pool.member import Member
from pyro_gsnn.backbones.pool.members.ridge import OWN, PATH
from pyro_gsnn.backbones.pool.networks import PoolInputs, PoolPNet
from pyro_gsnn.features.table import TableEncoder
from pyro_gsnn.inference.priors import LearnedPrior

_WORTH_NAMING = 0.1  # of the weight
_PRIOR_DRAWS = 4096  # they fix a weight to half a point
_FEWEST_LABELS = 50  # to say that something is of no use
_NO_GAIN = 0.97  # of the loss on a node's own columns; a smaller gain is not worth a graph
_OF_ALL_COLUMNS = {"ridge", "perceptron"}  # members with a linear term, which compare fairly with ``OWN``
# Each member is scored at its best temperature, from 1/8 to 4.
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
    members: tuple[Member, ...],
    encoder: TableEncoder,
    p_net: PoolPNet,
    observed: PoolInputs,
    targets: Tensor,
    z: Tensor,
) -> tuple[list[str], dict[str, float]]:
    """Sentences and metrics, from (samples, latent) draws of z and the members' out-of-fold evidence."""
    weights = p_net.weights(z).mean(0).tolist()
    # The ridge's key is in every released default's metrics, so it stays without that member.
    figures = {"z_sharpness": float(p_net.sharpness(z).mean()), "z_weight_ridge": 0.0}
    for member, weight in zip(members, weights, strict=True):
        key = f"z_weight_{member.saved_name().rpartition(':')[2].lower()}"
        figures[key] = figures.get(key, 0) + weight
    ranked = sorted(zip(weights, members, strict=True), key=lambda pair: -pair[0])
    named = [
        f"{member.in_words} ({weight:.0%})"
        for place, (weight, member) in enumerate(ranked)
        if weight >= _WORTH_NAMING or place == 0
    ]
    basis = (
        f"By {len(targets):,} held-out labels" if len(targets) else "With no label to hold out, by the prior"
    )
    findings = [f"{basis}, the largest weights go to {'; '.join(named)}."]
    if encoder.mean_hop is not None and "z_weight_diffusion" not in figures:  # that member states its own
        figures["mean_hop"] = encoder.mean_hop
        findings.append(
            f"The nodes' columns are also averaged over walks, of {encoder.mean_hop:.1f} steps on average "
            "as the labels chose."
        )
    if encoder.direction_helps:
        findings.append(
            "Direction matters here: what points to a node and what it points to tell different things "
            f"({', '.join(encoder.direction_helps)})."
        )
    losses = {member.title: _alone(p_net, observed, targets, at) for at, member in enumerate(members)}
    followed = {name for member in members for name in member.own_relations}
    of_paths = _of_paths(losses, _alone(p_net, observed, targets, None), encoder, followed)
    findings += of_paths
    if (
        len(targets) >= _FEWEST_LABELS
        and encoder.routes
        and encoder.has_own_columns
        and OWN in losses
        and _OF_ALL_COLUMNS & losses.keys()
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


def against_prior(members: tuple[Member, ...], p_net: PoolPNet, prior: LearnedPrior, z: Tensor) -> str:
    """What the learned prior expected of the members' weights, and what the labels changed."""
    noise = torch.randn(_PRIOR_DRAWS, len(prior.loc), device=z.device)
    before, after = p_net.weights(prior.loc + prior.scale * noise).mean(0), p_net.weights(z).mean(0)
    best, moved = int(before.argmax()), int((after - before).abs().argmax())
    expected = f"From the graph, the prior expected the most of {members[best].in_words} ({before[best]:.0%})"
    if abs(after[moved] - before[moved]) < _WORTH_NAMING:
        return f"{expected}; the labels changed little."
    verb = "raised" if after[moved] > before[moved] else "lowered"
    if moved == best:
        return f"{expected}; the labels {verb} that to {after[best]:.0%}."
    change = f"{verb} {members[moved].in_words} from {before[moved]:.0%} to {after[moved]:.0%}"
    return f"{expected}; the labels {change}."


def _of_paths(
    losses: dict[str, Tensor], nothing: Tensor, encoder: TableEncoder, followed: set[str]
) -> list[str]:
    """``followed`` has the relations that some member follows by itself."""
    paths = sorted(
        (name for name in losses if name.startswith(PATH)), key=lambda name: float(losses[name].sum())
    )
    useful = [name for name in paths if _clearly_lower(losses[name], nothing)]
    listed = [name.removeprefix(PATH) for name in useful]
    leading = {name.partition(" > ")[0] for name in useful}
    unclear = [name.removeprefix(PATH) for name in paths if name not in {*useful, *leading}]
    unused = [name for name in encoder.unused if not followed.issuperset(name.split(" > "))]
    return [
        f"{start}: {'; '.join(items)}."
        for start, items in (
            ("Useful relations and paths, the most informative first", listed),
            ("Relations and paths of no clear use", unclear),
            ("Useless relations and paths, which no member reads", unused),
            ("Paths that were cut, as the least informative of too many", encoder.cut),
        )
        if items
    ]
