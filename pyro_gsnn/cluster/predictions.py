"""The workers predict their partitions' nodes, and write them as a folder of Parquet files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as parquet
import scipy.sparse as sp

from pyro_gsnn.cluster.aggregator import ClusterEdges
from pyro_gsnn.cluster.graph import PartitionedGraph
from pyro_gsnn.cluster.partitions import Partitions
from pyro_gsnn.core.files import atomic_file
from pyro_gsnn.data.reading import LoadedGraph, Reading
from pyro_gsnn.estimators.gsnn import GSNN
from pyro_gsnn.evaluation.tasks import BaseTask, NumberTask, PositiveTask
from pyro_gsnn.evaluation.tasks.base import shares_in_words
from pyro_gsnn.evaluation.tasks.positive import NEXT
from pyro_gsnn.graph import Graph, Kind, Relation, Split
from pyro_gsnn.graph.growth import stacked
from pyro_gsnn.reporting.outcome import Outcome, WholeGraph
from pyro_gsnn.reporting.predictions import predictions_table, write_parquet
from pyro_gsnn.uncertainty.analysis import analyse
from pyro_gsnn.uncertainty.review import Review

_MOST_LANDMARKS = 1000  # labelled nodes that each task is sent, which bounds its size


class _Found(NamedTuple):
    """Of some nodes: how many are predicted to be of each class; and of the unlabelled among them, the sum
    of the chances of being a case, and the highest."""

    by_class: np.ndarray
    expected: float = 0.0
    highest: np.ndarray = np.empty(0)


def _resized(graph: Graph, size: int, others: Sequence[Kind]) -> list[Relation]:
    """The graph's relations, which have no entries, for ``size`` nodes to label and these other kinds."""
    sizes = {graph.kind: size} | {each.name: each.size for each in others}
    return [
        replace(each, edges=sp.csr_array((sizes[each.source], sizes[each.target])))
        for each in graph.relations
    ]


def _landmarks(outcome: Outcome) -> Graph:
    """Labelled nodes, beside which novelty is measured and sets are sized in every partition."""
    roles, graph = outcome.roles, outcome.graph
    visible = np.random.default_rng(0).permutation(roles.visible)[:_MOST_LANDMARKS]
    calibration = graph.known_split.calibration
    rows = np.unique(np.concatenate([[0], visible, roles.calibration, calibration]))  # a graph needs a node
    split = Split(rows[:0], calibration=np.isin(rows, calibration))
    # The workers take the means of other kinds' features, so a model needs no more of them than their width.
    others = tuple(
        Kind(each.name, min(each.size, 1), None if each.features is None else each.features[:1], each.blocks)
        for each in graph.other_kinds
    )
    relations = _resized(graph, len(rows), others)
    return graph.subgraph(rows).replace(
        split=split, remote_edges=None, relations=relations, other_kinds=others
    )


@dataclass(frozen=True, eq=False)
class _Predicting:
    """``gathered`` are the keys of the nodes that the client has predicted, whose ``rows`` it has sent."""

    remote: ClusterEdges
    model: Path
    task: BaseTask
    coverage: float | None
    landmarks: Graph
    kept: list[str]
    gathered: np.ndarray

    def __call__(self, partition: int) -> _Found:
        partitions = self.remote.passes.own.partitions
        keys = partitions.load("keys", partition)
        table = pa.Table.from_batches(partitions.received("gathered predictions", [0], partition))
        by_class = np.zeros(len(self.task.classes))
        if len(rows := np.flatnonzero(~np.isin(keys, self.gathered))):
            others, by_class = self._predict(partition, rows)
            table = pa.concat_tables([table, others.cast(table.schema)])
        with atomic_file(partitions.path("predictions", partition)) as draft:
            write_parquet(table, draft)
        if not isinstance(self.task, PositiveTask):
            return _Found(by_class)
        chances = np.sort(_chances(table, self.task)[1])
        partitions.save("chances", partition, chances)
        return _Found(by_class, float(chances.sum(dtype=np.float64)), chances[-NEXT:])

    def _predict(self, partition: int, rows: np.ndarray) -> tuple[pa.Table, np.ndarray]:
        classifier, marks, passes = GSNN.load(self.model, device="cpu"), self.landmarks, self.remote.passes
        assert passes.own.nodes is not None
        own, kept = passes.own.nodes.read(partition, passes.own.blocks, self.kept)
        features = None
        if marks.features is not None and own.features is not None:
            features = stacked(marks.features, own.features[rows])
        size, unknown = marks.num_nodes + len(rows), np.nan if marks.labels.dtype.kind == "f" else -1
        graph = Graph(
            relations=_resized(marks, size, marks.other_kinds),
            other_kinds=marks.other_kinds,
            num_nodes=size,
            features=features,
            labels=np.concatenate([marks.labels, np.full((len(rows), *marks.labels.shape[1:]), unknown)]),
            node_ids=np.concatenate([marks.ids, own.ids[rows]]),
            **{name: getattr(marks, name) for name in ("classes", "split", "task", "kind", "blocks")},
        ).replace(remote_edges=self.remote)
        del own, features
        analysis, blank = analyse(classifier, graph, task=self.task), np.full(marks.num_nodes, "", object)
        outcome = Outcome(
            loaded=LoadedGraph(
                graph, Reading(), {n: np.append(blank, text[rows]) for n, text in kept.items()}
            ),
            classifier=classifier,
            task=self.task,
            prediction=analysis.prediction,
            given_labels=analysis.labels,
            roles=Split(rows[:0]),
            review=Review.of(analysis, graph, self.coverage),
            metrics={},
            seeds=(),
        )
        table = predictions_table(outcome).slice(marks.num_nodes)
        shares = self.task.shares(analysis.prediction.take(slice(marks.num_nodes, None)))
        # The client chose among its sample; choices that each partition made alone would be much alike.
        return _with(table, "label_next", pa.nulls(len(rows))), np.array([*shares.values()]) * len(rows)


def _with(table: pa.Table, name: str, values: pa.Array) -> pa.Table:
    return table.set_column(table.column_names.index(name), name, values)


def _chances(table: pa.Table, task: PositiveTask) -> tuple[np.ndarray, np.ndarray]:
    """The rows that are ranked, and what they are ranked by."""
    rows = np.flatnonzero(table["rank"].is_valid().to_numpy())
    return rows, table[f"p_{task.positive}"].to_numpy()[rows]


def _rank(partitions: Partitions, task: PositiveTask, partition: int) -> None:
    """Among all partitions. Of nodes that tie, those of an earlier partition come first."""
    table = parquet.read_table(partitions.path("predictions", partition))
    rows, chances = _chances(table, task)
    order, ranks = np.argsort(-chances, kind="stable"), np.zeros(len(table), np.int64)
    ahead = np.arange(len(rows))
    for other in range(partitions.count):
        if other != partition:
            theirs = partitions.load("chances", other)
            ahead += len(theirs) - np.searchsorted(
                theirs, chances[order], "left" if other < partition else "right"
            )
    ranks[rows[order]] = ahead + 1
    with atomic_file(partitions.path("predictions", partition)) as draft:
        write_parquet(_with(table, "rank", pa.array(ranks, mask=ranks == 0)), draft)


def _summed_up(outcome: Outcome, whole: PartitionedGraph, found: list[_Found]) -> Outcome:
    task, size, metrics = outcome.task, len(whole.nodes), outcome.metrics
    gathered = np.array([*task.shares(outcome.prediction).values()]) * outcome.graph.num_nodes
    counts = sum((each.by_class for each in found), gathered).round()
    shares = dict(zip(task.classes, (counts / size).tolist(), strict=True))
    overview = task.overview(outcome.prediction, outcome.unlabelled)
    if isinstance(task, NumberTask):
        overview = task.overview(outcome.prediction.take(whole.sample), whole.sample[:0])
    elif not isinstance(task, PositiveTask):
        overview = shares_in_words(shares)
    elif (outlook := task.outlook(outcome.prediction, outcome.unlabelled)) and size > len(whole.keys):
        soon = float(np.sort(np.concatenate([each.highest for each in found]))[-NEXT:].sum())
        expected = soon, sum(each.expected for each in found)
        metrics = metrics | dict(zip(outlook, expected, strict=True))
        overview = task.expectation(*expected, size - len(whole.keys) + len(outcome.unlabelled))
    # No degree is at hand to divide the intervals' coverage by.
    metrics = {name: value for name, value in metrics.items() if not name.endswith("_degree")}
    # A cluster serves no baseline, but the same trees as the only member.
    warnings = [text.replace("--model trees", "--members trees") for text in outcome.warnings]
    summary = WholeGraph(size, whole.pairs, shares, overview)
    return replace(outcome, metrics=metrics, warnings=warnings, whole=summary)


def predict_partitions(
    outcome: Outcome, whole: PartitionedGraph, coverage: float | None, folder: Path
) -> Outcome:
    """Write every node's row into ``folder``. Returns the gathered nodes' outcome, with the whole graph's."""
    partitions, workers, task = whole.nodes.partitions, whole.workers, outcome.task
    assert isinstance(outcome.classifier, GSNN)
    outcome.classifier.prepare(outcome.graph)  # the workers read what was last asked for, and refits ask too
    outcome.classifier.save(model := workers.scratch / "model")
    partitions.send("gathered predictions", 0, predictions_table(outcome), whole.keys)
    predicting = _Predicting(
        whole.remote.for_a_worker(),
        model,
        task,
        coverage,
        _landmarks(outcome),
        list(outcome.loaded.kept),
        whole.keys,
    )
    found = workers.map("Predicting", predicting, partitions.count)
    if isinstance(task, PositiveTask):
        workers.map("Ranking", partial(_rank, partitions, task), partitions.count)
    folder.mkdir(exist_ok=True)
    for partition in range(partitions.count):
        partitions.path("predictions", partition).replace(folder / f"part-{partition:05}.parquet")
    return _summed_up(outcome, whole, found)
