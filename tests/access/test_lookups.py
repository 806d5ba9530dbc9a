"""A policy looks up today's rows, which are kept in step with today's table and not with its earlier versions."""

import sqlite3
from contextlib import closing

import pytest

from access.lake import Lake, on
from access.test_definitions import ROWS, snapshot

OPTED_OUT = "id IN (SELECT person FROM optout)"
UNFIT = "may have changed since that version"


@pytest.mark.parametrize(
    "removal",
    [
        "DELETE FROM optout",
        "INSERT INTO optout VALUES (4)",
        "ALTER TABLE optout ADD other INT",
        "DROP TABLE optout; CREATE VIEW optout AS SELECT 9 AS person",
        "UPDATE optout SET person = 3",
        "CREATE OR REPLACE TABLE optout (person INT)",
    ],
)
def test_a_row_that_has_left_a_deny_list_does_not_show_in_time_travel(lake, removal):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "CREATE TABLE u AS FROM t", "CREATE TABLE optout AS SELECT 2 person")
    mask = on("u", column="phone", action="mask", transformSql=f"if({OPTED_OUT}, NULL, phone)")
    lake.set_policies(rowPolicies=[on("t", predicateSql=f"NOT {OPTED_OUT}")], columnPolicies=[mask])
    past = f"AT (VERSION => {snapshot(lake)})"
    reads = [f"SELECT count(phone) FROM {table} {past}" for table in "tu"]
    lake.sql("etl", "DELETE FROM t WHERE id = 2", "DELETE FROM u WHERE id = 2")
    assert [lake.sql("alice", sql) for sql in reads] == [[(1,)]] * 2

    lake.sql("etl", removal)
    for sql in reads:
        assert UNFIT in lake.outcome("alice", sql)
    assert lake.sql("alice", f"SELECT count(id) FROM u {past}") == [(2,)]
    assert lake.sql("alice", f"SELECT id FROM t AT (VERSION => {snapshot(lake)})") == [(1,)]


@pytest.mark.parametrize(
    "predicate",
    [
        f"EXISTS (FROM range(1) WHERE NOT t.{OPTED_OUT})",
        "id IN (FROM range(9) EXCEPT FROM optout)",
        "id IN (SELECT i FROM range(9) r(i) LEFT JOIN optout ON i = person WHERE person IS NULL)",
        "id IN (SELECT max(person) - 1 FROM optout)",
        "id <> ANY (FROM optout)",
        "EXISTS (FROM optout WHERE EXISTS (FROM range(1) WHERE t.id <> optout.person))",
        "EXISTS (FROM optout WHERE list_contains([person], t.id) = false)",
        "EXISTS (FROM optout, (SELECT t.id AS key) WHERE key <> person)",
        "id = 1 OR (SELECT count(*) = 0 FROM optout)",
        "id = 1 OR EXISTS (SELECT 2 EXCEPT FROM optout)",
    ],
)
def test_a_deny_list_within_an_allow_list_is_one_too(lake, predicate):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "CREATE TABLE optout AS SELECT 2 person")
    lake.set_policies(rowPolicies=[on("t", predicateSql=predicate)])
    past = f"SELECT id FROM t AT (VERSION => {snapshot(lake)})"
    assert lake.sql("alice", past) == [(1,)]
    lake.sql("etl", "DELETE FROM optout")
    assert UNFIT in lake.outcome("alice", past)


@pytest.mark.parametrize(
    "replacement",
    [
        "CREATE OR REPLACE VIEW ref.optout AS FROM none",
        "DROP VIEW ref.optout; CREATE TABLE ref.optout AS FROM none",
        "CREATE OR REPLACE MACRO is_out(x) AS x IN (FROM sales.main.none)",
    ],
)
def test_a_deny_list_is_replaced_along_with_the_view_or_macro_that_reads_it(lake, replacement):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "CREATE TABLE listed AS SELECT 2 person", "CREATE TABLE none (p INT)")
    lake.sql("etl", "CREATE SCHEMA ref", "CREATE VIEW ref.optout AS FROM sales.main.listed")
    lake.sql("etl", "CREATE MACRO is_out(x) AS x IN (FROM sales.ref.optout)")
    lake.set_policies(rowPolicies=[on("t", predicateSql="NOT is_out(id)")])
    past = f"SELECT id FROM t AT (VERSION => {snapshot(lake)})"
    assert lake.sql("alice", past) == [(1,)]
    lake.sql("etl", replacement)
    assert UNFIT in lake.outcome("alice", past)


@pytest.mark.parametrize(
    "allowed",
    [
        "id IN (FROM acl)",
        "id IN (FROM acl) OR EXISTS (FROM acl WHERE item = 0)",
        "id < 0 OR (id > 0 AND EXISTS (FROM acl WHERE acl.item = t.id))",
        "id IN (SELECT DISTINCT a.item FROM acl a JOIN acl b USING (item) WHERE a.item IN (FROM acl))",
    ],
)
def test_time_travel_goes_by_todays_allow_list(lake, allowed):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "CREATE TABLE acl AS SELECT 1 AS item")
    lake.set_policies(rowPolicies=[on("t", predicateSql=allowed)])
    past = f"SELECT id FROM t AT (VERSION => {snapshot(lake)})"
    lake.sql("etl", "UPDATE acl SET item = 2")
    assert lake.sql("alice", past) == [(2,)]


@pytest.mark.parametrize(("table", "backup"), [("t", "t_old"), ("*", "t__dbt_backup")])
def test_a_backup_is_not_judged_by_the_lookups_of_the_table_in_its_place(lake, table, backup):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "CREATE TABLE acl AS SELECT 1 AS item")
    lake.set_policies(rowPolicies=[on(table, predicateSql="id IN (FROM acl)")])
    lake.sql("etl", "ALTER TABLE t RENAME TO moved")
    assert lake.sql("alice", "SELECT id FROM moved") == [(1,)]
    lake.sql("etl", f"ALTER TABLE moved RENAME TO {backup}")
    lake.sql("etl", f"CREATE TABLE t AS SELECT * REPLACE (3 - id AS id) FROM {backup}", "UPDATE acl SET item = 2")
    for sql in (f"FROM {backup}", f"DELETE FROM {backup}"):
        assert "access denied" in lake.outcome("alice", sql)
    assert "is a backup or a copy of t" in lake.outcome("alice", f"FROM {backup}")
    assert lake.sql("alice", "SELECT owner FROM t") == [("alice",)]
    lake.sql("etl", "CREATE TABLE t__tmp AS FROM t")
    assert "copy of t" in lake.outcome("alice", "FROM t__tmp")

    lookup, mask = on(table, predicateSql="id IN (FROM acl)"), on(backup, column="owner", action="deny")
    lake.set_policies(rowPolicies=[lookup], columnPolicies=[mask])
    assert "is a backup or a copy of t" in lake.outcome("alice", f"SELECT id FROM {backup}")
    lake.set_policies(rowPolicies=[lookup, on(backup, predicateSql="true")])
    assert lake.sql("alice", f"SELECT id FROM {backup}") == [(2,)]


def test_a_view_takes_a_tables_place_too(lake):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "CREATE TABLE acl AS SELECT 1 AS item")
    lake.set_policies(rowPolicies=[on("t", predicateSql="id IN (FROM acl)")])
    lake.sql("etl", "ALTER TABLE t RENAME TO t_old", "CREATE VIEW t AS SELECT 1 AS id")
    for change in ("SELECT 1", "DROP VIEW t"):
        lake.sql("etl", change)
        assert "is a backup or a copy of t" in lake.outcome("alice", "FROM t_old")
    lake.sql("etl", "ALTER TABLE t_old RENAME TO t", "ALTER TABLE t RENAME TO moved")
    assert lake.sql("alice", "SELECT id FROM moved") == [(1,)]


@pytest.mark.parametrize(
    ("body", "predicate"),
    [("x IN ({})", "NOT is_out(id)"), ("TABLE SELECT 1 WHERE x <> {}", "EXISTS (FROM is_out(t.id))")],
)
def test_a_macro_may_hold_a_deny_list_itself(lake, body, predicate):
    macro = f"CREATE OR REPLACE MACRO is_out(x) AS {body}"
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "CREATE TABLE u AS FROM t", macro.format(2))
    lake.set_policies(rowPolicies=[on("t", predicateSql=predicate), on("u", predicateSql="id NOT IN (SELECT 2)")])
    past = f"AT (VERSION => {snapshot(lake)})"
    assert lake.sql("alice", f"SELECT id FROM t {past}") == [(1,)]
    lake.sql("etl", macro.format(9))
    assert UNFIT in lake.outcome("alice", f"FROM t {past}")
    assert lake.sql("alice", f"SELECT count(*) FROM t, u {past}") == [(2,)]


def test_time_travel_does_not_go_by_a_deny_list_that_the_transaction_has_changed(lake):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "CREATE TABLE optout AS SELECT 2 person")
    lake.set_policies(("main", "optout", "RW"), rowPolicies=[on("t", predicateSql=f"NOT {OPTED_OUT}")])
    past = f"SELECT id FROM t AT (VERSION => {snapshot(lake)})"
    assert lake.sql("alice", "BEGIN", past) == [(1,)]
    lake.sql("alice", "DELETE FROM optout")
    assert UNFIT in lake.outcome("alice", past)


def test_a_transaction_writes_under_a_deny_list_in_its_own_catalog(lake):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "CREATE TABLE optout AS SELECT 2 person")
    mask = on("t", column="phone", action="mask", transformSql=f"if(t.{OPTED_OUT}, NULL, phone)")
    lake.set_policies(columnPolicies=[mask])
    assert lake.sql("alice", "BEGIN", "DELETE FROM t WHERE phone IS NULL", "SELECT id FROM t") == [(1,)]


def test_a_transaction_does_not_judge_its_old_rows_by_todays_deny_list_in_a_source(qod, tmp_path):
    def in_source(script):
        with closing(sqlite3.connect(tmp_path / "lists.sqlite")) as file:
            file.executescript(script)

    in_source("CREATE TABLE optout (person INTEGER); INSERT INTO optout VALUES (2)")
    with closing(
        Lake(qod, "elsewhere", [{"alias": "lists", "sqlite": {"path": str(tmp_path / "lists.sqlite")}}])
    ) as lake:
        lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "CREATE TABLE other (n INT)")
        lake.set_policies(rowPolicies=[on("t", predicateSql="id NOT IN (SELECT person FROM lists.main.optout)")])
        assert lake.sql("alice", "BEGIN", "SELECT id FROM t") == [(1,)]
        lake.sql("alice", "COMMIT", "BEGIN", "FROM other")
        lake.sql("etl", "DELETE FROM t WHERE id = 2")
        in_source("DELETE FROM optout")
        assert "look up another catalog" in lake.outcome("alice", "SELECT id FROM t")
        assert lake.sql("alice", "ROLLBACK", "SELECT id FROM t") == [(1,)]
