"""What `qod serve` is started with, and what it says when that is wrong."""

import contextlib
import json
import shutil
import socket
import stat
from urllib.parse import urlsplit

import psutil
import psycopg
import pytest
from adbc_driver_flightsql import dbapi

from harness import ADMIN_PASSWORD, Server, free_port, qod_command

TENANT = {
    "name": "settings",
    "tenantDbs": [{"name": "db"}, {"name": "other"}],
    "pools": [{"name": "p", "tenantDb": "db"}],
}


def refusal(server):
    """What a server that cannot start says."""
    failed = qod_command(*server.command[1:], env=server.env, check=False)
    assert failed.returncode == 1
    return failed.stderr


@pytest.mark.parametrize(
    ("port", "flag"),
    [
        ("http_port", "--http-port"),
        ("verdict_port", "--http-port"),
        ("flight_port", "--flight-port"),
        ("quack_port", "--quack-port"),
    ],
)
def test_a_taken_port_is_named_before_anything_starts(tmp_path, port, flag):
    server = Server(tmp_path)
    with socket.create_server(("127.0.0.1", getattr(server, port))):
        message = refusal(server)
    assert f"port {getattr(server, port)}" in message
    assert "already in use" in message
    assert flag in message
    assert not (server.data / "postgres").exists()


def test_a_bad_manifest_is_named_with_its_line_before_anything_starts(tmp_path):
    text = "apiVersion: quack-on-demand/v1\nkind: ConfigManifest\ntenants:\n  - name: acme\n    poools: []\n"
    server = Server(tmp_path, manifest=text)
    message = refusal(server)
    assert all(part in message for part in ("manifest.yaml", "poools", "line 5"))
    assert not (server.data / "postgres").exists()


def test_a_manifest_that_the_manager_refuses_stops_postgres_too(tmp_path):
    server = Server(tmp_path, manifest={"users": [{"tenant": "nowhere", "username": "bob", "password": "builder"}]})
    assert "nowhere" in refusal(server)
    assert not (server.data / "postgres/data/postmaster.pid").exists()


@pytest.mark.parametrize("token", ["hunter2", "long-enough-but-with-a-line-end\n"])
def test_a_weak_or_unusable_fleet_token_is_refused(tmp_path, token):
    message = refusal(Server(tmp_path, env={"QOD_FLEET_TOKEN": token}))
    assert ("at least 16" in message, token.strip() in message) == (True, False)


def test_an_unreachable_postgres_is_named_without_its_password(tmp_path):
    port = free_port()
    message = refusal(Server(tmp_path, env={"QOD_POSTGRES_URL": f"postgres://qod:hunter2@127.0.0.1:{port}/qod"}))
    assert "cannot open the control store" in message
    assert "Connection refused" in message
    assert "hunter2" not in message


def test_a_key_that_is_not_the_certificates_is_refused(qod, tmp_path):
    (tmp_path / "key.pem").write_text("not a key")
    message = refusal(Server(tmp_path, "--tls-cert", qod.certificate, "--tls-key", tmp_path / "key.pem"))
    assert "key.pem are not a TLS certificate and its key" in message


def test_a_given_postgres_certificate_and_json_log(qod, tmp_path):
    """The shared server's Postgres stands in for the operator's."""
    with psycopg.connect((qod.data / "postgres/url").read_text(), autocommit=True) as postgres:
        postgres.execute("CREATE ROLE operator LOGIN CREATEDB CREATEROLE PASSWORD 'op'")
        postgres.execute("CREATE DATABASE control OWNER operator")
        url = f"postgres://operator:op@127.0.0.1:{postgres.info.port}/control"
    tls = shutil.copytree(qod.data / "tls", tmp_path / "tls")
    flags = ["--tls-cert", tls / "certificate.pem", "--tls-key", tls / "key.pem", "--log-format", "json"]
    tenant = {**TENANT, "name": "settings_elsewhere"}
    server = Server(tmp_path, *flags, manifest={"tenants": [tenant]}, env={"QOD_POSTGRES_URL": url})
    server.certificate = tls / "certificate.pem"
    with server:
        assert server.sql(tenant["name"], "p", "CREATE TABLE t AS SELECT 7", "FROM t") == [(7,)]
    assert not (server.data / "postgres").exists()
    assert not (server.data / "tls").exists()
    records = [json.loads(line) for line in server.log().splitlines() if line.startswith("{")]
    assert any(record["level"] == "INFO" and "stopping" in record["message"] for record in records)


@pytest.fixture(scope="module")
def tenant(qod):
    qod.apply({"tenants": [TENANT]})


@pytest.mark.usefixtures("tenant")
@pytest.mark.parametrize(
    ("login", "sql", "cause"),
    [
        ({"password": "guess"}, "SELECT 1", "password"),
        ({"tenant": ""}, "SELECT 1", "tenant"),
        ({"pool": ""}, "SELECT 1", "pool"),
        ({}, "SELEC 1", 'syntax error at or near "SELEC"'),
    ],
)
def test_a_clients_mistake_is_named(qod, login, sql, cause):
    login = {"tenant": "settings", "pool": "p", "user": "admin", "password": ADMIN_PASSWORD, **login}
    with (
        pytest.raises(dbapi.Error, match=cause),
        qod.connect(**login, headers={"superuser": "true"}) as connection,
        connection.cursor() as cursor,
    ):
        cursor.execute(sql)


@pytest.mark.usefixtures("tenant")
def test_the_private_postgres_wants_a_password_and_keeps_a_tenant_to_its_database(qod):
    url = (qod.data / "postgres/url").read_text()
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        psycopg.connect(url.replace(urlsplit(url).password, "guess"))
    with psycopg.connect(url) as postgres:
        assert postgres.execute("SHOW lc_messages").fetchone() == ("C",)
        reachable = postgres.execute(
            """SELECT datname FROM pg_roles,
                 unnest('{postgres,template1,qod,settings_db,settings_other}'::text[]) datname
               WHERE NOT rolsuper AND has_database_privilege(rolname, 'settings_db', 'CONNECT')
                 AND has_database_privilege(rolname, datname, 'CONNECT')"""
        )
        assert reachable.fetchall() == [("settings_db",)]


@pytest.mark.usefixtures("tenant")
def test_it_listens_on_loopback_and_keeps_its_secrets_private(qod):
    listening, arguments = [], []
    for process in [psutil.Process(qod.process.pid), *psutil.Process(qod.process.pid).children()]:
        # The DuckDBs that the manager runs for its checks come and go.
        with contextlib.suppress(psutil.NoSuchProcess):
            arguments += process.cmdline()
            listening += [c.laddr for c in process.net_connections() if c.status == psutil.CONN_LISTEN]
    assert len(listening) == 5
    assert {address.ip for address in listening} == {"127.0.0.1"}

    secrets = [qod.data / name for name in ("master.key", "fleet.token", "tls/key.pem", "postgres/password")]
    assert {stat.S_IMODE(file.stat().st_mode) for file in secrets} == {0o600}
    shown = qod.log() + " ".join(arguments)
    assert not any(secret in shown for secret in [ADMIN_PASSWORD, *(file.read_text().strip() for file in secrets)])
