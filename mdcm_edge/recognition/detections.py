"""Boxes from a MegaDetector results file."""

import hashlib
import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

import msgspec

from mdcm_edge.errors import MdcmEdgeError
from mdcm_edge.files import StrPath
from mdcm_edge.media.crop import WHOLE_PICTURE, Box
from mdcm_edge.media.scan import path_parts
from mdcm_edge.model.labels import Kind
from mdcm_edge.recognition.pipeline import Detection
from mdcm_edge.results.station import camera_folder

log = logging.getLogger(__name__)

USUAL_THRESHOLD = 0.2
MOST_BOXES = 50
OVERHANG = 0.05  # how far a box may reach out of the picture
_KINDS: dict[str, Kind] = {"person": "person", "human": "person", "vehicle": "vehicle"}


class _Box(msgspec.Struct):
    category: str | int
    conf: float
    bbox: Box


class _Image(msgspec.Struct):
    file: str
    detections: list[_Box] | None = None
    failure: str | None = None


class _Detector(msgspec.Struct):
    typical_detection_threshold: float = USUAL_THRESHOLD


class _Info(msgspec.Struct):
    detector_metadata: _Detector | None = None


class _Results(msgspec.Struct):
    images: list[_Image]
    info: _Info = msgspec.field(default_factory=_Info)
    detection_categories: dict[str, str] = msgspec.field(default_factory=lambda: {"2": "person", "3": "vehicle"})


class Detections:
    def __init__(self, path: StrPath) -> None:
        self._path = path
        try:
            content = Path(path).read_bytes()
            self._results = msgspec.json.decode(content.decode("utf-8-sig"), type=_Results)
        except OSError as error:
            raise MdcmEdgeError(f"Cannot read {path} ({error.strerror}). Check the path.") from error
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise MdcmEdgeError(
                f"{path} is not a MegaDetector results file ({error}). Give the JSON file that its batch run wrote."
            ) from error
        self.checksum = hashlib.sha256(content).hexdigest()
        self._by_tail: defaultdict[tuple[str, ...], list[tuple[int, list[Detection] | None]]] = defaultdict(list)
        for image in self._results.images:
            parts, boxes = path_parts(image.file), self._boxes(image)
            # An absolute path may be from another computer, so only its end need fit: from the camera's folder on.
            ends = range(1, len(parts)) if PureWindowsPath(image.file).root else ()
            for start in (0, *(start for start in ends if camera_folder("/".join(parts[start:])))):
                self._by_tail[parts[start:]].append((start, boxes))

    def for_files(self, files: Sequence[str]) -> dict[str, list[Detection]]:
        """The boxes of each file that the detector looked at. Paths are compared from their ends."""
        claims = defaultdict(list)
        for file in files:
            if match := self._match(path_parts(os.path.abspath(file))):
                claims[id(match[1])].append((file, *match))
        found: dict[str, list[Detection]] = {}
        for rivals in claims.values():  # cameras reuse names, so an entry goes only to the file that fits it best
            longest = max(length for _, length, _ in rivals)
            best = {os.path.realpath(file) for file, length, _ in rivals if length == longest}
            found |= {file: boxes for file, length, boxes in rivals if length == longest and len(best) == 1}
        if not found:
            example = next((f", such as {image.file}" for image in self._results.images), "")
            raise MdcmEdgeError(
                f"None of these photos can be told among those of {self._path}{example}. Give its folder."
            )
        if len(found) < len(files):
            log.warning(
                "%s has no answer for %d of the files, so our own finder is used on them.",
                self._path,
                len(files) - len(found),
            )
        return found

    def _match(self, parts: tuple[str, ...]) -> tuple[int, list[Detection]] | None:
        for start in range(len(parts)):
            if entries := self._by_tail.get(parts[start:]):
                whole = [entry for entry in entries if entry[0] == 0]
                if not whole and len(entries) > 1:
                    return None
                boxes = (whole or entries)[0][1]
                return None if boxes is None else (len(parts) - start, boxes)
        return None

    def _boxes(self, image: _Image) -> list[Detection] | None:
        if image.failure or image.detections is None:
            return None
        threshold = (self._results.info.detector_metadata or _Detector()).typical_detection_threshold
        boxes = []
        for found in sorted(image.detections, key=lambda each: -each.conf)[:MOST_BOXES]:
            left, top, width, height = found.bbox
            if (
                min(left, top, width, height) < -OVERHANG
                or max(left + width, top + height) > 1 + OVERHANG
                or found.conf > 1
            ):
                raise MdcmEdgeError(
                    f"{self._path} has a box for {image.file} that is out of range. Boxes must be left, top, width "
                    "and height as fractions of the picture, with a confidence of at most 1."
                )
            if found.conf >= threshold and found.bbox.share_inside(WHOLE_PICTURE) > 0:
                category = self._results.detection_categories.get(str(found.category), "").casefold()
                box = Box.around(found.bbox.centre, max(width, 0.001), max(height, 0.001))
                boxes.append(Detection(box, found.conf, _KINDS.get(category)))
        return boxes
