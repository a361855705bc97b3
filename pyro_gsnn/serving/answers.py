"""A prediction as the table that a caller gets back."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.evaluation.prediction import AnyPrediction
from pyro_gsnn.evaluation.tasks import task_of
from pyro_gsnn.evaluation.tasks.columns import texts
from pyro_gsnn.graph.timeline import Timeline, iso_times


def answers(
    classifier: Classifier[Any], nodes: Sequence[str] | np.ndarray | Timeline, prediction: AnyPrediction
) -> pd.DataFrame:
    """The columns of predictions.csv that need only the prediction. ``rank`` is among these nodes."""
    task = task_of(classifier)
    ids = nodes.node_ids if isinstance(nodes, Timeline) else nodes
    times = {"time": texts(iso_times(nodes.examples.time))} if isinstance(nodes, Timeline) else {}
    columns = {
        "node": texts(ids),
        **times,
        **task.answers(prediction),
        **task.details(prediction, np.arange(len(ids))),
    }
    columns |= {"entropy": prediction.entropy, "mutual_information": prediction.mutual_information}
    table = pa.table(columns).to_pandas()
    # Classes that came as numbers go back as numbers, as from ``predict``.
    return table.astype({"label": classifier.classes_.dtype}) if classifier.task_ == "class" else table
