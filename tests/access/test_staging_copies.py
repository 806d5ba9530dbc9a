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
