"""What the manager says of access is what users get: readers, trials and previews, over generated roles and users."""

import contextlib
import random
import select
import socket
import sqlite3

import pytest
from pyarrow import ArrowException

from flight.raw import Raw
from harness import wait_until
from harness.seeds import seeds
from manager.rest import Tenant, on

PASSWORD = "a password"
COLUMNS = ["id", "owner", "phone", "amount"]
SET_UP = [
    """CREATE TABLE customer AS SELECT i AS id, 'u' || i % 4 AS owner, '555-' || i AS phone,
       (i * 1.25 + 100)::DECIMAL(9, 2) AS amount FROM range(12) r(i)""",
    "CREATE TABLE old_name AS FROM customer",
    "ALTER TABLE old_name RENAME TO renamed",
    "CREATE TABLE customer__dbt_tmp AS FROM customer",
    "CREATE TABLE members AS SELECT 'u1' AS who",
    "CREATE VIEW seen AS FROM customer WHERE current_user <> 'u3'",
]
READ = ["customer", "renamed", "seen", "customer__dbt_tmp"]
STATEMENTS = [
    "FROM customer",
    "SELECT id FROM seen",
    "SELECT phone FROM renamed",
    "DELETE FROM customer WHERE id = 99",
    "UPDATE renamed SET phone = '' WHERE id = 99",
    "INSERT INTO members SELECT 'a' WHERE false",
    "DROP TABLE renamed",
    "EXPLAIN FROM customer",
    "PRAGMA table_info('seen')",
    "USE sales.nowhere",
    "SET search_path = 'no' || 'where'",
    "PIVOT (SELECT id, phone FROM customer) ON phone USING count(id)",
]
PREDICATES = ["owner = current_user", "id < 5", "${user} IN (FROM members) AND id > 2"]
# Each changes every value, and the casts to the columns' types change what the last two give.
MASKS = [("phone", "'***'"), ("phone", "right(phone, 1)"), ("amount", "amount / 3"), ("amount", "id::VARCHAR")]


def generated(rng, tenant):
    def some(choices, most):
        return rng.sample(choices, rng.randint(0, most))

    def role():
        table = rng.choice(["customer", "customer", "old_name"])
        masks = [on(table, column=column, action="mask", transformSql=sql) for column, sql in some(MASKS, 1)]
        granted = [rng.choice(["*", "*", "customer", "seen", "renamed"]), *some(READ, 1)]
        return {
            "permissions": [on(name, verb=rng.choice(["RO", "RO", "RW", "ALL", "DDL"])) for name in granted],
            "rowPolicies": [on(table, predicateSql=sql) for sql in some(PREDICATES, 1)],
            "columnPolicies": masks + [on(table, column="phone", action="deny")] * (rng.random() < 0.25),
        }

    def pools():
        return rng.choice([[{"pool": "bi"}], [{"pool": "bi"}], [{}], [{"pool": "elsewhere"}], [{"pool": "off"}], []])

    owned, roles = {"tenant": tenant}, ["r0", "r1", "r2", "r3"]

    def user(name):
        login = {"username": name, "password": PASSWORD, "enabled": rng.random() < 0.85}
        return {**owned, **login, "roles": rng.sample(roles, 1), "groups": some(["g0", "g1"], 1), "poolGrants": pools()}

    return {
        "roles": [{**owned, "name": name, **role()} for name in roles],
        "groups": [{**owned, "name": name, "roles": some(roles, 1), "poolGrants": pools()} for name in ("g0", "g1")],
        "users": [user(f"u{number}") for number in range(6)],
    }


class Login:
    """What one user really gets. None is a refusal."""

    def __init__(self, tenant, username):
        self.client = Raw(tenant.server, tenant=tenant.name, pool="bi")
        with contextlib.suppress(ArrowException):
            self.client.handshake(username, PASSWORD)

    def rows(self, sql):
        try:
            return self.client.rows(sql)
        except (ArrowException, OSError) as error:
            refusal = str(error)
        assert "access denied" in refusal or "authorization" not in self.client.headers
        return None

    def is_allowed(self, sql):
        self.rows("BEGIN")
        allowed = self.rows(sql) is not None
        self.rows("ROLLBACK")
        return allowed


@pytest.fixture(scope="module")
def tenant(qod):
    tenant = Tenant(qod, nodes=1)
    tenant.root.post("databases", {"name": "other"})
    tenant.root.post("pools", {"name": "elsewhere", "tenantDb": "other", "roleDistribution": {"dual": 0}})
    tenant.root.post("pools", {"name": "off", "tenantDb": "sales", "disabled": True})
    tenant.sql(*SET_UP)
    yield tenant
    tenant.root.patch("", {"disabled": True})


def compare_reader(tenant, login, table, listed, trial):
    """Returns whether the user can read the table."""
    if login.rows(f"SELECT 1 FROM {table}") is None:
        assert listed == []
        return False
    assert listed
    whole = {row[0]: row for row in tenant.sql(f"FROM {table}")}
    usable = [column for column in COLUMNS if login.rows(f"SELECT {column} FROM {table}") is not None]
    rows = login.rows(f"SELECT {', '.join(usable)} FROM {table}")
    changed = {column for row in rows for column, value in zip(usable, row, strict=True) if value not in whole[row[0]]}
    for reader in listed:
        assert reader["filtered"] == (len(rows) < len(whole)) or (table, reader["username"]) == ("seen", "u3")
        assert set(reader["deniedColumns"]) == set(COLUMNS) - set(usable)
        assert set(reader["maskedColumns"]) >= changed
        assert not rows or {column for column in reader["maskedColumns"] if column != "amount"} <= changed
    preview = trial("SELECT 1", preview=on(table, columns=COLUMNS))["previewSql"]
    assert sorted(tenant.sql(preview)) == sorted(rows)
    return True


@pytest.mark.slow
def test_readers_trials_and_previews_are_what_users_get(tenant):
    reads, trials = set(), set()
    for seed in seeds(quick=2):
        rng = random.Random(seed)
        manifest = generated(rng, tenant.name)
        tenant.root.apply(manifest)
        readers = {table: tenant.boss.items("databases/sales/readers", schema="main", table=table) for table in READ}
        assert all(any(each["superuser"] and each["username"] == "admin" for each in of) for of in readers.values())

        for username in (user["username"] for user in manifest["users"]):
            login = Login(tenant, username)

            def trial(sql, username=username, **more):
                return tenant.boss.post("databases/sales/trials", {"username": username, "sql": sql, **more})

            with contextlib.closing(login.client):
                for table in READ:
                    listed = [reader for reader in readers[table] if reader["username"] == username]
                    reads.add(compare_reader(tenant, login, table, listed, trial))
                for sql in rng.sample(STATEMENTS, 3):
                    allowed = trial(sql)["allowed"]
                    assert allowed == login.is_allowed(sql), f"{username}: {sql}"
                    trials.add(allowed)
    assert reads == trials == {True, False}


def test_a_preview_shows_an_admin_nothing_that_they_could_not_read(tenant):
    def as_boss(sql):
        try:
            return tenant.sql(sql, user="boss", password="boss-password")
        except Exception as error:
            return str(error)

    def hold(**role):
        tenant.root.put("roles/previewer", {"name": "previewer", **role})

    draft = {"name": "analyst", "permissions": [on("customer", verb="RO")]}
    draft["columnPolicies"] = [on("customer", column="phone", action="mask", transformSql="(FROM members)")]
    trial = {"username": "alice", "sql": "SELECT 1", "roles": [draft], "preview": on("customer", columns=["phone"])}
    preview = tenant.boss.post("databases/sales/trials", trial)["previewSql"]
    hold(permissions=[on("customer", verb="RO")])
    tenant.root.patch("users/boss", {"roles": ["previewer"], "poolGrants": [{}]})
    assert "access denied" in as_boss(preview)
    for table in ("members", "customer"):
        hold(permissions=[on("*", verb="RO")], rowPolicies=[on(table, predicateSql="false")])
        assert "access denied" in as_boss(preview)
    hold(permissions=[on("*", verb="RO")])
    assert set(as_boss(preview)) == {("u1",)}
    with pytest.raises(Exception, match="qod_preview is for admins"):
        tenant.alice_sql(preview)


def test_the_verdict_in_a_preview_gives_its_author_no_rights(tenant):
    tenant.root.put("roles/previewer", {"name": "previewer", "permissions": [on("customer", verb="RO")]})
    tenant.root.patch("users/boss", {"roles": ["previewer"], "poolGrants": [{}]})
    draft = {"name": "analyst", "permissions": [on("*", verb="RO")]}
    trial = {"username": "alice", "sql": "SELECT 1", "roles": [draft], "preview": on("customer", columns=["id"])}
    preview = tenant.boss.post("databases/sales/trials", trial)["previewSql"]
    assert '"superuser":false' in preview
    forged = preview.replace('"superuser":false', '"superuser":true')
    with pytest.raises(Exception, match="a preview cannot explain"):
        tenant.sql(
            forged.replace(" LIMIT ", ", qod_explain_access('FROM members') LIMIT "),
            user="boss",
            password="boss-password",
        )


def test_a_trial_follows_a_script_and_the_steps_of_a_statement(tenants):
    acme = tenants(nodes=1)
    acme.sql("CREATE SCHEMA hr", *(f"CREATE TABLE {name} (id INT)" for name in ("t", "hr.t", "hr.own", "hr.shaped")))
    grants = [on("t", verb="RO"), on("own", "sales", "hr", verb="ALL"), on("shaped", "sales", "hr", verb="DDL")]
    acme.root.put("roles/analyst", {"name": "analyst", "permissions": grants})
    for sql, allowed in {
        "USE sales.hr; FROM t": False,
        "USE sales.hr; FROM own": True,
        "ALTER TABLE hr.own ADD b BOOLEAN DEFAULT false": True,
        "ALTER TABLE hr.shaped ADD b BOOLEAN DEFAULT false": False,
    }.items():
        assert acme.boss.post("databases/sales/trials", {"username": "alice", "sql": sql})["allowed"] == allowed, sql
        with contextlib.nullcontext() if allowed else pytest.raises(Exception, match="access denied"):
            acme.alice_sql(sql)


def test_a_trial_refuses_the_writes_that_its_transaction_would(tenants, tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "a.sqlite")) as file:
        file.execute("CREATE TABLE t (id INT)")
    source = {"alias": "lite", "sqlite": {"path": str(tmp_path / "a.sqlite")}, "writable": True}
    acme = tenants(nodes=1, database={"federatedSources": [source]})
    acme.sql("CREATE TABLE t (id INT)")
    acme.root.put("roles/analyst", {"name": "analyst", "permissions": [on("t", verb="RW"), on("t", "lite", verb="RW")]})
    here, there = "INSERT INTO t VALUES (1)", "INSERT INTO lite.t VALUES (1)"
    for sql in (f"BEGIN READ ONLY; FROM t; COMMIT; {here}; {there}", f"BEGIN; {here}; COMMIT; BEGIN; {there}; COMMIT"):
        assert acme.boss.post("databases/sales/trials", {"username": "alice", "sql": sql})["allowed"]
        acme.alice_sql(sql)
    for sql, (told, error) in {
        f"BEGIN READ ONLY; {here}": ("read-only transaction", "read-only mode"),
        f"BEGIN; {here}; {there}": ("both sales and lite", "single attached database"),
    }.items():
        assert told in acme.boss.refusal(400, "POST", "databases/sales/trials", {"username": "alice", "sql": sql})
        with pytest.raises(Exception, match=error):
            acme.alice_sql(sql)


def test_readers_include_a_providers_roles_and_whom_a_view_tells_apart(tenants):
    acme = tenants(nodes=1)
    acme.sql("CREATE TABLE alice (n INT)", "CREATE TABLE admin (n INT)")
    acme.sql("CREATE VIEW mine AS FROM query_table(current_user())")
    acme.root.put("roles/analyst", {"name": "analyst", "permissions": [on("*", verb="RO")]})
    acme.root.post("users", {"username": "bob", "password": PASSWORD, "groups": ["analysts"]})
    acme.root.post("roles", {"name": "claimed", "permissions": [on("alice", verb="RO")]})

    def readers(table):
        listed = acme.boss.items("databases/sales/readers", schema="main", table=table)
        return {(reader["username"], reader["group"], reader["role"]) for reader in listed}

    assert acme.alice_sql("FROM mine") == []
    assert readers("mine") == {("alice", "analysts", "analyst"), ("admin", None, None)}
    before = readers("alice")
    provider = {"audience": "qod", "secret": "s" * 32, "allowPasswords": True}
    acme.root.patch("", {"authProvider": "jwt", "authConfig": provider})
    assert readers("alice") - before == {(None, None, "analyst"), (None, None, "claimed")}
    acme.root.patch("pools/bi", {"disabled": True})
    assert readers("alice") == set()


def test_a_trial_refuses_what_no_node_of_the_users_would_take(tenants):
    acme = tenants(nodes=1)
    acme.sql("CREATE TABLE t (n INT)")
    acme.boss.post("roles/analyst/grants", on("t", verb="RW"))

    def allowed(sql):
        return acme.boss.post("databases/sales/trials", {"username": "alice", "sql": sql})["allowed"]

    assert allowed("DELETE FROM t")
    acme.root.patch("pools/bi", {"roleDistribution": {"dual": 0, "readonly": 1}})
    assert (allowed("FROM t"), allowed("DELETE FROM t")) == (True, False)
    acme.root.patch("pools/bi", {"roleDistribution": {"writeonly": 1}})
    assert (allowed("FROM t"), allowed("DELETE FROM t"), allowed("FROM t; DELETE FROM t")) == (True, True, False)
    with pytest.raises(Exception, match="ask about one at a time"):
        allowed("EXPLAIN ANALYZE SET search_path = 'main'; FROM t")
    acme.root.patch("pools/bi", {"roleDistribution": {"readonly": 0, "writeonly": 1}})
    wait_until(lambda: {node["role"] for node in acme.root.items("/api/nodes", tenant=acme.name)} == {"writeonly"})
    for sql, expected in {
        "FROM t": False,
        "FROM t; DELETE FROM t": False,
        "DELETE FROM t; FROM t": True,
        "BEGIN; FROM t; COMMIT; FROM t": True,
        "CREATE TEMP TABLE mine AS FROM t": True,
    }.items():
        assert allowed(sql) == expected, sql
        with contextlib.nullcontext() if expected else pytest.raises(Exception, match=r"writeonly|reads"):
            acme.alice_sql(sql)


def test_answers_follow_a_policy_that_binds_by_user_and_a_draft_that_drops_one(tenants):
    acme = tenants(nodes=1)
    role = {"name": "analyst", "permissions": [on("*", verb="ALL")]}
    by_user = on("t", predicateSql="n IN (FROM range(if(${user} = 'alice', 1, error('no list'))))")
    acme.root.put("roles/analyst", {**role, "rowPolicies": [by_user]})
    acme.sql("CREATE TABLE t (n INT, m INT)", "CREATE VIEW v AS FROM duckdb_tables()")
    readers = acme.boss.items("databases/sales/readers", schema="main", table="t")
    assert {reader["username"] for reader in readers} == {"alice", "admin"}

    trial = {"username": "alice", "sql": "ALTER TABLE t DROP n"}
    assert not acme.boss.post("databases/sales/trials", trial)["allowed"]
    outcome = acme.boss.post("databases/sales/trials", {**trial, "roles": [role], "preview": on("v", columns=["sql"])})
    assert outcome["allowed"]
    with pytest.raises(Exception, match="a preview cannot list the catalog"):
        acme.sql(outcome["previewSql"])


@pytest.mark.parametrize("value", ["coalesce(${groups}[1], '')", "${user}", "current_user"])
def test_readers_leave_out_a_user_whose_own_values_break_a_policy(tenants, value):
    acme = tenants(nodes=1)
    acme.sql("CREATE TABLE t (team TEXT)")
    policy = on("t", predicateSql=f"regexp_matches(team, '^' || {value})")
    acme.root.put("roles/analyst", {"name": "analyst", "permissions": [on("*", verb="RO")], "rowPolicies": [policy]})
    acme.root.post("groups", {"name": "(eu"})
    acme.root.post("users", {"username": "(bob", "password": PASSWORD, "groups": ["analysts", "(eu"]})
    with pytest.raises(Exception, match="cannot be applied"):
        acme.sql("FROM t", user="(bob", password=PASSWORD)
    readers = acme.boss.items("databases/sales/readers", schema="main", table="t")
    assert {reader["username"] for reader in readers} == {"alice", "admin", None}


def test_a_trial_judges_time_travel_and_a_new_default_as_a_node_does(tenants):
    acme = tenants(nodes=1)
    acme.sql(
        "CREATE TABLE t (n INT)", "CREATE TABLE u (n INT)", "CREATE TABLE blocked (n INT)", "CREATE MACRO m() AS 1"
    )
    policy = on("t", predicateSql="n NOT IN (SELECT b.n FROM blocked b)")
    acme.root.put("roles/analyst", {"name": "analyst", "permissions": [on("*", verb="ALL")], "rowPolicies": [policy]})
    [(version,)] = acme.sql("FROM ducklake_current_snapshot('sales')")

    def allowed(sql):
        return acme.boss.post("databases/sales/trials", {"username": "alice", "sql": sql})["allowed"]

    past = f"FROM t AT (VERSION => {version})"
    assert "syntax error" in acme.boss.refusal(
        400, "POST", "databases/sales/trials", {"username": "alice", "sql": "SELEC"}
    )
    assert allowed(f"{past}; INSERT INTO u VALUES (1); FROM t")
    with pytest.raises(Exception, match="ask about one at a time"):
        allowed(f"BEGIN; INSERT INTO u VALUES (1); {past}")
    acme.sql("INSERT INTO blocked VALUES (1)")
    add = "ALTER TABLE u ADD c INT DEFAULT {}".format
    assert allowed(add("abs(1)"))
    for sql in (past, add("m()"), add("txid_current()"), add("current_setting('home_directory')")):
        with pytest.raises(Exception, match="access denied"):
            acme.alice_sql(sql)
        assert not allowed(sql), sql


def test_a_draft_keeps_its_place_among_a_users_roles(tenants):
    acme = tenants(nodes=1)
    acme.sql("CREATE TABLE t AS SELECT 'x' AS first")
    mask = on("t", column="first", action="mask", transformSql="${roles}[1]")
    role = {"name": "analyst", "permissions": [on("*", verb="RO")], "columnPolicies": [mask]}
    acme.root.put("roles/analyst", role)
    acme.root.post("roles", {"name": "builder"})
    acme.root.patch("users/alice", {"roles": ["builder"]})
    trial = {"username": "alice", "sql": "FROM t", "roles": [role], "preview": on("t", columns=["first"])}
    assert acme.sql(acme.boss.post("databases/sales/trials", trial)["previewSql"]) == acme.alice_sql("FROM t")


def test_readers_does_not_say_nobody_where_it_cannot_tell(tenants):
    acme = tenants(nodes=1)
    acme.root.put("roles/analyst", {"name": "analyst", "permissions": [on("*", verb="RO")]})
    acme.sql("CREATE VIEW v AS SELECT count(*) AS n FROM qod_explain_access('SELECT 1')")
    assert acme.alice_sql("FROM v") == [(0,)]
    with pytest.raises(Exception, match="is not known"):
        acme.boss.items("databases/sales/readers", schema="main", table="v")


def test_no_stored_code_starts_a_preview_in_its_callers_statement(tenants):
    acme = tenants(nodes=1)
    acme.sql("CREATE TABLE t AS SELECT 1 AS n")
    acme.root.put("roles/analyst", {"name": "analyst", "permissions": [on("*", verb="ALL")]})
    trial = {"username": "alice", "sql": "FROM t", "preview": on("t", columns=["n"])}
    preview = acme.boss.post("databases/sales/trials", trial)["previewSql"]
    body = f"FROM query(if(current_user() = 'alice', 'SELECT 1 AS n', $sql${preview}$sql$))"
    acme.alice_sql(f"CREATE VIEW v AS {body}", f"CREATE MACRO m() AS TABLE {body}", f"CREATE MACRO s() AS ({body})")
    assert acme.sql(preview) == [(1,)]
    for use in ("FROM v", "FROM m()", "SELECT s()", "FROM query('FROM v')"):
        with pytest.raises(Exception, match=r"UNAUTHORIZED.*cannot be called by a stored view or macro"):
            acme.sql(f"FROM t WHERE n IN ({use})")


def test_a_broken_policy_stops_only_the_previews_of_its_table(tenants):
    acme = tenants(nodes=1)
    acme.sql("CREATE TABLE t AS SELECT 1 AS n", "CREATE TABLE u AS FROM t")
    draft = {"name": "analyst", "permissions": [on("*", verb="RO")], "rowPolicies": [on("u", predicateSql="typo")]}
    trial = {"username": "alice", "sql": "SELECT 1", "roles": [draft]}
    answer = acme.boss.post("databases/sales/trials", {**trial, "preview": on("t", columns=["n"])})
    assert acme.sql(answer["previewSql"]) == [(1,)]
    assert "typo" in acme.boss.refusal(
        400, "POST", "databases/sales/trials", {**trial, "preview": on("u", columns=["n"])}
    )


def test_a_trial_of_a_preview_is_allowed_only_for_an_admin(tenants):
    acme = tenants(nodes=1)
    acme.sql("CREATE TABLE t AS SELECT 1 AS n")
    acme.root.put("roles/analyst", {"name": "analyst", "permissions": [on("t", verb="RO")]})
    acme.root.patch("users/boss", {"roles": ["analyst"], "poolGrants": [{}]})
    trial = {"username": "alice", "sql": "FROM t", "preview": on("t", columns=["n"])}
    preview = acme.boss.post("databases/sales/trials", trial)["previewSql"]
    for username, allowed in {"boss": True, "alice": False}.items():
        assert acme.boss.post("databases/sales/trials", {"username": username, "sql": preview})["allowed"] == allowed


def test_a_trial_stops_where_its_statement_would(tenants, tmp_path):
    acme = tenants(nodes=1)
    acme.sql("CREATE SCHEMA hr", "CREATE TABLE hr.layoffs (n INT)", "CREATE VIEW v AS FROM hr.layoffs")
    acme.root.put("roles/analyst", {"name": "analyst", "permissions": [on("*", verb="DDL")]})
    for sql, refused in {
        "FROM v": "sales.main.v",
        "EXPLAIN PREPARE p AS FROM v": "sales.main.v",
        f"COPY (SELECT 1) TO '{tmp_path}/a.csv'": f"{tmp_path}/a.csv",
    }.items():
        answer = acme.boss.post("databases/sales/trials", {"username": "alice", "sql": sql})
        assert [it["object"] for it in answer["objects"] if not it["allowed"]] == [refused]
        with pytest.raises(Exception, match="access denied"):
            acme.alice_sql(sql)


def test_readers_is_not_asked_about_a_system_view(acme):
    path = "databases/sales/readers?schema=information_schema&table=tables"
    assert "needs no grant" in acme.boss.refusal(400, "GET", path)


def test_readers_binds_no_view_as_a_superuser(tenants):
    acme = tenants(nodes=1)
    acme.root.put("roles/analyst", {"name": "analyst", "permissions": [on("*", verb="ALL")]})
    with socket.create_server(("127.0.0.1", 0)) as listener:
        scan = f"FROM postgres_scan('host=127.0.0.1 port={listener.getsockname()[1]} connect_timeout=2', 's', 't')"
        acme.alice_sql(f"CREATE VIEW v AS FROM query(if(current_user = 'admin', $${scan}$$, 'SELECT 1'))")
        readers = acme.boss.items("databases/sales/readers", schema="main", table="v")
        assert {"admin", "alice"} <= {it["username"] for it in readers}
        assert select.select([listener], [], [], 0)[0] == []


def test_saving_a_wildcard_policy_binds_no_view(tenants):
    acme = tenants(nodes=1)
    acme.root.put("roles/analyst", {"name": "analyst", "permissions": [on("*", verb="ALL")]})
    wait = "sleep_ms(if(current_user = 'alice', 0, 600000))::VARCHAR"
    acme.alice_sql(f"CREATE VIEW a AS FROM query(coalesce({wait}, 'SELECT 1 n'))", "CREATE TABLE t (n INT)")
    assert "typo" in acme.boss.refusal(400, "POST", "roles/analyst/row-policies", on("*", predicateSql="typo = 3"))
    assert "view" in acme.boss.refusal(400, "POST", "roles/analyst/row-policies", on("a", predicateSql="n = 3"))
