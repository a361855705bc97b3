"""GSNN, the classifier: it joins a backbone, a prior, a guide and an objective, and trains them with SVI."""

import hashlib
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.backbones.base import Backbone, digest_of
from pyro_gsnn.backbones.diffusion.backbone import DiffusionBackbone
from pyro_gsnn.backbones.paper.backbone import PaperBackbone
from pyro_gsnn.core.options.gsnn import GSNNOptions
from pyro_gsnn.core.runtime import isolated
from pyro_gsnn.data.convert import as_graph
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.evaluation.prediction import Prediction
from pyro_gsnn.graph import Graph
from pyro_gsnn.inference.batch import Batch
from pyro_gsnn.inference.fitting import run_svi
from pyro_gsnn.inference.objective import Objective
from pyro_gsnn.inference.plugins import build_part
from pyro_gsnn.inference.predictive import average_over_z, draw_z
from pyro_gsnn.inference.program import Program
from pyro_gsnn.inference.svi import private_pyro
from pyro_gsnn.nn.state import under_prefix
from pyro_gsnn.training.checkpoint import Checkpoint, Checkpointing
from pyro_gsnn.training.loop import EpochCallback, History
from pyro_gsnn.training.parallel import Alone, Group


class GSNN(Classifier[GSNNOptions]):
    """A Graph Stochastic Neural Network (Wang et al., NeurIPS 2020).

    Keyword arguments are the fields of ``GSNNOptions``; they override the ``preset``.

    Attributes after ``fit``, beside those of ``Classifier``:
        z_: the (samples, latent) draws of z that every prediction averages over.
        held_out_guess_: rows of visible labels, and the probabilities that the diffusion backbone's linear
            probe gave them without training on them. None for other backbones, and once loaded from disk.
    """

    name = "gsnn"
    options_type = GSNNOptions
    held_out_guess_: tuple[np.ndarray, ...] | None = None
    _last_prediction: tuple[str, tuple[Tensor, Tensor]] | None = None

    def fit(
        self,
        graph: Any,
        *,
        on_epoch: EpochCallback | None = None,
        calibrate: bool | None = None,
        checkpoint: Checkpointing | None = None,
        parallel: bool = False,
    ) -> Self:
        """See ``Classifier.fit``.

        Args:
            checkpoint: where to keep the state of a long fit, and whether to resume from it.
            parallel: train together with the other processes of torch.distributed's default group,
                each of which must make the same call.
        """
        self._checkpointing, self._parallel = checkpoint, parallel
        return super().fit(graph, on_epoch=on_epoch, calibrate=calibrate)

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
        self._require_fitted()
        if isinstance(graph, Batch):
            return graph
        with isolated(self.options.seed, self.device_):
            return self._backbone.batch(
                self.with_features(as_graph(graph, encoding=self.encoding_).for_fitting())
            )

    def embed(self, graph: Any) -> np.ndarray | None:
        """The diffusion backbone's label-free (nodes, rank) embedding of the features; else None."""
        self._require_fitted()
        points = self._backbone.embed(self.with_features(as_graph(graph, encoding=self.encoding_)))
        return None if points is None else points.cpu().numpy()

    @property
    def program(self) -> Program:
        """The torch module that holds every network. ``program.train()`` switches dropout on."""
        self._require_fitted()
        # Built on demand, so that loading and predicting never import a module that a file names.
        if self._program is None:
            with isolated(self.options.seed, self.device_):
                program = self._build_program()
            program.load_state_dict(self._saved_weights)
            self._program: Program | None = program.eval()
        return self._program

    def _new_backbone(self) -> Backbone:
        kind = DiffusionBackbone if self.options.backbone == "diffusion" else PaperBackbone
        return kind(self.options, self.device_)

    def _build_program(self) -> Program:
        options, networks = self.options, self._backbone.networks
        with torch.device(self.device_):
            prior = build_part("prior", options.prior, options.prior_arg, networks.sizes)
            guide = build_part("guide", options.guide, options.guide_arg, networks.sizes)
        objective = Objective(options.objective, options.z_draws, options.alpha, options.unlabelled_weight)
        return Program(networks, prior, guide, objective, options.temperature).to(self.device_)

    def _fit(self, graph: Graph, on_epoch: EpochCallback | None) -> History:
        options, processes = self.options, Group(self.device_) if self._parallel else Alone()
        checkpoint = None
        if self._checkpointing:
            identity = options.to_dict() | _identity_of(graph) | {"number of processes": processes.size}
            checkpoint = Checkpoint(self._checkpointing, identity, self.device_, writes=processes.is_first)
        self._backbone, self._last_prediction = self._new_backbone(), None
        plan = self._backbone.start(graph, structural=self._structural is not None, parallel=self._parallel)
        self.findings_ = list(plan.findings)
        self.summary_ |= {"batch_size": plan.batch_size, **plan.figures}
        if plan.held_out_guess:
            self.held_out_guess_ = tuple(part.cpu().numpy() for part in plan.held_out_guess)
        program = self._program = self._build_program()
        val_labels = torch.tensor(graph.labels, device=self.device_)[plan.validation_nodes]
        with private_pyro():
            history = run_svi(program, plan, val_labels, options, processes, checkpoint, on_epoch)
            self.z_, self.summary_["kl_z"] = draw_z(program, plan.batch_for(0), options.samples)
        return history

    def _predict(self, graph: Graph) -> Prediction:
        # Calibration has just predicted this graph, and on a large one that takes minutes.
        networks = self._backbone.networks.eval()
        key = digest_of(graph, [self.z_, *networks.state_dict().values()])
        if self._last_prediction is None or self._last_prediction[0] != key:
            with private_pyro():
                self._last_prediction = key, average_over_z(networks, self._backbone.batch(graph), self.z_)
        return Prediction(*(np.array(part.cpu().numpy(), order="C") for part in self._last_prediction[1]))

    def _state(self) -> dict[str, Tensor]:
        weights = self._saved_weights if self._program is None else self._program.state_dict()
        return {f"program.{name}": weight for name, weight in weights.items()} | {"z": self.z_}

    def _restore(self, state: dict[str, Tensor]) -> None:
        self.z_, self._program = state["z"], None
        self._saved_weights: dict[str, Tensor] = under_prefix(state, "program.")
        weights = under_prefix(self._saved_weights, "networks.")
        self._backbone = self._new_backbone()
        self._backbone.restore(weights, self.num_features_, len(self.classes_))
        self._backbone.networks.load_state_dict(weights)


def _identity_of(graph: Graph) -> dict[str, str]:
    labels = hashlib.sha256(graph.labels.tobytes()).hexdigest()
    return {"graph": graph.fingerprint(), "split": graph.known_split.fingerprint(), "set of labels": labels}
