"""A staging copy may hold a hidden column under another name, so it stays closed whatever becomes of it."""

import pytest

from access.lake import on
from access.test_definitions import snapshot


def stage(lake, masked_table):
    """Leaves a copy of `t` under the name `z`."""
    lake.set_policies(columnPolicies=[on(masked_table, column="phone", action="mask", transformSql="'***'")])
    lake.sql("etl", "CREATE TABLE t AS SELECT 1 AS id, 'HIDDEN' AS phone")
    lake.sql("etl", "CREATE TABLE t__tmp AS SELECT id, phone AS raw FROM t", "ALTER TABLE t__tmp RENAME TO z")
    assert "is a staging copy" in lake.outcome("alice", "FROM z")


@pytest.mark.parametrize(("masked_table", "refusal"), [("t", "a policy names t"), ("*", "was a staging copy of t")])
def test_a_renamed_copy_is_not_opened_by_a_rebuild(lake, masked_table, refusal):
    stage(lake, masked_table)
    lake.sql("etl", "CREATE TABLE z__tmp AS FROM z")
    assert "is a staging copy" in lake.outcome("alice", "FROM z__tmp")
    swap = "ALTER TABLE z__tmp RENAME TO z"
    for sql in (
        "CREATE OR REPLACE TABLE z AS FROM z",
        f"BEGIN; DROP TABLE z; {swap}",
        f"ROLLBACK; DROP TABLE z; {swap}",
    ):
        assert refusal in lake.outcome("etl", sql), sql


def test_time_travel_shows_no_version_that_was_a_copy(lake):
    stage(lake, "t")
    past = f"FROM z AT (VERSION => {snapshot(lake)})"
    lake.sql(
        "etl", "ALTER TABLE z ADD phone TEXT", "ALTER TABLE z DROP raw", "DROP TABLE t", "ALTER TABLE z RENAME TO t"
    )
    assert lake.sql("alice", "FROM t") == [(1, "***")]
    lake.sql("etl", "ALTER TABLE t RENAME TO z")
    assert "is a staging copy" in lake.outcome("alice", past)


@pytest.mark.parametrize(
    "change",
    [
        "DROP TABLE u; ALTER TABLE t RENAME TO u",
        "ALTER TABLE u ADD phone TEXT",
        "CREATE OR REPLACE TABLE u (phone TEXT)",
    ],
)
def test_no_copy_escapes_a_wildcard_through_what_is_not_committed(lake, change):
    lake.set_policies(columnPolicies=[on("*", column="phone", action="deny")])
    lake.sql("etl", "CREATE TABLE t (phone TEXT)", "ALTER TABLE t RENAME phone TO tel", "CREATE TABLE u (id INT)")
    lake.sql("etl", f"BEGIN; {change}")
    assert "commit before you make a staging copy" in lake.outcome("etl", "CREATE TABLE u__tmp AS FROM u")
    lake.sql("etl", "COMMIT", "CREATE TABLE u__tmp AS FROM u")
    assert "is a staging copy" in lake.outcome("alice", "FROM u__tmp")


def test_a_copy_of_a_renamed_table_is_made_only_by_who_may_read_that(lake):
    lake.sql("etl", "CREATE TABLE t (id INT)", "ALTER TABLE t RENAME TO u")
    lake.set_policies(rowPolicies=[on("t", predicateSql="false")])
    assert "RO" in lake.outcome("builder", "CREATE TABLE u__dbt_tmp (id INT)")
    lake.sql("etl", "CREATE TABLE u__dbt_tmp (id INT)")
