"""The protocol that GSNN and the baselines share."""

import dataclasses
import json
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from pyro_gsnn.core.files import PathLike
from pyro_gsnn.core.options.base import ModelOptions
from pyro_gsnn.core.runtime import MOVED_TO_CPU, isolated, resolve_device, within_memory
from pyro_gsnn.data.convert import as_graph
from pyro_gsnn.errors import FitWarning, InputError
from pyro_gsnn.estimators.base_rates import class_offsets, label_shares, with_base_rates, with_offsets
from pyro_gsnn.estimators.inputs import InputTransform
from pyro_gsnn.estimators.label_checks import check_labels, implied_positive, label_notes
from pyro_gsnn.estimators.positives import Positives, cases_alone, with_sample
from pyro_gsnn.estimators.saving import read_model, write_model
from pyro_gsnn.estimators.timed_fit import TimedFit
from pyro_gsnn.estimators.wild_labels import wild_label_notes, without_wild_labels
from pyro_gsnn.evaluation.calibration import ENOUGH_LABELS, Calibration
from pyro_gsnn.evaluation.held_out import HeldOut, cross_fit, plan_refits
from pyro_gsnn.evaluation.number_calibration import NumberCalibration, calibrated_out_of_fold
from pyro_gsnn.evaluation.prediction import AnyPrediction
from pyro_gsnn.features.history import History as HistoryPlan
from pyro_gsnn.features.history.specs import FeatureSpec
from pyro_gsnn.graph import Graph, Split
from pyro_gsnn.graph.given_labels import GivenLabels
from pyro_gsnn.graph.keys import are_copies
from pyro_gsnn.nn.state import arrays_under, under_prefix
from pyro_gsnn.training.loop import EpochCallback, History

T = TypeVar("T")
OptionsT = TypeVar("OptionsT", bound=ModelOptions)


class Classifier(ABC, Generic[OptionsT]):
    """Labels the nodes of a graph. Keyword arguments are the fields of the model's options.

    Attributes after ``fit``:
        classes_: the classes, in the order of ``predict_proba``'s columns.
        split_: the nodes that were used for training and validation (None once loaded from disk).
        history_: the metrics of each epoch, the epoch that was kept, and why the fit stopped.
        fit_seconds_: the time of preparation, training and validation.
        summary_: the model's own final figures, such as ``kl_z``.
        findings_: sentences on what the model inferred about the graph.
        encoding_: the graph's feature encoding, for reading later tables in the same way.
        calibration_: what rescales the probabilities; None if they are the model's own.
        number_calibration_: the same for a number, from its held-out labels; None if they were too few.
        coverage_: the level at which the commands make prediction sets; None for no sets.
        given_labels_: the fit's labels by node, which vote on a later graph.
        task_, positive_: the graph's task, and the class to find, if any.
        held_out_: rows of training labels and their out-of-fold prediction, if the fit made one.
        member_held_out_: the same prediction by single members of the model.
        notes_: the warnings of the fit.
        timed_fit_: with times, what later predictions are checked against; else None.
    """

    name: ClassVar[str]
    options_type: ClassVar[type[ModelOptions]]
    answers_locally: ClassVar[bool] = True
    """Whether a node's answer follows from its surroundings alone, as explaining it needs."""
    options: OptionsT

    @property
    def tasks(self) -> tuple[str, ...]:
        """Those that it serves."""
        return ("class",)

    @property
    def cross_fits(self) -> bool:
        """Whether ``fit`` will set ``held_out_``, so that the job need withhold no label from it."""
        return False

    @property
    def knows_relations(self) -> bool:
        """Whether it keeps kinds and relations apart. If not, it gets them merged."""
        return False

    @property
    def completes_parts(self) -> bool:
        """Whether a prediction passes all its sums over edges through graph/completion.py."""
        return False

    @property
    def training_keys(self) -> np.ndarray:
        """Those of the nodes whose labels it trained on."""
        labels = self._training_labels
        return labels.training_keys if labels else np.empty(0, np.int64)

    @property
    def _training_labels(self) -> GivenLabels | None:
        return self._positives.training_labels if self._positives else self.given_labels_

    @property
    def from_known_cases(self) -> bool:
        """Whether the fit told the cases of ``positive_`` from unlabelled nodes, for want of other labels."""
        return self._positives is not None

    @property
    def refit_arguments(self) -> dict[str, Any]:
        """Those of ``fit`` with which a fit on a part of the labels learns the same classes as this one."""
        return {"positive": self.positive_} if self.from_known_cases else {}

    @property
    def history_plan_(self) -> HistoryPlan | None:
        """With times, what makes the features; else None."""
        return self._inputs.history

    @property
    def feature_specs_(self) -> list[FeatureSpec]:
        """With times, what each feature is; else empty."""
        return self._inputs.history.specs if self._inputs.history else []

    def __init__(self, **options: Any) -> None:
        self.options = self.options_type.resolve(**options)  # type: ignore[assignment]

    def __init_subclass__(cls) -> None:
        """Lets ``help`` and editors show the options as the constructor's arguments."""
        if "options_type" in vars(cls):
            cls.__signature__ = cls.options_type.signature()  # type: ignore[attr-defined]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Every option, as the constructor takes it."""
        return {spec.name: getattr(self.options, spec.name) for spec in dataclasses.fields(self.options)}

    def __repr__(self) -> str:
        stated = ", ".join(f"{name}={value!r}" for name, value in self.options.stated().items())
        return f"{type(self).__name__}({stated})"

    @abstractmethod
    def _fit(self, graph: Graph, on_epoch: EpochCallback | None) -> History:
        """Train on a graph that has features, a split, and no label outside training and validation."""

    @abstractmethod
    def _predict(self, graph: Graph) -> AnyPrediction:
        """Predict for a graph that has features and no labels."""

    @abstractmethod
    def _state(self) -> dict[str, Tensor]:
        """Everything that ``_predict`` needs."""

    @abstractmethod
    def _restore(self, state: dict[str, Tensor]) -> None:
        """Undo ``_state``; the options, ``classes_``, ``num_features_`` and ``device_`` are already set."""

    def fit(
        self,
        graph: Any,
        *,
        on_epoch: EpochCallback | None = None,
        calibrate: bool | None = None,
        positive: str | int | None = None,
    ) -> Self:
        """Train on the training labels. Test labels are never read.

        Ctrl-C keeps the best model so far and sets ``history_.stop_reason`` to "interrupted".

        Args:
            graph: a Graph, or anything that ``as_graph`` takes.
            on_epoch: is called with each epoch's number and metrics.
            calibrate: by default on for the pool and diffusion backbones alone, which need no refit.
            positive: the class to find, by default a forecast's "yes". If no other is labelled, or only some
                checked suspects, the cases are told from the unlabelled nodes.
        """
        return self._fit_by(lambda seen: self._fit(seen, on_epoch), graph, calibrate, positive)

    def _fit_by(
        self,
        train: Callable[[Graph], History],
        graph: Any,
        calibrate: bool | None,
        positive: str | int | None,
        parallel: bool = False,
    ) -> Self:
        started, given = time.perf_counter(), as_graph(graph)
        positive = implied_positive(given) if positive is None else str(positive)
        alone = self._fits_against_sample = check_labels(given, positive, self)
        given = cases_alone(given, str(positive)) if alone else given
        wild_notes, given = wild_label_notes(given), without_wild_labels(given)
        seen = given.for_fitting()
        graph = with_sample(seen, self.options.seed) if alone else seen
        self.__dict__.pop("history_", None)
        self.device_ = resolve_device(self.options.device)
        self.classes_ = _class_array(graph.classes)
        self.task_: str = graph.task
        self.positive_ = positive
        self.split_: Split | None = seen.split
        self.encoding_: Mapping[str, Any] | None = graph.encoding
        self.summary_: dict[str, float] = {}
        self.findings_: list[str] = []
        self.calibration_: Calibration | None = None
        self.number_calibration_: NumberCalibration | None = None
        self.coverage_: float | None = None
        self.held_out_: tuple[np.ndarray, Any] | None = None
        self.member_held_out_: dict[str, Any] = {}
        self.timed_fit_: TimedFit | None = None
        self.given_labels_: GivenLabels | None = GivenLabels.of(given)
        self.notes_ = wild_notes + self._notes(graph) + label_notes(seen, positive, self)
        for note in self.notes_:
            warnings.warn(note, FitWarning, stacklevel=3)
        self._base_rates: np.ndarray | None = label_shares(graph)
        self._class_offsets: np.ndarray | None = None
        self._positives: Positives | None = None
        self._inputs = InputTransform.fit(graph, merges=not self.knows_relations)
        inputs = self._inputs(graph)
        self.num_features_ = inputs.num_features
        with torch.enable_grad():
            self.history_ = self._on_device(lambda: self._train(train, inputs), may_move=not parallel)
        if self.task_ == "number" and self.held_out_:
            self._calibrate_number(*self.held_out_, graph)
        self.fit_seconds_ = time.perf_counter() - started
        if alone:
            self._keep_cases(graph, seen.known_split)
            return self
        try:
            if calibrate and self.history_.stop_reason != "interrupted":
                self.calibrate(given)
            elif calibrate is not False and self._calibrates_itself and self._may_calibrate_alone(seen):
                self._adopt(self._calibration_without_refits(seen))
        except KeyboardInterrupt:
            self.history_ = dataclasses.replace(self.history_, stop_reason="interrupted")
        self._correct_base_rates(seen)
        if self.timed_fit_ and not len(self.timed_fit_.errors):  # unless calibrating has done it
            self.record_errors(given)
        return self

    def _may_calibrate_alone(self, graph: Graph) -> bool:
        """With times it takes later labels: a probe's folds are drawn at random."""
        return graph.timeline is None or bool(self.held_out_) or len(graph.known_split.val) >= ENOUGH_LABELS

    def record_errors(self, graph: Graph, refitted: HeldOut | None = None) -> None:
        """With times, keep the errors on the latest labels, which size the sets and intervals.

        Args:
            graph: that of the fit. Its calibration labels serve if it has any, else the held-out ones.
            refitted: what forward refits predicted, in place of the model's own folds.
        """
        if self.timed_fit_ is None or self.from_known_cases:
            return
        split, scored = graph.known_split, []
        if len(rows := split.calibration if len(split.calibration) else split.val):
            scored.append((rows, self.predict_distribution(graph, rows)))
        held_out = (refitted.nodes, refitted.prediction) if refitted else self.held_out_
        if held_out and not len(split.calibration):
            scored.append(held_out)
        self.timed_fit_ = self.timed_fit_.with_errors(graph, scored)

    def _correct_base_rates(self, graph: Graph) -> None:
        """For the graph's chosen labels. Shares that the user stated hold as they are."""
        if self.held_out_ and not getattr(self.options, "class_prior", None):
            self._class_offsets = class_offsets(graph, *self.held_out_)
        if self._class_offsets is not None:
            self.findings_.append("The classes' base rates were then corrected for the chosen labels.")

    def _train(self, train: Callable[[Graph], History], graph: Graph) -> History:
        """With times, on the labelled examples alone: any other may read rows later than every label."""
        if graph.timeline is None:
            return train(graph)
        rows = graph.known_split.visible
        labelled = graph.subgraph(rows).replace(split=graph.known_split.among(rows))
        history = train(labelled)
        self.timed_fit_ = TimedFit.of(labelled, self.feature_specs_)
        if self.held_out_:
            self.held_out_ = rows[self.held_out_[0]], self.held_out_[1]
        self.findings_ += self._inputs.history.findings() if self._inputs.history else []
        return history

    def _on_device(self, work: Callable[[], T], may_move: bool = True) -> T:
        """Do it under the seed. A model that outgrows a GPU which ``auto`` chose moves to the CPU."""

        def seeded() -> T:
            with isolated(self.options.seed, self.device_):
                return work()

        def on_cpu() -> T:
            state = (
                {name: t.cpu() for name, t in self._state().items()} if hasattr(self, "history_") else None
            )
            self.device_ = torch.device("cpu")
            self.notes_.append(MOVED_TO_CPU)
            if state is not None:
                self._on_device(lambda: self._restore(state))
            return seeded()

        moves = may_move and self.options.device == "auto"
        return within_memory(seeded, self.device_, on_cpu if moves else None, self._needing_less_memory)

    @property
    def _needing_less_memory(self) -> str:
        return "Use --device cpu, or a GPU with more."

    def _notes(self, graph: Graph) -> list[str]:
        notes = self.options.without_effect(validated=len(graph.known_split.val) > 0)
        if getattr(self.options, "directed", None) == "yes" and not any(r.directed for r in graph.relations):
            notes.append("--directed yes has no effect: no edge within a kind of node goes one way only.")
        if graph.timeline and not self.cross_fits:
            notes.append("With times there are no edges, so this model reads each example's features alone.")
        if graph.is_linked and not self.knows_relations:
            notes.append(
                "This model knows no kinds or relations, so it got them merged into one graph. "
                "The default model keeps them apart."
            )
        return notes

    def _keep_cases(self, graph: Graph, given: Split) -> None:
        """After a fit against a sample of the unlabelled nodes, whose own predictions judge nothing."""
        assert self.held_out_ is not None
        rows, prediction = self.held_out_
        share = getattr(self.options, "class_prior", {}).get(self.positive_, 0)
        self._positives = Positives.of(graph, given, rows, prediction, share)
        # With times the cases are ranked among the sample of their own period, so that stays.
        kept = (graph.labels[rows] == 0) | (graph.timeline is not None)
        self.held_out_ = rows[kept], self._positives.rescaled(prediction.take(kept))
        self.member_held_out_ = {}

    def _calibrate_number(self, rows: np.ndarray, prediction: Any, graph: Graph) -> None:
        self.number_calibration_ = NumberCalibration.fit(prediction, graph.labels[rows])
        self.held_out_ = rows, calibrated_out_of_fold(prediction, graph.labels[rows])

    def _adopt(self, calibration: Calibration | None) -> None:
        if calibration and self.held_out_ and not self.calibration_:
            self.held_out_ = self.held_out_[0], self.held_out_[1].calibrated(calibration)
        self.calibration_ = calibration or self.calibration_

    def calibrate(self, graph: Any, refitted: HeldOut | None = None) -> Self:
        """Set ``calibration_`` from the fit's graph: on 30 or more validation labels, or else by refits.

        ``refitted`` spares the refits, if ``cross_fit`` made them with ``calibrate=False``. Where no class
        has two labels, no refit is possible, and most models stay as they are, as in the other tasks.
        """
        self.require_fitted()
        if self.task_ != "class" or self._positives:
            return self
        given = as_graph(graph, encoding=self.encoding_)
        graph = given.for_fitting()
        if graph.class_names != [str(name) for name in self.classes_]:
            raise InputError("The graph's classes are not the model's. Give the graph of the fit.")
        few = len(graph.known_split.val) < ENOUGH_LABELS
        if few and (plan := plan_refits(graph, self.options.seed, nested=self.cross_fits)):
            refitted = refitted or cross_fit(self, graph, plan, calibrate=False)
            self._adopt(Calibration.fit(refitted.probabilities, refitted.labels, "cross-fitted"))
        elif self._may_calibrate_alone(graph):
            self._adopt(self._calibration_without_refits(graph))
        self.record_errors(given, refitted and refitted.calibrated(self.calibration_))
        return self

    @property
    def _calibrates_itself(self) -> bool:
        """Whether a fit is calibrated unless that is refused."""
        return False

    def _calibration_without_refits(self, graph: Graph) -> Calibration | None:
        if not len(val := graph.known_split.val):
            return None
        return Calibration.fit(self._uncalibrated(graph).probabilities[val], graph.labels[val], "validation")

    def embed(self, graph: Any) -> np.ndarray | None:
        """A label-free (nodes, width) embedding of the features, if the model has one."""
        return None

    def with_features(self, graph: Graph) -> Graph:
        """The graph with the features that this model reads: structural ones if it was fitted without any."""
        return self._inputs.with_features(graph)

    def with_edge_columns(self, graph: Graph) -> Graph:
        """The graph with this model's aggregates of edge columns as features, in place of its events."""
        return self._inputs.edge_columns.added_to(graph)

    def predict_distribution(self, graph: Any, rows: np.ndarray | None = None) -> Any:
        """Probabilities and uncertainty for every node. The graph may have grown, and needs no labels.

        With ``rows``, for those nodes alone, which spares some models most of the work.
        """
        graph, asked = self._as_graph(graph), slice(None) if rows is None else rows
        prediction = self._uncalibrated(graph, rows)
        prediction = prediction.calibrated(self.calibration_) if self.calibration_ else prediction
        if self._class_offsets is not None:
            prediction = with_offsets(prediction, self._class_offsets)
        if self._base_rates is not None and self._inputs.has_only_structure:
            prediction = with_base_rates(
                prediction, self._with_training_labels(graph), self._base_rates, asked
            )
        if self.number_calibration_:
            return self.number_calibration_(prediction)
        if self._positives and are_copies(graph.node_ids):  # A stored answer would hide what a change does.
            return self._positives.rescaled(prediction)
        return self._positives.corrected(prediction, graph.keys[asked]) if self._positives else prediction

    def predict_members(self, graph: Any) -> dict[str, AnyPrediction]:
        """For every node, by those single members that ``member_held_out_`` names."""
        return {}

    def _uncalibrated(self, graph: Any, rows: np.ndarray | None = None) -> Any:
        graph = self._as_graph(graph)
        unlabelled = self._unlabelled(self._model_input(graph))
        with torch.no_grad():
            if rows is not None:
                return self._on_device(lambda: self._predict_at(unlabelled, rows))
            return self._on_device(lambda: self._predict(unlabelled)).take(slice(graph.num_nodes))

    def _predict_at(self, graph: Graph, rows: np.ndarray) -> Any:
        return self._predict(graph).take(rows)

    def _as_graph(self, graph: Any) -> Graph:
        self.require_fitted()
        return as_graph(graph, encoding=self.encoding_)

    def _unlabelled(self, graph: Graph) -> Graph:
        return graph.replace(labels=None, split=None, classes=self.classes_, task=self.task_)

    def _with_training_labels(self, graph: Graph) -> Graph:
        """The graph with the fit's labels in place of its own."""
        labels = self._training_labels
        return labels.restored(self._unlabelled(graph), self.classes_) if labels else self._unlabelled(graph)

    def _model_input(self, graph: Any) -> Graph:
        graph = self._inputs(self._as_graph(graph))
        if graph.encoding and self.encoding_ and _blocks(graph.encoding) != _blocks(self.encoding_):
            raise InputError(
                "This graph's columns were turned into features in another way than the fit's were. "
                "Read the tables again with encoding=model.encoding_."
            )
        if graph.num_features != self.num_features_:
            raise InputError(
                f"The model was fitted on {self.num_features_} features but this graph has "
                f"{graph.num_features}. Give the same features; for tables, pass encoding=model.encoding_."
            )
        return graph

    def predict_proba(self, graph: Any) -> np.ndarray:
        """(nodes, classes) probabilities for ``graph``, with columns in the order of ``classes_``."""
        self.require_fitted()
        if self.task_ == "number":
            raise InputError("A model of a number has no classes. Call predict or predict_distribution.")
        return self.predict_distribution(graph).probabilities

    def predict(self, graph: Any) -> np.ndarray:
        """Label every node of ``graph``.

        Returns:
            (nodes,) the most probable entries of ``classes_``; for several labels a (nodes, classes) mask;
            for a number (nodes,) values.
        """
        prediction = self.predict_distribution(graph)
        if self.task_ == "class":
            return self.classes_[prediction.probabilities.argmax(axis=1)]
        return prediction.value if self.task_ == "number" else prediction.chosen

    def clone(self, **changes: Any) -> Self:
        """An unfitted classifier with the same options, but for ``changes``. A new preset applies."""
        kept = self.options.kept_under(changes)
        return type(self)(**(kept | changes))

    def save(self, path: PathLike) -> None:
        """Write the model to the folder ``path``, as JSON and safetensors."""
        self.require_fitted()
        tensors = {f"model.{name}": tensor for name, tensor in self._state().items()}
        given = vars(self.given_labels_) if self.given_labels_ else {}
        tensors |= self._inputs.state() | {
            f"given.{name}": torch.from_numpy(part) for name, part in given.items()
        }
        tensors |= self._positives.state() if self._positives else {}
        tensors |= self.timed_fit_.state() if self.timed_fit_ else {}
        description = {
            "model": self.name,
            "options": self.options.to_dict() | {"device": "auto"},
            "classes": self.classes_.tolist(),
            "num_features": self.num_features_,
            "encoding": self.encoding_,
            "summary": self.summary_,
            "findings": self.findings_,
            "history": dataclasses.asdict(self.history_),
            "fit_seconds": self.fit_seconds_,
            "calibration": self.calibration_ and dataclasses.asdict(self.calibration_),
            "number_calibration": self.number_calibration_ and dataclasses.asdict(self.number_calibration_),
            "coverage": self.coverage_,
            "task": self.task_,
            "positive": self.positive_,
            "base_rates": None if self._base_rates is None else self._base_rates.tolist(),
            "class_offsets": None if self._class_offsets is None else self._class_offsets.tolist(),
        }
        write_model(path, description, tensors)

    @classmethod
    def load(cls, path: PathLike, **options: Any) -> Self:
        """Read a saved model. ``options``, such as ``device``, override the saved ones."""
        description, tensors = read_model(path)
        if description["model"] != getattr(cls, "name", None):
            raise InputError(f"{path} holds a {description['model']} model. Open it with load_model.")
        return cls.from_saved(description, tensors, **options)

    @classmethod
    def from_saved(cls, description: dict[str, Any], tensors: dict[str, Tensor], **options: Any) -> Self:
        """Rebuild from what ``read_model`` returned."""
        saved = description["options"]
        if saved["device"].startswith("cuda"):  # the fit's GPU need not be on this machine
            saved = saved | {"device": "auto"}
        self = cls(**(saved | options))
        self.device_ = resolve_device(self.options.device)
        self.classes_ = _class_array(description["classes"])
        self.split_ = None
        self.num_features_ = description["num_features"]
        self.encoding_ = description["encoding"]
        self.summary_ = description["summary"]
        self.findings_ = description["findings"]
        self.fit_seconds_ = description["fit_seconds"]
        self.held_out_, self.member_held_out_, self.notes_ = None, {}, []
        # A model of format 1 need not have these parts.
        self.task_, self.positive_ = description.get("task", "class"), description.get("positive")
        self._base_rates = None if (rates := description.get("base_rates")) is None else np.array(rates)
        offsets = description.get("class_offsets")
        self._class_offsets = None if offsets is None else np.array(offsets)
        self._positives, self.timed_fit_ = Positives.from_state(tensors), TimedFit.from_state(tensors)
        calibration, given = description.get("calibration"), arrays_under(tensors, "given.")
        self.calibration_ = Calibration(**calibration) if calibration else None
        of_number = description.get("number_calibration")
        self.number_calibration_ = NumberCalibration(**of_number) if of_number else None
        self.coverage_ = description.get("coverage")
        self.given_labels_ = GivenLabels(**given) if given else None
        self._inputs = InputTransform.from_state(tensors, merges=not self.knows_relations)
        state = under_prefix(tensors, "model.")
        self._on_device(lambda: self._restore({name: t.to(self.device_) for name, t in state.items()}))
        self.history_ = History(**description["history"])
        return self

    def require_fitted(self) -> None:
        if not hasattr(self, "history_"):
            raise InputError(f"This {type(self).__name__} is not fitted. Call fit or load first.")


def _blocks(encoding: Mapping[str, Any]) -> str:
    """As text, since a saved encoding has lists where a new one may have tuples."""
    return json.dumps(encoding.get("blocks"), sort_keys=True)


def _class_array(classes: Any) -> np.ndarray:
    numbered = all(isinstance(name, int) for name in classes)
    return np.array(classes, dtype=np.int64 if numbered else object)
