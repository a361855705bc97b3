"""What a feature is: a path from the node, a value of the rows at its end, a window and a reduction."""

from typing import Any, Literal, NamedTuple, Self

LABELS = "(labels)"
"""The earlier labels are read as a table of this name, whose rows refer to their nodes."""
HOUR = 3_600_000_000
"""Times and spans are whole microseconds."""
DAY = 24 * HOUR


class Step(NamedTuple):
    """A move along the foreign key ``child.link``, which refers to ``parent``.

    Attributes:
        way: up to the "parent", down to all "children", or down to the ``latest`` few of them.
        is_one_of_several: whether the child has other links to the same parent, so that names must say which.
    """

    way: Literal["parent", "children", "latest"]
    child: str
    link: str
    parent: str
    is_one_of_several: bool = False
    latest: int = 0

    @property
    def end(self) -> str:
        """The table that it leads to."""
        return self.parent if self.way == "parent" else self.child


class Path(NamedTuple):
    """From an example's node to the rows that a feature reads.

    Attributes:
        start: the table of the nodes.
        lookups: steps to a parent or to the latest children. They end at a few rows, the anchors.
        joins: steps to all children, and then to parents. The rows that they reach from an anchor are
            reduced to one number. The feature is the mean of these numbers over the anchors.
    """

    start: str
    lookups: tuple[Step, ...] = ()
    joins: tuple[Step, ...] = ()

    @property
    def steps(self) -> tuple[Step, ...]:
        return self.lookups + self.joins

    @property
    def end(self) -> str:
        """The table whose rows it reads."""
        return self.steps[-1].end if self.steps else self.start


class Value(NamedTuple):
    """A number that is read from one column of a row.

    Attributes:
        reading: a "number" as it is; whether it "equals" the number, or is the "category", in ``detail``;
            whether it is "missing"; the age of a "date"; a text's "length", or whether it has the "word"
            in ``detail``; whether the row's "id" is ``detail``. A "calendar" part is of the example's time.
        bound: a power of two. Sums clip each number to this size, and keep 36 binary digits below it.
    """

    column: str
    reading: Literal["number", "equals", "category", "missing", "date", "length", "word", "id", "calendar"]
    detail: str = ""
    bound: float = 1.0

    @property
    def is_flag(self) -> bool:
        """Whether it is 0 or 1."""
        return self.reading in ("equals", "category", "missing", "word", "id")


class Window(NamedTuple):
    """Which of the rows known at t count. By default all do.

    Attributes:
        span: those in (t - lag - span, t - lag].
        rows: the last so many, and any that share a time with the earliest of them.
        fades: the weights fall off gradually around that size.
    """

    span: int = 0
    rows: int = 0
    fades: bool = False
    lag: int = 0


Reduction = Literal["count", "sum", "mean", "age", "trend"]


class FeatureSpec(NamedTuple):
    """One column of the features.

    Attributes:
        value: None for a feature of the rows themselves, such as their count.
        reduction: the "count" of the rows; the "sum" or "mean" of the value; the "age" in days of the
            window's earliest row, or of the last row where a flag is set; the "trend", which sets the count
            against the rate over a longer span, and a mean against that of all known rows.
    """

    path: Path
    value: Value | None
    reduction: Reduction
    window: Window = Window()

    @property
    def is_own(self) -> bool:
        """Whether it reads only the node's own row and the example's time."""
        return not self.path.steps

    @property
    def reads_labels(self) -> bool:
        return self.path.end == LABELS

    @classmethod
    def from_json(cls, data: list[Any]) -> Self:
        """From the nested lists that ``json`` makes of it."""
        (start, lookups, joins), value, reduction, window = data
        path = Path(start, tuple(Step(*step) for step in lookups), tuple(Step(*step) for step in joins))
        return cls(path, value and Value(*value), reduction, Window(*window))
