"""The Python interface, which the commands use too."""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from mdcm_edge.errors import MdcmEdgeError
from mdcm_edge.files import StrPath
from mdcm_edge.media.arrivals import DEFAULT_PATIENCE, Arrivals
from mdcm_edge.media.crop import Pixels
from mdcm_edge.media.picture import UnreadablePhoto, photo_hash, read_photo, to_rgb
from mdcm_edge.media.scan import file_signature, find_photos
from mdcm_edge.model.folder import ModelFolder
from mdcm_edge.parallel import ordered_map
from mdcm_edge.recognition.engine_choice import choose_engine
from mdcm_edge.results.database import open_database
from mdcm_edge.results.record import Bird, Record
from mdcm_edge.results.store import Answer, Reading, Store

Paths = StrPath | Iterable[StrPath]


class Recognizer:
    """A model, loaded on the fastest of its engines that runs on this machine, or on the one named."""

    def __init__(self, model_dir: StrPath = "model", engine: str | None = None) -> None:
        self.model = ModelFolder.open(model_dir)
        self.pipeline, self.backend, self.precision = choose_engine(self.model, engine)
        self.engine = f"{self.backend}-{self.precision}"

    def identify(self, picture: Image.Image | Pixels) -> list[Bird]:
        """The birds in a Pillow image, or in a uint8 RGB array of [height, width, 3]. Nothing is stored."""
        if isinstance(picture, np.ndarray) and picture.dtype == np.uint8 and picture.shape[2:] == (3,):
            picture = Image.fromarray(picture)
        if not isinstance(picture, Image.Image):
            raise MdcmEdgeError(
                "identify takes a Pillow image or a uint8 RGB array of [height, width, 3]. For files, use classify."
            )
        return self.pipeline.rules.birds(self.pipeline.look(to_rgb(ImageOps.exif_transpose(picture) or picture)))

    def classify(self, paths: Paths, results: StrPath | None = None, camera: str | None = None) -> Iterator[Record]:
        """A record for each file and for each photo below each folder, in order.

        With a `results` folder, records are stored as they come, and stored answers are not computed again.
        """
        return self.classify_files(find_photos(_several(paths)), results, camera)

    def watch(
        self,
        folders: Paths,
        results: StrPath | None = None,
        camera: str | None = None,
        patience: float = DEFAULT_PATIENCE,
        stop: threading.Event | None = None,
    ) -> Iterator[Record]:
        """A record for each photo that is not yet in `results`, then for each that arrives, until `stop` is set.

        A broken file is taken to be half-written until it has not changed for `patience` seconds.
        """
        return self._watch(Arrivals(_several(folders), patience), results, camera, stop or threading.Event())

    def classify_files(self, files: Iterable[str], results: StrPath | None, camera: str | None) -> Iterator[Record]:
        """As `classify`, for files that have been found already."""
        with self._store(results) as store, closing(ordered_map(partial(self._read, store), files)) as readings:
            for reading in readings:
                yield store.add(reading, camera)[0]

    def _watch(
        self, arrivals: Arrivals, results: StrPath | None, camera: str | None, stop: threading.Event
    ) -> Iterator[Record]:
        with self._store(results) as store, arrivals:
            while files := arrivals.wait_for_files(stop):
                with closing(ordered_map(partial(self._read, store), files)) as readings:
                    for reading in readings:
                        if arrivals.is_final(reading.file, reading.signature, whole=reading.error is None):
                            record, is_news = store.add(reading, camera)
                            if is_news:
                                yield record
                        if stop.is_set():
                            return

    @contextmanager
    def _store(self, results: StrPath | None) -> Iterator[Store]:
        with open_database(None if results is None else Path(results)) as connection:
            yield Store(connection, self.model.card.id, self.engine, self.pipeline.rules)

    def _read(self, store: Store, file: str) -> Reading:
        signature = file_signature(file)
        photo = store.photo_at(file, signature)
        if photo and store.has_answer(photo):
            return Reading(file, signature, photo)
        try:
            content = read_photo(file)
            photo = photo_hash(content)
            if store.has_answer(photo):
                return Reading(file, signature, photo)
            picture = self.pipeline.decode(content)
        except UnreadablePhoto as error:
            return Reading(file, signature, error=str(error))
        return Reading(file, signature, photo, Answer(self.pipeline.look(picture.image), picture.notes))


def _several(paths: Paths) -> Iterable[StrPath]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths
