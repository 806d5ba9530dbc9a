"""The manifest that is applied at each start, after a tenant's admin has changed what it relies on."""

from harness import qod_command
from harness.server import manifest_text
from manager.rest import Rest


def test_one_tenant_cannot_stop_the_start_but_the_operators_own_mistake_does(serve):
    tenants = [{"name": name, "tenantDbs": [{"name": "sales"}]} for name in ("acme", "globex")]
    users = [{"tenant": name, "username": "boss", "password": "boss", "kind": "admin"} for name in ("acme", "globex")]
    server = serve(manifest={"tenants": tenants, "users": users})
    acme, globex = (Rest(server, "boss", "boss", tenant=t["name"], base=f"/api/tenants/{t['name']}") for t in tenants)

    def restart_with(*more):
        server.stop()
        (server.folder / "manifest.yaml").write_text(manifest_text({"tenants": tenants, "users": [*users, *more]}))
        return server

    acme.post("roles", {"name": "reader"})
    alice = {"tenant": "acme", "username": "alice", "roles": ["reader"]}
    restart_with(alice).start()
    acme.delete("roles/reader")
    globex.patch("databases/sales", {"description": "drifted"})
    restart_with(alice, {"tenant": "acme", "username": "bob"})
    failed = qod_command(*server.command[1:], env=server.env, check=False)
    assert (failed.returncode, "`reader`" in failed.stderr) == (1, True)

    restart_with(alice).start()
    [complaint] = [line for line in server.log().splitlines() if "no longer applies" in line]
    assert all(word in complaint for word in ("ERROR", "acme", "`reader`"))
    assert [user["username"] for user in acme.items("users")] == ["alice", "boss"]
    assert "description" not in globex.get("databases/sales")


def test_a_restart_lets_no_leaver_back_in(serve):
    names = ["deleted", "disabled", "exported", "reset"]
    users = {name: {"tenant": "acme", "username": name, "password": "first"} for name in names}
    users["exported"]["enabled"] = True
    tenants = [{"name": "acme"}, {"name": "globex"}]
    server = serve(manifest={"tenants": tenants, "users": list(users.values())})
    root = Rest(server, base="/api/tenants/acme")

    def admitted_after_restart(password):
        server.stop()
        (server.folder / "manifest.yaml").write_text(manifest_text({"tenants": tenants, "users": [*users.values()]}))
        server.start()
        return [name for name in users if Rest(server, name, password, tenant="acme").send("GET", "/api/me").ok]

    root.delete("users/deleted")
    root.patch("users/disabled", {"enabled": False})
    root.patch("users/exported", {"enabled": False})
    root.patch("users/reset", {"password": "second"})
    root.patch("/api/tenants/globex", {"disabled": True})
    users["joiner"] = {"tenant": "acme", "username": "joiner", "password": "first"}
    assert admitted_after_restart("first") == ["joiner"]
    assert root.get("/api/tenants/globex")["disabled"]
    assert Rest(server, "reset", "second", tenant="acme").get("/api/me")["username"] == "reset"
    assert server.log().count("and stays so") == 2

    for user in users.values():
        user["password"] = "third"
    users["disabled"]["enabled"], tenants[1]["disabled"] = True, False
    assert admitted_after_restart("third") == ["deleted", "disabled", "reset", "joiner"]
    assert "disabled" not in root.get("/api/tenants/globex")
