"""ETags and preconditions, which keep one admin's save from undoing another's."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wait_until
from manager.rest import NAMES, Rest, on

# The writes that replace nothing which an admin could have read.
UNCONDITIONAL = {
    "PUT /api/me/password",
    "DELETE /api/session",
    "DELETE /api/me/tokens/{id}",
    "DELETE /api/tenants/{tenant}/users/{user}/tokens/{id}",
    "DELETE /api/statements/{id}",
}
RULES = {
    "grants": on("orders", verb="RO"),
    "row-policies": on("customer", predicateSql="true"),
    "column-policies": on("customer", column="phone", action="deny"),
}


@pytest.fixture(scope="module")
def paths(qod):
    return Rest(qod, None).get("/api/openapi.json")["paths"]


def is_conditional(operation):
    return any(parameter["name"] == "If-Match" for parameter in operation.get("parameters", []))


def test_every_write_that_replaces_something_takes_if_match(paths):
    writes = [(m, path, each) for path, item in paths.items() for m, each in item.items() if m not in ("get", "post")]
    assert {f"{m.upper()} {path}" for m, path, operation in writes if not is_conditional(operation)} == UNCONDITIONAL
    assert all("412" in operation["responses"] for *_, operation in writes if is_conditional(operation))


def test_every_resource_refuses_a_stale_write(acme, paths, tmp_path):
    root, superuser = acme.root, f"super-{acme.name}"
    root.post("sources", {"alias": "feed", "tenantDb": "sales", "disabled": True, "sqlite": {"path": f"{tmp_path}/f"}})
    root.post("/api/superusers", {"username": superuser})
    resources = [
        path.format(tenant=acme.name, superuser=superuser, **NAMES) for path in paths if "patch" in paths[path]
    ]
    assert len(resources) >= 8
    # What holds others is deleted after them.
    for path in sorted(resources, key=lambda path: (path == acme.path, "databases" in path)):
        collection, name = path.rsplit("/", 1)
        confirm = {"confirm": name} if path == acme.path or "databases" in path else {}
        entry, stale = root.get(path), root.etag(path)
        page = root.get(collection, search=name)
        assert page["etags"][page["items"].index(entry)] == stale

        changed = root.send("PATCH", path, {"description": "theirs"}, headers={"If-Match": stale})
        current = changed.headers["etag"]
        assert root.etag(path) == current != stale
        for method, body in ("PUT", entry), ("PATCH", {"description": "mine"}), ("DELETE", None):
            assert "someone else has changed" in root.refusal(412, method, path, body, if_match=stale, **confirm)
        assert (root.get(path), root.etag(path)) == (changed.json(), current)

        replaced = root.send("PUT", path, entry, headers={"If-Match": current})
        assert (replaced.json(), replaced.headers["etag"]) == (entry, root.etag(path))
        root.patch(path, {"description": "unconditional"})
        root.delete(path, if_match=root.etag(path), **confirm)
        root.get(path, status=404)
        created = root.send("POST", collection, entry)
        assert created.headers["etag"] == root.etag(path) != stale


def test_every_part_of_a_resource_is_written_under_its_tag(tenants, paths, tmp_path):
    acme = tenants(database={"fileRoots": [str(tmp_path)]})
    boss, rules = acme.boss, {**RULES, "file-grants": {"prefix": f"{tmp_path}/", "verb": "RO"}}
    boss.put("groups/analysts", {"name": "analysts"})
    boss.put("users/alice", {"username": "alice"})
    parts = [
        (method.upper(), path.format(tenant=acme.name, **NAMES))
        for path, item in paths.items()
        for method in ("put", "post")
        if is_conditional(item.get(method, {})) and "patch" not in item and path != "/api/manifest"
    ]
    assert len(parts) >= 9
    for method, path in parts:
        owner, body = "/".join(path.split("/")[:6]), rules.get(path.rsplit("/", 1)[1])
        before = boss.etag(owner)
        boss.refusal(412, method, path, body, if_match='"stale"')
        added = boss.send(method, path, body, headers={"If-Match": before})
        assert added.ok, added.text
        assert added.headers["etag"] == boss.etag(owner) != before
        part = f"{path}/{added.json()['id']}" if body else path
        boss.refusal(412, "DELETE", part, if_match=before)
        boss.delete(part, if_match=added.headers["etag"])


def test_preconditions_follow_rfc_9110(acme):
    boss, role = acme.boss, {"name": "analyst"}
    boss.put("roles/analyst", role)
    tag = boss.etag("roles/analyst")

    def status(header, value, method="PUT", name="analyst"):
        body = None if method in ("GET", "DELETE") else {"name": name}
        return boss.send(method, f"roles/{name}", body, headers={header: value}).status_code

    for value in tag, "*", f'"a,b", W/"c" ,{tag}':
        assert status("If-Match", value) == status("If-Match", value, "GET") == 200
    for value in f"W/{tag}", tag.strip('"'), '"*"', '"other"', "", b'"\xff"':
        assert status("If-Match", value) == status("If-Match", value, "GET") == 412
    for value in tag, f"W/{tag}", "*", f'"other", {tag}':
        assert (status("If-None-Match", value), status("If-None-Match", value, "GET")) == (412, 304)
    assert status("If-None-Match", '"other"') == 200
    assert [status("If-Match", "*", method, "new") for method in ("PUT", "PATCH", "DELETE")] == [412, 404, 404]
    assert [status("If-None-Match", "*", name="new") for _ in range(2)] == [200, 412]
    boss.refusal(412, "PATCH", "roles/analyst", {"misspelt": 1}, if_match='"other"')
    acme.alice.refusal(403, "DELETE", "roles/analyst", if_match='"other"')


def test_a_tag_follows_every_way_of_changing_and_nothing_else(acme, control):
    boss, tags = acme.boss, []
    passwords = {"currentPassword": "alice-password", "newPassword": "new"}
    for change in [
        lambda: None,
        lambda: acme.alice.put("/api/me/password", passwords),
        lambda: boss.apply({"users": [{**acme.manifest["users"][1], "roles": ["analyst"]}]}),
        lambda: boss.delete("roles/analyst"),
        lambda: boss.delete("users/alice/groups/analysts"),
        lambda: (boss.delete("users/alice"), boss.post("users", {"username": "alice", "password": "alice-password"})),
    ]:
        change()
        tags.append(boss.etag("users/alice"))
    assert len(set(tags)) == len(tags)
    # The same password in the same entry gives another tag, so no guess can be checked against one.
    assert len({boss.send("PUT", "users/bob", {"username": "bob", "password": p}).headers["etag"] for p in "aba"}) == 3

    acme.root.apply(acme.manifest)
    watched = ["", "users/alice", "pools/bi", "databases/sales", "groups/analysts", "/api/manifest"]
    before = [boss.etag(path) for path in watched]
    acme.root.apply(acme.manifest)
    assert control.login(acme.name, "alice", "alice-password").ok
    acme.alice.post("/api/me/tokens", {"name": "t"})
    boss.post("pools/bi/restart")
    boss.post("databases/sales/upkeep")
    wait_until(lambda: boss.get("databases/sales/status")["ready"])
    assert [boss.etag(path) for path in watched] == before


def test_a_manifest_is_applied_only_to_what_was_exported_or_previewed(tenants):
    acme, other = tenants(), tenants()
    boss, exported, tag = acme.boss, acme.boss.get("/api/manifest"), acme.boss.etag("/api/manifest")
    everything = acme.root.etag("/api/manifest")
    other.boss.patch("users/alice", {"enabled": False})
    boss.apply(exported, if_match=tag)
    acme.root.apply(exported, if_match=tag, tenant=acme.name)
    acme.root.apply(exported, if_match=everything, status=412)

    boss.patch("users/boss", {"email": "boss@example.com"})
    assert "someone else has changed" in boss.apply(exported, if_match=tag, status=412)["message"]
    assert boss.get("users/boss")["email"]
    preview = boss.send("POST", "/api/manifest?dryRun=true", data=exported)
    assert preview.json()["changes"][0]["lines"] == ['- email: "boss@example.com"']
    applied = boss.send("POST", "/api/manifest", data=exported, headers={"If-Match": preview.headers["etag"]})
    assert applied.headers["etag"] == boss.etag("/api/manifest") != preview.headers["etag"]


def test_of_overlapping_saves_exactly_one_passes(acme):
    tag, together = acme.boss.etag("roles/analyst"), threading.Barrier(8)

    def save(number):
        role = {"name": "analyst", "permissions": [on(f"t{number}", verb="RO")]}
        boss = acme.rest("boss", "boss-password")
        together.wait()
        return boss.send("PUT", "roles/analyst", role, headers={"If-Match": tag}).status_code

    with ThreadPoolExecutor(8) as threads:
        statuses = list(threads.map(save, range(8)))
    assert sorted(statuses) == [200] + [412] * 7
    assert acme.boss.get("roles/analyst")["permissions"] == [on(f"t{statuses.index(200)}", verb="RO")]
