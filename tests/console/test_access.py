"""Signing in, and the pages on who may do what."""

import oidc_provider_mock
import pytest
from playwright.sync_api import expect

from console.driver import cells
from harness import wait_until
from manager.rest import Tenant, on, web_server

pytestmark = pytest.mark.slow


def test_an_admin_sees_one_tenant_until_the_sign_in_ends(console, shop):
    console.open(shop.at)
    console.page.get_by_label("Username").fill("boss")
    console.page.get_by_label("Password", exact=True).fill("wrong")
    console.page.keyboard.press("Enter")
    expect(console.page.get_by_role("alert")).to_contain_text("password")

    console.sign_in("boss", "boss-password", at=f"{shop.at}/users")
    expect(console.main.get_by_role("link")).to_have_text(["alice", "boss"])
    assert console.page.evaluate("document.cookie") == ""
    for elsewhere in ("tenants", "tenants/other/users"):
        console.open(elsewhere)
        expect(console.page).to_have_url(f"{shop.server.url}/ui/{shop.at}")

    console.click("boss")
    console.page.get_by_role("menuitem", name="Sign out").click()
    console.page.wait_for_url(f"{shop.server.url}/ui/")
    expect(console.button("Sign in")).to_be_visible()
    console.open(f"{shop.at}/users")
    expect(console.button("Sign in")).to_be_visible()


def test_signing_in_at_the_tenants_provider(console, qod, monkeypatch):
    monkeypatch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
    with web_server(oidc_provider_mock.app()) as provider:
        settings = {"issuer": provider, "clientId": "qod", "clientSecret": "s", "usernameClaim": "sub"}
        tenant = Tenant(qod, authProvider="oidc", authConfig=settings)
        console.open("")
        console.page.get_by_label("Tenant").fill(tenant.name)
        console.page.get_by_role("link", name="Continue with single sign-on").click()
        console.page.locator("input[name=sub]").fill("dana")
        console.page.keyboard.press("Enter")
        expect(console.page).to_have_url(f"{qod.url}/ui/tenants/{tenant.name}/workbench")
        expect(console.button("dana")).to_be_visible()
    # They are of the provider's own page.
    console.faults.clear()


def test_a_draft_is_tried_before_it_is_saved_and_rows_need_the_admins_own_access(console, shop):
    console.sign_in("boss", "boss-password", at=f"{shop.at}/roles/analyst")
    console.click("Try as user")
    console.pick("User", "alice", console.dialog)
    console.fill(Statement="SELECT phone FROM customer, salary")
    console.click("Try")
    expect(console.dialog.get_by_role("alert")).to_have_text("Refused for alice.")
    expect(console.section("Why")).to_contain_text('no grant covers "salary"')
    console.click("Close")

    console.click("Read on sales.main.*")
    expect(console.button("Read on sales.main.salary")).to_have_attribute("title", "Follows from Read on sales.main.*")
    console.click("Try it first")
    console.click("Try")
    expect(console.dialog.get_by_role("alert")).to_have_text("Allowed for alice, under policies.")
    for reason in ("role analyst: RO on sales.main.*", "row policy on sales.main.customer", "Masked"):
        expect(console.section("Why")).to_contain_text(reason)
    assert shop.root.get("roles/analyst")["permissions"] == [on("customer", verb="RO")]
    wait_until(lambda: len(shop.boss.items("/api/audit", kind="trial", username="boss")) == 2)

    preview = console.section("sales.main.customer as alice sees it")
    shop.root.put("users/boss/pool-grants/bi")
    console.click("Show rows", preview)
    expect(preview).to_contain_text("access denied")
    shop.root.post("roles", {"name": "reader", "permissions": [on("*", verb="RO")]})
    shop.root.put("users/boss/roles/reader")
    console.click("Show rows", preview)
    expect(cells(preview)).to_have_text(["1", "alice", "***"])
    console.click("Close")

    # Leaving asks first, and saving keeps what another admin did meanwhile.
    console.page.get_by_role("navigation").get_by_role("link", name="Users").click()
    console.click("Stay")
    shop.root.post("roles/analyst/grants", on("theirs", verb="RW"))
    console.save_role()
    assert {grant["table"] for grant in shop.root.get("roles/analyst")["permissions"]} == {"customer", "theirs", "*"}


def test_paths_of_access_and_revoking_a_membership(console, shop):
    shop.root.post("users", {"username": "carol"})
    console.sign_in(at=f"{shop.at}/groups/analysts")
    console.pick("Add a member", "carol")
    expect(console.section("Members").get_by_role("link")).to_have_text(["alice", "carol"])

    console.go("Tables")
    console.click("customer")
    row = console.section("Who can read sales.main.customer").get_by_role("row").filter(has_text="carol")
    expect(row).to_contain_text("group analystsrole analyst")
    row.get_by_role("link", name="carol").click()
    expect(console.section("Effective row policies")).to_contain_text("owner = ${user}")
    console.click("Revoke the group analysts")
    expect(console.dialog).to_contain_text("carol will be without the roles and pools")
    console.submit("Revoke")
    expect(console.section("Effective grants")).to_contain_text("No grants")

    console.click("New token")
    console.fill(Name="etl")
    console.click("Create token")
    token = console.dialog.locator("pre").inner_text()
    assert shop.rest(token=token).get("/api/me")["username"] == "carol"
    console.click("Done")
    console.click("Revoke the token etl")
    console.submit("Revoke")
    shop.rest(token=token).get("/api/me", status=401)


def test_no_preview_is_written_from_a_policy_that_would_not_be_accepted(shop):
    table = on("customer", columns=["id"])
    draft = {"name": "extra", "rowPolicies": [on("customer", predicateSql="no_such_function(id)")]}
    trial = {"username": "alice", "sql": "SELECT 1", "preview": table}
    assert shop.sql(shop.root.post("databases/sales/trials", trial)["previewSql"]) == [(1,)]
    assert "role `extra`" in shop.root.refusal(400, "POST", "databases/sales/trials", {**trial, "roles": [draft]})


def test_a_policy_that_matches_no_table_is_marked(console, shop):
    for table in ("customer", "custmer"):
        shop.root.post("roles/analyst/row-policies", on(table, predicateSql="owner = current_user"))
    console.sign_in(at=f"{shop.at}/roles")
    expect(console.page.get_by_role("row").filter(has_text="analyst")).to_contain_text("A policy protects nothing")
    for page, section in (("roles/analyst?tab=rowPolicies", "Row policies"), ("users/alice", "Effective row policies")):
        console.page.goto(f"{console.page.url.split(shop.at)[0]}{shop.at}/{page}")
        marked = console.section(section).get_by_role("row").filter(has_text="Protects nothing")
        expect(marked).to_contain_text("sales.main.custmer")
