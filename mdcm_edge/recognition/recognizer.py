"""The Python interface, which the commands use too."""

import logging
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from mdcm_edge.errors import MdcmEdgeError
from mdcm_edge.files import StrPath
from mdcm_edge.media.arrivals import DEFAULT_PATIENCE, Arrivals
from mdcm_edge.media.crop import Pixels
from mdcm_edge.media.picture import Picture, to_rgb
from mdcm_edge.media.scan import find_media
from mdcm_edge.model.folder import ModelFolder
from mdcm_edge.model.names import birds_not_listed, with_names
from mdcm_edge.progress import Track, untracked
from mdcm_edge.recognition.batch import Batch, Live
from mdcm_edge.recognition.detections import Detections
from mdcm_edge.recognition.engine_choice import choose_engine
from mdcm_edge.results.database import open_database
from mdcm_edge.results.record import Bird, Record, Visit
from mdcm_edge.results.rules import Rules
from mdcm_edge.results.site import Site
from mdcm_edge.results.store import Reading, Store

log = logging.getLogger(__name__)

Paths = StrPath | Iterable[StrPath]


class Recognizer:
    """A model, loaded on the fastest of its engines that runs on this machine, or on the one named.

    `species` is a list of the birds that may be named, `site` a table of cameras, and `names` a table of names.
    """

    def __init__(
        self,
        model_dir: StrPath = "model",
        engine: str | None = None,
        *,
        species: StrPath | None = None,
        site: StrPath | None = None,
        names: StrPath | None = None,
    ) -> None:
        self.model = ModelFolder.open(model_dir)
        labels = self.model.card.labels if names is None else with_names(self.model.card.labels, names)
        not_here = frozenset() if species is None else birds_not_listed(labels, species)
        self.rules = Rules(self.model.card.thresholds, {label.name: label for label in labels}, not_here)
        self._site = Site() if site is None else Site.read(site)
        self.pipeline, self.backend, self.precision = choose_engine(self.model, engine)
        self.engine = f"{self.backend}-{self.precision}"

    def identify(self, picture: Image.Image | Pixels) -> list[Bird]:
        """The birds in a Pillow image, or in a uint8 RGB array of [height, width, 3]. Nothing is stored."""
        if isinstance(picture, np.ndarray) and picture.dtype == np.uint8 and picture.shape[2:] == (3,):
            picture = Image.fromarray(picture)
        if not isinstance(picture, Image.Image) or not all(picture.size):
            raise MdcmEdgeError(
                "identify takes a Pillow image or a uint8 RGB array of [height, width, 3]. For files, use classify."
            )
        upright = Picture(to_rgb(ImageOps.exif_transpose(picture) or picture))
        return self.rules.birds(self.pipeline.look(upright).subjects)

    def classify(
        self,
        paths: Paths,
        results: StrPath | None = None,
        camera: str | None = None,
        boxes: StrPath | None = None,
        track: Track = untracked,
    ) -> Iterator[Record]:
        """A record for each file, and for each photo and video below each folder, in order.

        With a `results` folder, records are stored as they come, and stored answers are not computed again.
        """
        return self.classify_files(list(find_media(_several(paths))), results, camera, boxes, track)

    def classify_files(
        self,
        files: Sequence[str],
        results: StrPath | None = None,
        camera: str | None = None,
        boxes: StrPath | None = None,
        track: Track = untracked,
    ) -> Iterator[Record]:
        """As `classify`, for files that have been found already."""
        with self._batch(results, camera, files, boxes) as (batch, store):
            yield from (store.record(added.path_id) for added in batch.run(files, track))

    def visits(
        self,
        paths: Paths,
        results: StrPath | None = None,
        camera: str | None = None,
        boxes: StrPath | None = None,
        track: Track = untracked,
    ) -> Iterator[Visit]:
        """Classifies as `classify` does, and then gives the visits that those files belong to."""

        def visits(files: list[str]) -> Iterator[Visit]:
            with self._batch(results, camera, files, boxes) as (batch, store):
                visit_ids: dict[int, None] = {}
                for record in map(store.record, [added.path_id for added in batch.run(files, track)]):
                    if record.visit is None:
                        log.warning("%s is in no visit: %s.", record.file, record.error)
                    else:
                        visit_ids[record.visit] = None
                yield from map(store.visit, visit_ids)

        return visits(list(find_media(_several(paths))))

    def watch(
        self,
        folders: Paths,
        results: StrPath | None = None,
        camera: str | None = None,
        patience: float = DEFAULT_PATIENCE,
        stop: threading.Event | None = None,
    ) -> Iterator[Record]:
        """A record for each file that is not yet in `results`, then for each that arrives, until `stop` is set.

        A broken file is taken to be half-written until it has not changed for `patience` seconds.
        """
        return self._watch(Arrivals(_several(folders), patience), results, camera, stop or threading.Event())

    def _watch(
        self, arrivals: Arrivals, results: StrPath | None, camera: str | None, stop: threading.Event
    ) -> Iterator[Record]:
        def stands(reading: Reading) -> bool:
            return arrivals.is_final(reading.file, reading.signature, whole=reading.error is None)

        with self._batch(results, camera) as (batch, store), arrivals:
            while files := arrivals.wait_for_files(stop):
                live = Live(stands, arrivals.was_seen_arriving, stop)
                yield from (store.record(added.path_id) for added in batch.run(files, live=live) if added.is_news)

    @contextmanager
    def _batch(
        self, results: StrPath | None, camera: str | None, files: Sequence[str] = (), boxes: StrPath | None = None
    ) -> Iterator[tuple[Batch, Store]]:
        detections = None if boxes is None else Detections(boxes)
        given = detections.for_files(files) if detections else {}
        with open_database(None if results is None else Path(results)) as connection:
            store = Store(
                connection, self.model.card.id, self.engine, detections.checksum if detections else "", self.rules
            )
            yield Batch(self.pipeline, store, self._site, camera, given), store


def _several(paths: Paths) -> Iterable[StrPath]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths
