"""Only an explicit word enables what is disabled, and nothing that was issued before works again."""

import contextlib
import http.client
import json
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import jwt
import pytest
from adbc_driver_manager import Error
from pyarrow import flight

from flight.raw import Raw
from harness import wait_until
from harness.reference import in_process
from manager.rest import Rest, on, store

SECRET = "a shared secret of thirty-two bytes or more"
PROVIDER = {"authProvider": "jwt", "authConfig": {"audience": "qod", "secret": SECRET, "allowPasswords": True}}
# A path, what disables it, and what enables it.
SWITCHES = {
    "user": ("users/alice", {"enabled": False}, {"enabled": True}),
    "tenant": ("", {"disabled": True}, {"disabled": False}),
}


def test_silence_enables_nothing(acme, tmp_path):
    root, [tenant] = acme.root, acme.manifest["tenants"]
    source = {"alias": "feed", "tenantDb": "sales", "sqlite": {"path": f"{tmp_path}/f"}}
    root.post("sources", {**source, "disabled": True})
    tenant["tenantDbs"][0]["federatedSources"] = [source]
    entries = {"users/alice": acme.manifest["users"][1], "pools/bi": tenant["pools"][0], "sources/feed": source}
    root.patch("users/alice", {"enabled": False})
    for path in "pools/bi", "":
        root.patch(path, {"disabled": True})
    before = root.get("/api/manifest", tenant=acme.name)
    assert (before.count("disabled: true"), before.count("enabled: false")) == (3, 1)

    assert root.apply(acme.manifest, dryRun="true")["changes"] == root.apply(acme.manifest)["changes"] == []
    for path, entry in {**entries, "": {"name": acme.name}}.items():
        root.put(path, entry)
        root.patch(path, {"enabled" if "users" in path else "disabled": None})
    assert root.get("/api/manifest", tenant=acme.name) == before

    entries["users/alice"]["enabled"] = True
    for entry in tenant, source, entries["pools/bi"]:
        entry["disabled"] = False
    lines = [change["lines"] for change in root.apply(acme.manifest)["changes"]]
    assert lines == [["- disabled: true"]] * 3 + [["- enabled: false", "+ enabled: true"]]
    assert acme.alice.get("/api/me")["username"] == "alice"


def signed(**claims):
    return jwt.encode({"sub": "alice", "aud": "qod", "exp": time.time() + 600, **claims}, SECRET)


@pytest.mark.parametrize("what", SWITCHES)
def test_no_credential_from_before_works_after_enabling(tenants, control, what):
    acme, (path, off, back) = tenants(**PROVIDER), SWITCHES[what]
    bystander = tenants().browser("alice")
    from_provider, undated = signed(iat=time.time()), signed()
    sign_in = {"tenant": acme.name, "token": undated}
    tokens = [
        from_provider,
        undated,
        Rest(acme.server, None).post("/api/session", sign_in)["token"],
        acme.browser("alice").http.cookies["qod_session"],
        acme.alice.post("/api/me/tokens", {"name": "reports"})["token"],
    ]
    logins = [control.login(acme.name, token=token) for token in tokens]
    handles = [login.json()["handle"] for login in [*logins, control.login(acme.name, "alice", "alice-password")]]
    colleague = acme.browser("boss")

    acme.root.patch(path, off)
    acme.root.patch(path, back)
    for token in tokens:
        acme.rest(token=token).get("/api/me", status=401)
        assert control.login(acme.name, token=token).status_code == 401
    for handle in handles:
        assert control.verdict(handle).status_code == control.post("renew", {"handle": handle}).status_code == 401
    assert acme.root.items("users/alice/tokens") == []
    assert acme.root.items("/api/audit", tenant=acme.name, search="delete token reports")
    assert colleague.send("GET", "/api/me").ok == (what == "user")
    bystander.get("/api/me")

    acme.browser("alice").get("/api/me")
    fresh = control.login(acme.name, token=signed(iat=time.time())).json()["handle"]
    assert control.verdict(fresh).ok
    acme.root.patch("", {"authConfig": {"audience": "another"}})
    assert control.verdict(fresh).status_code == 401


def test_a_token_from_before_does_not_work_for_someone_who_had_not_signed_in(tenants):
    acme = tenants(**PROVIDER)
    early = acme.rest(token=signed(sub="carol", iat=time.time()))
    acme.root.patch("", {"disabled": True})
    acme.root.patch("", {"disabled": False})
    early.get("/api/me", status=401)

    early = acme.rest(token=signed(sub="dave", iat=time.time()))
    acme.root.post("users", {"username": "dave", "enabled": False})
    acme.root.patch("users/dave", {"enabled": True})
    early.get("/api/me", status=401)
    for name in ("carol", "dave"):
        assert acme.rest(token=signed(sub=name, iat=time.time())).get("/api/me")["username"] == name


def test_idle_flight_and_workbench_sessions_stay_ended(live):
    live.boss.post("users", {"username": "leaver", "password": "leaver-password", "groups": ["analysts"]})
    browser = live.browser("leaver")
    script = {**browser.post("/api/workbench/session", {"tenant": live.name, "pool": "bi"}), "sql": "SELECT 1"}
    assert browser.send("POST", "/api/workbench/statements", {**script, "maxRows": 1}).ok
    session = live.server.connect(live.name, "bi", "leaver", "leaver-password")
    cursor = session.cursor()
    assert cursor.execute("SELECT 1").fetchall() == [(1,)]

    live.boss.patch("users/leaver", {"enabled": False})
    live.boss.patch("users/leaver", {"enabled": True})
    assert browser.send("POST", "/api/workbench/statements", {**script, "maxRows": 1}).status_code == 401
    with pytest.raises(Error, match="UNAUTHENTICATED"):
        cursor.execute("SELECT 1").fetchall()
    for handle in (cursor, session):
        with contextlib.suppress(Error):
            handle.close()
    live.boss.delete("users/leaver")


@pytest.mark.parametrize("revoke", [{"enabled": False}, {"kind": "user"}], ids=str)
def test_a_request_whose_body_comes_after_a_revoke_is_refused(acme, revoke):
    token, body = acme.boss.post("/api/me/tokens", {"name": "t"})["token"], json.dumps({"name": "draft"}).encode()
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", acme.server.http_port, timeout=60)) as held:
        headers = {"authorization": f"Bearer {token}", "content-type": "application/json", "expect": "100-continue"}
        held.request("POST", f"{acme.path}/policy-checks", headers={**headers, "content-length": len(body)})
        # The server asks for the body once it has let the caller in.
        assert held.sock.recv(100).startswith(b"HTTP/1.1 100")
        acme.root.patch("users/boss", revoke)
        held.send(body)
        assert held.getresponse().status == 401


def test_a_change_that_waited_behind_a_revoke_is_refused(acme):
    with store(acme.server) as postgres, store(acme.server) as observer, ThreadPoolExecutor(1) as threads:
        [(tenant,)] = postgres.execute("SELECT id FROM qodstate_tenant WHERE name = %s", [acme.name])
        with postgres.transaction():
            # As a change on another replica does.
            postgres.execute("SELECT pg_advisory_xact_lock(%s)", [int.from_bytes(tenant.bytes[8:], signed=True)])
            waiting = threads.submit(acme.boss.send, "PATCH", "users/boss", {"kind": "admin"})
            wait_until(lambda: observer.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchall())
            demote = """UPDATE qodstate_user SET settings = settings || '{"kind": "user"}' WHERE tenant_id = %s"""
            postgres.execute(demote, [tenant])
        assert "no longer an admin" in waiting.result().text
    assert acme.root.get("users/boss")["kind"] == "user"


def test_an_export_from_before_brings_no_leaver_back(acme):
    export = acme.root.get("/api/manifest", tenant=acme.name)
    acme.root.patch("users/alice", {"enabled": False})
    assert acme.root.post("/api/manifest", data=export.encode())["changes"] == []
    acme.alice.get("/api/me", status=401)


def test_a_leaver_does_not_return_under_another_name_at_the_provider(tenants):
    acme = tenants(**PROVIDER)

    def named(name):
        return acme.rest(token=signed(sub="u-1", preferred_username=name, iat=time.time()))

    named("carol").get("/api/me")
    spare, unused = acme.rest(token=named("spare").post("/api/me/tokens", {"name": "t"})["token"]), named("unused")
    acme.boss.patch("users/carol", {"enabled": False})
    for client in (named("Carol"), named("spare"), spare):
        client.get("/api/me", status=401)
    acme.boss.patch("users/carol", {"enabled": True})
    for client in (spare, unused):
        client.get("/api/me", status=401)
    named("spare").get("/api/me")


def test_a_users_own_change_of_password_does_not_undo_a_reset_that_it_waited_behind(acme):
    alice = acme.rest(token=acme.alice.post("/api/me/tokens", {"name": "t"})["token"])
    change = {"currentPassword": "alice-password", "newPassword": "her own password"}
    with store(acme.server) as postgres, store(acme.server) as observer, ThreadPoolExecutor(1) as threads:
        [(tenant,)] = postgres.execute("SELECT id FROM qodstate_tenant WHERE name = %s", [acme.name])
        with postgres.transaction():
            postgres.execute("SELECT pg_advisory_xact_lock(%s)", [int.from_bytes(tenant.bytes[8:], signed=True)])
            waiting = threads.submit(alice.send, "PUT", "/api/me/password", change)
            wait_until(lambda: observer.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchall())
            postgres.execute("UPDATE qodstate_user SET password_id = gen_random_uuid() WHERE tenant_id = %s", [tenant])
        assert waiting.result().status_code == 401
    acme.rest("alice", "her own password").get("/api/me", status=401)


@pytest.mark.parametrize("how", ["deleted", "disabled", "moved"])
def test_a_source_that_goes_is_revoked_on_the_node_that_still_has_it(tenants, tmp_path, how):
    for name in ("old", "new"):
        with contextlib.closing(sqlite3.connect(tmp_path / name)) as file:
            file.executescript("CREATE TABLE t (n INT); INSERT INTO t VALUES (1)")
    source = {"alias": "lite", "sqlite": {"path": str(tmp_path / "old")}, "writable": True}
    acme = tenants(nodes=1, database={"federatedSources": [source]})
    acme.boss.post("roles/analyst/grants", on("t", "lite", verb="RW"))
    acme.sql("CREATE TABLE mine AS SELECT 1 AS n")
    acme.boss.post("roles/analyst/grants", on("mine", verb="RW"))
    acme.boss.post("roles/analyst/row-policies", on("mine", predicateSql="n IN (FROM lite.t)"))
    with contextlib.ExitStack() as stack:
        alice, by_policy = (
            stack.enter_context(contextlib.closing(Raw(acme.server, tenant=acme.name, pool="bi"))) for _ in range(2)
        )
        by_policy.handshake("alice", "alice-password").info("BEGIN; DELETE FROM mine")
        ticket = alice.handshake("alice", "alice-password").info("BEGIN; DELETE FROM lite.t; FROM lite.t")
        if how == "deleted":
            acme.root.delete("sources/lite")
        else:
            moved = {"sqlite": {"path": str(tmp_path / "new")}}
            acme.root.patch("sources/lite", moved if how == "moved" else {"disabled": True})

        def is_refused():
            try:
                alice.info("DESCRIBE lite.t")
            except flight.FlightUnauthorizedError:
                return True

        wait_until(is_refused, timeout=10)
        with pytest.raises(flight.FlightUnauthorizedError):
            alice.stream(ticket).read_all()
        for session in (alice, by_policy):
            with pytest.raises(flight.FlightUnauthorizedError):
                session.info("COMMIT")
    with contextlib.closing(sqlite3.connect(tmp_path / "old")) as file:
        assert file.execute("SELECT n FROM t").fetchall() == [(1,)]
    readers = acme.boss.items("databases/sales/readers", catalog="lite", schema="main", table="t")
    assert bool(readers) == (how == "moved")


def test_quack_reads_no_further_once_the_token_has_expired(live):
    token = live.boss.post("users/alice/tokens", {"name": "brief", "expiresInSeconds": 8})["token"]
    with in_process("httpfs", "quack") as client:
        client.execute("SET threads = 1")
        client.execute(live.server.attach(tenant=live.name, pool="bi", token=token))
        unread = client.execute("FROM r.query('FROM range(30000000)')")
        assert unread.fetchone() == (0,)
        wait_until(lambda: live.rest(token=token).send("GET", "/api/me").status_code == 401)
        with pytest.raises(Exception, match="expired"):
            unread.fetchall()
