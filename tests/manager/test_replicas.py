"""Two managers on one store, and a store that qod does not run."""

from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import QOD, Server, qod_command, wait_until
from manager.rest import Control, Rest, Tenant, on, store, store_port, store_url


class Replica(Server):
    def __init__(self, folder, first):
        shared = {"QOD_MASTER_KEY": "master.key", "QOD_FLEET_TOKEN": "fleet.token"}
        env = {name: (first.data / file).read_text().strip() for name, file in shared.items()}
        super().__init__(folder, env={"QOD_POSTGRES_URL": store_url(first), **env})
        self.command = [str(QOD), "manager", "--data", str(self.data), "--http-port", str(self.http_port)]


@pytest.fixture(scope="module")
def pair(serve_module, tmp_path_factory):
    first = serve_module()
    with Replica(tmp_path_factory.mktemp("replica"), first) as second:
        yield first, second


def test_each_replica_answers_for_the_other(pair):
    first, second = pair
    acme = Tenant(first, nodes=1)
    acme.sql("CREATE TABLE customer AS FROM range(3)", "CREATE TABLE orders AS FROM range(4)")
    handle = Control(first).login(acme.name, "alice", "alice-password").json()["handle"]
    assert Control(second, first.data).verdict(handle).json() == Control(first).verdict(handle).json()
    token = acme.boss.post("/api/me/tokens", {"name": "t"})["token"]
    elsewhere = Rest(second, token=token, base=acme.path)
    assert wait_until(lambda: elsewhere.items("/api/nodes")[0]["state"]) == "ready"

    assert acme.alice_sql("SELECT count(*) FROM customer") == [(3,)]
    elsewhere.post("roles/analyst/grants", on("orders", verb="RO"))
    assert wait_until(lambda: acme.alice_sql("SELECT count(*) FROM orders"), timeout=20, ignoring=Exception) == [(4,)]


REVOKES = {
    "disabled": lambda acme, _: acme.root.patch("users/boss", {"enabled": False}),
    "deleted": lambda acme, _: acme.root.delete("users/boss"),
    "new password": lambda acme, _: acme.root.patch("users/boss", {"password": "new"}),
    "no admin": lambda acme, _: acme.root.patch("users/boss", {"kind": "user"}),
    "tenant disabled": lambda acme, _: acme.root.patch("", {"disabled": True}),
    "token revoked": lambda acme, _: acme.boss.delete(f"/api/me/tokens/{acme.boss.items('/api/me/tokens')[0]['id']}"),
    "signed out": lambda _, browser: browser.delete("/api/session"),
}


def test_a_revoke_holds_on_every_replica_when_its_reply_arrives(pair):
    acme = Tenant(pair[0])
    acme.manifest["tenants"][0]["disabled"], acme.manifest["users"][0]["enabled"] = False, True
    spared = {"new password": {"token"}, "token revoked": {"cookie", "password"}, "signed out": {"token", "password"}}
    for name, revoke in REVOKES.items():
        acme.root.apply(acme.manifest)
        browser, token = acme.browser("boss"), acme.boss.post("/api/me/tokens", {"name": "t"})["token"]
        clients = []
        for server in pair:
            cookie = Rest(server, None)
            cookie.http.headers["cookie"] = f"qod_session={browser.http.cookies['qod_session']}"
            password = Rest(server, "boss", "boss-password", tenant=acme.name)
            clients.append({"cookie": cookie, "password": password, "token": Rest(server, token=token)})

        def admitted(clients=clients):
            return [{how for how, client in each.items() if client.send("GET", acme.path).ok} for each in clients]

        assert admitted() == [{"cookie", "password", "token"}] * 2
        revoke(acme, browser)
        assert admitted() == [spared.get(name, set())] * 2, name


def test_of_two_saves_on_two_replicas_one_passes(pair):
    acme = Tenant(pair[0])
    clients = [Rest(server, base=acme.path) for server in pair]

    def save(client, tag):
        change = {"description": f"{client.server.url} after {tag}"}
        return client.send("PATCH", "roles/analyst", change, headers={"If-Match": tag}).status_code

    with ThreadPoolExecutor(2) as threads:
        for _ in range(10):
            assert sorted(threads.map(save, clients, [c.etag("roles/analyst") for c in clients])) == [200, 412]


def test_a_missed_notification_heals(pair):
    first, second = pair
    control = Control(second, first.data)
    known = control.post("watch", {"host": "observer", "revision": "0"}).json()["revision"]
    with ThreadPoolExecutor(1) as threads, store(first) as postgres:
        watch = threads.submit(control.post, "watch", {"host": "observer", "revision": known})
        [(bumped,)] = postgres.execute("UPDATE qodstate_install SET revision = revision + 1 RETURNING revision")
        # Left alone, a watch ends after 20 seconds.
        assert watch.result(15).json()["revision"] == str(bumped)


def test_the_managers_outlive_their_connections(pair):
    first, second = pair
    with store(first) as postgres:
        postgres.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'qod-manager'"
        )
    for server in pair:
        wait_until(lambda server=server: Rest(server).send("GET", "/api/tenants").ok)
    acme = Tenant(second, nodes=1)
    assert first.sql(acme.name, "bi", "SELECT 1") == [(1,)]


def test_another_master_key_is_refused(pair, tmp_path):
    stranger = Replica(tmp_path, pair[0])
    env = {**stranger.env, "QOD_MASTER_KEY": b64encode(bytes(32)).decode()}
    assert "master key is not the one" in qod_command(*stranger.command[1:], env=env, check=False).stderr


def test_a_postgres_login_that_is_no_superuser_is_enough(pair, serve):
    with store(pair[0]) as postgres:
        postgres.execute("CREATE ROLE modest LOGIN PASSWORD 'modest' CREATEDB CREATEROLE")
        postgres.execute("CREATE DATABASE modest OWNER modest")
    server = serve(env={"QOD_POSTGRES_URL": f"postgres://modest:modest@127.0.0.1:{store_port(pair[0])}/modest"})
    acme = Tenant(server, nodes=1)
    assert acme.sql("CREATE TABLE t AS FROM range(100)", "SELECT count(*) FROM t") == [(100,)]
    with store(pair[0]) as postgres:
        is_open = "SELECT bool_or(has_database_privilege('public', name, 'CONNECT')) FROM unnest(%s::text[]) name"
        assert postgres.execute(is_open, [["modest", f"{acme.name}_sales"]]).fetchone() == (False,)
    assert acme.root.delete("", confirm=acme.name, deleteFiles="true")["warnings"] == []
