"""Full or mini-batch: which to use, and the batches of each."""

import torch
from torch import Tensor

from pyro_gsnn.backbones.diffusion.networks import DiffusionInputs
from pyro_gsnn.backbones.diffusion.walks import SampledRows, Walker
from pyro_gsnn.core.options.gsnn import GSNNOptions
from pyro_gsnn.core.runtime import free_bytes
from pyro_gsnn.graph import Graph
from pyro_gsnn.inference.batch import Batch

_BATCH_SIZE = 2048  # nodes; bounds a step's cost whatever the graph's size
# Stored edges plus nodes, past which a sampled step is the quicker one.
_FULL_BATCH_UP_TO = {"cpu": 2_000_000, "cuda": 100_000_000}


def choose_batch_size(graph: Graph, options: GSNNOptions, device: torch.device, parallel: bool) -> int:
    """Nodes of each of L and U in a step; 0 for the whole graph. Several processes share out batches."""
    if options.batch_size is not None:
        return options.batch_size
    entries = graph.adjacency.nnz + graph.num_nodes
    floats_a_node = 4 * min(options.rank, graph.num_features) + 6 * options.hidden + 30 * graph.num_classes
    fits = 4 * (graph.num_nodes * floats_a_node + 12 * entries) < free_bytes(device) / 2
    return 0 if fits and entries <= _FULL_BATCH_UP_TO[device.type] and not parallel else _BATCH_SIZE


def describe_batches(size: int) -> str:
    if size == 0:
        return "Each training step used the whole graph."
    return f"Training used mini-batches of up to {size:,} labelled and {size:,} unlabelled nodes."


def inputs_around(whole: DiffusionInputs, walker: Walker, rows: Tensor) -> DiffusionInputs:
    """The inputs for the logits of ``rows`` alone."""
    sampled = SampledRows(walker, rows)
    return DiffusionInputs(
        embedding=whole.embedding[sampled.sources],
        neighbours=None if whole.neighbours is None else whole.neighbours[rows],
        diffusion=sampled,
        own=whole.own[rows],
        votes=whole.votes[rows],
        gain=whole.gain[rows],
        typical=whole.typical,
        beliefs=None if whole.beliefs is None else whole.beliefs[rows],
    )


def rows_of_a_batch(totals: tuple[int, int], size: int, device: torch.device) -> list[Tensor]:
    """Up to ``size`` positions in each of L and U, drawn with replacement."""
    return [
        torch.arange(count, device=device) if count <= size else torch.randint(count, (size,), device=device)
        for count in totals
    ]


def mini_batch(whole: Batch, walker: Walker, size: int) -> Batch:
    """The plates scale it up to the whole graph."""
    device = whole.labels.device
    of_l, of_u = rows_of_a_batch(whole.totals, size, device)
    rows = torch.cat([whole.labelled[of_l], whole.unlabelled[of_u]])
    labelled, unlabelled = torch.arange(len(rows), device=device).split([len(of_l), len(of_u)])
    return Batch(
        inputs_around(whole.inputs, walker, rows), labelled, whole.labels[of_l], unlabelled, whole.totals
    )
