"""A revoke reaches what a session has from before it: unread results, and writes that have not been committed."""

import contextlib
from pathlib import Path

import psutil
import pyarrow as pa
import pytest
from pyarrow import flight

from access.lake import on as on_lake
from access.tenant import FILTER, GRANT, MASK, on
from access.test_revocation import PUSH, REVOCATIONS
from flight.messages import pb
from flight.raw import Raw, descriptor
from harness import wait_until
from harness.reference import in_process
from node.tenants import PASSWORD, catalog, processes
from quack import raw as quack

LARGE = "SELECT a.phone, a.id, b.range FROM account a, range(1000) b"
WRITE = "INSERT INTO account VALUES (-1, 'alice', '')"
CHANGES = {
    **REVOCATIONS,
    "filter": {"role": {"rowPolicies": [{**FILTER, "predicateSql": "id < 3"}]}},
    "mask": {"role": {"columnPolicies": [{**MASK, "transformSql": "'?'"}]}},
}
UNRELATED = {"role": {"permissions": [GRANT, on("other", verb="RO")]}}
REFUSED = (flight.FlightUnauthorizedError, flight.FlightUnauthenticatedError)
TOKEN = {"tenant": "access", "pool": "main", "user": "alice", "password": "a password"}


def session(tenant):
    return Raw(tenant.server, tenant="access", pool="main").handshake("alice", "a password")


def sees(tenant):
    try:
        return session(tenant).rows("SELECT count(*), min(phone), (SELECT count(*) FROM duckdb_tables()) FROM account")
    except REFUSED:
        return None


def change(tenant, rules):
    """Returns once a new statement is under the new rules."""
    before = sees(tenant)
    tenant.set_rules(**rules)
    wait_until(lambda: sees(tenant) != before, timeout=PUSH)


def take_written(tenant):
    written = tenant.as_superuser("SELECT id FROM account WHERE id < 0")
    tenant.as_superuser("DELETE FROM account WHERE id < 0")
    return written


class Held:
    """One of each thing that a session can hold."""

    def __init__(self, tenant):
        self.client, self.pinned, self.managed = (session(tenant) for _ in range(3))
        small = "SELECT phone FROM account WHERE id < 10"
        # The second comes from the result cache.
        self.tickets = [self.client.info(sql) for sql in (small, small, LARGE, f"SELECT 1; BEGIN; {small}; COMMIT")]
        self.prepared = self.client.prepare(small)

        # A pinned session's next statement moves its unread result to a file.
        self.pinned.info(f"CREATE TEMP TABLE mine AS {small}; BEGIN; {WRITE}")
        self.spooled = self.pinned.stream(self.pinned.info(LARGE))
        self.spooled.read_chunk()
        self.pinned.info("SELECT 1")

        self.transaction = self.managed.begin()
        batch = self.managed.prepare("INSERT INTO account VALUES (?, 'alice', '')")
        batch.update(pa.record_batch({"0": [-2, -3]}))


@pytest.mark.parametrize("what", CHANGES)
def test_nothing_from_before_a_revoke_is_read_or_committed(tenant, what):
    held = Held(tenant)
    change(tenant, CHANGES[what])
    for ticket in held.tickets:
        with pytest.raises(REFUSED):
            held.client.stream(ticket).read_all()
    with pytest.raises(REFUSED):
        held.spooled.read_all()
    with pytest.raises(REFUSED):
        held.pinned.info("COMMIT")
    with pytest.raises(REFUSED):
        held.managed.end(held.transaction, commit=True)
    if what in REVOCATIONS:
        with pytest.raises(OSError, match=r"access denied|log in again"):
            held.client.client.get_schema(descriptor(held.prepared.query), held.client.options)
    if what == "grant":
        assert held.pinned.rows("SELECT count(*) FROM mine") == [(5,)]
        # It was rolled back, and does not wait for the grant to return.
        change(tenant, {})
        with pytest.raises(pa.ArrowInvalid, match="no transaction is active"):
            held.pinned.info("COMMIT")
    assert take_written(tenant) == []


def test_a_change_that_does_not_concern_them_fails_none(tenant):
    held = Held(tenant)
    change(tenant, UNRELATED)
    assert [held.client.stream(ticket).read_all().num_rows for ticket in held.tickets] == [5, 5, 2_500_000, 5]
    assert held.spooled.read_all().num_rows > 2_000_000
    held.pinned.info("COMMIT")
    held.managed.end(held.transaction, commit=True)
    assert sorted(take_written(tenant)) == [(-3,), (-2,), (-1,)]


def test_a_listing_from_before_a_revoke_is_not_read(tenant):
    client = session(tenant)
    kept, withheld = (client.info("SELECT table_name FROM information_schema.tables") for _ in range(2))
    explained = client.info("FROM qod_explain_access('FROM account')")
    change(tenant, UNRELATED)
    assert client.stream(kept).read_all().to_pydict() == {"table_name": ["account"]}
    change(tenant, CHANGES["grant"])
    for ticket in (withheld, explained):
        with pytest.raises(REFUSED):
            client.stream(ticket).read_all()


def test_the_columns_of_a_pivot_from_before_a_revoke_are_not_read_or_committed(tenant):
    own = on("pivoted", verb="ALL")
    tenant.set_rules(role={"permissions": [GRANT, own]})
    reader, writer = session(tenant), session(tenant)
    pivot = "PIVOT (SELECT 'x' AS a) ON a IN (SELECT phone FROM account) USING count(*)"
    ticket = reader.info(pivot)
    writer.info(f"BEGIN; CREATE TABLE pivoted AS {pivot}")
    change(tenant, {"role": {"permissions": [own]}})
    with pytest.raises(REFUSED):
        reader.stream(ticket).read_all()
    with pytest.raises(REFUSED):
        writer.info("COMMIT")


def test_a_pivot_leaves_no_values_on_its_connection(tenant):
    client, pivot = session(tenant), "PIVOT account ON phone USING count(*)"
    left = "SELECT labels FROM duckdb_types() WHERE type_name LIKE '%pivot%'"
    assert client.rows(f"{pivot}; {left}") != []
    assert client.rows(left) == []
    for sql in ("BEGIN", pivot, "COMMIT"):
        client.table(sql)
    client.prepare(pivot)
    assert client.rows(left) == []


def test_a_result_whose_node_has_gone_is_judged_by_the_users_whole_verdict(tenant):
    client = session(tenant)
    kept, withheld = (client.info("SELECT phone FROM account WHERE id < 10") for _ in range(2))
    [node] = tenant.server.api("GET", "/api/nodes", params={"tenant": "access"}).json()["items"]
    [process] = [process for process in tenant.server.nodes() if process.pid == node["pid"]]
    process.kill()
    psutil.wait_procs([process], timeout=PUSH)
    tenant.server.apply({"roles": [{"tenant": "access", "name": "nobodys"}]})
    assert client.stream(kept).read_all().num_rows == 5
    change(tenant, CHANGES["mask"])
    with pytest.raises(REFUSED):
        client.stream(withheld).read_all()


def test_a_write_that_waits_for_its_turn_to_commit_is_refused(tenant, threads):
    waiting = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
    with catalog(tenant.server, "access", "bank") as blocker, catalog(tenant.server, "access", "bank") as postgres:
        with blocker.transaction():
            blocker.execute("LOCK ducklake_snapshot IN EXCLUSIVE MODE")
            first = threads.submit(tenant.as_superuser, "CREATE OR REPLACE VIEW holds_the_turn AS SELECT 1")
            wait_until(lambda: postgres.execute(waiting).fetchall(), "the first commit")
            files = set((tenant.server.data / "lake/access").rglob("*.parquet"))
            second = threads.submit(session(tenant).put, pb.CommandStatementUpdate(query=WRITE))
            wait_until(lambda: set((tenant.server.data / "lake/access").rglob("*.parquet")) - files, "its file")
            change(tenant, CHANGES["grant"])
        first.result(60)
        assert isinstance(second.exception(60), REFUSED)
    assert take_written(tenant) == []


def test_quack_reads_no_further_and_commits_nothing(tenant):
    writer, repeater = (quack.Raw(tenant.server, **TOKEN) for _ in range(2))
    assert writer.post(writer.prepare(f"BEGIN; {WRITE}"))[2] == quack.PREPARED
    # The reply to a write is kept, in case its client asks again.
    repeated = repeater.prepare("DELETE FROM account WHERE id = -9; SELECT phone FROM account LIMIT 1")
    assert b"***" in repeater.post(repeated)
    with in_process("httpfs", "quack") as client:
        client.execute(tenant.server.attach(**TOKEN))
        # It is a write's result, so all of it is in the sidecar.
        unread = client.execute(f"FROM r.query('DELETE FROM account WHERE id = -9; {LARGE}')")
        assert unread.fetchone()[0] == "***"
        change(tenant, CHANGES["mask"])
        with pytest.raises(Exception, match="access denied"):
            unread.fetchall()
    assert b"access denied" in repeater.post(repeated)
    assert b"access denied" in writer.post(writer.prepare("COMMIT", query=8))
    assert take_written(tenant) == []


def narrow(lake, *tables):
    """Returns once alice has lost her wildcard."""
    lake.sql("etl", "CREATE TABLE unlisted (id INT)")
    grants = [on_lake(table, verb="ALL") for table in tables]
    lake.server.api("PATCH", f"/api/tenants/{lake.name}/roles/alice", json={"permissions": grants}).raise_for_status()
    wait_until(lambda: "access denied" in lake.outcome("alice", "FROM unlisted"), timeout=PUSH)


def test_a_revoke_follows_a_table_to_its_new_name(lake):
    lake.sql("etl", *(f"CREATE TABLE {it} AS SELECT 1 AS id, 'HIDDEN' AS ssn" for it in ("t", "kept")))
    with contextlib.closing(Raw(lake.server, tenant=lake.name, pool="bi")) as client:
        client.handshake("alice", PASSWORD)
        withheld, kept = client.info("FROM t"), client.info("SELECT id FROM kept")
        client.rows("BEGIN; SELECT count(*) FROM t")
        lake.sql("etl", "ALTER TABLE t RENAME TO raw", "CREATE TABLE t AS SELECT id FROM raw")
        lake.sql("etl", "ALTER TABLE kept RENAME TO moved")
        narrow(lake, "t", "kept", "moved")
        with pytest.raises(REFUSED, match="access was changed"):
            client.stream(withheld).read_all()
        assert client.stream(kept).read_all().num_rows == 1
        assert client.rows("SELECT id FROM kept") == [(1,)]
        with pytest.raises(REFUSED, match="since this transaction began"):
            client.rows("SELECT ssn FROM t")


def test_a_node_that_cannot_be_told_of_a_revoke_is_replaced(lake):
    lake.sql("etl", "CREATE TABLE t (id INT)")
    lake.sql("alice", "BEGIN", "INSERT INTO t VALUES (1)")
    [node] = processes(lake.server, lake.name)
    Path(node.cwd(), "link.sock").unlink()
    lake.server.api("PATCH", f"/api/tenants/{lake.name}/roles/alice", json={"permissions": []}).raise_for_status()
    wait_until(lambda: not node.is_running(), timeout=PUSH)
    assert isinstance(lake.outcome("alice", "COMMIT"), str)
    wait_until(lambda: lake.outcome("etl", "FROM t") == [], "the new node")


def test_a_preview_from_before_a_demotion_is_not_read(lake):
    def api(method, path, **body):
        reply = lake.server.api(method, f"/api/tenants/{lake.name}/{path}", json=body)
        reply.raise_for_status()
        return reply.json()

    lake.sql("etl", "CREATE TABLE t AS SELECT 1 AS id")
    api("PATCH", "users/etl", kind="admin")
    trial = api("POST", "databases/sales/trials", username="alice", sql="FROM t", preview=on_lake("t", columns=["id"]))
    ticket = lake.client("etl").info(trial["previewSql"])
    api("PATCH", "users/etl", kind="user")
    wait_until(lambda: "is for admins" in lake.outcome("etl", trial["previewSql"]), timeout=PUSH)
    with pytest.raises(REFUSED, match="access was changed"):
        lake.client("etl").stream(ticket).read_all()


@pytest.mark.parametrize("groups", ["(SELECT w.groups FROM qod_whoami() w)", "my_groups()"])
def test_a_lost_group_reaches_a_policy_that_asks_who_its_user_is(lake, groups):
    lake.sql(
        "etl",
        "CREATE TABLE t AS SELECT 'eu' AS region",
        "CREATE MACRO my_groups() AS (SELECT w.groups FROM qod_whoami() w)",
    )
    lake.set_policies(rowPolicies=[on_lake("t", predicateSql=f"list_contains({groups}, region)")])
    lake.server.api("POST", f"/api/tenants/{lake.name}/groups", json={"name": "eu"}).raise_for_status()
    membership = f"/api/tenants/{lake.name}/users/alice/groups/eu"
    lake.server.api("PUT", membership).raise_for_status()
    wait_until(lambda: lake.outcome("alice", "FROM t") == ["('eu',)"], timeout=PUSH)
    with contextlib.closing(Raw(lake.server, tenant=lake.name, pool="bi")) as client:
        ticket = client.handshake("alice", PASSWORD).info("FROM t")
        client.rows("BEGIN; DELETE FROM t")
        lake.server.api("DELETE", membership).raise_for_status()
        wait_until(lambda: lake.outcome("alice", "FROM t") == [], timeout=PUSH)
        with pytest.raises(REFUSED, match="access was changed"):
            client.stream(ticket).read_all()
        with pytest.raises(REFUSED, match="access was changed"):
            client.rows("COMMIT")
