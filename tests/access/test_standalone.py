"""The extension alone, in a program that embeds DuckDB."""

import contextlib

from harness.embedded import attach, embedded, govern, login


def on(catalog, table, **rest):
    return {"catalog": catalog, "schema": "main", "table": table, **rest}


def test_a_pivot_returns_its_rows(tmp_path):
    with contextlib.closing(embedded()) as database:
        attach(database, "db")
        database.execute("CREATE TABLE t AS FROM (VALUES ('a'), ('b'), ('b')) v(k)")
        govern(database, tmp_path, {"alice": {"permissions": [on("db", "t", verb="RO")]}})
        for connection in (database, login(database, "alice", "db")):
            assert connection.execute("PIVOT t ON k USING count(*)").fetchall() == [(1, 2)]


def test_a_database_without_qod_in_the_same_process_is_left_alone(tmp_path):
    with contextlib.closing(embedded()) as governed, contextlib.closing(embedded()) as plain:
        govern(governed, tmp_path, {"alice": {}})
        shadowed = "CREATE MACRO upper(x) AS 'own'; SELECT upper('a')"
        assert [each.execute(shadowed).fetchall() for each in (governed, plain)] == [[("A",)], [("own",)]]


def test_policies_follow_a_rename_wherever_the_lakes_own_tables_are(tmp_path):
    with contextlib.closing(embedded()) as database:
        for name in ("first", "second"):
            options = f"DATA_PATH '{tmp_path}/{name}/', METADATA_CATALOG '{name}_catalog', METADATA_SCHEMA 'own'"
            database.execute(f"LOAD ducklake; ATTACH 'ducklake:{tmp_path}/{name}.db' AS {name} ({options})")
        database.execute("CREATE TABLE first.t AS SELECT 1 AS id; ALTER TABLE first.t RENAME TO u")
        database.execute("CREATE TABLE second.u AS SELECT 1 AS id")
        role = {
            "permissions": [on(name, "*", verb="RO") for name in ("first", "second")],
            "rowPolicies": [on("*", "t", predicateSql="false")],
        }
        govern(database, tmp_path, {"alice": role})
        alice = login(database, "alice", "first")
        assert [alice.execute(f"FROM {name}.u").fetchall() for name in ("first", "second")] == [[], [(1,)]]
