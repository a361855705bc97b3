"""Infers what a column refers to, from its name and from where its values are found."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pyro_gsnn.data.database import inference_names as names
from pyro_gsnn.data.database.inference_keys import is_unique, may_be_key
from pyro_gsnn.data.database.key_values import matching_rows
from pyro_gsnn.data.database.schema import Columns, Reference
from pyro_gsnn.data.database.statements import Frames
from pyro_gsnn.graph.database import NO_ROW

_FOUND_IF_NAMED = 0.5  # an extract may lack many parents, but a link that mostly fails is a wrong one
_FOUND_IF_UNNAMED = 0.95  # without a name to go by, only a few deleted parents are excused
_MANY_VALUES = 20  # fewer whole numbers fit some table's key by chance
_FEWEST_TEXTS = 3  # one or two words, such as "yes" and "no", are found in a key by chance
_NEAR_THE_END = 0.9  # new rows have few references, so real links may stop short of a table's last ids
_BY_CHANCE = 0.05  # the usual level of significance
_SCATTERED = 0.8  # the ids of a table that is not here would fill their own range more densely than this


@dataclass(frozen=True)
class Candidate:
    """Unique columns that a link may refer to.

    Attributes:
        distinct: the number of the link's distinct values.
        found: the share of those that the parent has.
        reach: for whole numbers, the share of the parent's ids up to the largest one found; else 1.
    """

    reference: Reference
    distinct: int
    found: float
    reach: float

    @property
    def table(self) -> str:
        return self.reference.table

    @property
    def spans_parent(self) -> bool:
        """Ids 1 to 140 are all in a table of 900 rows, but references to it would not stop at 140."""
        return self.reach >= _NEAR_THE_END or self.reach**self.distinct >= _BY_CHANCE


@dataclass(frozen=True)
class Finding:
    """What a column may refer to, and why.

    Attributes:
        candidates: one, or several between which only the user can choose.
        is_sure: whether the evidence suffices for a link, or with several candidates for a question.
    """

    candidates: list[Candidate]
    reason: str
    is_sure: bool = True


def measure(values: pd.DataFrame, reference: Reference, frames: Frames) -> Candidate:
    """How well the distinct, filled rows ``values`` fit the columns of ``reference``."""
    parent = frames[reference.table]
    rows = matching_rows(values, list(values.columns), parent, reference.columns)
    rows, ids, reach = rows[rows != NO_ROW], parent[reference.columns[0]], 1.0
    if len(rows) and len(reference.columns) == 1 and ids.dtype.kind == "i":
        reach = float((ids <= ids.iloc[rows].max()).mean())
    return Candidate(reference, len(values), len(rows) / len(values), reach)


class LinkFinder:
    """Looks for the parents of columns, among tables with the given single or composite ``keys``."""

    def __init__(self, frames: Frames, keys: Mapping[str, Columns]) -> None:
        self.frames = frames
        self.keys = keys

    def find(self, table: str, column: str) -> Finding | None:
        """What one column refers to; None if nothing suggests a link."""
        if not may_be_key(self.frames[table][column]):
            return None
        values = self.frames[table][[column]].dropna().drop_duplicates()
        if values.empty:
            return None
        if by_name := self._by_name(table, column, values):
            return by_name
        return None if self.keys[table] == (column,) else self._by_values(table, column, values)

    def find_composite(self, table: str) -> Iterator[tuple[Columns, Candidate]]:
        """The table's columns that have the names and the values of another table's composite key."""
        frame = self.frames[table]
        for parent, key in self.keys.items():
            columns = tuple(own for part in key for own in frame if names.same_name(own, part))
            if parent == table or len(key) < 2 or len(columns) != len(key):
                continue
            values = frame[list(columns)].dropna().drop_duplicates()
            if len(values) and self._may_be_child(table, columns, parent):
                candidate = measure(values, Reference(parent, key), self.frames)
                if candidate.found >= _FOUND_IF_UNNAMED:
                    yield columns, candidate

    def _may_be_child(self, table: str, columns: Columns, parent: str) -> bool:
        """Of two tables with the same key, the smaller refers to the larger, and not each to the other."""
        if self.keys[table] != columns:
            return True
        return (len(self.frames[table]), parent) < (len(self.frames[parent]), table)

    def _targets(self, column: str, parent: str) -> list[str]:
        """The parent's key, and its unique columns that this one is named after, as in ``country_code``."""
        frame, key = self.frames[parent], self.keys[parent]
        ours = names.words(column)
        alike = [
            other
            for other in frame
            if ours[-len(names.words(other)) :] == names.words(other) or names.names_table(other, parent)
        ]
        unique = [other for other in alike if may_be_key(frame[other]) and is_unique(frame, (other,))]
        return list(dict.fromkeys([*(key if len(key) == 1 else ()), *unique]))

    def _best_target(self, values: pd.DataFrame, parent: str) -> Candidate | None:
        targets = self._targets(values.columns[0], parent)
        measured = (measure(values, Reference(parent, (target,)), self.frames) for target in targets)
        return max(measured, key=lambda candidate: candidate.found, default=None)

    def _shares_key_name(self, table: str, column: str, parent: str) -> bool:
        """``sku`` names a key, but ``id``, ``code`` and ``name`` are in many tables."""
        key = self.keys[parent]
        is_generic = not names.subject(column) and names.words(column) not in (("sku",), ("isbn",))
        if len(key) != 1 or is_generic or names.words(column) == ("name",):
            return False
        is_own = names.names_table(column, table)
        return names.same_name(column, key[0]) and not is_own and self._may_be_child(table, (column,), parent)

    def _is_named_after(self, table: str, column: str, parent: str) -> bool:
        """As ``customer_id`` or ``customer_email``. The numbers in ``items`` or ``num_item`` are counts."""
        thing, ours = names.table_words(parent), names.words(column)
        if any(ours == thing + names.words(other) for other in self._targets(column, parent)):
            return True
        is_count = self.frames[table][column].dtype.kind == "i" and column.lower().endswith("s")
        is_count |= ours[0] in ("num", "number", "no", "nr") if ours else False
        return names.names_table(column, parent) and not is_count

    def _by_name(self, table: str, column: str, values: pd.DataFrame) -> Finding | None:
        others = [parent for parent in self.frames if parent != table]
        is_key = self.keys[table] == (column,)
        is_own = is_key or names.names_table(column, table)
        hinted = [] if is_own else [each for each in self.frames if names.hints_at_table(column, each)]
        tiers = {
            "it is named after that table": [p for p in others if self._is_named_after(table, column, p)],
            "it has the name of that key": [p for p in others if self._shares_key_name(table, column, p)],
            "its name points to that table": hinted,
        }
        unfit: list[Candidate] = []
        for reason, parents in tiers.items():
            candidates = [each for parent in parents if (each := self._best_target(values, parent))]
            if fitting := [each for each in candidates if each.found >= _FOUND_IF_NAMED]:
                complete = [each for each in fitting if each.found >= _FOUND_IF_UNNAMED]
                return Finding(complete or fitting, reason)
            unfit += candidates
        if unfit and names.is_serial(column) and not is_key:
            return Finding(unfit[:1], "its name points to that table", is_sure=False)
        return None

    def _by_values(self, table: str, column: str, values: pd.DataFrame) -> Finding | None:
        subject = {*names.subject(column)}
        is_text = values[column].dtype.kind != "i"
        # Without "id" a role is only a word: ``home_goals`` is a number, though ``reports_to`` is not.
        roles = names.ROLES
        is_role = bool(subject & roles) and (names.is_id(column) or subject <= roles or "by" in subject)
        is_other_id = names.is_id(column) and bool(subject) and not subject & names.CODES
        if not (is_text or is_role or is_other_id) or names.names_table(column, table):
            return None
        candidates = [
            measure(values, Reference(parent, key), self.frames)
            for parent, key in self.keys.items()
            if len(key) == 1 and self.frames[parent][key[0]].dtype == values[column].dtype
        ]
        fitting = [each for each in candidates if each.found >= _FOUND_IF_UNNAMED]
        fitting = [each for each in fitting if each.table != table or not self._repeats_key(table, column)]
        if is_role and (by_role := _by_role(table, subject, fitting)):
            return by_role
        if is_text:
            is_enough = fitting and (is_role or len(values) >= _FEWEST_TEXTS)
            return Finding(fitting, "such text is in no key by chance") if is_enough else None
        # A few numbers under ``source`` are codes, unless the name says that they are ids.
        is_role = is_role and (names.is_id(column) or len(values) >= _MANY_VALUES)
        return _by_range(values[column].to_numpy(np.int64), fitting, is_role)

    def _repeats_key(self, table: str, column: str) -> bool:
        """Whether the column is a copy of its table's key, which would link each row to itself."""
        frame = self.frames[table]
        return bool((frame[column] == frame[self.keys[table][0]]).all())


def _by_role(table: str, subject: set[str], fitting: list[Candidate]) -> Finding | None:
    own = [each for each in fitting if each.table == table]
    people = [each for each in fitting if names.PEOPLE & {*names.table_words(each.table)[-1:]}]
    if own and (subject <= names.TREE_ROLES | {"to", "in"} and subject & names.TREE_ROLES):
        return Finding(own, "its name points to a row of its own table")
    if own and subject & names.PEER_ROLES and own[0] in people:
        return Finding(own, "its name points to a row of its own table")
    if people and subject & names.PERSON_ROLES:
        return Finding(
            [each for each in people if each.spans_parent] or people, "its name points to a person"
        )
    return None


def _by_range(values: np.ndarray, fitting: list[Candidate], is_role: bool) -> Finding | None:
    """Most tables count from 1, so whole numbers must also reach to about the parent's last id."""
    spanning = [each for each in fitting if each.spans_parent]
    if not spanning:
        return (
            Finding(fitting, "its name is a role", is_sure=len(fitting) > 1) if is_role and fitting else None
        )
    is_many = len(values) >= _MANY_VALUES
    is_scattered = len(values) < _SCATTERED * (float(values.max()) - float(values.min()) + 1)
    is_sure = is_role or (is_many and (is_scattered or len(spanning) > 1))
    return Finding(spanning, "they span that table's ids", is_sure)
