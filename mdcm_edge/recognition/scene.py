"""What is kept of a frame, so that the camera's other frames can be compared with it."""

from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image

from mdcm_edge.media.crop import Pixels
from mdcm_edge.media.picture import to_jpeg
from mdcm_edge.recognition.regions import Map

THUMBNAIL_QUALITY = 60
DARK_LEVEL = 16  # added before taking logarithms, so that noise in the dark is not taken for change


@dataclass(frozen=True)
class Scene:
    """Always read back from its stored form, so that a frame compares alike whether it is new or from the store."""

    grid: tuple[int, int]
    packed_scores: bytes  # scores, then hints
    packed_features: bytes
    thumbnail: bytes  # a grey JPEG

    @classmethod
    def of(cls, view: Pixels, scores: Map, hints: Map, features: NDArray[np.float32]) -> "Scene":
        largest = np.abs(features).max(-1, keepdims=True) + 1e-6
        return cls(
            (scores.shape[0], scores.shape[1]),
            np.rint(255 * np.stack([scores, hints])).astype(np.uint8).tobytes(),
            np.rint(127 * features / largest).astype(np.int8).tobytes(),
            to_jpeg(np.asarray(Image.fromarray(view).convert("L")), THUMBNAIL_QUALITY),
        )

    @classmethod
    def unpack(cls, stored: bytes) -> "Scene":
        return msgspec.msgpack.decode(stored, type=cls)

    def pack(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @property
    def scores(self) -> Map:
        return self._maps[0]

    @property
    def hints(self) -> Map:
        return self._maps[1]

    @property
    def suspicion(self) -> Map:
        return self._maps.max(0)

    @cached_property
    def _maps(self) -> NDArray[np.float32]:
        return np.divide(np.frombuffer(self.packed_scores, np.uint8), 255, dtype=np.float32).reshape(2, *self.grid)

    @cached_property
    def features(self) -> NDArray[np.float32]:
        """A unit vector for each patch."""
        features = np.frombuffer(self.packed_features, np.int8).reshape(*self.grid, -1).astype(np.float32)
        return features / (np.linalg.norm(features, axis=-1, keepdims=True) + 1e-6)

    @cached_property
    def brightness(self) -> Map:
        """In logarithms, where a change of exposure is a constant."""
        return np.log(simplejpeg.decode_jpeg(self.thumbnail, "GRAY")[:, :, 0] + np.float32(DARK_LEVEL))

    def similarity(self, other: "Scene") -> Map:
        return np.einsum("rcf,rcf->rc", self.features, other.features)
