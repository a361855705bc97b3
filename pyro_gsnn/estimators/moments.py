"""From a likelihood's moments to the task's prediction."""

import numpy as np
from torch import Tensor

from pyro_gsnn.core.target_transform import TargetTransform
from pyro_gsnn.evaluation.prediction import AnyPrediction, MultiLabelPrediction, NumberPrediction, Prediction
from pyro_gsnn.inference.likelihoods import variance


def as_prediction(
    task: str, warp: TargetTransform, moments: Tensor, information: Tensor | None = None
) -> AnyPrediction:
    """``information`` is each node's mutual information with z, if there is a z."""

    def array(tensor: Tensor) -> np.ndarray:
        return np.array(tensor.cpu().numpy(), order="C")

    between = np.zeros(len(moments), np.float32) if information is None else array(information)
    if task == "number":
        return NumberPrediction(array(moments[:, 0]), array(variance(moments).sqrt()), between, warp)
    return (Prediction if task == "class" else MultiLabelPrediction)(array(moments), between)
