"""Train a small graph model, with a `gather_nd` layer, on labels of which a third are bad.

The median of each batch's errors ignores the missing labels and the wild ones.
"""

import torch

import fastgrad

NODES, EDGES, FEATURES = 200, 4096, 4


class EdgeModel(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encode = torch.nn.Linear(FEATURES, 8)
        self.score = torch.nn.Linear(2 * 8, 1)

    def forward(self, features: torch.Tensor, edges: torch.Tensor) -> torch.Tensor:
        ends = fastgrad.gather_nd(self.encode(features), edges[..., None])
        return self.score(ends.flatten(1)).squeeze(1)


def main() -> None:
    torch.manual_seed(0)
    features, edges = torch.randn(NODES, FEATURES), torch.randint(NODES, (EDGES, 2))
    truth = features[edges[:, 0]].sum(1) - 2 * features[edges[:, 1], 0]
    labels, chance = truth.clone(), torch.rand(EDGES)
    labels[chance < 0.2] += 100
    labels[chance > 0.87] = torch.nan

    model, steps = EdgeModel(), 400
    optimizer = torch.optim.Adam(model.parameters(), 0.03)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for step in range(steps):
        errors = (model(features, edges) - labels.nan_to_num()).abs().view(-1, 16)
        loss = fastgrad.nanmedian(errors, 1, where=labels.isfinite().view(-1, 16)).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 100 == 0:
            print(f"step {step:3}: loss {loss.item():.3f}")

    error = (model(features, edges) - truth).abs().mean().item()
    print(f"Mean error against the clean labels: {error:.4f}")
    assert error < 0.05


if __name__ == "__main__":
    main()
