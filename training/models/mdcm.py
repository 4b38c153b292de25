"""MDCM (arXiv 2504.09215) on a frozen backbone: token selection, stage heads and gates."""

from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn

from mdcm_edge.training.models.backbone import StagedViT
from mdcm_edge.training.models.head import MdcmHead
from mdcm_edge.training.models.likeness import Likeness
from mdcm_edge.training.models.selection import select_tokens, token_counts
from mdcm_edge.training.presets import Preset


class Encoded(NamedTuple):
    class_token: Tensor  # normalised
    selected: Tensor
    cells: Tensor  # where the selected tokens lie


class Classified(NamedTuple):
    logits: Tensor
    likeness: Tensor
    votes: Tensor
    cells: Tensor


class Encoder(nn.Module):
    """From views to all that the head reads."""

    def __init__(self, preset: Preset) -> None:
        super().__init__()
        self.preset = preset
        self.backbone = StagedViT(preset, preset.size, preset.stage_ends)

    def forward(self, views: Tensor) -> Encoded:
        class_token, stages = self.backbone(views)
        selected, cells = select_tokens(stages, self.preset.kept_cells, self.backbone.grid[0])
        return Encoded(F.layer_norm(class_token, class_token.shape[-1:]), selected, cells)


class Mdcm(nn.Module):
    def __init__(self, preset: Preset, classes: int) -> None:
        super().__init__()
        self.encoder = Encoder(preset)
        self.head = MdcmHead(self.encoder.backbone.width, token_counts(preset.kept_cells), classes)
        self.likeness = Likeness(self.encoder.backbone.width, classes)

    def forward(self, views: Tensor) -> Classified:
        class_token, selected, cells = self.encoder(views)
        votes = self.head.votes(class_token, selected)
        return Classified(votes.sum(1), self.likeness(class_token), votes, cells)
