"""What clients see when nodes die, and when the server stops."""

import itertools
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import adbc_driver_manager as adbc
import psutil
import pyarrow as pa
import pytest
from pyarrow import flight

from flight.tenant import ENDLESS, MANY_ROWS, Site, run
from harness import wait_until

NODES = 3


@pytest.fixture(scope="module")
def shared_site(serve_module):
    """A server of this module's own, since it kills nodes."""
    return Site(serve_module(), "acme", main={"roleDistribution": {"dual": NODES}, "nodeLimits": {"threads": 1}})


def kill(nodes):
    for node in nodes:
        node.kill()
    psutil.wait_procs(nodes, timeout=60)


@pytest.fixture(autouse=True)
def all_nodes_ready(site):
    wait_until(lambda: len(site.ready_nodes()) == NODES, "every node to be ready")


def test_kill_under_a_mixed_load_fails_no_read_and_keeps_each_acknowledged_write_once(site):
    table, stop = site.table("(id BIGINT)"), threading.Event()
    ids, acknowledged, unknown, reads = itertools.count(), [], [], []

    def write(client):
        while not stop.is_set():
            value = next(ids)
            try:
                client.info(f"INSERT INTO {table} VALUES ({value})")
                acknowledged.append(value)
            except pa.ArrowException as error:
                unknown.append(str(error))

    def read(client):
        while not stop.is_set():
            at_least = len(acknowledged)
            [(count,)] = client.rows(f"SELECT count(*) FROM {table}")
            assert count >= at_least
            reads.append(count)

    def progress():
        goal = len(acknowledged) + 5, len(reads) + 5
        wait_until(lambda: any(w.done() for w in workers) or (len(acknowledged) > goal[0] and len(reads) > goal[1]))

    with ThreadPoolExecutor(7) as threads:
        workers = [threads.submit(work, site.raw()) for work in [write] * 3 + [read] * 4]
        try:
            for node in site.server.nodes():
                progress()
                kill([node])
                progress()
                wait_until(lambda gone=node.pid: len(site.ready_nodes().keys() - {gone}) == NODES, "the node's return")
        finally:
            stop.set()
    assert [worker.result() for worker in workers] == [None] * 7

    stored = Counter(value for (value,) in site.sql(f"FROM {table}"))
    assert set(stored.values()) == {1}
    assert set(acknowledged) <= set(stored)
    assert [error for error in unknown if "outcome unknown" not in error] == []
    assert site.metric("qod_statement_retries_total", "main") > 0


def test_concurrent_statements_go_to_the_least_loaded_nodes(site):
    client = site.raw()
    streams = [client.stream(client.info(MANY_ROWS.format(10**14))) for _ in range(2 * NODES)]
    running = wait_until(lambda: len(found := site.running(MANY_ROWS.format(10**14))) == len(streams) and found)
    assert list(Counter(statement["node"] for statement in running).values()) == [2] * NODES


def test_a_read_is_tried_once_more_and_a_write_never(site):
    def kill_its_node(sql, besides=None):
        [statement] = wait_until(lambda: [found for found in site.running(sql) if found["node"] != besides])
        kill([site.busy_node(statement)])
        return statement["node"]

    client, write = site.raw(), f"INSERT INTO {site.table('(a UBIGINT)')} {ENDLESS}"
    with ThreadPoolExecutor(1) as threads:
        try:
            sent = threads.submit(client.info, write)
            kill_its_node(write)
            with pytest.raises(pa.ArrowException, match="outcome unknown"):
                sent.result()
            sent = threads.submit(client.info, ENDLESS)
            kill_its_node(ENDLESS, besides=kill_its_node(ENDLESS))
            with pytest.raises(flight.FlightUnavailableError, match="changed nothing"):
                sent.result()
        finally:
            client.action("CloseSession")


def test_each_kind_of_session_when_its_node_dies(site):
    table = site.table()
    in_transaction, unbegun = site.adbc(autocommit=False), site.adbc(autocommit=False)
    committing, temporary, unpinned, reader = site.adbc(), site.adbc(), site.adbc(), site.raw()
    run(in_transaction, f"INSERT INTO {table} VALUES (1)")
    run(committing, f"BEGIN; INSERT INTO {table} VALUES (2)")
    run(temporary, f"CREATE TEMP TABLE {table} AS SELECT 3")
    run(unpinned, "SET TimeZone = 'Asia/Tokyo'")
    stream = reader.stream(reader.info(MANY_ROWS.format(10**15)))
    stream.read_chunk()
    kill(site.server.nodes())

    # These wait for a node to start again.
    assert run(unpinned, "SELECT current_setting('TimeZone')") == [("Asia/Tokyo",)]
    assert run(unbegun, f"FROM {table}") == []

    with pytest.raises(flight.FlightUnavailableError, match="node stopped"):
        list(map(bool, stream))
    with pytest.raises(adbc.Error, match="temporary objects"):
        run(temporary, f"FROM {table}")
    with pytest.raises(adbc.Error, match="rolled back because its node stopped"):
        run(committing, "COMMIT")
    for _ in range(2):
        with pytest.raises(adbc.Error, match="rolled back because its node stopped"):
            run(in_transaction, f"INSERT INTO {table} VALUES (4)")
    in_transaction.rollback()
    assert [run(connection, f"FROM {table}") for connection in (in_transaction, committing, temporary)] == [[]] * 3


def test_a_stalled_reader_holds_the_result_back_rather_than_filling_memory(site):
    process, client, rows = psutil.Process(site.server.process.pid), site.raw(), 50_000_000
    before = peak = process.memory_info().rss
    stream = client.stream(client.info(MANY_ROWS.format(rows)))
    wait_until(lambda: site.running(MANY_ROWS.format(rows)), "the statement to be reported")
    for chunk in stream:
        rows -= chunk.data.num_rows
        peak = max(peak, process.memory_info().rss)
    assert rows == 0
    assert peak - before < 40 << 20


def test_stopping_the_server_lets_a_stream_and_a_transaction_finish(site):
    """It stops the module's server, so it comes last."""
    table, reader, writer, late = site.table(), site.raw(), site.raw(), site.raw()
    writer.table(f"BEGIN; INSERT INTO {table} VALUES (1)")
    stream = reader.stream(reader.info(MANY_ROWS.format(10_000_000)))
    psutil.Process(site.server.process.pid).terminate()

    def turned_away():
        try:
            late.table("SELECT 1")
        except flight.FlightUnavailableError as error:
            return "shutting down" in str(error)

    wait_until(turned_away, "new statements to be turned away")
    writer.table("COMMIT")
    assert stream.read_all().num_rows == 10_000_000
