"""Code that only older saved models need. They are brought to today's format as they are read."""

from torch import Tensor

from pyro_gsnn.compat.cluster_views import from_cluster_of_0_2
from pyro_gsnn.compat.format_1 import from_format_1
from pyro_gsnn.compat.format_2 import from_format_2


def migrated(tensors: dict[str, Tensor], version: int) -> dict[str, Tensor]:
    """The tensors of a model of that format version, as today's format has them."""
    for step in (from_format_1, from_format_2)[version - 1 :]:
        tensors = step(tensors)
    return from_cluster_of_0_2(tensors)
