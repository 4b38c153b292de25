"""Grouping a camera's photos into visits. The groups do not depend on the order in which the photos came."""

import sqlite3
from collections.abc import Iterable, Iterator

from mdcm_edge.results.timeline import UNDATED, Place

LONGEST_GAP = 60  # seconds between frames
LONGEST_VISIT = 600
LONGEST_WITH_BURST = 3600  # burst numbers come round again

_PHOTOS = "SELECT id, moment, burst, visit_id FROM photos WHERE camera = :camera"


def goes_on(start: int, last: sqlite3.Row, photo: sqlite3.Row) -> bool:
    """Whether a photo belongs to the visit that began at `start` and has reached `last`. A burst is never split."""
    length = photo["moment"] - start
    if photo["burst"] and photo["burst"] == last["burst"] and length <= LONGEST_WITH_BURST:
        return True
    return photo["moment"] - last["moment"] <= LONGEST_GAP and length <= LONGEST_VISIT


def group(photos: Iterable[sqlite3.Row]) -> Iterator[list[sqlite3.Row]]:
    """Photos in order of time, to visits."""
    visit: list[sqlite3.Row] = []
    for photo in photos:
        if visit and not goes_on(visit[0]["moment"], visit[-1], photo):
            yield visit
            visit = []
        visit.append(photo)
    if visit:
        yield visit


def regroup(connection: sqlite3.Connection, place: Place) -> None:
    """Mend the visits around a place at which a photo has come or gone. Of two that merge, the older id is kept."""
    newest = connection.execute(f"{_PHOTOS} ORDER BY moment DESC, name DESC LIMIT 2", place._asdict()).fetchall()
    if place.moment == UNDATED:
        query = f"{_PHOTOS} AND moment = :moment AND name = :name AND +visit_id IS NULL"
        changes = [(_new_visit(connection), row["id"]) for row in connection.execute(query, place._asdict()).fetchall()]
    elif len(newest) == 2 and newest[0]["visit_id"] is None:  # the usual case, which need not read the whole visit
        photo, last = newest
        joins = goes_on(_start(connection, last), last, photo)
        changes = [(last["visit_id"] if joins else _new_visit(connection), photo["id"])]
    else:
        changes = list(_changes(connection, place))
    connection.executemany("UPDATE photos SET visit_id = ? WHERE id = ?", changes)


def _changes(connection: sqlite3.Connection, place: Place) -> Iterator[tuple[int, int]]:
    # Earlier visits cannot change, so grouping starts again with the last one that began before this moment.
    before = connection.execute(
        f"{_PHOTOS} AND moment < :moment AND moment > {UNDATED} ORDER BY moment DESC, name DESC LIMIT 1",
        place._asdict(),
    ).fetchone()
    photos = connection.execute(
        f"{_PHOTOS} AND moment >= :start ORDER BY moment, name",
        {"camera": place.camera, "start": _start(connection, before) if before else place.moment},
    )
    met: set[int] = set()
    for visit in group(photos):
        old_ids = {photo["visit_id"] for photo in visit} - {None}
        if visit[0]["moment"] > place.moment and len(old_ids) == 1 and not old_ids & met:
            break  # it begins where it did before, and so do all after it
        visit_id = min(old_ids - met, default=None) or _new_visit(connection)
        met |= old_ids
        yield from ((visit_id, photo["id"]) for photo in visit if photo["visit_id"] != visit_id)
    photos.close()


def _start(connection: sqlite3.Connection, photo: sqlite3.Row) -> int:
    return connection.execute("SELECT min(moment) FROM photos WHERE visit_id = ?", (photo["visit_id"],)).fetchone()[0]


def _new_visit(connection: sqlite3.Connection) -> int:
    return connection.execute("INSERT INTO visits DEFAULT VALUES").lastrowid or 0
