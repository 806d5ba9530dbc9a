"""Several hosts behind one endpoint. The tests share one fleet, and the last of them moves its nodes."""

import contextlib
import itertools
import signal
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import adbc_driver_manager as adbc
import pytest
import requests
from pyarrow import flight

from fleet.hosts import CERTIFICATE_SECONDS, VERDICT_SECONDS, Sidecar
from flight.messages import pb
from flight.raw import basic, descriptor
from flight.tenant import ENDLESS
from harness import ADMIN_PASSWORD, qod_command, stock_duckdb, wait_until, wait_until_busy
from manager.rest import Rest, Tenant, on

pytestmark = pytest.mark.slow


def rows(connection, sql):
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return cursor.fetchall()


@contextlib.contextmanager
def load(fleet, sidecars, table):
    """Writes and reads through each sidecar. Yields a function that waits until each has made headway."""
    fleet.sql(sidecars[0], f"CREATE TABLE {table} (id BIGINT)")
    stop, ids, rounds = threading.Event(), itertools.count(), dict.fromkeys(sidecars, 0)

    def work(sidecar):
        with sidecar.connect(fleet.tenant, "bi") as connection:
            while not stop.is_set():
                value = next(ids)
                rows(connection, f"INSERT INTO {table} VALUES ({value})")
                assert rows(connection, f"SELECT count(*) FROM {table} WHERE id = {value}") == [(1,)]
                rounds[sidecar] += 1

    def headway():
        before = dict(rounds)
        wait_until(lambda: any(w.done() for w in workers) or all(rounds[s] > before[s] + 1 for s in sidecars))

    with ThreadPoolExecutor(len(sidecars)) as threads:
        workers = [threads.submit(work, sidecar) for sidecar in sidecars]
        try:
            headway()
            yield headway
        finally:
            stop.set()
    for worker in workers:
        worker.result()
    assert fleet.sql(sidecars[0], f"SELECT count(*) FROM {table}") == [(sum(rounds.values()),)]


def test_a_host_joins_qod_serve_and_takes_the_node_that_it_asks_for(seed, tmp_path):
    acme = Tenant(seed, nodes=1)
    acme.sql("CREATE TABLE customer AS FROM range(3)")
    [node] = Rest(seed).items("/api/nodes")
    with Sidecar(
        tmp_path / "pod", [seed.fleet_port], "--token-file", seed.data / "join.token", "--node", node["id"]
    ) as pod:
        wait_until(lambda: pod.nodes() and not seed.nodes(), "the node to move")
        assert acme.alice_sql("SELECT count(*) FROM customer") == [(3,)]
    assert acme.alice_sql("SELECT count(*) FROM customer") == [(3,)]
    assert len(seed.nodes()) == 1


def test_a_join_that_cannot_work_says_why(fleet, seed, tmp_path):
    token, manager = fleet.token_file.read_text(), fleet.managers[0]
    for port, given, why in [
        (manager.fleet_port, token + "x", "refuses this join token"),
        (seed.fleet_port, token, "is not the manager that made this join token"),
        (manager.verdict_port, token, "does not speak TLS"),
        (manager.fleet_port, "hunter2", "not a join token"),
    ]:
        words = Sidecar(tmp_path / "stranger", [port]).command[1:]
        said = qod_command(*words, env={"QOD_JOIN_TOKEN": given}, check=False).stderr
        assert why in said
        assert given not in said


@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
def test_without_a_certificate_the_fleet_token_opens_nothing(fleet):
    manager = fleet.managers[0]
    call = {"json": {"host": "a", "revision": "0"}, "timeout": 60, "verify": False}
    call["headers"] = {"authorization": f"Bearer {manager.env['QOD_FLEET_TOKEN']}"}
    assert requests.post(f"http://127.0.0.1:{manager.verdict_port}/control/watch", **call).ok
    assert requests.post(f"https://127.0.0.1:{manager.fleet_port}/control/watch", **call).status_code == 404

    client = ssl.create_default_context()
    client.check_hostname, client.verify_mode = False, ssl.CERT_NONE
    with (
        client.wrap_socket(socket.create_connection(("127.0.0.1", fleet.a.peer_port), 60)) as peer,
        pytest.raises(ssl.SSLError, match="CERTIFICATE_REQUIRED"),
    ):
        peer.recv(1)


def test_a_gateway_streams_from_other_hosts_and_their_nodes_hear_of_a_revocation(fleet):
    assert fleet.gateway.nodes() == []
    grants = Rest(fleet.managers[1], base=f"/api/tenants/{fleet.tenant}/roles/analyst")
    with fleet.gateway.connect(fleet.tenant, "bi", "alice", "alice-password") as alice:
        with alice.cursor() as cursor:
            cursor.execute("FROM range(2000000)")
            assert cursor.fetch_arrow_table().num_rows == 2_000_000
        assert rows(alice, "SELECT count(*) FROM customer") == [(3,)]
        grants.patch("", {"permissions": [on("other", verb="RO")]})

        def is_refused():
            try:
                rows(alice, "SELECT count(*) FROM customer")
            except adbc.Error as error:
                return "access denied" in str(error)

        wait_until(is_refused, "the revocation", timeout=20)


def test_a_gateway_hears_why_another_hosts_node_stopped_and_does_not_retry_the_cause(fleet):
    with ThreadPoolExecutor(1) as thread:
        sent = thread.submit(fleet.sql, fleet.gateway, ENDLESS)
        wait_until_busy(*fleet.a.nodes(), *fleet.b.nodes()).send_signal(signal.SIGSEGV)
        with pytest.raises(adbc.Error, match=r"crashed during this statement.*not retried"):
            sent.result(timeout=60)
    wait_until(lambda: fleet.placement() == ["a", "b"], "the node's return")


def test_each_call_of_a_flight_session_may_reach_another_sidecar(fleet):
    clients = [flight.connect(sidecar.flight_uri) for sidecar in fleet.sidecars]
    login = [(b"tenant", fleet.tenant.encode()), (b"pool", b"bi"), (b"superuser", b"true")]
    bearer = clients[0].authenticate_basic_token("admin", ADMIN_PASSWORD, flight.FlightCallOptions(headers=login))
    password = (b"authorization", basic("admin", ADMIN_PASSWORD).encode())
    cookie = (b"cookie", b"qod_session=" + bearer[1].removeprefix(b"Bearer qod-session-"))
    turns = itertools.cycle(clients)

    def run(sql, headers=(bearer,)):
        options = flight.FlightCallOptions(headers=list(headers))
        query = descriptor(pb.CommandStatementQuery(query=sql))
        info = next(turns).get_flight_info(query, options)
        return next(turns).do_get(info.endpoints[0].ticket, options).read_all().to_pylist()

    run("CREATE TEMP TABLE mine AS SELECT 7 AS n")
    for _ in clients:
        assert run("FROM mine") == [{"n": 7}]
        assert run("FROM mine", [*login, password, cookie]) == [{"n": 7}]
    for _ in clients:
        with pytest.raises(Exception, match="no_such_column"):
            run("SELECT no_such_column FROM mine")


def test_duckdb_works_through_a_load_balancer_with_no_stickiness(fleet):
    port = fleet.network.balancer(*[("127.0.0.1", sidecar.quack_port) for sidecar in fleet.sidecars])
    fleet.sql(fleet.a, "CREATE TABLE balanced (n BIGINT)")
    attach = fleet.a.attach(tenant=fleet.tenant, pool="bi", user="admin", password=ADMIN_PASSWORD, superuser="true")
    script = f"""
        LOAD quack; LOAD httpfs; {attach.replace(f":{fleet.a.quack_port}'", f":{port}'")};
        SELECT count(*), sum(range) FROM r.query('FROM range(1000000)');
        INSERT INTO r.balanced FROM range(5000);
        SELECT count(*), count(DISTINCT n) FROM r.balanced"""
    assert stock_duckdb(script).stdout.split() == ["1000000,499999500000", "5000,5000"]


def test_killing_either_manager_under_load_fails_no_statement(fleet):
    with load(fleet, fleet.sidecars, "under_failover") as headway:
        for _ in fleet.managers:
            [elected] = wait_until(lambda: [manager for manager in fleet.managers if manager.is_elected()])
            [other] = set(fleet.managers) - {elected}
            elected.kill()
            wait_until(other.is_elected, "the other replica to take over")
            # A change voids every verdict and handle, so all hosts have to reach the replica that is left.
            Rest(other).post(f"/api/tenants/{fleet.tenant}/roles/analyst/grants", on(f"t{time.time_ns()}", verb="RO"))
            headway()
            elected.start()


def test_restarting_every_manager_drops_no_session(fleet):
    pids = [node.pid for sidecar in fleet.sidecars for node in sidecar.nodes()]
    with fleet.gateway.connect(fleet.tenant, "bi") as connection:
        rows(connection, "CREATE TEMP TABLE mine AS SELECT 7")
        for manager in fleet.managers:
            manager.kill()
        assert rows(connection, "FROM mine") == [(7,)]
        for manager in fleet.managers:
            manager.start()
        wait_until(lambda: fleet.placement() == ["a", "b"])
        assert rows(connection, "FROM mine") == [(7,)]
    assert [node.pid for sidecar in fleet.sidecars for node in sidecar.nodes()] == pids


def test_a_write_with_no_manager_up_has_its_record_though_its_sidecar_is_killed(fleet):
    write = "CREATE TABLE unreported AS FROM range(3)"
    with fleet.gateway.connect(fleet.tenant, "bi") as connection:
        # That keeps the session on a node that has its verdict.
        rows(connection, "CREATE TEMP TABLE mine AS SELECT 7")
        for manager in fleet.managers:
            manager.kill()
        rows(connection, write)
    fleet.gateway.kill()
    for server in [*fleet.managers, fleet.gateway]:
        server.start()
    [entry] = wait_until(lambda: Rest(fleet.managers[0]).items("/api/history", search=write))
    assert (entry["outcome"], entry["rows"], entry["objects"]) == ("ok", 3, ["sales.main.unreported"])
    wait_until(lambda: fleet.placement() == ["a", "b"])
    wait_until(lambda: fleet.sql(fleet.gateway, "FROM unreported"), ignoring=adbc.Error)


def test_a_host_that_is_cut_off_gets_no_work_then_refuses_statements_and_rejoins(fleet):
    count = "SELECT count(*) FROM customer"

    def ask_until(verdicts_expire):
        while time.monotonic() < verdicts_expire:
            assert rows(stranded, count) == [(3,)]
            time.sleep(1)
        rows(stranded, count)

    with fleet.b.connect(fleet.tenant, "bi") as stranded, fleet.gateway.connect(fleet.tenant, "bi") as outside:
        # Statements at once go to both nodes, so that each has a verdict.
        with load(fleet, fleet.sidecars, "before_the_cut"):
            assert rows(stranded, count) == [(3,)]
        with fleet.network.without(fleet.b):
            cut_at = time.monotonic()
            assert rows(outside, count) == [(3,)]
            wait_until(lambda: fleet.placement() == ["a", "a"], "its node to move")
            with load(fleet, [fleet.a, fleet.gateway], "during_the_cut"):
                pass
            with pytest.raises(adbc.OperationalError, match="manager"):
                ask_until(cut_at + VERDICT_SECONDS)
            wait_until(lambda: time.monotonic() > cut_at + CERTIFICATE_SECONDS, "its certificate to expire")
        # The first certificates of the others have expired too.
        wait_until(lambda: not fleet.b.nodes(), "it to give up the node that has moved")
        assert wait_until(lambda: rows(stranded, count), ignoring=adbc.OperationalError) == [(3,)]
        fleet.a.stop()
        assert rows(outside, count) == [(3,)]
        wait_until(lambda: fleet.placement() == ["b", "b"], "it to take the nodes of a host that stops")
