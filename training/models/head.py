"""MDCM's stage heads and their gated aggregation (MSDA; arXiv 2504.09215).

Every branch ends in a layer that starts at zero, so that a new head gives exactly a linear probe's answers.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

HEAD_WIDTH = 32


def _zeroed_linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def _bottleneck(width: int) -> nn.Sequential:
    hidden = width // 2
    return nn.Sequential(nn.Linear(width, hidden), nn.BatchNorm1d(hidden), nn.ReLU(), _zeroed_linear(hidden, width))


class ClassAttention(nn.Module):
    """Attention for the class token's query alone.

    The key and value projections are moved to the query's side of each product. That gives the same result as
    projecting every token, for a fraction of the work.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        heads = width // HEAD_WIDTH
        self.query = nn.Linear(width, width)
        self.key = nn.Parameter(torch.randn(heads, HEAD_WIDTH, width) * 0.02)
        self.value = nn.Parameter(torch.randn(heads, width, HEAD_WIDTH) * 0.02)
        self.output = _zeroed_linear(width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        """[batch, tokens, width], class token first, to [batch, width]."""
        query = self.query(tokens[:, 0]).unflatten(1, (-1, HEAD_WIDTH)) * HEAD_WIDTH**-0.5
        looks_for = (query.transpose(0, 1) @ self.key).transpose(0, 1)  # [batch, heads, width]
        pooled = (looks_for @ tokens.transpose(1, 2)).softmax(-1) @ tokens
        return self.output((pooled.transpose(0, 1) @ self.value).transpose(0, 1).flatten(1))


class StageHead(nn.Module):
    """Class-token transfer, channel excitation and one transformer block, over one stage's selected tokens."""

    def __init__(self, width: int, transfers_class_token: bool) -> None:
        super().__init__()
        self.transfer = _bottleneck(width) if transfers_class_token else None
        self.excitation = _bottleneck(width)
        self.attention = ClassAttention(width)
        self.mlp = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), _zeroed_linear(width, width))

    def forward(self, class_token: Tensor, selected: Tensor) -> Tensor:
        if self.transfer is not None:
            class_token = class_token + self.transfer(class_token)
        tokens = torch.cat([class_token[:, None], selected], dim=1)
        tokens = tokens * (1 + self.excitation(tokens.mean(1)).sigmoid())[:, None]
        summary = tokens[:, 0] + self.attention(F.layer_norm(tokens, tokens.shape[-1:]))
        return F.layer_norm(summary + self.mlp(summary), summary.shape[-1:])


class MdcmHead(nn.Module):
    def __init__(self, width: int, token_counts: Sequence[int], classes: int) -> None:
        super().__init__()
        self.classes = classes
        self.token_counts = list(token_counts)
        stages = len(token_counts)
        self.stages = nn.ModuleList(StageHead(width, stage < stages - 1) for stage in range(stages))
        self.classifiers = nn.ModuleList(nn.Linear(width, classes) for _ in range(stages))
        self.gates = _zeroed_linear(stages * width, stages * classes)

    def start_from_probe(self, weight: Tensor, bias: Tensor) -> None:
        """Each gate starts half open, so the stages' votes add up to the probe's logits."""
        share = 2 / len(self.stages)
        for classifier in self.classifiers:
            classifier.load_state_dict({"weight": weight * share, "bias": bias * share})

    def forward(self, class_token: Tensor, selected: Tensor) -> Tensor:
        """The class token [batch, width] and the selected tokens, to logits [batch, classes]."""
        return self.votes(class_token, selected).sum(1)

    def votes(self, class_token: Tensor, selected: Tensor) -> Tensor:
        """Each stage's gated share of the logits: [batch, stages, classes]."""
        by_stage = selected.split(self.token_counts, dim=1)
        summaries = [stage(class_token, tokens) for stage, tokens in zip(self.stages, by_stage, strict=True)]
        votes = [classifier(summary) for classifier, summary in zip(self.classifiers, summaries, strict=True)]
        gates = self.gates(torch.cat(summaries, dim=1)).sigmoid().unflatten(1, (len(votes), -1))
        return gates * torch.stack(votes, dim=1)
