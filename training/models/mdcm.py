"""MDCM (arXiv 2504.09215) on a frozen backbone: token selection, stage heads and gates."""

import torch.nn.functional as F
from torch import Tensor, nn

from mdcm_edge.training.models.backbone import StagedViT
from mdcm_edge.training.models.head import MdcmHead
from mdcm_edge.training.models.selection import select_tokens, token_counts
from mdcm_edge.training.presets import Preset


class Encoder(nn.Module):
    """From views to all that the head reads: the normalised class token and the selected tokens."""

    def __init__(self, preset: Preset) -> None:
        super().__init__()
        self.preset = preset
        self.backbone = StagedViT(preset)

    def forward(self, views: Tensor) -> tuple[Tensor, Tensor]:
        class_token, stages = self.backbone(views)
        selected = select_tokens(stages, self.preset.kept_cells, self.backbone.grid)
        return F.layer_norm(class_token, class_token.shape[-1:]), selected


class Mdcm(nn.Module):
    def __init__(self, preset: Preset, classes: int) -> None:
        super().__init__()
        self.encoder = Encoder(preset)
        self.head = MdcmHead(self.encoder.backbone.width, token_counts(preset.kept_cells), classes)

    def forward(self, views: Tensor) -> Tensor:
        return self.head(*self.encoder(views))
