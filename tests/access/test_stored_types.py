"""Whoever can create a type in a Postgres source chooses its name."""

import contextlib

from psycopg import sql

from access.lake import Lake
from flight.messages import pb
from flight.raw import schema_of
from manager.rest import postgres_source

NAME = "INT FROM (PIVOT sales.main.planted ON a)--"
DRAW = "FROM query(if(current_user() = 'admin', 'SELECT nextval(''drawn'') a', 'SELECT 1 a'))"


def test_a_listing_does_not_run_the_name_of_a_type(qod):
    setup = sql.SQL("CREATE TYPE {} AS ENUM ('a')").format(sql.Identifier(NAME))
    sources = [{"alias": "pg", "postgres": postgres_source(qod, "named_types", "type_owner", "a password", setup)}]
    with contextlib.closing(Lake(qod, "namedtypes", sources)) as lake:
        lake.sql("builder", f"CREATE VIEW planted AS {DRAW}")
        value = f'NULL::pg.public."{NAME}"'
        lake.sql("admin", f"CREATE VIEW typed AS SELECT {value} AS alone, [{value}] AS nested, NULL::JSON AS j")
        lake.sql("admin", f"CREATE TEMP TABLE typed_too AS SELECT {value} AS alone", "CREATE TEMP SEQUENCE drawn")
        listing = pb.CommandGetTables(include_schema=True, table_name_filter_pattern="typed%")
        listed = {row[2]: schema_of(row[4]) for row in lake.client("admin").rows(listing)}
        assert lake.sql("admin", "SELECT nextval('drawn')") == [(1,)]
        names = [field.metadata[b"ARROW:FLIGHT:SQL:TYPE_NAME"] for field in listed["typed"]]
        assert names == [b"ENUM('a')", b"ENUM('a')[]", b"JSON"]
        assert listed["typed"].types == lake.client("admin").table("FROM typed").schema.types
