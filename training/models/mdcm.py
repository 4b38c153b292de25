"""MDCM (arXiv 2504.09215) on a frozen backbone: token selection, stage heads and gates."""

import torch.nn.functional as F
from torch import Tensor, nn

from mdcm_edge.training.models.backbone import StagedViT
from mdcm_edge.training.models.head import MdcmHead
from mdcm_edge.training.models.selection import select_tokens, token_counts
from mdcm_edge.training.presets import Preset


class Mdcm(nn.Module):
    def __init__(self, preset: Preset, classes: int, pretrained: bool) -> None:
        super().__init__()
        self.preset = preset
        self.backbone = StagedViT(preset, pretrained)
        self.head = MdcmHead(self.backbone.width, token_counts(preset.kept_cells), classes)

    def forward_features(self, views: Tensor) -> tuple[Tensor, Tensor]:
        """All that the head reads: the normalised class token and the selected tokens."""
        class_token, stages = self.backbone(views)
        selected = select_tokens(stages, self.preset.kept_cells, self.backbone.grid)
        return F.layer_norm(class_token, class_token.shape[-1:]), selected

    def forward(self, views: Tensor) -> Tensor:
        return self.head(*self.forward_features(views))
