import json
import shutil

import pytest

from helpers import bird_jpeg, write
from mdcm_edge.recognition.evaluation import calibration_error

pytestmark = pytest.mark.usefixtures("model")


def evaluation(cli, folder):
    return json.loads(cli("evaluate", folder, "--format", "json").stdout)


def test_the_test_part_is_scored_as_classify_answers_it(cli, birds):
    result = evaluation(cli, birds)
    right = [record["birds"][0]["top"][0][0] in record["file"] for record in cli.records(birds / "test")]
    assert (result["images"], result["top1"], result["top5"]) == (20, sum(right) / 20, 1)
    assert (result["backend"], result["precision"]) == ("cpu", "fp32")


def test_labels_map_by_name_and_mistakes_are_listed(cli, photos):
    shutil.rmtree(photos / "blue_longbill")
    shutil.rmtree(photos / "white_hood")
    (photos / "aardvark").mkdir()
    for number in (100, 101):
        write(photos / f"yellow_cap/{number}.jpg", bird_jpeg("red_crest", number))
    result = evaluation(cli, photos)
    assert result["top1"] == 10 / 12
    assert result["per_species"] == [
        {"species": "yellow_cap", "images": 7, "top1": 5 / 7},
        {"species": "red_crest", "images": 5, "top1": 1},
    ]
    assert result["confusions"] == [{"species": "yellow_cap", "taken_for": "red_crest", "images": 2}]
    assert "Top-1 83.3% and top-5 100.0%, on 12 photos." in cli("evaluate", photos).stdout


def test_what_cannot_be_scored_is_left_out_and_counted(cli, birds, photos):
    shutil.copy(birds / "train/red_crest/00.jpg", photos / "red_crest/renamed.jpg")
    write(photos / "red_crest/broken.jpg", b"")
    write(photos / "dodo/1.jpg", bird_jpeg())
    result = evaluation(cli, photos)
    assert (result["images"], result["left_out"]) == (20, {"trained_on": 1, "label_not_in_model": 1, "unreadable": 1})
    assert "1 because the model was trained on them" in cli("evaluate", photos).stderr


def test_the_shares_and_the_calibration_error_follow_from_the_records(cli, photos):
    write(photos / "yellow_cap/misfiled.jpg", bird_jpeg("red_crest"))
    result = evaluation(cli, photos)
    named = [record["species"] in record["file"] for record in cli.records(photos) if record["species"]]
    assert (result["identified"], result["empty"]) == (len(named) / 21, 0)
    assert result["identified_right"] == pytest.approx(1 - 1 / len(named))
    assert calibration_error([(0.9, True), (0.9, False), (0.2, True), (1.0, True)]) == pytest.approx((0.8 + 0.8) / 4)


def test_training_photos_alone_give_no_score(cli, birds):
    assert "80 because the model was trained on them" in cli.error("evaluate", birds / "train")
