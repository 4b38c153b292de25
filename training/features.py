"""Running the frozen backbone once, and keeping what the head reads."""

import io
import itertools
import random
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mdcm_edge.media.crop import Pixels
from mdcm_edge.parallel import ordered_map
from mdcm_edge.progress import Track
from mdcm_edge.training.data.survey import TrainingPhoto
from mdcm_edge.training.models.mdcm import Mdcm
from mdcm_edge.training.views import load_photo, vary, whole_view

VIEWS_PER_PHOTO = 2  # the one that inference would take, then a varied one
PHOTOS_PER_BATCH = {"cpu": 2, "cuda": 32}  # on a CPU, small batches stay in the cache


class Features:
    """A row per view, each photo's views together. The selected tokens stay on disk, so memory does not limit them."""

    def __init__(self, class_tokens: Tensor, token_file: io.BufferedRandom, token_shape: Sequence[int]) -> None:
        self.class_tokens = class_tokens
        self._token_file = token_file
        self._token_shape = token_shape

    def batch(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        selected = np.empty((len(rows), *self._token_shape), np.float16)
        for tokens, row in zip(selected, rows.tolist(), strict=True):
            self._token_file.seek(row * tokens.nbytes)
            self._token_file.readinto(tokens)
        return self.class_tokens[rows], torch.from_numpy(selected).to(self.class_tokens.device).float()


@contextmanager
def cached_features(
    network: Mdcm, photos: Sequence[TrainingPhoto], seed: int, scratch: Path, track: Track
) -> Iterator[Features]:
    side = network.preset.side

    def views_of(photo: TrainingPhoto) -> list[Pixels]:
        image = load_photo(photo.file, side)
        return [whole_view(image, side), whole_view(vary(image, random.Random(f"{seed} {photo.hash}")), side)]

    device = network.backbone.mean.device
    loaded = iter(track(ordered_map(views_of, photos), "Extracting features", len(photos)))
    class_tokens = torch.empty(len(photos) * VIEWS_PER_PHOTO, network.backbone.width, device=device)
    filled = 0
    network.eval()
    with tempfile.TemporaryFile(dir=scratch) as token_file:
        while batch := list(itertools.islice(loaded, PHOTOS_PER_BATCH[device.type])):
            with torch.no_grad():
                summaries, selected = network.forward_features(torch.from_numpy(np.concatenate(batch)).to(device))
            class_tokens[filled : filled + len(summaries)] = summaries
            filled += len(summaries)
            token_file.write(selected.half().cpu().numpy().tobytes())
        yield Features(class_tokens, token_file, selected.shape[1:])
