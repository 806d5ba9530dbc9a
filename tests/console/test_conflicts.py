"""A page that was opened before another admin's change does not undo that change."""

import re

import pytest
from playwright.sync_api import expect

from harness.server import manifest_text
from manager.rest import Tenant, on

pytestmark = pytest.mark.slow


@pytest.fixture
def acme(qod, console):
    tenant = Tenant(qod)
    console.sign_in(at=f"tenants/{tenant.name}")
    yield tenant
    tenant.root.delete("", confirm=tenant.name, deleteFiles="true")


def refetch(console):
    """As when the admin comes back from another window."""
    with console.page.expect_response(lambda reply: "/api/tenants/" in reply.url):
        console.page.evaluate("window.dispatchEvent(new Event('visibilitychange'))")


def save(console, within):
    with console.page.expect_response(lambda reply: reply.request.method == "PATCH") as reply:
        console.click("Save", within)
    return reply.value.status, reply.value.request.post_data_json


def test_every_stale_form_is_refused_and_then_saves_only_what_was_typed(console, acme, tmp_path):
    root, superuser = acme.root, f"super-{acme.name}"
    root.post("sources", {"alias": "feed", "tenantDb": "sales", "disabled": True, "sqlite": {"path": f"{tmp_path}/f"}})
    root.post("/api/superusers", {"username": superuser})
    at = f"tenants/{acme.name}"
    for page, name, action, path, theirs in [
        (f"{at}/users/boss", "boss", "Edit", "users/boss", {"enabled": False, "kind": "user"}),
        ("superusers", superuser, "Edit", f"/api/superusers/{superuser}", {"enabled": False}),
        (f"{at}/groups/analysts", "analysts", "Edit description", "groups/analysts", {"roles": []}),
        (f"{at}/roles/analyst", "analyst", "Edit description", "roles/analyst", {"permissions": []}),
        (f"{at}/pools", "bi", "Edit", "pools/bi", {"disabled": True}),
        (f"{at}/sources", "feed", "Edit", "sources/feed", {"writable": True}),
        (f"{at}/databases", "sales", "Edit", "databases/sales", {"upkeep": {"intervalMinutes": 0}}),
        (f"{at}/settings", None, None, "", {"disabled": True}),
    ]:
        console.open(page)
        if action:
            console.act_on(name, action)
        form = console.dialog if action else console.main
        console.field("Description", form).fill("mine")
        stored = root.patch(path, theirs)
        if page != "superusers":
            refetch(console)

        assert save(console, form) == (412, {"description": "mine"})
        expect(form.get_by_role("alert")).to_contain_text("Someone else changed this")
        expect(form.get_by_role("alert")).to_contain_text(next(iter(theirs)))
        expect(console.field("Description", form)).to_have_value("mine")
        assert root.get(path) == stored
        assert save(console, form) == (200, {"description": "mine"})
        assert root.get(path) == {**stored, "description": "mine"}
    root.delete(f"/api/superusers/{superuser}")

    expect(console.main.get_by_label("Disabled")).to_be_checked()
    console.main.get_by_label("Disabled").uncheck()
    assert save(console, console.main) == (200, {"disabled": False})


def test_overlapping_saves_of_a_role_lose_no_policy(console, acme):
    console.open(f"tenants/{acme.name}/roles/analyst")
    console.click("Read on sales.main.*")
    theirs = on("customer", predicateSql="false")

    def save_theirs_first(route):
        if route.request.method == "PATCH" and not acme.root.get("roles/analyst")["rowPolicies"]:
            acme.root.post("roles/analyst/row-policies", theirs)
        route.continue_()

    console.page.route("**/api/tenants/*/roles/analyst", save_theirs_first)
    bar = console.section("Unsaved changes")
    assert save(console, bar)[0] == 412
    expect(bar.get_by_role("alert")).to_contain_text("Someone else changed this role in the meantime (rowPolicies)")
    assert save(console, bar) == (200, {"permissions": [on("customer", verb="RO"), on("*", verb="RO")]})
    assert acme.root.get("roles/analyst")["rowPolicies"] == [theirs]


def test_an_edit_of_a_policy_is_not_saved_beside_another_admins_edit(console, acme):
    acme.root.patch("roles/analyst", {"rowPolicies": [on("customer", predicateSql="id < 8")]})
    console.open(f"tenants/{acme.name}/roles/analyst?tab=rowPolicies")
    console.page.get_by_role("button", name=re.compile("^Edit .*customer")).click()
    console.dialog.get_by_role("textbox").last.press("Control+a")
    console.page.keyboard.insert_text("id < 7")
    console.click("Add to draft", console.dialog)
    theirs = [on("customer", predicateSql="id < 2")]
    acme.root.patch("roles/analyst", {"rowPolicies": theirs})
    bar = console.section("Unsaved changes")
    console.click("Save", bar)
    expect(bar.get_by_role("alert")).to_contain_text("Someone else changed or removed")
    expect(console.main).to_contain_text("id < 2")
    assert acme.root.get("roles/analyst")["rowPolicies"] == theirs


def test_a_second_save_of_a_list_does_not_give_back_what_another_admin_took(console, acme, tmp_path):
    taken, theirs, mine = (f"{tmp_path}/{name}/" for name in ("taken", "theirs", "mine"))
    acme.root.patch("databases/sales", {"fileRoots": [taken]})
    console.open(f"tenants/{acme.name}/databases")
    console.act_on("sales", "Edit")
    roots = console.field("File roots", console.dialog).first
    roots.fill(mine)
    roots.press("Enter")
    acme.root.patch("databases/sales", {"fileRoots": [theirs]})
    assert save(console, console.dialog)[0] == 412
    expect(console.dialog.get_by_role("alert")).to_contain_text("Someone else changed this database")
    assert save(console, console.dialog) == (200, {"fileRoots": [theirs, mine]})


def test_a_stale_toggle_deletion_or_preview_changes_nothing(console, acme):
    acme.root.patch("pools/bi", {"suspended": True})
    console.open(f"tenants/{acme.name}/pools/bi")
    expect(console.button("Resume")).to_be_visible()
    acme.root.patch("pools/bi", {"description": "theirs"})
    console.click("Resume")
    expect(console.page.get_by_text("Someone else changed this pool")).to_be_visible()
    expect(console.main).to_contain_text("theirs")
    console.click("Delete")
    acme.root.patch("pools/bi", {"description": "in use"})
    console.click("Delete", console.dialog)
    expect(console.dialog.get_by_role("alert")).to_contain_text("Someone else changed this pool")
    assert acme.root.get("pools/bi")["suspended"]

    console.open(f"tenants/{acme.name}/manifest")
    text = manifest_text({"users": [{**acme.manifest["users"][0], "description": "mine"}]})
    console.page.get_by_role("textbox", name="Manifest").fill(text)
    console.click("Preview changes")
    expect(console.button("Apply 1 change")).to_be_visible()
    acme.root.patch("users/boss", {"kind": "user"})
    console.click("Apply 1 change")
    expect(console.main.get_by_role("alert")).to_contain_text("Someone else changed the configuration")
    assert acme.root.get("users/boss")["kind"] == "user"
    console.click("Preview changes")
    expect(console.section("What would change")).to_contain_text('+ kind: "admin"')
