"""What z inferred, in words."""

from pyro_gsnn.backbones.diffusion.filters import Filter
from pyro_gsnn.backbones.diffusion.operator import hop_weights
from pyro_gsnn.backbones.diffusion.shares import Shares

_MOST_CLASSES_NAMED = 12  # a longer list is no longer a readable line
TAMPERED = (
    "The edges at labelled nodes join unlike nodes far more often than other edges do. They look "
    "untrustworthy, perhaps tampered with, and are ignored."
)


def figures(parameters: Filter) -> dict[str, float]:
    """The metrics z_depth, z_guard and so on."""
    return {f"z_{name}": float(value) for name, value in parameters._asdict().items()}


def describe(
    parameters: Filter, hops: int, clustering: float, shares: Shares, classes: list[str]
) -> list[str]:
    """Sentences for the report, from the parameters at the mean of z."""
    mean_hops = sum(hop * weight for hop, weight in enumerate(hop_weights(parameters, hops).tolist()))
    how_far = "hardly at all" if mean_hops < 1 else f"over about {mean_hops:.0f} hops"
    findings = [f"The diffusion averages features along the edges {how_far}."]
    if parameters.guard > 1:
        findings.append(TAMPERED)
    if parameters.distrust > 1:
        findings.append("In the diffusion, edges between unlike nodes count for less.")
    if parameters.detail < 30:
        findings.append(
            "The diffusion reads a few broad patterns in the features, and leaves finer ones out."
        )
    if parameters.lookalikes > 0.25:
        findings.append("In the diffusion, poorly linked nodes borrow from nodes like them.")
    if parameters.votes > 2:
        findings.append("In the diffusion, nearby labels get a strong vote of their own.")
    if parameters.contrast > 0:
        findings.append("What a node's neighbours are like tells its class, whether or not they share it.")
    if clustering > 0.5:
        findings.append("The graph's own clusters match the labels, and are taken as a guide to the classes.")
    ranked = sorted(zip(classes, shares.mean.tolist(), strict=True), key=lambda pair: -pair[1])
    named = ranked[:_MOST_CLASSES_NAMED]
    listed = ", ".join(f"{name}: {share:.{int(share < 0.02)}%}" for name, share in named)
    rough = (
        ""
        if shares.reliability > 0.4
        else " That is a rough estimate; state them with --class-prior if you can."
    )
    return [*findings, f"The classes' shares are taken to be {listed}.{rough}"]
