"""Several kinds of node as one plain graph, for the models and measures that know no kinds."""

from dataclasses import replace
from functools import reduce

import numpy as np
import scipy.sparse as sp

from pyro_gsnn.graph.graph import Graph
from pyro_gsnn.graph.labels import only_at
from pyro_gsnn.graph.matrices import compact_csr


def merged_adjacency(graph: Graph) -> sp.csr_array:
    """The symmetric edges of all relations. The graph's own nodes come first, then each other kind's."""
    if not graph.other_kinds or graph.remote_edges:
        return graph.adjacency
    starts = np.cumsum([0, *(kind.size for kind in graph.kinds)])
    first = {kind.name: start for kind, start in zip(graph.kinds, starts, strict=False)}
    edges = sp.csr_array((starts[-1], starts[-1]), dtype=np.float32)
    for relation in graph.relations:
        part = relation.edges.tocoo()
        ends = part.row + first[relation.source], part.col + first[relation.target]
        edges = edges.maximum(sp.csr_array((part.data, ends), shape=edges.shape))
    return compact_csr(edges.maximum(edges.T))


def merged(graph: Graph) -> Graph:
    """One relation and one kind; the graph's own nodes come first. Each kind keeps its own columns."""
    if not graph.is_linked or graph.remote_edges:  # without edges, the rows of other kinds tell nothing
        return graph
    if not graph.other_kinds:
        return graph.replace(adjacency=reduce(sp.csr_array.maximum, (each.edges for each in graph.relations)))
    adjacency, parts, blocks, width = merged_adjacency(graph), [], [], 0
    for kind in graph.kinds:
        parts.append(sp.csr_array((kind.size, 0) if kind.features is None else kind.features))
        blocks += [replace(each, start=each.start + width, stop=each.stop + width) for each in kind.blocks]
        width += parts[-1].shape[1]
    rows = np.arange(adjacency.shape[0])
    # No id that a user can type holds this separator, so ids of different kinds never collide.
    ids = [graph.ids, *(f"{kind.name}\x1f" + kind.ids for kind in graph.other_kinds)]
    return Graph(
        adjacency,
        sp.block_diag(parts, format="csr") if width else None,
        only_at(graph.labels[rows.clip(max=graph.num_nodes - 1)], rows[: graph.num_nodes]),
        classes=graph.classes,
        node_ids=np.concatenate(ids),
        split=graph.split,
        name=graph.name,
        encoding=graph.encoding,
        task=graph.task,
        blocks=blocks,
    )
