import json
import queue
import shutil
import signal
import threading
import time
from pathlib import Path

import pytest
from watchdog.observers.api import BaseObserver

from helpers import bird_jpeg, csv_rows, write
from mdcm_edge import Recognizer
from mdcm_edge.media import arrivals

pytestmark = pytest.mark.usefixtures("model")

FEED = Path("feed")
LONGER_THAN_SETTLING = 4 * arrivals.SETTLE_SECONDS


def in_background(items):
    """A function that gives the next item, and fails where a test would otherwise hang."""
    arrived = queue.Queue()
    threading.Thread(target=lambda: [arrived.put(item) for item in items], daemon=True).start()
    return lambda: arrived.get(timeout=60)


@pytest.fixture
def watch(launch):
    FEED.mkdir()

    def start(*options):
        process = launch("watch", FEED, "--format", "jsonl", *options)
        return process, in_background(map(json.loads, process.stdout))

    return start


def test_what_is_there_then_each_arrival_once_it_is_whole(cli, watch):
    write(FEED / "old.jpg", bird_jpeg(number=1))
    process, next_record = watch()
    assert next_record()["file"] == "feed/old.jpg"

    content = bird_jpeg("blue_longbill")
    slow = write(FEED / "2024/05/slow.jpg", content[:4000])
    time.sleep(LONGER_THAN_SETTLING)
    write(FEED / "upload.part", bird_jpeg(number=2)).rename(FEED / "quick.jpg")
    assert next_record()["file"] == "feed/quick.jpg"
    with slow.open("ab") as file:
        file.write(content[4000:])
    record = next_record()
    assert (record["file"], record["species"]) == ("feed/2024/05/slow.jpg", "blue_longbill")

    assert [row["status"] for row in csv_rows(cli("export", "--to", "csv").stdout)] == ["identified"] * 3
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 0
    assert "3 files" in process.stderr.read()


def test_a_file_that_stays_broken_fails_until_it_is_completed(cli, watch):
    write(FEED / "a.jpg", bird_jpeg()[:4000])
    _, next_record = watch("--patience", 0.5)
    assert next_record()["status"] == "failed"
    write(FEED / "a.jpg", bird_jpeg())
    assert next_record()["status"] == "identified"
    assert [row["status"] for row in csv_rows(cli("export", "--to", "csv").stdout)] == ["identified"]


def test_a_restart_repeats_nothing_and_an_overwritten_file_is_a_new_photo(watch):
    write(FEED / "a.jpg", bird_jpeg(number=1))
    process, next_record = watch()
    assert next_record()["file"] == "feed/a.jpg"
    process.kill()

    write(FEED / "b.jpg", bird_jpeg(number=2))
    process, next_record = watch()
    assert next_record()["file"] == "feed/b.jpg"
    write(FEED / "a.jpg", bird_jpeg("yellow_cap"))
    assert next_record()["species"] == "yellow_cap"
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 0


def test_a_folder_that_is_removed_and_comes_back(watch):
    write(FEED / "a.jpg", bird_jpeg(number=1))
    _, next_record = watch()
    assert next_record()["file"] == "feed/a.jpg"
    shutil.rmtree(FEED)
    time.sleep(LONGER_THAN_SETTLING)
    write(FEED / "b.jpg", bird_jpeg(number=2))
    assert next_record()["file"] == "feed/b.jpg"


@pytest.mark.parametrize("means", ["events", "scans"])
def test_events_and_scans_each_find_new_photos(monkeypatch, means):
    def no_events(*_, **__):
        raise OSError("inotify watch limit reached")

    if means == "events":
        monkeypatch.setattr(arrivals, "SCAN_SECONDS", 3600)
    else:
        monkeypatch.setattr(BaseObserver, "schedule", no_events)
    write(FEED / "a.jpg", bird_jpeg(number=1))
    stop = threading.Event()
    next_record = in_background(Recognizer().watch(FEED, stop=stop))
    try:
        assert next_record().file == "feed/a.jpg"
        write(FEED / ".hidden/b.jpg", bird_jpeg(number=2))
        write(FEED / "new/c.jpg", bird_jpeg(number=3))
        assert next_record().file == "feed/new/c.jpg"
    finally:
        stop.set()


def test_a_missing_folder(cli):
    assert "feed is not a folder" in cli.error("watch", FEED)
