"""Running the frozen backbone once, and keeping what the head reads."""

import io
import itertools
import random
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mdcm_edge.backends.onnx_runtime import INPUT_NAME, open_session
from mdcm_edge.deploy.export import to_onnx
from mdcm_edge.media.crop import Pixels, whole_view
from mdcm_edge.parallel import ordered_map
from mdcm_edge.progress import Track
from mdcm_edge.training.data.survey import TrainingPhoto
from mdcm_edge.training.models.mdcm import Encoder
from mdcm_edge.training.views import load_photo, vary

VIEWS_PER_PHOTO = 2  # the one that inference would take, then a varied one
PHOTOS_PER_BATCH = 8
WORTH_AN_EXPORT = 200  # photos. ONNX Runtime is up to twice as fast as PyTorch on a CPU, but an export takes seconds

Encoded = list[NDArray[np.float32]]  # one photo's class tokens and selected tokens, a row per view
LoadViews = Callable[[TrainingPhoto], Pixels]


class Features:
    """A row per view, each photo's views together. The selected tokens stay on disk, so memory does not limit them."""

    def __init__(self, class_tokens: Tensor, token_file: io.BufferedIOBase, token_shape: Sequence[int]) -> None:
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
    encoder: Encoder, photos: Sequence[TrainingPhoto], seed: int, scratch: Path, track: Track
) -> Iterator[Features]:
    side, device = encoder.preset.side, encoder.backbone.mean.device

    def load_views(photo: TrainingPhoto) -> Pixels:
        image = load_photo(photo.file, side)
        return np.stack([whole_view(image, side), whole_view(vary(image, random.Random(f"{seed} {photo.hash}")), side)])

    encode = _in_onnx_runtime if device.type == "cpu" and len(photos) >= WORTH_AN_EXPORT else _in_pytorch
    encoded = track(encode(encoder.eval(), photos, load_views), "Extracting features", len(photos))
    class_tokens = np.empty((len(photos), VIEWS_PER_PHOTO, encoder.backbone.width), np.float32)
    with tempfile.TemporaryFile(dir=scratch) as token_file:
        for number, (class_tokens_of_photo, selected) in enumerate(encoded):
            class_tokens[number] = class_tokens_of_photo
            token_file.write(selected.astype(np.float16).tobytes())
        yield Features(torch.from_numpy(class_tokens).flatten(0, 1).to(device), token_file, selected.shape[1:])


def _in_pytorch(encoder: Encoder, photos: Sequence[TrainingPhoto], load_views: LoadViews) -> Iterator[Encoded]:
    loaded = ordered_map(load_views, photos)
    while batch := list(itertools.islice(loaded, PHOTOS_PER_BATCH)):
        with torch.no_grad():
            outputs = encoder(torch.from_numpy(np.concatenate(batch)).to(encoder.backbone.mean.device))
        by_photo = (np.split(output.cpu().numpy(), len(batch)) for output in outputs)
        yield from map(list, zip(*by_photo, strict=True))


def _in_onnx_runtime(encoder: Encoder, photos: Sequence[TrainingPhoto], load_views: LoadViews) -> Iterator[Encoded]:
    session = open_session(to_onnx(encoder, load_views(photos[0]), ["class_token", "selected"]).SerializeToString())

    def encode(photo: TrainingPhoto) -> Encoded:
        by_view = [session.run(None, {INPUT_NAME: view[None]}) for view in load_views(photo)]
        return [np.concatenate(output) for output in zip(*by_view, strict=True)]

    return ordered_map(encode, photos)
