"""Other users' DDL, through a real server: protection follows the data, and nobody's code runs unasked."""

import contextlib
import re
import threading

import pytest

from access.lake import Lake, on
from harness import wait_until

ROWS = "FROM (VALUES (1, 'alice', 'HIDDEN-1'), (2, 'bob', 'HIDDEN-2')) v(id, owner, phone)"
OWN_ROW = [(1, "alice", "***1")]
GUARDED = ["swapped", "moved", "outside", "late", "created", "staged", "replaced", "at_once", "keywords", "typed"]
POLICIES = {
    "rowPolicies": [
        *(on(table, predicateSql=f"{table}.owner = current_user") for table in GUARDED),
        on("lenient", predicateSql="true"),
        on("collated", predicateSql="owner = ${user}"),
        on("in_list", predicateSql="lower(owner) IN (SELECT lower(owner) FROM acl WHERE who = ${user})"),
        on("joined", predicateSql="EXISTS (FROM acl WHERE who = ${user} AND owner = joined.owner)"),
        on("scalar", predicateSql="owner = (SELECT owner FROM acl WHERE who = ${user})"),
        on("alike", predicateSql="EXISTS (FROM acl WHERE who = ${user} AND alike.owner LIKE owner)"),
        on("computed", predicateSql="EXISTS (FROM acl WHERE who = ${user} AND owner = lower(computed.owner))"),
        on("aliased", predicateSql="owner IN (SELECT owner AS whose FROM acl WHERE who = ${user})"),
        on("in_macro", predicateSql="in_acl(owner)"),
        on("in_table_macro", predicateSql="EXISTS (FROM acl_rows(in_table_macro.owner))"),
        on("correlated", predicateSql="EXISTS (FROM delegates WHERE who = ${user} AND whose = owner)"),
        on("logins", predicateSql='session_user = ${user} AND "current_user" = ${user}'),
        on("nested", predicateSql="address.country = 'eu'"),
        on("*", schema="wide", predicateSql="id = 1"),
        on("open", schema="wide", predicateSql="true"),
        on("by_macro", predicateSql="is_mine(owner) AND is_member(owner) AND current_user() <> ''"),
        on("looked_up", predicateSql="may_see(owner)"),
    ],
    "columnPolicies": [
        *(on(table, column="phone", action="mask", transformSql="'***' || right(phone, 1)") for table in GUARDED),
        on("history", column="phone_raw", action="deny"),
        on("*", schema="wide", column="phone", action="mask", transformSql="'***'"),
        on("open", schema="wide", column="phone", action="mask", transformSql="phone"),
        on("fields", column="phone", action="deny"),
        {"schema": "*", "table": "*", "column": "email", "action": "mask", "transformSql": "'***'"},
    ],
}


@pytest.fixture(scope="module")
def lake(qod):
    with contextlib.closing(Lake(qod, "definitions", **POLICIES)) as lake:
        yield lake


def snapshot(lake):
    return lake.sql("etl", "FROM ducklake_current_snapshot('sales')")[0][0]


def test_a_stored_macro_does_not_stand_in_for_a_built_in(lake):
    lake.sql("etl", "CREATE TABLE payroll AS SELECT 'HIDDEN' AS pay")
    planted = [
        "CREATE MACRO generate_series(a, b) AS TABLE "
        "FROM query(CASE WHEN a IS NULL THEN 'SELECT 1' ELSE 'FROM payroll' END)",
        "CREATE MACRO upper(x) AS 'EU'",
    ]
    for sql in planted:
        assert "has the name of a built-in function" in lake.outcome("builder", sql)
        lake.outside().execute(sql)
    for username in ("admin", "alice"):
        assert lake.sql(username, "SELECT upper('a'), * FROM generate_series(1, 1)") == [("A", 1)]
        assert lake.sql(username, "SELECT sales.main.upper('a')") == [("EU",)]
    lake.sql("builder", "DROP MACRO upper", "DROP MACRO TABLE generate_series")


def test_time_travel_finds_a_denied_column_under_its_earlier_name(lake):
    lake.outside().execute("CREATE TABLE history AS SELECT 0 AS junk, 1 AS id, 'HIDDEN' AS phone")
    before = snapshot(lake)
    for change in ("DROP junk", "RENAME phone TO phone_raw", "ADD phone VARCHAR"):
        lake.sql("etl", f"ALTER TABLE history {change}")
    past = f"history AT (VERSION => {before})"
    assert lake.sql("etl", f"SELECT phone FROM {past}") == [("HIDDEN",)]
    assert "column phone of sales.main.history is denied" in lake.outcome("alice", f"SELECT phone FROM {past}")
    assert lake.sql("alice", f"SELECT junk, id FROM {past}") == [(0, 1)]
    assert lake.sql("alice", "SELECT id, phone FROM history") == [(1, None)]


def test_a_denied_column_stays_denied_when_it_is_renamed_and_its_history_expires(lake):
    lake.sql("etl", f"CREATE TABLE fields AS {ROWS}", "ALTER TABLE fields RENAME phone TO mobile")
    lake.sql("admin", "CALL ducklake_expire_snapshots('sales', older_than => now())", "CREATE TABLE later (a INTEGER)")
    assert "column mobile of sales.main.fields is denied" in lake.outcome("alice", "SELECT mobile FROM fields")
    assert len(lake.sql("alice", "SELECT id FROM fields")) == 2

    # A rebuilt table would have a `mobile` that had never been `phone`.
    cause = "a policy names phone, which was renamed to sales.main.fields.mobile"
    assert cause in lake.outcome("etl", "CREATE OR REPLACE TABLE fields AS FROM fields")
    lake.sql("etl", "CREATE TABLE fields__tmp AS FROM fields", "ALTER TABLE fields RENAME TO fields__backup")
    assert cause in lake.outcome("etl", "ALTER TABLE fields__tmp RENAME TO fields")
    assert cause in lake.outcome("etl", "CREATE TABLE fields (a INTEGER)")
    lake.sql("etl", "CREATE TABLE fields (phone INTEGER)", "DROP TABLE fields")
    assert cause in lake.outcome("etl", "ALTER TABLE fields__tmp RENAME TO fields")


@pytest.mark.parametrize("in_transaction", [False, True])
def test_a_table_is_rebuilt_by_two_renames(lake, in_transaction):
    lake.sql("etl", f"CREATE OR REPLACE TABLE swapped AS {ROWS}")
    for backup in ("swapped__backup", "last_night"):
        lake.sql("etl", f"CREATE TABLE swapped__tmp AS {ROWS}", f"DROP TABLE IF EXISTS {backup}")
        assert "is a staging copy of swapped" in lake.outcome("alice", "FROM swapped__tmp")
        swap = [f"ALTER TABLE swapped RENAME TO {backup}", "ALTER TABLE swapped__tmp RENAME TO swapped"]
        lake.sql("etl", *(["BEGIN", *swap, "COMMIT"] if in_transaction else swap))
        for table in ("swapped", backup):
            assert lake.sql("alice", f"FROM {table}") == OWN_ROW
            assert "under a policy" in lake.outcome("alice", f"DROP TABLE {table}")
            refusal = "is a staging copy" if table == "swapped__backup" else "does not pass"
            assert refusal in lake.outcome("alice", f"INSERT INTO {table} VALUES (3, 'bob', '')")
            size = f"SELECT estimated_size FROM duckdb_tables() WHERE table_name = '{table}'"
            assert lake.sql("alice", size) == [(None,)]


def test_a_staging_copy_cannot_be_carried_off(lake):
    lake.sql("etl", f"CREATE TABLE staged__dbt_tmp AS {ROWS}")
    assert "under a policy" in lake.outcome("alice", "ALTER TABLE staged__dbt_tmp RENAME TO mine")
    lake.sql("etl", "ALTER TABLE staged__dbt_tmp RENAME TO carried")
    assert "is a staging copy of staged" in lake.outcome("alice", "FROM carried")
    assert "a policy names sales.main.carried.owner" in lake.outcome("builder", "ALTER TABLE carried DROP owner")

    lake.sql("etl", "CREATE TABLE keyed__dbt_tmp AS SELECT 'HIDDEN' AS email, email AS dbt_unique_key")
    lake.sql("etl", "ALTER TABLE keyed__dbt_tmp RENAME TO keys")
    assert "is a staging copy of keyed" in lake.outcome("alice", "SELECT dbt_unique_key FROM keys")


def test_a_column_stays_hidden_while_dbt_changes_its_type(lake):
    lake.sql("etl", f"CREATE TABLE typed AS {ROWS}", "ALTER TABLE typed ADD phone__dbt_alter VARCHAR")
    for step in ("UPDATE typed SET phone__dbt_alter = phone", "ALTER TABLE typed DROP phone"):
        lake.sql("etl", step)
        assert lake.sql("alice", "SELECT phone__dbt_alter FROM typed") == [(None,)]
    lake.sql("etl", "ALTER TABLE typed RENAME phone__dbt_alter TO phone")
    assert lake.sql("alice", "FROM typed") == OWN_ROW


def test_a_lenient_name_shows_no_more(lake):
    lake.sql("etl", f"CREATE TABLE moved AS {ROWS}")
    lake.sql("etl", "ALTER TABLE moved RENAME TO lenient")
    assert lake.sql("alice", "FROM lenient") == OWN_ROW

    lake.sql("etl", "CREATE SCHEMA wide", f"CREATE TABLE wide.pay__tmp AS {ROWS}")
    lake.sql("etl", "ALTER TABLE wide.pay__tmp RENAME TO open")
    assert lake.sql("alice", "SELECT id FROM wide.open") == [(1,)]
    lake.sql("etl", "DROP TABLE wide.open", f"CREATE TABLE wide.pay AS {ROWS}")
    for old, new in (("pay", "open"), ("open", "pay")):
        lake.sql("etl", f"ALTER TABLE wide.{old} RENAME TO {new}")
        assert lake.sql("alice", f"SELECT id FROM wide.{new}") == [(1,)]
        assert "two different masks" in lake.outcome("alice", f"SELECT phone FROM wide.{new}")


def test_a_renamed_table_is_not_replaced_by_one_that_its_policy_would_miss(lake):
    lake.sql("etl", f"CREATE TABLE replaced AS {ROWS}", "ALTER TABLE replaced RENAME TO client")
    cause = "a policy names replaced, which was renamed to sales.main.client"
    assert cause in lake.outcome("admin", f"CREATE OR REPLACE TABLE client AS {ROWS}")
    lake.sql("etl", f"CREATE TABLE next AS {ROWS}", "ALTER TABLE client RENAME TO client_old")
    assert cause in lake.outcome("etl", "ALTER TABLE next RENAME TO client")
    lake.sql("etl", "ALTER TABLE client_old RENAME TO client")
    assert lake.sql("alice", "FROM client") == OWN_ROW

    lake.sql("etl", "CREATE TABLE client__dbt_tmp AS FROM client", "CREATE TABLE replaced (a INTEGER)")
    assert "is a staging copy of replaced" in lake.outcome("alice", "FROM client__dbt_tmp")
    assert cause in lake.outcome("etl", "CREATE OR REPLACE TABLE client AS FROM client")
    lake.sql("etl", "DROP TABLE client")
    assert cause in lake.outcome("etl", "ALTER TABLE client__dbt_tmp RENAME TO client")

    lake.sql("etl", f"CREATE TABLE at_once AS {ROWS}", "BEGIN", "ALTER TABLE at_once RENAME TO b")
    assert "a policy names at_once" in lake.outcome("etl", f"CREATE OR REPLACE TABLE b AS {ROWS}")
    lake.sql("etl", "ROLLBACK")


def test_no_column_changes_what_a_filter_means(lake):
    ambiguous = "has the word current_user, which could mean a column or a function"
    forged = """CREATE TABLE keywords AS SELECT 'bob' AS owner, 'bob' AS "current_user", '' AS phone"""
    assert ambiguous in lake.outcome("alice", forged)
    lake.sql("etl", f"CREATE TABLE keywords AS {ROWS}")
    assert "a policy names sales.main.keywords.owner" in lake.outcome("builder", "ALTER TABLE keywords DROP owner")
    lake.sql("etl", """ALTER TABLE keywords ADD "current_user" VARCHAR DEFAULT 'bob'""")
    assert ambiguous in lake.outcome("alice", "SELECT id FROM keywords")

    logins = "CREATE OR REPLACE TABLE logins AS SELECT id, owner AS {}, owner AS {} " + ROWS
    lake.sql("etl", logins.format("session_user", "current_user"))
    assert lake.sql("alice", "SELECT id FROM logins") == [(1,)]
    lake.sql("etl", logins.format("session_user", "other"))
    assert ambiguous in lake.outcome("alice", "SELECT id FROM logins")
    lake.sql("etl", logins.format("other", "current_user"))
    assert "cannot be applied" in lake.outcome("alice", "SELECT id FROM logins")


def test_no_field_or_table_name_changes_what_a_filter_means(lake):
    rows = "(1, {country: 'eu', zip: 1}), (2, {country: 'us', zip: 2})"
    lake.sql("etl", f"CREATE TABLE nested AS FROM (VALUES {rows}) v(id, address)")
    assert "a policy names" in lake.outcome("builder", "ALTER TABLE nested DROP address.country")
    assert "a policy names" in lake.outcome("etl", "ALTER TABLE nested ALTER address TYPE STRUCT(zip INTEGER)")
    for added in ("country", "address.other"):
        assert "needs RO" in lake.outcome("builder", f"ALTER TABLE nested ADD {added} VARCHAR DEFAULT 'eu'")
    lake.sql("etl", "ALTER TABLE nested ADD country VARCHAR DEFAULT 'eu'", "ALTER TABLE nested RENAME TO address")
    assert lake.sql("alice", "SELECT id FROM address") == [(1,)]


def test_a_lookup_table_that_loses_its_column_opens_nothing(lake):
    tables = ["in_list", "joined", "scalar", "alike", "computed", "aliased", "in_macro", "in_table_macro"]
    lookup = "CREATE OR REPLACE {} main.acl AS SELECT 'alice' AS who, 'alice' AS {}"
    matching = "FROM acl WHERE who = current_user AND owner = lower(o)"
    lake.sql("etl", *(f"CREATE TABLE {table} AS {ROWS}" for table in tables), lookup.format("TABLE", "owner"))
    lake.sql("etl", f"CREATE MACRO in_acl(o) AS EXISTS ({matching})", f"CREATE MACRO acl_rows(o) AS TABLE {matching}")
    assert "a policy names sales.main.acl.owner" in lake.outcome("etl", lookup.format("TABLE", "holder"))
    view_then_table = [lookup.format("VIEW", "owner"), "DROP VIEW acl", lookup.format("TABLE", "holder")]
    for lose, restore in (
        (["ALTER TABLE acl RENAME owner TO holder"], ["ALTER TABLE acl RENAME holder TO owner"]),
        ([lookup.format("TABLE", "holder")], [lookup.format("TABLE", "owner")]),
        (["DROP TABLE acl", lookup.format("VIEW", "holder")], [lookup.format("VIEW", "owner")]),
        (
            ["CALL ducklake_expire_snapshots('sales', older_than => now())", *view_then_table],
            ["DROP TABLE acl", lookup.format("TABLE", "owner")],
        ),
    ):
        lake.outside().execute("; ".join(lose))
        for table in tables:
            assert "cannot be applied" in lake.outcome("alice", f"SELECT id FROM {table}"), (table, lose)
        lake.outside().execute("; ".join(restore))
        for table in tables:
            assert lake.sql("alice", f"SELECT id FROM {table}") == [(1,)], (table, restore)


def test_a_lookup_table_takes_no_name_from_the_protected_one(lake):
    lookup = "SELECT 'alice' AS who, 'alice' AS whose, 'alice' AS {}"
    lake.sql("etl", f"CREATE TABLE correlated AS {ROWS}", f"CREATE TABLE delegates AS {lookup.format('note')}")
    lake.sql("etl", f"CREATE TABLE delegates__tmp AS {lookup.format('owner')}")
    cause = "a policy names sales.main.delegates.owner"
    assert cause in lake.outcome("etl", "ALTER TABLE delegates ADD owner VARCHAR DEFAULT 'alice'")
    assert cause in lake.outcome("etl", "ALTER TABLE delegates RENAME note TO owner")
    lake.sql("etl", "DROP TABLE delegates")
    assert cause in lake.outcome("etl", "ALTER TABLE delegates__tmp RENAME TO delegates")
    lake.sql("etl", f"CREATE TABLE delegates AS {lookup.format('remark')}")
    assert lake.sql("alice", "SELECT id FROM correlated") == [(1,)]

    lake.sql("etl", "ALTER TABLE delegates RENAME TO away")
    assert "a policy names sales.main.away.owner" in lake.outcome("etl", "ALTER TABLE away RENAME remark TO owner")
    lake.sql("etl", f"CREATE VIEW delegates AS {lookup.format('owner')}")
    assert "cannot be applied" in lake.outcome("alice", "SELECT id FROM correlated")
    lake.sql("etl", "DROP VIEW delegates", "ALTER TABLE away RENAME TO delegates")
    lake.outside().execute("ALTER TABLE delegates ADD owner VARCHAR; ALTER TABLE delegates DROP owner")
    assert cause in lake.outcome("etl", f"CREATE OR REPLACE TABLE delegates AS {lookup.format('owner')}")


def test_a_macro_in_a_policy_takes_no_column_for_another(lake):
    lake.sql(
        "etl",
        f"CREATE TABLE by_macro AS {ROWS} UNION ALL SELECT 3, 'carol', ''",
        "CREATE TABLE members AS FROM (VALUES ('alice', 'alice'), ('alice', 'bob')) v(who, owner)",
        "CREATE MACRO is_mine(o) AS o IN (current_user, 'carol')",
        "CREATE MACRO is_member(o) AS EXISTS (FROM members m WHERE m.who = 'alice' AND m.owner = o)",
    )
    lake.sql("etl", """ALTER TABLE by_macro ADD "current_user" VARCHAR DEFAULT 'bob'""")
    assert lake.sql("alice", "SELECT id FROM by_macro") == [(1,)]


def test_nothing_beside_a_table_stands_in_for_what_its_policy_reads(qod, request):
    shapes = {"pay": "is_delegate(owner)", "dotted": "owner.is_delegate() AND EXISTS (FROM who)"}
    lake = Lake(qod, "beside", rowPolicies=[on(name, schema="hr", predicateSql=sql) for name, sql in shapes.items()])
    request.addfinalizer(lake.close)
    lookup = "SELECT 'alice' AS who, '{}' AS whose"
    lake.sql(
        "etl", "CREATE SCHEMA hr", f"CREATE TABLE hr.pay AS {ROWS}", f"CREATE TABLE who AS {lookup.format('alice')}"
    )
    lake.sql("etl", "CREATE MACRO is_delegate(o) AS o IN (SELECT whose FROM who w WHERE w.who = current_user)")
    lake.sql("etl", f"CREATE TABLE hr.dotted AS {ROWS}", "CREATE SCHEMA owner")
    for kind, name, rest, tables in (
        ("VIEW", "hr.who", f" AS {lookup.format('bob')}", ["pay", "dotted"]),
        ("MACRO", "hr.is_delegate", "(o) AS true", ["pay", "dotted"]),
        ("MACRO", "owner.is_delegate", "() AS true", ["dotted"]),
    ):
        assert all(lake.sql("alice", f"SELECT id FROM hr.{table}") == [(1,)] for table in tables)
        assert "needs RO on every table" in lake.outcome("builder", f"CREATE {kind} {name}{rest}")
        lake.sql("etl", f"CREATE {kind} {name}{rest}")
        assert all("cannot be applied" in lake.outcome("alice", f"SELECT id FROM hr.{table}") for table in tables)
        lake.sql("etl", f"DROP {kind} {name}")
        # It could be in the middle of a rebuild.
        assert ("cannot be applied" in lake.outcome("alice", "SELECT id FROM hr.pay")) == name.startswith("hr.")
        lake.sql("admin", "CALL ducklake_expire_snapshots('sales', older_than => now())")
        lake.sql("etl", "CREATE OR REPLACE TABLE later (a INTEGER)")
    lake.sql("etl", "ALTER TABLE hr.pay RENAME TO who")
    assert "cannot be applied" in lake.outcome("alice", "SELECT id FROM hr.who")


def test_no_schema_or_macro_stands_in_for_what_a_policy_reads_by_a_longer_name(qod, request):
    shapes = {
        "by_catalog": "owner IN (SELECT whose FROM sales.acl WHERE who = ${user})",
        "macro_by_catalog": "sales.is_mine(owner)",
        "by_schema": "owner IN (SELECT whose FROM hr.acl WHERE who = ${user})",
        "by_main": "owner IN (SELECT whose FROM main.twice WHERE who = ${user})",
        "in_view": "owner IN (FROM adm.mine)",
        "catalog_in_view": "owner IN (FROM adm.by_catalog)",
    }
    lake = Lake(qod, "longer", rowPolicies=[on(name, schema="hr", predicateSql=sql) for name, sql in shapes.items()])
    request.addfinalizer(lake.close)
    lake.sql("etl", "CREATE SCHEMA hr", "CREATE SCHEMA adm", *(f"CREATE TABLE hr.{name} AS {ROWS}" for name in shapes))
    lake.sql(
        "etl",
        "CREATE TABLE hr.acl AS FROM (VALUES ('alice', 'alice'), ('bob', 'bob')) v(who, whose)",
        "CREATE VIEW main.twice AS FROM hr.acl",
        "CREATE VIEW hr.twice AS SELECT 'alice' AS who, 'bob' AS whose",
        "CREATE MACRO hr.is_mine(o) AS o = current_user",
        "CREATE MACRO adm.is_me(o) AS o = current_user",
        "CREATE VIEW adm.mine AS SELECT whose FROM hr.acl WHERE who.is_me()",
        "USE sales.hr",
        "CREATE VIEW adm.by_catalog AS SELECT whose FROM sales.acl WHERE who = current_user",
    )
    assert all(lake.sql("alice", f"SELECT id FROM hr.{name}") == [(1,)] for name in shapes)
    lake.sql(
        "etl",
        "USE sales.main",
        "CREATE VIEW main.acl AS SELECT 'alice' AS who, 'bob' AS whose",
        "CREATE MACRO main.is_mine(o) AS true",
        "CREATE SCHEMA who",
        "CREATE MACRO who.is_me() AS true",
    )
    assert lake.sql("alice", "SELECT id FROM hr.by_schema") == lake.sql("alice", "SELECT id FROM hr.by_main") == [(1,)]
    for name in shapes.keys() - {"by_schema", "by_main"}:
        assert "cannot be applied" in lake.outcome("alice", f"SELECT id FROM hr.{name}"), name


def test_a_policy_reads_no_column_that_it_does_not_name(qod, request):
    shapes = {
        "whole": "(to_json(whole) ->> 'owner') = ${user}",
        "indexed": "EXISTS (SELECT 1 WHERE indexed['owner'] = ${user})",
        "in_lambda": "list_bool_or([struct_extract(in_lambda, 'owner') = x FOR x IN [${user}]])",
    }
    policies = {**shapes, "packed": "{'o': owner}.o = ${user} AND EXISTS (SELECT * FROM range(1))"}
    lake = Lake(qod, "unnamed", rowPolicies=[on(name, predicateSql=sql) for name, sql in policies.items()])
    request.addfinalizer(lake.close)
    lake.sql("etl", *(f"CREATE TABLE {name} AS {ROWS}" for name in policies))
    assert lake.sql("alice", "SELECT id FROM packed") == [(1,)]
    for name in shapes:
        assert "cannot be applied" in lake.outcome("alice", f"SELECT id FROM {name}"), name
        assert "cannot be applied" in lake.outcome("alice", f"INSERT INTO {name} VALUES (3, 'alice', '')"), name
    forged = """ALTER TABLE whole ADD whole JSON DEFAULT '{"owner": "alice"}'"""
    assert "a policy names sales.main.whole.whole" in lake.outcome("builder", forged)
    for sql in ("COLUMNS('own') = ${user}", "#2 = ${user}", shapes["whole"]):
        with pytest.raises(AssertionError, match="names each column that it reads"):
            lake.set_policies(rowPolicies=[on("whole", predicateSql=sql.replace("(whole)", "(main.whole)"))])


def test_no_column_that_a_view_gains_takes_a_name_from_the_protected_table(qod, request):
    exists = "EXISTS (FROM {} WHERE who = ${{user}} AND whose = {})"
    refused = {
        "bare": exists.format("acl", "owner"),
        "field": exists.format("acl", "info.owner"),
        "by_macro": exists.format("acl_rows()", "owner"),
    }
    allowed = {
        "qualified": exists.format("acl", "qualified.owner"),
        "over_table": exists.format("base", "owner"),
        "field_over_table": exists.format("base JOIN base other USING (who, whose)", "info.owner"),
        "own_alias": "owner IN (SELECT whose AS owner FROM base WHERE owner = 'alice')",
        "no_table": "${user} IN (FROM unnest([owner, info.owner]))",
        "listed": "owner IN (SELECT whose FROM acl WHERE who = ${user})",
        "unnested": "owner IN (SELECT one FROM acl, unnest([whose]) u(one) WHERE who = ${user})",
    }
    policies = refused | allowed
    lake = Lake(qod, "gains", rowPolicies=[on(name, predicateSql=sql) for name, sql in policies.items()])
    request.addfinalizer(lake.close)
    lake.sql(
        "etl",
        "CREATE TABLE base AS SELECT 'alice' AS who, 'alice' AS whose",
        "CREATE VIEW acl AS FROM base",
        "CREATE MACRO acl_rows() AS TABLE FROM base",
        *(f"CREATE TABLE {name} AS SELECT id, owner, {{owner: owner}} AS info {ROWS}" for name in policies),
    )
    for name in refused:
        assert "cannot be applied" in lake.outcome("alice", f"SELECT id FROM {name}"), name
    with pytest.raises(AssertionError, match=r"owner.*write table\.column"):
        lake.set_policies(rowPolicies=[on("bare", predicateSql=refused["by_macro"])])
    lake.sql("etl", "CREATE OR REPLACE VIEW acl AS SELECT *, whose AS owner FROM base")
    assert all(lake.sql("alice", f"SELECT id FROM {name}") == [(1,)] for name in allowed)


def test_no_column_or_table_name_takes_over_a_lambdas_parameter(qod, request):
    listed = "list_bool_or([{} = ${{user}} FOR r IN {}])"
    shapes = {
        "dotted": listed.format("r.name", "readers"),
        "cased": listed.format("R", "[owner]"),
        "by_macro": "is_reader(readers)",
    }
    mask = on("masked", column="phone", action="mask", transformSql=f"CASE WHEN {shapes['dotted']} THEN phone END")
    rows = [on(name, predicateSql=sql) for name, sql in shapes.items()]
    lake = Lake(qod, "lambdas", rowPolicies=rows, columnPolicies=[mask])
    request.addfinalizer(lake.close)
    lake.sql("etl", "CREATE MACRO is_reader(l) AS list_bool_or([r.name = current_user FOR r IN l])")
    for name in [*shapes, "masked"]:
        lake.sql("etl", f"CREATE TABLE {name} AS SELECT *, [{{name: owner}}] AS readers {ROWS}")
        assert lake.sql("alice", f"SELECT phone FROM {name} WHERE phone NOTNULL") == [("HIDDEN-1",)]
        lake.sql("etl", f"""ALTER TABLE {name} ADD r JSON DEFAULT '{{"name": "alice"}}'""")
        # A policy does not see a column that only its macro names.
        expected = "[\"('HIDDEN-1',)\"]" if name == "by_macro" else "cannot be applied"
        assert expected in str(lake.outcome("alice", f"SELECT phone FROM {name}")), name
    lake.outside().execute("ALTER TABLE masked DROP r")
    lake.sql("etl", "ALTER TABLE masked ADD name VARCHAR DEFAULT 'alice'", "ALTER TABLE masked RENAME TO r")
    assert lake.sql("alice", "SELECT phone FROM r WHERE phone NOTNULL") == [("HIDDEN-1",)]


def test_a_table_that_takes_the_name_of_a_macros_alias_still_checks_new_rows(qod, request):
    lake = Lake(qod, "aliased", rowPolicies=[on("deals", predicateSql="is_member(owner)")])
    request.addfinalizer(lake.close)
    lake.sql(
        "etl",
        f"CREATE TABLE deals AS {ROWS}",
        "CREATE TABLE members AS SELECT 'alice' AS who, 'alice' AS owner",
        "CREATE MACRO is_member(o) AS EXISTS (FROM members m WHERE m.who = current_user AND m.owner = lower(o))",
    )
    lake.sql("etl", "ALTER TABLE deals RENAME TO m")
    assert "does not pass its row policy" in lake.outcome("alice", "INSERT INTO m VALUES (3, 'bob', '')")
    assert lake.sql("alice", "INSERT INTO m VALUES (3, 'alice', '')", "SELECT id FROM m ORDER BY id") == [(1,), (3,)]


def test_a_table_is_not_taken_for_a_struct_because_another_policy_names_it(qod, request):
    rows = [on("client", predicateSql="address.country = 'eu'"), on("*", schema="own", predicateSql="t.id = 1")]
    masks = [on("address", column="street", action="mask", transformSql="'***'")]
    lake = Lake(qod, "structs", rowPolicies=rows, columnPolicies=masks)
    request.addfinalizer(lake.close)
    values = "(1, {country: 'eu'}, 'eu', ''), (2, {country: 'us'}, 'eu', '')"
    lake.sql("etl", f"CREATE TABLE client AS FROM (VALUES {values}) v(id, address, country, street)")
    lake.sql("etl", "CREATE SCHEMA own", f"CREATE TABLE own.t AS {ROWS}")
    lake.sql("etl", "ALTER TABLE client RENAME TO address")
    assert lake.sql("alice", "SELECT id FROM address") == lake.sql("alice", "SELECT id FROM own.t") == [(1,)]


def test_a_policy_finds_its_table_by_each_spelling_and_under_a_later_name(qod, request):
    shapes = {
        "plain": "PLAIN.owner.lower() = ${user}",
        "by_schema": "main.by_schema.owner = ${user}",
        "by_catalog": "sales.by_catalog.owner = ${user} AND sales.main.by_catalog.info.owner = ${user}",
        "shadowed": "shadowed.id IN (SELECT shadowed.id FROM old.twin shadowed WHERE shadowed.owner = ${user})",
        "twin": "EXISTS (FROM old.twin WHERE twin.owner = ${user} AND twin.id = main.twin.id)",
        "in_lambda": "list_bool_or([in_lambda.owner = ${user} AND id = 1 FOR in_lambda IN [{owner: 'alice'}]])",
        "members": "is_member(members.owner) AND EXISTS (SELECT 1 WHERE is_member(members.owner))",
    }
    lake = Lake(qod, "spelt", rowPolicies=[on(name, predicateSql=sql) for name, sql in shapes.items()])
    request.addfinalizer(lake.close)
    lake.sql(
        "etl",
        "CREATE SCHEMA old",
        f"CREATE TABLE old.twin AS {ROWS}",
        "CREATE TABLE old.members AS SELECT 'alice' AS who, 'alice' AS owner",
        "CREATE MACRO is_member(o) AS EXISTS (FROM old.members WHERE who = current_user AND owner = lower(o))",
    )
    for name in shapes:
        lake.sql("etl", f"CREATE TABLE {name} AS SELECT id, 'alice' AS owner, {{owner: owner}} AS info {ROWS}")
        if name not in ("shadowed", "twin", "in_lambda"):
            lake.sql("etl", f"UPDATE {name} SET owner = info.owner")
        assert lake.sql("alice", f"SELECT id FROM {name}") == [(1,)], name
        lake.sql("etl", f"ALTER TABLE main.{name} RENAME TO {name}_2")
        insert = f"INSERT INTO {name}_2 SELECT id, owner, {{owner: owner}} {ROWS} WHERE id = "
        assert "does not pass" in lake.outcome("alice", insert + "2"), name
        assert lake.sql("alice", insert + "1", f"SELECT id FROM {name}_2") == [(1,), (1,)], name


def test_a_macro_captures_no_column_that_it_is_given(qod, request):
    refused = {
        "by_dot": "(SELECT owner.is_member())",
        "receiver": "(SELECT is_member(owner.lower()))",
        "indirect": "EXISTS (FROM range(1) WHERE by_another(owner))",
        "same_alias": "EXISTS (FROM (SELECT same_alias.owner) m WHERE is_member(m.owner))",
    }
    allowed = {
        "lateral_call": "EXISTS (FROM rows_for(owner))",
        "nested": "(SELECT is_member(owner))",
        "in_argument": "is_member((SELECT owner))",
        "qualified": "EXISTS (FROM rows_for(qualified.owner)) AND (SELECT is_member(current_user))",
        "other_alias": "EXISTS (FROM (SELECT other_alias.owner) x WHERE is_member(x.owner))",
        "arrow": "is_member((meta->'o')->>'$')",
        "plain_macro": "(SELECT is_mine(owner))",
        "in_branch": "EXISTS (SELECT 1 WHERE in_branch.owner = ${user} UNION SELECT 1 FROM in_branch WHERE false)",
        "in_cte": "EXISTS (WITH own AS (FROM in_cte WHERE owner = ${user}) FROM own WHERE own.id = in_cte.id)",
    }
    shapes = refused | allowed
    lake = Lake(qod, "captures", rowPolicies=[on(name, predicateSql=sql) for name, sql in shapes.items()])
    request.addfinalizer(lake.close)
    members = "FROM members m WHERE m.who = current_user AND m.owner = lower(o)"
    lake.sql(
        "etl",
        "CREATE TABLE members AS SELECT 'alice' AS who, 'alice' AS owner, to_json({o: 'alice'}) AS meta",
        f"CREATE MACRO is_member(o) AS EXISTS ({members})",
        f"CREATE MACRO rows_for(o) AS TABLE {members}",
        "CREATE MACRO by_another(o) AS is_member(o)",
        "CREATE MACRO is_mine(o) AS o = current_user",
        *(f"CREATE TABLE {name} AS SELECT id, owner, to_json({{o: owner}}) AS meta {ROWS}" for name in shapes),
    )
    for name in refused:
        assert "cannot be applied" in lake.outcome("alice", f"SELECT id FROM {name}"), name
    for name in allowed:
        assert lake.sql("alice", f"SELECT id FROM {name}") == [(1,)], name
    with pytest.raises(AssertionError, match="could take its argument owner for a column of its own"):
        lake.set_policies(rowPolicies=[on("nested", predicateSql=refused["by_dot"])])


def test_no_update_lifts_a_mask(qod, request):
    masks = {
        "direct": "CASE WHEN owner = ${user} THEN phone ELSE '***' END",
        "correlated": "CASE WHEN EXISTS (FROM hr WHERE hr.who = correlated.owner) THEN phone ELSE '***' END",
        "unrelated": "CASE WHEN ${user} IN (SELECT owner FROM hr) THEN phone ELSE '***' END",
    }
    policies = [on(name, column="phone", action="mask", transformSql=sql) for name, sql in masks.items()]
    lake = Lake(qod, "lifted", columnPolicies=policies)
    request.addfinalizer(lake.close)
    lake.sql("etl", "CREATE TABLE hr AS SELECT 'alice' AS who, 'carol' AS owner")
    lake.sql("etl", *(f"CREATE TABLE {name} AS {ROWS}" for name in masks))
    for name in ("direct", "correlated"):
        for sql in (
            f"UPDATE {name} SET owner = 'alice'",
            f"UPDATE {name} SET owner = 'alice', phone = phone",
            f"MERGE INTO {name} USING (SELECT 2 AS n) ON id = n WHEN MATCHED THEN UPDATE SET owner = 'alice'",
        ):
            assert "so you can update owner only" in lake.outcome("alice", sql), sql
        lake.sql("alice", f"UPDATE {name} SET id = id + 1", f"UPDATE {name} SET owner = 'alice', phone = 'new'")
    assert lake.sql("alice", "UPDATE unrelated SET owner = 'alice'", "SELECT phone FROM unrelated") == [("***",)] * 2


def test_a_transaction_does_not_commit_once_its_policys_lookup_table_has_changed(qod, request):
    allowed = "owner IN (SELECT owner FROM teams) AND owner NOT IN (FROM barred)"
    lake = Lake(qod, "lookups", rowPolicies=[on("t", predicateSql=allowed)])
    request.addfinalizer(lake.close)
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "CREATE TABLE log (n INT)")
    for revoke in ("DELETE FROM teams", "INSERT INTO barred VALUES ('bob')", "DROP TABLE teams"):
        lake.sql("etl", "CREATE OR REPLACE TABLE teams AS SELECT owner FROM t")
        lake.sql("etl", "CREATE OR REPLACE TABLE barred (owner VARCHAR)")
        lake.sql("alice", "BEGIN", "DELETE FROM t")
        lake.sql("etl", revoke)
        assert "a policy reads has changed" in lake.outcome("alice", "COMMIT"), revoke
    lake.sql("etl", "CREATE TABLE teams AS SELECT owner FROM t")
    assert lake.sql("alice", "BEGIN", "INSERT INTO log VALUES (1)", "SELECT count(*) FROM t") == [(2,)]
    lake.sql("etl", "DELETE FROM teams")
    lake.sql("alice", "COMMIT")


def test_a_new_row_is_checked_without_its_collation(lake):
    lake.sql("etl", f"CREATE TABLE collated AS {ROWS}")
    for sql in (
        "UPDATE collated SET owner = 'ALICE' COLLATE NOCASE",
        "MERGE INTO collated USING (SELECT 5 AS n) ON id = n WHEN NOT MATCHED "
        "THEN INSERT VALUES (5, 'Álice' COLLATE NOCASE.NOACCENT, '')",
    ):
        assert "does not pass" in lake.outcome("alice", sql), sql


def test_time_travel_finds_nothing_that_a_later_policy_hides(qod, request):
    mask = on("s", column="contact", action="mask", transformSql="struct_update(contact, phone := '***', city := note)")
    lake = Lake(qod, "later")
    request.addfinalizer(lake.close)
    lake.sql("etl", "CREATE TABLE d AS SELECT 1 AS id, 'HIDDEN' AS tel")
    lake.sql("etl", "CREATE TABLE s AS SELECT {city: 'x', mobile: 'HIDDEN'} AS contact, 'y' AS note")
    at = f"AT (VERSION => {snapshot(lake)})"
    for old, new in (("tel", "mobile"), ("mobile", "phone")):
        copy = f"{old}__dbt_alter"
        changes = (f"ADD {copy} VARCHAR", f"DROP {old}", f"RENAME {copy} TO {old}", f"RENAME {old} TO {new}")
        lake.sql("etl", *(f"ALTER TABLE d {change}" for change in changes))
    lake.sql("etl", "ALTER TABLE s RENAME contact.mobile TO phone")
    lake.set_policies(columnPolicies=[on("d", column="phone", action="deny"), mask])
    assert "is denied" in lake.outcome("alice", f"SELECT tel FROM d {at}")
    assert lake.sql("alice", f"SELECT id, contact FROM d {at}, s {at}") == [(1, None)]
    for version in ("", f"AT (VERSION => {snapshot(lake)})"):
        assert lake.sql("alice", f"SELECT contact FROM s {version}") == [({"city": "y", "phone": "***"},)]


def test_time_travel_takes_no_field_of_a_struct_for_another(qod, request):
    lake = Lake(qod, "fields")
    request.addfinalizer(lake.close)
    rows = "FROM (VALUES (1, {country: 'eu', ship: 'eu'}), (2, {country: 'eu', ship: 'us'})) v(id, address)"
    lake.sql("etl", f"CREATE TABLE r AS {rows}", "CREATE TABLE grown AS SELECT 1 AS id, {country: 'eu'} AS address")
    lake.sql("etl", "CREATE TABLE m AS SELECT 'HIDDEN' AS phone, [{open: true, consent: false}] AS flags")
    lake.sql("etl", "CREATE TABLE s AS SELECT {phone: 'junk', tel: 'HIDDEN'} AS contact")
    at = f"AT (VERSION => {snapshot(lake)})"
    changes = ["r RENAME address.country TO billing", "r RENAME address.ship TO country", "grown ADD address.zip INT"]
    changes += ["m DROP flags.element.open", "m RENAME flags.element.consent TO open"]
    changes += ["s DROP contact.phone", "s RENAME contact.tel TO phone", "s ADD contact.tel VARCHAR"]
    lake.sql("etl", *(f"ALTER TABLE {change}" for change in changes))
    masks = [
        on("m", column="phone", action="mask", transformSql="if(flags[1].open, phone, '***')"),
        on("s", column="contact", action="mask", transformSql="struct_update(contact, phone := '***')"),
    ]
    filters = [on(table, predicateSql="address.country = 'eu'") for table in ("r", "grown")]
    lake.set_policies(rowPolicies=filters, columnPolicies=masks)
    assert lake.sql("alice", "SELECT id, phone FROM r, m") == [(1, "***")]
    assert "other fields" in lake.outcome("alice", f"SELECT id FROM r {at}")
    assert lake.sql("alice", f"SELECT id, phone, contact FROM grown {at}, m {at}, s {at}") == [(1, None, None)]


@pytest.mark.parametrize("column", ["email", "phone"])
def test_a_wildcard_mask_holds_up_no_swap_of_a_filtered_table(qod, request, column):
    mask = on("*", column=column, action="mask", transformSql="'***'")
    lake = Lake(qod, f"atomic{column}", rowPolicies=[on("t", predicateSql="id = 1")], columnPolicies=[mask])
    request.addfinalizer(lake.close)
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "BEGIN", f"CREATE TABLE t_new AS {ROWS}")
    lake.sql("etl", "ALTER TABLE t RENAME TO t_old", "ALTER TABLE t_new RENAME TO t", "COMMIT")
    assert lake.sql("alice", "SELECT id FROM t UNION ALL SELECT id FROM t_old") == [(1,), (1,)]


def test_no_rebuild_loses_an_earlier_name_within_a_transaction_or_by_leaving_a_column_out(qod, request):
    denial = on("t", column="phone", action="deny")
    lake = Lake(qod, "wrapped", rowPolicies=[on("q", predicateSql="id = 1")], columnPolicies=[denial])
    request.addfinalizer(lake.close)
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", f"CREATE TABLE q AS {ROWS}")
    for table, rename, removal in (
        ("q2", "q RENAME TO q2", "DROP TABLE q2"),
        ("q2", "q RENAME TO q2", "ALTER TABLE q2 RENAME TO q2_old"),
        ("t", "t RENAME phone TO mobile", "DROP TABLE t"),
    ):
        lake.sql("etl", "BEGIN", f"ALTER TABLE {rename}")
        assert "which was renamed to" in lake.outcome("etl", f"CREATE TABLE {table}__tmp AS FROM {table}"), rename
        lake.sql("etl", "ROLLBACK", "BEGIN", f"ALTER TABLE {rename}", f"CREATE TABLE next AS FROM {table}")
        if table == "t":
            assert "which was renamed to sales.main.t.mobile; commit first" in lake.outcome("etl", removal)
        else:
            lake.sql("etl", removal)
            assert "which was renamed to" in lake.outcome("etl", f"ALTER TABLE next RENAME TO {table}"), removal
        lake.sql("etl", "ROLLBACK")
    lake.sql("etl", "CREATE TABLE q2 (n INT)", "ALTER TABLE t RENAME phone TO mobile")
    assert "which was renamed to" in lake.outcome("etl", "CREATE OR REPLACE TABLE t (id INT)")
    lake.sql("etl", f"CREATE OR REPLACE TABLE t AS {ROWS}", "CREATE OR REPLACE TABLE t (id INT)")


def test_the_holder_of_a_policy_gets_nothing_while_its_table_is_rebuilt(qod, request):
    lake = Lake(qod, "meanwhile", columnPolicies=[on("t", column="phone", action="deny")])
    request.addfinalizer(lake.close)
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "CREATE TABLE t__tmp__dbt_tmp AS FROM t", "DROP TABLE t")
    assert "is a staging copy" in lake.outcome("alice", "FROM t__tmp__dbt_tmp")
    lake.sql("alice", "CREATE VIEW own AS SELECT 1")
    for sql in ("CREATE VIEW t AS SELECT 1", "CREATE VIEW t__dbt_tmp AS SELECT 1", "ALTER VIEW own RENAME TO t"):
        assert "is under a policy" in lake.outcome("alice", sql), sql


def test_a_column_that_a_policy_reads_by_an_earlier_name_keeps_its_place_and_its_fields(qod, request):
    mask = on("t", column="contact", action="mask", transformSql="struct_update(contact, phone := '***')")
    lake = Lake(qod, "former", rowPolicies=[on("t", predicateSql="owner = ${user}")], columnPolicies=[mask])
    request.addfinalizer(lake.close)
    lake.sql("etl", f"CREATE TABLE t AS SELECT owner, {{city: 'x', phone: phone}} AS contact {ROWS}")
    lake.outside().execute("ALTER TABLE t RENAME owner TO o2; ALTER TABLE t RENAME contact TO c2")
    for change in ("DROP o2", "RENAME c2.phone TO tel", "DROP c2.city"):
        assert "a policy names" in lake.outcome("etl", f"ALTER TABLE t {change}"), change
    assert "needs RO" in lake.outcome("builder", "ALTER TABLE t ADD c2.other INT")
    lake.sql("etl", "ALTER TABLE t RENAME o2 TO o3")
    assert lake.sql("alice", "FROM t") == [("alice", {"city": "x", "phone": "***"})]


def test_a_policy_that_is_updated_after_a_rename_still_covers_what_came_before(qod, request):
    lake = Lake(qod, "updated", columnPolicies=[on(table, column="phone", action="deny") for table in "kd"])
    request.addfinalizer(lake.close)
    lake.sql("etl", f"CREATE TABLE k AS {ROWS}", f"CREATE TABLE d AS {ROWS}", "CREATE TABLE k__tmp AS FROM k")
    before = snapshot(lake)
    changes = ["k RENAME TO k__backup", "k__tmp RENAME TO k", "k RENAME phone TO tel"]
    changes += ["d RENAME phone TO old", "d ADD phone VARCHAR", "d DROP old", "d RENAME phone TO tel"]
    lake.sql("etl", *(f"ALTER TABLE {change}" for change in changes))
    lake.set_policies(columnPolicies=[on(table, column="tel", action="deny") for table in "kd"])
    assert "may not fit it" in lake.outcome("alice", "SELECT phone FROM k__backup")
    assert "is denied" in lake.outcome("alice", f"SELECT phone FROM d AT (VERSION => {before})")


def test_a_policy_that_moves_to_a_tables_new_name_covers_its_backup_and_its_staging_copy(qod, request):
    lake = Lake(qod, "moving")
    request.addfinalizer(lake.close)
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "ALTER TABLE t RENAME TO t__backup", f"CREATE TABLE t AS {ROWS}")
    lake.sql(
        "etl", "CREATE TABLE t__dbt_tmp AS FROM t", "ALTER TABLE t RENAME phone TO tel", "ALTER TABLE t RENAME TO u"
    )
    lake.sql(
        "etl", "CREATE OR REPLACE TABLE u AS FROM u", "ALTER TABLE u RENAME tel TO cell", "ALTER TABLE u RENAME TO v"
    )
    filters = [{"rowPolicies": [on(table, predicateSql="id = 1")]} for table in "uv"]
    for policy in filters + [{"columnPolicies": [on("*", column=name, action="deny")]} for name in ("tel", "cell")]:
        lake.set_policies(**policy)
        for copy in ("t__backup", "t__dbt_tmp"):
            assert "access denied" in lake.outcome("alice", f"FROM {copy}"), (copy, policy)


@pytest.mark.parametrize(("earlier", "other"), [("loading", "loading"), ("load__tmp", "load")])
def test_another_tables_renames_give_no_column_to_a_filter(qod, request, earlier, other):
    denial = on("t", column="phone", action="deny")
    lake = Lake(qod, other, rowPolicies=[on("t", predicateSql="shown")], columnPolicies=[denial])
    request.addfinalizer(lake.close)
    lake.sql("etl", f"CREATE TABLE {earlier} AS SELECT *, true AS active {ROWS}", f"ALTER TABLE {earlier} RENAME TO t")
    before = snapshot(lake)
    lake.sql("etl", "ALTER TABLE t ADD shown BOOLEAN DEFAULT false")
    lake.sql("alice", f"CREATE TABLE {other} (shown BOOLEAN, id INT)")
    for change in ("shown TO active", "active TO shown", "shown TO active", "id TO phone"):
        lake.sql("alice", f"ALTER TABLE {other} RENAME {change}")
    assert "cannot be applied" in lake.outcome("alice", f"SELECT owner FROM t AT (VERSION => {before})")
    assert lake.sql("alice", "SELECT owner FROM t") == []


def test_a_filter_does_not_read_a_column_that_has_since_lost_its_name(qod, request):
    lake = Lake(qod, "lost")
    request.addfinalizer(lake.close)
    create = "CREATE TABLE t AS SELECT 'eu' AS country"
    lake.sql("etl", create, "ALTER TABLE t RENAME TO t__backup", create)
    before = snapshot(lake)
    lake.sql("etl", "ALTER TABLE t RENAME country TO billing", "ALTER TABLE t ADD country VARCHAR DEFAULT 'us'")
    lake.set_policies(rowPolicies=[on("t", predicateSql="country = 'eu'")])
    assert lake.sql("alice", "FROM t") == []
    assert "may not fit it" in lake.outcome("alice", "FROM t__backup")
    assert "cannot be applied" in lake.outcome("alice", f"FROM t AT (VERSION => {before})")
    lake.sql("etl", "ALTER TABLE t DROP billing")
    assert "cannot be applied" in lake.outcome("alice", f"FROM t AT (VERSION => {before})")


def test_a_policy_that_moves_to_a_columns_new_name_covers_what_a_rebuild_or_dbt_has_left(qod, request):
    lake = Lake(qod, "leftover")
    request.addfinalizer(lake.close)
    lake.sql(
        "etl",
        f"CREATE TABLE t AS {ROWS}",
        "ALTER TABLE t RENAME TO t_old",
        "CREATE TABLE t AS SELECT id, owner, phone AS tel FROM t_old",
    )
    lake.sql(
        "etl", f"CREATE TABLE u AS SELECT *, phone AS phone__dbt_alter {ROWS}", "ALTER TABLE u RENAME phone TO tel"
    )
    lake.set_policies(columnPolicies=[on(table, column="tel", action="deny") for table in "tu"])
    assert "may not fit it" in lake.outcome("alice", "FROM t_old")
    assert "is denied" in lake.outcome("alice", "SELECT phone__dbt_alter FROM u")


def test_a_backup_is_refused_once_its_successor_has_renamed_or_dropped_a_column_or_a_field(qod, request):
    changes = {"a": "RENAME info.tel TO fax", "b": "DROP info.tel", "c": "DROP n", "d": "RENAME n TO m"}
    harmless = {"e": "ADD other INT", "f": "ALTER n TYPE BIGINT", "g": "ADD info.fax INT"}
    lake = Lake(qod, "outdated", rowPolicies=[on(table, predicateSql="id = 1") for table in changes | harmless])
    request.addfinalizer(lake.close)
    for table, change in (changes | harmless).items():
        create = f"CREATE TABLE {table} AS SELECT 1 AS id, 1 AS n, {{city: 'x', tel: 'y'}} AS info"
        lake.sql("etl", create, f"ALTER TABLE {table} RENAME TO old_{table}", create, f"ALTER TABLE {table} {change}")
        assert lake.sql("alice", f"SELECT id FROM {table}") == [(1,)]
        expected = "may not fit it" if table in changes else "(1,)"
        assert expected in str(lake.outcome("alice", f"SELECT id FROM old_{table}")), change
    lake.set_policies(rowPolicies=[on(table, predicateSql="id = 1") for table in ("a", "old_a")])
    assert lake.sql("alice", "SELECT id FROM old_a") == [(1,)]


def test_no_staging_copy_is_renamed_away_in_the_transaction_that_made_it(qod, request):
    lake = Lake(qod, "carried", rowPolicies=[on("old", predicateSql="id = 1")])
    request.addfinalizer(lake.close)
    lake.sql("etl", f"CREATE TABLE old AS {ROWS}", "ALTER TABLE old RENAME TO new")
    for copy in ("new__tmp", "old__tmp__dbt_tmp"):
        lake.sql("etl", "BEGIN", f"CREATE TABLE {copy} AS FROM new")
        assert "a policy names" in lake.outcome("etl", f"ALTER TABLE {copy} RENAME TO carried"), copy
        lake.sql("etl", "ROLLBACK")


def test_a_table_is_not_its_own_lookup_because_its_policy_writes_its_name(qod, request):
    sql = "CASE WHEN EXISTS (FROM members WHERE who = ${user} AND whose = t.owner) THEN phone END"
    lake = Lake(qod, "written", columnPolicies=[on("t", column="phone", action="mask", transformSql=sql)])
    request.addfinalizer(lake.close)
    lake.sql("etl", "CREATE TABLE members AS SELECT 'alice' AS who, 'alice' AS whose", f"CREATE TABLE t AS {ROWS}")
    lake.sql("etl", "ALTER TABLE t DROP phone", f"CREATE OR REPLACE TABLE t AS SELECT *, 'alice' AS whose {ROWS}")
    assert lake.sql("alice", "SELECT phone FROM t ORDER BY id") == [("HIDDEN-1",), (None,)]


def test_ddl_alone_does_not_shape_a_protected_table(qod, request):
    columns = [on("t", column="phone", action="deny"), on("*", column="ssn", action="deny")]
    lake = Lake(qod, "positions", columnPolicies=columns, rowPolicies=[on("r", predicateSql="owner = ${user}")])
    request.addfinalizer(lake.close)
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", f"CREATE TABLE r AS {ROWS}", "CREATE TABLE w (id INT, ssn TEXT)")
    lake.sql("builder", "CREATE TABLE other (id INT)", "CREATE OR REPLACE TABLE other (id INT, note TEXT)")
    assert "needs RO" in lake.outcome("builder", "CREATE TABLE r__tmp (id INT)")
    for name in ("t", "r", "w"):
        for sql in (f"ALTER TABLE {name} DROP id", f"CREATE OR REPLACE TABLE {name} (id INT)"):
            assert "needs RO" in lake.outcome("builder", sql), sql
        lake.sql("builder", f"DROP TABLE {name}")
        for sql in (f"ALTER TABLE other RENAME TO {name}", f"CREATE TABLE {name} (id INT)"):
            assert "needs RO" in lake.outcome("builder", sql), sql
            assert "under a policy" in lake.outcome("alice", sql), sql
        lake.sql("etl", f"CREATE TABLE {name} (phone TEXT, owner TEXT)")


def test_a_protected_name_is_not_given_up_before_it_is_committed(qod, request):
    rows, columns = [on("r", predicateSql="false")], [on("t", column="phone", action="deny")]
    lake = Lake(qod, "fleeting", rowPolicies=rows, columnPolicies=columns)
    request.addfinalizer(lake.close)
    lake.sql("etl", "CREATE TABLE t AS SELECT 1 AS id, 'HIDDEN' AS tel")
    at = f"AT (VERSION => {snapshot(lake)})"
    for first, rename in {
        "ALTER TABLE t ADD phone VARCHAR": "ALTER TABLE t RENAME phone TO mobile",
        f"CREATE TABLE r AS {ROWS}": "ALTER TABLE r RENAME TO r_old",
    }.items():
        lake.sql("etl", "BEGIN", first)
        assert "a policy names" in lake.outcome("etl", rename)
        lake.sql("etl", "ROLLBACK")
    changes = (f"ALTER TABLE t {change}" for change in ("ADD copy VARCHAR", "DROP tel", "RENAME copy TO tel"))
    lake.sql("etl", "BEGIN", *changes, "COMMIT", "ALTER TABLE t RENAME tel TO phone")
    assert "is denied" in lake.outcome("alice", f"SELECT tel FROM t {at}")


def test_no_update_probes_a_hidden_column_through_a_filter(qod, request):
    rows, columns = [on("t", predicateSql="salary <= cap")], [on("t", column="salary", action="deny")]
    lake = Lake(qod, "probed", rowPolicies=rows, columnPolicies=columns)
    request.addfinalizer(lake.close)
    lake.sql("etl", "CREATE TABLE t AS SELECT 1 AS id, 4321 AS salary, 9999 AS cap")
    for cap in (4320, 4321):
        assert "so you can update cap only" in lake.outcome("alice", f"UPDATE t SET cap = {cap}")
    assert lake.sql("alice", "UPDATE t SET id = 2", "SELECT id FROM t") == [(2,)]


def test_a_word_in_a_macro_never_means_a_column_of_the_protected_table(qod, request):
    lake = Lake(qod, "unbound", rowPolicies=[on("t", predicateSql="listed(owner)")])
    request.addfinalizer(lake.close)
    lake.sql("etl", "CREATE MACRO listed(o) AS EXISTS (SELECT 1 WHERE list_bool_or([x = whose FOR x IN [o]]))")
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}")
    lake.sql("builder", "ALTER TABLE t ADD whose VARCHAR DEFAULT 'bob'")
    assert "cannot be applied" in lake.outcome("alice", "FROM t")


def test_no_view_takes_the_name_of_a_file_or_goes_in_a_system_schema(lake):
    lake.sql("builder", "CREATE VIEW plain AS SELECT 1")
    lake.outside().execute('CREATE SCHEMA "/in/a"; CREATE TABLE "/in/a".csv (a INT)')
    wait_until(lambda: "cannot be a file's path" in str(lake.outcome("admin", "FROM query_table('/in/a.csv')")))
    in_parts = ('CREATE SCHEMA "s3://bucket/a"', 'CREATE TABLE "/in/a".json (a INT)', "CREATE VIEW csv AS SELECT 1")
    for sql in ('CREATE VIEW "~/data.CSV.gz" AS SELECT 1', 'ALTER VIEW plain RENAME TO "data.parquet"', *in_parts):
        assert "cannot be a file's path" in lake.outcome("builder", sql), sql
    assert "built-in view" in lake.outcome("etl", "ALTER VIEW plain RENAME TO pg_views")
    for schema in ("information_schema", "sales.PG_CATALOG"):
        assert "built-in schema" in lake.outcome("admin", f"CREATE SCHEMA {schema}")


def test_another_tables_policy_gives_no_name_to_a_table(qod, request):
    mask = on("members", schema="hr", column="phone", action="mask", transformSql="right(members.phone, 1)")
    rows = [on("pay", schema="hr", predicateSql="is_member(owner)")]
    lake = Lake(qod, "borrowed", rowPolicies=rows, columnPolicies=[mask])
    request.addfinalizer(lake.close)
    lake.sql(
        "etl",
        "CREATE SCHEMA hr",
        f"CREATE TABLE hr.pay AS {ROWS}",
        "CREATE TABLE members AS SELECT 'alice' AS who, 'alice' AS owner",
        "CREATE MACRO is_member(o) AS EXISTS (FROM main.members WHERE who = current_user AND owner = lower(o))",
    )
    lake.sql("etl", "ALTER TABLE hr.pay RENAME TO members", "ALTER TABLE hr.members RENAME TO pay")
    assert lake.sql("alice", "FROM hr.pay") == [(1, "alice", "1")]
    assert "does not pass" in lake.outcome("alice", "INSERT INTO hr.pay VALUES (3, 'bob', '')")


def test_a_masked_struct_keeps_the_fields_that_its_mask_reads(qod, request):
    mask = on("t", column="contact", action="mask", transformSql="CASE WHEN NOT contact.private THEN contact END")
    lake = Lake(qod, "masked", columnPolicies=[mask])
    request.addfinalizer(lake.close)
    lake.sql("etl", "CREATE TABLE t AS SELECT 1 AS id, {phone: 'HIDDEN', private: true} AS contact")
    for change in ("DROP contact.private", "ALTER contact TYPE STRUCT(phone VARCHAR)"):
        assert "a policy names" in lake.outcome("etl", f"ALTER TABLE t {change}")
    lake.sql("etl", "ALTER TABLE t DROP contact")


def test_a_staging_copy_keeps_the_earlier_names_of_its_original(qod, request):
    policies = {"rowPolicies": [on("old", predicateSql="id = 1")]}
    denials = [on("t", column="phone", action="deny"), on("*", schema="wide", column="phone", action="deny")]
    lake = Lake(qod, "copies", columnPolicies=denials, **policies)
    request.addfinalizer(lake.close)
    lake.sql("etl", f"CREATE TABLE old AS {ROWS}", "ALTER TABLE old RENAME TO new", "CREATE TABLE new__tmp AS FROM new")
    lake.sql("etl", "ALTER TABLE new__tmp RENAME TO carried")
    assert "is a staging copy of old" in lake.outcome("alice", "FROM carried")

    lake.sql(
        "etl", f"CREATE TABLE t AS {ROWS}", "ALTER TABLE t RENAME phone TO mobile", "CREATE TABLE t__tmp AS FROM t"
    )
    lake.sql("etl", "ALTER TABLE t__tmp RENAME mobile TO other", "ALTER TABLE t RENAME mobile TO cell")
    lake.sql("etl", "ALTER TABLE t RENAME TO t__backup")
    assert "a policy names phone" in lake.outcome("etl", "ALTER TABLE t__tmp RENAME TO t")

    lake.sql("etl", "CREATE SCHEMA wide", "USE sales.wide", f"CREATE TABLE t AS {ROWS}")
    lake.sql("etl", "ALTER TABLE t RENAME phone TO mobile", "CREATE TABLE t__tmp AS FROM t")
    lake.sql("etl", "CREATE OR REPLACE TABLE wide.t (phone INTEGER)")
    assert "is a staging copy" in lake.outcome("alice", "FROM wide.t__tmp")


def test_renaming_there_and_back_frees_no_staging_copy(qod, request):
    masks = [on(name, column="phone", action="deny") for name in ("t", "k")]
    lake = Lake(qod, "back", rowPolicies=[on("a", predicateSql="id = 1")], columnPolicies=masks)
    request.addfinalizer(lake.close)
    lake.sql("etl", f"CREATE TABLE a AS {ROWS}", "ALTER TABLE a RENAME TO b", "CREATE TABLE b__tmp AS FROM b")
    lake.sql("etl", "ALTER TABLE b RENAME TO a")
    assert "a policy names a" in lake.outcome("etl", "ALTER TABLE b__tmp RENAME TO b")

    lake.sql(
        "etl", f"CREATE TABLE t AS {ROWS}", "ALTER TABLE t RENAME phone TO mobile", "CREATE TABLE t__tmp AS FROM t"
    )
    for change in ("ADD mobile__dbt_alter VARCHAR", "DROP mobile"):
        assert "a policy names phone" in lake.outcome("etl", f"ALTER TABLE t {change}")
    assert "a policy names phone" in lake.outcome("builder", "ALTER TABLE t__tmp DROP mobile")
    lake.sql("etl", "ALTER TABLE t RENAME mobile TO phone", "ALTER TABLE t RENAME TO t__backup")
    assert "a policy names phone" in lake.outcome("etl", "ALTER TABLE t__tmp RENAME TO t")

    for key in ("dbt_unique_key", "dbt_unique_key_2"):
        lake.sql("etl", "DROP TABLE IF EXISTS k", f"CREATE TABLE k__dbt_tmp AS SELECT *, phone AS {key} {ROWS}")
        lake.sql("etl", "ALTER TABLE k__dbt_tmp DROP phone", "ALTER TABLE k__dbt_tmp RENAME TO k")
        assert "is a staging copy" in lake.outcome("alice", f"SELECT {key} FROM k")


def test_a_rebuild_keeps_the_protection_that_came_with_a_copys_name(qod, request):
    denial = on("d", column="phone", action="deny")
    lake = Lake(qod, "kept", rowPolicies=[on("r", predicateSql="id = 1")], columnPolicies=[denial])
    request.addfinalizer(lake.close)
    lake.sql("etl", f"CREATE TABLE r__tmp AS {ROWS}", "ALTER TABLE r__tmp RENAME TO pub")
    lake.sql("etl", "CREATE TABLE pub__tmp AS FROM pub")
    assert "is a staging copy of r" in lake.outcome("alice", "FROM pub__tmp")
    assert "a policy names r" in lake.outcome("etl", "CREATE OR REPLACE TABLE pub AS FROM pub")

    lake.sql("etl", f"CREATE TABLE d AS SELECT *, phone AS phone__dbt_alter {ROWS}")
    lake.sql("etl", "ALTER TABLE d RENAME phone__dbt_alter TO other")
    assert "a policy names phone" in lake.outcome("etl", "CREATE OR REPLACE TABLE d AS FROM d")
    lake.sql(
        "etl", "ALTER TABLE d RENAME phone TO retired", "ALTER TABLE d ADD phone TEXT", "ALTER TABLE d DROP retired"
    )


def test_a_wildcard_filter_takes_no_table_for_the_one_in_its_subquery(qod, request):
    sql = "is_member(owner) OR ${user} IN (SELECT who FROM main.members WHERE boss)"
    rows = [on("*", schema="hr", predicateSql=sql), on("o__backup", predicateSql="id = 1")]
    rows.append(on("*", schema="w", predicateSql="in_acl(owner) OR ${user} IN (SELECT who FROM acl.bosses)"))
    lake = Lake(qod, "members", rowPolicies=rows, columnPolicies=[on("r", column="phone", action="deny")])
    request.addfinalizer(lake.close)
    lake.sql(
        "etl",
        "CREATE SCHEMA hr",
        f"CREATE TABLE hr.pay AS {ROWS}",
        "CREATE TABLE members AS SELECT 'alice' AS who, 'alice' AS owner, false AS boss",
        "CREATE MACRO is_member(o) AS EXISTS (FROM main.members WHERE who = current_user AND owner = lower(o))",
    )
    lake.sql("etl", "ALTER TABLE hr.pay RENAME TO members")
    assert "does not pass" in lake.outcome("alice", "INSERT INTO hr.members VALUES (3, 'bob', '')")
    lake.sql("etl", "ALTER TABLE hr.members RENAME TO pay")
    assert lake.sql("alice", "SELECT id FROM hr.pay") == [(1,)]

    lake.sql("etl", "CREATE SCHEMA acl", "CREATE SCHEMA w", f"CREATE TABLE w.pay AS {ROWS}")
    lake.sql("etl", "CREATE TABLE acl.acl AS FROM members", "CREATE TABLE acl.bosses (who TEXT)")
    lake.sql("etl", "CREATE MACRO in_acl(o) AS EXISTS (FROM acl.acl WHERE who = current_user AND owner = lower(o))")
    lake.sql("etl", "ALTER TABLE w.pay RENAME TO acl", "ALTER TABLE w.acl RENAME TO pay")
    assert lake.sql("alice", "SELECT id FROM w.pay") == [(1,)]

    lake.sql("etl", f"CREATE TABLE o__backup AS {ROWS}", "ALTER TABLE o__backup RENAME TO pub")
    lake.sql("etl", "CREATE TABLE pub__tmp AS FROM pub")
    assert "is a staging copy" in lake.outcome("alice", "FROM pub__tmp")

    lake.sql("etl", f"CREATE TABLE r AS {ROWS}", "ALTER TABLE r RENAME phone TO mobile")
    lake.sql("etl", "ALTER TABLE r ADD phone VARCHAR")
    assert "needs RO" in lake.outcome("builder", "ALTER TABLE r DROP mobile")


def test_how_a_table_is_stored_tells_nothing_of_what_is_hidden(qod, request):
    lake = Lake(qod, "layout", columnPolicies=[on("t", column="phone", action="deny")])
    request.addfinalizer(lake.close)
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "CREATE TABLE free (n INTEGER)")
    for change in ("SET PARTITIONED BY (phone, owner)", "SET SORTED BY (phone)", "ALTER phone SET DEFAULT ''"):
        assert "needs RO" in lake.outcome("builder", f"ALTER TABLE t {change}")
    lake.sql("etl", "ALTER TABLE t SET PARTITIONED BY (phone, owner)")
    error = lake.outcome("alice", "UPDATE t SET owner = repeat('x', 300) WHERE id = 2")
    assert "phone=<value>" in error
    assert "HIDDEN" not in error

    for value in ("getvariable('token')", "current_query()"):
        sort = f"ALTER TABLE free SET SORTED BY (error({value}))"
        assert "checks and sort keys" in lake.outcome("builder", sort)
        lake.outside().execute(sort)
        lake.sql("etl", "SET VARIABLE token = 'HIDDEN'")
        assert "checks and sort keys" in lake.outcome("etl", "INSERT INTO free VALUES (1), (2)")


def test_no_file_name_shows_a_denied_column_that_has_been_dropped(qod, request):
    lake = Lake(qod, "dropped", columnPolicies=[on("t", column="phone", action="deny")])
    request.addfinalizer(lake.close)
    lake.sql("etl", f"CREATE TABLE t AS {ROWS} LIMIT 0", "ALTER TABLE t SET PARTITIONED BY (phone)")
    lake.sql("etl", f"INSERT INTO t {ROWS}", "ALTER TABLE t RESET PARTITIONED BY", "ALTER TABLE t DROP phone")
    assert "HIDDEN" in lake.sql("etl", "SELECT filename FROM t")[0][0]
    assert "filename cannot be read" in lake.outcome("alice", "SELECT filename FROM t")
    assert "cannot EXPLAIN" in lake.outcome("alice", "EXPLAIN ANALYZE SELECT id FROM t")


def test_only_a_reader_gives_a_table_or_a_column_another_name(lake):
    lake.sql("etl", "CREATE TABLE upstream AS SELECT 1 AS n, 'HIDDEN' AS s", "CREATE VIEW constant AS SELECT 'HIDDEN'")
    for change in (
        "TABLE upstream RENAME TO public",
        "TABLE upstream RENAME s TO z",
        "TABLE upstream DROP n",
        "VIEW constant RENAME TO public",
    ):
        assert "needs RO" in lake.outcome("builder", f"ALTER {change}"), change


def test_time_travel_finds_no_other_view_under_a_granted_name(lake):
    lake.sql("etl", "CREATE VIEW rates AS SELECT 'HIDDEN' AS a", "CREATE VIEW same AS SELECT 1")
    before = snapshot(lake)
    lake.sql("etl", "ALTER VIEW rates RENAME TO secret_rates", "CREATE VIEW rates AS SELECT 'open' AS a")
    lake.sql("etl", "CREATE OR REPLACE VIEW same AS SELECT 1")
    assert "was another table or view" in lake.outcome("alice", f"FROM rates AT (VERSION => {before})")
    assert lake.sql("alice", f"FROM same AT (VERSION => {before})") == [(1,)]


def test_policies_follow_renames_made_outside_qod(lake):
    lake.sql("etl", f"CREATE TABLE outside AS {ROWS}")
    assert "a policy names" in lake.outcome("admin", "ALTER TABLE outside RENAME owner TO holder")
    for change in ("RENAME owner TO holder", "RENAME phone TO mobile", "RENAME TO elsewhere"):
        lake.outside().execute(f"ALTER TABLE outside {change}")
    assert lake.sql("alice", "SELECT id, holder, mobile FROM elsewhere") == OWN_ROW
    assert "a policy names" in lake.outcome("builder", "ALTER TABLE elsewhere ADD owner VARCHAR DEFAULT 'alice'")
    assert "does not pass" in lake.outcome("alice", "UPDATE elsewhere SET holder = 'bob'")


def test_a_table_that_its_holder_makes_has_only_rows_that_pass(lake):
    assert "does not pass its row policy" in lake.outcome("alice", f"CREATE TABLE created AS {ROWS}")
    lake.sql("alice", f"CREATE TABLE draft AS {ROWS}")
    assert "sales.main.created is under a policy" in lake.outcome("alice", "ALTER TABLE draft RENAME TO created")
    assert "does not exist" in lake.outcome("etl", "FROM created")
    lake.sql("alice", f"CREATE TABLE created AS {ROWS} WHERE id = 1")
    assert lake.sql("etl", "FROM created") == [(1, "alice", "HIDDEN-1")]


def test_a_wildcard_mask_locks_only_tables_that_have_its_column(lake):
    lake.sql("alice", "CREATE SCHEMA scratch", "CREATE TABLE scratch.t AS SELECT 1 a", "EXPLAIN FROM scratch.t")
    lake.sql("alice", "ALTER TABLE scratch.t RENAME TO u", "CREATE TABLE scratch.t (a INTEGER)", "DROP TABLE scratch.t")
    lake.sql("etl", "CREATE TABLE scratch.people AS SELECT 'HIDDEN' AS email")
    for sql in ("DROP TABLE scratch.people", "EXPLAIN FROM scratch.people", "DROP SCHEMA scratch CASCADE"):
        assert "sales.scratch.people is under a policy" in lake.outcome("alice", sql)
    lake.sql("etl", "DROP TABLE scratch.people")
    lake.sql("alice", "DROP SCHEMA scratch CASCADE")


def test_a_wildcard_grant_does_not_change_what_ones_policy_reads(lake):
    lake.sql(
        "etl",
        f"CREATE TABLE looked_up AS {ROWS}",
        "CREATE SCHEMA acl",
        "CREATE TABLE acl.roster AS SELECT 'alice' AS who, 'alice' AS whose",
        "CREATE VIEW acl.current AS FROM roster",
        "CREATE MACRO may_see(o) AS o IN (SELECT whose FROM acl.current WHERE who = current_user)",
    )
    for sql in (
        "INSERT INTO acl.roster VALUES ('alice', 'bob')",
        "CREATE OR REPLACE MACRO may_see(o) AS true",
        "CREATE OR REPLACE VIEW acl.current AS SELECT 'alice' AS who, 'bob' AS whose",
        "ALTER TABLE acl.roster RENAME TO gone",
        "CREATE TABLE acl.roster__tmp AS SELECT 'alice' AS who, 'bob' AS whose",
        "DROP SCHEMA acl CASCADE",
    ):
        assert re.search("a policy (reads|runs) sales", lake.outcome("alice", sql)), sql
    lake.sql("alice", "CREATE TABLE acl.notes (a INTEGER)", "INSERT INTO acl.notes VALUES (1)")
    assert lake.sql("alice", "SELECT id FROM looked_up") == [(1,)]

    lake.set_policies(("acl", "roster", "RW"), **POLICIES)
    wait_until(lambda: lake.outcome("alice", "INSERT INTO acl.roster VALUES ('alice', 'bob')") == [])
    assert len(lake.sql("alice", "FROM looked_up")) == 2
    lake.set_policies(("acl", "roster", "ALL"), **POLICIES)
    wait_until(lambda: lake.outcome("alice", "CREATE TABLE acl.roster__tmp AS FROM acl.roster") == [])
    lake.sql("alice", "ALTER TABLE acl.roster RENAME TO roster__backup", "ALTER TABLE acl.roster__tmp RENAME TO roster")


def test_no_condition_finds_the_hidden_row_on_which_a_policy_fails(qod):
    predicate = "EXISTS (FROM range(3) r(n) WHERE n = code::INTEGER)"
    with contextlib.closing(Lake(qod, "failing", rowPolicies=[on("t", predicateSql=predicate)])) as lake:
        lake.sql("etl", "CREATE TABLE t AS FROM (VALUES ('1', 10), ('HIDDEN', 77)) v(code, secret)")
        outcomes = [lake.outcome("alice", f"SELECT count(*) FROM t WHERE secret = {guess}") for guess in (76, 77)]
        assert outcomes[0] == outcomes[1]
        assert "cannot be applied" in outcomes[0]


def test_a_table_is_replaced_while_others_load_the_same_definitions(lake, threads):
    replace, done = "CREATE OR REPLACE TABLE reloaded AS SELECT 1 AS id", threading.Event()
    lake.sql("etl", replace)

    def read():
        while not done.wait(0.005):
            assert lake.sql("alice", "FROM reloaded") == [(1,)]

    reading = threads.submit(read)
    try:
        lake.sql("etl", *[replace] * 60)
    finally:
        done.set()
    reading.result()
