"""What an explanation holds."""

from dataclasses import dataclass
from typing import Any, Literal

from pyro_gsnn.evaluation.measures import in_units

ReasonKind = Literal["column", "word", "neighbour", "relation", "nearby_column", "nearby_word", "history"]


@dataclass(frozen=True)
class Reason:
    """One input of the model, and how far it moved the prediction.

    Attributes:
        kind: a "column" or "word" of the node itself, or of the nodes nearby; a "neighbour"; a "relation";
            or with times a topic of its "history".
        name: the user's own column name, word, node id or relation; or "count", "recency" or "age" of rows.
        effect: the prediction with this input, less the prediction without it.
        value: what a column holds ("high", "low" or a category), "absent" for a word that the node lacks,
            a neighbour's given label, or the history in words.
        source: the column that a word stands in, the kind of a neighbour or of the nodes nearby, or the
            rows of a history.
        via: the node through which a neighbour is reached, if it isn't linked directly.
    """

    kind: ReasonKind
    name: str
    effect: float = 0.0
    value: str | None = None
    source: str | None = None
    via: str | None = None

    def __str__(self) -> str:
        if self.kind == "neighbour":
            parts = [f"{self.source or 'neighbour'} {self.name}", self.value and f"labelled {self.value}"]
            return ", ".join(filter(None, [*parts, self.via and f"through {self.via}"]))
        if self.kind == "history":
            return str(self.value)
        if self.kind == "relation":
            return f"links of {self.name}"
        text = f'word "{self.name}"' if self.kind.endswith("word") else f"column {self.name}"
        text += f" in {self.source}" if self.source else ""
        text += f" is {self.value}" if self.value else ""
        return text + " among the nodes nearby" * self.kind.startswith("nearby")


@dataclass(frozen=True)
class Explanation:
    """A node's prediction and its reasons, the strongest first.

    Attributes:
        label: the predicted class, several joined by "|", or a number.
        confidence: the probability of ``about``; None for a number.
        about: the class, or the classes, whose probability the effects are on. None for a number, where
            they are in its units.
        time: the example's, in ISO 8601; None without times.
    """

    node: str
    label: str | float
    confidence: float | None
    about: str | None
    reasons: list[Reason]
    time: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """As JSON data. A reason leaves out the fields that it doesn't have."""
        reasons = [{k: v for k, v in vars(reason).items() if v is not None} for reason in self.reasons]
        fields = {name: value for name, value in vars(self).items() if name != "time" or value}
        return fields | {"reasons": reasons}

    def shown(self, effect: float) -> str:
        """An effect in percentage points, or in the number's units."""
        size = in_units(abs(effect)) if self.confidence is None else f"{100 * abs(effect):.3g}"
        return f"{'-' if effect < 0 else '+'}{size}"

    @property
    def caption(self) -> str:
        if self.confidence is None:
            return "How far each input alone moves the predicted value:"
        return f"How far each input alone moves the {self.confidence:.1%} for {self.about}, in points:"

    def __str__(self) -> str:
        label = self.label if isinstance(self.label, str) else in_units(self.label)
        lines = [f"  {self.shown(reason.effect):>9}  {reason}" for reason in self.reasons]
        body = [self.caption, *lines] if lines else ["No single input moves this prediction."]
        subject = f"{self.node} at {self.time}" if self.time else self.node
        return "\n".join([f"{subject}: {label or 'no class'}", *body])
