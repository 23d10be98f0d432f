"""Gives each session a PostgreSQL database of its own, copied from a template."""

import hashlib
import re

import psycopg
from psycopg import errors, sql
from pydantic import BaseModel, Field, SecretStr

from plugstate import Context, Next, Plug


class Inputs(BaseModel):
    host: str
    port: int = 5432
    user: str
    password: SecretStr
    template: str


class Database(BaseModel):
    """All that the drop needs except for credentials, since blaise.yml may change before then."""

    host: str
    port: int
    # So that a wrong record, such as a mistyped `plugstate import`, cannot drop any other database.
    name: str = Field(pattern="^preview_")


plug = Plug("acme/preview-postgres", inputs=Inputs, persisted=Database)

REFUSALS = (
    errors.DuplicateDatabase,
    errors.InsufficientPrivilege,
    errors.InvalidCatalogName,  # no such template
    errors.ObjectInUse,  # someone is connected to the template
)
"""After these, the server has certainly created nothing."""


@plug.on_load
def recover(ctx: Context[Inputs, Database]) -> None:
    """If a run died between creating and recording, ask the server what became of it."""
    if not ctx.persisted.exists and ctx.persisted.interrupted:
        database = planned(ctx)
        with connect(database, ctx.inputs) as server:
            query = "SELECT 1 FROM pg_database WHERE datname = %s"
            found = server.execute(query, [database.name]).fetchone()
        if found:
            ctx.persisted.set(database)
        else:
            ctx.persisted.clear()


@plug.on_session
def attach(ctx: Context[Inputs, Database], call_next: Next) -> None:
    database = ctx.persisted.value or create(ctx)
    ctx.agent.env.update(
        PGHOST=database.host,
        PGPORT=str(database.port),
        PGDATABASE=database.name,
        PGUSER=ctx.inputs.user,
        PGPASSWORD=ctx.inputs.password.get_secret_value(),
    )
    call_next()


@plug.on_teardown
def remove(ctx: Context[Inputs, Database], call_next: Next) -> None:
    try:
        call_next()
    finally:
        if database := ctx.persisted.value:
            drop = sql.SQL("DROP DATABASE IF EXISTS {} WITH (FORCE)")
            with connect(database, ctx.inputs) as server:
                server.execute(drop.format(sql.Identifier(database.name)))
            ctx.persisted.clear()


@plug.on_list
def existing(inputs: Inputs) -> list[str]:
    """The role's databases with a name that `planned` could have given."""
    query = """
        SELECT datname FROM pg_database
        WHERE datname ~ '^preview_.*_[0-9a-f]{16}$' AND pg_get_userbyid(datdba) = current_user
    """
    with log_in(inputs.host, inputs.port, inputs) as server:
        return [name for (name,) in server.execute(query)]


def create(ctx: Context[Inputs, Database]) -> Database:
    database = planned(ctx)
    copy = sql.SQL("CREATE DATABASE {} TEMPLATE {}").format(
        sql.Identifier(database.name), sql.Identifier(ctx.inputs.template)
    )
    # Connecting comes first, so that a wrong password does not count as an interrupted create.
    with connect(database, ctx.inputs) as server, ctx.persisted.creating():
        try:
            server.execute(copy)
        except REFUSALS:
            ctx.persisted.clear()
            raise
        ctx.persisted.set(database)
    return database


def planned(ctx: Context[Inputs, Database]) -> Database:
    """The name follows from the session's id, which is how `recover` finds an unrecorded database.

    PostgreSQL cuts a name at 63 bytes, so the readable part is short and a digest keeps it unique.
    """
    readable = re.sub("[^a-z0-9]+", "_", ctx.session.id.lower())[:36]
    digest = hashlib.sha256(ctx.session.id.encode()).hexdigest()[:16]
    name = f"preview_{readable}_{digest}"
    return Database(host=ctx.inputs.host, port=ctx.inputs.port, name=name)


def connect(database: Database, inputs: Inputs) -> psycopg.Connection:
    """A connection to the database's server, once no other is working on that database."""
    server = log_in(database.host, database.port, inputs)
    # The server goes on copying after its client has died. This waits for that copy to end.
    server.execute("SELECT pg_advisory_lock(hashtext(%s))", [database.name])
    return server


def log_in(host: str, port: int, inputs: Inputs) -> psycopg.Connection:
    return psycopg.connect(
        host=host,
        port=port,
        dbname="postgres",
        user=inputs.user,
        password=inputs.password.get_secret_value(),
        # The host may come from a record, so it never gets the password itself.
        require_auth="!password",
        connect_timeout=10,
        autocommit=True,
    )
