"""Models of format 2, from release 0.2.0."""

from torch import Tensor

from pyro_gsnn.nn.frozen import as_data, as_tensor
from pyro_gsnn.nn.state import under_prefix

_POOL = "model.backbone.pool."
# The constants of that release, which it didn't save.
_SCALES = {"weight_spread": 1.5, "usual_log_sharpness": -0.1, "other_spreads": [0.3, 0.15, 0.7, 1.0]}


def from_format_2(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The pool had a field for each member. Now it has one tuple of them, each saved with its name."""
    if not (pool := under_prefix(tensors, _POOL)):
        return tensors
    replaced = tuple(f"{_POOL}{field}." for field in ("members", "diffusion", "points"))
    tensors = {name: tensor for name, tensor in tensors.items() if not name.startswith(replaced)}
    for at, (kind, fields) in enumerate(_members(pool)):
        tensors |= _prefixed(fields | {"class": as_tensor(kind)}, f"{_POOL}members.{at}.")
    return tensors | {f"{_POOL}scales.{name}": as_tensor(value) for name, value in _SCALES.items()}


def _prefixed(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {prefix + name: tensor for name, tensor in tensors.items()}


def _members(pool: dict[str, Tensor]) -> list[tuple[str, dict[str, Tensor]]]:
    """Each member's name and fields, in the order of their weights."""
    diffusion, points = under_prefix(pool, "diffusion."), _prefixed(under_prefix(pool, "points."), "points.")
    members = [
        ("diffusion", diffusion | points if diffusion else {}),
        ("trees", _prefixed(under_prefix(pool, "members.trees."), "forest.")),
        ("perceptron", under_prefix(pool, "members.perceptron.")),
        ("sparse", under_prefix(pool, "members.sparse.")),
    ]
    ridges = 0
    while ridge := under_prefix(pool, f"members.ridges.{ridges}."):
        members.append(("ridge" if as_data(ridge["name"]) == "ridge" else "paths", ridge))
        ridges += 1
    return [(kind, fields) for kind, fields in members if fields]
