"""A camera's frames in order of time, and which of them each is compared with.

A frame's neighbours depend only on which frames there are, never on the order in which they came.
"""

import sqlite3
from datetime import datetime, timezone
from typing import NamedTuple

UNDATED = -(10**12)  # before any date. Such frames follow each other by name
BURST_SECONDS = 60
BURST_REACH = 2  # frames on each side
SLOT_SECONDS = 300  # the first frame of each such stretch stands for its time
SLOT_REACH = 8  # on each side, beyond the adjoining slot

_OF_CAMERA = "FROM frames WHERE model_id = :model_id AND camera = :camera"


class Place(NamedTuple):
    camera: str
    moment: int
    name: bytes

    @property
    def slot(self) -> int:
        return self.moment // SLOT_SECONDS


def moment_of(time: str | None) -> int:
    if time is None:
        return UNDATED
    parsed = datetime.fromisoformat(time)
    return int(parsed.replace(tzinfo=parsed.tzinfo or timezone.utc).timestamp())


class Timeline:
    """The frames of one camera that one model has seen."""

    def __init__(self, connection: sqlite3.Connection, model_id: int, place: Place) -> None:
        self._connection = connection
        self._place = place
        self._values = {"model_id": model_id, **place._asdict()}

    def burst(self) -> list[int]:
        """The ids of the frames just before and just after."""
        sides = [
            self._rows(
                f"SELECT id, moment {_OF_CAMERA} AND (moment, name) {side} (:moment, :name)"
                f" ORDER BY moment {order}, name {order} LIMIT {BURST_REACH}"
            )
            for side, order in (("<", "DESC"), (">", "ASC"))
        ]
        return [row["id"] for rows in sides for row in rows if abs(row["moment"] - self._place.moment) <= BURST_SECONDS]

    def other_times(self) -> list[int]:
        """The ids of frames from other times, the nearest first. With no time, no frame is known to be of another."""
        slots = sorted(self._slots(-1) + self._slots(+1), key=lambda slot: abs(slot - self._place.slot))
        return [self._first_in(slot)["id"] for slot in slots]

    def mark_dependants_stale(self) -> None:
        """Call it while the frame is at this place: after it has come, or before it goes."""
        self._connection.executemany("UPDATE frames SET stale = stale + 1 WHERE id = ?", zip(self.burst()))
        first = self._first_in(self._place.slot)
        if self._place.moment != UNDATED and (first["moment"], first["name"]) == self._place[1:]:
            reach = [self._place.slot, *self._slots(-1, SLOT_REACH + 1), *self._slots(+1, SLOT_REACH + 1)]
            self._rows(
                "UPDATE frames SET stale = stale + 1"
                f" WHERE id IN (SELECT id {_OF_CAMERA} AND moment >= :start AND moment < :end)",
                start=min(reach) * SLOT_SECONDS,
                end=(max(reach) + 1) * SLOT_SECONDS,
            )

    def _slots(self, direction: int, most: int = SLOT_REACH) -> list[int]:
        """Those that hold frames, going back or forward. The adjoining one is passed over: it may be the same visit."""
        slots: list[int] = []
        slot = self._place.slot + direction
        nearest = (
            f"min(moment) {_OF_CAMERA} AND moment >=" if direction > 0 else f"max(moment) {_OF_CAMERA} AND moment <"
        )
        while self._place.moment != UNDATED and len(slots) < most:
            ((moment,),) = self._rows(f"SELECT {nearest} :edge", edge=(slot + (direction > 0)) * SLOT_SECONDS)
            if moment in (None, UNDATED):
                break
            slots.append(slot := moment // SLOT_SECONDS)
        return slots

    def _first_in(self, slot: int) -> sqlite3.Row:
        query = f"SELECT id, moment, name {_OF_CAMERA} AND moment >= :start ORDER BY moment, name LIMIT 1"
        return self._rows(query, start=slot * SLOT_SECONDS)[0]

    def _rows(self, query: str, **values: int) -> list[sqlite3.Row]:
        return self._connection.execute(query, self._values | values).fetchall()
