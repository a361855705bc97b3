import pytest
import torch

from pyro_gsnn.nn.boosting import Schedule, _grown, boost


def squared_error(targets, seen):
    def derivatives(outputs):
        seen[:] = [outputs.clone()]
        return targets - outputs, torch.ones_like(targets)

    return derivatives


@pytest.mark.parametrize("width", [1, 5])
def test_boosting_learns_an_interaction_and_answers_as_it_did_in_training(width):
    torch.manual_seed(0)
    table = torch.randint(4, (1500, 6)).float()
    table[:, 5] = 7  # a constant column
    targets = ((table[:, 0] > 1) & (table[:, 1] > 0)).float()[:, None] * torch.arange(1, width + 1)
    seen = []
    trees = boost(table[:1200], squared_error(targets[:1200], seen), width, Schedule(82, 3, 0.15, 1))
    torch.testing.assert_close(trees(table)[:1200], seen[0])
    torch.testing.assert_close(trees(table)[1200:], targets[1200:], atol=0.02, rtol=0)


def test_each_node_takes_the_split_that_a_plain_search_finds():
    torch.manual_seed(0)
    above, gradients = (torch.rand(2, 20, 300) > 0.5).float(), torch.randn(2, 300)
    chosen = _grown(above, torch.stack([gradients, torch.ones(2, 300)], dim=1), torch.tensor(3.0), depth=3)
    for splits, errors, choices in zip(above.bool(), gradients, chosen, strict=True):
        rows_of_nodes = [torch.ones(300, dtype=torch.bool)]
        for node, choice in enumerate(choices):
            sides = [(rows_of_nodes[node] & ~split, rows_of_nodes[node] & split) for split in splits]
            gains = [sum(errors[side].sum() ** 2 / (side.sum() + 3) for side in pair) for pair in sides]
            assert choice == torch.stack(gains).argmax()
            rows_of_nodes += sides[choice]


def test_boosting_adds_nothing_where_there_is_no_error():
    table = torch.rand(50, 3)
    assert not boost(table, squared_error(torch.zeros(50, 1), []), 1, Schedule(3, 2, 0.3, 1))(table).any()
