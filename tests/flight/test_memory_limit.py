"""A node stays near its memory limit, whatever one user does."""

import re
from pathlib import Path

import pyarrow as pa
import pytest
from adbc_driver_flightsql import dbapi

from flight.tenant import Site, run
from harness import wait_until
from node.tenants import manifest, processes, tenant

MIB = 128
# As docs/nodes.md gives it, and the mapped code, which that figure leaves out.
EXITS_AT, CODE = MIB * 1.5 + 256, 100


@pytest.fixture(scope="module")
def shared_site(qod):
    limits = {"memoryMib": MIB, "threads": 2, "spillMib": 32, "resultCacheMib": 0}
    site = Site(qod, "thrifty", main={"nodeLimits": limits, "limits": {"messageBytes": 400 << 20}})
    site.grant("bob", {"*": "ALL"})
    yield site
    site.owner.close()


@pytest.fixture
def node(site):
    """Its peak starts anew, and it must outlive the test."""
    site.sql("SELECT 1")
    [node] = processes(site.server, site.tenant)
    Path(f"/proc/{node.pid}/clear_refs").write_text("5")
    yield node
    assert processes(site.server, site.tenant) == [node]


def peak_mib(node):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{node.pid}/status").read_text())[1]) >> 10


def test_a_statement_that_cannot_be_interrupted_costs_its_node_and_is_not_retried(site):
    """The planner makes thousands of small lists of this constant, in one call.

    This comes first: on a node that other statements have filled, a large allocation may fail before that.
    """
    with pytest.raises(dbapi.Error, match=r"ran out of memory \(memoryMib\).*this user's.*not retried"):
        site.sql("SELECT len(list_transform(range(8000), lambda n: range(n, n + 2000)))")
    assert site.metric("qod_statement_retries_total", "main") == 0
    assert site.sql("SELECT 1") == [(1,)]


@pytest.mark.parametrize(
    ("sql", "setting"),
    [
        ("SELECT len(range(600000000))", "memoryMib"),
        ("SELECT sum(length(repeat(i::TEXT, 1000000))) FROM range(1000, 3000) t(i)", "memoryMib"),
        ("SELECT median(i) FROM range(1000000000) t(i)", "memoryMib"),
        ("SELECT len(list(i)) FROM range(1000000000) t(i)", "memoryMib"),
        ("SELECT cardinality(histogram(i)) FROM range(1000000000) t(i)", "memoryMib"),
        ("SELECT i, repeat('x', 200) || i FROM range(100000000) t(i) ORDER BY hash(i)", "spillMib"),
    ],
    ids=["range", "repeat", "median", "list", "histogram", "sort"],
)
def test_a_statement_that_takes_too_much_fails_alone(site, node, sql, setting):
    table, bystander = site.table(), site.adbc("bob", autocommit=False)
    run(bystander, f"INSERT INTO {table} VALUES (1)")
    with pytest.raises(dbapi.Error, match=f"Out of Memory.*{setting}"):
        site.sql(sql)
    assert peak_mib(node) < EXITS_AT + CODE
    bystander.commit()
    assert site.sql(f"SELECT len(range(500000)), count(*) FROM {table}") == [(500_000, 1)]


def test_a_batch_that_does_not_fit_is_refused_and_nothing_of_its_upload_is_stored(site, node):
    table = site.table("(text TEXT)")
    batches = [pa.record_batch({"text": ["x" * size]}) for size in (1, 300 << 20, 1)]
    cursor = site.adbc(options={"adbc.flight.sql.client_option.with_max_msg_size": str(1 << 30)}).cursor()
    with cursor, pytest.raises(dbapi.Error, match=r"upload is too large.*memoryMib"):
        cursor.adbc_ingest(table, pa.Table.from_batches(batches), mode="append")
    assert site.count(table) == 0


def test_unread_results_leave_room_for_others_and_can_still_be_read(site, node):
    rows, client = 500_000, site.raw()
    big = site.table(f"AS SELECT i, md5(i::TEXT) AS text FROM range({rows}) t(i)")
    tickets = [client.info(f"FROM {big}") for _ in range(8)]
    wait_until(lambda: len(site.running(f"FROM {big}")) == 2, "all but two results to leave the node")
    assert run(site.adbc("bob"), f"SELECT count(DISTINCT text) FROM {big}") == [(rows,)]
    for ticket in (tickets[0], tickets[-1]):
        assert client.stream(ticket).read_all()["i"].to_pylist() == list(range(rows))


def test_old_catalogs_are_dropped_but_not_from_under_a_transaction(site, node):
    columns = ", ".join(f"c{n} INT" for n in range(500))
    site.sql("BEGIN;" + "".join(f"CREATE TABLE wide{n}({columns});" for n in range(6)) + "CREATE SCHEMA late; COMMIT")
    slow = site.adbc("bob", autocommit=False)
    run(slow, "CREATE TABLE late.born AS SELECT 1 AS n")
    run(slow, "ALTER TABLE wide0 ADD COLUMN added INT")

    def cached_mib():
        return site.server.sql(
            site.tenant, "main", "FROM duckdb_memory() SELECT memory_usage_bytes >> 20 WHERE tag = 'OBJECT_CACHE'"
        )[0][0]

    for n in range(25):
        site.sql(f"CREATE OR REPLACE TABLE replaced AS SELECT {n} AS n")
        assert site.sql("FROM replaced") == [(n,)]
    wait_until(lambda: cached_mib() <= MIB / 32, "old catalogs to go")
    slow.commit()
    assert site.sql("SELECT n, (SELECT count(added) FROM wide0) FROM late.born") == [(1, 0)]


def test_nodes_without_a_limit_get_equal_shares_as_others_come_and_go(serve):
    server = serve()

    def shares(*names):
        found = [server.sql(name, "bi", "SELECT current_setting('memory_limit')")[0][0].split() for name in names]
        return [float(size) * {"MiB": 1, "GiB": 1024}[unit] for size, unit in found]

    def wait_for(expected, *names):
        # DuckDB shows a tenth of a GiB.
        wait_until(lambda: shares(*names) == pytest.approx([max(expected, 256)] * len(names), abs=110), "new shares")

    server.apply(manifest([tenant("first")]))
    [whole], first = shares("first"), processes(server, "first")
    server.apply(manifest([tenant("second"), tenant("third")]))
    wait_for(whole / 3, "first", "second", "third")
    server.apply(manifest([tenant("second", nodes=0), tenant("third", nodes=0)]))
    wait_for(whole, "first")
    assert processes(server, "first") == first
