"""Logging in, and which calls share a session."""

import contextlib
import socket
import socketserver
import threading

import adbc_driver_manager as adbc
import pyarrow as pa
import pytest
from pyarrow import flight

from flight.messages import pb
from flight.raw import basic
from flight.tenant import PASSWORD, run
from harness.server import ADMIN_PASSWORD

ALICE = basic("alice", PASSWORD)


@contextlib.contextmanager
def port_forward(port):
    def copy(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def relay(client, *_):
        with socket.create_connection(("127.0.0.1", port)) as server:
            threading.Thread(target=copy, args=(server, client), daemon=True).start()
            copy(client, server)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), relay) as forwarder:
        forwarder.daemon_threads = True
        threading.Thread(target=forwarder.serve_forever, args=(0.05,), daemon=True).start()
        yield forwarder.server_address[1]
        forwarder.shutdown()


def test_padded_and_unpadded_basic_logins_succeed(site):
    site.grant("padded", {})
    padded = basic("padded", PASSWORD)
    assert padded.endswith("=")
    for header in padded, padded.rstrip("="):
        assert site.anonymous(authorization=header).rows("SELECT 1") == [(1,)]


def test_the_token_is_in_the_headers_and_queries_work_through_a_port_forward(site):
    with port_forward(site.server.flight_port) as port:
        client = site.raw(port=port)
        assert client.received["authorization"] == client.headers["authorization"]
        assert client.headers["authorization"].startswith("Bearer ")
        assert client.rows("SELECT 1") == [(1,)]


@pytest.mark.parametrize(
    ("headers", "cause"),
    [
        ({}, "`authorization` header is missing"),
        ({"authorization": ALICE, "tenant": ""}, "`tenant` header is missing"),
        ({"authorization": ALICE, "pool": " "}, "`pool` header is missing"),
        ({"authorization": basic("alice", "wrong")}, "password"),
        ({"authorization": "Basic ???"}, "base64"),
        ({"authorization": "Digest abc"}, "Basic or Bearer"),
        ({"authorization": "Bearer qod-session-0"}, "expired"),
    ],
)
def test_a_refused_login_names_its_cause(site, headers, cause):
    client = site.anonymous()
    client.headers = {name: value for name, value in (client.headers | headers).items() if value.strip()}
    for command in "SELECT 1", pb.CommandGetTables():
        with pytest.raises(flight.FlightUnauthenticatedError, match=cause):
            client.info(command)


def test_a_wrong_password_fails_the_handshake(site):
    with pytest.raises(flight.FlightUnauthenticatedError, match="password"):
        site.anonymous().handshake("alice", "wrong")
    with pytest.raises(adbc.ProgrammingError, match=r"UNAUTHENTICATED.*password"):
        site.server.connect(site.tenant, "main", "alice", "wrong")


def test_the_alias_headers_log_a_superuser_in(site):
    headers = {"x-qod-authorization": basic("admin", ADMIN_PASSWORD), "x-qod-superuser": "true"}
    assert site.anonymous(**headers).rows("SELECT current_database()") == [("lake",)]


def test_a_sessions_token_serves_no_other_pool(site):
    bearer = site.raw().headers["authorization"]
    with pytest.raises(flight.FlightUnauthenticatedError, match="another pool"):
        site.anonymous(pool="split", authorization=bearer).info("SELECT 1")


def test_basic_on_every_call_is_one_session_for_each_client(site):
    table, first, second = site.table(), site.anonymous(authorization=ALICE), site.anonymous(authorization=ALICE)
    first.table("BEGIN")
    token = first.received["authorization"]
    first.table(f"INSERT INTO {table} VALUES (1)")
    assert first.received["authorization"] == token
    assert [client.rows(f"FROM {table}") for client in (first, second)] == [[(1,)], []]
    with pytest.raises(pa.ArrowInvalid, match="no transaction is active"):
        second.table("COMMIT")


def test_adbc_connections_with_one_authorization_header_have_their_own_sessions(site):
    options = {"adbc.flight.sql.authorization_header": ALICE}
    headers = {"authorization": ALICE}
    for how in {"options": options, "headers": headers}, {"headers": headers}:
        first, second = site.adbc(None, **how), site.adbc(None, **how)
        run(first, "SET VARIABLE mine = 1")
        assert [run(connection, "SELECT getvariable('mine')") for connection in (first, second)] == [[(1,)], [(None,)]]


def test_a_cookie_carries_the_session_only_beside_the_credentials_that_opened_it(site):
    site.grant("stranger", {})
    first = site.anonymous(authorization=ALICE)
    first.table("SET VARIABLE mine = 1")
    for header, expected in (ALICE, 1), (basic("stranger", PASSWORD), None):
        other = site.anonymous(authorization=header, cookie=f"a=b; {first.received['set-cookie']}")
        assert other.rows("SELECT getvariable('mine')") == [(expected,)]


@pytest.mark.parametrize("change", [{"password": "another password"}, {"enabled": False}], ids=["password", "disabled"])
def test_a_changed_password_or_a_disabled_user_ends_sessions(site, change):
    site.grant("leaver", {}, enabled=True)
    clients = [site.raw("leaver"), site.anonymous(authorization=basic("leaver", PASSWORD))]
    unread = [client.info("SELECT 1") for client in clients]
    site.grant("leaver", {}, **change)
    for client, info in zip(clients, unread, strict=True):
        with pytest.raises(flight.FlightUnauthenticatedError):
            client.stream(info)
        with pytest.raises(flight.FlightUnauthenticatedError):
            client.info("SELECT 1")
