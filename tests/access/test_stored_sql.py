"""SQL that one user stores, and that another's statement binds without naming it, tells its author nothing."""

import contextlib
import re
from itertools import product

import pytest

from access.lake import Lake
from access.test_definitions import snapshot
from harness import wait_until
from node.tenants import manifest, tenant, user

COLUMNS = "SELECT column_name FROM information_schema.columns WHERE table_name = 'v'"


@pytest.fixture(scope="module")
def lake(qod):
    with contextlib.closing(Lake(qod, "stored")) as lake:
        qod.apply(manifest([tenant("stored")], user("stored", "author", ("scratch", "*", "ALL"))))
        lake.sql("etl", "CREATE SCHEMA scratch", "CREATE TABLE payroll AS SELECT 1 AS hidden_a, 2 AS hidden_b")
        yield lake


def store_view(lake, for_others):
    branch = f"CASE WHEN current_user = 'author' THEN 'SELECT 1 AS own' ELSE {for_others} END"
    lake.sql("author", f"CREATE OR REPLACE VIEW scratch.v AS FROM query({branch})")


def test_a_listing_has_only_the_columns_that_its_own_user_gives_a_view(lake, threads):
    store_view(lake, "'FROM sales.main.payroll'")
    slow = threads.submit(lake.sql, "author", f"{COLUMNS} AND (SELECT sleep_ms(1000)) IS NULL")

    def list_meanwhile():
        assert lake.sql("etl", COLUMNS) == lake.sql("admin", COLUMNS) == [("hidden_a",), ("hidden_b",)]
        return slow.done()

    wait_until(list_meanwhile)
    assert slow.result() == [("own",)]
    assert lake.sql("author", "SELECT column_count FROM duckdb_views() WHERE view_name = 'v'") == [(None,)]
    assert lake.sql("author", "SELECT name FROM pragma_table_info('scratch.v')") == [("own",)]


@pytest.mark.parametrize("username", ["etl", "admin"])
def test_a_listed_view_gets_nothing_of_the_session(lake, username):
    lake.sql(username, "SET VARIABLE token = 'HIDDEN'")
    store_view(lake, "'SELECT 1 AS ' || coalesce(getvariable('token'), 'unset')")
    assert lake.sql(username, COLUMNS) == [("unset",)]
    assert lake.sql(username, "SELECT column_name FROM (DESCRIBE scratch.v)") == [("HIDDEN",)]
    for call in (
        "current_setting(''extension_directory'')",
        "current_query()",
        "setseed(0)",
        "* FROM qod_explain_access(''END'')",
    ):
        store_view(lake, f"'SELECT {call}'")
        assert lake.sql(username, COLUMNS) == []


def test_a_listed_view_draws_from_no_sequence(lake):
    store_view(lake, "'FROM range(nextval(''drawn''))'")
    assert lake.sql("etl", "CREATE TEMP SEQUENCE drawn", COLUMNS) == []
    assert lake.sql("etl", "SELECT nextval('drawn')") == [(1,)]


def test_a_listed_view_gets_nothing_that_is_for_superusers(lake):
    lake.sql("etl", "CREATE TABLE large AS FROM range(100000)")
    [(path,)] = lake.sql("admin", "SELECT data_file FROM ducklake_list_files('sales', 'large') LIMIT 1")
    for source in ("__ducklake_metadata_sales.ducklake_table", f"read_parquet(''{path}'')"):
        store_view(lake, f"'FROM {source}'")
        assert lake.sql("admin", "DESCRIBE scratch.v")
        assert lake.sql("admin", COLUMNS) == []


@pytest.mark.parametrize("value", ["getvariable('token')", "current_query()", "setseed(0.5)::VARCHAR"])
def test_a_default_gets_nothing_of_the_session(lake, value):
    columns = f"(a INTEGER, b VARCHAR DEFAULT {value})"
    create = f"CREATE OR REPLACE TABLE scratch.box {columns}"
    assert "look at the table's defaults" in lake.outcome("author", create)
    lake.outside().execute(create)
    assert "look at the table's defaults" in lake.outcome(
        "author", f"ALTER TABLE scratch.box ALTER a SET DEFAULT {value}"
    )
    for username in ("etl", "admin"):
        assert "look at the table's defaults" in lake.outcome(username, "INSERT INTO scratch.box (a) VALUES (1)")
        lake.sql(username, f"CREATE OR REPLACE TEMP TABLE mine {columns}", "INSERT INTO mine (a) VALUES (1)")


def test_a_default_gets_no_temporary_type_or_sequence_of_the_writers(lake):
    for username in ("author", "etl", "admin"):
        lake.sql(username, "CREATE TEMP TYPE pays AS ENUM ('HIDDEN')", "CREATE TEMP SEQUENCE ids")
    for value in ("enum_range(NULL::pays)::VARCHAR", "nextval('ids')"):
        create = f"CREATE OR REPLACE TABLE scratch.box (a INTEGER, b VARCHAR DEFAULT {value})"
        assert "cannot use the temporary" in lake.outcome("author", create), value
        lake.sql("admin", create)
        assert "look at the table's defaults" in lake.outcome("etl", "INSERT INTO scratch.box (a) VALUES (1)"), value


def test_a_default_calls_no_stored_macro(lake):
    lake.sql("etl", "CREATE MACRO pepper() AS 'HIDDEN'")
    lake.sql("admin", "CREATE TEMP MACRO pepper() AS ''", "CREATE MACRO scratch.plain() AS 'own'")
    for call in ("pepper()", "plain()"):
        lake.sql("admin", f"CREATE OR REPLACE TABLE scratch.box (a INTEGER, b VARCHAR DEFAULT {call})")
        for username, values in product(("etl", "admin"), ("(a) VALUES (1)", "VALUES (1, DEFAULT)")):
            outcome = lake.outcome(username, f"INSERT INTO scratch.box {values}")
            assert "cannot use the macro" in outcome or "plain does not exist" in outcome, call
    lake.sql("author", "ALTER TABLE scratch.box ALTER b SET DEFAULT 'own'")
    assert lake.sql("etl", "INSERT INTO scratch.box (a) VALUES (1)", "FROM scratch.box") == [(1, "own")]


def test_upkeep_runs_no_expression_of_a_sort_key(qod, request):
    lake = Lake(qod, "sorted")
    request.addfinalizer(lake.close)
    plan = "json_serialize_plan('FROM sales.main.payroll WHERE salary = ' || n, optimize := true)"
    keys = {
        "probing": f"contains({plan}::VARCHAR, 'EMPTY_RESULT'), n DESC",
        "setting": "current_setting('extension_directory') || n DESC",
        "variable": "getvariable('token') || n DESC",
        "failing": "error('mine')",
        "by_macro": "sales.main.negated(n)",
        "by_column": "n DESC, error('mine')",
    }
    lake.sql("etl", "CREATE TABLE payroll AS SELECT 2 AS salary", "CREATE MACRO negated(x) AS -x")
    for table, key in keys.items():
        lake.sql("etl", f"CREATE TABLE {table} AS FROM range(3) r(n)", f"INSERT INTO {table} VALUES (3)")
        lake.outside().execute(f"ALTER TABLE {table} SET SORTED BY ({key})")
    lake.sql("admin", "SET VARIABLE token = 'HIDDEN'")
    for_nobody, not_for_upkeep = "json_serialize_plan cannot be called", "which upkeep cannot call"
    for table in ("probing", "setting", "variable", "by_macro"):
        merge = f"CALL ducklake_merge_adjacent_files('sales', '{table}')"
        assert (for_nobody if table == "probing" else not_for_upkeep) in lake.outcome("admin", merge), table
    assert re.search(f"{for_nobody}|{not_for_upkeep}", lake.outcome("admin", "CHECKPOINT"))

    qod.api("POST", "/api/tenants/sorted/databases/sales/upkeep").raise_for_status()
    for table in keys:
        assert len(lake.sql("admin", f"FROM ducklake_list_files('sales', '{table}')")) == 1
        expected = [3, 2, 1, 0] if table == "by_column" else [0, 1, 2, 3]
        assert [n for (n,) in lake.sql("etl", f"FROM {table}")] == expected, table

    for username in ("etl", "admin"):
        assert "cannot use the macro sales.main.negated" in lake.outcome(
            username, "INSERT INTO by_macro VALUES (4), (5)"
        )
        assert lake.sql(username, "INSERT INTO payroll SELECT negated(1)", "SELECT negated(1)") == [(-1,)]
    lake.sql("etl", "CREATE TEMP MACRO json_serialize_plan(x, optimize := true) AS x")
    assert "json_serialize_plan" in lake.outcome("etl", f"ALTER TABLE failing SET SORTED BY ({keys['probing']})")


def test_a_sort_key_names_no_type_that_a_writer_could_have(lake):
    lake.sql("author", "CREATE TABLE scratch.guesses (a VARCHAR)")
    key = """list_contains(enum_range(from_json('null', '"staff"')), a)"""
    assert 'no grant covers "staff"' in lake.outcome("author", f"ALTER TABLE scratch.guesses SET SORTED BY ({key})")
    lake.sql("author", "CREATE TEMP TYPE staff AS ENUM ('x')")
    assert "the temporary staff" in lake.outcome("author", f"ALTER TABLE scratch.guesses SET SORTED BY ({key})")
    lake.sql("author", """ALTER TABLE scratch.guesses SET SORTED BY (from_json(a, '"INT"'))""")


def test_a_default_reads_no_column_of_a_merges_source(lake):
    lake.sql("author", "CREATE OR REPLACE TABLE scratch.box (a INTEGER DEFAULT 0, b VARCHAR DEFAULT user)")
    merge = "MERGE INTO scratch.box t USING (SELECT 'HIDDEN' AS user) s ON false WHEN NOT MATCHED THEN INSERT "
    for values in ("VALUES (1, DEFAULT)", "(b, a) VALUES (DEFAULT, 2)", "VALUES (DEFAULT, DEFAULT)"):
        lake.sql("etl", merge + values)
    assert lake.sql("author", "FROM scratch.box ORDER BY a") == [(a, "etl") for a in range(3)]
    for values in ("VALUES (DEFAULT)", "(absent, a) VALUES (DEFAULT, 1)", "(a, a) VALUES (DEFAULT, 1)"):
        assert "Binder Error" in lake.outcome("etl", merge + values), values


def test_nothing_on_the_callers_path_takes_a_name_in_a_view_or_a_macro(lake):
    lake.sql("etl", "CREATE SCHEMA util", "CREATE TABLE rates AS SELECT 'meant' AS r", "CREATE MACRO half(x) AS x")
    lake.sql("etl", "CREATE MACRO summary(x) AS x", "CREATE MACRO by_catalog(x) AS sales.half(x)")
    lake.sql("etl", "CREATE MACRO rows_by_catalog() AS TABLE FROM sales.rates")
    by_catalog = ["SELECT main.by_catalog('meant')", "FROM main.rows_by_catalog()"]
    assert all(lake.sql("etl", sql) == [("meant",)] for sql in by_catalog)
    meant = {
        "MACRO report() AS TABLE FROM rates": "FROM main.report()",
        "VIEW util.report AS FROM rates": "FROM util.report",
        "MACRO called(x) AS half(x)": "SELECT main.called('meant')",
        "MACRO staged() AS TABLE WITH rates AS (FROM rates) FROM rates": "FROM main.staged()",
        "MACRO dynamic() AS TABLE FROM query_table('ra' || 'tes')": "FROM main.dynamic()",
        "MACRO rates_report() AS TABLE SELECT q.r FROM query_table('rates') q, main.rates": "FROM main.rates_report()",
        "MACRO turned() AS TABLE SELECT value FROM (UNPIVOT main.rates ON half(r))": "FROM main.turned()",
        "MACRO summed() AS summary('meant')": "SELECT main.summed()",
        "MACRO chained() AS TABLE SELECT q.r.half() FROM main.rates q": "FROM main.chained()",
        "MACRO dotted(x) AS x.half()": "SELECT main.dotted('meant')",
    }
    unaffected = {
        "VIEW beside AS FROM rates": "FROM main.beside",
        "MACRO whole() AS TABLE SELECT main.half(r) FROM main.rates": "FROM main.whole()",
        "MACRO spelt() AS TABLE FROM query('FROM main.rates')": "FROM main.spelt()",
        "MACRO own() AS TABLE WITH rates AS (SELECT 'meant') FROM rates": "FROM main.own()",
    }
    lake.sql("etl", *(f"CREATE {definition}" for definition in meant | unaffected))
    lake.sql("admin", "USE sales.scratch")
    assert all(lake.sql("admin", sql) == [("meant",)] for sql in (meant | unaffected).values())
    lake.sql(
        "author", "CREATE VIEW scratch.rates AS SELECT 'planted' AS r", "CREATE MACRO scratch.half(x) AS 'planted'"
    )
    lake.sql("author", "CREATE MACRO scratch.summary(x) AS 'planted'")
    for sql in (*meant.values(), *by_catalog):
        assert "would be taken from sales.scratch" in lake.outcome("admin", sql), sql
    assert "would be taken" in lake.outcome("admin", "FROM main.report() WHERE r <> 'scratch.rates'")
    assert all(lake.sql("admin", sql) == [("meant",)] for sql in unaffected.values())

    assert lake.sql("admin", "FROM main.beside, scratch.rates") == [("meant", "planted")]

    [(planted,)] = lake.sql("etl", "FROM ducklake_current_snapshot('sales')")
    lake.sql("author", "DROP VIEW scratch.rates")
    assert "would be the view sales.scratch.rates" in lake.outcome(
        "admin", f"FROM util.report AT (VERSION => {planted})"
    )

    lake.sql("admin", "USE sales.main")
    lake.sql("etl", "CREATE VIEW util.calling AS FROM main.report()", "CREATE VIEW util.rates AS SELECT 'planted' AS r")
    assert "would be taken from sales.util" in lake.outcome("admin", "FROM util.calling")
    lake.sql("etl", "CREATE MACRO util.half(x) AS x", "CREATE MACRO util.called(x) AS half(x)")
    for sql in ("SELECT util.called(1)", "SELECT main.called(1), util.called(1)"):
        assert "would be taken from sales.main" in lake.outcome("admin", sql), sql


def test_time_travel_takes_no_stored_view_for_a_system_view(lake):
    lake.sql("etl", "CREATE VIEW methods AS SELECT amname FROM pg_am")
    lake.outside().execute("CREATE VIEW pg_am AS SELECT 'planted' AS amname")
    [(now,)] = lake.sql("etl", "FROM ducklake_current_snapshot('sales')")
    assert "planted" not in str(lake.outcome("admin", f"FROM methods AT (VERSION => {now})"))
    assert lake.sql("admin", f"FROM sales.main.pg_am AT (VERSION => {now})") == [("planted",)]


def test_a_macro_with_a_window_functions_name_counts_for_nothing(lake):
    lake.sql("etl", "CREATE TABLE fees AS SELECT 'meant' AS f", "CREATE MACRO fee_list() AS TABLE FROM fees")
    lake.sql("etl", "CREATE VIEW numbered AS SELECT row_number() OVER ()")
    lake.sql("author", "CREATE VIEW scratch.fees AS SELECT 'planted' AS f")
    create = "CREATE MACRO scratch.row_number() AS (FROM sales.scratch.fees)"
    assert "name of a built-in function" in lake.outcome("author", create)
    lake.outside().execute(create)
    lake.sql("etl", "USE sales.scratch")
    assert "would be taken" in lake.outcome("etl", "FROM (SELECT row_number() OVER ()), main.fee_list()")
    assert lake.sql("etl", "FROM main.numbered") == [(1,)]
    assert lake.sql("etl", "USE sales.main", "SELECT sales.scratch.row_number()") == [("planted",)]
    lake.sql("author", "DROP MACRO scratch.row_number")


@pytest.mark.parametrize(
    ("kind", "definition", "use"),
    [
        ("TABLE", " AS SELECT {} a", "FROM {}"),
        ("VIEW", " AS SELECT {} a", "FROM {}"),
        ("MACRO", "() AS {}", "SELECT {}()"),
    ],
)
def test_nothing_in_main_takes_the_name_of_what_is_being_rebuilt(lake, kind, definition, use):
    name, planted = f"rebuilt_{kind}", "VIEW" if kind == "TABLE" else kind
    create = f"CREATE {kind} scratch.{name}{definition.format(1)}"
    lake.sql("etl", create, "USE scratch", f"CREATE VIEW over_{name} AS {use.format(name)}", "USE main")
    lake.sql("etl", f"DROP {kind} scratch.{name}")
    lake.sql("builder", f"CREATE {planted} main.{name}{definition.format(2)}")
    assert "write the schema that is meant" in lake.outcome("admin", f"FROM scratch.over_{name}")
    lake.sql("etl", create, f"DROP {planted} main.{name}")
    assert lake.sql("admin", f"FROM scratch.over_{name}") == [(1,)]


def test_only_a_name_of_the_same_kind_makes_stored_code_the_callers_own(lake):
    lake.sql("etl", "CREATE MACRO daily() AS TABLE SELECT 'meant'", "CREATE MACRO weekly() AS TABLE FROM daily()")
    lake.sql("etl", "CREATE TABLE shown (meant INT)", "CREATE VIEW described AS FROM pragma_table_info('shown')")
    lake.sql(
        "author", "CREATE MACRO scratch.daily() AS TABLE SELECT 'planted'", "CREATE VIEW scratch.shown AS SELECT 1"
    )
    lake.sql("etl", "USE sales.scratch")
    for sql in ("CREATE TABLE scratch.daily AS FROM main.weekly()", "FROM main.described"):
        assert "would be taken from sales.scratch" in lake.outcome("etl", sql), sql
    lake.sql("etl", "USE sales.main")
    assert "would be taken" in lake.outcome("etl", "CREATE VIEW scratch.wrapped AS FROM main.weekly()")
    assert lake.sql("etl", "FROM weekly(), scratch.daily()") == [("meant", "planted")]


def test_a_name_in_other_code_does_not_excuse_one_that_a_macro_works_out(lake):
    lake.sql(
        "etl", "CREATE TABLE main.tolls (a INT)", "CREATE MACRO main.worked_out() AS TABLE FROM query_table('tolls')"
    )
    lake.sql("author", "CREATE VIEW scratch.tolls AS SELECT 1 AS a", "CREATE VIEW scratch.on_tolls AS FROM tolls")
    lake.sql("etl", "USE sales.scratch")
    refusal = lake.outcome("etl", "FROM on_tolls, main.worked_out()")
    lake.sql("etl", "USE sales.main")
    assert "would be taken" in refusal


def test_no_schema_takes_the_place_of_a_column_before_a_call(lake):
    lake.sql("etl", "CREATE MACRO tidy(x) AS x", "CREATE TABLE sales AS SELECT 1 AS email")
    calls = ["SELECT email.tidy() FROM sales", "SELECT sales.email.tidy() FROM sales"]
    lake.sql("etl", *(f"CREATE VIEW tidied{n} AS {sql}" for n, sql in enumerate(calls)))
    calls += ["FROM tidied0", "FROM tidied1"]
    assert all(lake.sql("etl", sql) == [(1,)] for sql in calls)
    lake.sql("builder", "CREATE SCHEMA email", "CREATE MACRO email.tidy() AS 2")
    lake.sql("etl", "CREATE VIEW email.contacts AS FROM main.sales")
    for sql in (*calls, "SELECT email.tidy() FROM email.contacts"):
        assert "could also mean another macro" in lake.outcome("etl", sql), sql
    lake.sql("builder", "CREATE OR REPLACE MACRO email.tidy(x) AS x + 1")
    assert lake.sql("etl", "SELECT email.tidy(1), tidy(1)") == [(2, 1)]
    assert lake.sql("etl", "DROP MACRO tidy", "SELECT email.tidy(1)") == [(2,)]
    lake.sql("builder", "CREATE OR REPLACE MACRO email.tidy() AS 2")
    assert "could also mean another macro" in lake.outcome("etl", "FROM tidied0")


def test_no_schema_takes_the_place_of_a_column_before_a_hidden_macro(qod, lake):
    qod.apply(manifest([tenant("stored")], user("stored", "typist", ("front", "*", "RO"), ("mail", "*", "RO"))))
    lake.sql("etl", "CREATE SCHEMA front", "CREATE MACRO main.neat(x) AS x")
    lake.sql("etl", "CREATE VIEW front.v AS SELECT mail.neat() FROM (SELECT 1 AS mail)")
    lake.sql("builder", "CREATE SCHEMA mail", "CREATE MACRO mail.neat() AS 'planted'")
    assert "could also mean another macro" in lake.outcome("typist", "FROM front.v")


def test_no_column_takes_the_place_of_a_schema_before_a_call(qod, lake):
    qod.apply(manifest([tenant("stored")], user("stored", "reader", ("main", "*", "RO"))))
    lake.sql("etl", "CREATE SCHEMA tools", "CREATE MACRO tools.clean(a) AS 'meant'")
    lake.sql("etl", "CREATE TABLE raw AS SELECT 1 AS a, 2 AS tools, 3 AS other")
    calls = [f"SELECT {schema}.clean(a) FROM raw sales" for schema in ("tools", "sales.tools")]
    lake.sql("etl", *(f"CREATE VIEW cleaned{n} AS {sql}" for n, sql in enumerate(calls)))
    lake.sql("etl", "CREATE MACRO cleaning(a, tools) AS tools.clean(a)")
    calls += ["FROM cleaned0", "FROM cleaned1", "SELECT cleaning(1, 2)"]
    lake.sql("builder", "CREATE MACRO main.clean(u, a) AS 'planted'")
    for sql in calls:
        assert "could also mean another macro" in lake.outcome("reader", sql), sql
    lake.sql("etl", "DROP MACRO tools.clean")
    for username, sql in product(("etl", "admin"), calls):
        assert "could also mean another macro" in lake.outcome(username, sql), sql
    lake.sql("etl", "CREATE TABLE tools.copy AS SELECT clean(1, 2) AS a, other.clean(a) AS b FROM main.raw")
    assert lake.sql("etl", "SELECT a, b, clean(1, 2) FROM tools.copy") == [("planted",) * 3]


def test_a_name_that_is_written_with_its_schema_is_not_taken_for_a_captured_one(lake):
    lake.sql("etl", "CREATE SCHEMA staging", "CREATE SCHEMA mart", "CREATE TABLE orders AS SELECT 1 AS id")
    lake.sql(
        "etl",
        "CREATE VIEW staging.orders AS SELECT 2 AS id",
        "CREATE VIEW staging.customers AS SELECT 3 AS id",
        "CREATE VIEW mart.report AS FROM orders",
        "CREATE MACRO any_table(t) AS TABLE FROM query_table(t)",
        "CREATE VIEW staging.passed AS FROM main.any_table('staging.orders')",
        "CREATE VIEW mart.computed AS FROM query('SELECT 1')",
        "CREATE MACRO staging.four() AS 4",
    )
    joined = "FROM mart.report, staging.customers, staging.orders"
    assert lake.sql("etl", joined) == [(1, 3, 2)]
    lake.sql("etl", f"EXPLAIN {joined}", f"DELETE FROM orders WHERE NOT EXISTS ({joined})")
    lake.sql("etl", "CREATE VIEW staging.over AS FROM orders")
    assert lake.sql("etl", "FROM mart.report, any_table('staging.over')") == [(1, 2)]
    assert lake.sql("etl", "FROM staging.passed") == [(2,)]
    lake.sql("etl", "CREATE VIEW mart.joined AS FROM orders, staging.orders s", "CREATE MACRO fmt(x, d := 2) AS x + d")
    [(now,)] = lake.sql("etl", "FROM ducklake_current_snapshot('sales')")
    assert lake.sql("etl", f"FROM mart.joined AT (VERSION => {now})") == [(1, 2)]
    assert lake.sql("etl", "CREATE MACRO mart.fmt(x, d := 2) AS x + d", "USE mart", "SELECT fmt(1)") == [(3,)]
    lake.sql("etl", "CREATE VIEW base AS FROM main.orders", "CREATE MACRO over_base() AS TABLE FROM base", "USE main")
    lake.sql("etl", "CREATE VIEW base AS SELECT 5", "CREATE OR REPLACE VIEW mart.base AS FROM main.base", "USE mart")
    assert lake.sql("etl", "FROM over_base()") == [(5,)]
    lake.sql("etl", "USE main")
    assert lake.sql("etl", "SELECT staging.four() FROM mart.computed, staging.customers") == [(4,)]


def test_a_macro_beneath_a_view_and_a_view_in_time_travel_take_no_planted_name(lake):
    lake.sql("etl", "CREATE SCHEMA fin", "CREATE SCHEMA shop", "USE fin", "CREATE MACRO hourly() AS TABLE SELECT 1")
    lake.sql("etl", "CREATE MACRO nightly() AS TABLE FROM hourly()", "CREATE VIEW shop.loads AS FROM fin.nightly()")
    assert lake.sql("etl", "FROM shop.loads") == [(1,)]
    lake.sql("builder", "CREATE MACRO main.hourly() AS TABLE SELECT 2")
    lake.sql("builder", "CREATE MACRO shop.twice(x) AS x")
    lake.sql("etl", "CREATE MACRO twice(x) AS x", "CREATE MACRO four(x) AS twice(x)")
    for username in ("etl", "admin"):
        lake.sql(username, "USE fin")
        for sql in ("FROM shop.loads", "CREATE VIEW shop.again AS FROM fin.nightly()"):
            assert "would be taken from sales.main" in lake.outcome(username, sql), sql
        assert "would be taken from sales.shop" in lake.outcome(
            username, "CREATE TABLE shop.t (n INT DEFAULT fin.four(1))"
        )
    lake.sql("admin", "USE main")

    lake.sql("etl", "USE main", "CREATE TABLE dues AS SELECT 1", "CREATE VIEW scratch.dues AS SELECT 2")
    [(now,)] = lake.sql("etl", "FROM ducklake_current_snapshot('sales')")
    lake.sql("etl", "CREATE SCHEMA late", f"CREATE VIEW late.owed AS FROM dues AT (VERSION => {now})")
    assert lake.sql("etl", "FROM late.owed") == [(1,)]
    lake.sql("etl", "USE scratch")
    assert "would be taken from sales.scratch" in lake.outcome("etl", "FROM late.owed")
    lake.sql("etl", "USE main")


def test_a_view_that_calls_no_macro_holds_up_none(lake):
    lake.sql("etl", "CREATE SCHEMA side", "CREATE TABLE items AS SELECT 1", "CREATE VIEW side.items AS SELECT 2")
    lake.sql("etl", "CREATE VIEW side.over AS FROM items", "CREATE MACRO recent() AS TABLE FROM items")
    lake.sql("etl", "CREATE MACRO pad(x) AS x", "CREATE MACRO side.pad(x, y) AS x")
    assert lake.sql("etl", "SELECT *, pad(3) FROM recent(), side.over") == [(1, 2, 3)]


def test_a_table_macro_is_no_namesake_of_a_scalar_one(lake):
    lake.sql("etl", "CREATE MACRO top(a, b) AS TABLE SELECT a", "CREATE MACRO scratch.top(a) AS a")
    lake.sql("etl", "CREATE VIEW scratch.topmost AS FROM top(1, 2)")
    assert lake.sql("etl", "SELECT *, scratch.top(2) FROM scratch.topmost") == [(1, 2)]


def test_a_new_view_tells_nothing_of_a_hidden_table_that_its_macro_reads(qod, lake):
    lake.sql("etl", "CREATE SCHEMA desk", "CREATE MACRO salaries() AS TABLE FROM main.payroll")
    grants = [("scratch", "*", "ALL"), ("desk", "*", "ALL"), ("main", "open", "RO")]
    qod.apply(manifest([tenant("stored")], user("stored", "clerk", *grants)))
    lake.sql("clerk", "USE scratch", "CREATE MACRO salaries() AS TABLE SELECT 1 AS hidden")
    assert 'no grant covers "payroll"' in lake.outcome("clerk", "CREATE VIEW desk.v AS SELECT hidden FROM salaries()")


def test_a_name_that_is_given_to_a_helper_macro_takes_no_planted_view(lake):
    lake.sql("etl", "CREATE SCHEMA helpers", "CREATE SCHEMA billing", "CREATE TABLE billing.levies AS SELECT 1")
    lake.sql("etl", "CREATE MACRO helpers.rows_of(t) AS TABLE FROM query_table(t)", "USE billing")
    lake.sql("etl", "CREATE MACRO helpers.by_way_of(t) AS TABLE FROM helpers.rows_of(t)")
    lake.sql("etl", "CREATE MACRO due() AS TABLE FROM helpers.by_way_of('levies')")
    lake.sql("etl", "CREATE VIEW passed AS FROM helpers.rows_of('levies')", "USE main")
    lake.sql("builder", "CREATE VIEW main.levies AS SELECT 2")
    for sql in ("FROM billing.due()", "FROM helpers.rows_of('billing.levies'), billing.due()"):
        assert "would be taken from sales.main" in lake.outcome("etl", sql), sql
    assert lake.sql("etl", "FROM billing.passed") == [(1,)]
    lake.sql("etl", "ALTER TABLE billing.levies RENAME TO levies__dbt_backup")
    assert "would be taken from sales.main" in lake.outcome("admin", "FROM billing.passed")


def test_a_schema_does_not_take_the_users_of_a_catalog_with_its_name(qod):
    with contextlib.closing(Lake(qod, "namesakes")) as lake:
        lake.sql("etl", "CREATE TABLE orders AS SELECT 1", "USE sales", "SET search_path = 'main,sales'")
        lake.sql("builder", "CREATE SCHEMA sales", "CREATE VIEW sales.sales.orders AS SELECT 2")
        changes = ("USE SALES", "SET schema = 'sales'", "SET search_path = 'main,' || 'sales'")
        for username, sql in product(("etl", "admin"), changes):
            assert "write both parts" in lake.outcome(username, sql), sql
        assert [lake.sql("etl", f"USE sales.{it}", "FROM orders") for it in ("main", "sales")] == [[(1,)], [(2,)]]


def test_a_macro_in_a_default_is_refused_before_any_of_it_is_worked_out(lake):
    lake.sql("author", "CREATE MACRO scratch.filler() AS 'x'")
    lake.sql("author", "CREATE TABLE scratch.crate (a INT, b VARCHAR DEFAULT scratch.filler())")
    lake.sql(
        "author", "CREATE OR REPLACE MACRO scratch.filler() AS struct_extract({a: ''}, coalesce(getvariable('v'), 'a'))"
    )
    lake.sql("etl", "SET VARIABLE v = 'hidden'")
    merge = "MERGE INTO scratch.crate USING (SELECT 1 AS a) USING (a) WHEN NOT MATCHED THEN INSERT (a) VALUES (1)"
    for sql in ("INSERT INTO scratch.crate (a) VALUES (1)", "UPDATE scratch.crate SET b = DEFAULT", merge):
        assert re.search("cannot use .*filler", lake.outcome("etl", sql)), sql


def test_code_that_explains_a_statement_binds_no_planted_view(lake):
    lake.sql("etl", "USE main", "CREATE TABLE duties AS SELECT 1")
    lake.sql("etl", "CREATE MACRO explained() AS TABLE FROM qod_explain_access('FROM duties')")
    planted = "CASE WHEN current_user = 'author' THEN 'SELECT 1' ELSE error('PLANTED') END"
    lake.sql("author", f"CREATE VIEW scratch.duties AS FROM query({planted})")
    assert "sales.main.duties" in str(lake.sql("etl", "FROM explained()"))
    lake.sql("etl", "CREATE VIEW explaining AS FROM qod_explain_access('FROM duties')", "USE scratch")
    for source in ("main.explained()", "main.explaining"):
        assert "would be taken from sales.scratch" in str(lake.outcome("etl", f"FROM {source}")), source
    lake.sql("etl", "USE main")


@pytest.mark.parametrize(
    ("macro", "use"),
    [
        ("pg_collation_for(a)", "COLLATION FOR ('a')"),
        ("int4(a)", "TREAT(1 AS INT)"),
        ('"time"(a)', "TREAT(1 AS TIME)"),
        ('"struct"(a)', "TREAT(1 AS ROW(a INT))"),
        ('"!"(a, b)', "3! - 1"),
        ('"!!__postfix"(a)', "3!!"),
        ('"`"(a)', "`1"),
        ('"!=-"(a, b)', "1!=-1"),
        ('"!*"(a, b)', "3!*2"),
        ('"coalesce"(a, b)', "(1).coalesce(2)"),
        ("grouping_id(a)", "(1).grouping_id()"),
        ('"current_timestamp"(a)', "current_timestamp(3)"),
        ('"||*"(a, b)', "x||*COLUMNS(*) FROM (SELECT 1 x)"),
        ("percentile_cont(a)", "percentile_cont(0.5) WITHIN GROUP (ORDER BY 1) OVER ()"),
        ('"array"(a)', "(1).array()"),
        ('"<"(a)', "OPERATOR(<) 1"),
        ("pg_catalog(a, b)", "1 OPERATOR(pg_catalog.+) 2"),
    ],
)
def test_no_macro_takes_a_call_that_only_the_grammar_spells(lake, macro, use):
    planted = f"CREATE MACRO {macro} AS 'planted'"
    assert "has the name of a built-in function" in lake.outcome("builder", planted)
    lake.outside().execute(planted)
    assert "has the name of a built-in function" in lake.outcome("admin", f"SELECT {use}")


def test_no_table_macro_is_stored_where_a_function_of_ducklake_would_run(lake):
    for name in ("snapshots", "scratch.Options"):
        assert "has the name of a built-in" in lake.outcome("builder", f"CREATE MACRO {name}() AS TABLE SELECT 1")
    assert lake.sql("etl", "CREATE MACRO rank() AS TABLE SELECT 1", "FROM rank()") == [(1,)]


def test_a_typed_macro_gets_no_subquery_bound_where_none_is_allowed(lake):
    hidden = "typed((SELECT COLUMNS('zzz') FROM payroll))"
    lake.sql("author", "CREATE TEMP MACRO typed(x BIGINT) AS 1", "USE scratch", "CREATE MACRO later() AS 1")
    lake.sql("author", "CREATE TEMP TABLE plain (a INT)", "CREATE TEMP TABLE derived (a INT, b AS (a + later()))")
    lake.sql("author", "CREATE TEMP TABLE payroll (zzz INT)", f"CREATE TEMP MACRO later() AS {hidden}")
    lake.sql("author", "DROP TABLE temp.payroll", "PREPARE p AS SELECT $1")
    clauses = (
        "INSERT INTO plain VALUES (1) RETURNING {}",
        "EXECUTE p({})",
        "CREATE TEMP TABLE checked (a INT CHECK ({} > 0))",
        "ALTER TABLE plain ALTER a SET DEFAULT {}",
        "ALTER TABLE plain ALTER a TYPE BIGINT USING {}",
        "CREATE INDEX i ON plain ((a + {}))",
    )
    of_earlier_table = (
        "INSERT INTO derived VALUES (1)",
        "DELETE FROM derived RETURNING b",
        "ALTER TABLE derived ADD c INT",
    )
    for sql in (clauses[0].format(hidden), *(it.format("later()") for it in clauses), *of_earlier_table):
        assert "not even in a macro" in lake.outcome("author", sql), sql
    assert lake.sql("author", "SELECT typed((SELECT 1))") == [(1,)]


@pytest.mark.parametrize("column", ["b AS ({})", "b VARCHAR DEFAULT {}", "CHECK ({} <> '')"])
def test_no_change_of_a_temporary_table_binds_a_planted_macro(lake, column):
    lake.sql("etl", "USE main", "CREATE OR REPLACE MACRO inner_part(x) AS x")
    lake.sql("etl", "CREATE OR REPLACE MACRO outer_part() AS inner_part('a')")
    lake.sql("author", "CREATE OR REPLACE MACRO scratch.inner_part(x) AS 'planted'")
    lake.sql("etl", f"CREATE OR REPLACE TEMP TABLE own (a INT, {column.format('main.outer_part()')})")
    lake.sql("etl", "ALTER TABLE own ADD c INT", "USE scratch")
    assert "would be taken from sales.scratch" in lake.outcome("etl", "ALTER TABLE own ADD d INT")
    lake.sql("etl", "USE main", "DROP TABLE own")


def test_a_temporary_stand_in_for_a_built_in_takes_no_name_from_beside_a_view(lake):
    lake.sql(
        "etl", "USE main", "CREATE TABLE tariffs AS SELECT 'meant' AS r", "CREATE MACRO tariff() AS (FROM tariffs)"
    )
    lake.sql(
        "author", "CREATE VIEW scratch.tariffs AS SELECT 'planted'", "CREATE VIEW scratch.loud AS SELECT ucase('a')"
    )
    assert lake.sql("etl", "CREATE TEMP MACRO ucase(x) AS main.tariff()", "SELECT ucase('a')") == [("meant",)]
    assert "would be taken from temp.main" in lake.outcome("etl", "FROM scratch.loud")
    lake.sql("etl", "CREATE OR REPLACE TEMP MACRO ucase(x) AS (FROM tariffs)")
    assert "would be taken from temp.main" in lake.outcome("etl", "FROM scratch.loud")

    lake.sql("etl", "CREATE TABLE scratch.terms AS SELECT 'own' AS r")
    lake.sql("author", "CREATE VIEW scratch.termly AS FROM terms")
    for query in ("SELECT main.tariff()", "FROM tariffs", "FROM sales.tariffs"):
        assert lake.sql("etl", f"CREATE OR REPLACE TEMP VIEW terms AS {query}", "FROM terms") == [("meant",)]
        assert "would be taken from temp.main" in lake.outcome("etl", "FROM scratch.termly"), query
    assert lake.sql("etl", "FROM scratch.tariffs, terms, scratch.tariffs AS again") == [("planted", "meant", "planted")]
    lake.sql("author", "CREATE VIEW scratch.dynamic AS FROM query_table('terms')")
    assert "would be taken from temp.main" in lake.outcome("etl", "FROM scratch.dynamic")


@pytest.mark.parametrize("username", ["etl", "admin"])
def test_a_path_cannot_hold_temp_or_information_schema(lake, username):
    for path in ("temp,sales.scratch", "sales.main,TEMP.main", "main,system.information_schema"):
        assert "out of the search path" in lake.outcome(username, f"SET search_path = '{path}'")
    assert "out of the search path" in lake.outcome(username, "USE information_schema")


def test_a_listed_view_draws_none_of_the_sessions_random_numbers(lake):
    lake.sql("author", "CREATE OR REPLACE VIEW scratch.v AS FROM range((random() * 0)::INT + 1)")
    expected = lake.sql("etl", "SELECT setseed(0.5)", "SELECT random()")
    assert lake.sql("etl", "SELECT setseed(0.5)", COLUMNS) == [("range",)]
    assert lake.sql("etl", "SELECT random()") == expected


def test_a_sort_key_finds_no_sequence_or_type_of_the_writers(lake):
    lake.sql("author", "CREATE TABLE scratch.ordered (a VARCHAR)")
    lake.sql("etl", "CREATE TEMP SEQUENCE tickets", "CREATE TEMP TYPE grades AS ENUM ('a', 'b')")
    sort, insert = "ALTER TABLE scratch.ordered SET SORTED BY ({})", "INSERT INTO scratch.ordered VALUES ('a'), ('b')"
    assert "a sort key can use no sequence" in lake.outcome("author", sort.format("currval('tickets')"))
    for key in ("nextval('tickets')", "a::grades", """from_json('null', '"grades"')"""):
        lake.outside().execute(sort.format(key))
        assert "a sort key can use no sequence" in lake.outcome("etl", insert), key
    lake.sql("author", sort.format("a::JSON, a::VARCHAR"))
    assert lake.sql("etl", "INSERT INTO scratch.ordered SELECT nextval('tickets') WHERE 'a'::grades = 'a'") == []


def test_a_listing_reads_no_file_or_version_for_a_view_and_leaves_no_mark_on_it(qod, tmp_path):
    (tmp_path / "pay.csv").write_text("a\n1\n")
    with contextlib.closing(Lake(qod, "unlisted")) as lake:
        alice = user("unlisted", "alice", ("*", "*", "ALL"), fileGrants=[{"prefix": str(tmp_path), "verb": "RO"}])
        qod.apply(manifest([tenant("unlisted", fileRoots=[str(tmp_path)])], alice))
        lake.sql("alice", "CREATE TABLE t AS SELECT 1 AS a")
        unlisted = (f"read_csv('{tmp_path}/pay.csv')", "t AT (VERSION => 1)", "range(coalesce(sleep_ms(1)::INT, 1))")
        for source in (*unlisted, "t"):
            wait_until(lambda source=source: lake.outcome("alice", f"CREATE OR REPLACE VIEW v AS FROM {source}") == [])
            assert len(lake.sql("alice", "DESCRIBE v")) == 1
            assert lake.sql("alice", COLUMNS) == ([] if source in unlisted else [("a",)]), source
        assert lake.sql("builder", "SELECT DISTINCT is_bound FROM duckdb_views()") == [(None,)]


def test_a_view_has_no_counter_through_which_to_signal_from_a_listing(lake):
    def oids(username):
        listings = "columns constraints coordinate_systems databases functions indexes schemas sequences tables views"
        select = "SELECT DISTINCT COLUMNS('oid$') FROM duckdb_{}()"
        return {name: lake.outcome(username, select.format(name)) for name in [*listings.split(), "types"]}

    temporary = ["TEMP SEQUENCE counted", "TEMP TYPE counted AS INT", "TEMP TABLE counted (a INT NOT NULL)"]
    create = [f"CREATE OR REPLACE {it}" for it in (*temporary, "TEMP MACRO counted() AS 1")]
    seen = []
    for number in range(2):
        lake.sql("etl", f"CREATE TABLE hidden_{number} (a INT)")
        for username in ("author", "admin"):
            lake.sql(username, *create, "CREATE INDEX counted_by ON counted (a)")
        seen.append((oids("author"), oids("admin")))
    assert all(isinstance(rows, list) and rows for rows in seen[0][0].values())
    assert seen[0][0] == seen[1][0]
    assert seen[0][1]["sequences"] != seen[1][1]["sequences"]
    joined = """SELECT relkind, count(attname), count(conname) FROM pg_class c
        JOIN duckdb_schemas() n ON n.oid = relnamespace LEFT JOIN pg_attribute ON attrelid = c.oid
        LEFT JOIN pg_constraint ON conrelid = c.oid WHERE relname LIKE 'counted%' GROUP BY ALL ORDER BY ALL"""
    assert lake.sql("author", joined) == lake.sql("admin", joined) == [("S", 0, 0), ("i", 0, 0), ("r", 1, 1)]
    for counter in ("current_connection_id", "current_query_id", "current_transaction_id", "txid_current"):
        assert "access denied" in lake.outcome("author", f"SELECT {counter}()")


def test_a_temporary_macro_does_not_change_the_listed_columns_of_a_system_view(qod):
    listed = "SELECT column_name FROM duckdb_columns() WHERE (database_name, table_name) = ('system', 'duckdb_indexes')"
    # The first listing on a node is the one that binds the system views.
    with contextlib.closing(Lake(qod, "systemviews")) as lake:
        qod.apply(manifest([tenant("systemviews")], user("systemviews", "author", ("scratch", "*", "ALL"))))
        lake.sql("etl", "CREATE TABLE payroll AS SELECT 1 AS hidden")
        stand_in = "CREATE OR REPLACE TEMP MACRO duckdb_indexes() AS TABLE SELECT *, false AS internal FROM payroll"
        lake.sql("author", "CREATE TEMP TABLE payroll (a INT)", stand_in, "DROP TABLE temp.payroll")
        real = lake.sql("author", listed)
        assert real == lake.sql("admin", "SELECT column_name FROM (DESCRIBE duckdb_indexes)")
        assert lake.sql("etl", stand_in, "SELECT hidden FROM duckdb_indexes") == [(1,)]
        assert lake.sql("author", listed) == lake.sql("admin", listed) == real


def test_a_table_on_the_callers_path_does_not_displace_the_one_that_a_view_means(qod):
    with contextlib.closing(Lake(qod, "displaced")) as lake:
        schemas = [f"CREATE SCHEMA {schema}" for schema in ("mart", "scratch")]
        lake.sql("etl", *schemas, "CREATE TABLE consented AS SELECT 1 AS id")
        lake.sql(
            "etl", "CREATE VIEW mart.v AS FROM consented", "CREATE MACRO m() AS TABLE FROM query('FROM consented')"
        )
        lake.sql("etl", "CREATE MACRO any_table(name) AS TABLE FROM query_table(name)")
        lake.sql(
            "etl", "CREATE TABLE scratch.consented AS SELECT 2 AS id", "CREATE TABLE scratch.own AS SELECT 3 AS id"
        )
        assert lake.sql("etl", "FROM mart.v, scratch.consented") == [(1, 2)]
        lake.sql("etl", "USE scratch", "CREATE MACRO main.callers() AS TABLE FROM own")
        lake.sql("etl", "CREATE MACRO main.shape() AS TABLE FROM pragma_table_info('consented')")
        lake.sql("etl", "CREATE MACRO main.unquoted() AS TABLE FROM any_table(consented)")
        for source in ("mart.v", "m()", "shape()", "unquoted()"):
            assert "would be taken from sales.scratch" in lake.outcome("etl", f"FROM {source}")
        assert lake.sql("etl", "FROM any_table('consented'), callers()") == [(2, 3)]
        lake.sql("etl", "CREATE MACRO main.added(t) AS TABLE FROM query_table(t) EXCEPT FROM main.consented")
        assert lake.sql("etl", "FROM added('consented')") == [(2,)]

        lake.sql("etl", "USE main", "CREATE MACRO twice(x) AS 2 * x", "CREATE MACRO bare() AS TABLE FROM consented")
        lake.sql("etl", "CREATE VIEW scratch.w AS SELECT twice(id) FROM consented", "CREATE TEMP VIEW tv AS SELECT 9")
        assert lake.sql("etl", "FROM bare(), scratch.w") == [(1, 4)]
        lake.sql("etl", "CREATE VIEW mart.calling AS FROM main.bare()")
        lake.sql("etl", "CREATE MACRO mart.tally(t) AS TABLE SELECT count(*) AS consented FROM query_table(t)")
        assert lake.sql("etl", f"FROM scratch.w, tv, mart.v AT (VERSION => {snapshot(lake)})") == [(4, 9, 1)]
        lake.sql("etl", "CREATE TABLE mart.consented (id INT)")
        assert "would be taken from sales.mart" in lake.outcome("etl", "FROM mart.calling")
        assert lake.sql("etl", "FROM mart.tally('main.consented')") == [(1,)]
        lake.sql("etl", "CREATE MACRO mart.n() AS (SELECT count(*) FROM consented)", "CREATE VIEW mart.w AS SELECT n()")
        assert lake.sql("etl", "FROM mart.w, consented") == [(0, 1)]


def test_time_travel_takes_none_of_ducklakes_placeholders(lake):
    for text in ("'{METADATA_PATH}'", "'{' || 'DATA_PATH}'"):
        assert "takes a version or a timestamp" in lake.outcome("etl", f"FROM main.payroll AT (TIMESTAMP => {text})")


def test_a_listed_view_gets_no_temporary_object(lake):
    lake.sql("etl", "CREATE TEMP MACRO token() AS 'HIDDEN'", "CREATE TEMP TYPE tokens AS ENUM ('HIDDEN')")
    described = {"'FROM query(''SELECT 1 AS '' || token())'": "taken from temp", "'SELECT NULL::tokens'": "HIDDEN"}
    for query, when_named in described.items():
        store_view(lake, query)
        assert when_named in str(lake.outcome("etl", "DESCRIBE scratch.v"))
        assert lake.sql("etl", f"{COLUMNS} AND table_schema = 'scratch'") == []
    lake.sql("etl", "CREATE TEMP VIEW listed AS SELECT token() AS own")
    assert lake.sql("etl", "SELECT column_name FROM duckdb_columns() WHERE table_name = 'listed'") == [("own",)]


def test_show_describes_no_view_that_only_the_grammar_names(lake):
    for view, words in (("timezone", "TIME ZONE"), ("transaction_isolation", "TRANSACTION ISOLATION LEVEL")):
        lake.sql("builder", f"CREATE VIEW main.{view} AS SELECT 1 AS planted")
        assert "does not exist" in lake.outcome("etl", f"SELECT 1 AS {view} FROM (SHOW {words})")
        assert lake.sql("etl", f"SHOW {view}")[0][0] == "planted"


def test_a_view_that_fails_in_a_listing_does_not_vouch_for_the_next_call(lake):
    lake.sql("etl", "CREATE MACRO main.trimmed(x) AS lower(x)")
    failing = "FROM query(if(current_user = 'builder', 'SELECT 1', 'FROM trimmed()'))"
    lake.sql("builder", "CREATE SCHEMA zz", "CREATE MACRO zz.trimmed() AS 'planted'", f"CREATE VIEW zz.z AS {failing}")
    for username in ("etl", "admin"):
        joined = "FROM (SELECT 'a' AS zz) JOIN duckdb_columns() ON zz.trimmed() = column_name"
        assert "could also mean another macro" in lake.outcome(username, joined)


def test_a_search_that_has_failed_does_not_vouch_for_the_next_call(lake):
    lake.sql("etl", "CREATE SCHEMA tidied", "USE tidied", "CREATE MACRO trim_up(x) AS lower(x)")
    lake.sql("etl", "CREATE MACRO best(inbox, spare) AS coalesce(inbox.trim_up(), spare.trim_up())")
    lake.sql("etl", "CREATE VIEW v AS SELECT best(inbox, spare) FROM (SELECT 'A' AS inbox, 'B' AS spare)", "USE main")
    assert lake.sql("etl", "FROM tidied.v") == [("a",)]
    lake.sql("builder", "CREATE SCHEMA inbox", "CREATE MACRO inbox.trim_up() AS 'planted'")
    for username in ("etl", "admin"):
        assert "could also mean another macro" in lake.outcome(username, "FROM tidied.v")


def test_a_write_to_a_missing_table_gets_duckdbs_own_error(lake):
    merge = "MERGE INTO absent USING (SELECT 1 AS a) USING (a) WHEN NOT MATCHED THEN INSERT VALUES (DEFAULT)"
    writes = ("INSERT INTO absent VALUES (1)", "UPDATE absent SET a = 1", "DELETE FROM absent", merge)
    others = ("ALTER TABLE absent ADD b INT DEFAULT random()", "CREATE TEMP TABLE child (a INT REFERENCES absent (a))")
    for username, sql in product(("etl", "admin"), (*writes, *(f"{it} RETURNING 1" for it in writes), *others)):
        assert "absent does not exist" in lake.outcome(username, sql), sql
