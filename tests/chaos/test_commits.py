"""Postgres or the object store is lost at the worst moment of a write."""

import re
import socket
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import adbc_driver_manager as adbc
import pytest
import requests
from pyarrow import fs

from harness import wait_until
from manager.rest import Tenant, store
from node.tenants import catalog

# The commit is durable, and then waits for a standby that does not exist.
WITHHOLD_REPLY = """
    CREATE FUNCTION withhold() RETURNS trigger LANGUAGE plpgsql
        AS $$BEGIN SET LOCAL synchronous_commit = on; RETURN NEW; END$$;
    CREATE TRIGGER withhold AFTER INSERT ON ducklake_snapshot FOR EACH ROW EXECUTE FUNCTION withhold()"""


@pytest.fixture(scope="module")
def server(serve_module):
    server = serve_module()
    with store(server) as postgres:
        postgres.execute("ALTER SYSTEM SET synchronous_commit = local")
        postgres.execute("SELECT pg_reload_conf()")
        wait_until(lambda: has_reloaded(server), "the reload")
        # A command keeps the settings that it began with, so one that commits now would wait for the standby for ever.
        [now] = postgres.execute("SELECT now()").fetchone()
        older = "SELECT FROM pg_stat_activity WHERE state = 'active' AND query_start < %s"
        wait_until(lambda: not postgres.execute(older, [now]).rowcount, "older commands")
        postgres.execute("ALTER SYSTEM SET synchronous_standby_names = nobody")
        postgres.execute("SELECT pg_reload_conf()")
    return server


def has_reloaded(server):
    with store(server) as postgres:
        return postgres.execute("SHOW synchronous_commit").fetchone() == ("local",)


def losing_the_reply(acme, *call):
    """Makes a call, and ends its connection to Postgres once it has committed."""
    cut = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    with catalog(acme.server, acme.name) as postgres:
        postgres.execute(WITHHOLD_REPLY)
        with ThreadPoolExecutor(1) as thread:
            sent = thread.submit(*call)
            wait_until(lambda: postgres.execute(cut).fetchall(), "the commit")
        postgres.execute("DROP FUNCTION withhold CASCADE")
    return sent.result()


@pytest.mark.parametrize("place", ["disk", "s3"])
def test_a_commit_whose_reply_is_lost_keeps_its_files(server, s3, place):
    keys = {"endpoint": s3.endpoint, "region": s3.region, "keyId": s3.key_id, "secret": s3.secret}
    acme = Tenant(
        server, nodes=1, database={"dataPath": "s3://lake/doubt", "objectStore": keys} if place == "s3" else {}
    )
    acme.sql("CREATE TABLE t AS FROM range(1000)")
    for write in ("INSERT INTO t FROM range(1000, 2000)", "BEGIN; DELETE FROM t WHERE range % 2 = 0; COMMIT"):
        with pytest.raises(adbc.Error, match="may or may not have happened"):
            losing_the_reply(acme, acme.sql, write)
    assert acme.sql("SELECT count(*), sum(range) FROM t") == [(1000, 1000**2)]
    # The client cannot know, and the log does.
    for search in ("INSERT INTO t", "DELETE FROM t", "COMMIT"):
        [entry] = wait_until(lambda search=search: acme.boss.items("/api/history", search=search, outcome="ok"))
        assert entry["snapshot"]


def test_upkeep_whose_reply_is_lost_keeps_its_files(server):
    acme = Tenant(server, nodes=1)
    acme.sql("CREATE TABLE t AS FROM range(1000)", "INSERT INTO t FROM range(1000)")
    losing_the_reply(acme, acme.root.refusal, 424, "POST", "databases/sales/upkeep")
    assert acme.sql("SELECT count(*), sum(range) FROM t") == [(2000, 999_000)]


def test_a_commit_that_is_known_to_have_failed_leaves_no_file(server, tmp_path):
    acme = Tenant(server, nodes=1, database={"dataPath": str(tmp_path)})
    acme.sql("CREATE TABLE t (n BIGINT)")
    with server.connect(acme.name, "bi", autocommit=False) as loser, loser.cursor() as cursor:
        cursor.execute("INSERT INTO t FROM range(1000)")
        assert list(tmp_path.rglob("*.parquet"))
        acme.sql("DROP TABLE t")
        with pytest.raises(adbc.Error, match="conflict"):
            loser.commit()
    assert list(tmp_path.rglob("*.parquet")) == []


def test_a_script_is_safe_to_retry_only_until_it_has_committed_something(server):
    # Nothing listens there. A view needs only the catalog, and a row needs the store.
    with socket.socket() as away:
        away.bind(("127.0.0.1", 0))
        keys = {"endpoint": f"http://127.0.0.1:{away.getsockname()[1]}", "region": "x", "keyId": "x", "secret": "hush"}
        acme = Tenant(server, nodes=1, database={"dataPath": "s3://away/lake", "objectStore": keys})
        acme.sql("CREATE TABLE log (n BIGINT)")
        for first, status in [
            ("SELECT 0", "IO"),
            ("BEGIN; CREATE VIEW v0 AS SELECT 0", "IO"),
            ("CREATE VIEW v1 AS SELECT 1", "UNKNOWN"),
            ("BEGIN; CREATE VIEW v2 AS SELECT 2; COMMIT", "UNKNOWN"),
        ]:
            with pytest.raises(adbc.Error, match="object store is away") as failed:
                acme.sql(f"{first}; INSERT INTO log FROM range(1000)")
            assert failed.value.status_code.name == status
            assert ("partly committed" in str(failed.value)) == (status == "UNKNOWN")
        assert acme.sql("SHOW TABLES") == [("log",), ("v1",), ("v2",)]


class FailingStore(BaseHTTPRequestHandler):
    """Passes requests to the real store, until it has answered `heads_left` HEADs."""

    def relay(self):
        relay = self.server
        if relay.heads_left == 0:
            return self.send_error(503)
        if relay.heads_left and self.command == "HEAD":
            relay.heads_left -= 1
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        answer = requests.request(self.command, relay.store + self.path, headers=self.headers, data=body, timeout=60)
        self.send_response(answer.status_code)
        for name, value in answer.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


def test_a_store_that_fails_during_a_refused_commits_clean_up_loses_no_file_and_hides_no_outcome(server, s3):
    """httpfs looks for a file twice before it removes it, and calls it missing if the second look gets no answer."""
    with ThreadingHTTPServer(("127.0.0.1", 0), FailingStore) as relay, ThreadPoolExecutor(1) as thread:
        relay.store, relay.heads_left = s3.endpoint, None
        thread.submit(relay.serve_forever)
        try:
            keys = {"region": s3.region, "keyId": s3.key_id, "secret": s3.secret}
            store = {"endpoint": f"http://127.0.0.1:{relay.server_port}", **keys}
            acme = Tenant(server, nodes=1, database={"dataPath": "s3://lake/clean-up", "objectStore": store})
            acme.sql("CREATE TABLE t (n BIGINT)")
            with server.connect(acme.name, "bi", autocommit=False) as loser, loser.cursor() as cursor:
                cursor.execute("INSERT INTO t VALUES (1)")
                acme.sql("DROP TABLE t")
                relay.heads_left = 1
                with pytest.raises(adbc.Error, match="nothing was committed"):
                    loser.commit()
        finally:
            relay.shutdown()
    assert re.search("Could not remove file .* No such file", server.log())
    assert len(s3.files().get_file_info(fs.FileSelector("lake/clean-up/main/t"))) == 1
