"""What a user can choose about a training run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    preset: str = "fast"
    tune: str = "head"
    epochs: int = 2
    device: str = "auto"
    check_views: int = 500
    seed: int = 0
