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


def answers(
    classifier: Classifier[Any], ids: Sequence[str] | np.ndarray, prediction: AnyPrediction
) -> pd.DataFrame:
    """The columns of predictions.csv that need only the prediction. ``rank`` is among these nodes."""
    task = task_of(classifier)
    columns = {
        "node": texts(ids),
        **task.answers(prediction),
        **task.details(prediction, np.arange(len(ids))),
    }
    columns |= {"entropy": prediction.entropy, "mutual_information": prediction.mutual_information}
    table = pa.table(columns).to_pandas()
    # Classes that came as numbers go back as numbers, as from ``predict``.
    return table.astype({"label": classifier.classes_.dtype}) if classifier.task_ == "class" else table
