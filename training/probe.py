"""The linear probe that the head starts from: logistic regression on the class token."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

WHITENING = 0.5  # how far the spread within a species is evened out: 0 is not at all, 1 is fully
ITERATIONS = 40
LOGIT_SCALE = 10.0  # keeps the weights near 1, where L-BFGS starts well


class Probe(NamedTuple):
    weight: Tensor  # [classes, width]
    bias: Tensor

    def __call__(self, class_tokens: Tensor) -> Tensor:
        return F.linear(class_tokens, self.weight, self.bias)


def fit_probe(class_tokens: Tensor, labels: Tensor, classes: int, penalty: float) -> Probe:
    """Directions in which one species varies (pose, light, background) are shrunk first, and so penalised most."""
    balance = class_balance(labels, classes)
    means = class_tokens.new_zeros(classes, class_tokens.shape[1]).index_add(0, labels, class_tokens) * balance[:, None]
    centre = means.mean(0)  # stands in for a bias
    centred = class_tokens - centre
    transform = _whitening(class_tokens - means[labels])
    transform /= (centred @ transform).norm(dim=1).mean().clamp_min(1e-12) / LOGIT_SCALE
    inputs = centred @ transform

    weight = inputs.new_zeros(classes, inputs.shape[1], requires_grad=True)
    optimiser = torch.optim.LBFGS([weight], max_iter=ITERATIONS, history_size=10, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        value = F.cross_entropy(F.linear(inputs, weight), labels, weight=balance) + penalty * weight.square().sum()
        value.backward()
        return value

    optimiser.step(loss)
    folded = weight.detach() @ transform.T
    return Probe(folded, -folded @ centre)


def class_balance(labels: Tensor, classes: int) -> Tensor:
    """Loss weights that make each species count alike: how many photos a user has says little about who will visit."""
    return 1 / torch.bincount(labels, minlength=classes).clamp_min(1)


def _whitening(residuals: Tensor) -> Tensor:
    variances, directions = torch.linalg.eigh(residuals.T @ residuals / len(residuals))
    return directions / (WHITENING * variances + (1 - WHITENING) * variances.mean() + 1e-6).sqrt()


def fit_temperature(logits: Tensor, labels: Tensor) -> float:
    """The temperature that best calibrates held-out logits.

    The targets are softened as in Platt scaling, so that a few photos, all right, do not license certainty.
    """
    smoothing = 1 / (len(labels) + 2)
    temperatures = torch.logspace(math.log10(0.1), math.log10(10), 97).tolist()
    return min(
        temperatures, key=lambda value: F.cross_entropy(logits / value, labels, label_smoothing=smoothing).item()
    )
