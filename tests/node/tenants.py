"""Tenants for these tests, and a way into their catalogs."""

import contextlib

import psycopg

from harness.reference import in_process

PASSWORD = "a password & more"


def tenant(name, nodes=1, **database):
    """A manifest entry with the database `sales` and the pool `bi`."""
    pool = {"name": "bi", "tenantDb": "sales", "roleDistribution": {"dual": nodes}}
    return {"name": name, "tenantDbs": [{"name": "sales", **database}], "pools": [pool]}


def user(tenant, name, *grants, **policies):
    """A role and its one user. Each grant is a schema, a table and a verb."""
    permissions = [{"catalog": "sales", "schema": s, "table": t, "verb": verb} for s, t, verb in grants]
    role = {"tenant": tenant, "name": name, "permissions": permissions, **policies}
    login = {"tenant": tenant, "username": name, "password": PASSWORD, "roles": [name], "poolGrants": [{"pool": "bi"}]}
    return role, login


def manifest(tenants, *users):
    return {"tenants": tenants, "roles": [role for role, _ in users], "users": [login for _, login in users]}


def catalog(server, tenant, database="sales"):
    """A superuser's connection to the Postgres database behind one of the tenant's."""
    url = (server.data / "postgres/url").read_text().strip()
    return psycopg.connect(url, dbname=f"{tenant}_{database}", autocommit=True)


@contextlib.contextmanager
def outside_qod(server, tenant):
    """A stock DuckDB that has the tenant's `sales` attached by itself, with DuckLake's own defaults."""
    with catalog(server, tenant) as postgres:
        [(login,)] = postgres.execute(
            "SELECT datdba::regrole::text FROM pg_database WHERE datname = current_database()"
        )
    url = (server.data / "postgres/url").read_text().replace("/qod?", f"/{tenant}_sales?")
    with in_process("postgres_scanner", "ducklake") as outside:
        yield outside.execute(f"ATTACH 'ducklake:postgres:{url}&options=-crole%3D{login}' AS sales; USE sales")


def processes(server, tenant):
    return [node for node in server.nodes() if tenant in node.cwd().rsplit("/", 1)[1]]
