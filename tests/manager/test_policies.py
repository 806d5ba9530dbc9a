"""What the manager asks the engine: whether a policy binds, what a user would be allowed, what a catalog holds."""

import pytest

from harness import wait_until
from manager.rest import on


@pytest.mark.parametrize(
    ("kind", "policy", "cause"),
    [
        ("rowPolicies", on("customer", predicateSql="ownr = ${user}"), "ownr"),
        ("rowPolicies", on("not_yet", predicateSql="owner = = 1"), "syntax error"),
        ("rowPolicies", on("customer", predicateSql="owner = ${usr}"), "usr"),
        ("rowPolicies", on("customer", predicateSql="true;\n.print injected\n"), "draft"),
        ("columnPolicies", on("customer", column="phnoe", action="deny"), "phnoe"),
        ("columnPolicies", on("customer", column="phone", action="mask"), "transformSql"),
        ("columnPolicies", on("customer", column="phone", action="mask", transformSql="scramble(phone)"), "scramble"),
    ],
)
def test_a_faulty_policy_is_refused_when_it_is_saved(live, kind, policy, cause):
    role = {"name": "draft", kind: [policy]}
    assert cause in live.boss.refusal(400, "POST", "roles", role)
    assert cause in live.boss.apply({"roles": [{"tenant": live.name, **role}]}, status=400)["message"]
    live.boss.get("roles/draft", status=404)


def test_a_draft_is_checked_without_being_saved(live):
    policies = [on(table, predicateSql="ownr = ${user}") for table in ("customer", "not_yet")]
    [fault] = live.boss.post("policy-checks", {"name": "draft", "rowPolicies": policies})["faults"]
    assert "customer" in fault["policy"]
    assert "ownr" in fault["error"]
    live.boss.get("roles/draft", status=404)


def test_a_tenant_with_no_database_has_its_policies_parsed(acme):
    acme.boss.delete("databases/sales", confirm="sales", deleteFiles="true")
    assert "syntax error" in acme.boss.refusal(
        400, "POST", "roles/analyst/row-policies", on("t", predicateSql="a = = 1")
    )
    acme.boss.post("roles/analyst/row-policies", on("t", predicateSql="a = 1"))


def test_trying_as_a_user_explains_runs_nothing_and_is_audited(live):
    def explain(sql, **more):
        objects = live.boss.post("databases/sales/trials", {"username": "alice", "sql": sql, **more})["objects"]
        return " ".join(str(value) for row in objects for value in row.values())

    assert "role analyst" in explain("FROM customer")
    assert "role analyst" not in explain("DELETE FROM payroll")
    draft = {"name": "draft", "permissions": [on("payroll", verb="ALL")]}
    assert "role draft" in explain("DELETE FROM payroll", roles=[draft])
    assert live.sql("SELECT count(*) FROM payroll") == [(1,)]
    [entry] = wait_until(lambda: live.boss.items("/api/audit", kind="trial", search="from customer"))
    assert (entry["username"], entry["objects"]) == ("boss", ["user:alice", "database:sales"])


def test_the_catalog_tree_is_live(live):
    live.sql("CREATE SCHEMA vacant", 'CREATE VIEW "it\'s" AS SELECT id FROM customer')
    [catalog] = live.boss.get("databases/sales/catalogs")
    live.sql("DROP SCHEMA vacant", 'DROP VIEW "it\'s"')
    main, vacant = catalog["schemas"]
    assert (catalog["name"], catalog["isSource"], vacant) == ("sales", False, {"name": "vacant", "tables": []})
    assert [(table["name"], table["isView"]) for table in main["tables"]] == [
        ("customer", False),
        ("it's", True),
        ("payroll", False),
    ]
    assert main["tables"][0]["columns"][:2] == [{"name": "id", "type": "INTEGER"}, {"name": "owner", "type": "VARCHAR"}]


def test_the_catalog_tree_opens_no_file_for_a_view(qod, tmp_path):
    (tmp_path / "drop.csv").write_text("hidden_header\n1\n")
    database = {"name": "sales", "fileRoots": [str(tmp_path)]}
    qod.apply({"tenants": [{"name": "tree", "tenantDbs": [database], "pools": [{"name": "bi", "tenantDb": "sales"}]}]})
    qod.sql("tree", "bi", f"CREATE VIEW dropped AS FROM read_csv('{tmp_path}/drop.csv')")
    assert qod.sql("tree", "bi", "SELECT column_name FROM (DESCRIBE dropped)") == [("hidden_header",)]
    [catalog] = qod.api("GET", "/api/tenants/tree/databases/sales/catalogs").json()
    assert catalog["schemas"] == [{"name": "main", "tables": [{"name": "dropped", "isView": True, "columns": []}]}]


@pytest.mark.parametrize(
    "policy",
    [
        on("customer ", column="phone", action="deny"),
        on("customer", schema=" main", column="phone", action="deny"),
        on("customer", column="phone\u00a0", action="deny"),
    ],
)
def test_a_name_with_a_space_at_its_end_is_refused(live, policy):
    assert "starts or ends with a space" in live.boss.refusal(400, "POST", "roles/analyst/column-policies", policy)


def test_a_policy_that_matches_nothing_is_marked_wherever_it_is_shown(live):
    matched, misspelt = (on(table, predicateSql="owner = current_user") for table in ("customer", "custmer"))
    no_column = on("*", column="phnoe", action="deny")
    role = {"name": "marked", "rowPolicies": [matched, misspelt], "columnPolicies": [no_column]}
    unmatched = {"rowPolicies": [misspelt], "columnPolicies": [no_column]}
    assert live.boss.post("policy-checks", role)["unmatched"] == unmatched

    warnings = live.boss.apply({"roles": [{"tenant": live.name, **role}]})["warnings"]
    assert len(warnings) == 2
    assert "sales.main.custmer matches no table" in warnings[0]
    assert "phnoe" in warnings[1]
    shown = live.boss.get("roles/marked")
    assert shown["warnings"] == warnings
    assert live.boss.put("roles/marked", shown) == shown
    assert live.boss.items("roles", search="marked") == [shown]
    listed = live.boss.items("roles/marked/row-policies")
    assert {item["rule"]["table"]: "warning" in item for item in listed} == {"customer": False, "custmer": True}
    assert "protects nothing" in live.server.cli("row-policy", "list", "marked", "--tenant", live.name).stdout

    # It is not stored, so it goes when the table comes, and does not come back when that is renamed.
    live.sql("CREATE TABLE custmer (owner VARCHAR, phnoe VARCHAR)", "ALTER TABLE custmer RENAME TO moved")
    assert "warnings" not in live.boss.get("roles/marked")
    live.sql("DROP TABLE moved")
    live.boss.delete("roles/marked")
