"""Access is given to today's objects, and an open transaction still sees those that had their names before."""

import pytest

from access.lake import on
from harness import wait_until

STALE = "since this transaction began"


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
