"""Test photos pasted small into empty trap frames: `python benchmarks/pasted.py MODEL DATA FRAMES LABELS.csv`.

Each case is classified by itself, as a user's only frames would be. A burst is three frames that the camera took in a
row, so that its light and wind are real. `--training` takes training photos, for choosing settings.
"""

import argparse
import random
import tempfile
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from PIL import Image
from traps import read_labels

from mdcm_edge import Recognizer
from mdcm_edge.media.crop import WHOLE_PICTURE, Box
from mdcm_edge.media.picture import decode, read_photo
from mdcm_edge.model.labels import LabelledPhoto
from mdcm_edge.parallel import ordered_map
from mdcm_edge.training.data.layouts import read_dataset

BURST = 3


class Case(NamedTuple):
    name: str
    width: int
    frames: int
    hop: int  # the most pixels that the bird moves each way between frames


CASES = [
    Case("400 px, one frame", 400, 1, 0),
    Case("200 px, a burst in which it hops", 200, BURST, 150),
    Case("200 px, a burst in which it sits still", 200, BURST, 0),
]


class Outcome(NamedTuple):
    found: bool
    right: bool
    whole_frame_right: bool


def try_case(recognizer: Recognizer, case: Case, photo: LabelledPhoto, bursts: list[list[Image.Image]]) -> Outcome:
    chance = random.Random(f"{case.name} {Path(photo.file).name}")
    bird = decode(read_photo(photo.file)).image
    bird = bird.resize((case.width, round(case.width * bird.height / bird.width)), Image.Resampling.LANCZOS)
    burst = chance.choice(bursts)
    frames = burst if case.frames == BURST else [chance.choice(burst)]
    width, height = frames[0].size
    x = chance.randint(case.hop, width - bird.width - case.hop)
    y = chance.randint(case.hop, round(0.93 * height) - bird.height - case.hop)
    with tempfile.TemporaryDirectory() as folder:
        places = []
        for number, empty in enumerate(frames):
            left, top = x + chance.randint(-case.hop, case.hop), y + chance.randint(-case.hop, case.hop)
            frame = empty.copy()
            frame.paste(bird, (left, top))
            frame.save(f"{folder}/{number}.jpg", quality=90, exif=empty.getexif())
            places.append(Box(left / width, top / height, bird.width / width, bird.height / height))
        judged = chance.randrange(len(frames))
        record = list(recognizer.classify(folder))[judged]
        whole = recognizer.pipeline.identify(decode(read_photo(record.file)), WHOLE_PICTURE, None)
    return Outcome(
        found=bool(record.birds) and record.birds[0].box.overlap(places[judged]) > 0.3,
        right=bool(record.birds) and record.birds[0].top[0][0] == photo.label,
        whole_frame_right=whole.top[0][0] == photo.label,
    )


def main() -> None:
    parser = argparse.ArgumentParser()
    for name in ("model", "data", "frames", "labels"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--photos", type=int, default=500)
    parser.add_argument("--training", action="store_true")
    given = parser.parse_args()

    recognizer, dataset = Recognizer(given.model), read_dataset(given.data)
    photos = random.Random(0).sample(dataset.training if given.training else dataset.test, given.photos)
    labels = read_labels(given.frames, given.labels)
    empties = [Image.open(file) for file in sorted(labels) if labels[file]["content"] == "empty"]
    for empty in empties:
        empty.load()
    bursts = [empties[start : start + BURST] for start in range(0, len(empties), BURST)]

    records = recognizer.classify(photo.file for photo in photos)
    alone = [
        bool(each.birds) and each.birds[0].top[0][0] == photo.label for each, photo in zip(records, photos, strict=True)
    ]
    print("| Case | Found | Top-1 | Top-1 from the whole frame |\n|---|---|---|---|")
    print(f"| The {len(photos)} photos themselves | | {fmean(alone):.1%} | |")
    for case in CASES:
        outcomes = list(ordered_map(lambda photo, case=case: try_case(recognizer, case, photo, bursts), photos))
        print(f"| {case.name} |", *(f"{fmean(column):.1%} |" for column in zip(*outcomes, strict=True)), flush=True)


if __name__ == "__main__":
    main()
