"""Train a graph layer that takes the median of each node's neighbours, beside one with their mean.

One node in ten reports wild features. They drag the mean of its neighbours, but not the median.
"""

from collections.abc import Callable

import torch
from torch import Tensor

import fastgrad

NODES, EDGES, FEATURES, CLASSES = 600, 9000, 8, 4
Aggregate = Callable[[Tensor, Tensor, Tensor], Tensor]


def median(x: Tensor, source: Tensor, target: Tensor) -> Tensor:
    return fastgrad.group_nanmedian(x, target, 0, source=source, num_groups=NODES, fill_value=0)


def mean(x: Tensor, source: Tensor, target: Tensor) -> Tensor:
    return fastgrad.segment_reduce(x, target, "mean", source=source, num_groups=NODES)


class GraphLayer(torch.nn.Module):
    def __init__(self, aggregate: Aggregate) -> None:
        super().__init__()
        self.linear, self.aggregate = torch.nn.Linear(FEATURES, CLASSES), aggregate

    def forward(self, features: Tensor, source: Tensor, target: Tensor) -> Tensor:
        return self.aggregate(self.linear(features), source, target)


def communities() -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each node's class and features, and edges that join nodes of one class."""
    classes = torch.arange(NODES) % CLASSES
    features = torch.eye(CLASSES, FEATURES)[classes] + 0.7 * torch.randn(NODES, FEATURES)
    features += 50 * torch.randn(NODES, FEATURES) * (torch.rand(NODES, 1) < 0.1)
    target = torch.randint(NODES, (EDGES,))
    source = CLASSES * torch.randint(NODES // CLASSES, (EDGES,)) + classes[target]
    return classes, features, source, target


def accuracy(aggregate: Aggregate, classes: Tensor, *graph: Tensor) -> float:
    """On the second half of the nodes, after training on the first."""
    layer, half = GraphLayer(aggregate), NODES // 2
    optimizer = torch.optim.Adam(layer.parameters(), 0.05)
    for _ in range(100):
        loss = torch.nn.functional.cross_entropy(layer(*graph)[:half], classes[:half])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return (layer(*graph).argmax(1) == classes)[half:].float().mean().item()


def main() -> None:
    torch.manual_seed(0)
    graph = communities()
    with_median, with_mean = accuracy(median, *graph), accuracy(mean, *graph)
    print(f"Nodes classed rightly: {with_median:.0%} by the median, {with_mean:.0%} by the mean")
    assert with_median > 0.9 > with_mean


if __name__ == "__main__":
    main()
