"""A tenant in which `etl` may do anything, `builder` has only DDL, and `alice` may do anything under her policies."""

import contextlib
import re

from pyarrow import ArrowException

from flight.raw import Raw
from harness.server import ADMIN_PASSWORD
from node.tenants import PASSWORD, manifest, outside_qod, tenant, user


def on(table, **rest):
    return {"catalog": "sales", "schema": "main", "table": table, **rest}


class Lake:
    def __init__(self, server, name, sources=(), **policies):
        self.server, self.name, self.clients, self.closing = server, name, {}, contextlib.ExitStack()
        self.sources = list(sources)
        self.set_policies(**policies)

    def set_policies(self, *grants, **policies):
        users = [user(self.name, "etl", ("*", "*", "ALL")), user(self.name, "builder", ("*", "*", "DDL"))]
        users.append(user(self.name, "alice", ("*", "*", "ALL"), *grants, **policies))
        entry = tenant(self.name, federatedSources=self.sources)
        # These tables are tiny, so a second thread would only spin.
        entry["pools"][0]["nodeLimits"] = {"threads": 1}
        return self.server.apply(manifest([entry], *users))

    def client(self, username):
        if username not in self.clients:
            superuser = {"superuser": "true"} if username == "admin" else {}
            client = Raw(self.server, tenant=self.name, pool="bi", **superuser)
            self.closing.callback(client.close)
            self.clients[username] = client.handshake(username, ADMIN_PASSWORD if superuser else PASSWORD)
        return self.clients[username]

    def sql(self, username, *statements):
        """The last one's rows."""
        return [self.client(username).rows(sql) for sql in statements][-1]

    def outcome(self, username, sql):
        """The rows in a fixed order, or the error's text without what differs from one call to the next."""
        try:
            return sorted(map(repr, self.sql(username, sql)))
        except (ArrowException, OSError) as error:
            message = re.split(r"\. (?:Detail|gRPC client debug context): ", str(error))[0]
            return re.sub(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "<id>", message)

    def outside(self):
        """A stock DuckDB on the same catalog, which none of qod's rules bind."""
        if "" not in self.clients:
            self.clients[""] = self.closing.enter_context(outside_qod(self.server, self.name))
        return self.clients[""]

    def close(self):
        self.closing.close()
        self.server.api("PATCH", f"/api/tenants/{self.name}", json={"disabled": True})
