"""Built-in and users' guides and priors: finding them, building them and checking their contract."""

import copy
from collections.abc import Mapping
from functools import partial
from pkgutil import resolve_name
from typing import Any

import pyro
import torch
from pyro import poutine
from torch import nn

from pyro_gsnn.errors import InputError
from pyro_gsnn.inference.batch import Batch
from pyro_gsnn.inference.guides import GUIDES
from pyro_gsnn.inference.likelihoods import Likelihood
from pyro_gsnn.inference.networks import Sizes
from pyro_gsnn.inference.priors import PRIORS
from pyro_gsnn.inference.program import Program

BUILT_IN: dict[str, Mapping[str, type]] = {"guide": GUIDES, "prior": PRIORS}
_SEE = "See docs/ablations.md for the contract."


def build_part(kind: str, spec: Any, arguments: Mapping[str, Any], sizes: Sizes) -> Any:
    """A guide or a prior from a name, ``module:name``, a class, a module (which is copied) or a function."""
    part = _find(kind, spec) if isinstance(spec, str) else spec
    if isinstance(part, type):
        try:
            return part(sizes, **arguments)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The {kind} {part.__name__} can't be built: {error}. Check --{kind}-arg."
            ) from error
    if not callable(part):
        raise InputError(f"The {kind} {spec!r} is not a class, a module or a function. {_SEE}")
    if not isinstance(part, nn.Module):
        return partial(part, **arguments) if arguments else part
    if arguments:
        raise InputError(f"--{kind}-arg can't change a {kind} that is already built. Pass its class instead.")
    return copy.deepcopy(part)


def build_likelihood(spec: Any, usual: Likelihood) -> Likelihood:
    """The task's own, or a subclass of that as ``module:name``, a class or an object."""
    found = _find("likelihood", spec) if isinstance(spec, str) else spec or usual
    found = found() if isinstance(found, type) and issubclass(found, type(usual)) else found
    if not isinstance(found, type(usual)):
        raise InputError(f"The likelihood of --task {usual.task} must be a {type(usual).__name__}. {_SEE}")
    return found


def _find(kind: str, name: str) -> Any:
    if ":" not in name:
        return BUILT_IN[kind][name]
    try:
        return resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"--{kind} {name} can't be imported: {error}. Put it in the current folder or on PYTHONPATH."
        ) from error


def check_contract(program: Program, batch: Batch) -> None:
    """Run the guide and the model once, and refuse what would train wrongly or not be saved."""
    with torch.no_grad(), pyro.validation_enabled(True):
        guide_trace = poutine.trace(program.guide).get_trace(batch)
        sizes, sites = program.networks.sizes, guide_trace.nodes
        shapes = {
            "z": (program.objective.z_draws, sizes.latent),
            "y_U": (len(batch.unlabelled), sizes.classes),
        }
        for name, shape in shapes.items():
            if name not in sites or sites[name]["value"].shape != shape:
                raise InputError(f"The guide must sample {name!r} with shape {shape}. {_SEE}")
        model_trace = poutine.trace(poutine.replay(program.model, guide_trace)).get_trace(batch)
    for kind, trace in (("guide", guide_trace), ("prior", model_trace)):
        if trace.nodes["z"]["fn"].event_shape != shapes["z"]:
            raise InputError(f"The {kind}'s distribution of z has the wrong event shape. {_SEE}")
        owned = set(program.parameters())
        for name in trace.param_nodes:
            if trace.nodes[name]["value"] not in owned:
                raise InputError(
                    f"The {kind}'s pyro.param {name!r} would not be saved. Make it an nn.Parameter."
                )
    if not sites["y_U"]["cond_indep_stack"]:
        raise InputError(f"The guide must sample 'y_U' inside the plate q.unlabelled. {_SEE}")
    enumerated = bool(sites["y_U"]["infer"].get("enumerate"))
    if enumerated != getattr(program.posterior, "enumerates", False):
        raise InputError(f"A guide sets enumerates = True exactly when it enumerates 'y_U'. {_SEE}")
    order = list(sites)
    if enumerated and (order.index("z") > order.index("y_U") or sites["y_U"]["fn"].has_rsample):
        raise InputError(
            "An enumerating guide must sample 'z' first and draw 'y_U' from q.discrete_labels(): "
            "otherwise Pyro returns a wrong bound without an error."
        )
