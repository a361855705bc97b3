from dataclasses import dataclass

import torch
from torch_geometric.nn import GraphSAGE
from torch_geometric.utils import from_scipy_sparse_matrix

from pyro_gsnn import Member


def network_and_graph(inputs):
    x = inputs.table.components
    edge_index, _ = from_scipy_sparse_matrix(inputs.graph.adjacency)
    network = GraphSAGE(x.shape[1], 32, num_layers=2, out_channels=len(inputs.base), dropout=0.5)
    return network.to(inputs.device), x, edge_index.to(inputs.device)


@dataclass
class Sage(Member):
    weights: dict[str, torch.Tensor]

    @classmethod
    def fit(cls, fit):
        network, x, edge_index = network_and_graph(fit.inputs)
        optimiser = torch.optim.Adam(network.parameters(), lr=0.01, weight_decay=5e-3)
        for _ in range(fit.steps):
            optimiser.zero_grad()
            evidence = network(x, edge_index)[fit.learnt]
            fit.inputs.likelihood.loss(evidence, fit.inputs.base, fit.targets).mean().backward()
            optimiser.step()
        return cls(network.state_dict())

    def evidence(self, inputs, rows):
        network, x, edge_index = network_and_graph(inputs)
        network.load_state_dict(self.weights)
        return network.eval()(x, edge_index)[rows]
