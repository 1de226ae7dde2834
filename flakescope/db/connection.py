"""Opening a database, and its transactions."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sql
from sqlalchemy import Connection, Table, exc
from sqlalchemy.dialects.sqlite.base import SQLiteCompiler

from flakescope.core.errors import FlakescopeError, NotFound, nearest
from flakescope.db.schema import REVISION

MIGRATIONS = Path(__file__).parent / "migrations"
BUSY_SECONDS = 120
BATCH = 2000
"""Rows to a statement or a transaction: well under either database's limit on parameters, and quick to commit."""
WRITER_LOCK = 0x666C616B65

_MIGRATING = threading.Lock()  # Alembic keeps its state in module globals.

Item = TypeVar("Item")


class Database:
    """Any number of threads and processes may read at once; writers take turns, on PostgreSQL too."""

    def __init__(self, place: Path | str) -> None:
        """A SQLite file or a PostgreSQL URL. Its tables are made, or brought up to date."""
        self.is_sqlite = isinstance(place, Path)
        self.engine = _sqlite_engine(place) if isinstance(place, Path) else _postgres_engine(place)
        self.name = str(place) if self.is_sqlite else self.engine.url.render_as_string(hide_password=True)
        try:
            self._migrate()
        except BaseException:
            self.close()
            raise

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """One consistent snapshot."""
        with self._transaction("BEGIN", "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ") as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """All or nothing. The lock comes first, so what is read inside stays true until the commit."""
        with self._transaction("BEGIN IMMEDIATE", f"SELECT pg_advisory_xact_lock({WRITER_LOCK})") as connection:
            yield connection

    def rows(self, statement: sql.Select) -> Sequence[sql.Row]:
        with self.read() as connection:
            return connection.execute(statement).all()

    def outside_transaction(self, statement: str, *parameters: Any) -> None:
        """For the few statements that SQLite refuses inside one."""
        with self._transaction("SELECT 1", "SELECT 1") as connection:
            connection.exec_driver_sql(statement, parameters)

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _transaction(self, on_sqlite: str, on_postgres: str) -> Iterator[Connection]:
        try:
            with self.engine.begin() as connection:
                connection.exec_driver_sql(on_sqlite if self.is_sqlite else on_postgres)
                yield connection
        except exc.DBAPIError as error:
            raise FlakescopeError(f"the database {self.name} reports: {error.orig}") from error
        except OverflowError as error:
            raise FlakescopeError("a number is too large for the database") from error

    def _migrate(self) -> None:
        with self.read() as connection:
            if sql.inspect(connection).has_table("alembic_version"):
                found = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
                if found == REVISION:
                    return
                if found and found > REVISION:
                    raise FlakescopeError(f"{self.name} was written by a newer flakescope; upgrade this one")
        from alembic import command, config  # Slow to import, and seldom needed.

        settings = config.Config()
        settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        with _MIGRATING, self.write() as connection:
            settings.attributes["connection"] = connection
            command.upgrade(settings, "head")


class _HintingCompiler(SQLiteCompiler):
    """Writes out `with_hint`, which SQLAlchemy passes over on SQLite."""

    def get_from_hint_text(self, table: Any, text: str | None) -> str | None:
        return text


def _sqlite_engine(file: Path) -> sql.Engine:
    # The driver's own transaction handling is off, so that `Database` can say how each transaction begins.
    options = {"timeout": BUSY_SECONDS, "isolation_level": None}
    engine = sql.create_engine(sql.URL.create("sqlite", database=str(file)), connect_args=options, max_overflow=-1)

    engine.dialect.statement_compiler = _HintingCompiler

    @sql.event.listens_for(engine, "connect")
    def configure(connection: Any, _record: Any) -> None:
        for pragma in ("journal_mode = WAL", "synchronous = NORMAL", "foreign_keys = ON"):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _postgres_engine(url: str) -> sql.Engine:
    unusable = FlakescopeError("a database URL looks like postgresql://user@host/name")
    try:
        address = sql.make_url(url)
    except (exc.ArgumentError, ValueError):
        raise unusable from None
    if address.get_backend_name() not in ("postgresql", "postgres"):
        raise unusable
    # A prepared statement would be planned without its values, and the best index depends on them.
    options = {"connect_timeout": 10, "prepare_threshold": None}
    try:
        return sql.create_engine(address.set(drivername="postgresql+psycopg"), connect_args=options, pool_pre_ping=True)
    except ImportError:
        raise FlakescopeError('PostgreSQL needs a driver: pip install "psycopg[binary]"') from None


def batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    listed = list(items)
    return (listed[start : start + BATCH] for start in range(0, len(listed), BATCH))


def rows_in(connection: Connection, statement: sql.Select, column: sql.Column, values: Iterable) -> list[sql.Row]:
    """The statement's rows whose `column` is among any number of values."""
    return [row for batch in batches(values) for row in connection.execute(statement.where(column.in_(batch)))]


def named_row(connection: Connection, column: sql.Column, name: str) -> sql.Row:
    """The row that has this name or label. The error suggests the nearest."""
    row = connection.execute(sql.select(column.table).where(column == name.strip())).first()
    if row is None:
        names = connection.scalars(sql.select(column)).all()
        hint = f"did you mean {nearest(name, names)!r}?" if names else "this lab has none yet"
        raise NotFound(f"there is no {column.table.name.removesuffix('s')} {name!r}; {hint}")
    return row


def insert_rows(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    if rows:
        connection.execute(table.insert(), rows)


def update_rows(connection: Connection, table: Table, changes: Mapping[int, Mapping[str, Any]]) -> None:
    """By id. Every change must name the same columns."""
    if changes:
        statement = table.update().where(table.c.id == sql.bindparam("row_id"))
        connection.execute(statement, [{"row_id": row_id, **change} for row_id, change in changes.items()])
