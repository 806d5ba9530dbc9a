"""What a rebuild or a rename leaves behind stays protected when policies are then written for today's tables."""

from itertools import count

import pytest

from access.lake import Lake, on
from access.test_definitions import ROWS, snapshot
from harness import wait_until

NUMBERS = count()


@pytest.fixture
def lake(qod):
    lake = Lake(qod, f"backups{next(NUMBERS)}")
    yield lake
    lake.close()


def alter(lake, *changes):
    lake.sql("etl", *(f"ALTER TABLE {change}" for change in changes))


def deny(table, column):
    return on(table, column=column, action="deny")


@pytest.mark.parametrize(
    ("change", "policies"),
    [
        ("ALTER TABLE t RENAME info.mobile TO tel", {"rowPolicies": [on("t", predicateSql="info.tel = ''")]}),
        ("CREATE OR REPLACE TABLE t AS SELECT id, phone AS tel FROM t", {"columnPolicies": [deny("t", "tel")]}),
        ("ALTER TABLE t RENAME TO u", {"rowPolicies": [on("u", predicateSql="false")]}),
    ],
)
def test_a_transaction_reads_no_superseded_table_under_a_newer_policy(lake, change, policies):
    lake.set_policies(rowPolicies=[on("t", predicateSql="id = 1")])
    lake.sql("etl", f"CREATE TABLE t AS SELECT *, {{mobile: phone}} AS info {ROWS}")
    assert lake.sql("alice", "BEGIN", "SELECT id FROM t") == [(1,)]
    lake.sql("etl", change)
    assert lake.sql("alice", "SELECT id FROM t") == [(1,)]
    lake.set_policies(**policies)
    refusal = wait_until(lambda: (seen := lake.outcome("alice", "SELECT id FROM t")) != ["(1,)"] and seen)
    assert "since this transaction began" in refusal
    assert lake.sql("alice", "ROLLBACK", "SELECT 1") == [(1,)]


def test_a_transaction_goes_on_under_a_newer_policy_if_no_table_has_changed(lake):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}")
    assert lake.sql("alice", "BEGIN", "SELECT count(*) FROM t") == [(2,)]
    lake.sql("etl", "INSERT INTO t FROM t")
    lake.set_policies(rowPolicies=[on("t", predicateSql="id = 1")])
    wait_until(lambda: lake.sql("alice", "SELECT count(*) FROM t") == [(1,)])


def test_a_transaction_that_has_read_nothing_sees_todays_tables(lake):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}")
    lake.sql("alice", "BEGIN")
    lake.sql("etl", "CREATE OR REPLACE TABLE t AS SELECT id, phone AS tel FROM t")
    lake.set_policies(columnPolicies=[deny("t", "tel")])
    assert "access denied" in lake.outcome("alice", "FROM t")


def test_no_rename_frees_a_copy_whose_original_has_a_new_name(lake):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "CREATE TABLE t__tmp AS FROM t", "CREATE TABLE t__dbt_tmp AS FROM t")
    alter(lake, "t RENAME TO t__backup", "t__tmp RENAME TO t", "t RENAME TO u")
    lake.set_policies(rowPolicies=[on("u", predicateSql="id = 1")])
    alter(lake, "t__dbt_tmp RENAME TO kept", "t__backup RENAME TO archive")
    for copy in ("kept", "archive"):
        assert "is a staging copy of u" in lake.outcome("alice", f"FROM {copy}")
    assert lake.sql("alice", "SELECT id FROM u") == [(1,)]


def test_no_rebuild_undoes_the_rename_of_a_covered_column(lake):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "CREATE TABLE t__tmp AS FROM t", "ALTER TABLE t RENAME phone TO tel")
    lake.set_policies(columnPolicies=[deny("t", "tel")])
    assert "was renamed to tel" in lake.outcome("etl", f"CREATE OR REPLACE TABLE t AS {ROWS}")
    alter(lake, "t RENAME TO t__backup")
    assert "was renamed to tel" in lake.outcome("etl", "ALTER TABLE t__tmp RENAME TO t")
    alter(lake, "t__tmp RENAME phone TO tel", "t__tmp RENAME TO t")
    assert "is denied" in lake.outcome("alice", "FROM t")


@pytest.mark.parametrize(
    ("old", "new", "policy"),
    [
        ("phone", "{phone: phone} AS contact", deny("t", "contact")),
        ("phone", "phone AS tel", deny("t", "tel")),
        ("{a: {phone: phone}, b: {n: 1}} AS s", "{a: {n: 1}, b: {phone: s.a.phone}} AS s", None),
    ],
)
def test_a_backup_is_refused_under_any_name_once_a_hidden_value_has_moved(lake, old, new, policy):
    mask = on("t", column="s", action="mask", transformSql="struct_update(s, b := NULL)")
    lake.sql("etl", f"CREATE TABLE t AS SELECT id, {old} {ROWS}", "ALTER TABLE t RENAME TO t_old")
    lake.sql("etl", f"CREATE TABLE t AS SELECT id, {new} FROM t_old")
    lake.set_policies(rowPolicies=[on("other", predicateSql="true")], columnPolicies=[policy or mask])
    assert "may not fit it" in lake.outcome("alice", "FROM t_old")
    alter(lake, "t_old RENAME TO other", "t RENAME TO t_new")
    assert "may not fit it" in lake.outcome("alice", "FROM other")
    assert "may not fit it" in lake.outcome("etl", "ALTER TABLE other RENAME TO t")


def test_a_wildcard_denial_covers_a_backup_whose_column_was_rebuilt_under_another_name(lake):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "ALTER TABLE t RENAME TO t__backup")
    lake.sql("etl", "CREATE TABLE t AS SELECT id, phone AS tel FROM t__backup")
    lake.set_policies(columnPolicies=[deny("*", "tel")])
    assert "may not fit it" in lake.outcome("alice", "FROM t__backup")


def test_two_protected_tables_that_take_turns_stay_readable(lake):
    lake.set_policies(rowPolicies=[on(table, predicateSql="id = 1") for table in ("t", "next")])
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", f"CREATE TABLE next AS SELECT *, 1 AS added {ROWS}")
    alter(lake, "t RENAME TO swap", "next RENAME TO t", "swap RENAME TO next")
    assert lake.sql("alice", "SELECT id, added FROM t") == [(1, 1)]
    assert lake.sql("alice", "SELECT id FROM next") == [(1,)]


def test_time_travel_filters_on_no_dropped_namesake_but_does_across_a_change_of_type(lake):
    lake.sql("etl", *(f"CREATE TABLE {table} AS SELECT 1 AS id, 'eu' AS country" for table in "tu"))
    before = snapshot(lake)
    alter(lake, "t DROP country", "t ADD country VARCHAR DEFAULT 'us'")
    alter(lake, "u ADD country__dbt_alter VARCHAR", "u DROP country", "u RENAME country__dbt_alter TO country")
    lake.set_policies(rowPolicies=[on(table, predicateSql="country = 'eu'") for table in "tu"])
    assert "cannot be applied" in lake.outcome("alice", f"FROM t AT (VERSION => {before})")
    assert lake.sql("alice", f"SELECT id FROM u AT (VERSION => {before})") == [(1,)]


def test_a_column_that_is_added_again_keeps_the_cover_of_its_earlier_name(lake):
    lake.set_policies(columnPolicies=[deny("t", "phone")])
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}")
    alter(lake, "t RENAME phone TO mobile", "t ADD phone VARCHAR", "t DROP mobile", "t ADD mobile VARCHAR")
    assert "is denied" in lake.outcome("alice", "SELECT mobile FROM t")
