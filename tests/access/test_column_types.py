"""A column's type, fields and default decide what a policy shows, so its holder must not choose them."""

import pytest

from access.lake import on
from harness import wait_until

HOLDER = "is under a policy"


def mask(table, column, sql):
    return on(table, column=column, action="mask", transformSql=sql)


@pytest.mark.parametrize(
    "policies",
    [
        {"rowPolicies": [on("t", predicateSql="owner = ${user}")]},
        {"rowPolicies": [on("*", predicateSql="owner = ${user}")]},
        {"columnPolicies": [mask("t", "pay", "pay // 1000")]},
        {"columnPolicies": [mask("*", "pay", "pay // 1000")]},
    ],
)
def test_a_holder_cannot_leave_a_staging_table_for_a_loader_to_fill(lake, policies):
    create = "CREATE TABLE t__tmp (pay DOUBLE, owner VARCHAR DEFAULT 'alice')"
    lake.set_policies(**policies)
    assert HOLDER in lake.outcome("alice", create)
    lake.sql("etl", "CREATE TABLE t (pay INT, owner VARCHAR)")
    assert HOLDER in lake.outcome("alice", create)
    assert HOLDER in lake.outcome("alice", "CREATE TABLE t__tmp (a INT, b VARCHAR)")
    assert "needs RO" in lake.outcome("builder", create)
    lake.sql("etl", create)


@pytest.mark.parametrize("table", ["t", "*"])
def test_a_holder_cannot_define_the_columns_of_a_mask_before_the_loader_does(lake, table):
    lake.set_policies(columnPolicies=[mask(table, "pay", "if(${user} IN (owner, team), pay, pay // 1000)")])
    lake.sql("etl", "CREATE TABLE t (id INT, team VARCHAR)")
    columns = ("pay DOUBLE", "pay__dbt_alter DOUBLE", "owner VARCHAR DEFAULT 'alice'")
    for change in (*(f"ADD {column}" for column in columns), "ALTER team SET DEFAULT 'alice'"):
        assert HOLDER in lake.outcome("alice", f"ALTER TABLE t {change}"), change
        assert "needs RO" in lake.outcome("builder", f"ALTER TABLE t {change}"), change
    assert HOLDER in lake.outcome("alice", "ALTER TABLE t RENAME id TO pay")
    for column in columns:
        assert HOLDER in lake.outcome("alice", f"CREATE OR REPLACE TABLE t ({column})")
        assert "needs RO" in lake.outcome("builder", f"CREATE OR REPLACE TABLE t ({column})")
    lake.sql("alice", "ALTER TABLE t ADD other INT DEFAULT 1", "ALTER TABLE t ADD owner VARCHAR")
    if table == "*":
        lake.sql("alice", "CREATE OR REPLACE TABLE t AS FROM t")


def test_dbts_copy_of_a_column_gets_only_the_types_that_the_column_could(lake):
    lake.sql("etl", "CREATE TABLE t AS SELECT 1 AS account, 187654 AS pay, {phone: 'HIDDEN'} AS c")
    masks = [mask("t", "pay", "pay // 1000"), mask("t", "c", "struct_update(c, phone := '*')")]
    lake.set_policies(rowPolicies=[on("t", predicateSql="account = 1")], columnPolicies=masks)
    lake.sql("etl", "ALTER TABLE t ALTER account TYPE BIGINT")
    for column, kind in (("pay", "DOUBLE"), ("c", "STRUCT(tel VARCHAR)"), ("account", "HUGEINT")):
        refusal = lake.outcome("etl", f"ALTER TABLE t ADD {column}__dbt_alter {kind}")
        assert f"a policy names sales.main.t.{column};" in refusal
    lake.sql("etl", "ALTER TABLE t ADD spare DOUBLE")
    assert "a policy names" in lake.outcome("etl", "ALTER TABLE t RENAME spare TO pay__dbt_alter")
    lake.sql("etl", "ALTER TABLE t ADD pay__dbt_alter BIGINT", "ALTER TABLE t ADD c__dbt_alter STRUCT(phone VARCHAR)")
    for change in ("ALTER pay__dbt_alter TYPE DOUBLE", "RENAME c__dbt_alter.phone TO tel"):
        assert "a policy names" in lake.outcome("etl", f"ALTER TABLE t {change}")
    lake.sql("etl", "UPDATE t SET pay__dbt_alter = pay", "ALTER TABLE t DROP pay")
    lake.sql("etl", "ALTER TABLE t RENAME pay__dbt_alter TO detour")
    assert "a policy names" in lake.outcome("etl", "ALTER TABLE t ALTER detour TYPE DOUBLE")
    lake.sql("etl", "ALTER TABLE t RENAME detour TO pay")
    assert lake.sql("alice", "SELECT pay FROM t") == [(187,)]


def test_a_rebuild_does_not_forget_that_a_masked_field_was_renamed(lake):
    lake.sql("etl", "CREATE TABLE t AS SELECT {phone: 'HIDDEN', n: 1} AS c", "CREATE TABLE fresh AS FROM t")
    lake.set_policies(columnPolicies=[mask("t", "c", "struct_update(c, phone := '*')")])
    named = "a policy names sales.main.t.c.phone"
    lake.sql("etl", "ALTER TABLE fresh RENAME c.phone TO tel", "ALTER TABLE t RENAME TO earlier")
    assert named in lake.outcome("etl", "ALTER TABLE fresh RENAME TO t")

    lake.sql("etl", "ALTER TABLE earlier RENAME TO t")
    lake.outside().execute("ALTER TABLE t RENAME c.phone TO tel")
    wait_until(lambda: "tel" in str(lake.sql("etl", "FROM t")))
    assert named in lake.outcome("etl", "CREATE OR REPLACE TABLE t AS FROM t")
    assert named in lake.outcome("etl", "ALTER TABLE t ADD c__dbt_alter STRUCT(tel VARCHAR, n INTEGER)")
    lake.sql("etl", "CREATE TABLE t__tmp AS FROM t", "DROP TABLE t")
    assert named in lake.outcome("etl", "ALTER TABLE t__tmp RENAME TO t")


@pytest.mark.parametrize(
    ("value", "column", "sql"),
    [
        ("{phone: 'HIDDEN', office: {phone: ''}}", "c", "struct_update(c, phone := '*')"),
        ("{phone: 'HIDDEN'}", "c", "scrub(c)"),
        ("{phone: 'HIDDEN'}", "other", "struct_update(c, phone := '*')::VARCHAR"),
    ],
)
def test_no_mask_misses_the_rename_of_a_field(lake, value, column, sql):
    lake.sql("etl", "CREATE MACRO scrub(s) AS struct_update(coalesce(s, {phone: ''}), phone := '*')")
    lake.sql("etl", f"CREATE TABLE t AS SELECT {value} AS c, '' AS other", "CREATE TABLE fresh AS FROM t")
    lake.set_policies(columnPolicies=[mask("t", column, sql)])
    lake.sql("etl", "ALTER TABLE fresh RENAME c.phone TO tel", "ALTER TABLE fresh ADD c.phone VARCHAR")
    lake.sql("etl", "ALTER TABLE t RENAME TO earlier")
    assert "a policy names sales.main.t.c.phone" in lake.outcome("etl", "ALTER TABLE fresh RENAME TO t")

    lake.sql("etl", "ALTER TABLE earlier RENAME TO t")
    assert "*" in str(lake.sql("alice", f"SELECT {column} FROM t"))
    lake.outside().execute("ALTER TABLE t RENAME c.phone TO tel")
    wait_until(lambda: "tel" in str(lake.sql("etl", "FROM t")))
    assert "its mask may be older than the rename" in lake.outcome("alice", f"SELECT {column} FROM t")

    lake.set_policies(columnPolicies=[mask("t", column, "NULL")])
    lake.sql("etl", f"CREATE OR REPLACE TABLE t AS SELECT {value} AS c, other FROM t")
    lake.set_policies(columnPolicies=[mask("t", column, sql)])
    wait_until(lambda: "*" in str(lake.outcome("alice", f"SELECT {column} FROM t")))


@pytest.mark.parametrize(
    ("source", "steps"),
    [
        ("t__tmp", "CREATE TABLE t__tmp AS FROM t; ALTER TABLE t__tmp RENAME c.phone TO tel"),
        ("old", "ALTER TABLE t RENAME TO old; CREATE TABLE t AS FROM old; ALTER TABLE old RENAME c.phone TO tel"),
        (
            "t__tmp",
            "ALTER TABLE t RENAME c.phone TO tel; CREATE TABLE t__tmp AS FROM t; CREATE OR REPLACE TABLE t AS {}",
        ),
    ],
)
def test_a_fields_rename_counts_while_a_rebuild_could_be_made_from_it(lake, source, steps):
    rows = "SELECT {phone: 'HIDDEN'} AS c"
    lake.sql("etl", f"CREATE TABLE t AS {rows}", *steps.format(rows).split("; "))
    lake.set_policies(columnPolicies=[mask("t", "c", "struct_update(c, phone := '*')")])
    assert "a policy names sales.main.t.c.phone" in lake.outcome("etl", f"CREATE OR REPLACE TABLE t AS FROM {source}")
    lake.sql("etl", f"DROP TABLE {source}", f"CREATE OR REPLACE TABLE t AS {rows}")
    assert lake.sql("alice", "SELECT c.phone FROM t") == [("*",)]


def test_a_backup_is_refused_if_its_successor_renamed_a_field_in_its_first_transaction(lake):
    lake.sql("etl", "CREATE TABLE t AS SELECT {phone: 'HIDDEN'} AS c", "BEGIN", "CREATE TABLE fresh AS FROM t")
    lake.sql("etl", "ALTER TABLE fresh RENAME c.phone TO tel", "ALTER TABLE fresh ADD c.phone VARCHAR", "COMMIT")
    lake.sql("etl", "ALTER TABLE t RENAME TO earlier", "ALTER TABLE fresh RENAME TO t")
    lake.set_policies(columnPolicies=[mask("t", "c", "struct_update(c, tel := '*')")])
    assert lake.sql("alice", "SELECT c.tel FROM t") == [("*",)]
    assert "may not fit it" in lake.outcome("alice", "FROM earlier")


def test_dbts_copy_of_a_column_keeps_its_cover_within_one_transaction(lake):
    lake.sql("etl", "CREATE TABLE t AS SELECT 1 AS id, 'HIDDEN' AS phone")
    lake.set_policies(columnPolicies=[mask("t", "phone", "'*'")])
    copy = ["BEGIN", "ALTER TABLE t ADD phone__dbt_alter VARCHAR", "UPDATE t SET phone__dbt_alter = phone"]
    lake.sql("etl", *copy, "ALTER TABLE t DROP phone")
    assert "a policy names" in lake.outcome("etl", "ALTER TABLE t RENAME phone__dbt_alter TO tel")
    lake.sql("etl", "ROLLBACK", *copy, "ALTER TABLE t DROP phone")
    lake.sql("etl", "ALTER TABLE t RENAME phone__dbt_alter TO phone", "COMMIT")
    assert lake.sql("alice", "FROM t") == [(1, "*")]


def test_the_hash_of_a_snapshots_key_is_shown_only_by_its_own_mask(lake):
    lake.sql("etl", "CREATE TABLE t AS SELECT 'HIDDEN' AS email, 'hashed' AS dbt_scd_id")
    lake.set_policies(columnPolicies=[mask("*", "email", "'*'")])
    assert lake.sql("alice", "FROM t") == [("*", None)]
    assert "a hash of the key" in str(lake.sql("alice", "FROM qod_explain_access('FROM t')"))
    assert "a column policy of its own" in lake.outcome("etl", "ALTER TABLE t RENAME dbt_scd_id TO version")
    for change in ("ALTER TABLE t DROP email", "CREATE OR REPLACE TABLE t AS FROM t"):
        lake.sql("etl", change)
        assert lake.sql("alice", "FROM t") == [(None,)]
    lake.set_policies(columnPolicies=[mask("*", "email", "'*'"), mask("t", "dbt_scd_id", "dbt_scd_id")])
    wait_until(lambda: lake.sql("alice", "FROM t") == [("hashed",)], "the second mask")


def test_a_rename_does_not_bring_a_snapshots_hash_under_anothers_permission(lake):
    lake.set_policies(columnPolicies=[mask("s", "email", "'*'"), mask("t", "dbt_scd_id", "dbt_scd_id")])
    lake.sql("etl", "CREATE TABLE s AS SELECT 'HIDDEN' AS email, 'hashed' AS dbt_scd_id")
    for old, new in ("st", "ts"):
        lake.sql("etl", f"ALTER TABLE {old} RENAME TO {new}")
        assert "masks" in lake.outcome("alice", f"SELECT dbt_scd_id FROM {new}")


@pytest.mark.parametrize("removal", ["DROP TABLE s.t", "CREATE OR REPLACE TABLE s.t (id INT)", "DROP SCHEMA s CASCADE"])
@pytest.mark.parametrize("change", ["ADD phone VARCHAR", "RENAME tel TO phone"])
def test_a_table_is_not_dropped_by_one_who_has_meanwhile_come_to_hold_a_policy_on_it(lake, removal, change):
    lake.set_policies(columnPolicies=[on("*", schema="s", column="phone", action="deny")])
    lake.sql("etl", "CREATE SCHEMA s", "CREATE TABLE s.t AS SELECT 1 AS id, 'a' AS tel")
    lake.sql("alice", "BEGIN", removal)
    lake.sql("etl", f"ALTER TABLE s.t {change}")
    assert "conflict" in lake.outcome("alice", "COMMIT")
    assert lake.sql("etl", "SELECT id FROM s.t") == [(1,)]


@pytest.mark.parametrize(
    "json", ["to_json(ts)", "ts::JSON", "json_object('a', [ts])", "([ts]::JSON[])[1]", "[to_json(x) FOR x IN [ts]][1]"]
)
def test_no_policy_prints_a_timestamp_in_the_readers_zone(lake, json):
    lake.set_policies(rowPolicies=[on("t", predicateSql=f"{json} LIKE '%-01-02%'")])
    lake.sql("etl", "CREATE TABLE t AS SELECT TIMESTAMPTZ '2020-01-01 20:00:00+00' AS ts")
    lake.sql("alice", "SET TimeZone = 'Asia/Tokyo'")
    assert "access denied" in lake.outcome("alice", "SELECT 1 FROM t")
    role = {"rowPolicies": [on("t", predicateSql=f"{json} IS NULL")]}
    saved = lake.server.api("PATCH", f"/api/tenants/{lake.name}/roles/alice", json=role)
    assert "follows the reader's time zone" in saved.text
    lake.set_policies(rowPolicies=[on("t", predicateSql="to_json(ts::VARCHAR) LIKE '%-01-01%'")])
    wait_until(lambda: lake.outcome("alice", "SELECT 1 FROM t") == ["(1,)"])


@pytest.mark.parametrize(
    ("protected", "predicate"),
    [("t", "ts >= '2020-01-02'"), ("u", "id IN (SELECT t.id FROM t WHERE t.ts >= '2020-01-02')")],
)
def test_no_policy_reads_a_column_that_is_cast_in_the_readers_zone(lake, protected, predicate):
    lake.set_policies(rowPolicies=[on(protected, predicateSql=predicate)])
    lake.outside().execute(
        """CREATE TABLE t AS SELECT 1 AS id, TIMESTAMP '2020-01-01 20:00:00' AS ts; CREATE TABLE u AS SELECT 1 AS id;
        ALTER TABLE t ALTER ts TYPE TIMESTAMPTZ"""
    )
    lake.sql("alice", "SET TimeZone = 'America/Los_Angeles'")
    assert "access denied" in lake.outcome("alice", f"SELECT id FROM {protected}")
    lake.sql("etl", "SET TimeZone = 'UTC'", "CREATE OR REPLACE TABLE t AS FROM t")
    assert lake.sql("alice", f"SELECT id FROM {protected}") == []


@pytest.mark.parametrize("salary", [on("pay", column="salary", action="deny"), mask("pay", "salary", "NULL")])
def test_an_update_reads_no_hidden_column_through_anothers_mask(lake, salary):
    lake.sql("etl", "CREATE TABLE pay AS SELECT 1 id, 73519 salary, 5000::DOUBLE bonus, 1 cap, 'a' note")
    others = [mask("pay", "bonus", "round(bonus / salary, 1)"), mask("pay", "note", "if(salary < cap, note, NULL)")]
    lake.set_policies(columnPolicies=[salary, *others])
    for sql in (
        "UPDATE pay SET bonus = 1e15",
        "UPDATE pay SET cap = 73520, note = 'x'",
        "MERGE INTO pay USING range(1) ON true WHEN MATCHED THEN UPDATE SET bonus = 1e15",
    ):
        assert "ties sales.main.pay.salary" in lake.outcome("alice", sql)
    assert lake.outcome("alice", "UPDATE pay SET id = 2") == []
