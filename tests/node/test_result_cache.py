"""A node answers a repeated query from memory, and nobody can tell but by the clock."""

import re
import sqlite3
from contextlib import closing

import pytest
from adbc_driver_manager import Error
from psycopg.errors import ObjectInUse

from chaos.faults import paused
from harness import wait_until
from harness.reference import in_process
from manager.rest import Tenant, store
from node.tenants import PASSWORD, manifest, outside_qod, processes, tenant, user

TENANT = "cached"
ON = {"catalog": "sales", "schema": "main", "table": "account"}
OWN_ROWS = {**ON, "predicateSql": "owner = ${user}"}


class Site:
    """The pools `bi`, `other`, `off` and `tiny` have one node each, on one database."""

    def __init__(self, server, folder):
        self.server, self.folder, self.connections = server, folder, []
        with closing(sqlite3.connect(folder / "source.sqlite")) as file:
            file.executescript("CREATE TABLE outside (n INTEGER); INSERT INTO outside VALUES (1)")
        (folder / "files").mkdir()
        (folder / "files/rows.csv").write_text("n\n1\n")

    def set_rules(self, *grants, **policies):
        """Those of alice. bob sees his own rows."""
        source = {"alias": "lite", "sqlite": {"path": str(self.folder / "source.sqlite")}}
        entry = tenant(TENANT, federatedSources=[source], fileRoots=[str(self.folder / "files")])
        [pool] = entry["pools"]
        entry["pools"] += [{**pool, "name": "other"}, {**pool, "name": "off", "nodeLimits": {"resultCacheMib": 0}}]
        entry["pools"] += [{**pool, "name": "tiny", "nodeLimits": {"resultCacheMib": 1}}]
        bob = user(TENANT, "bob", ("main", "account", "RO"), rowPolicies=[OWN_ROWS])
        self.server.apply(manifest([entry], user(TENANT, "alice", *grants, **policies), bob))

    def hits(self):
        pattern = rf'^qod_result_cache_hits_total{{.*tenant="{TENANT}".*}} (\d+)'
        return sum(map(int, re.findall(pattern, self.server.api("GET", "/metrics").text, re.MULTILINE)))

    def session(self, name=None, pool="bi"):
        """Gives a statement's rows, and whether they came from the cache."""
        self.connections.append(self.server.connect(TENANT, pool, name, PASSWORD))
        cursor = self.connections[-1].cursor()

        def run(sql, *parameters):
            before = self.hits()
            rows = cursor.execute(sql, parameters or None).fetchall()
            return rows, self.hits() > before

        return run


@pytest.fixture(scope="module")
def loaded(qod, tmp_path_factory):
    site = Site(qod, tmp_path_factory.mktemp("cached"))
    site.set_rules()
    return site


@pytest.fixture
def site(loaded):
    loaded.set_rules(("main", "*", "RO"))
    rows = "VALUES (1, 'alice', 'one'), (2, 'bob', 'two')"
    loaded.server.sql(TENANT, "bi", f"CREATE OR REPLACE TABLE account AS FROM ({rows}) t(id, owner, phone)")
    yield loaded
    while loaded.connections:
        loaded.connections.pop().close()


def warm(run, sql, *parameters):
    rows, _ = run(sql, *parameters)
    assert run(sql, *parameters) == (rows, True)
    return rows


def test_a_repeated_query_is_a_hit_in_any_session_of_its_user_and_is_audited(site):
    sql = "SELECT id AS audited FROM account ORDER BY id"
    assert site.session("alice")(sql) == ([(1,), (2,)], False)
    assert site.session("alice")(sql) == ([(1,), (2,)], True)

    def both():
        wanted = {"tenant": TENANT, "search": "AS audited"}
        items = site.server.api("GET", "/api/history", params=wanted).json()["items"]
        return len(items) == 2 and items

    for entry in wait_until(both, "both to be in the history"):
        assert (entry["rows"], entry["objects"]) == (2, ["sales.main.account"])


def test_each_wire_gets_its_own_encoding(site):
    assert warm(site.session("alice"), "SELECT sum(id)::INT FROM account") == [(3,)]
    with in_process("httpfs", "quack") as client:
        client.execute(site.server.attach(tenant=TENANT, pool="bi", user="alice", password=PASSWORD))
        before = site.hits()
        for _ in range(2):
            assert client.execute("FROM r.query('SELECT sum(id)::INT FROM account')").fetchall() == [(3,)]
        assert site.hits() == before + 1


def test_users_with_different_policies_never_share_an_entry(site):
    site.set_rules(("main", "*", "RO"), rowPolicies=[OWN_ROWS])
    sql = "SELECT phone FROM account ORDER BY id"
    assert warm(site.session(), sql) == [("one",), ("two",)]
    alice, bob = site.session("alice"), site.session("bob")
    assert [alice(sql), bob(sql)] == [([("one",)], False), ([("two",)], False)]
    assert [alice(sql), bob(sql)] == [([("one",)], True), ([("two",)], True)]


def test_a_changed_policy_or_grant_holds_for_what_was_cached(site):
    alice, sql = site.session("alice"), "SELECT phone FROM account ORDER BY id"
    assert warm(alice, sql) == [("one",), ("two",)]
    mask = {**ON, "column": "phone", "action": "mask", "transformSql": "'***'"}
    for policies, rows in [({"rowPolicies": [OWN_ROWS]}, [("one",)]), ({"columnPolicies": [mask]}, [("***",)] * 2)]:
        site.set_rules(("main", "*", "RO"), **policies)
        wait_until(lambda rows=rows: alice(sql) == (rows, True), "the policy to hold")

    def is_refused():
        try:
            return not alice(sql)
        except Error as error:
            return "access denied" in str(error)

    site.set_rules()
    wait_until(is_refused, "the revocation to hold")


def test_a_write_is_seen_at_once_wherever_it_was_made(site):
    site.server.sql(TENANT, "bi", "INSERT INTO account SELECT 0, '', '' FROM range(100)")
    with outside_qod(site.server, TENANT) as outside:
        alice, total = site.session("alice"), 3
        for write in [site.session(), site.session(pool="other"), outside.execute] * 3:
            assert warm(alice, "SELECT sum(id)::INT FROM account") == [(total,)]
            write("INSERT INTO account VALUES (10, 'bob', '')")
            total += 10
            assert alice("SELECT sum(id)::INT FROM account") == ([(total,)], False)


def test_a_changed_view_and_a_changed_entitlement_are_seen_at_once(site):
    admin, alice = site.session(), site.session("alice")
    admin("CREATE OR REPLACE TABLE allowed AS SELECT 1 AS id; CREATE OR REPLACE VIEW v AS SELECT id FROM account")
    site.set_rules(("main", "*", "RO"), rowPolicies=[{**ON, "predicateSql": "id IN (FROM allowed)"}])
    wait_until(lambda: alice("FROM v") == ([(1,)], True), "the policy to hold")
    admin("UPDATE allowed SET id = 2")
    assert warm(alice, "FROM v") == [(2,)]
    admin("CREATE OR REPLACE VIEW v AS SELECT phone FROM account")
    assert alice("FROM v") == ([("two",)], False)


def test_parameters_and_settings_are_part_of_the_key(site):
    alice, sql = site.session("alice"), "SELECT phone FROM account WHERE id = ?"
    assert [warm(alice, sql, 1), warm(alice, sql, 2), warm(alice, sql, 1)] == [[("one",)], [("two",)], [("one",)]]
    assert warm(alice, "SELECT max(id) / 4 FROM account") == [(0.5,)]
    alice("SET integer_division = true")
    assert warm(alice, "SELECT max(id) / 4 FROM account") == [(0,)]


def test_a_setting_counts_as_it_holds_however_it_was_set(site):
    admin, alice, sql = site.session(), site.session("alice"), "SELECT nullif(id, 1) FROM account ORDER BY 1 LIMIT 1"
    alice("SET null_order = 'nulls_first'; SET default_null_order = 'nulls_last'")
    assert warm(alice, sql) == [(2,)]
    alice("SET null_order = 'nulls_first'")
    assert warm(alice, sql) == [(None,)]

    assert warm(alice, "SELECT max(id) / 4 FROM account") == [(0.5,)]
    admin("SET GLOBAL integer_division = true")
    try:
        assert warm(alice, "SELECT max(id) / 4 FROM account") == [(0,)]
    finally:
        admin("SET GLOBAL integer_division = false")


def test_a_type_that_is_named_as_those_of_pivot_is_read_anew(site):
    run, sql = site.session(), "PIVOT (SELECT id, owner FROM account) ON owner IN __pivot_enum_x USING max(id)"
    for owner, number in [("alice", 1), ("bob", 2)]:
        assert run(f"CREATE TEMP TYPE __pivot_enum_x AS ENUM ('{owner}'); {sql}") == ([(number,)], False)
        # It has gone with its request, as PIVOT's own do.
        with pytest.raises(Exception, match="__pivot_enum_x does not exist"):
            run(sql)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT random() FROM account",
        "SELECT current_date FROM account",
        "SELECT age(TIMESTAMP '2020-01-01') FROM account",
        "SELECT localtimestamp FROM account",
        "SELECT '12:00'::TIMETZ FROM account",
        "SELECT list_transform([id], lambda x: (x || ':00')::TIMETZ::TEXT) FROM account",
        "FROM account, repeat('12:00'::TIMETZ::TEXT, 1)",
        "FROM account LIMIT length('12:00'::TIME WITH TIME ZONE::TEXT)",
        "SELECT list_transform([id], lambda x: uuid()::TEXT) FROM account",
        "SELECT count(*) FROM account, range(day(now()))",
        "FROM account USING SAMPLE 1",
        "FROM hides_the_clock",
        "SELECT hides_chance() FROM account",
        "FROM account, lite.outside",
        "SELECT count(*) FROM account, (DESCRIBE lite.outside)",
        "FROM account, '{folder}/files/rows.csv'",
        "SELECT count(*) FROM account, duckdb_tables()",
        "FROM account AT (VERSION => {earlier})",
        "SELECT 1",
    ],
)
def test_what_no_snapshot_decides_is_never_a_hit(site, sql):
    run = site.session()
    [(earlier,)], _ = run("FROM ducklake_current_snapshot('sales')")
    run("CREATE OR REPLACE VIEW hides_the_clock AS SELECT id, now() FROM account")
    run("CREATE OR REPLACE MACRO hides_chance() AS random()")
    sql = sql.format(folder=site.folder, earlier=earlier)
    assert [run(sql)[1] for _ in range(3)] == [False] * 3


@pytest.mark.parametrize(
    "predicate",
    [
        "now() > DATE '2020-01-01'",
        "'12:00'::TIMETZ::TEXT > '1'",
        "id IN (FROM lite.outside)",
        "id IN (FROM range(3) USING SAMPLE 3)",
    ],
)
def test_nor_is_a_query_whose_policy_no_snapshot_decides(site, predicate):
    site.set_rules(("main", "*", "RO"), rowPolicies=[{**ON, "predicateSql": f"id = 1 AND {predicate}"}])
    alice = site.session("alice")
    wait_until(lambda: alice("SELECT id FROM account")[0] == [(1,)], "the policy to hold")
    assert alice("SELECT id FROM account") == ([(1,)], False)


@pytest.mark.parametrize(
    ("statement", "count"),
    [
        ("BEGIN; DELETE FROM account WHERE id = 1", 1),
        ("CREATE TEMP TABLE account AS FROM range(5)", 5),
        ("SET search_path = 'lite.main,sales.main'", 2),
    ],
)
def test_a_session_that_sees_more_than_the_snapshot_neither_reads_nor_fills_the_cache(site, statement, count):
    plain, special, sql = site.session(), site.session(), "SELECT count(*) FROM account"
    assert warm(plain, sql) == [(2,)]
    special(statement)
    assert [special(sql), special(sql), plain(sql)] == [([(count,)], False), ([(count,)], False), ([(2,)], True)]


def test_a_pool_can_turn_it_off(site):
    run = site.session(pool="off")
    assert [run("SELECT count(*) FROM account") for _ in range(2)] == [([(2,)], False)] * 2


def test_it_keeps_within_its_size(site):
    run = site.session(pool="tiny")
    for large in ["FROM account, range(10000)", f"FROM account -- {'x' * 100_000}"]:
        assert [run(large)[1] for _ in range(2)] == [False] * 2
    # Forty of these are 2 MB.
    queries = [f"SELECT repeat('x', 50000), {n} FROM account LIMIT 1" for n in range(40)]
    for sql in queries:
        run(sql)
    wait_until(lambda: 0 < sum(run(sql)[1] for sql in queries) < len(queries), "some results to have made way")


def test_nothing_that_was_cached_outlives_a_restore_of_the_catalog(qod):
    acme = Tenant(qod, nodes=1)
    acme.sql("CREATE TABLE kept (n INT)")
    name, query = f"{acme.name}_sales", "FROM t WHERE COLUMNS(*) > 0"

    def when_unused(postgres, sql):
        postgres.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name])
        return postgres.execute(sql)

    with store(qod, dbname="postgres") as postgres:
        [(owner,)] = postgres.execute("SELECT datdba::regrole::text FROM pg_database WHERE datname = %s", [name])
        backup = f"CREATE DATABASE {name}_backup TEMPLATE {name} OWNER {owner}"
        wait_until(lambda: when_unused(postgres, backup), ignoring=ObjectInUse)
        wait_until(lambda: [acme.sql("CREATE OR REPLACE TABLE t AS SELECT 1 AS lost")], ignoring=Error)
        assert wait_until(lambda: acme.sql(query, query), ignoring=Error) == [(1,)]
        # The node sleeps through it, as an idle one would.
        with paused(*processes(qod, f"{acme.name}.")):
            postgres.execute(f"DROP DATABASE {name} WITH (FORCE)")
            postgres.execute(f"ALTER DATABASE {name}_backup RENAME TO {name}")
            # This commit takes the same snapshot id and schema version.
            with outside_qod(qod, acme.name) as outside:
                outside.execute("CREATE TABLE t AS SELECT 7 AS a, 8 AS b")
    assert wait_until(lambda: [acme.sql(query)], ignoring=Error) == [[(7, 8)]]
    assert "restored to an earlier state" in qod.log()
    acme.root.patch("", {"disabled": True})
