"""Reserved stacks, and the recipes that a lab is waiting to build."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Row, case, select

from flakescope.core.errors import FlakescopeError
from flakescope.core.settings import Settings
from flakescope.db.connection import Database, named_row, update_rows
from flakescope.db.inventory import reserve, same_person
from flakescope.db.records import Line, Name, SavedRecipe, Stack
from flakescope.db.schema import flakes, recipes, stacks


class _Title(Settings):
    name: Name
    owner: Line


class Stacks:
    def __init__(self, database: Database) -> None:
        self._database = database

    def reserve(self, name: str, person: str, flake_ids: Sequence[int], plan: Mapping[str, Any]) -> Stack:
        """All the flakes or none; the error says who has which."""
        title = _Title.check({"name": name, "owner": person})
        with self._database.write() as connection:
            if owner := connection.scalar(select(stacks.c.owner).where(stacks.c.name == title.name)):
                raise FlakescopeError(f"{owner} already has a stack called {name!r}; give another name")
            row = connection.execute(stacks.insert().values(**title.model_dump(), plan=plan).returning(stacks)).one()
            reserve(connection, flake_ids, person, row.id)
            return _stack(connection, row)

    def get(self, name: str) -> Stack:
        with self._database.read() as connection:
            return _stack(connection, named_row(connection, stacks.c.name, name))

    def all(self) -> list[Stack]:
        with self._database.read() as connection:
            return [_stack(connection, row) for row in connection.execute(select(stacks).order_by("id")).all()]

    def release(self, name: str, person: str | None = None) -> None:
        """Forget the stack, and free its flakes. With `person`, someone else's stack is refused."""
        with self._database.write() as connection:
            stack = _own_row(connection, name, person)
            if stack.state == "built":
                raise FlakescopeError(f"the stack {name!r} has been built, so its flakes cannot be released")
            freed = case((flakes.c.sighting == "missing", "gone"), else_="available")
            _set_reserved(connection, stack, state=freed, reserved_by=None)
            connection.execute(stacks.delete().where(stacks.c.id == stack.id))

    def mark_built(self, name: str, person: str | None = None) -> None:
        with self._database.write() as connection:
            stack = _own_row(connection, name, person)
            _set_reserved(connection, stack, state="used")
            update_rows(connection, stacks, {stack.id: {"state": "built"}})

    def save_recipe(self, name: str, recipe: Mapping[str, Any], owner: str = "") -> None:
        """It takes the place of a recipe of the same name."""
        title = _Title.check({"name": name, "owner": owner})
        with self._database.write() as connection:
            connection.execute(recipes.delete().where(recipes.c.name == title.name))
            connection.execute(recipes.insert().values(**title.model_dump(), recipe=recipe, buildable=False))

    def recipes(self) -> list[SavedRecipe]:
        return [SavedRecipe.of(row) for row in self._database.rows(select(recipes).order_by("id"))]

    def set_buildable(self, name: str, buildable: bool) -> None:
        with self._database.write() as connection:
            update_rows(connection, recipes, {named_row(connection, recipes.c.name, name).id: {"buildable": buildable}})

    def delete_recipe(self, name: str) -> None:
        with self._database.write() as connection:
            connection.execute(recipes.delete().where(recipes.c.id == named_row(connection, recipes.c.name, name).id))


def _stack(connection: Connection, row: Row) -> Stack:
    return Stack.of(row, flakes=sorted(connection.scalars(select(flakes.c.id).where(flakes.c.stack_id == row.id))))


def _own_row(connection: Connection, name: str, person: str | None) -> Row:
    stack = named_row(connection, stacks.c.name, name)
    if person is not None and not same_person(stack.owner, person):
        raise FlakescopeError(f"the stack {stack.name!r} belongs to {stack.owner}")
    return stack


def _set_reserved(connection: Connection, stack: Row, **change: Any) -> None:
    connection.execute(
        flakes.update().where(flakes.c.stack_id == stack.id, flakes.c.state == "reserved").values(change)
    )
