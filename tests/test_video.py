import os
import struct
from pathlib import Path

import pytest

from helpers import csv_rows, write, write_video
from mdcm_edge.training.data.drawn import draw_bird

pytestmark = pytest.mark.usefixtures("model")


def clip(name, codec):
    species = ["yellow_cap"] * 3 + ["red_crest"] * 2 + ["yellow_cap"]
    return write_video(Path(name), [draw_bird(each, 100 + number) for number, each in enumerate(species)], codec)


@pytest.mark.parametrize(("suffix", "codec"), [("mp4", "mp4v"), ("AVI", "MJPG"), ("mov", "mp4v"), ("mkv", "MJPG")])
def test_a_video_is_a_visit_with_each_of_its_species(cli, suffix, codec):
    clip(f"card/clip.{suffix}", codec)
    (visit,), (record,) = cli.visits("card"), cli.records("card")
    assert [(each["species"], each["count"], each["frames"]) for each in visit["sightings"]] == [
        ("yellow_cap", 1, 8),
        ("red_crest", 1, 4),
    ]
    assert 3 <= visit["sightings"][1]["seconds"] < 5
    assert (record["species"], record["visit"], record["birds"]) == ("yellow_cap", visit["visit"], visit["sightings"])
    assert csv_rows(cli("export", "--to", "csv").stdout)[0]["birds"] == "2"


def test_a_video_with_no_frames_fails_alone_and_names_its_codec(cli):
    content = clip("card/whole.avi", "MJPG").read_bytes()
    write(Path("card/a.avi"), content.replace(b"MJPG", b"ZZ99"))
    write(Path("card/b.avi"), content[: content.index(b"movi") + 4])
    write(Path("card/c.avi"), content[: len(content) // 2])
    write(Path("card/d.mp4"), b"")
    os.mkfifo("card/e.mp4")
    *failed, whole = cli.records("card")
    causes = ["its codec is ZZ99", "its codec is MJPG", "cut short", "header is damaged", "not a regular file"]
    for record, cause in zip(failed, causes, strict=True):
        assert (record["status"], cause in record["error"]) == ("failed", True), record["error"]
    assert whole["status"] == "identified"


def test_a_playlist_in_disguise_is_not_followed(cli):
    clip("private.mp4", "mp4v")
    (record,) = cli.records(write(Path("a.mp4"), b"ffconcat version 1.0\nfile private.mp4\n"))
    assert record["error"].startswith("not an MP4")


def test_an_mkv_is_judged_whole_by_its_bytes_since_its_sound_may_outlast_its_picture(cli):
    content = clip("whole.mkv", "MJPG").read_bytes()
    longer = content.replace(struct.pack(">d", 6000), struct.pack(">d", 60_000))
    assert longer != content
    files = write(Path("a.mkv"), longer), write(Path("b.mkv"), content[: len(content) // 2])
    assert [record["status"] for record in cli.records(*files)] == ["identified", "failed"]


def test_a_videos_name_is_never_an_address_or_a_pattern(cli):
    content = clip("clip.mp4", "mp4v").read_bytes()
    names = ["concat:clip.mp4", "%03d.mp4", os.fsdecode(b"latin\xe9.mp4")]
    for padding, name in enumerate(names):
        write(Path(name), content + bytes(8 * padding))
    Path("clip.mp4").unlink()
    assert [record["species"] for record in cli.records(*names)] == ["yellow_cap"] * 3
