"""The training loop."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from mdcm_edge.training.features import Features
from mdcm_edge.training.models.head import MdcmHead
from mdcm_edge.training.probe import class_balance

BATCH_SIZE = 128
LEARNING_RATE = 1e-4
GATE_LEARNING_RATE = 1e-5  # a gate scales a whole logit, so it must move more slowly
WEIGHT_DECAY = 0.05
WARM_UP_SHARE = 0.1


def tune_head(head: MdcmHead, features: Features, labels: Tensor, rows: Tensor, epochs: int) -> None:
    """Train the stage heads and gates on `rows`. The classifiers stay at the probe, whose penalty guards them."""
    batch_count = math.ceil(len(rows) / BATCH_SIZE)
    head.classifiers.requires_grad_(False)
    optimiser = torch.optim.AdamW(head.stages.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
    optimiser.add_param_group({"params": head.gates.parameters(), "lr": GATE_LEARNING_RATE})
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: _rate(step, epochs * batch_count))
    balance = class_balance(labels[rows], head.classes)
    head.train()
    for _ in range(epochs):
        # Even batches, since batch normalisation cannot take a last batch of one.
        for batch in rows[torch.randperm(len(rows))].tensor_split(batch_count):
            optimiser.zero_grad()
            F.cross_entropy(head(*features.batch(batch)), labels[batch], weight=balance).backward()
            optimiser.step()
            schedule.step()


def predict(head: MdcmHead, features: Features, rows: Tensor) -> Tensor:
    head.eval()
    with torch.no_grad():
        return torch.cat([head(*features.batch(batch)) for batch in rows.split(BATCH_SIZE)])


def _rate(step: int, steps: int) -> float:
    """A linear warm-up, then a cosine."""
    return min(1, (step + 1) / (WARM_UP_SHARE * steps)) * (1 + math.cos(math.pi * step / steps)) / 2
