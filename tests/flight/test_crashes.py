"""A statement that may have stopped its node is named and not retried, and a user who keeps doing so is blocked."""

import ctypes
import math
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import flight

from flight.tenant import ENDLESS, Site
from harness import wait_until

NODES = 2
LIMIT = 2


@pytest.fixture(scope="module")
def shared_site(qod):
    limits = {"nodeLimits": {"threads": 1, "memoryMib": 1024}, "limits": {"crashesPerUser": LIMIT}}
    site = Site(qod, "crashes", main={"roleDistribution": {"dual": NODES}, **limits}, limited=limits)
    yield site
    site.owner.close()


@pytest.fixture
def threads(site):
    with ThreadPoolExecutor(2) as threads, site.closing:
        yield threads


def start(site, threads, user, sql, pool="main"):
    """The statement's future and the process of its node, once that is at work."""
    wait_until(lambda: len(site.ready_nodes()) == NODES + 1 and not site.running(sql), "the pool to settle")
    client = site.raw(user, pool=pool)
    client.rows("SELECT 1")
    site.closing.callback(client.action, "CloseSession")
    sent = threads.submit(client.info, sql)
    [statement] = wait_until(lambda: site.running(sql), "the statement to reach a node")
    return sent, site.busy_node(statement), statement["id"]


def test_a_user_who_crashes_nodes_is_named_and_then_blocked(site, threads):
    site.grant("mallory", {"*": "ALL"})
    for sent_signal in (signal.SIGSEGV, signal.SIGABRT):
        sent, node, id = start(site, threads, "mallory", ENDLESS)
        node.send_signal(sent_signal)
        with pytest.raises(flight.FlightInternalError, match=f"crashed during this statement.*not retried.*{id}"):
            sent.result(timeout=60)
    assert site.metric("qod_statement_retries_total", "main") == 0

    with pytest.raises(pa.ArrowException, match=rf"{LIMIT} times in 10 minutes.*crashesPerUser.*another \d+ s"):
        site.raw("mallory").rows("SELECT 1")
    assert site.raw("mallory", pool="limited").rows("SELECT 1") == site.sql("SELECT 1") == [(1,)]

    [entry] = wait_until(lambda: [entry for entry in site.listed("audit") if id in str(entry)], "the audit entry")
    assert all(text in str(entry) for text in ("mallory", ENDLESS, "crashed during this statement"))
    assert [line for line in site.server.log().splitlines() if id in line and "mallory" in line and "crashed" in line]


def test_a_crash_that_could_be_anybodys_blocks_nobody(site, threads):
    site.limit(crashesPerUser=1)
    users = ["bob", "carol"]
    for user in users:
        site.grant(user, {"*": "ALL"})
    started = [start(site, threads, user, f"{ENDLESS} -- {user}", "limited") for user in users]
    started[0][1].send_signal(signal.SIGSEGV)
    for sent, _, _ in started:
        with pytest.raises(flight.FlightUnavailableError, match=r"may have caused that, so it was not retried"):
            sent.result(timeout=60)
    assert [site.raw(user, pool="limited").rows("SELECT 1") for user in users] == [[(1,)]] * 2


def test_a_crash_on_one_users_thread_blocks_only_that_user_and_the_others_read_is_retried(site, threads):
    site.limit(crashesPerUser=1)
    for user in ("dave", "erin"):
        site.grant(user, {"*": "ALL"})
    guilty, node, _ = start(site, threads, "dave", f"{ENDLESS} -- dave", "limited")
    before = {thread.id: thread.user_time for thread in node.threads() if is_link(node, thread)}
    [busiest] = wait_until(lambda: [t for t in node.threads() if t.user_time > before.get(t.id, math.inf) + 0.2])
    innocent, _, _ = start(site, threads, "erin", f"{ENDLESS} -- erin", "limited")
    assert ctypes.CDLL(None).tgkill(node.pid, busiest.id, signal.SIGSEGV) == 0
    with pytest.raises(flight.FlightInternalError, match="this user's work caused that"):
        guilty.result(timeout=60)
    wait_until(lambda: site.metric("qod_statement_retries_total", "limited") == 1, "the other read's retry")
    assert not innocent.done()
    assert site.raw("erin", pool="limited").rows("SELECT 1") == [(1,)]
    with pytest.raises(pa.ArrowException, match="crashesPerUser"):
        site.raw("dave", pool="limited").rows("SELECT 1")


def is_link(node, thread):
    return Path(f"/proc/{node.pid}/task/{thread.id}/comm").read_text() == "qod-link\n"


def test_a_kill_while_memory_grows_ends_the_read_and_blocks_nobody(site, threads):
    site.limit(crashesPerUser=1)
    hungry = "SELECT max(hash(i)) FROM range(1000000000000000) t(i) JOIN range(10000000) u(j) ON i % 10000000 = j"
    sent, node, _ = start(site, threads, "alice", hungry, "limited")
    wait_until(lambda: (size := node.memory_info()).rss - size.shared > 250 << 20, "the node to grow")
    busy = node.cpu_times().user
    wait_until(lambda: node.cpu_times().user > busy + 0.3, "the sidecar to have had a look")
    node.kill()
    with pytest.raises(flight.FlightUnavailableError, match=r"changed nothing.*memoryMib.*not retried"):
        sent.result(timeout=60)
    assert site.raw(pool="limited").rows("SELECT 1") == [(1,)]
