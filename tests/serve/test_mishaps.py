"""A full disk, a kill at a bad moment, the wrong key: each ends in recovery, or in a message that says what to do."""

import contextlib
import os
from base64 import b64encode
from pathlib import Path

import pytest
from adbc_driver_flightsql import dbapi

from harness import Server, qod_command, wait_until
from harness.dist import run
from harness.process import Process
from manager.rest import store, store_url
from serve.test_lifecycle import alive, assert_all_there, fill

# An ordinary user can mount only in a user namespace.
AS_USER = os.geteuid() != 0


class Disk(Process):
    """A small file system at `folder`, which only the commands that begin with `enter` see there."""

    def __init__(self, folder):
        self.folder = folder / "disk"
        self.folder.mkdir()
        unshare = ["unshare", "--mount", *(["--map-current-user", "--keep-caps"] if AS_USER else [])]
        if run(*unshare, "true", check=False).returncode:
            pytest.skip("this user cannot make a mount namespace")
        script = 'mount -t tmpfs -o size=200m small "$0" && echo mounted && exec sleep infinity'
        super().__init__([*unshare, "sh", "-c", script, self.folder], folder / "disk.log")

    def is_ready(self):
        return "mounted" in self.log()

    def server(self):
        server, pid = Server(self.folder.parent), self.process.pid
        enter = ["nsenter", f"--target={pid}", "--mount", *(["--user", "--preserve-credentials"] if AS_USER else [])]
        server.command = [*enter, *(str(self.folder) if it == str(server.data) else it for it in server.command)]
        server.data = Path(f"/proc/{pid}/root{self.folder}")
        server.certificate = server.data / "tls/certificate.pem"
        return server

    @contextlib.contextmanager
    def full(self, but=0):
        ballast = Path(f"/proc/{self.process.pid}/root{self.folder}/ballast")
        with ballast.open("wb", buffering=0) as file:
            with contextlib.suppress(OSError):
                while file.write(bytes(1 << 20)):
                    pass
            file.truncate(file.tell() - but)
        try:
            yield
        finally:
            ballast.unlink()


@pytest.fixture
def disk(tmp_path):
    with Disk(tmp_path) as disk:
        yield disk


def refusal(server, **env):
    failed = run(*server.command, env={**server.env, **env}, check=False)
    assert failed.returncode == 1
    return failed.stderr


def test_a_first_start_on_a_full_disk_says_so_and_the_next_one_works(disk):
    server = disk.server()
    # It runs out at its first file, at its second, and while Postgres is being created.
    for room in (0, 4096, 5 << 20):
        with disk.full(but=room):
            assert "make room" in refusal(server)
    with server:
        fill(server)


def test_a_disk_that_fills_loses_nothing_and_needs_only_room(disk):
    def write(sql):
        try:
            with connection.cursor() as cursor:
                cursor.execute(sql)
        except dbapi.Error as error:
            return str(error)

    with disk.server() as server:
        fill(server)
        stored = 0
        with server.connect("acme", "bi") as connection, disk.full():
            assert "disk is full" in write("INSERT INTO closed FROM range(100000)")
            while not (error := write("INSERT INTO closed VALUES (1)")):
                stored += 1
            assert "disk is full" in error
            # Postgres cannot go on once it has no room for its log.
            with contextlib.suppress(Exception), store(server) as postgres:
                for _ in range(10):
                    postgres.execute("SELECT pg_logical_emit_message(true, '', ''), pg_switch_wal()")
            server.wait_for(lambda: "make room" in server.log(), "the log to say what to do")
        count = "SELECT count(*) FROM closed"
        assert wait_until(lambda: server.sql("acme", "bi", count), ignoring=dbapi.Error) == [(stored,)]
        insert = "INSERT INTO closed FROM range(1000)"
        wait_until(lambda: server.sql("acme", "bi", insert) == [], ignoring=dbapi.Error)
        children = server.descendants()
        server.kill()
        # Postgres frees room as it stops.
        wait_until(lambda: not alive(children), "every child to end")
        with disk.full():
            assert "make room" in refusal(server)
        assert_all_there(server.start())
        assert server.sql("acme", "bi", count) == [(stored + 1000,)]


def test_a_log_with_no_room_stops_nothing(tmp_path):
    server = Server(tmp_path)
    server.command = ["sh", "-c", 'exec "$@" 2>/dev/full', "sh", *server.command]
    with server:
        fill(server)
        assert_all_there(server)


def test_a_kill_at_each_step_of_the_first_start_does_no_harm(tmp_path):
    server = Server(tmp_path, manifest={"tenants": [{"name": "acme", "tenantDbs": [{"name": "sales"}]}]})
    for step in ("master.key", "postgres/partial/global", "postgres/data", "postgres/url", "lake"):
        server.launch().wait_for((server.data / step).exists, step)
        children = server.descendants()
        server.kill()
        wait_until(lambda: not alive(children), "every child to end")  # noqa: B023
    with server:
        fill(server)
        assert_all_there(server)


def test_a_kill_during_a_migration_does_no_harm(qod, tmp_path):
    with store(qod) as postgres:
        postgres.execute("CREATE DATABASE migrating")
    server = Server(tmp_path, env={"QOD_POSTGRES_URL": store_url(qod).replace("/qod?", "/migrating?")})
    waiting = "SELECT FROM pg_stat_activity WHERE datname = 'migrating' AND wait_event = 'transactionid'"
    # Each is the last that its migration makes, which waits while another transaction is making one of that name.
    for table in ("qodstate_audit", "qodstate_demand"):
        with store(qod, dbname="migrating") as rival, store(qod) as postgres, rival.transaction(force_rollback=True):
            rival.execute(f"CREATE TABLE {table} ()")
            server.launch().wait_for(lambda: postgres.execute(waiting).fetchall(), "the migration to wait")
            server.kill()
        with store(qod) as postgres:
            wait_until(lambda: not postgres.execute(waiting).fetchall(), "it to be rolled back")
    with server:
        assert server.api("POST", "/api/tenants", json={"name": "migrated"}).ok


@pytest.fixture(scope="module")
def server(serve_module):
    server = serve_module()
    fill(server)
    return server


@pytest.mark.parametrize("role", ["manager", "sidecar"])
def test_neither_half_of_a_second_server_can_use_the_same_folder(server, role):
    failed = qod_command(role, "--data", server.data, check=False)
    assert f"another qod is using the data folder {server.data}" in failed.stderr
    assert_all_there(server)


def test_of_two_first_starts_at_once_one_gives_way(tmp_path):
    one, other = Server(tmp_path), Server(tmp_path)
    other.log_file = tmp_path / "other.log"
    with contextlib.ExitStack() as stack:
        for server in (one, other):
            stack.callback(server.launch().stop)
        [loser] = wait_until(lambda: [server for server in (one, other) if server.process.poll()], "one to end")
        assert "another qod is using the data folder" in loser.log()
        [winner] = {one, other} - {loser}
        winner.wait_for(winner.is_ready, "the other to be ready")


def test_a_wrong_or_damaged_master_key_stops_the_start_until_the_right_one_is_back(server):
    server.stop()
    file, wrong = server.data / "master.key", b64encode(bytes(32)).decode()
    right = file.read_text()
    assert "put that one back" in refusal(server, QOD_MASTER_KEY=wrong)
    for text, advice in [(wrong, "put that one back"), ("", "master.key is damaged: restore it")]:
        file.write_text(text)
        assert advice in refusal(server)
    file.write_text(right)
    assert_all_there(server.start())
