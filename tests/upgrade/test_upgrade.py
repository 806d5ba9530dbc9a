"""Every release opens the data folders of the ones before it, and leaves those of later ones alone."""

import json
import shutil
import time

import jwt
import pytest
import yaml
from adbc_driver_flightsql import dbapi

from chaos.faults import itself
from harness import Server, qod_command, stock_duckdb
from manager.rest import Rest, store, store_url
from node.tenants import outside_qod, tenant
from upgrade.keep import DATA, FOLDERS, dump
from upgrade.site import PASSWORD, PROVIDER_SECRET


@pytest.fixture(scope="module", params=sorted(FOLDERS.iterdir()), ids=lambda folder: folder.name)
def kept(request):
    return request.param


@pytest.fixture(scope="module")
def server(kept, tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("upgrade"), "--audit-retention-days", 0, env={"QOD_ADMIN_PASSWORD": "no"})
    # Its paths are those of a folder that has since moved.
    former = str(server.folder / "former")
    # A first start makes the cluster, and is held still while its contents are replaced.
    itself(server.start()).suspend()
    try:
        with store(server, dbname="postgres") as postgres:
            cluster = (kept / "cluster.sql").read_text().splitlines()
            postgres.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = 'qod'")
            for statement in ["ALTER DATABASE qod RENAME TO discarded", "CREATE DATABASE qod", *cluster]:
                postgres.execute(statement)
        for database in ("qod", "acme_sales"):
            with store(server, dbname=database) as postgres:
                postgres.execute((kept / f"{database}.sql").read_text().replace(DATA, former))
    finally:
        server.kill()
    shutil.copy(kept / "master.key", server.data)
    shutil.copytree(kept / "lake", server.data / "lake")
    with server:
        yield server


def within(old, new):
    """A later release may add keys."""
    if isinstance(old, dict):
        return all(key in new and within(old[key], new[key]) for key in old)
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return old == new


def test_its_configuration_and_audit_log_are_whole(kept, server):
    manifest = yaml.safe_load((kept / "manifest.yaml").read_text().replace(DATA, str(server.data)))
    manifest.pop("exportedAt", None), manifest.pop("exportedFrom", None)
    export = yaml.safe_load(server.cli("export").stdout)
    assert within(manifest, {**export, "users": [{"enabled": True, **user} for user in export["users"]]})
    audit = json.loads((kept / "answers.json").read_text())["audit"]
    assert {entry["kind"] for entry in audit} >= {"change", "login", "statement"}
    assert within(audit, Rest(server).items("/api/audit")[-len(audit) :])


def test_its_passwords_tokens_and_secrets_still_open(kept, server):
    token = json.loads((kept / "answers.json").read_text())["token"]
    assert Rest(server, token=token).get("/api/me")["username"] == "alice"
    assert Rest(server, "boss", PASSWORD, tenant="acme").items("/api/tenants/acme/users")
    Rest(server, "gone", PASSWORD, tenant="acme").refusal(401, "GET", "/api/me")
    signed = jwt.encode({"sub": "dana", "aud": "qod", "exp": time.time() + 600}, PROVIDER_SECRET)
    assert Rest(server, token=signed, tenant="globex").get("/api/me")["username"] == "dana"


def test_its_data_is_whole_under_its_policies_and_can_be_written(server):
    assert server.sql("acme", "bi", "FROM tiers") == [(1, 60), (2, 1)]
    assert server.sql("acme", "bi", "SELECT count(*) FROM customer AT (VERSION => 1)") == [(100,)]
    seen = "SELECT count(*), max(phone) FROM customer"
    assert server.sql("acme", "bi", seen, user="alice", password=PASSWORD) == [(31, "***")]
    with pytest.raises(dbapi.Error, match="access denied"):
        server.sql("acme", "bi", "SELECT ssn FROM customer", user="alice", password=PASSWORD)

    server.sql("acme", "bi", "INSERT INTO customer FROM customer")
    Rest(server).post("/api/tenants/acme/databases/sales/upkeep")
    attach = server.attach(tenant="acme", pool="bi", user="alice", password=PASSWORD)
    assert stock_duckdb(f"LOAD quack; LOAD httpfs; {attach}; FROM r.query('{seen}')").stdout == "62,***\n"


def upgrade_again(server):
    """For what stock DuckLake has written since, standing in for the first release, which had no corrections."""
    with store(server) as postgres:
        postgres.execute("UPDATE qodstate_database SET catalog_version = 1")
    server.stop()
    server.start()


def test_statistics_that_hid_rows_are_dropped_before_any_query(server):
    with outside_qod(server, "acme") as outside:
        outside.execute("""
            SET ducklake_default_data_inlining_row_limit = 0;
            CREATE TABLE widened AS SELECT 100 AS v;
            BEGIN; ALTER TABLE widened ALTER v TYPE BIGINT; INSERT INTO widened VALUES (5); COMMIT;
            INSERT INTO widened VALUES (6);
            BEGIN; CREATE TABLE added AS SELECT 1 AS id; ALTER TABLE added ADD v INT DEFAULT 100;
            INSERT INTO added VALUES (2, 5); COMMIT""")
    query = "SELECT (SELECT count(*) FROM widened WHERE v = 100), (SELECT count(*) FROM added WHERE v = 100)"
    assert server.sql("acme", "bi", query) == [(0, 0)]
    upgrade_again(server)
    assert server.sql("acme", "bi", query) == [(1, 1)]


def test_a_database_whose_main_schema_was_dropped_opens(server):
    server.apply({"tenants": [tenant("initech")]})
    with outside_qod(server, "initech") as outside:
        outside.execute("CREATE SCHEMA kept; CREATE TABLE kept.t AS SELECT 7; DROP SCHEMA main")
    upgrade_again(server)
    assert server.sql("initech", "bi", "FROM kept.t") == [(7,)]


def test_this_release_has_kept_a_folder():
    assert (FOLDERS / qod_command("--version").stdout.split()[1]).is_dir(), "run `make fixture`"


def test_a_store_from_a_newer_release_is_refused_untouched(qod, tmp_path):
    with store(qod) as postgres:
        postgres.execute("CREATE DATABASE newer")
    with Server(tmp_path, env={"QOD_POSTGRES_URL": store_url(qod).replace("/qod?", "/newer?")}) as server:
        pass
    with store(qod, dbname="newer") as postgres:
        postgres.execute("INSERT INTO _sqlx_migrations VALUES (9999, 'later', now(), true, '', 0)")
    before = dump(qod, "newer")
    (tmp_path / "more.yaml").write_text("{apiVersion: quack-on-demand/v1, kind: ConfigManifest, tenants: [{name: x}]}")
    failed = qod_command(*server.command[1:], "--manifest", tmp_path / "more.yaml", env=server.env, check=False)
    assert "a newer release of qod has upgraded the control store" in failed.stderr
    assert failed.returncode == 1
    assert dump(qod, "newer") == before
