"""A process that freezes closes no socket and lets go of no lock. Nothing may wait for it for good."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import adbc_driver_manager as adbc
import pytest

from chaos.cluster import Managers
from chaos.faults import itself, paused, paused_postgres
from fleet.hosts import Manager
from flight.tenant import Site, run
from harness import timeouts, wait_until
from manager.rest import Tenant, on, store

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture(scope="module")
def keeper(stack, tmp_path_factory):
    return stack.enter_context(Manager(tmp_path_factory.mktemp("keeper"), {}))


@pytest.fixture(scope="module")
def managers(keeper, stack, tmp_path_factory):
    return Managers(keeper, "freezes", tmp_path_factory.mktemp("fleet"), stack)


@pytest.fixture(scope="module")
def acme(managers):
    """Its pools `bi` and `etl` have a node each, on the host of that name."""
    acme = Tenant(managers[0], nodes=1)
    acme.root.post("pools", {"name": "etl", "tenantDb": "sales"})
    env = timeouts(frozen_node=6)
    acme.hosts = {node["pool"]: managers.join(node["pool"], "--node", node["id"], env=env) for node in managers.nodes()}
    acme.sql = lambda pool, sql, **login: acme.hosts[pool].sql(acme.name, pool, sql, **login)
    acme.sql("bi", "CREATE TABLE customer AS FROM range(3)")
    return acme


@pytest.fixture
def threads():
    with ThreadPoolExecutor(2) as threads:
        yield threads


@contextlib.contextmanager
def frozen_holding(keeper, database, lock, start, *processes):
    """Calls `start`, which comes to need `lock`, and freezes the processes at the moment when they get it."""

    def is_waiting():
        # Upkeep, or another replica, may come to wait first.
        ports = [it.laddr.port for process in processes for it in process.net_connections("tcp")]
        blocked = "SELECT FROM pg_stat_activity WHERE %s = ANY(pg_blocking_pids(pid)) AND client_port = ANY(%s::int[])"
        return postgres.execute(blocked, [holder.info.backend_pid, ports]).fetchall()

    with store(keeper, dbname=database) as holder, store(keeper) as postgres, contextlib.ExitStack() as thaw:
        with holder.transaction():
            holder.execute(lock)
            started = start()
            wait_until(is_waiting, "it to wait")
            thaw.enter_context(paused(*processes))
        yield started


def test_a_frozen_manager_loses_the_election_and_its_locks(keeper, managers, acme, threads):
    [elected] = wait_until(lambda: [manager for manager in managers if manager.is_elected()])
    [other] = [manager for manager in managers if manager is not elected]
    alice = {"user": "alice", "password": "alice-password"}

    def grant(manager, table):
        return manager.api("POST", f"{acme.path}/roles/analyst/grants", json=on(table, verb="RO"), timeout=50)

    acme.sql("bi", "CREATE TABLE late AS SELECT 1")
    revision = "SELECT FROM qodstate_install FOR UPDATE"
    with frozen_holding(keeper, "freezes", revision, lambda: threads.submit(grant, elected, "a"), itself(elected)):
        assert grant(other, "late").ok
        wait_until(other.is_elected, "the other replica to take over")
        assert wait_until(lambda: acme.sql("bi", "FROM late", **alice), ignoring=adbc.Error) == [(1,)]
    wait_until(lambda: not elected.is_elected(), "the first to stand down")


def test_a_host_that_freezes_in_a_commit_keeps_no_other_from_writing(keeper, acme, threads):
    acme.sql("bi", "CREATE TABLE log (n INT)")
    host, lock = acme.hosts["etl"], "LOCK ducklake_snapshot IN SHARE MODE"

    def write():
        return threads.submit(acme.sql, "etl", "INSERT INTO log VALUES (1)")

    with frozen_holding(keeper, f"{acme.name}_sales", lock, write, itself(host), *host.nodes()) as stalled:
        threads.submit(acme.sql, "bi", "INSERT INTO log VALUES (2)").result(120)
    assert "may or may not" in str(stalled.exception(120))
    assert acme.sql("bi", "FROM log") == [(2,)]


def test_a_frozen_node_is_replaced_and_its_read_tried_again(managers, acme, threads):
    with paused(*acme.hosts["bi"].nodes()):
        assert threads.submit(acme.sql, "bi", "SELECT count(*) FROM customer").result(120) == [(3,)]
    wait_until(lambda: any("did not answer" in (node["reason"] or "") for node in managers.nodes()), "the reason")


def test_statements_end_while_postgres_is_frozen_and_work_again_afterwards(serve, threads):
    server = serve(env=timeouts(verdict_lifetime=10))
    site = Site(server, "acme", main={})
    with site.owner, site.closing:
        table, writer = site.table("AS SELECT 1"), site.adbc()
        with paused_postgres(server):
            calls = [threads.submit(site.count, table), threads.submit(run, writer, f"INSERT INTO {table} VALUES (2)")]
            read, write = (str(call.exception(240)) for call in calls)
        rows = wait_until(lambda: site.count(table), "an answer", ignoring=adbc.Error)
    assert "try again" in read
    assert ("try again" in write and rows == 1) or "outcome unknown" in write
