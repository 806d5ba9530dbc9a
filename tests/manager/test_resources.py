"""The API's resources, and whole manifests."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from harness.server import manifest_text
from manager.rest import Rest, on, segment


def test_a_resource_is_created_read_patched_replaced_and_deleted(acme):
    boss = acme.boss
    created = boss.post("users", {"username": "bob", "password": "b", "email": "b@example.com"}, status=201)
    assert created == boss.get("users/bob")
    assert "password" not in created
    assert "already" in boss.refusal(409, "POST", "users", {"username": "bob"})

    patched = boss.patch("users/bob", {"roles": ["analyst"], "email": None})
    assert (patched["roles"], "email" in patched) == (["analyst"], False)
    assert boss.put("users/bob", {"username": "bob"})["roles"] == []
    assert acme.rest("bob", "b").get("/api/me")["username"] == "bob"
    assert "renamed" in boss.refusal(400, "PUT", "users/bob", {"username": "rob"})
    assert "no role `absent`" in boss.refusal(400, "PATCH", "users/bob", {"roles": ["absent"]})
    assert "unknown field `rolse`" in boss.refusal(400, "PATCH", "users/bob", {"rolse": []})

    assert [change["action"] for change in boss.delete("users/bob")["changes"]] == ["delete"]
    assert "no user `bob`" in boss.refusal(404, "GET", "users/bob")


def test_lists_are_paged_and_searched(acme):
    names = [f"Team {number:02}" for number in range(7)]
    acme.boss.apply({"groups": [{"tenant": acme.name, "name": name} for name in names]})
    pages, after = [], ""
    while after is not None:
        page = acme.boss.get("groups", limit=3, search="TEAM", after=after)
        pages.append([group["name"] for group in page["items"]])
        after = page["next"]
    assert pages == [names[:3], names[3:6], names[6:]]
    assert acme.boss.items("groups", search="%") == []
    assert "limit" in acme.boss.refusal(400, "GET", "groups", limit=0)


def test_grants_added_at_once_all_take_effect(acme):
    def add(number):
        return acme.rest("boss", "boss-password").post("roles/analyst/grants", on(f"t{number}", verb="rw"))["id"]

    with ThreadPoolExecutor(8) as threads:
        ids = list(threads.map(add, range(8)))
    acme.boss.delete(f"roles/analyst/grants/{ids[0]}")
    tables = {item["rule"]["table"] for item in acme.boss.items("roles/analyst/grants")}
    assert tables == {"customer", *(f"t{number}" for number in range(1, 8))}
    acme.boss.refusal(404, "DELETE", f"roles/analyst/grants/{ids[0]}")


def test_permissions_and_readers_show_each_path(acme):
    acme.boss.put("users/alice/roles/analyst")
    acme.boss.put("users/alice/pool-grants/*")
    acme.boss.post("roles", {"name": "builder", "permissions": [on("*", verb="DDL")]})
    acme.boss.put("users/boss/roles/builder")

    held = acme.alice.get("/api/me/permissions")
    assert held == acme.boss.get("users/alice/permissions")
    assert [(each["role"]["name"], each["group"]) for each in held["roles"]] == [
        ("analyst", None),
        ("analyst", "analysts"),
    ]
    assert held["pools"] == [{"pool": "bi", "group": "analysts"}, {"pool": None, "group": None}]
    readers = acme.boss.items("databases/sales/readers", schema="MAIN", table="Customer")
    assert {(each["username"], each["group"]) for each in readers if not each["superuser"]} == {
        ("alice", None),
        ("alice", "analysts"),
        (None, "analysts"),
    }
    of_payroll = acme.boss.items("databases/sales/readers", schema="main", table="payroll")
    assert "admin" in {each["username"] for each in of_payroll}
    assert all(each["superuser"] for each in of_payroll)

    alice = {"kind": "user", "name": "alice"}
    assert acme.boss.items("groups/analysts/members") == [alice]
    assert acme.boss.items("roles/analyst/holders") == [{"kind": "group", "name": "analysts"}, alice]

    assert "does not itself hold" in acme.boss.refusal(404, "DELETE", "users/alice/pool-grants/bi")
    acme.boss.delete("roles/analyst")
    assert acme.alice.get("/api/me/permissions")["roles"] == []


def test_a_tenant_admin_cannot_rise_above_their_tenant(tenants):
    acme, other = tenants(quota={"databases": 1, "nodes": 0}), tenants()
    boss = acme.boss
    boss.apply({"users": [{"username": "root", "password": "x"}]}, status=403)
    boss.apply({"users": [{"tenant": other.name, "username": "spy"}]}, status=403)
    boss.apply({"tenants": [{"name": "brand_new"}]}, status=403)
    assert "another tenant" in boss.refusal(400, "POST", "users", {"tenant": other.name, "username": "spy"})
    grant = {"pool": "bi", "tenant": other.name}
    assert "another tenant" in boss.refusal(400, "PATCH", "users/boss", {"poolGrants": [grant]})
    assert "quota" in boss.refusal(403, "PATCH", "", {"quota": None})
    assert "quota of 1 databases" in boss.refusal(403, "POST", "databases", {"name": "more"})
    assert "quota of 0 nodes" in boss.refusal(403, "PATCH", "pools/bi", {"roleDistribution": {"dual": 1}})
    assert "limits" in boss.refusal(403, "PATCH", "pools/bi", {"nodeLimits": {"memoryMib": 1 << 20}})
    assert boss.patch("", {"displayName": "Acme"})["displayName"] == "Acme"


def test_the_last_superuser_stays(serve):
    root = Rest(serve())
    assert "no superuser" in root.refusal(409, "DELETE", "/api/superusers/admin")
    assert "no superuser" in root.refusal(409, "PATCH", "/api/superusers/admin", {"enabled": False})
    root.post("/api/superusers", {"username": "second", "password": "2"})
    root.delete("/api/superusers/admin")
    root.get("/api/me", status=401)


def test_an_export_applies_back_with_no_change_and_holds_no_secret(tenants, tmp_path):
    auth = {"audience": "qod", "secret": "a shared secret of thirty-two bytes or more", "allowPasswords": True}
    acme = tenants(authProvider="jwt", authConfig=auth, database={"fileRoots": [str(tmp_path)], "defaultSchema": "s"})
    source = {"host": "127.0.0.1", "database": "crm", "user": "reader", "password": "source-password"}
    acme.root.post("roles/analyst/row-policies", on("customer", predicateSql="owner = ${user}\n  OR note = 'no: #1'"))
    acme.root.post("sources", {"alias": "crm", "tenantDb": "sales", "disabled": True, "postgres": source})
    acme.root.post("groups", {"name": "007", "description": "null", "poolGrants": [{}]})

    exported = acme.boss.get("/api/manifest")
    assert not any(secret in exported for secret in ("shared secret", "-password", "argon2"))
    assert yaml.safe_load(exported)["tenants"][0]["tenantDbs"][0]["federatedSources"][0]["postgres"]["user"] == "reader"
    for client in (acme.boss, acme.root):
        assert client.apply(exported) == {"changes": [], "warnings": []}
    assert acme.root.apply(acme.root.get("/api/manifest"), dryRun="true")["changes"] == []
    assert acme.alice.get("/api/me")["username"] == "alice"


def test_a_dry_run_shows_the_difference_and_a_fault_undoes_all(acme):
    before = acme.root.get("/api/manifest")
    acme.manifest["roles"][0]["permissions"] = [on("orders", verb="ro")]
    acme.manifest["users"][1]["password"] = "another-password"
    acme.manifest["tenants"][0]["tenantDbs"].append({"name": "extra"})
    windows = "\ufeff" + manifest_text(acme.manifest).replace("\n", "\r\n")

    changes = acme.root.apply(windows, dryRun="true")["changes"]
    assert [(each["action"], each["kind"], each["name"]) for each in changes] == [
        ("create", "database", "extra"),
        ("update", "role", "analyst"),
        ("update", "user", "alice"),
    ]
    assert [line[0] for line in changes[1]["lines"]] == ["-", "+"]
    assert changes[2]["lines"] == ["~ secret"]

    acme.manifest["users"][1]["groups"] = ["absent"]
    assert "user `alice`: there is no group `absent`" in acme.root.apply(acme.manifest, status=400)["message"]
    assert acme.root.get("/api/manifest") == before
    assert acme.root.apply(windows)["changes"] == changes


def test_a_hash_exported_by_quack_on_demand_signs_in(acme):
    # A test vector of Openwall's crypt_blowfish, for the password "U*U".
    exported = "$2a$05$CCCCCCCCCCCCCCCCCCCCC.E5YPO9kmyuRGyh0XouQYb4YMJKvyOeW"
    acme.boss.apply({"users": [{"tenant": acme.name, "username": "old", "passwordHash": exported, "role": "admin"}]})
    assert acme.rest("old", "U*U").get("/api/me")["admin"]
    acme.rest("old", "U*U*").get("/api/me", status=401)
    assert "cost" in acme.boss.refusal(400, "PATCH", "users/old", {"passwordHash": exported.replace("$05$", "$31$")})


@pytest.mark.parametrize("name", ['o\'brien "x"; DROP TABLE customer; --', "R&D + 50% / zoë=雪?#"])
def test_odd_names_and_passwords_work_everywhere(live, name):
    password, boss = f" {name}:\\ ", live.boss
    policy = on("customer", predicateSql="${user} IN (${groups}) AND ${user} IN (${roles})")
    boss.post("roles", {"name": name, "permissions": [on("customer", verb="RO")], "rowPolicies": [policy]})
    boss.post("groups", {"name": name, "poolGrants": [{"pool": "bi"}]})
    boss.post("users", {"username": name, "password": password})
    boss.put(f"groups/{segment(name)}/roles/{segment(name)}")
    boss.put(f"users/{segment(name)}/groups/{segment(name)}")

    count = "SELECT count(*) FROM customer"
    assert live.rest(name, password).get("/api/me")["username"] == name
    assert live.sql(count, user=name, password=password) == [(2,)]
    assert live.quack(count, user=name, password=password).stdout.strip() == "2"
    assert boss.apply(boss.get("/api/manifest"))["changes"] == []
    for kind in ("users", "groups", "roles"):
        boss.delete(f"{kind}/{segment(name)}")

    for path, body in [("/api/tenants", {}), ("databases", {}), ("pools", {"tenantDb": "sales"})]:
        assert "ASCII letters, digits" in live.root.refusal(400, "POST", path, {"name": name, **body})
    assert "control character" in boss.refusal(400, "POST", "users", {"username": "a\nb"})
    assert "cannot hold `:`" in boss.refusal(400, "POST", "users", {"username": "a:b"})


def test_an_odd_default_schema_is_a_name_and_not_sql(tenants):
    schema = 'it\'s "zoë" & co; DROP'
    assert tenants(nodes=1, database={"defaultSchema": schema}).sql("SELECT current_schema()") == [(schema,)]
