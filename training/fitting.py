"""Fitting the head. Every choice is made on photos held out fold by fold; then the head is fitted on all of them."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from mdcm_edge.model.card import Calibration, Thresholds
from mdcm_edge.progress import Track
from mdcm_edge.training.confidence import confidences, fit_calibration, fit_temperature, fit_thresholds
from mdcm_edge.training.data.split import NEVER_HELD_OUT
from mdcm_edge.training.features import VIEWS_PER_PHOTO, Features
from mdcm_edge.training.loop import predict, tune_head
from mdcm_edge.training.models.head import MdcmHead
from mdcm_edge.training.models.likeness import Likeness
from mdcm_edge.training.probe import Probe, fit_likeness, fit_probe

PENALTIES = (1e-4, 5e-4, 2e-3, 8e-3)


@dataclass(frozen=True)
class Validation:
    """How a model did on the photos that were held out from it."""

    top1: float
    logits: Tensor
    losses: Tensor  # per photo, after calibration

    @classmethod
    def of(cls, logits: Tensor, labels: Tensor) -> "Validation":
        temperature = fit_temperature(logits, labels)
        top1 = (logits.argmax(1) == labels).float().mean().item()
        return cls(top1, logits, F.cross_entropy(logits / temperature, labels, reduction="none"))

    def loses_to(self, rival: "Validation") -> bool:
        """By more than one standard error."""
        excess = self.losses - rival.losses
        return bool(excess.mean() > excess.std() / len(excess) ** 0.5)


@dataclass(frozen=True)
class FittedHead:
    head: MdcmHead
    likeness: Likeness
    calibration: Calibration
    thresholds: Thresholds
    penalty: float
    epochs: int  # 0 if the head was left at the probe
    probe: Validation
    validation: Validation  # of the head as it was kept


def fit_head(
    blank: MdcmHead, features: Features, photo_labels: Sequence[int], folds: Sequence[int], epochs: int, track: Track
) -> FittedHead:
    tokens = features.class_tokens
    labels, fold_of_row = (
        torch.tensor(values, device=tokens.device).repeat_interleave(VIEWS_PER_PHOTO)
        for values in (photo_labels, folds)
    )
    rows = torch.arange(len(labels), device=tokens.device)
    fold_numbers = sorted(set(folds) - {NEVER_HELD_OUT})
    fitted_on = [rows[fold_of_row != fold] for fold in fold_numbers]
    held_out = [rows[(fold_of_row == fold) & (rows % VIEWS_PER_PHOTO == 0)] for fold in fold_numbers]
    truth = labels[torch.cat(held_out)]

    def likeness_from(part: Tensor) -> Likeness:
        return fit_likeness(tokens[part], labels[part], part // VIEWS_PER_PHOTO, blank.classes).requires_grad_(False)

    def validate(logits_by_fold: list[Tensor]) -> Validation:
        return Validation.of(torch.cat(logits_by_fold), truth)

    def head_from(probe: Probe, part: Tensor, epochs: int) -> MdcmHead:
        head = copy.deepcopy(blank)
        head.start_from_probe(*probe)
        if epochs:
            tune_head(head, features, labels, part, epochs)
        return head.eval()

    trials = []
    for penalty in track(PENALTIES, "Fitting the probe", len(PENALTIES)):
        probes = [fit_probe(tokens[part], labels[part], blank.classes, penalty) for part in fitted_on]
        score = validate([probe(tokens[part]) for probe, part in zip(probes, held_out, strict=True)])
        trials.append((score, penalty, probes))
    probe_score, penalty, probes = max(trials, key=lambda trial: (trial[0].top1, -trial[0].losses.mean().item()))

    each_fold = track(range(len(probes)), "Tuning the head", len(probes))
    score = validate([predict(head_from(probes[i], fitted_on[i], epochs), features, held_out[i]) for i in each_fold])
    if score.loses_to(probe_score):
        epochs, score = 0, probe_score
    head = head_from(fit_probe(tokens, labels, blank.classes, penalty), rows, epochs)

    likeness = torch.cat([likeness_from(part)(tokens[held]) for part, held in zip(fitted_on, held_out, strict=True)])
    calibration = fit_calibration(score.logits, likeness, truth)
    thresholds = fit_thresholds(confidences(score.logits, likeness, calibration), score.logits.argmax(1) == truth)
    return FittedHead(head, likeness_from(rows), calibration, thresholds, penalty, epochs, probe_score, score)
