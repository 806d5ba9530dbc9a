"""DuckDB binds a SQLite source's view as it loads it, for whoever has looked it up or listed it."""

import contextlib
import sqlite3

import pytest

from access.lake import Lake
from node.tenants import manifest, user

SOURCE = """CREATE TABLE t (k TEXT); INSERT INTO t VALUES ('2020-01-01');
    CREATE VIEW plain AS SELECT upper(k) AS k FROM t;
    CREATE VIEW own_function AS SELECT julianday(k) AS day FROM t;
    CREATE VIEW drawing AS SELECT * FROM range(nextval('drawn'));
    CREATE VIEW unparsed AS SELECT `k` FROM t AS [a b];
    CREATE VIEW broken AS SELECT * FROM planted"""
LISTINGS = ["SHOW TABLES", "SHOW ALL TABLES", "FROM information_schema.tables", "FROM information_schema.columns"]
DRAW = "FROM query(if(current_user() = 'builder', 'SELECT 1', 'FROM range(nextval(''drawn''))'))"


@pytest.fixture(scope="module")
def lite(qod, tmp_path_factory):
    file = tmp_path_factory.mktemp("source") / "lite.sqlite"
    with contextlib.closing(sqlite3.connect(file)) as source:
        source.executescript(SOURCE)
    with contextlib.closing(Lake(qod, "sqliteviews", [{"alias": "lite", "sqlite": {"path": str(file)}}])) as lake:
        role, login = user(lake.name, "reader", ("*", "*", "RO"))
        role["permissions"].append({"catalog": "lite", "schema": "*", "table": "*", "verb": "RO"})
        qod.apply(manifest([], (role, login)))
        lake.sql("builder", f"CREATE MACRO julianday(x) AS (SELECT 1 {DRAW} LIMIT 1)", f"CREATE VIEW planted AS {DRAW}")
        yield lake


@pytest.mark.parametrize("username", ["admin", "reader", "etl"])
def test_they_fail_no_listing_and_run_nobodys_code(lite, username):
    lite.sql(username, "CREATE TEMP SEQUENCE drawn")
    for sql in LISTINGS:
        lite.sql(username, sql)
    for view in ("own_function", "broken"):
        lite.outcome(username, f"FROM lite.{view}")
    assert lite.sql(username, "SELECT nextval('drawn')") == [(1,)]
    listed = lite.sql(username, "SELECT view_name FROM duckdb_views() WHERE database_name = 'lite' ORDER BY 1")
    assert listed == ([] if username == "etl" else [("own_function",), ("plain",)])


def test_one_that_only_sqlite_can_run_is_for_superusers(lite):
    assert lite.sql("reader", "FROM lite.plain") == [("2020-01-01",)]
    assert "sqlite_query is for superusers" in lite.outcome("reader", "FROM lite.own_function")
    assert lite.sql("admin", "SELECT day::DOUBLE FROM lite.own_function") == [(2458849.5,)]


def test_readers_of_a_view_are_those_who_can_read_it(lite):
    def api(method, path, **arguments):
        return lite.server.api(method, f"/api/tenants/{lite.name}/{path}", **arguments)

    def readers(view):
        found = api("GET", "databases/sales/readers", params={"catalog": "lite", "schema": "main", "table": view})
        return {reader["username"]: reader["filtered"] for reader in found.json()["items"]}

    policy = {"catalog": "lite", "schema": "main", "predicateSql": "true"}
    assert api("POST", "roles/reader/row-policies", json={**policy, "table": "t"}).ok
    assert readers("plain") == {"admin": False, "reader": True}
    assert readers("own_function") == {"admin": False}
    assert "view" in api("POST", "roles/reader/row-policies", json={**policy, "table": "plain"}).json()["message"]
