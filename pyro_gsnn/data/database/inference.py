"""Fills in what neither the database nor the user states. Each guess has a note, each doubt a question."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from pyro_gsnn.data.database import inference_names as names
from pyro_gsnn.data.database.checks import title
from pyro_gsnn.data.database.inference_keys import is_unique, leading_key, named_keys
from pyro_gsnn.data.database.inference_links import Candidate, Finding, LinkFinder
from pyro_gsnn.data.database.schema import Columns, Reference, Statement, TableSchema
from pyro_gsnn.data.database.schema_file import schema_as_json
from pyro_gsnn.data.database.statements import Frames
from pyro_gsnn.errors import InputError

Links = dict[Columns, Reference]


@dataclass
class Remarks:
    """Sentences on one table. ``questions`` stop the reading; ``concerning`` are other tables in them."""

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    questions: list[str] = field(default_factory=list)
    concerning: set[str] = field(default_factory=set)


def _table_schema(key: Columns, links: Links, keys: Mapping[str, Columns]) -> TableSchema:
    """A link to its parent's key gets its columns in that key's order, and names no others."""
    parents, referred = {}, {}
    for columns, reference in links.items():
        parent_key = keys[reference.table]
        if sorted(reference.columns) == sorted(parent_key) and len(columns) == len(parent_key):
            columns = tuple(columns[reference.columns.index(part)] for part in parent_key)
        elif reference.columns:
            referred[columns] = reference.columns
        parents[columns] = reference.table
    return TableSchema(key, None, dict(sorted(parents.items())), referred)


def _evidence(candidate: Candidate) -> str:
    share = "all" if candidate.found == 1 else f"{candidate.found:.0%} of"
    target = title(candidate.table, candidate.reference.columns)
    return f"{share} its {candidate.distinct:,} distinct values are in {target}"


class KeyInference:
    """The keys and links of all tables: ``schema`` has them, without times, and ``remarks`` the sentences.

    Args:
        stated: what is known of each table; its open parts are inferred.
        declaring: the tables whose links the database declares. A link that they seem to lack is only noted.
        label_kind: the table to label, which needs a key even if nothing refers to it.
    """

    def __init__(
        self, frames: Frames, stated: Mapping[str, Statement], declaring: set[str], label_kind: str | None
    ) -> None:
        self.frames, self.stated, self.declaring = frames, stated, declaring
        self.remarks = {table: Remarks() for table in frames}
        self.keys = {table: self._named_key(table) for table in frames}
        # These are unique, perhaps by chance, so they become keys only where one is needed.
        self.possible = {
            table: leading_key(frames[table])
            for table in frames
            if stated[table].key is None and not self.keys[table]
        }
        usable = {table: key for table, key in self.possible.items() if not self._are_links(table, key)}
        self.finder = LinkFinder(frames, self.keys | usable)
        self.doubts: dict[str, dict[Columns, Finding]] = {table: {} for table in frames}
        links = {table: self._links(table) for table in frames}
        references = [reference for each in links.values() for reference in each.values()]
        for table, key in self.possible.items():
            referred = {reference.columns for reference in references if reference.table == table}
            if key and (table == label_kind or referred & {key, ()}):
                self._take_key(table, key, "it leads the table")
            elif not referred:
                self._ask_about_repeats(table, links, is_needed=table == label_kind)
        self.schema = {table: _table_schema(self.keys[table], links[table], self.keys) for table in frames}
        for table in frames:
            self._remark_on_doubts(table)

    def _take_key(self, table: str, key: Columns, reason: str) -> None:
        self.keys[table] = key
        self.remarks[table].notes.insert(0, self._key_note(table, key, reason))

    def _key_note(self, table: str, key: Columns, reason: str) -> str:
        rows = len(self.frames[table])
        return f"Inferred the key {title(table, key)}: {reason}, and differs in all {rows:,} rows."

    def _named_key(self, table: str) -> Columns:
        if (key := self.stated[table].key) is not None:
            return key
        frame = self.frames[table]
        for column in named_keys(table, frame, self.frames):
            if is_unique(frame, (column,)):
                self.remarks[table].notes.append(self._key_note(table, (column,), "it is named as one"))
                return (column,)
            if names.is_id(column):
                break  # a lesser column must not stand in for a key that has repeats
        return ()

    def _are_links(self, table: str, columns: Columns) -> bool:
        """Whether each column is named after another table or a role, as in a many-to-many table."""
        others = [other for other in self.frames if other != table]
        return all(
            names.ROLES & {*names.subject(column)} or any(names.names_table(column, each) for each in others)
            for column in columns
        )

    def _links(self, table: str) -> Links:
        stated = self.stated[table].links
        if stated is not None and table not in self.declaring:
            return dict(stated)
        links, notes = dict(stated or {}), self.remarks[table].notes
        for columns, candidate in self.finder.find_composite(table) if stated is None else ():
            links[columns] = candidate.reference
            notes.append(
                f"Inferred the link {title(table, columns)} to {candidate.table}: "
                f"the columns have the names of that key, and {_evidence(candidate)}."
            )
        covered = {column for columns in stated or () for column in columns}
        for column in self.frames[table]:
            finding = None if column in covered else self.finder.find(table, column)
            if finding is None:
                continue
            best = finding.candidates[0]
            if finding.is_sure and len(finding.candidates) == 1 and stated is None:
                links[column,] = best.reference
                notes.append(
                    f"Inferred the link {table}.{column} to {best.table}: "
                    f"{_evidence(best)}, and {finding.reason}."
                )
            elif not any(column in columns for columns in links):
                # Where a database declares its links, one that it doesn't declare is unlikely.
                self.doubts[table][column,] = replace(finding, is_sure=finding.is_sure and not self.declaring)
        return links

    def _ask_about_repeats(self, table: str, links: Mapping[str, Links], is_needed: bool) -> None:
        """A table that others are named after must have a key, so one that isn't unique is a question."""
        frame = self.frames[table]
        column = next(filter(names.is_serial, named_keys(table, frame, self.frames)), None)
        asking = {
            other
            for other in self.frames
            if other != table and self.stated[other].links is None
            for each in self.frames[other]
            if names.is_serial(each) and names.names_table(each, table) and (each,) not in links[other]
        }
        if column and (asking or is_needed):
            values = frame[column]
            repeats = values[values.duplicated()].dropna()
            fault = f"{str(repeats.iloc[0])!r} is in several rows" if len(repeats) else "some rows lack it"
            example = json.dumps({table: {"key": ["COLUMN", "COLUMN"]}}, ensure_ascii=False)
            self.remarks[table].concerning |= asking
            self.remarks[table].questions.append(
                f"What is the key of {table!r}? {column!r} is named as one, but {fault}. "
                f"Correct the rows, or give --schema a file with {example}."
            )

    def _remark_on_doubts(self, table: str) -> None:
        remarks, doubts = self.remarks[table], self.doubts[table]
        for columns, finding in doubts.items():
            # An entry replaces all of a table's links, so it repeats those that are settled.
            asked = {each: doubts[each] for each in doubts if doubts[each].is_sure or each == columns}
            choices = {each: " or ".join(c.table for c in asked[each].candidates) for each in asked}
            entry = replace(self.schema[table], links={**self.schema[table].links, **choices})
            example = json.dumps(
                {table: {"links": schema_as_json({table: entry})[table]["links"]}}, ensure_ascii=False
            )
            evidence = "; ".join(map(_evidence, finding.candidates))
            if finding.is_sure:
                remarks.concerning |= {candidate.table for candidate in finding.candidates}
                remarks.questions.append(
                    f"Which table does {title(table, columns)} refer to? It fits several: {evidence}. "
                    f"Give --schema a file with {example}, keeping one table, or no such link."
                )
            else:
                remarks.warnings.append(
                    f"Is {title(table, columns)} a link? It was not taken for one: {evidence}, which doesn't "
                    f"settle it. If it is, give --schema a file with {example}."
                )


def linked_tables(schema: Mapping[str, TableSchema], table: str) -> set[str]:
    """The tables that some chain of links joins to ``table``, with itself."""
    import networkx as nx  # here, since every recorded fit imports this module

    graph = nx.Graph({name: list(roles.links.values()) for name, roles in schema.items()})
    return set(nx.node_connected_component(graph, table))


def ask(questions: Iterable[str], name: str) -> None:
    """Stop with all the questions on the database ``name`` at once, if there are any."""
    if lines := [f"\n- {question}" for question in questions]:
        raise InputError(f"The names and values in {name!r} leave this open:{''.join(lines)}")
