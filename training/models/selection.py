"""MDCM's multi-scale token selection (MSTS; arXiv 2504.09215), for stages that share one grid."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from mdcm_edge.training.models.backbone import StageOutput

GUIDE_STAGE = 2  # the third stage lends its cells to those before it


def token_counts(kept_cells: Sequence[int]) -> list[int]:
    return [own + (kept_cells[GUIDE_STAGE] if stage < GUIDE_STAGE else 0) for stage, own in enumerate(kept_cells)]


def merge_cells(patches: Tensor, grid: int) -> Tensor:
    """The mean of each 2x2 square: [batch, grid * grid, width] to [batch, grid * grid / 4, width]."""
    width = patches.shape[-1]
    rows = patches.reshape(-1, grid // 2, 2, grid * width)
    pairs = (rows[:, :, 0] + rows[:, :, 1]).reshape(-1, grid * grid // 4, 2, width)
    return (pairs[:, :, 0] + pairs[:, :, 1]) / 4


def choose_cells(scores: Sequence[Tensor], kept_cells: Sequence[int]) -> list[Tensor]:
    """Each stage's cell numbers, from scores between 0 and 1. A cell is never taken twice by one stage."""
    guide = scores[GUIDE_STAGE].topk(kept_cells[GUIDE_STAGE]).indices
    all_cells = torch.arange(scores[GUIDE_STAGE].shape[1], device=guide.device)
    # Lifting the guide's cells above every score makes one top-k take them, and then the stage's own best.
    lift = 2 * (guide[:, :, None] == all_cells).to(scores[GUIDE_STAGE].dtype).sum(1)
    return [
        (score + lift if stage < GUIDE_STAGE else score).topk(count).indices
        for stage, (score, count) in enumerate(zip(scores, token_counts(kept_cells), strict=True))
    ]


def select_tokens(stages: Sequence[StageOutput], kept_cells: Sequence[int], grid: int) -> tuple[Tensor, Tensor]:
    """The normalised tokens that the stages keep [batch, sum of token_counts, width], and a map of them.

    The map is 1 at each kept cell: [batch, stages, grid / 2, grid / 2].
    Cells are scored by class attention. The paper's channel mean does not pick out the bird in DINOv2's tokens.
    """
    scores = [merge_cells(stage.class_attention[:, :, None], grid)[:, :, 0] for stage in stages]
    width = stages[0].patches.shape[-1]
    chosen = choose_cells(scores, kept_cells)
    kept = [
        merge_cells(stage.patches, grid).gather(1, cells[:, :, None].expand(-1, -1, width))
        for stage, cells in zip(stages, chosen, strict=True)
    ]
    all_cells = torch.arange(scores[0].shape[1], device=scores[0].device)
    marks = torch.stack([(cells[:, :, None] == all_cells).to(scores[0].dtype).sum(1) for cells in chosen], dim=1)
    return F.layer_norm(torch.cat(kept, dim=1), (width,)), marks.unflatten(2, (grid // 2, grid // 2))
