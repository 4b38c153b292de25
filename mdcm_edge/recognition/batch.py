"""Classifying files into a store: first each by itself, and then in the light of its camera's other frames."""

import logging
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cache, lru_cache
from typing import NamedTuple

from mdcm_edge.files import as_text
from mdcm_edge.media.exif import CameraNotes
from mdcm_edge.media.picture import Picture, UnreadablePhoto, decode, peek_at_notes, photo_hash, read_photo
from mdcm_edge.media.scan import file_signature, is_video_name
from mdcm_edge.media.video import video_hash
from mdcm_edge.parallel import ordered_map
from mdcm_edge.progress import Track, untracked
from mdcm_edge.recognition.pipeline import Detection, Pipeline
from mdcm_edge.recognition.revision import Notebook, revise
from mdcm_edge.recognition.scene import Scene
from mdcm_edge.recognition.video import look_at_video
from mdcm_edge.results.frames import FrameToKeep, StaleFrame
from mdcm_edge.results.site import Site
from mdcm_edge.results.station import Station, default_camera
from mdcm_edge.results.store import Added, Answer, Reading, Store, location_of, place_of
from mdcm_edge.results.timeline import BURST_REACH, SLOT_REACH, UNDATED, Place

log = logging.getLogger(__name__)

SCENES_CACHED = 64


class Live(NamedTuple):
    """For the files of a folder that is being watched."""

    stands: Callable[[Reading], bool]  # False for a file that is still being written
    was_seen_arriving: Callable[[str], bool]
    stop: threading.Event


class _Planned(NamedTuple):
    number: int  # in the order in which the files were given
    file: str
    place: Place


class _Stored(NamedTuple):
    planned: _Planned
    added: Added | None  # None if the reading did not stand


class Batch:
    def __init__(
        self, pipeline: Pipeline, store: Store, site: Site, camera: str | None, boxes: Mapping[str, list[Detection]]
    ) -> None:
        self._pipeline = pipeline
        self._store = store
        self._site = site
        self._named_station = (site.named(camera) or Station(camera)) if camera else None
        self._boxes = boxes
        self._scene = lru_cache(SCENES_CACHED)(self._load_scene)
        self._warn_once = cache(log.warning)

    def run(self, files: Sequence[str], track: Track = untracked, live: Live | None = None) -> Iterator[Added]:
        """The files in their given order, each once its answer is settled."""
        stored = self._store_each(self._plan(track(files, "Reading the times", len(files))), live)
        ready = _once_neighbours_are_in(track(stored, "Classifying", len(files)))
        settled: dict[int, Added | None] = {}
        next_number = 0
        with closing(stored), closing(ordered_map(self._settled, ready, queued_per_core=2)) as revised:
            for planned, added in revised:
                settled[planned.number] = added
                while next_number in settled:
                    if in_turn := settled.pop(next_number):
                        yield in_turn
                    next_number += 1
        yield from filter(None, settled.values())  # left over if watching was stopped
        with self._store.frames() as frames:
            earlier = frames.stale_ids()
        deque(ordered_map(self._revise, earlier), maxlen=0)

    def _plan(self, files: Iterable[str]) -> list[_Planned]:
        """Camera by camera, in order of time, so that a frame's neighbours are read soon after it."""
        planned = []
        for number, file in enumerate(files):
            known = self._store.unchanged_photo(file, file_signature(file))
            notes = known[1] if known else peek_at_notes(file)
            planned.append(_Planned(number, file, place_of(file, notes, self._station(file, notes))))
        turn = {camera: turn for turn, camera in enumerate(dict.fromkeys(each.place.camera for each in planned))}
        return sorted(planned, key=lambda each: (turn[each.place.camera], each.place))

    def _station(self, file: str, notes: CameraNotes) -> Station | None:
        if self._named_station or not self._site:
            return self._named_station
        location = as_text(location_of(file))
        station = self._site.station_of(location, notes.serial)
        if station is None:
            self._warn_once(
                "The site file has no line for the camera %s.", default_camera(as_text(file), location, notes.serial)
            )
        return station

    def _store_each(self, plan: list[_Planned], live: Live | None) -> Generator[_Stored, None, None]:
        # Videos are left to this thread, and each spreads its own frames over the cores.
        photos = ordered_map(lambda each: None if is_video_name(each.file) else self._read(each.file), plan)
        with closing(photos):
            for planned, photo in zip(plan, photos, strict=True):
                reading = photo or self._read(planned.file)
                if live is None or live.stands(reading):
                    is_live = live is not None and live.was_seen_arriving(reading.file)
                    yield _Stored(
                        planned, self._store.add(reading, self._station(reading.file, reading.notes), is_live)
                    )
                else:
                    yield _Stored(planned, None)
                if live and live.stop.is_set():
                    return

    def _read(self, file: str) -> Reading:
        signature = file_signature(file)
        if (known := self._store.unchanged_photo(file, signature)) and self._store.has_answer(known[0]):
            return Reading(file, signature, known[1], known[0])
        try:
            content = None if is_video_name(file) else read_photo(file)
            photo = video_hash(file) if content is None else photo_hash(content)
            if self._store.has_answer(photo):
                return Reading(file, signature, peek_at_notes(file), photo)
            if content is None:
                return Reading(file, signature, CameraNotes(), photo, Answer(look_at_video(self._pipeline, file)))
            picture = decode(content)
            look = self._pipeline.look(picture, self._boxes.get(file))
        except UnreadablePhoto as error:
            return Reading(file, signature, peek_at_notes(file), error=str(error))
        frame = FrameToKeep(look.scene.pack(), Notebook.of(look).pack()) if look.scene else None
        return Reading(file, signature, picture.notes, photo, Answer(look.subjects, frame))

    def _settled(self, stored: _Stored) -> _Stored:
        if stored.added and stored.added.frame_id:
            self._revise(stored.added.frame_id)
        return stored

    def _revise(self, frame_id: int) -> None:
        with self._store.frames() as frames:
            frame = frames.if_stale(frame_id)
        if frame is None:
            return
        notebook = Notebook.unpack(frame.notebook)
        burst, other_times = ([self._scene(other) for other in ids] for ids in (frame.burst, frame.other_times))
        picture = cache(lambda: _picture_of(frame))
        subjects = revise(self._pipeline, notebook, self._scene(frame_id), burst, other_times, picture)
        with self._store.frames(to_write=True) as frames:
            frames.revise(frame, subjects, notebook.pack())

    def _load_scene(self, frame_id: int) -> Scene:
        with self._store.frames() as frames:
            return Scene.unpack(frames.scene(frame_id))


def _once_neighbours_are_in(stored: Iterable[_Stored]) -> Iterator[_Stored]:
    """Holds each frame back until all that it is compared with have been stored."""
    waiting: deque[tuple[int, _Stored]] = deque()  # each with the count of steps at which it is ready
    steps, last_step, camera = 0, None, None
    for each in stored:
        place = each.planned.place
        if place.camera != camera:
            steps, camera = steps + SLOT_REACH + 1, place.camera
        reach = 0
        if each.added and each.added.frame_id:
            step, reach = (place, BURST_REACH) if place.moment == UNDATED else ((camera, place.slot), SLOT_REACH + 1)
            steps, last_step = steps + (step != last_step), step
        waiting.append((steps + reach, each))
        while waiting and waiting[0][0] <= steps:
            yield waiting.popleft()[1]
    yield from (each for _, each in waiting)


def _picture_of(frame: StaleFrame) -> Picture | None:
    """None once the card has gone."""
    for file in filter(os.path.exists, frame.files):
        try:
            if photo_hash(content := read_photo(file)) == frame.photo:
                return decode(content)
        except UnreadablePhoto:
            continue
    return None
