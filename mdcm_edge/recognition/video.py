"""Looking at a video: each sample as a frame, with the samples around it as its burst."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from mdcm_edge.media.video import Sample, sample_video
from mdcm_edge.parallel import ordered_map
from mdcm_edge.recognition.pipeline import Look, Pipeline
from mdcm_edge.recognition.revision import Notebook, revise
from mdcm_edge.recognition.scene import Scene
from mdcm_edge.results.record import Subject
from mdcm_edge.results.timeline import BURST_REACH

QUEUED_PER_CORE = 1  # a 4K frame takes 33 MB


class _Looked(NamedTuple):
    sample: Sample
    look: Look


def look_at_video(pipeline: Pipeline, file: str) -> list[Subject]:
    """The subjects of all its samples, each with its time."""

    def revised(frame_and_burst: tuple[_Looked, list[Scene]]) -> list[Subject]:
        (sample, look), burst = frame_and_burst
        subjects = look.subjects
        if look.scene:
            subjects = revise(pipeline, Notebook.of(look), look.scene, burst, [], lambda: sample.picture)
        return [msgspec.structs.replace(subject, seconds=sample.seconds) for subject in subjects]

    looked = ordered_map(lambda each: _Looked(each, pipeline.look(each.picture)), sample_video(file), QUEUED_PER_CORE)
    return [each for subjects in ordered_map(revised, _with_bursts(looked), QUEUED_PER_CORE) for each in subjects]


def _with_bursts(frames: Iterable[_Looked]) -> Iterator[tuple[_Looked, list[Scene]]]:
    before: deque[Scene | None] = deque(maxlen=BURST_REACH)
    waiting: deque[_Looked] = deque()

    def release() -> tuple[_Looked, list[Scene]]:
        frame = waiting.popleft()
        burst = [scene for scene in (*before, *(later.look.scene for later in waiting)) if scene]
        before.append(frame.look.scene)
        return frame, burst

    for frame in frames:
        waiting.append(frame)
        if len(waiting) > BURST_REACH:
            yield release()
    while waiting:
        yield release()
