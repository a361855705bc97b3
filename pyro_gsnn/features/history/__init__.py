"""Features of examples, each made of the rows that were known at its time (docs/time-method.md)."""

from pyro_gsnn.features.history.plan import History
from pyro_gsnn.features.history.specs import FeatureSpec

__all__ = ["FeatureSpec", "History"]
