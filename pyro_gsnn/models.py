"""Classifiers by the names that ``--model`` takes."""

from pyro_gsnn.estimators.registry import MODELS, load_model, make_model, model_class, options_class

__all__ = ["MODELS", "load_model", "make_model", "model_class", "options_class"]
