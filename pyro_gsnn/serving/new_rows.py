"""Predicting with times, from the fit's tables and the rows that have come since."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pyro_gsnn.data.database.load import load_frames
from pyro_gsnn.data.database.times import read_time
from pyro_gsnn.errors import InputError
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.estimators.examples import examples_of, predict_examples
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.timeline import Snapshot, Timeline, iso_time
from pyro_gsnn.serving.answers import answers
from pyro_gsnn.serving.records import Record
from pyro_gsnn.serving.rows import RowReader


class NewRowPredictor:
    """Answers as ``predict`` would on some tables with more rows. The tables never change.

    Args:
        classifier: fitted with times.
        tables: a graph from ``read_database``, which is the fit's or a later one, or its ``Snapshot``.
    """

    def __init__(self, classifier: Classifier[Any], tables: Graph | Snapshot) -> None:
        classifier.require_fitted()
        if classifier.history_plan_ is None or classifier.encoding_ is None:
            raise InputError("The model wasn't fitted on tables with times. Use NewNodePredictor.")
        snapshot = (tables.timeline and tables.timeline.snapshot) if isinstance(tables, Graph) else tables
        if not isinstance(snapshot, Snapshot):
            raise InputError(
                "These tables weren't kept: they are too large to read again for each request, or not from "
                "read_database with a horizon. Add the rows to the database, and predict on that."
            )
        self.classifier, self.snapshot = classifier, snapshot
        self._reader = RowReader(snapshot.frames, classifier.encoding_)

    def predict(self, nodes: Any = None, rows: Any = None, at: Any = None) -> pd.DataFrame:
        """A row for each of ``nodes``, in their order, with the first columns of predictions.csv.

        Args:
            nodes: ids, or records with one. By default all that ``predict`` would ask about at that time; or
                where each row is judged once, the request's own rows.
            rows: by table, lists of dicts or DataFrames in its columns.
            at: the time to predict from; by default the latest of all rows.
        """
        time = None if at is None else read_time(at, "at")
        ids = None if nodes is None else self._ids(nodes)
        frames, new_ids = self._reader.added(rows)
        graph = load_frames(Snapshot(frames, self.snapshot.aliases), self._reader.encoding, time).graph
        if ids is None and new_ids and self._reader.fitted.at_own_times:
            ids = new_ids
        timeline = _unlabelled_examples(graph) if ids is None else examples_of(graph, ids, time)
        return answers(self.classifier, timeline, predict_examples(self.classifier, graph, timeline))

    def _ids(self, nodes: Any) -> list[str]:
        nodes = nodes.to_dict("records") if isinstance(nodes, pd.DataFrame) else nodes
        if (
            isinstance(nodes, str)
            or not isinstance(nodes, Sequence | np.ndarray | pd.Series)
            or not len(nodes)
        ):
            raise InputError('Give "nodes" a list of one or more ids, or leave it out to ask about all.')
        key = "|".join(self._reader.schema[self._reader.fitted.options["label_kind"]].key)
        fields = (node if isinstance(node, Mapping) else {"id": node} for node in nodes)
        return [Record(each, f"nodes[{at}]", None).id(key, "id") for at, each in enumerate(fields)]


def _unlabelled_examples(graph: Graph) -> Timeline:
    assert graph.timeline is not None
    if graph.known.all():
        raise InputError('Every row has its label. Give new "rows", or the "nodes" to ask about.')
    return graph.timeline.take(np.flatnonzero(~graph.known))


def example_request(timeline: Timeline) -> dict[str, Any]:
    """It asks about one node at the latest time, and holds no row."""
    last = int(timeline.examples.time.argmax())
    return {
        "nodes": [timeline.take(np.array([last])).node_ids[0]],
        "at": iso_time(timeline.examples.time[last]),
    }
