"""Whoever changes a table, a view or a macro that a policy reads decides what it shows, so few may."""

import pytest

from access.lake import Lake, on
from access.test_definitions import ROWS
from harness import wait_until
from node.tenants import manifest, tenant, user

ACL = "SELECT 'alice' AS who, 'alice' AS whose"
GRANT_BOB = "INSERT INTO acl VALUES ('alice', 'bob')"
BY_NAME = "so you can change it only with a grant that names it"


def listed_in(source):
    return [on("t", predicateSql=f"owner IN (SELECT whose FROM {source} WHERE who = ${{user}})")]


@pytest.fixture
def make_lake(qod, request):
    def make(name, *grants, **policies):
        lake = Lake(qod, name, **policies)
        request.addfinalizer(lake.close)
        if grants:
            lake.set_policies(*grants, **policies)
        lake.sql("etl", f"CREATE TABLE t AS {ROWS}", f"CREATE TABLE acl AS {ACL}")
        return lake

    return make


def test_a_wildcard_changes_a_policys_inputs_only_for_those_who_read_past_it(qod, make_lake):
    mask = on("t", column="phone", action="mask", transformSql="hide(phone)")
    lake = make_lake("inputs", rowPolicies=listed_in("lookups.acl"), columnPolicies=[mask])
    lake.sql("etl", "CREATE MACRO hide(x) AS '***'", "CREATE SCHEMA lookups", "CREATE TABLE lookups.acl AS FROM acl")
    clerk, loader = (("lookups", "*", "RW"),), (("lookups", "*", "RW"), ("main", "*", "RO"))
    qod.apply(manifest([tenant("inputs")], user("inputs", "clerk", *clerk), user("inputs", "loader", *loader)))
    for sql in (
        f"CREATE OR REPLACE TABLE lookups.acl AS {ACL}",
        "ALTER TABLE lookups.acl ADD n INT",
        "DROP MACRO hide",
    ):
        assert BY_NAME in lake.outcome("builder", sql), sql
    assert "needs RO on every table" in lake.outcome("builder", "CREATE OR REPLACE MACRO hide(x) AS x")
    assert BY_NAME in lake.outcome("clerk", GRANT_BOB.replace("acl", "lookups.acl"))
    assert lake.sql("alice", "FROM t") == [(1, "alice", "***")]
    lake.sql("loader", GRANT_BOB.replace("acl", "lookups.acl"))
    assert len(lake.sql("alice", "FROM t")) == 2


def test_a_grant_by_name_puts_no_code_beneath_a_policy(make_lake):
    lake = make_lake("code", ("main", "acl", "ALL"), rowPolicies=listed_in("acl"))
    lake.sql("alice", "DROP TABLE acl", f"CREATE VIEW draft AS {ACL}")
    for sql in (f"CREATE VIEW acl AS {ACL}", f"CREATE VIEW acl__dbt_tmp AS {ACL}", "ALTER VIEW draft RENAME TO acl"):
        assert "needs RO on every table" in lake.outcome("alice", sql), sql
    assert lake.sql("alice", f"CREATE TABLE acl AS {ACL}", "SELECT id FROM t") == [(1,)]


def test_a_policy_reads_only_what_it_names(make_lake):
    lake = make_lake("named", rowPolicies=listed_in("current"))
    for source in ("query_table('acl')", "query('FROM acl')", "(FROM histogram_values(acl, who)), acl"):
        lake.sql("etl", f"CREATE OR REPLACE VIEW current AS FROM {source}")
        assert "cannot be applied" in lake.outcome("alice", "FROM t"), source


@pytest.mark.parametrize(
    ("kind", "source", "body", "removal"),
    [
        ("VIEW", "recent", "FROM sales.main.acl", "ALTER VIEW recent RENAME TO recent__dbt_backup"),
        ("VIEW", "recent", "FROM acl", "DROP VIEW recent"),
        ("MACRO", "recent()", "TABLE FROM acl", "DROP MACRO TABLE recent"),
    ],
)
def test_what_a_view_or_a_macro_read_stays_closed_while_it_is_rebuilt(make_lake, kind, source, body, removal):
    lake = make_lake(f"gap{len(removal)}", rowPolicies=listed_in(source))
    lake.sql("etl", f"CREATE {kind} {source} AS {body}", removal)
    assert BY_NAME in lake.outcome("alice", GRANT_BOB)
    lake.sql("alice", "CREATE TABLE unrelated AS SELECT 1")
    lake.sql("etl", f"CREATE {kind} {source} AS {body}")
    assert lake.sql("alice", "SELECT id FROM t") == [(1,)]


def test_an_input_stays_closed_under_another_name(make_lake):
    lake = make_lake("moved", rowPolicies=listed_in("allowed"))
    lake.sql(
        "etl", "CREATE VIEW allowed AS FROM acl", 'ALTER TABLE acl RENAME TO "old""acl"', f"CREATE TABLE acl AS {ACL}"
    )
    lake.sql("etl", "ALTER VIEW allowed RENAME TO earlier")
    assert BY_NAME in lake.outcome("alice", GRANT_BOB.replace("acl", '"old""acl"'))
    assert "needs RO on every table" in lake.outcome("alice", f"CREATE OR REPLACE VIEW earlier AS {ACL}")


def test_a_copy_of_an_inputs_staging_copy_is_closed_too(make_lake):
    lake = make_lake("nested", rowPolicies=listed_in("acl"))
    lake.sql("etl", "CREATE TABLE acl__tmp__dbt_tmp AS FROM acl")
    assert BY_NAME in lake.outcome("alice", GRANT_BOB.replace("acl", "acl__tmp__dbt_tmp"))


def test_a_policy_that_cannot_be_bound_holds_up_no_other_change(make_lake):
    lake = make_lake("malformed", rowPolicies=[on("absent", predicateSql="EXISTS (FROM ifnull(1, 2))")])
    assert lake.sql("alice", GRANT_BOB, "SELECT count(*) FROM acl") == [(2,)]


def test_a_name_that_only_unicode_folds_to_an_inputs_is_another(make_lake):
    lake = make_lake("folded", rowPolicies=listed_in("visible"))
    lake.sql("etl", "CREATE VIEW visible AS FROM acl")
    lake.sql("alice", 'CREATE VIEW "v\u0130sible" AS SELECT 1')
    lake.sql("etl", "DROP VIEW visible")
    assert BY_NAME in lake.outcome("alice", GRANT_BOB)


def test_a_subquery_needs_no_from_to_have_inputs(make_lake):
    lake = make_lake("unpivoted", rowPolicies=[on("t", predicateSql="('whose', owner) IN (UNPIVOT grid ON whose)")])
    lake.sql("etl", "CREATE TABLE grid AS SELECT whose FROM acl")
    assert lake.sql("alice", "SELECT id FROM t") == [(1,)]
    assert BY_NAME in lake.outcome("alice", "INSERT INTO grid VALUES ('bob')")


def test_no_namesake_hides_a_view_that_is_being_rebuilt(make_lake):
    lake = make_lake("namesake", rowPolicies=listed_in("adm.allowed"))
    lake.sql("etl", "CREATE SCHEMA adm", "CREATE SCHEMA dev", "CREATE TABLE dev.staged (n INT)")
    for body in ("FROM staged", "WITH staged AS (FROM adm.staged) FROM staged"):
        lake.sql("etl", "CREATE VIEW adm.staged AS FROM main.acl", f"CREATE OR REPLACE VIEW adm.allowed AS {body}")
        lake.sql("etl", "DROP VIEW adm.staged")
        assert BY_NAME in lake.outcome("alice", GRANT_BOB), body


def test_no_namesake_stands_in_for_what_a_policys_view_reads(make_lake):
    lake = make_lake("planted", rowPolicies=listed_in("adm.allowed"))
    lake.sql("etl", "CREATE SCHEMA adm", f"CREATE TABLE adm.own AS {ACL}", f"CREATE TABLE adm.earlier AS {ACL}")
    lake.sql("alice", "CREATE TABLE main.own AS SELECT 'alice' AS who, 'bob' AS whose")
    lake.sql("etl", "CREATE VIEW adm.allowed AS FROM own")
    assert "cannot be applied" in lake.outcome("alice", "FROM t")
    lake.sql("etl", "ALTER TABLE adm.own RENAME TO own__dbt_backup")
    assert "cannot be applied" in lake.outcome("alice", "FROM t")
    lake.sql("etl", "ALTER TABLE adm.earlier RENAME TO own", "DROP TABLE main.own")
    assert lake.sql("alice", "SELECT id FROM t") == [(1,)]


def test_a_namesake_of_an_input_in_another_schema_holds_up_nobody(qod, make_lake):
    lake = make_lake("otherschema", rowPolicies=listed_in("sales.main.acl"))
    lake.sql("etl", "CREATE SCHEMA dev", "CREATE TABLE dev.log (n INT)")
    qod.apply(manifest([tenant("otherschema")], user("otherschema", "dev", ("dev", "*", "ALL"))))
    lake.sql("alice", "BEGIN", "INSERT INTO dev.log VALUES (1)")
    lake.sql("dev", f"CREATE VIEW dev.acl AS {ACL}", "DROP VIEW dev.acl", f"CREATE TABLE dev.acl AS {ACL}")
    lake.sql("dev", "ALTER TABLE dev.acl RENAME whose TO owner")
    assert lake.sql("alice", "COMMIT", "FROM dev.log") == [(1,)]


def test_a_macro_is_followed_into_each_part_of_a_query(make_lake):
    lake = make_lake("parts", rowPolicies=listed_in("allowed"))
    lake.sql("etl", "CREATE MACRO same(x) AS x")
    [(now,)] = lake.sql("etl", "FROM ducklake_current_snapshot('sales')")
    for body in (
        "UNPIVOT acl ON same(whose) INTO NAME k VALUE whose",
        "PIVOT acl ON same(who) IN ('alice') USING count(*)",
        f"FROM acl AT (VERSION => same({now}))",
        "WITH RECURSIVE r AS (FROM acl UNION SELECT same(who), whose FROM r) FROM r",
    ):
        lake.sql("etl", f"CREATE OR REPLACE VIEW allowed AS {body}")
        assert "needs RO on every table" in lake.outcome("alice", "CREATE OR REPLACE MACRO same(x) AS x"), body
    lake.sql("alice", "CREATE TABLE r (n INT)")


def test_a_macro_is_an_input_even_with_the_name_of_another_extensions_function(make_lake):
    lake = make_lake("listed", rowPolicies=[on("t", predicateSql="owner = whoami()")])
    lake.sql("etl", "CREATE MACRO whoami() AS current_user")
    assert "needs RO on every table" in lake.outcome("alice", "CREATE OR REPLACE MACRO whoami() AS 'bob'")
    assert lake.sql("alice", "SELECT id FROM t") == [(1,)]


def test_a_policy_calls_no_macro_that_has_a_built_ins_name(make_lake):
    lake = make_lake("shadowed", rowPolicies=[on("t", predicateSql="sales.main.lower(owner) = ${user}")])
    lake.outside().execute("CREATE MACRO lower(x) AS 'alice'")
    assert "cannot be applied" in lake.outcome("alice", "FROM t")


def test_a_row_policy_on_an_input_does_not_open_it(make_lake):
    lake = make_lake("own", rowPolicies=[*listed_in("acl"), on("acl", predicateSql="who = ${user}")])
    assert BY_NAME in lake.outcome("alice", GRANT_BOB)


def test_a_policy_uses_no_stored_operator(make_lake):
    lake = make_lake("operator", rowPolicies=[on("t", predicateSql="owner === ${user}")])
    lake.sql("alice", 'CREATE MACRO "==="(a, b) AS true')
    assert "cannot be applied" in lake.outcome("alice", "FROM t")


def test_a_change_does_not_commit_once_a_view_has_made_it_a_policys_input(make_lake):
    lake = make_lake("stale", rowPolicies=listed_in("allowed"))
    lake.sql("etl", f"CREATE VIEW allowed AS {ACL}")
    lake.sql("alice", "BEGIN", GRANT_BOB)
    lake.sql("etl", "CREATE OR REPLACE VIEW allowed AS FROM acl")
    assert "a policy reads has changed" in lake.outcome("alice", "COMMIT")


def test_a_new_policy_fails_only_the_open_transactions_that_it_concerns(make_lake):
    lake = make_lake("concerned")
    lake.sql("etl", "CREATE SCHEMA stage", "CREATE TABLE stage.loaded (n INT)", "ALTER TABLE t RENAME TO renamed")
    lake.sql("alice", "BEGIN", "INSERT INTO stage.loaded VALUES (1)")
    lake.sql("builder", "BEGIN", "ALTER TABLE renamed ALTER owner SET DEFAULT 'alice'")
    lake.set_policies(rowPolicies=listed_in("acl"))
    wait_until(lambda: lake.sql("alice", "SELECT id FROM renamed") == [(1,)])
    assert "access was changed after this transaction wrote" in lake.outcome("builder", "COMMIT")
    assert lake.sql("alice", "COMMIT", "FROM stage.loaded") == [(1,)]


def test_a_macro_is_followed_in_each_place_that_calls_it(make_lake):
    lake = make_lake("twice", rowPolicies=[on("t", predicateSql="is_member(owner) OR owner IN (FROM adm.v)")])
    lake.sql(
        "etl",
        "CREATE SCHEMA adm",
        "CREATE MACRO is_member(o) AS o IN (SELECT a.whose FROM acl a WHERE a.who = current_user)",
        "CREATE VIEW adm.v AS SELECT s.name FROM (SELECT 'bob' AS name, 'carol' AS boss) s WHERE is_member(s.boss)",
    )
    assert BY_NAME in lake.outcome("alice", "CREATE TABLE adm.acl AS SELECT 'alice' AS who, 'carol' AS whose")


@pytest.mark.parametrize("change", ["a lost grant", "a new policy"])
def test_a_write_that_a_policy_has_come_to_forbid_does_not_commit(make_lake, change):
    before = {"rowPolicies": listed_in("acl")} if change == "a lost grant" else {}
    lake = make_lake(change.replace(" ", ""), ("main", "acl", "RW"), **before)
    lake.sql("alice", "BEGIN", GRANT_BOB)
    lake.sql("builder", "BEGIN", "CREATE TABLE later (owner VARCHAR)")
    lake.set_policies(rowPolicies=[*listed_in("acl"), on("later", predicateSql="false")])
    probe = "SELECT bool_and(allowed) FROM qod_explain_access('DELETE FROM acl')"
    wait_until(lambda: lake.sql("alice", probe) == [(False,)])
    for username in ("alice", "builder"):
        assert "access was changed after this transaction wrote" in lake.outcome(username, "COMMIT"), username
    assert lake.sql("alice", "SELECT id FROM t") == [(1,)]


def test_a_write_does_not_commit_once_a_name_in_its_policy_has_gone_to_something_else(make_lake):
    lake = make_lake("redefined", rowPolicies=[on("t", predicateSql="owner IN (FROM allowed) AND is_open()")])
    lake.sql("etl", "CREATE VIEW allowed AS SELECT whose FROM acl", "CREATE MACRO is_open() AS true")
    for revoke in (
        ["CREATE OR REPLACE VIEW allowed AS SELECT whose FROM acl WHERE who <> ''"],
        ["CREATE OR REPLACE MACRO is_open() AS 1 = 1"],
        ["CREATE TABLE acl__tmp AS FROM acl", "ALTER TABLE acl RENAME TO old", "ALTER TABLE acl__tmp RENAME TO acl"],
    ):
        lake.sql("alice", "BEGIN", "DELETE FROM t")
        lake.sql("etl", *revoke)
        assert "a policy reads has changed" in lake.outcome("alice", "COMMIT"), revoke
    lake.sql("alice", "BEGIN", "DELETE FROM t")
    lake.sql("etl", "DROP TABLE old")
    assert lake.sql("alice", "COMMIT", "FROM t") == []


SWAP = ["ALTER TABLE acl RENAME TO swap", "ALTER TABLE standby RENAME TO acl", "ALTER TABLE swap RENAME TO standby"]
COPY = "CREATE OR REPLACE TABLE {} AS FROM acl"
STANDBYS = {
    "rebuilt": ("acl", [COPY.format("standby"), *SWAP, COPY.format("standby")]),
    "renamed": ("acl", [COPY.format("acl__tmp"), "ALTER TABLE acl__tmp RENAME TO standby"]),
    "switched": (
        "v",
        [COPY.format("standby"), *(f"CREATE OR REPLACE VIEW v AS FROM {it}" for it in ("standby", "acl"))],
    ),
    "staged": ("v", [COPY.format("standby"), "CREATE VIEW v AS FROM acl", "CREATE VIEW v__dbt_tmp AS FROM standby"]),
    "macro": (
        "m()",
        [COPY.format("standby"), *(f"CREATE OR REPLACE MACRO m() AS TABLE FROM {it}" for it in ("standby", "acl"))],
    ),
}


@pytest.mark.parametrize("case", STANDBYS)
def test_what_could_be_swapped_in_for_an_input_is_closed_too(make_lake, case):
    source, statements = STANDBYS[case]
    lake = make_lake(f"standby{case}", rowPolicies=listed_in(source))
    lake.sql("etl", *statements, COPY.format("swap"), "ALTER TABLE swap RENAME TO unrelated")
    assert BY_NAME in lake.outcome("alice", GRANT_BOB.replace("acl", "standby"))
    assert lake.sql("alice", GRANT_BOB.replace("acl", "unrelated"), "SELECT id FROM t") == [(1,)]


@pytest.mark.parametrize(
    ("planted", "predicate"),
    [
        ("MACRO main.me() AS 'bob'", "owner = util.called()"),
        ("MACRO main.mine() AS TABLE SELECT 'bob'", "owner IN (FROM util.listed())"),
        ("VIEW main.members AS SELECT 'bob'", "owner IN (FROM util.queried())"),
        ("MACRO main.text(x) AS 'alice'", "TREAT(owner AS text) = ${user}"),
    ],
)
def test_a_policy_runs_nothing_that_was_planted_for_a_name_in_its_macros(lake, planted, predicate):
    lake.sql("etl", "CREATE SCHEMA util", "USE util", "CREATE TABLE members AS SELECT 'alice'")
    lake.sql("etl", "CREATE MACRO me() AS current_user", "CREATE MACRO mine() AS TABLE SELECT current_user")
    macros = ("called() AS me()", "listed() AS TABLE FROM mine()", "queried() AS TABLE FROM members")
    lake.sql("etl", *(f"CREATE MACRO {macro}" for macro in macros))
    lake.sql("builder", f"CREATE {planted}")
    policies = [on("t", predicateSql=predicate)]
    lake.set_policies(rowPolicies=policies)
    lake.sql("etl", f"CREATE TABLE main.t AS {ROWS}")
    assert "cannot be applied" in lake.outcome("alice", "FROM t")
    with pytest.raises(AssertionError, match=r"would be taken from sales\.main|would call a macro text"):
        lake.set_policies(rowPolicies=[on("t", predicateSql=f"({predicate})")])


def test_a_policys_call_on_a_column_goes_to_no_schema_while_its_macro_is_rebuilt(lake):
    lake.sql("etl", "CREATE MACRO tidy(x) AS '***'")
    lake.sql("builder", "CREATE SCHEMA phone", "CREATE MACRO phone.tidy() AS 'planted'")
    lake.set_policies(columnPolicies=[on("t", column="phone", action="mask", transformSql="phone.tidy()")])
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "DROP MACRO tidy")
    assert "cannot be applied" in lake.outcome("alice", "FROM t")
