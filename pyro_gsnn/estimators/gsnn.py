"""GSNN, the classifier: it joins a backbone, a prior, a guide and an objective, and trains them with SVI."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.backbones.base import Backbone
from pyro_gsnn.backbones.diffusion.backbone import DiffusionBackbone
from pyro_gsnn.backbones.paper.backbone import PaperBackbone
from pyro_gsnn.backbones.pool.backbone import PoolBackbone
from pyro_gsnn.core.options.gsnn import MEMBERS, GSNNOptions
from pyro_gsnn.core.runtime import MOVED_TO_CPU, isolated
from pyro_gsnn.errors import InputError
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.estimators.moments import as_prediction
from pyro_gsnn.evaluation.calibration import ENOUGH_LABELS, Calibration
from pyro_gsnn.evaluation.prediction import AnyPrediction
from pyro_gsnn.graph import Graph
from pyro_gsnn.inference.batch import Batch
from pyro_gsnn.inference.fitting import run_svi
from pyro_gsnn.inference.networks import Networks
from pyro_gsnn.inference.objective import Objective
from pyro_gsnn.inference.plugins import build_likelihood, build_part
from pyro_gsnn.inference.predictive import average_over_z, draw_z, leave_one_out
from pyro_gsnn.inference.program import Program
from pyro_gsnn.inference.svi import private_pyro
from pyro_gsnn.nn.state import under_prefix
from pyro_gsnn.training.checkpoint import Checkpoint, Checkpointing
from pyro_gsnn.training.loop import EpochCallback, History
from pyro_gsnn.training.parallel import Alone, Group

BACKBONES: dict[str, type[Backbone]] = {
    "pool": PoolBackbone,
    "diffusion": DiffusionBackbone,
    "gcn": PaperBackbone,
    "gat": PaperBackbone,
}


def build_program(networks: Networks, options: GSNNOptions, device: torch.device) -> Program:
    with torch.device(device):
        prior = build_part("prior", options.prior, options.prior_arg, networks.sizes)
        guide = build_part("guide", options.guide, options.guide_arg, networks.sizes)
    # A pool gives the weight of the unlabelled nodes to its diffusion member.
    weight = 1.0 if networks.out_of_fold else options.unlabelled_weight
    objective = Objective(options.objective, options.z_draws, options.alpha, weight, networks.out_of_fold)
    likelihood = build_likelihood(options.likelihood, networks.likelihood)
    return Program(networks, prior, guide, objective, options.temperature, likelihood).to(device)


@dataclass(frozen=True, eq=False)
class _Fitted:
    """``trained`` is the program of a fit, or the saved weights of one."""

    backbone: Backbone
    device: torch.device
    trained: Program | dict[str, Tensor]
    options: GSNNOptions
    probe_guess: tuple[Tensor, Tensor] | None = None

    @cached_property
    def program(self) -> Program:
        """Built on demand, so that loading and predicting never import a module that a file names."""
        if isinstance(self.trained, Program):
            return self.trained
        with isolated(self.options.seed, self.device):
            program = build_program(self.backbone.networks, self.options, self.device)
        program.load_state_dict(self.trained)
        return program.eval()

    def weights(self) -> dict[str, Tensor]:
        in_use = "program" in vars(self) or isinstance(self.trained, Program)
        return self.program.state_dict() if in_use else self.trained  # type: ignore[return-value]

    def digest(self) -> str:
        return _digest(weight for _, weight in sorted(self.weights().items()))


class _Answer(NamedTuple):
    """Eq. 11's result for a graph, and single members' moments."""

    key: str
    averaged: tuple[Tensor, Tensor]
    members: dict[str, Tensor]


class GSNN(Classifier[GSNNOptions]):
    """A Graph Stochastic Neural Network (Wang et al., NeurIPS 2020).

    Keyword arguments are the fields of ``GSNNOptions``; they override the ``preset``.

    Attributes after ``fit``, beside those of ``Classifier``:
        z_: the (samples, latent) draws of z that every prediction averages over.
    """

    name = "gsnn"
    options_type = GSNNOptions
    _last_answer: _Answer | None = None

    def fit(
        self,
        graph: Any,
        *,
        on_epoch: EpochCallback | None = None,
        calibrate: bool | None = None,
        checkpoint: Checkpointing | None = None,
        parallel: bool = False,
        positive: str | int | None = None,
    ) -> Self:
        """See ``Classifier.fit``.

        Args:
            checkpoint: where to keep the state of a long fit, and whether to resume from it.
            parallel: train together with the other processes of torch.distributed's default group,
                each of which must make the same call.
        """
        train = partial(self._fit, on_epoch=on_epoch, checkpointing=checkpoint, parallel=parallel)
        return self._fit_by(train, graph, calibrate, positive, parallel)

    @property
    def tasks(self) -> tuple[str, ...]:
        return BACKBONES[self.options.backbone].tasks

    @property
    def knows_relations(self) -> bool:
        return BACKBONES[self.options.backbone].knows_relations

    @property
    def cross_fits(self) -> bool:
        return self.options.backbone == "pool"

    @property
    def completes_parts(self) -> bool:
        """The other backbones follow the edges for each draw of z, and a user's own member in any way."""
        return self.options.backbone == "pool" and all(name in MEMBERS for name in self.options.members)

    @property
    def program(self) -> Program:
        """The torch module that holds every network. ``program.train()`` switches dropout on."""
        self.require_fitted()
        return self._fitted.program

    def model(self, graph: Any) -> None:
        """The Pyro model, with the sites ``z``, ``y_L``, ``y_U`` and ``probs``; see also ``prepare``."""
        self.program.register()
        self.program.model(self.prepare(graph))

    def guide(self, graph: Any) -> None:
        """The Pyro guide, with the sites ``y_U``, ``z`` and ``supervision``."""
        self.program.register()
        self.program.guide(self.prepare(graph))

    def prepare(self, graph: Any) -> Batch:
        """The tensors that ``model`` and ``guide`` work on; prepare once to call them many times."""
        self.require_fitted()
        if isinstance(graph, Batch):
            return graph
        graph = self._model_input(graph).for_fitting()
        with isolated(self.options.seed, self.device_):
            return self._fitted.backbone.batch(graph, self._with_training_labels(graph))

    def embed(self, graph: Any) -> np.ndarray | None:
        """The backbone's label-free (nodes, rank) embedding of the features, if it makes one."""
        graph = self._as_graph(graph)
        points = self._on_device(lambda: self._fitted.backbone.embed(self._inputs(graph)))
        return None if points is None else points[: graph.num_nodes].cpu().numpy()

    def _fit(
        self,
        graph: Graph,
        on_epoch: EpochCallback | None,
        checkpointing: Checkpointing | None = None,
        parallel: bool = False,
    ) -> History:
        if self.options.guide == "enumerated" and graph.task != "class":
            raise InputError(f"--guide enumerated sums over classes, so it can't serve --task {graph.task}.")
        options, processes = self.options, Group(self.device_) if parallel else Alone()
        checkpoint = self._checkpoint(checkpointing, graph, processes) if checkpointing else None
        # The share of the cases among all nodes is not their share beside a sample of the others.
        settings = replace(options, class_prior={}) if self._fits_against_sample else options
        if checkpoint and checkpoint.batch_size is not None and self._takes_batches:
            settings = replace(settings, batch_size=checkpoint.batch_size)  # whatever memory is free now
        start = BACKBONES[options.backbone].start(graph, settings, self.device_, parallel)
        program, plan = build_program(start.backbone.networks, options, self.device_), start.plan
        val_labels = torch.tensor(graph.labels, device=self.device_)[plan.validation_nodes]
        with private_pyro():
            history = run_svi(program, plan, val_labels, options, processes, checkpoint, on_epoch)
            self.z_, kl = draw_z(program, plan.batch_for(0), options.samples)
        self._fitted = _Fitted(start.backbone, self.device_, program, options, start.probe_guess)
        self._drawn_from = self._fitted.digest()
        findings, figures = start.backbone.describe(self.z_, program.prior)
        self.findings_ = [*findings, *start.findings]
        self.summary_ = {"batch_size": plan.batch_size, **start.figures, **figures, "kl_z": kl}
        if start.held_out_nodes is not None and len(start.held_out_nodes):
            self._record_held_out(start.held_out_nodes, graph)
        if start.whole and processes.is_first and history.stop_reason != "interrupted":
            self._answer(graph, start.whole)
        return history

    def _checkpoint(self, settings: Checkpointing, graph: Graph, processes: Alone) -> Checkpoint:
        identity = self.options.to_dict() | _identity_of(graph) | {"number of processes": processes.size}
        del identity["device"]  # any GPU may go on from another's
        if MOVED_TO_CPU in self.notes_:  # what is there now is the GPU's
            settings = replace(settings, resume=False)
        return Checkpoint(settings, identity, self.device_, writes=processes.is_first)

    @property
    def _takes_batches(self) -> bool:
        return self.options.backbone in ("pool", "diffusion")

    @property
    def _needing_less_memory(self) -> str:
        if self._takes_batches and not hasattr(self, "history_"):
            return "Use --device cpu, or train in small steps, as with --batch-size 512."
        return super()._needing_less_memory

    @torch.no_grad()
    def _record_held_out(self, nodes: np.ndarray, graph: Graph) -> None:
        backbone = self._fitted.backbone
        batch = backbone.held_out(len(nodes))
        with private_pyro():
            moments, information = average_over_z(backbone.networks, batch, self.z_)
            if self.task_ == "class" and not graph.timeline:  # With times, z hardly moves the weights.
                moments = leave_one_out(backbone.networks, batch, self.z_)
        self.held_out_ = nodes, as_prediction(self.task_, backbone.warp, moments, information)
        self.member_held_out_ = self._as_predictions(backbone.members_alone(batch))

    def _as_predictions(self, members: dict[str, Tensor]) -> dict[str, AnyPrediction]:
        warp = self._fitted.backbone.warp
        return {name: as_prediction(self.task_, warp, part) for name, part in members.items()}

    @property
    def _calibrates_itself(self) -> bool:
        return self.task_ == "class" and self.options.backbone in ("pool", "diffusion")

    def _calibration_without_refits(self, graph: Graph) -> Calibration | None:
        train, val = graph.known_split.train, graph.known_split.val
        if self.cross_fits and len(val) < ENOUGH_LABELS:  # z has set the sharpness already
            labels = len(val) + len(self.held_out_[0] if self.held_out_ else ())
            return Calibration(1.0, 0.0, "cross-fitted" if labels else "prior", labels)
        if self._fitted.probe_guess is None or len(val) >= ENOUGH_LABELS:
            return super()._calibration_without_refits(graph)
        rows, guess = (part.cpu().numpy() for part in self._fitted.probe_guess)
        probabilities = self._uncalibrated(graph).probabilities
        others = np.delete(probabilities, train, axis=0) if len(train) < graph.num_nodes else probabilities
        hits = guess.argmax(axis=1) == graph.labels[rows]
        return Calibration.from_probe(others, hits, len(train) / graph.num_classes)

    def _predict(self, graph: Graph) -> AnyPrediction:
        return as_prediction(self.task_, self._fitted.backbone.warp, *self._answer(graph).averaged)

    def predict_members(self, graph: Any) -> dict[str, AnyPrediction]:
        graph = self._unlabelled(self._model_input(graph))
        return self._as_predictions(self._on_device(lambda: self._answer(graph)).members)

    @torch.no_grad()
    def _answer(self, graph: Graph, batch: Batch | None = None) -> _Answer:
        """The last is kept, since calibration and the verdict ask for the same graph."""
        self._follow_guide()
        backbone = self._fitted.backbone
        networks = backbone.networks.eval()
        key = graph.fingerprint(directions=True) + _digest(
            [self.z_, *networks.state_dict().values(), *(k.keys for k in graph.kinds)]
        )
        if self._last_answer is None or self._last_answer.key != key:
            with private_pyro():
                batch = batch or backbone.batch(graph, self._with_training_labels(graph))
                averaged = average_over_z(networks, batch, self.z_)
            self._last_answer = _Answer(key, averaged, backbone.members_alone(batch))
        return self._last_answer

    def _predict_at(self, graph: Graph, rows: np.ndarray) -> AnyPrediction:
        self._follow_guide()
        backbone = self._fitted.backbone
        with private_pyro():
            batch, places = backbone.batch_at(graph, self._with_training_labels(graph), rows)
            moments = average_over_z(backbone.networks.eval(), batch, self.z_)
        return as_prediction(self.task_, backbone.warp, *moments).take(places)

    def _follow_guide(self) -> None:
        """A pool's p_net has no weights, so a user's own SVI reaches predictions through new draws."""
        if self.cross_fits and (now := self._fitted.digest()) != self._drawn_from:
            with isolated(self.options.seed, self.device_), private_pyro():
                self.z_, _ = draw_z(self.program, self._fitted.backbone.held_out(), self.options.samples)
            self._drawn_from = now

    def _state(self) -> dict[str, Tensor]:
        self._follow_guide()
        state = {f"program.{name}": weight for name, weight in self._fitted.weights().items()}
        return (
            state
            | {f"backbone.{name}": part for name, part in self._fitted.backbone.state().items()}
            | {"z": self.z_}
        )

    def _restore(self, state: dict[str, Tensor]) -> None:
        options, weights = self.options, under_prefix(state, "program.")
        backbone = BACKBONES[options.backbone].restore(
            under_prefix(weights, "networks.") | under_prefix(state, "backbone."),
            options,
            self.device_,
            self.num_features_,
            len(self.classes_),
        )
        self.z_, self._fitted = state["z"], _Fitted(backbone, self.device_, weights, options)
        self._drawn_from, self._last_prediction = self._fitted.digest(), None


def _identity_of(graph: Graph) -> dict[str, str]:
    labels = hashlib.sha256(graph.labels.tobytes()).hexdigest()
    split = graph.known_split.fingerprint()
    return {"graph": graph.fingerprint(directions=True), "split": split, "set of labels": labels}


def _digest(arrays: Iterable[Tensor | np.ndarray]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update((array.cpu().numpy() if isinstance(array, Tensor) else array).tobytes())
    return digest.hexdigest()
