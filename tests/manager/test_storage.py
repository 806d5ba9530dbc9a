"""Catalogs, data paths, S3, federated sources and upkeep."""

import contextlib
import sqlite3
from pathlib import Path

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from adbc_driver_manager import Error
from psycopg import sql
from pyarrow.fs import FileSelector

from harness import wait_until
from manager.rest import Rest, on, postgres_source, store

CRM_USER, CRM_PASSWORD = "crm reader's", 'it\'s "pä&ss" \\ word'


def object_store(s3, bucket="lake"):
    key_id, secret = s3.keys[bucket]
    return {"endpoint": s3.endpoint, "region": s3.region, "keyId": key_id, "secret": secret}


def parquet_files(s3, prefix):
    found = s3.files().get_file_info(FileSelector(prefix, allow_not_found=True, recursive=True))
    return [info.path for info in found if info.path.endswith(".parquet")]


@pytest.fixture(scope="module")
def crm(qod):
    setup = """CREATE TABLE contact (id int, email text, region text); CREATE TABLE deal (id int);
        INSERT INTO contact VALUES (1, 'a@example.com', 'eu'), (2, 'b@example.com', 'us')"""
    return postgres_source(qod, "crm", CRM_USER, CRM_PASSWORD, setup)


def test_a_join_of_a_lake_on_s3_with_postgres_obeys_a_mask_on_each(qod, tenants, s3, crm):
    sources = [{"alias": "crm", "postgres": crm}]
    acme = tenants(
        nodes=1, database={"dataPath": "s3://lake/joined", "objectStore": object_store(s3), "federatedSources": sources}
    )
    acme.sql("CREATE TABLE customer AS SELECT range AS id, '555-' || range AS phone FROM range(1000)")
    assert parquet_files(s3, "lake/joined")
    join = "SELECT id, phone, email FROM customer JOIN crm.public.contact USING (id) ORDER BY id"
    assert acme.sql(join) == [(1, "555-1", "a@example.com"), (2, "555-2", "b@example.com")]

    acme.boss.post("roles/analyst/grants", on("*", "*", "*", verb="RO"))
    with pytest.raises(Error, match="access denied"):
        acme.alice_sql(join)
    role = "roles/analyst"
    acme.boss.post(f"{role}/grants", on("contact", "crm", "public", verb="RW"))
    acme.boss.post(f"{role}/column-policies", on("customer", column="phone", action="mask", transformSql="'***'"))
    mask = on(
        "contact", "crm", "public", column="email", action="mask", transformSql="'@' || split_part(email, '@', 2)"
    )
    acme.boss.post(f"{role}/column-policies", mask)
    assert acme.alice_sql(join) == [(1, "***", "@example.com"), (2, "***", "@example.com")]
    assert acme.alice_sql("FROM crm.public.contact WHERE email = 'a@example.com'") == []
    acme.boss.post(f"{role}/row-policies", on("contact", "crm", "public", predicateSql="region = 'eu'"))
    assert acme.alice_sql(join) == [(1, "***", "@example.com")]

    for statement in ("FROM crm.public.deal", "FROM postgres_query('crm', 'SELECT * FROM contact')"):
        with pytest.raises(Error, match="access denied"):
            acme.alice_sql(statement)
    with pytest.raises(Error, match="read-only"):
        acme.sql("INSERT INTO crm.public.deal VALUES (1)")
    acme.boss.post("roles/analyst/grants", on("deal", "crm", "public", verb="RW"))
    trial = {"username": "alice", "sql": "INSERT INTO crm.public.deal VALUES (1)"}
    assert not acme.boss.post("databases/sales/trials", trial)["allowed"]
    tree = acme.boss.get("databases/sales/catalogs")
    assert [table["name"] for schema in tree[1]["schemas"] for table in schema["tables"]] == ["contact", "deal"]

    with store(qod) as postgres:
        tables = postgres.execute("SELECT tablename FROM pg_tables WHERE tablename LIKE 'qodstate%'").fetchall()
        rows = [
            postgres.execute(sql.SQL("SELECT t::text FROM {} t").format(sql.Identifier(*t))).fetchall() for t in tables
        ]
    processes = wait_until(lambda: [child.cmdline() for child in qod.descendants()], ignoring=psutil.Error)
    seen = str([rows, processes, qod.log(), acme.root.get("/api/manifest"), acme.root.get("/api/audit", limit=1000)])
    for secret in (s3.keys["lake"][1], "pä&ss", "alice-password"):
        assert secret not in seen
        assert secret.encode().hex() not in seen

    assert acme.boss.delete("databases/sales", confirm="sales", deleteFiles="true")["warnings"] == []
    assert parquet_files(s3, "lake/joined") == []


def test_sqlite_and_parquet_sources_are_governed_too(tenants, s3, tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "it's.sqlite")) as file:
        file.executescript("CREATE TABLE t (id INT, pin TEXT); INSERT INTO t VALUES (1, 'one'), (2, 'two'); ANALYZE")
    pq.write_table(pa.table({"id": [1, 2], "pin": ["one", "two"]}), "other/feed/a.parquet", filesystem=s3.files())
    feed = {"objectStore": object_store(s3, "other"), "tables": {"t": "s3://other/feed/*.parquet"}}
    sources = [{"alias": "lite", "sqlite": {"path": str(tmp_path / "it's.sqlite")}}, {"alias": "feed", "parquet": feed}]
    acme = tenants(nodes=1, database={"federatedSources": sources})
    for alias in ("lite", "feed"):
        query = f"FROM {alias}.main.t ORDER BY id"
        assert acme.sql(query) == [(1, "one"), (2, "two")]
        with pytest.raises(Error, match="access denied"):
            acme.alice_sql(query)
        acme.boss.post("roles/analyst/grants", on("t", alias, verb="RO"))
        acme.boss.post("roles/analyst/row-policies", on("t", alias, predicateSql="id = 2"))
        acme.boss.post("roles/analyst/column-policies", on("t", alias, column="pin", action="mask", transformSql="'x'"))
        assert acme.alice_sql(query) == [(2, "x")]
    with pytest.raises(Error, match="access denied"):
        acme.alice_sql("FROM read_parquet('s3://other/feed/a.parquet')")
    acme.boss.post("roles/analyst/grants", on("*", "lite", verb="RO"))
    assert acme.sql("SELECT stat FROM lite.sqlite_stat1") == [(b"2",)]
    with pytest.raises(Error, match="access denied"):
        acme.alice_sql("SELECT stat FROM lite.sqlite_stat1")


def test_a_source_that_is_down_shows_why_and_blocks_no_policy(qod, tenants, crm):
    wrong = {**crm, "password": "not-the-password"}
    acme = tenants(nodes=1, database={"federatedSources": [{"alias": "crm", "postgres": wrong}]})
    reason = wait_until(lambda: acme.boss.items("/api/nodes")[0]["reason"])
    acme.manifest["roles"][0]["rowPolicies"] = [on("customer", predicateSql="false")]
    warnings = acme.boss.apply({"roles": acme.manifest["roles"]})["warnings"]
    [warning] = [text for text in warnings if "protects nothing" not in text]
    for text in (reason, warning, acme.boss.refusal(424, "GET", "databases/sales/catalogs")):
        assert "password authentication failed" in text
        assert "not-the-password" not in text
    wait_until(qod.is_ready)


def test_each_catalog_has_a_login_that_opens_nothing_else(qod):
    root, long = Rest(qod), "x" * 63
    names = [("clash_a", "b"), ("clash", "a_b"), (long, "c"), (long, "d")]
    databases = {tenant: [{"name": name} for owner, name in names if owner == tenant] for tenant, _ in names}
    root.apply({"tenants": [{"name": tenant, "tenantDbs": listed} for tenant, listed in databases.items()]})
    catalogs = [root.get(f"/api/tenants/{tenant}/databases/{name}/status")["catalogDatabase"] for tenant, name in names]
    assert catalogs[0] == "clash_a_b"
    assert len(set(catalogs)) == len(names)

    with store(qod) as postgres:
        for catalog in catalogs:
            opens = postgres.execute(
                """SELECT d.datname FROM pg_database own, pg_database d
                   WHERE own.datname = %s AND d.datallowconn
                     AND has_database_privilege(own.datdba, d.oid, 'CONNECT')""",
                [catalog],
            )
            assert opens.fetchall() == [(catalog,)]


def test_paths_never_overlap(qod, tenants, tmp_path):
    tenants(database={"dataPath": f"{tmp_path}/lake", "fileRoots": [f"{tmp_path}/drop"]})
    (tmp_path / "link").symlink_to(tmp_path / "lake")
    root = tenants().root
    for settings, taken in [
        ({"dataPath": f"{tmp_path}/lake/inner"}, "a database's data path"),
        ({"dataPath": f"{tmp_path}/drop/inner"}, "a file root"),
        ({"fileRoots": [str(tmp_path)]}, "a database's data path"),
        ({"fileRoots": [f"{tmp_path}/link/main"]}, "a database's data path"),
        ({"fileRoots": [f"{tmp_path}/drop/sub"]}, "a file root"),
        ({"fileRoots": [f"{qod.data}/lake"]}, "the manager's data folder"),
        ({"dataPath": f"{tmp_path}/own", "fileRoots": [f"{tmp_path}/own/files"]}, "a file root"),
    ]:
        assert f"overlaps {taken}" in root.refusal(400, "POST", "databases", {"name": "second", **settings})
    root.post("databases", {"name": "second", "dataPath": f"{tmp_path}/lake2", "fileRoots": [f"{tmp_path}/dropped"]})
    assert "cannot change" in root.refusal(400, "PATCH", "databases/second", {"dataPath": f"{tmp_path}/lake3"})


def test_a_tenant_admin_reaches_no_host_file_no_local_server_and_no_other_tenants_data(qod, tenants, s3, crm, tmp_path):
    other = tenants(database={"dataPath": "s3://lake/theirs", "objectStore": object_store(s3)})
    acme = tenants(database={"dataPath": "s3://other/ours", "objectStore": object_store(s3, "other")})
    boss, source = acme.boss, {"alias": "s", "tenantDb": "sales"}
    catalog = other.root.get("databases/sales/status")["catalogDatabase"]
    for path, body in [
        ("databases", {"name": "d", "dataPath": str(tmp_path)}),
        ("databases", {"name": "d", "fileRoots": [str(tmp_path)]}),
        ("databases", {"name": "d", "dataPath": "s3://lake/new", "objectStore": object_store(s3)}),
        ("sources", {**source, "sqlite": {"path": f"{tmp_path}/file"}}),
        ("sources", {**source, "postgres": {**crm, "database": "qod"}}),
        ("sources", {**source, "postgres": {**crm, "database": catalog, "host": "localhost"}}),
        ("sources", {**source, "postgres": {**crm, "host": str(tmp_path)}}),
        ("sources", {**source, "postgres": {**crm, "host": "::ffff:127.0.0.1"}}),
    ]:
        assert "only a superuser" in boss.refusal(
            403,
            "POST",
            path,
            body,
        ), body
    for database in ("qod", catalog):
        body = {**source, "postgres": {**crm, "database": database}}
        assert "cannot be sources" in acme.root.refusal(400, "POST", "sources", body)
    assert "one host" in boss.refusal(
        400, "POST", "sources", {**source, "postgres": {**crm, "host": "127.0.0.1,localhost"}}
    )

    pasted = {**source, "postgres": {**crm, "password": "pasted\n"}}
    assert "control character" in acme.root.refusal(400, "POST", "sources", pasted)

    vhost = {"objectStore": {**object_store(s3), "urlStyle": "vhost"}, "tables": {"t": "s3://feed/t"}}
    assert "vhost" in boss.refusal(403, "POST", "sources", {**source, "disabled": True, "parquet": vhost})
    bare = {"objectStore": object_store(s3), "tables": {"t": "s3://feed"}}
    assert "s3:// path" in acme.root.refusal(400, "POST", "sources", {**source, "disabled": True, "parquet": bare})

    # Dry runs, since these name no endpoint and must not be attached if a check were missing.
    def rehearse(database):
        return boss.apply({"tenants": [{"name": acme.name, "tenantDbs": [database]}]}, dryRun="true", status=400)[
            "message"
        ]

    keys = {"keyId": "k", "secret": "s"}
    inside = {"name": "d", "dataPath": "s3://lake/theirs/main", "objectStore": keys}
    assert ("overlaps" in rehearse(inside), other.name in rehearse(inside)) == (True, False)
    told = acme.root.apply({"tenants": [{"name": acme.name, "tenantDbs": [inside]}]}, dryRun="true", status=400)
    assert f"`s3://lake/theirs/`, of database `sales` in tenant `{other.name}`" in told["message"]
    files = {"objectStore": keys, "tables": {"t": "s3://lake/the*/**"}}
    assert "overlaps" in rehearse({"name": "d", "federatedSources": [{"alias": "s", "parquet": files}]})
    assert "secret is missing" in rehearse(
        {"name": "sales", "dataPath": "s3://other/ours", "objectStore": {"keyId": "other-key"}}
    )
    assert boss.patch("databases/sales", {"description": "the secret stays"})["objectStore"]["keyId"] == "other-key"


def test_deleting_data_needs_its_name_and_leaves_the_files_unless_told(qod, tenants):
    acme = tenants(nodes=1)
    acme.sql("CREATE TABLE customer AS FROM range(1000)")
    kept = acme.boss.get("databases/sales/status")
    assert "confirm" in acme.boss.refusal(400, "DELETE", "databases/sales")
    assert "confirm" in acme.root.refusal(400, "DELETE", "", confirm="sales")
    [warning] = acme.boss.delete("databases/sales", confirm="sales")["warnings"]
    assert kept["dataPath"] in warning
    assert acme.boss.items("pools") == []

    acme.root.apply(acme.manifest)
    assert acme.sql("SELECT count(*) FROM duckdb_tables() WHERE database_name = 'sales'") == [(0,)]
    purged = acme.boss.get("databases/sales/status")
    assert acme.root.delete("", confirm=acme.name, deleteFiles="true")["warnings"] == []
    assert list(Path(kept["dataPath"]).rglob("*.parquet"))
    assert not Path(purged["dataPath"]).exists()
    with store(qod) as postgres:
        left = postgres.execute("SELECT datname FROM pg_database WHERE datname LIKE %s", [f"{acme.name}\\_%"])
        assert left.fetchall() == [(kept["catalogDatabase"],)]


def test_a_catalog_that_cannot_be_made_says_why_and_can_be_mended(acme, tmp_path):
    (tmp_path / "file").touch()
    assert "cannot create" in acme.root.refusal(
        424, "POST", "databases", {"name": "d", "dataPath": f"{tmp_path}/file/x"}
    )
    assert not acme.root.get("databases/d/status")["ready"]
    acme.root.patch("databases/d", {"dataPath": f"{tmp_path}/folder"})
    status = acme.root.get("databases/d/status")
    assert (status["ready"], status["problem"]) == (True, None)


def test_upkeep_runs_on_schedule_and_expires_snapshots_only_with_a_retention(qod, tenants):
    acme = tenants(nodes=1)
    inserts = [f"INSERT INTO t FROM range({size})" for size in (500, 500, 500, 1)]
    acme.sql("CREATE TABLE t (n BIGINT)", *inserts)
    status = acme.boss.get("databases/sales/status")

    def catalog(query):
        with store(qod, dbname=status["catalogDatabase"]) as postgres:
            return postgres.execute(query).fetchone()[0]

    live_files = "SELECT count(*) FROM ducklake_data_file WHERE end_snapshot IS NULL"
    assert catalog(live_files) == 4
    with store(qod) as postgres:
        due = "UPDATE qodstate_database SET upkeep_at = now() - interval '61 minutes' WHERE catalog_database = %s"
        postgres.execute(due, [status["catalogDatabase"]])
    [entry] = wait_until(lambda: acme.boss.items("/api/audit", kind="upkeep"))
    assert (entry["outcome"], entry["username"]) == ("ok", None)
    assert catalog("SELECT sum(record_count) FROM ducklake_data_file") == 1501
    assert catalog(live_files) == 1
    assert acme.sql("SELECT count(*) FROM t AT (VERSION => 2)") == [(500,)]

    catalog("UPDATE ducklake_files_scheduled_for_deletion SET schedule_start = now() - interval '2 days' RETURNING 1")
    acme.boss.patch("databases/sales", {"upkeep": {"snapshotRetentionDays": 0}})
    done = {step["step"]: step["count"] for step in acme.boss.post("databases/sales/upkeep")}
    assert done["expire_snapshots"] >= len(inserts)
    assert len(list(Path(status["dataPath"]).rglob("*.parquet"))) == 1
    assert acme.sql("SELECT count(*) FROM t") == [(1501,)]


def test_a_table_that_was_altered_can_be_read_after_upkeep(tenants):
    acme = tenants(nodes=1)
    acme.sql("CREATE TABLE t (n INT NOT NULL)", "INSERT INTO t VALUES (1)", "ALTER TABLE t ADD m INT")
    for rows in (2, 3):
        assert acme.sql("INSERT INTO t VALUES (2, 2)", "SELECT count(n) FROM t") == [(rows,)]
        acme.boss.post("databases/sales/upkeep")
        assert acme.sql("SELECT count(*), count(n), min(n) FROM t") == [(rows, rows, 1)]
    assert acme.sql("SELECT count(*) FROM t") == [(3,)]
    assert acme.sql("FROM t AT (VERSION => 2)") == [(1,)]


def test_a_writable_postgres_source_is_no_way_round_grants_and_policies(qod, tenants, crm):
    acme = tenants(nodes=1, database={"federatedSources": [{"alias": "crm", "postgres": crm, "writable": True}]})
    acme.sql("CREATE TABLE customer AS SELECT 1 AS id")
    role = {"name": "analyst", "permissions": [on("customer", verb="RO"), on("*", "crm", "public", verb="ALL")]}
    acme.root.put("roles/analyst", {**role, "rowPolicies": [on("customer", predicateSql="id IN (FROM crm.deal)")]})
    with pytest.raises(Error, match=r"a policy reads crm\.public\.deal"):
        acme.alice_sql("INSERT INTO crm.public.deal VALUES (1)")

    acme.sql("CREATE TABLE crm.public.box (n INT)")
    acme.alice_sql("INSERT INTO crm.public.box VALUES (1)")
    for statement in (
        "CREATE VIEW crm.public.v AS SELECT * FROM contact",
        "CREATE TABLE crm.public.t (x VARCHAR DEFAULT query_to_xml('table contact', 't', 'f', ''))",
        "CREATE TABLE IF NOT EXISTS crm.public.box (box BLOB)",
        "CREATE INDEX i ON crm.public.box (n)",
        "CREATE TYPE crm.public.mood AS ENUM ('a')",
        "CREATE SCHEMA IF NOT EXISTS crm.public",
        "USE crm.public; CREATE TABLE t AS SELECT 1",
        "ALTER TABLE crm.public.box ADD m INT",
        "ALTER TABLE IF EXISTS crm.public.missing RENAME TO loose",
        "USE crm.public; DROP TABLE IF EXISTS missing",
        "DROP TABLE crm.public.box",
    ):
        with pytest.raises(Error, match="in a Postgres or SQLite source is for superusers"):
            acme.alice_sql(statement)
    acme.alice_sql("USE crm.public; CREATE TEMP TABLE mine AS FROM box; DROP TABLE mine")

    acme.root.post("roles/analyst/grants", on("*", "crm", "*", verb="RO"))
    acme.root.post("roles/analyst/column-policies", on("contact", "crm", "public", column="email", action="deny"))
    assert acme.sql("SELECT count(*) FROM crm.pg_catalog.pg_stats")
    with pytest.raises(Error, match="access denied"):
        acme.alice_sql("SELECT count(*) FROM crm.pg_catalog.pg_stats")
    with pytest.raises(Error, match=r"a policy names crm\.public\.contact\.EMAIL"):
        acme.sql('ALTER TABLE crm.public.contact RENAME id TO "EMAIL"')

    acme.sql("CREATE TABLE crm.public.mine AS SELECT 1 AS id", "CREATE TABLE crm.public.listed AS FROM range(3) r(id)")
    acme.root.post("roles/analyst/row-policies", on("listed", "crm", "public", predicateSql="id IN (FROM mine)"))
    assert acme.alice_sql("FROM crm.public.listed") == [(1,)]

    acme.root.post("roles/analyst/row-policies", on("staged", "crm", "public", predicateSql="id = 1"))
    acme.sql("CREATE TABLE crm.public.staged__tmp (id INT)")
    with pytest.raises(Error, match=r"a policy names crm\.public\.staged__tmp"):
        acme.sql("ALTER TABLE crm.public.staged__tmp RENAME TO carried")
    acme.sql("ALTER TABLE crm.public.staged__tmp RENAME TO staged", "DROP TABLE crm.public.staged")


def test_a_sources_rows_are_changed_only_where_their_ids_are_unique(qod, tenants, crm, tmp_path):
    rows = "VALUES (1, 'eu', 'a'), (1, 'us', 'b')"
    with store(qod, dbname="crm", user=CRM_USER, password=CRM_PASSWORD) as postgres:
        postgres.execute(f"""CREATE SCHEMA ids; SET search_path = ids;
            CREATE TABLE whole (id INT, region TEXT, note TEXT) PARTITION BY LIST (region);
            CREATE TABLE "it's eu" PARTITION OF whole FOR VALUES IN ('eu');
            CREATE TABLE rest PARTITION OF whole DEFAULT;
            CREATE TABLE parent (LIKE whole); CREATE TABLE child () INHERITS (parent); INSERT INTO whole {rows}""")
    with contextlib.closing(sqlite3.connect(tmp_path / "a.sqlite")) as file:
        file.executescript(f"""CREATE TABLE plain (id INT, region TEXT, note TEXT); INSERT INTO plain {rows};
            CREATE TABLE named (RowId INT, region TEXT, note TEXT); INSERT INTO named {rows};
            CREATE TABLE keyed (rowid INTEGER PRIMARY KEY, region TEXT, note TEXT);
            CREATE TABLE replacing (id INT UNIQUE ON CONFLICT /**/ REPLACE, region TEXT);
            CREATE INDEX secret ON plain (id);
            CREATE TABLE odd (region TEXT, pin INT); INSERT INTO odd VALUES ('us', 'HIDDEN');
            CREATE TABLE computed (region TEXT, rowid INT AS (1)); CREATE VIRTUAL TABLE docs USING fts5(region);
            INSERT INTO keyed SELECT NULL, region, note FROM plain""")
    sources = [{"alias": "crm", "postgres": crm}, {"alias": "lite", "sqlite": {"path": str(tmp_path / "a.sqlite")}}]
    acme = tenants(nodes=1, database={"federatedSources": [{**source, "writable": True} for source in sources]})
    for table in ("crm.ids.whole", "crm.ids.parent", "lite.named"):
        merge = f"MERGE INTO {table} USING (SELECT 'eu' AS region) USING (region) WHEN MATCHED THEN DELETE"
        for statement in (f"UPDATE {table} SET note = 'x' WHERE region = 'eu'", f"DELETE FROM {table}", merge):
            with pytest.raises(Error, match="would update or delete the wrong rows"):
                acme.sql(statement)
    acme.sql("""UPDATE crm.ids."it's eu" SET note = 'x'""", "INSERT INTO crm.ids.whole VALUES (2, 'us', 'c')")
    assert acme.sql("SELECT note FROM crm.ids.whole ORDER BY note") == [("b",), ("c",), ("x",)]

    acme.root.post("roles/analyst/grants", on("*", "lite", verb="RW"))
    acme.root.post("roles/analyst/row-policies", on("*", "lite", predicateSql="region = 'eu'"))
    for table in ("lite.plain", "lite.keyed"):
        acme.alice_sql(f"UPDATE {table} SET note = 'x'")
        with pytest.raises(Error, match="does not pass its row policy"):
            acme.alice_sql(f"UPDATE {table} SET note = 'y', region = DEFAULT")
        assert acme.sql(f"SELECT region, note FROM {table} ORDER BY region") == [("eu", "x"), ("us", "b")]
        acme.alice_sql(f"DELETE FROM {table}")
        assert acme.sql(f"SELECT note FROM {table}") == [("b",)]
    for statement in ("INSERT INTO lite.replacing VALUES (1, 'eu')", "DELETE FROM lite.computed"):
        with pytest.raises(Error, match="would update or delete the wrong rows"):
            acme.alice_sql(statement)
    with pytest.raises(Error, match="shows rows of a table that is under a policy"):
        acme.alice_sql("FROM lite.docs_content")
    with pytest.raises(Error, match="HIDDEN"):
        acme.sql("FROM lite.odd")
    with pytest.raises(Error, match="could quote a hidden value") as failed:
        acme.alice_sql("FROM lite.odd")
    assert "HIDDEN" not in str(failed.value)
    by_docs = on("plain", "lite", predicateSql="region IN (SELECT region::VARCHAR FROM lite.main.docs)")
    role = {"name": "analyst", "permissions": [on("*", "lite", verb="RW")], "rowPolicies": [by_docs]}
    acme.root.put("roles/analyst", {**role, "columnPolicies": [on("*", "lite", column="region", action="deny")]})
    for statement, cause in {
        "SELECT rowid FROM lite.replacing": "access denied",
        "INSERT INTO lite.replacing (id) VALUES (1)": "replaces a row on conflict",
        "INSERT INTO lite.docs_content VALUES (9, 'us')": "a policy reads",
    }.items():
        with pytest.raises(Error, match=cause):
            acme.alice_sql(statement)
    acme.root.put("roles/analyst", {"name": "analyst", "permissions": [on("plain", "lite", verb="RO")]})
    for name in ("secret", "sqlite_autoindex_replacing_1", "missing"):
        with pytest.raises(Error, match=f"access denied: .*{name}"):
            acme.alice_sql(f"FROM lite.main.{name}")


def test_a_postgres_view_or_partition_is_no_way_round_a_policy(qod, tenants, crm):
    with store(qod, dbname="crm", user=CRM_USER, password=CRM_PASSWORD) as postgres:
        postgres.execute(f"""CREATE SCHEMA shared; SET search_path = shared;
            CREATE TABLE whole (region TEXT, pin TEXT) PARTITION BY LIST (region);
            CREATE TABLE eu PARTITION OF whole FOR VALUES IN ('eu'); CREATE TABLE rest PARTITION OF whole DEFAULT;
            INSERT INTO whole VALUES ('eu', 'a'), ('us', 'b'); CREATE TABLE acl AS SELECT 'eu' AS region;
            CREATE VIEW acl_view AS TABLE acl; CREATE TABLE free AS SELECT 1 AS n;
            CREATE TABLE lower_case (pin TEXT, code TEXT GENERATED ALWAYS AS (lower(pin)) STORED, n INT DEFAULT 1);
            INSERT INTO lower_case (pin) VALUES ('A'); CREATE TABLE regions (name TEXT PRIMARY KEY);
            CREATE TABLE base (region TEXT); CREATE TABLE defaulted (n INT DEFAULT 7, region TEXT, note TEXT);
            CREATE TABLE client (region TEXT REFERENCES regions ON DELETE CASCADE) INHERITS (base);
            CREATE TABLE {"n" * 63} (n INT);
            CREATE TABLE texts AS SELECT 'HIDDEN' AS pin; CREATE VIEW failing AS SELECT pin::INT FROM texts;
            CREATE VIEW inner_view AS SELECT pin AS code FROM whole;
            CREATE MATERIALIZED VIEW outer_view AS TABLE inner_view""")
    acme = tenants(nodes=1, database={"federatedSources": [{"alias": "crm", "postgres": crm, "writable": True}]})

    def at(table, **rest):
        return on(table, "crm", "shared", **rest)

    def hold(*grants, **policies):
        acme.root.put("roles/analyst", {"name": "analyst", "permissions": [at("*", verb="ALL"), *grants], **policies})

    def refusal(sql):
        with pytest.raises(Error) as refused:
            acme.alice_sql(sql)
        return str(refused.value)

    by_acl = {"rowPolicies": [at("whole", predicateSql="region IN (FROM crm.shared.acl_view)")]}
    hold(**by_acl)
    assert acme.alice_sql("FROM crm.shared.whole") == [("eu", "a")]
    for table in ("rest", "inner_view", "outer_view"):
        assert "shows rows of a table that is under a policy" in refusal(f"FROM crm.shared.{table}")
    assert "under a policy" in refusal("DROP TABLE crm.shared.rest")
    assert "a policy reads" in refusal("INSERT INTO crm.shared.acl VALUES ('us')")
    assert acme.alice_sql("INSERT INTO crm.shared.free VALUES (2)", "SELECT count(*) FROM crm.shared.free") == [(2,)]
    hold(columnPolicies=[at("rest", column="pin", action="deny")], **by_acl)
    assert "shows rows" in refusal("SELECT region FROM crm.shared.rest")
    hold(at("rest", verb="RO"), **by_acl)
    assert acme.alice_sql("FROM crm.shared.rest") == [("us", "b")]
    for change in ("UPDATE crm.shared.rest SET pin = ''", "INSERT INTO crm.shared.rest VALUES ('ap', '')"):
        assert "shows rows" in refusal(change)
    assert "is for superusers" in refusal("DROP TABLE crm.shared.rest")

    hold(rowPolicies=[at("client", predicateSql="region = 'eu'")])
    acme.alice_sql("INSERT INTO crm.shared.regions VALUES ('us')")
    assert "a foreign key would carry" in refusal("DELETE FROM crm.shared.regions")
    acme.alice_sql("UPDATE crm.shared.regions SET name = 'ap'")
    with pytest.raises(Error, match="commit the rename first"):
        acme.sql("BEGIN; ALTER TABLE crm.shared.free RENAME TO moved; DELETE FROM crm.shared.moved")
    hold(columnPolicies=[at("base", column="region", action="deny")])
    assert "a foreign key would carry" in refusal("DELETE FROM crm.shared.regions")

    hold(rowPolicies=[at("lower_case", predicateSql="code = 'a'")])
    for write in ("UPDATE crm.shared.lower_case SET pin = 'B'", "INSERT INTO crm.shared.lower_case (pin) VALUES ('B')"):
        assert "would work out crm.shared.lower_case.code itself" in refusal(write)
    hold(rowPolicies=[at("defaulted", predicateSql="region = 'eu'")])
    assert "does not pass" in refusal("INSERT INTO crm.shared.defaulted (note, region) VALUES ('', 'us')")
    acme.alice_sql("INSERT INTO crm.shared.defaulted (note, region) VALUES ('mine', 'eu')")
    assert acme.alice_sql("FROM crm.shared.defaulted") == [(7, "eu", "mine")]
    hold(rowPolicies=[at("defaulted", predicateSql="note IN (SELECT 'mine' FROM crm.shared.free WHERE n = 1)")])
    acme.alice_sql("INSERT INTO crm.shared.defaulted (note) VALUES ('mine')")
    assert "cannot be applied" in refusal("INSERT INTO crm.shared.defaulted (region) VALUES ('eu')")
    hold(rowPolicies=[at("failing", predicateSql="abs(pin) = 1")])
    for read in ("FROM crm.shared.failing", "FROM crm.shared.failing a, crm.shared.failing b"):
        assert "could quote a hidden value" in refusal(read)
    assert "over 63 bytes" in refusal(f"INSERT INTO crm.shared.{'n' * 64} VALUES (1)")

    hold(columnPolicies=[at("*", column="pin", action="mask", transformSql="'*'")])
    assert acme.alice_sql("FROM crm.shared.rest") == [("us", "*")]
    assert acme.alice_sql("FROM crm.shared.acl_view") == [("eu",)]
    assert "shows rows" in refusal("FROM crm.shared.inner_view")
    assert acme.alice_sql("FROM crm.shared.lower_case") == [("*", "*", 1)]

    acme.root.post("roles", {"name": "other", "columnPolicies": [at("eu", column="pin", action="deny")]})
    with pytest.raises(Error, match=r"a policy names crm\.shared\.eu\.pin"):
        acme.sql("ALTER TABLE crm.shared.whole RENAME pin TO open")


def test_a_postgres_table_is_never_read_through_a_definition_that_was_not_committed(qod, tenants, crm):
    with store(qod, dbname="crm", user=CRM_USER, password=CRM_PASSWORD) as postgres:
        postgres.execute("""CREATE SCHEMA cached;
            CREATE TABLE cached.person (id INT NOT NULL, ssn TEXT DEFAULT 'HIDDEN');
            INSERT INTO cached.person VALUES (1)""")
    acme = tenants(nodes=1, database={"federatedSources": [{"alias": "crm", "postgres": crm, "writable": True}]})
    replace = "CREATE OR REPLACE TABLE crm.cached.person"
    with qod.connect(acme.name, "bi", autocommit=False) as builder, builder.cursor() as cursor:
        cursor.execute(f"{replace} (person BLOB)")
        with pytest.raises(Error, match="another transaction is changing the definition of person"):
            acme.sql("FROM crm.cached.person")
        builder.rollback()
    assert acme.sql("FROM crm.cached.person") == [(1, "HIDDEN")]
    with pytest.raises(Error, match="broken"):
        acme.sql(f"{replace} AS SELECT CASE WHEN range = 0 THEN error('broken') END::BLOB AS person FROM range(1)")
    assert acme.sql("FROM crm.cached.person") == [(1, "HIDDEN")]

    table = "crm.cached.person"
    acme.sql(f"BEGIN; ALTER TABLE {table} DROP ssn; ALTER TABLE {table} ADD ssn INT[]; DESCRIBE {table}; ROLLBACK")
    assert acme.sql(f"FROM {table}") == [(1, "HIDDEN")]

    with pytest.raises(Error, match="violates not-null constraint") as failed:
        acme.sql("INSERT INTO crm.cached.person (id) VALUES (NULL)")
    assert "HIDDEN" not in str(failed.value)
