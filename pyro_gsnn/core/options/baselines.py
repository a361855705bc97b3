"""The baselines' options. docs/baselines.md lists where a default differs from its authors' release."""

from dataclasses import dataclass
from typing import Any

from pyro_gsnn.core.options.base import ModelOptions, directed_option, option


def _default(owner: type[ModelOptions], name: str, default: Any) -> Any:
    """An inherited option with another default."""
    inherited = owner.__dataclass_fields__[name]
    return option(default, **inherited.metadata)


@dataclass(frozen=True, kw_only=True)
class FeatureModelOptions(ModelOptions):
    """What every baseline that reads features takes."""

    lr: float = option(0.01, "Adam's learning rate.", above=0)
    normalise_features: bool | None = option(
        None,
        "Normalise each row of the features, or use them as given. "
        "Unset, word-like features are normalised by row and others are scaled by column.",
    )


@dataclass(frozen=True, kw_only=True)
class NetworkOptions(FeatureModelOptions):
    """What every neural baseline takes."""

    hidden: int = option(16, "Width of the hidden layers.", low=1, high=8192)
    dropout: float = option(0.5, "Dropout rate.", low=0, below=1)
    weight_decay: float = option(5e-4, "Coupled weight decay.", low=0)


@dataclass(frozen=True, kw_only=True)
class ValidatedOptions(NetworkOptions):
    """For networks whose epoch is chosen on validation labels."""

    patience: int = option(
        100, "Stop after this many epochs without a better validation score; 0 never.", low=0
    )
    checkpoint: str = option(
        "accuracy",
        "Keep the epoch with the best validation accuracy or nll, the last to set a record in either, "
        "or the last of all.",
        choices=("accuracy", "nll", "either", "last"),
    )


@dataclass(frozen=True, kw_only=True)
class MLPOptions(ValidatedOptions):
    hidden: int = _default(NetworkOptions, "hidden", 64)


@dataclass(frozen=True, kw_only=True)
class GCNOptions(ValidatedOptions):
    checkpoint: str = _default(ValidatedOptions, "checkpoint", "nll")
    input_dropout: float | None = option(None, "Dropout on the features; as --dropout.", low=0, below=1)
    bias: bool = option(False, "Give both layers a bias.")
    decay_all: bool = option(False, "Decay every parameter, not only the first layer's weights.")


@dataclass(frozen=True, kw_only=True)
class GATOptions(ValidatedOptions):
    epochs: int = _default(ModelOptions, "epochs", 300)
    hidden: int = _default(NetworkOptions, "hidden", 8)
    dropout: float = _default(NetworkOptions, "dropout", 0.6)
    heads: int = option(8, "Attention heads.", low=1, high=64)
    output_heads: int = option(1, "Attention heads of the output layer, averaged.", low=1, high=64)


@dataclass(frozen=True, kw_only=True)
class GraphSAGEOptions(ValidatedOptions):
    epochs: int = _default(ModelOptions, "epochs", 100)
    lr: float = _default(FeatureModelOptions, "lr", 0.002)
    hidden: int = _default(NetworkOptions, "hidden", 128)
    patience: int = _default(ValidatedOptions, "patience", 50)
    first_fanout: int = option(25, "Neighbours drawn for each node in the first layer.", low=1, high=1000)
    second_fanout: int = option(10, "Neighbours drawn for each node in the second layer.", low=1, high=1000)


@dataclass(frozen=True, kw_only=True)
class BGCNOptions(NetworkOptions):
    epochs: int = _default(ModelOptions, "epochs", 300)
    cross_probability: float = option(1e-4, "Chance of an edge between two communities.", above=0, below=1)


@dataclass(frozen=True, kw_only=True)
class G3NNOptions(ValidatedOptions):
    epochs: int = _default(ModelOptions, "epochs", 300)
    hidden: int = _default(NetworkOptions, "hidden", 64)
    patience: int = _default(ValidatedOptions, "patience", 50)
    checkpoint: str = _default(ValidatedOptions, "checkpoint", "nll")
    edge_model: str = option("lsm", "Latent space or stochastic block model.", choices=("lsm", "sbm"))
    backbone: str = option("gcn", "The network of the posterior.", choices=("gcn", "gat"))
    heads: int = option(8, "Attention heads; they share the hidden width.", low=1, high=64)
    objective: str = option(
        "balanced", "Mean terms as released, or the true bound.", choices=("balanced", "elbo")
    )
    supervised_weight: float = option(1.0, "Weight of the posterior's supervised term (eta).", above=0)
    within_probability: float = option(0.9, "The sbm's chance of an edge in a class.", above=0, below=1)
    cross_probability: float = option(0.1, "The sbm's chance of an edge across classes.", above=0, below=1)


@dataclass(frozen=True, kw_only=True)
class GGPOptions(FeatureModelOptions):
    epochs: int = _default(ModelOptions, "epochs", 300)
    lr: float = _default(FeatureModelOptions, "lr", 0.05)
    inducing: int = option(256, "Most inducing variables.", low=2, high=4096)
    tolerance: float = option(
        1e-3, "Stop when ten steps improve the bound by less than this share; 0 never.", low=0
    )


@dataclass(frozen=True, kw_only=True)
class RGCNOptions(ValidatedOptions):
    checkpoint: str = _default(ValidatedOptions, "checkpoint", "nll")
    dropout: float = _default(NetworkOptions, "dropout", 0.6)
    gamma: float = option(1.0, "How sharply a unit's variance lowers its attention.", low=0)
    kl_weight: float = option(5e-4, "Weight of the first layer's KL term.", low=0)


@dataclass(frozen=True, kw_only=True)
class LabelPropagationOptions(ModelOptions):
    epochs: int = _default(ModelOptions, "epochs", 50)
    spread: float = option(0.9, "Share of a node's score that its neighbours give.", above=0, below=1)


@dataclass(frozen=True, kw_only=True)
class TreesOptions(ModelOptions):
    epochs: int = _default(ModelOptions, "epochs", 1)
    directed: str = directed_option()
    rank: int = option(128, "Principal components of wide features that are kept.", low=1, high=8192)

    def without_effect(self, validated: bool) -> list[str]:
        return ["--epochs has no effect on trees, which grow in one go."] if self.epochs > 1 else []
