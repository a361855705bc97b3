"""What z inferred, in words."""

from pyro_gsnn.backbones.diffusion.shares import Shares
from pyro_gsnn.nn.dials import Dials

_MOST_CLASSES_NAMED = 12


def describe(
    dials: Dials, mean_hops: float, clustering: float, shares: Shares, classes: list[str]
) -> list[str]:
    """Sentences for the report, from the dials at the mean of z."""
    if mean_hops < 1:
        findings = ["Neighbours say little about a node's class here, so its own features decide."]
    else:
        findings = [
            f"Linked nodes tend to share a class: features are averaged over about {mean_hops:.0f} hops."
        ]
    optional = {
        "The edges at labelled nodes join unlike nodes far more often than other edges do. They look "
        "untrustworthy, perhaps tampered with, and are ignored.": dials.guard > 1,
        "Many edges look untrustworthy: those between nodes with unlike features count for less.": dials.distrust
        > 1,
        "Features are a good guide: poorly linked nodes borrow from nodes like them.": dials.lookalikes
        > 0.25,
        "Nearby labels say more than features do, and get a vote of their own.": dials.votes > 2,
        "What a node's neighbours are like tells its class, although they may not share it.": dials.contrast
        > 0,
        "With so few labels, the graph's own clusters are taken as a guide to the classes.": clustering > 0.5,
    }
    findings += [sentence for sentence, holds in optional.items() if holds]
    ranked = sorted(zip(classes, shares.mean.tolist(), strict=True), key=lambda pair: -pair[1])
    listed = ", ".join(f"{name}: {share:.0%}" for name, share in ranked[:_MOST_CLASSES_NAMED])
    rough = (
        ""
        if shares.reliability > 0.4
        else " That is a rough estimate; state them with --class-prior if you can."
    )
    return [*findings, f"The classes' shares are taken to be {listed}.{rough}"]
