"""Adds Token Blurring and AttBalance to a small grounding model that is not tobvg's.

Run it with `python examples/own_model.py`. It learns to find the square of a named colour,
on pictures that it draws itself. The lines marked ToB and AttBalance are all that was added.
"""

import torch
from tobvg.model import MomentumModel, TokenBlurring, attbalance_loss
from torch import Tensor, nn

GRID, PATCH, WIDTH, HEADS, LAYERS = 6, 4, 32, 2, 2


class OwnModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, WIDTH, PATCH, stride=PATCH)
        self.positions = nn.Linear(2, WIDTH)
        self.words = nn.Embedding(3, WIDTH)
        self.blurring = TokenBlurring(WIDTH, WIDTH, width=WIDTH, r=12)  # ToB
        self.queries = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(LAYERS))
        self.head = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 4))

    def forward(self, pictures: Tensor, words: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Boxes [B, 4], attention logits [layers, B, heads, N] and each patch's token."""
        tokens = self.patches(pictures).flatten(2).mT + self.positions(4 * patch_centres() - 2)
        text = self.words(words)
        tokens, _, assignment = self.blurring(tokens, text)  # ToB: 36 tokens in, 24 out

        keys = tokens.unflatten(-1, (HEADS, -1))
        state, logits = text.mean(dim=1), []
        for layer in self.queries:
            query = layer(state).unflatten(-1, (HEADS, -1))
            scores = torch.einsum("bhd,bnhd->bhn", query, keys) / keys.shape[-1] ** 0.5
            logits.append(scores)  # AttBalance reads these, before the softmax
            state = state + torch.einsum("bhn,bnhd->bhd", scores.softmax(-1), keys).flatten(1)
        centre, size = self.head(state).sigmoid().chunk(2, dim=-1)
        boxes = torch.cat([centre - size / 2, centre + size / 2], dim=-1)
        return boxes, torch.stack(logits), assignment


def patch_centres() -> Tensor:
    steps = (torch.arange(GRID) + 0.5) / GRID
    return torch.cartesian_prod(steps, steps).flip(-1)


def patches_inside(boxes: Tensor) -> Tensor:
    centres = patch_centres()
    return ((centres > boxes[:, None, :2]) & (centres < boxes[:, None, 2:])).all(dim=-1).float()


def token_shares(patch_mask: Tensor, assignment: Tensor, tokens: int) -> Tensor:
    """A merged token lies inside the box to the extent that its patches do."""
    shares = patch_mask.new_zeros(len(patch_mask), tokens)
    return shares.scatter_reduce(1, assignment, patch_mask, "mean", include_self=False)


def on_tokens(logits: Tensor, theirs: Tensor, ours: Tensor) -> Tensor:
    """Carry logits from another pass's tokens to ours, by way of the patches."""
    on_patches = logits.gather(-1, theirs[None, :, None].expand(*logits.shape[:-1], -1))
    index = ours[None, :, None].expand_as(on_patches)
    return torch.zeros_like(logits).scatter_reduce(
        -1, index, on_patches, "mean", include_self=False
    )


def area(boxes: Tensor) -> Tensor:
    return (boxes[:, 2:] - boxes[:, :2]).clamp_min(0).prod(dim=-1)


def box_iou(a: Tensor, b: Tensor) -> Tensor:
    shared = area(torch.cat([a[:, :2].maximum(b[:, :2]), a[:, 2:].minimum(b[:, 2:])], dim=-1))
    return shared / (area(a) + area(b) - shared)


def scenes(count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Pictures with a red, a green and a blue square; one colour's word; and its box."""
    corners = torch.randint(GRID - 1, (count * 3, 2)) / GRID
    squares = torch.cat([corners, corners + 2 / GRID], dim=-1)
    channels = patches_inside(squares).view(count, 3, GRID, GRID)
    words = torch.randint(3, (count, 1))
    boxes = squares.view(count, 3, 4)[torch.arange(count), words[:, 0]]
    return nn.functional.interpolate(channels, scale_factor=PATCH), words, boxes


def main() -> None:
    torch.manual_seed(0)
    model = OwnModel()
    momentum_model = MomentumModel(model, momentum=0.9)  # AttBalance
    optimiser = torch.optim.Adam(model.parameters(), lr=5e-3)
    for step in range(301):
        pictures, words, truth = scenes(32)
        boxes, logits, assignment = model(pictures, words)
        iou = box_iou(boxes.detach(), truth)
        box_loss = 5 * (boxes - truth).abs().sum(dim=-1)  # one value for each sample

        # AttBalance, in place of box_loss.mean()
        _, slow_logits, slow_assignment = momentum_model(pictures, words)
        slow_logits = on_tokens(slow_logits, slow_assignment, assignment)
        box_mask = token_shares(patches_inside(truth), assignment, logits.shape[-1])
        loss = attbalance_loss(logits, slow_logits, box_mask, box_loss, iou, area(truth))

        optimiser.zero_grad()
        loss.total.backward()
        optimiser.step()
        momentum_model.update()  # AttBalance
        if step % 100 == 0:
            print(f"step {step}: IoU {iou.mean():.2f}, attention in box {loss.mass[-1].mean():.2f}")


if __name__ == "__main__":
    main()
