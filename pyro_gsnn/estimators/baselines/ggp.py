"""The graph Gaussian process of Ng et al. (2018), with a robust-max likelihood and variational inference."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from pyro_gsnn.core.options.baselines import GGPOptions
from pyro_gsnn.errors import InputError
from pyro_gsnn.estimators.baselines.graph_kernel import POWERS, Neighbourhoods, cubic
from pyro_gsnn.estimators.classifier import Classifier
from pyro_gsnn.evaluation.prediction import Prediction
from pyro_gsnn.features.scaling import FeatureScaler
from pyro_gsnn.graph import Graph
from pyro_gsnn.graph.normalise import unit_sum_rows, with_self_loops
from pyro_gsnn.nn.state import under_prefix
from pyro_gsnn.training.loop import EpochCallback, History, Record, train
from pyro_gsnn.training.optimiser import adam

LABEL_NOISE = 1e-3  # the robust-max likelihood's epsilon, as published
_START_OFFSET = 5.0  # the kernel's offset is learned from here
_JITTERS = (1e-7, 1e-5, 1e-3)  # tried in turn, so that the least one that allows a Cholesky factor is added
_CONVERGENCE_WINDOW = 10  # steps; one flat step alone doesn't show convergence
_NODES_A_BLOCK = 2048  # bounds the memory of a prediction
_POINTS, _WEIGHTS = np.polynomial.hermite.hermgauss(20)


def chance_of_largest(mean: Tensor, variance: Tensor, classes: Tensor) -> Tensor:
    """For independent normals (classes, nodes), the chance that each node's given class is the largest."""
    points, weights = mean.new_tensor(_POINTS * math.sqrt(2)), mean.new_tensor(_WEIGHTS / math.sqrt(math.pi))
    deviation, chosen = variance.sqrt(), classes[None]
    values = mean.gather(0, chosen).T + deviation.gather(0, chosen).T * points
    below = torch.special.ndtr((values - mean[..., None]) / deviation[..., None]) * (1 - 2e-6) + 1e-6
    is_chosen = torch.arange(len(mean), device=mean.device)[:, None, None] == classes[:, None]
    return below.masked_fill(is_chosen, 1).prod(0) @ weights


class VariationalProcess(nn.Module):
    """For each class a full-covariance normal over the whitened latent values of the inducing nodes."""

    def __init__(self, inducing: int, classes: int) -> None:
        super().__init__()
        self.log_offset = nn.Parameter(torch.tensor(math.log(_START_OFFSET)))
        self.mean = nn.Parameter(torch.zeros(classes, inducing))
        # The transposed Cholesky factors: their entries above the diagonal, and the diagonal's logarithm.
        self.upper = nn.Parameter(torch.zeros(classes, inducing, inducing))
        self.log_diagonal = nn.Parameter(torch.zeros(classes, inducing))
        self._above: Tensor
        self.register_buffer("_above", torch.ones(inducing, inducing).triu(1), persistent=False)

    @property
    def offset(self) -> Tensor:
        return self.log_offset.double().exp()

    def factors(self) -> Tensor:
        return (self.upper * self._above).diagonal_scatter(self.log_diagonal.exp(), 0, 1, 2)

    def kl(self, factors: Tensor) -> Tensor:
        squares = self.mean.square().sum() + factors.square().sum()
        return (squares - self.mean.numel()) / 2 - self.log_diagonal.sum()

    def marginals(self, factors: Tensor, root: Tensor, cross: Tensor, own: Tensor) -> tuple[Tensor, Tensor]:
        """Means and variances (classes, nodes), from the covariances of the inducing nodes (as a Cholesky
        root), between them and the nodes, and of each node. Those are ill-conditioned, and need float64."""
        whitened = torch.linalg.solve_triangular(root, cross, upper=False)
        unexplained = (own - whitened.square().sum(0)).clamp_min(1e-10).float()
        whitened = whitened.float()
        return self.mean @ whitened, unexplained + (factors @ whitened).square().sum(1)


def _cholesky(covariance: Tensor) -> Tensor:
    for jitter in _JITTERS:
        root, failed = torch.linalg.cholesky_ex(covariance + torch.diag(jitter * covariance.diagonal()))
        if not failed:
            return root
    raise InputError("The kernel matrix has no Cholesky factor. Lower --lr or pass --normalise-features.")


def _choose_inducing(nodes: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Up to ``count`` of the nodes at random, taking from the classes in turn."""
    order = torch.randperm(len(nodes)).numpy()
    turn = np.empty(len(nodes), np.int64)
    for label in np.unique(labels):
        members = order[labels[order] == label]
        turn[members] = np.arange(len(members))
    return np.sort(nodes[np.argsort(turn, kind="stable")[:count]])


class GGP(Classifier[GGPOptions]):
    """A Gaussian process on the features for each class, averaged over neighbourhoods.

    It is fitted by its bound alone, and reads no validation label.
    """

    name = "ggp"
    options_type = GGPOptions

    def _neighbourhoods(self, graph: Graph) -> Neighbourhoods:
        means = unit_sum_rows(with_self_loops(graph.adjacency).astype(np.float64))
        return Neighbourhoods(means, self._scaler.transform(graph.features))

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.device_)

    def _fit(self, graph: Graph, on_epoch: EpochCallback | None) -> History:
        options, nodes = self.options, graph.split.train  # type: ignore[union-attr]
        self._scaler = FeatureScaler.for_kernel(graph.features, options.normalise_features)
        chosen = _choose_inducing(nodes, graph.labels[nodes], options.inducing)
        everything = self._neighbourhoods(graph)
        labelled, self._inducing = everything.of(nodes), everything.of(chosen)
        own, labels = self._tensor(labelled.own_moments()), self._tensor(graph.labels[nodes])
        cross = self._tensor(np.stack([labelled.cross(self._inducing, power).T for power in POWERS]))
        self._moments = cross[:, :, self._tensor(np.searchsorted(nodes, chosen))]
        self.process_ = process = VariationalProcess(len(chosen), graph.num_classes).to(self.device_)
        # The covariances have many more entries than the means, and each should move less.
        slow = {"params": [process.upper], "lr": options.lr / 10}
        optimiser = adam(
            [{"params": [process.log_offset, process.mean, process.log_diagonal]}, slow], options.lr
        )
        right, wrong = math.log(1 - LABEL_NOISE), math.log(LABEL_NOISE / (graph.num_classes - 1))

        def step(_: int) -> Record:
            optimiser.zero_grad()
            offset, factors = process.offset, process.factors()
            root = _cholesky(cubic(self._moments, offset))
            marginals = process.marginals(factors, root, cubic(cross, offset), cubic(own, offset))
            chance, kl = chance_of_largest(*marginals, labels), process.kl(factors)
            loss = (kl - (wrong + chance * (right - wrong)).sum()) / len(nodes)
            loss.backward()
            optimiser.step()
            return {"loss": loss.item(), "kl": kl.item()}

        def converged(records: list[Record]) -> bool:
            recent = [record["loss"] for record in records[-_CONVERGENCE_WINDOW:]]
            settled = max(recent) - min(recent) < options.tolerance * recent[-1]
            return len(recent) == _CONVERGENCE_WINDOW and settled

        history = train(process, step, None, epochs=options.epochs, should_stop=converged, on_epoch=on_epoch)
        self.summary_["kernel_offset"] = process.offset.item()
        return history

    def _predict(self, graph: Graph) -> Prediction:
        process, everything = self.process_, self._neighbourhoods(graph)
        offset, factors, classes = process.offset, process.factors(), len(self.classes_)
        root, shift = _cholesky(cubic(self._moments, offset)), offset.item()
        cross = self._tensor(everything.cross(self._inducing, lambda dots: POWERS[2](dots + shift)))
        own = cubic(self._tensor(everything.own_moments()), offset)
        blocks = []
        for cross_block, own_block in zip(
            cross.split(_NODES_A_BLOCK), own.split(_NODES_A_BLOCK), strict=True
        ):
            marginals = process.marginals(factors, root, cross_block.T, own_block)
            each_class = torch.arange(classes, device=self.device_)[:, None].expand(-1, len(own_block))
            blocks.append(torch.stack([chance_of_largest(*marginals, which) for which in each_class], 1))
        # Quadrature leaves the chances a little short of, or past, a sum of 1.
        chances = nn.functional.normalize(torch.cat(blocks), p=1)
        wrong = LABEL_NOISE / (classes - 1)
        return Prediction.point(wrong + chances * (1 - LABEL_NOISE - wrong))

    def _state(self) -> dict[str, Tensor]:
        inducing = {f"inducing.{name}": part for name, part in self._inducing.state().items()}
        fitted = self.process_.state_dict(prefix="process.") | self._scaler.state()
        return fitted | inducing | {"moments": self._moments}

    def _restore(self, state: dict[str, Tensor]) -> None:
        self._scaler, self._moments = FeatureScaler.from_state(state), state["moments"]
        self._inducing = Neighbourhoods.from_state(under_prefix(state, "inducing."))
        self.process_ = VariationalProcess(self._moments.shape[1], len(self.classes_)).to(self.device_)
        self.process_.load_state_dict(under_prefix(state, "process."))
