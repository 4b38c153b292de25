"""Grouping a camera's photos into visits. The groups do not depend on the order in which the photos came."""

import sqlite3
from collections.abc import Iterable, Iterator

from mdcm_edge.results.timeline import UNDATED, Place

LONGEST_GAP = 60  # seconds between frames
LONGEST_VISIT = 600
LONGEST_BURST_GAP = 3600  # burst numbers come round again


def group(photos: Iterable[sqlite3.Row]) -> Iterator[list[sqlite3.Row]]:
    """Photos in order of time, to visits. A burst is never split."""
    visit: list[sqlite3.Row] = []
    for photo in photos:
        if visit:
            gap, length = photo["moment"] - visit[-1]["moment"], photo["moment"] - visit[0]["moment"]
            same_burst = photo["burst"] and photo["burst"] == visit[-1]["burst"] and length <= LONGEST_BURST_GAP
            if not same_burst and (gap > LONGEST_GAP or length > LONGEST_VISIT):
                yield visit
                visit = []
        visit.append(photo)
    if visit:
        yield visit


def regroup(connection: sqlite3.Connection, place: Place) -> None:
    """Mend the visits around a place at which a photo has come or gone. Of two that merge, the older id is kept."""
    if place.moment == UNDATED:
        query = "SELECT id, visit_id FROM photos WHERE camera = ? AND moment = ? AND name = ? AND visit_id IS NULL"
        changes = [(_new_visit(connection), row["id"]) for row in connection.execute(query, place).fetchall()]
    else:
        changes = list(_changes(connection, place))
    connection.executemany("UPDATE photos SET visit_id = ? WHERE id = ?", changes)


def _changes(connection: sqlite3.Connection, place: Place) -> Iterator[tuple[int, int]]:
    # Visits that end before this moment cannot change, so grouping starts again with the last one that began before it.
    (start,) = connection.execute(
        "SELECT min(moment) FROM photos WHERE visit_id = (SELECT visit_id FROM photos"
        " WHERE camera = ? AND moment < ? AND moment > ? ORDER BY moment DESC, name DESC LIMIT 1)",
        (place.camera, place.moment, UNDATED),
    ).fetchone()
    photos = connection.execute(
        "SELECT id, moment, burst, visit_id FROM photos WHERE camera = ? AND moment >= ? ORDER BY moment, name",
        (place.camera, place.moment if start is None else start),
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


def _new_visit(connection: sqlite3.Connection) -> int:
    return connection.execute("INSERT INTO visits DEFAULT VALUES").lastrowid or 0
