"""Access is given to today's objects, and an open transaction still sees those that had their names before."""

import contextlib
import sqlite3
from itertools import count

import pytest

from access.lake import Lake, on
from harness import wait_until

STALE = "since this transaction began"
NUMBERS = count()


def api(lake, method, path, **body):
    lake.server.api(method, f"/api/tenants/{lake.name}/{path}", json=body or None).raise_for_status()


def grant(lake, *tables, **policies):
    """Returns once alice's session has the new rules."""
    role = {"permissions": [on(table, verb="ALL") for table in ("own", *tables)], **policies}
    api(lake, "PATCH", "roles/alice", **role)
    marker = f"after{len(lake.sql('alice', 'FROM qod_whoami()')[0][3])}"
    api(lake, "POST", "groups", name=marker)
    api(lake, "PUT", f"users/alice/groups/{marker}")
    wait_until(lambda: marker in lake.sql("alice", "SELECT groups FROM qod_whoami()")[0][0])


@pytest.mark.parametrize(
    "sql",
    [
        "ALTER TABLE t RENAME TO spare",
        "DESCRIBE t",
        "FROM v",
        "SELECT s.salt()",
        "SELECT sql FROM duckdb_views()",
        "FROM information_schema.columns",
    ],
)
def test_a_new_grant_shows_nothing_that_had_the_name_before(lake, sql):
    old = ["TABLE t (c TEXT DEFAULT 'HIDDEN')", "VIEW v AS SELECT 'HIDDEN'", "MACRO s.salt() AS 'HIDDEN'"]
    lake.sql("etl", "CREATE TABLE own (id INT)", "CREATE SCHEMA s", *(f"CREATE {it}" for it in old))
    grant(lake, "spare")
    lake.sql("alice", "BEGIN", "FROM own")
    lake.sql("etl", *(f"CREATE OR REPLACE {it.replace('HIDDEN', 'shown')}" for it in old))
    grants = [on(table, verb="ALL") for table in ("own", "spare", "t", "v")]
    grant(lake, permissions=[*grants, on("*", schema="s", verb="RO")])
    assert STALE in lake.outcome("alice", sql)
    explained = lake.sql("alice", f"SELECT allowed, reason FROM qod_explain_access($${sql}$$)")[-1]
    assert not explained[0]
    assert STALE in explained[1]
    assert lake.sql("alice", "FROM own") == []
    assert "HIDDEN" not in str(lake.sql("alice", "ROLLBACK", sql))


def test_a_new_grant_holds_at_once_where_no_definition_has_changed(lake):
    lake.sql("etl", "CREATE TABLE own (id INT)", "CREATE VIEW v AS SELECT 1")
    grant(lake)
    lake.sql("alice", "BEGIN", "FROM own")
    lake.sql("etl", "INSERT INTO own VALUES (1)")
    grant(lake, "v")
    assert lake.sql("alice", "SHOW TABLES", "FROM v") == [(1,)]


def test_a_new_group_shows_no_rows_of_a_replaced_table(lake):
    lake.sql("etl", "CREATE TABLE own AS SELECT 'after1' AS team, 'HIDDEN' AS note")
    policy = on("own", predicateSql="team IN (${groups})")
    grant(lake, rowPolicies=[policy])
    assert lake.sql("alice", "BEGIN", "FROM own") == []
    lake.sql("etl", "CREATE OR REPLACE TABLE own AS SELECT team FROM own")
    grant(lake, rowPolicies=[policy])
    assert STALE in lake.outcome("alice", "FROM own")
    assert lake.sql("alice", "ROLLBACK", "FROM own") == [("after1",)]


def deny(table, **rest):
    return on(table, column="ssn", action="deny", **rest)


@pytest.mark.parametrize("sql", ["DESCRIBE t", "PRAGMA table_info('t')", "ALTER TABLE t ALTER ssn SET NOT NULL"])
def test_a_policy_that_has_gone_still_hides_the_definition_of_a_replaced_table(lake, sql):
    lake.sql("etl", "CREATE TABLE t (id INT, ssn TEXT DEFAULT 'HIDDEN')")
    grant(lake, "t", columnPolicies=[deny("t")])
    lake.sql("alice", "BEGIN", "SELECT id FROM t")
    lake.sql("etl", "CREATE OR REPLACE TABLE t (id INT)")
    grant(lake, "t", columnPolicies=[])
    assert STALE in lake.outcome("alice", sql)


def test_a_view_is_refused_once_it_may_have_been_revoked_under_a_new_name(lake):
    lake.sql("etl", "CREATE TABLE own (id INT)", "CREATE VIEW v AS SELECT 'HIDDEN'")
    grant(lake, "v", "w")
    lake.sql("alice", "BEGIN", "FROM own")
    lake.sql("etl", "ALTER VIEW v RENAME TO w")
    grant(lake, "v")
    assert STALE in lake.outcome("alice", "FROM v")
    assert lake.sql("alice", "FROM own") == []


@pytest.fixture
def source(qod, tmp_path):
    """A lake with the SQLite source `lite`, and its owner's connection to that."""
    with contextlib.closing(sqlite3.connect(tmp_path / "lite.sqlite", isolation_level=None)) as owner:
        owner.executescript("PRAGMA journal_mode=WAL; CREATE TABLE t (id INT, ssn TEXT); INSERT INTO t VALUES (1, 'x')")
        sources = [{"alias": "lite", "sqlite": {"path": str(tmp_path / "lite.sqlite")}}]
        with contextlib.closing(Lake(qod, f"stale{next(NUMBERS)}", sources)) as lake:
            yield lake, owner


def in_source(*tables):
    return [on(table, catalog="lite", verb="RO") for table in tables]


@pytest.mark.parametrize(
    "later",
    [
        {"permissions": in_source("t", "u"), "columnPolicies": [deny("u", catalog="lite")]},
        {"permissions": in_source("t")},
    ],
)
def test_a_source_shows_nothing_by_the_name_that_a_policy_or_a_revoke_has_left(source, later):
    lake, owner = source
    grant(lake, permissions=in_source("t", "u"), columnPolicies=[deny("t", catalog="lite")])
    assert lake.sql("alice", "BEGIN", "SELECT id FROM lite.t") == [(1,)]
    owner.execute("ALTER TABLE t RENAME TO u")
    grant(lake, **later)
    assert STALE in lake.outcome("alice", "SELECT id FROM lite.t")


def test_a_catalog_is_judged_by_the_access_at_its_first_use(source):
    lake, owner = source
    grant(lake, permissions=in_source("t"))
    lake.sql("alice", "BEGIN", "SELECT 1")
    grant(lake, permissions=in_source("t"), columnPolicies=[deny("t", catalog="lite")])
    assert lake.sql("alice", "SELECT id FROM lite.t", "SELECT id FROM lite.t") == [(1,)]
    owner.execute("ALTER TABLE t DROP ssn")
    grant(lake, permissions=in_source("t"), columnPolicies=[])
    assert STALE in lake.outcome("alice", "FROM lite.t")
