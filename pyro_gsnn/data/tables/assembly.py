"""Puts the blocks of features side by side, with a row for each node."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from pyro_gsnn.data.reading import Reading
from pyro_gsnn.data.tables.blocks import Block, balancing_weight
from pyro_gsnn.data.tables.cells import TEXT, listed, matches, shown, to_numpy
from pyro_gsnn.data.tables.features import Part, apply_block, fit_array, fit_columns
from pyro_gsnn.data.tables.ids import Nodes
from pyro_gsnn.data.tables.roles import Roles
from pyro_gsnn.data.tables.sources import Sources
from pyro_gsnn.errors import InputError
from pyro_gsnn.graph import Features
from pyro_gsnn.graph.limits import check_size


def rows_of_array(source: str, count: int, nodes: Nodes, listed_nodes: int, how: str) -> np.ndarray:
    """The node of each row of an array. Its rows have no ids, so two possible orders are refused."""
    if not len(nodes):
        nodes.ids = pa.array(np.arange(count)).cast(TEXT)
    numbered = matches(nodes.ids, r"0|[1-9]\d{0,17}").all()
    numbers = to_numpy(nodes.ids.cast("int64")) if numbered else np.array([count])
    by_id = np.full(count, -1)
    if numbered and numbers.max() < count:
        by_id[numbers] = np.arange(len(nodes))
    in_order = np.arange(count)
    if how == "auto" and count == listed_nodes and (by_id >= 0).all() and (by_id != in_order).any():
        raise InputError(
            f"The rows of {source} may follow the node table's order or the ids, which are the numbers "
            f"0 to {count - 1:,} in another order. Give --feature-rows order or --feature-rows ids."
        )
    if how != "ids" and count == listed_nodes:
        return in_order
    if (by_id >= 0).any() and (how == "ids" or (how == "auto" and nodes.column is None)):
        return by_id
    raise InputError(
        f"{source} has {count:,} rows, but there are {len(nodes):,} nodes, such as "
        f"{shown(nodes.ids[0].as_py())}. Give --nodes a row for each row of the array, in the same order; "
        "or, if the ids are the array's row numbers, give --feature-rows ids."
    )


def _aligned(matrix: Features, rows: np.ndarray, num_nodes: int) -> Features:
    """Nodes without a row get zeros, as missing values do."""
    if len(rows) == num_nodes and (rows == np.arange(num_nodes)).all():
        return matrix
    used = np.flatnonzero(rows >= 0)
    ones = np.ones(len(used), np.float32)
    return sp.csr_array((ones, (rows[used], used)), shape=(num_nodes, len(rows))) @ matrix


def _side_by_side(matrices: list[Features]) -> Features:
    width = sum(matrix.shape[1] for matrix in matrices)
    check_size("features", width)
    if len(matrices) == 1:
        return matrices[0]
    dense_width = sum(matrix.shape[1] for matrix in matrices if not sp.issparse(matrix))
    if dense_width > width / 2:
        return np.hstack(
            [matrix if isinstance(matrix, np.ndarray) else matrix.toarray() for matrix in matrices]
        )
    return sp.hstack([sp.csr_array(matrix) for matrix in matrices], format="csr")


def _fitted_parts(sources: Sources, roles: Roles, reading: Reading) -> list[Part]:
    parts = []
    for table in sources.of_nodes:
        declared = {column: kind for column, kind in roles.features.items() if column.table is table}
        parts += fit_columns(declared, reading)
    if sources.matrix:
        parts.append(fit_array(sources.matrix.values, None, reading))
    for part in parts:
        weight = balancing_weight(part.matrix) if len(parts) > 1 else 1.0
        part.block.update(width=part.matrix.shape[1], weight=weight)
    return parts


def _saved_parts(sources: Sources, roles: Roles, blocks: list[Block], reading: Reading) -> list[Part]:
    tables = [table for table in sources.of_nodes if table.role != "labels"]
    parts = [apply_block(block, tables, sources.matrix, roles.features, reading) for block in blocks]
    used = {
        part.table.named(entry["name"]) for part in parts if part.table for entry in part.block["columns"]
    }
    unused = [column.name for column in roles.features if column not in used]
    if sources.matrix and all(part.table for part in parts):
        unused.append(sources.matrix.source)
    if unused:
        reading.notes.append(f"Not among the model's features, so not used: {listed(unused)}.")
    return parts


def build_features(
    sources: Sources,
    roles: Roles,
    rows: Mapping[str, np.ndarray],
    num_nodes: int,
    encoding: Mapping[str, Any] | None,
    reading: Reading,
) -> tuple[Features | None, list[Block]]:
    """``rows`` gives the node of each row of each table."""
    if encoding is None:
        parts = _fitted_parts(sources, roles, reading)
    else:
        parts = _saved_parts(sources, roles, encoding["blocks"], reading)
    matrices, roles_used = [], set()
    for part in parts:
        role = "features" if part.table is None else part.table.role
        if role not in roles_used and (lacking := num_nodes - (rows[role] >= 0).sum()):
            reading.warnings.append(
                f"{lacking:,} of {num_nodes:,} nodes have no row in --{role}, so they lack its features."
            )
        roles_used.add(role)
        weighted = (
            part.matrix if part.block["weight"] == 1 else part.matrix * np.float32(part.block["weight"])
        )
        matrices.append(_aligned(weighted, rows[role], num_nodes))
    return _side_by_side(matrices) if matrices else None, [part.block for part in parts]
