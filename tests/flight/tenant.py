"""A tenant with one database, and short ways to use it."""

import contextlib
import itertools
import re

import psutil

from flight.raw import Raw
from harness import wait_until_busy

PASSWORD = "a: pässword"
ENDLESS = "SELECT max(hash(i)) FROM range(1000000000000000) t(i)"
MANY_ROWS = "SELECT i FROM range({}) t(i)"

_names = itertools.count()


def fresh_name():
    return f"t{next(_names)}"


def run(connection, sql, parameters=None):
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return cursor.fetchall()


class Site:
    """alice may do anything in the database `lake`; other users get what `grant` gives them."""

    def __init__(self, server, tenant, **pools):
        self.server, self.tenant, self.pools = server, tenant, pools
        self.closing = contextlib.ExitStack()
        self.apply_pools(pools)
        self.grant("alice", {"*": "ALL"})
        self.owner = server.connect(tenant, "main", "alice", PASSWORD)

    def apply_pools(self, pools):
        pools = [{"name": name, "tenantDb": "lake", **pool} for name, pool in pools.items()]
        self.server.apply({"tenants": [{"name": self.tenant, "tenantDbs": [{"name": "lake"}], "pools": pools}]})

    def limit(self, **limits):
        """Sets the limits of the pool `limited` until the end of the test."""
        self.closing.callback(self.apply_pools, self.pools)
        self.apply_pools(self.pools | {"limited": self.pools["limited"] | {"limits": limits}})

    def grant(self, user, verbs, password=PASSWORD, **fields):
        """Creates or replaces a user, with a verb for each table."""
        permissions = [{"catalog": "lake", "schema": "*", "table": name, "verb": verbs[name]} for name in verbs]
        pools = [{"pool": pool} for pool in self.pools]
        entry = {"username": user, "password": password, "roles": [user], "poolGrants": pools, **fields}
        role = {"tenant": self.tenant, "name": user, "permissions": permissions}
        self.server.apply({"roles": [role], "users": [{"tenant": self.tenant, **entry}]})

    def adbc(self, user="alice", pool="main", **options):
        connection = self.server.connect(self.tenant, pool, user, PASSWORD, **options)
        self.closing.callback(connection.close)
        return connection

    def anonymous(self, pool="main", port=None, **headers):
        client = Raw(self.server, port, **{"tenant": self.tenant, "pool": pool, **headers})
        self.closing.callback(client.close)
        return client

    def raw(self, user="alice", **options):
        return self.anonymous(**options).handshake(user, PASSWORD)

    def sql(self, sql):
        return run(self.owner, sql)

    def table(self, definition="(a INTEGER)"):
        name = fresh_name()
        self.sql(f"CREATE TABLE {name} {definition}")
        return name

    def count(self, table):
        return self.sql(f"SELECT count(*) FROM {table}")[0][0]

    def metric(self, name, pool, **labels):
        wanted = [f'{key}="{value}"' for key, value in {"tenant": self.tenant, "pool": pool, **labels}.items()]
        samples = re.findall(rf"^{name}{{(.*)}} (\S+)$", self.server.api("GET", "/metrics").text, re.MULTILINE)
        return sum(float(value) for found, value in samples if all(label in found for label in wanted))

    def listed(self, what, **filters):
        return self.server.api("GET", f"/api/{what}", params={"tenant": self.tenant, **filters}).json()["items"]

    def running(self, sql):
        """The statements with this text that have reached a node."""
        return [statement for statement in self.listed("statements") if statement["sql"] == sql and statement["node"]]

    def busy_node(self, statement):
        """The process of a running statement's node, once that is at work."""
        [pid] = [pid for pid, node in self.ready_nodes().items() if node == statement["node"]]
        return wait_until_busy(psutil.Process(pid))

    def ready_nodes(self):
        """Their ids, by process id."""
        nodes = [node for node in self.listed("nodes") if node["state"] == "ready"]
        return {node["pid"]: node["id"] for node in nodes if psutil.pid_exists(node["pid"])}
