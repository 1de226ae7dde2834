"""What people do with flakes and say about them."""

from collections.abc import Collection, Sequence
from typing import Annotated, Any

from pydantic import Field
from sqlalchemy import Connection, Row, select

from flakescope.core.errors import FlakescopeError
from flakescope.core.settings import Settings
from flakescope.db.connection import Database, insert_rows, update_rows
from flakescope.db.measured import apply_measurements, thickness_columns
from flakescope.db.query import flake_row
from flakescope.db.records import Decision, Line, Name, Notes, State
from flakescope.db.scans import survey_by_id
from flakescope.db.schema import flakes, measurements, stacks, tags, terraces
from flakescope.optics.materials import load_material


class Entry(Settings):
    """All that a person can enter, with its limits."""

    person: Line = ""
    state: State | None = None
    decision: Decision | None = None
    stars: Annotated[int, Field(ge=0, le=5)] | None = None
    notes: Notes | None = None
    tags: Annotated[tuple[Name, ...], Field(max_length=50)] = ()
    afm_nm: Annotated[float, Field(gt=0, le=100_000)] | None = None
    layers: Annotated[int, Field(ge=1, le=10_000)] | None = None


class Inventory:
    """Each call changes all the flakes that it names, or none."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def reserve(self, flake_ids: Sequence[int], person: str) -> None:
        with self._database.write() as connection:
            reserve(connection, flake_ids, person)

    def release(self, flake_ids: Sequence[int], person: str | None = None) -> None:
        self.set_state(flake_ids, "available", person)

    def set_state(self, flake_ids: Sequence[int], state: str, person: str | None = None) -> None:
        """With `person`, flakes that someone else has reserved are refused."""
        if Entry.check({"state": state}).state == "reserved":
            return self.reserve(flake_ids, person or "")
        with self._database.write() as connection:
            for flake in [_open(connection, flake_id) for flake_id in flake_ids]:
                if flake.state == "reserved" and person is not None and not same_person(flake.reserved_by, person):
                    raise FlakescopeError(_why_taken(connection, flake))
                if flake.state == "reserved" and flake.stack_id and state == "available":
                    raise FlakescopeError(f"{_why_taken(connection, flake)}; release the stack as a whole")
                change: dict[str, Any] = {"state": state}
                if state != "used":
                    change |= {"reserved_by": None, "stack_id": None}
                if flake.sighting == "missing" and (flake.state, state) == ("reserved", "available"):
                    change["state"] = "gone"  # Letting go of a flake does not bring it back.
                elif flake.sighting == "missing":
                    change["sighting"] = "kept"  # From now on the state is this person's word, not the rescan's.
                _enter(connection, flake, **change)

    def decide(self, flake_id: int, decision: str | None) -> None:
        """Whether the detection is right, which training learns from. Rejecting also takes a flake off the lists."""
        Entry.check({"decision": decision})
        with self._database.write() as connection:
            flake = _open(connection, flake_id)
            state = flake.state
            if decision == "reject" and state == "reserved":
                raise FlakescopeError(_why_taken(connection, flake))
            if decision == "reject" and state == "available":
                state = "rejected"
            elif decision != "reject" and state == "rejected":
                state = "available"
            _enter(connection, flake, decision=decision, state=state)

    def edit(
        self,
        flake_id: int,
        stars: int | None = None,
        notes: str | None = None,
        add_tags: Collection[str] = (),
        remove_tags: Collection[str] = (),
    ) -> None:
        entry = Entry.check({"stars": stars, "notes": notes, "tags": add_tags})
        unwanted = Entry.check({"tags": remove_tags}).tags
        with self._database.write() as connection:
            _enter(
                connection,
                _open(connection, flake_id),
                **entry.model_dump(include={"stars", "notes"}, exclude_none=True),
            )
            connection.execute(tags.delete().where(tags.c.flake_id == flake_id, tags.c.tag.in_(entry.tags + unwanted)))
            insert_rows(connection, tags, [{"flake_id": flake_id, "tag": tag} for tag in set(entry.tags)])

    def measure(
        self,
        flake_id: int,
        afm_nm: float | None = None,
        layers: int | None = None,
        terrace: int | None = None,
        person: str = "",
    ) -> None:
        """An AFM thickness, a known layer count, or both. A flake of several terraces needs `terrace`."""
        entry = Entry.check({"afm_nm": afm_nm, "layers": layers, "person": person})
        if afm_nm is None and layers is None:
            raise FlakescopeError("give an AFM thickness or a layer count")
        with self._database.write() as connection:
            flake = _open(connection, flake_id)
            point = _terrace_of(connection, flake_id, terrace).outline_um.point_on_surface()
            row = entry.model_dump(include={"afm_nm", "layers", "person"})
            if entry.layers:
                material = load_material(survey_by_id(connection, flake.survey_id).search.material)
                row["layers_nm"] = entry.layers * material.layer_nm
            insert_rows(connection, measurements, [{"flake_id": flake_id, "x_um": point.x, "y_um": point.y, **row}])
            apply_measurements(connection, [flake_id])
            _enter(connection, flake)

    def forget_measurements(self, flake_id: int) -> None:
        with self._database.write() as connection:
            _open(connection, flake_id)
            connection.execute(measurements.delete().where(measurements.c.flake_id == flake_id))
            rows = connection.execute(select(terraces).where(terraces.c.flake_id == flake_id))
            update_rows(connection, terraces, {row.id: thickness_columns(row) for row in rows})


def reserve(connection: Connection, flake_ids: Sequence[int], person: str, stack: int | None = None) -> None:
    """What this person already holds, outside any stack, is no obstacle."""
    if not (person := Entry.check({"person": person}).person):
        raise FlakescopeError("say who is reserving")
    rows = [_open(connection, flake_id) for flake_id in flake_ids]
    own = {
        row.id for row in rows if row.state == "reserved" and same_person(row.reserved_by, person) and not row.stack_id
    }
    if taken := [row for row in rows if row.state != "available" and row.id not in own]:
        raise FlakescopeError("; ".join(_why_taken(connection, row) for row in taken))
    for row in rows:
        _enter(connection, row, state="reserved", reserved_by=person, stack_id=stack)


def _open(connection: Connection, flake_id: int) -> Row:
    flake = flake_row(connection, flake_id)
    if flake.sighting == "provisional":
        raise FlakescopeError(f"flake {flake_id} is from a rescan under way; it gets its id when its chip is finished")
    return flake


def _enter(connection: Connection, flake: Row, **change: Any) -> None:
    if flake.sighting == "dropped":
        change["sighting"] = "kept"
    update_rows(connection, flakes, {flake.id: {**change, "entered": True}})


def same_person(holder: str, person: str) -> bool:
    return holder.casefold() == person.strip().casefold()


def _why_taken(connection: Connection, flake: Row) -> str:
    stack = connection.scalar(select(stacks.c.name).where(stacks.c.id == flake.stack_id))
    holder = f" by {flake.reserved_by}" if flake.reserved_by else ""
    return f"flake {flake.id} is {flake.state}{holder}" + (f" for the stack {stack!r}" if stack else "")


def _terrace_of(connection: Connection, flake_id: int, terrace: int | None) -> Row:
    rows = connection.execute(select(terraces).where(terraces.c.flake_id == flake_id).order_by("id")).all()
    chosen = [row for row in rows if terrace in (row.id, None)]
    if len(chosen) != 1:
        listed = ", ".join(f"{row.id} ({row.area_um2:.0f} µm²)" for row in rows)
        raise FlakescopeError(f"say which terrace of flake {flake_id} was measured: {listed}")
    return chosen[0]
