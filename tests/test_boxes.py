import json
from pathlib import Path

import pytest
from PIL import Image

from helpers import bird_jpeg, encoded, write
from mdcm_edge.training.data.drawn import draw_bird

pytestmark = pytest.mark.usefixtures("model")

LEFT, RIGHT = [0.05, 0.1, 0.17, 0.2], [0.6, 0.5, 0.17, 0.2]


def detection(box, conf=0.9, category="1"):
    return {"category": category, "conf": conf, "bbox": box}


def results(images, **more):
    entries = [
        {"file": file} | ({"failure": "no"} if found is None else {"detections": found}) for file, found in images
    ]
    content = {
        "info": {"format_version": "1.6"},
        "detection_categories": {"1": "animal", "2": "person"},
        "images": entries,
    }
    return write(Path("md.json"), json.dumps(content | more).encode("utf-8-sig"))


@pytest.fixture
def frame():
    image = Image.new("RGB", (1280, 960), (150, 180, 150))
    for species, box in (("red_crest", LEFT), ("blue_longbill", RIGHT)):
        image.paste(draw_bird(species, 100), (round(box[0] * 1280) - 51, round(box[1] * 960) - 24))
    return write(Path("card/cam1/IMG_1.JPG"), encoded(image, quality=90))


def test_each_box_is_cropped_and_named_and_weak_ones_are_dropped(cli, frame):
    boxes = results([("cam1\\IMG_1.JPG", [detection(LEFT, 0.8), detection(RIGHT), detection([0, 0, 1, 1], 0.1)])])
    birds = cli.records("card", "--boxes", boxes)[0]["birds"]
    assert sorted((bird["box"], bird["score"], bird["top"][0][0]) for bird in birds) == [
        (LEFT, 0.8, "red_crest"),
        (RIGHT, 0.9, "blue_longbill"),
    ]
    assert [bird["box"] for bird in cli.records("card")[0]["birds"]] == [[0, 0, 1, 1]]
    assert cli.records("card", "--boxes", results([("cam1/IMG_1.JPG", [])]))[0]["status"] == "empty"


def test_a_person_is_never_given_a_birds_name(cli):
    photo = write(Path("a.jpg"), bird_jpeg())
    (bird,) = cli.records(photo, "--boxes", results([("a.jpg", [detection([0, 0, 1, 1], category="2")])]))[0]["birds"]
    assert (bird["status"], bird["kind"], bird["confidence"] > 0.7) == ("unknown", "person", True)


def test_a_file_that_the_detector_did_not_see_is_never_empty(cli, frame):
    for number, name in enumerate(["cam1/IMG_2.JPG", "cam2/IMG_1.JPG"]):
        write(Path("card", name), bird_jpeg(number=number))
    boxes = results([("D:\\survey\\cam1\\IMG_1.JPG", []), ("D:\\survey\\cam1\\IMG_2.JPG", None)])
    assert "no answer for 2 of the files" in cli("classify", "card", "--boxes", boxes).stderr
    assert [len(record["birds"]) for record in cli.records("card", "--boxes", boxes)] == [0, 1, 1]


def test_a_name_that_fits_two_cameras_is_given_to_neither(cli, frame):
    write(Path("card/cam2/IMG_1.JPG"), bird_jpeg())
    assert "None of these photos" in cli.error("classify", "card", "--boxes", results([("IMG_1.JPG", [])]))


@pytest.mark.parametrize("root", ["", "/survey/"])
def test_another_cameras_boxes_are_not_taken_for_these(cli, root):
    write(Path("cam2/DCIM/100MEDIA/IMG_1.JPG"), bird_jpeg())
    boxes = results([(f"{root}cam1/DCIM/100MEDIA/IMG_1.JPG", [])])
    assert "None of these photos" in cli.error("classify", "cam2", "--boxes", boxes)


def test_files_that_cannot_be_used(cli, frame):
    assert "out of range" in cli.error("classify", frame, "--boxes", results([("a", [detection([5, 5, 90, 90])])]))
    assert "not a MegaDetector results file" in cli.error("classify", frame, "--boxes", write(Path("a.json"), b"[]"))
    assert "Cannot read nowhere" in cli.error("classify", frame, "--boxes", "nowhere")
    assert not Path("results").exists()
