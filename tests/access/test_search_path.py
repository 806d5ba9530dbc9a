"""What a name means does not change when a schema or a source goes missing, or when a session moves to a new node."""

import contextlib
import sqlite3

from access.lake import Lake
from harness import wait_until
from node.tenants import manifest, tenant, user


def start_sessions_in(lake, schema):
    lake.server.apply(manifest([tenant(lake.name, defaultSchema=schema)]))
    wait_until(lambda: lake.outcome("admin", "SELECT current_schema()") == [f"('{schema}',)"])


def test_a_new_session_gets_no_view_in_main_while_the_default_schema_is_rebuilt(lake):
    start_sessions_in(lake, "mart")
    lake.sql("etl", "CREATE TABLE orders AS SELECT 'meant'", "CREATE VIEW main.orders AS SELECT 'planted'")
    lake.sql("etl", "DROP SCHEMA mart CASCADE")
    for sql in ("FROM orders", "USE sales.main; RESET search_path"):
        lake.outcome("alice", sql)
        assert "has mart first" in lake.outcome("alice", "FROM orders"), sql
    lake.sql("etl", "CREATE SCHEMA mart", "CREATE TABLE orders AS SELECT 'meant'")
    assert lake.sql("alice", "FROM orders") == [("meant",)]


def test_to_drop_the_current_schema_moves_no_session_to_main(lake):
    lake.sql("etl", "CREATE SCHEMA mart", "USE mart")
    for script in ("BEGIN; DROP SCHEMA mart; ROLLBACK", "DROP SCHEMA mart; CREATE SCHEMA mart"):
        assert lake.sql("etl", f"{script}; SELECT current_schema()") == [("mart",)], script


def test_a_session_keeps_the_schema_that_it_chose_when_the_default_changes(lake):
    start_sessions_in(lake, "mart")
    lake.sql("alice", "USE sales.mart")
    start_sessions_in(lake, "main")
    assert lake.sql("alice", "SELECT current_schema()") == [("mart",)]


def test_no_schema_takes_the_alias_of_a_source(qod, tmp_path):
    file = tmp_path / "lite.sqlite"
    with contextlib.closing(sqlite3.connect(file)) as source:
        source.execute("CREATE TABLE t (k TEXT)")
    sources = [{"alias": alias, "sqlite": {"path": str(file)}, "disabled": alias == "off"} for alias in ("lite", "off")]
    with contextlib.closing(Lake(qod, "aliases", sources)) as lake:
        for alias in ("LITE", "off"):
            assert "is the alias of a source" in lake.outcome("builder", f"CREATE SCHEMA sales.{alias}")


def test_no_cached_result_outlasts_a_grant_that_puts_a_schema_on_the_path(lake):
    start_sessions_in(lake, "mart")
    lake.sql("etl", *(f"CREATE TABLE {schema}.t AS SELECT '{schema}'" for schema in ("main", "mart")))
    for schema in ("main", "mart"):
        lake.server.apply(manifest([], user(lake.name, "carol", ("main", "*", "RO"), (schema, "t", "RO"))))
        wait_until(lambda schema=schema: lake.outcome("carol", f"FROM {schema}.t") == [f"('{schema}',)"])
        assert lake.sql("carol", "FROM t") == [(schema,)]


def test_readers_and_trials_answer_while_the_default_schema_is_missing(lake):
    start_sessions_in(lake, "mart")
    lake.sql("etl", "CREATE TABLE main.t (id INT)", "DROP SCHEMA mart")
    database = f"/api/tenants/{lake.name}/databases/sales"
    assert lake.server.api("POST", f"{database}/trials", json={"username": "alice", "sql": "FROM t"}).json()["allowed"]
    readers = lake.server.api("GET", f"{database}/readers", params={"schema": "main", "table": "t"}).json()["items"]
    assert "alice" in {reader["username"] for reader in readers}
