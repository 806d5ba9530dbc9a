"""Clients of the manager's two listeners, and a tenant to test with."""

import contextlib
import itertools
import threading
from urllib.parse import quote, urlsplit

import psycopg
import requests
from psycopg import sql
from werkzeug.serving import make_server

from harness import ADMIN_PASSWORD, stock_duckdb
from harness.server import manifest_text

# What a `Tenant` calls its things, by the parameter of a path.
NAMES = {"database": "sales", "source": "feed", "pool": "bi", "role": "analyst", "group": "analysts", "user": "alice"}

_numbers = itertools.count(1)


class Rest:
    """Each call asserts its status, which is any success unless `status` is given, and returns the JSON."""

    def __init__(self, server, user="admin", password=ADMIN_PASSWORD, *, tenant=None, token=None, base=""):
        self.server, self.base, self.http = server, base, requests.Session()
        if token is not None:
            self.http.headers["authorization"] = f"Bearer {token}"
        elif user is not None:
            self.http.auth = (user.encode(), password.encode())
        if tenant is not None:
            self.http.headers["x-qod-tenant"] = tenant

    def send(self, method, path, body=None, **options):
        url = self.server.url + (path if path.startswith("/") else f"{self.base}/{path}".rstrip("/"))
        return self.http.request(method, url, json=body, timeout=120, allow_redirects=False, **options)

    def call(self, method, path, body=None, *, status=None, data=None, if_match=None, **params):
        reply = self.send(method, path, body, params=params, data=data, headers={"If-Match": if_match})
        assert reply.status_code == status if status else reply.ok, (method, path, reply.status_code, reply.text)
        return reply.json() if reply.headers.get("content-type") == "application/json" else reply.text

    def get(self, path, **options):
        return self.call("GET", path, **options)

    def etag(self, path):
        return self.send("GET", path).headers["etag"]

    def items(self, path, **params):
        return self.get(path, **params)["items"]

    def post(self, path, body=None, **options):
        return self.call("POST", path, body, **options)

    def put(self, path, body=None, **options):
        return self.call("PUT", path, body, **options)

    def patch(self, path, body, **options):
        return self.call("PATCH", path, body, **options)

    def delete(self, path, **options):
        return self.call("DELETE", path, **options)

    def apply(self, manifest, **options):
        return self.post("/api/manifest", data=manifest_text(manifest).encode(), **options)

    def refusal(self, status, method, path, body=None, **options):
        error = self.call(method, path, body, status=status, **options)
        assert set(error) == {"code", "message"}
        return error["message"]


class Control:
    """Speaks to the verdict listener as a sidecar and a node do."""

    def __init__(self, server, data=None):
        self.url = f"http://127.0.0.1:{server.verdict_port}"
        self.token = ((data or server.data) / "fleet.token").read_text().strip()

    def post(self, call, body):
        headers = {"authorization": f"Bearer {self.token}"}
        return requests.post(f"{self.url}/control/{call}", json=body, headers=headers, timeout=120)

    def login(self, tenant, user=None, password=None, *, token=None, pool="bi", client="192.0.2.1", superuser=False):
        """`client` is only what the sidecar reports; nothing is sent there."""
        credential = {"token": token} if token else {"password": {"user": user, "password": password}}
        login = {"tenant": tenant, "pool": pool, "superuser": superuser, "wire": "flight", "client": client}
        return self.post("login", {**login, "credential": credential})

    def verdict(self, handle):
        return requests.get(f"{self.url}/verdict", headers={"authorization": f"Bearer {handle}"}, timeout=120)


class Tenant:
    """A fresh tenant: database `sales`, pool `bi`, an admin `boss`, and `alice`, who reads `customer` as an analyst."""

    def __init__(self, server, *, nodes=0, database=None, **settings):
        self.server, self.name = server, f"managed{next(_numbers)}"
        self.path = f"/api/tenants/{self.name}"
        self.root = Rest(server, base=self.path)
        self.boss, self.alice = self.rest("boss", "boss-password"), self.rest("alice", "alice-password")
        owned = {"tenant": self.name}
        self.manifest = {
            "tenants": [
                {
                    "name": self.name,
                    "tenantDbs": [{"name": "sales", **(database or {})}],
                    "pools": [{"name": "bi", "tenantDb": "sales", "roleDistribution": {"dual": nodes}}],
                    **settings,
                }
            ],
            "roles": [{**owned, "name": "analyst", "permissions": [on("customer", verb="RO")]}],
            "groups": [{**owned, "name": "analysts", "roles": ["analyst"], "poolGrants": [{"pool": "bi"}]}],
            "users": [
                {**owned, "username": "boss", "password": "boss-password", "kind": "admin"},
                {**owned, "username": "alice", "password": "alice-password", "groups": ["analysts"]},
            ],
        }
        self.root.apply(self.manifest)

    def rest(self, user=None, password=None, **options):
        return Rest(self.server, user, password, tenant=self.name, base=self.path, **options)

    def browser(self, user):
        """A client that has signed in as the console does, as a user whose password is `USER-password`."""
        browser = Rest(self.server, None, base=self.path)
        login = {"tenant": self.name, "username": user, "password": f"{user}-password", "cookie": True}
        browser.post("/api/session", login)
        browser.http.headers["x-qod-csrf"] = "1"
        return browser

    def sql(self, *statements, **login):
        return self.server.sql(self.name, "bi", *statements, **login)

    def alice_sql(self, *statements):
        return self.sql(*statements, user="alice", password="alice-password")

    def flight_with_token(self, token, sql):
        headers = {"authorization": f"Bearer {token}"}
        with self.server.connect(self.name, "bi", headers=headers) as connection, connection.cursor() as cursor:
            cursor.execute(sql)
            return cursor.fetchall()

    def quack(self, sql, check=True, **token):
        attach = self.server.attach(tenant=self.name, pool="bi", **token)
        return stock_duckdb(f"LOAD quack; LOAD httpfs; {attach}; FROM r.query($sql${sql}$sql$)", check=check)


def on(table, catalog="sales", schema="main", **rule):
    return {"catalog": catalog, "schema": schema, "table": table, **rule}


def segment(name):
    return quote(name, safe="")


def store_url(server):
    return (server.data / "postgres/url").read_text().strip()


def store_port(server):
    return urlsplit(store_url(server)).port


def store(server, **overrides):
    """A connection to the server's private Postgres, as its superuser."""
    return psycopg.connect(store_url(server), autocommit=True, **overrides)


def postgres_source(server, database, user, password, setup):
    """The settings of a new Postgres source. It shares a server with the control store, and nothing else."""
    name, owner = sql.Identifier(database), sql.Identifier(user)
    with store(server) as postgres:
        postgres.execute(sql.SQL("CREATE ROLE {} LOGIN PASSWORD {}").format(owner, password))
        postgres.execute(sql.SQL("CREATE DATABASE {} OWNER {}").format(name, owner))
        postgres.execute(sql.SQL("REVOKE CONNECT ON DATABASE {} FROM PUBLIC").format(name))
    with store(server, dbname=database, user=user, password=password) as postgres:
        postgres.execute(setup)
    return {"host": "127.0.0.1", "port": store_port(server), "database": database, "user": user, "password": password}


@contextlib.contextmanager
def web_server(app):
    """Serves a WSGI application on loopback, and yields its URL."""
    server = make_server("127.0.0.1", 0, app, threaded=True)
    thread = threading.Thread(target=server.serve_forever)
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.port}"
    finally:
        server.shutdown()
        thread.join()
