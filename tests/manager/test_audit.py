"""The audit log, usage, running statements and metrics."""

import itertools
import re
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from adbc_driver_manager import Error
from pyarrow import flight

from flight.raw import Raw
from harness import wait_until
from manager.rest import Control, Rest, Tenant, on, store


def finished(tenant, sql="SELECT 1", *, at=None, failure=None, micros=1000):
    at = (at or datetime.now(UTC)).isoformat()
    who = {"tenant": tenant, "pool": "bi", "user": "alice", "superuser": False, "wire": "flight", "node": None}
    statement = {"id": str(uuid.uuid4()), "started_at": at, "sql": sql, **who}
    return {"statement": statement, "micros": micros, "rows": 2, "objects": [], "failure": failure}


def batch(*statements, dropped=0):
    return {"id": str(uuid.uuid4()), "statements": statements, "dropped": dropped}


def test_statements_of_both_wires_are_recorded(live):
    live.alice_sql("SELECT id AS by_flight FROM customer")
    live.quack("SELECT id AS by_quack FROM customer", user="alice", password="alice-password")
    with pytest.raises(Error, match="access denied"):
        live.alice_sql("SELECT salary AS by_stealth FROM payroll")

    for wire in ("flight", "quack"):
        [entry] = wait_until(lambda wire=wire: live.boss.items("/api/history", search=f"BY_{wire}", wire=wire))
        assert (entry["username"], entry["outcome"], entry["rows"], entry["pool"]) == ("alice", "ok", 2, "bi")
        assert (entry["objects"], entry["node"]) == (["sales.main.customer"], f"{live.name}.bi.dual.1")
        assert entry["micros"] > 0
    [denied] = wait_until(lambda: live.boss.items("/api/history", outcome="denied", search="by_stealth"))
    assert live.boss.items("/api/history", id=denied["id"]) == [denied]

    metrics = Rest(live.server, None).get("/metrics")
    for name in ("qod_statements_total", "qod_logins_total", "qod_verdicts_total", "qod_api_requests_total"):
        assert f"\n{name}" in metrics
    assert "tenant=" not in metrics + live.boss.get("/metrics")
    assert f'tenant="{live.name}"' in live.root.get("/metrics")
    Rest(live.server, token="qod_expired").refusal(401, "GET", "/metrics")


def test_a_secret_in_a_statement_stays_out_of_the_history_and_the_log(live):
    for statement in (
        "CREATE SECRET s (TYPE s3, SECRET 'hunter2' oops)",
        "FROM postgres_scan('password=hunter2' oops)",
    ):
        with pytest.raises(Error, match="syntax error"):
            live.sql(statement)
    wait_until(lambda: live.boss.items("/api/history", search="postgres_scan"))
    assert "hunter2" not in str(live.boss.items("/api/history", limit=1000)) + live.server.log()


def test_logins_refusals_and_changes_are_recorded(acme, control):
    control.login(acme.name, "alice", "alice-password")
    control.login(acme.name, "boss", "boss-password")
    acme.rest("alice", "wrong").get("/api/me", status=401)
    acme.alice.get("users", status=403)
    acme.boss.post("roles/analyst/grants", on("orders", verb="RO"))

    [refusal] = wait_until(lambda: acme.boss.items("/api/audit", kind="refusal"))
    assert (refusal["username"], refusal["client"]) == ("alice", "127.0.0.1")
    logins = [(each["username"], each["wire"], each["outcome"]) for each in acme.boss.items("/api/audit", kind="login")]
    assert logins == [("alice", "api", "denied"), ("boss", "flight", "denied"), ("alice", "flight", "ok")]
    change, creation = acme.boss.items("/api/audit", object="role:analyst")
    assert (change["username"], creation["username"], creation["superuser"]) == ("boss", "admin", True)
    assert change["detail"].startswith("update role analyst\n+ permissions:")

    acme.root.delete("", confirm=acme.name, deleteFiles="true")
    acme.root.apply(acme.manifest)
    assert acme.boss.items("/api/audit", kind="login") == []


def test_batches_are_stored_once_paged_and_summed(acme, control):
    hour = datetime.now(UTC).replace(minute=0, second=0, microsecond=0) - timedelta(hours=2)
    denied = {"kind": "denied", "message": "access denied"}
    early = [finished(acme.name, "a\0b", at=hour, micros=micros) for micros in (10, 20, 30)]
    sent = batch(*early, finished(acme.name, "é" * 20_000, at=hour + timedelta(hours=1), failure=denied), dropped=7)
    for _ in range(2):
        assert control.post("audit", sent).ok

    first = acme.boss.get("/api/history", limit=2)
    second = acme.boss.get("/api/history", limit=2, after=first["next"])
    ids = [entry["id"] for entry in first["items"] + second["items"]]
    assert sorted(ids) == sorted(each["statement"]["id"] for each in sent["statements"])
    assert (first["items"][0]["outcome"], len(first["items"][0]["detail"]), second["next"]) == ("denied", 16383, None)
    assert [entry["rows"] for entry in acme.root.items("/api/audit", kind="dropped", id=sent["id"])] == [7]

    usage = [(row["statements"], row["denied"], row["rows"], row["p50Micros"]) for row in acme.boss.get("/api/usage")]
    assert usage == [(3, 0, 6, 20), (1, 1, 2, 1000)]
    assert "buckets" in acme.boss.refusal(400, "GET", "/api/usage", bucketSeconds=1)


def test_the_log_survives_a_restart_and_keeps_its_retention(serve):
    server = serve("--audit-retention-days", 30)
    acme = Tenant(server)
    ages = [finished(acme.name, f"{days} days", at=datetime.now(UTC) - timedelta(days=days)) for days in (29, 31)]
    assert Control(server).post("audit", batch(*ages)).ok
    acme.rest("alice", "wrong").get("/api/me", status=401)
    server.stop()
    server.start()
    assert len(acme.boss.items("/api/audit", kind="login")) == 1
    wait_until(lambda: [entry["detail"] for entry in acme.boss.items("/api/history")] == ["29 days"])
    with store(server) as postgres:
        assert postgres.execute("SELECT count(*) FROM qodstate_user WHERE name = 'admin'").fetchone() == (1,)


def test_an_admin_sees_and_kills_a_running_statement_of_their_own_tenant(live, acme):
    endless = "SELECT sum(hash(range) % 2) AS endless FROM range(1000000000000)"
    # ADBC would prepare the query first, and that too is listed as a running statement.
    client = Raw(live.server, tenant=live.name, pool="bi").handshake("alice", "alice-password")
    with ThreadPoolExecutor(1) as threads:
        query = threads.submit(client.info, endless)
        [running] = wait_until(lambda: live.boss.items("/api/statements", search="endless"))
        try:
            assert (running["username"], running["sql"]) == ("alice", endless)
            assert acme.boss.items("/api/statements") == []
            acme.boss.delete(f"/api/statements/{running['id']}", status=404)
        finally:
            live.boss.delete(f"/api/statements/{running['id']}")
        assert isinstance(query.exception(60), flight.FlightCancelledError)
    [entry] = wait_until(lambda: live.boss.items("/api/history", id=running["id"]))
    assert entry["outcome"] == "cancelled"


def test_the_reports_of_one_statement_are_merged_in_any_order(acme, control):
    for order in itertools.permutations(["uncommitted", "unknown", "committed"]):
        write = finished(acme.name, "DELETE FROM customer")
        reports = [{**write, "effect": effect, "snapshot": 7 if effect == "committed" else None} for effect in order]
        assert control.post("audit", batch(*reports[:2])).ok
        assert control.post("audit", batch(reports[2])).ok
        [entry] = acme.boss.items("/api/history", id=write["statement"]["id"])
        assert (entry["outcome"], entry["snapshot"]) == ("ok", 7)


def test_the_record_of_a_large_change_is_whole(acme):
    tables = [f"table_{n}" for n in range(500)]
    acme.boss.patch("roles/analyst", {"permissions": [on(table, verb="RO") for table in tables]})
    [listed] = acme.boss.items("/api/audit", kind="change", search="table_499")
    [entry] = acme.boss.items("/api/audit", id=listed["id"])
    assert re.findall(r"table_\d+", entry["detail"]) == tables
