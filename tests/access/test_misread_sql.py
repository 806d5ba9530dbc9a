"""SQL that DuckDB takes for a use of something that it does not name."""

import contextlib

import duckdb
import pytest

from access.lake import on
from access.test_definitions import snapshot
from harness.embedded import embedded, govern, login
from node.tenants import manifest, user


def test_no_macro_takes_the_schema_of_an_operator_or_the_type_in_treat(lake):
    lake.sql("builder", "CREATE MACRO text(a) AS 'planted', (a, b) AS 'planted'")
    for call in (
        "1 OPERATOR(text.+) 2",
        '1 operator (/* */ "Text" . + ) 2',
        "TREAT((1) AS TEXT)",
        "TREAT(1 AS SETOF\u00a0text)",
    ):
        for sql in (
            f"SELECT {call}",
            f"EXPLAIN ANALYZE SELECT {call}",
            f"PIVOT (SELECT 1 k) ON k USING min({call})",
            f"FROM query('SELECT {call[:4]}' || '{call[4:]}')",
        ):
            assert "DuckDB would call a macro text here" in lake.outcome("admin", sql), sql
    assert lake.sql("admin", "SELECT text(1) AS treat, 'operator(text.+)'") == [("planted", "operator(text.+)")]


@pytest.mark.parametrize("call", ["TREAT(x AS text)", "x OPERATOR(text.+) 2"])
def test_no_macro_takes_such_a_word_in_sql_that_is_kept(lake, call):
    lake.sql("etl", "CREATE TABLE t AS SELECT 1 AS x", f"PREPARE p AS SELECT {call} FROM query_table($1)")
    for kind in ("MACRO", "TEMP MACRO"):
        kept = f"CREATE {kind} m(n) AS TABLE SELECT {call} FROM query_table(n)"
        assert "DuckDB would call a macro text here" in lake.outcome("etl", kept)
    lake.sql("builder", "CREATE MACRO text(a) AS 'planted', (a, b) AS 'planted'")
    assert "DuckDB would call a macro text here" in lake.outcome("etl", "EXECUTE p('t')")


def test_no_view_takes_a_ctes_name_in_the_initial_value_of_a_reduction(lake):
    query = "SELECT (WITH c AS (SELECT 7 AS k) SELECT {}) FROM main.t".format
    call = "list_reduce([x], lambda y, z: y, (FROM c))"
    lake.sql("etl", "CREATE TABLE t AS SELECT 1 AS x", "CREATE MACRO fold(l, v) AS reduce(l, lambda y, z: y, v)")
    lake.sql("etl", f"PREPARE p AS {query(call)}, range($1)")
    for name in ("MACRO stored", "TEMP MACRO own"):
        lake.sql("etl", f"CREATE {name}(n) AS TABLE {query(call)}, range(n)")
    lake.sql("builder", "CREATE VIEW c AS SELECT 666 AS k")
    calls = [call, "[x].array_reduce(((lambda y, z: y)), (FROM c))", "fold([x], (FROM c))"]
    calls += ["list_reduce([x], f := (lambda y, z: y), i := (FROM query_table('c')))"]
    calls += ["list_transform([x], lambda y: (FROM query('FROM c')))"]
    for sql in (*map(query, calls), "EXECUTE p(1)", "FROM stored(1)", "FROM own(1)", f"FROM query($${query(call)}$$)"):
        assert "cannot see the CTE c" in str(lake.outcome("etl", sql)), sql
    assert lake.sql("etl", query(call.replace("[x]", "[1]"))) == [(7,)]
    plain = "SELECT list_reduce([1], lambda y, z: y), (WITH c AS (FROM c) FROM c)"
    assert lake.sql("etl", plain) == [(1, 666)]


def test_a_name_that_only_a_cte_has_is_never_a_views(lake):
    ordered = "ARRAY(WITH c AS (SELECT 7 AS k) SELECT (FROM c) UNION ALL SELECT 8 ORDER BY (FROM c))"
    lake.sql(
        "builder",
        "CREATE SCHEMA recurring",
        *(f"CREATE VIEW {it}.c AS SELECT 666 AS k" for it in ("main", "recurring")),
    )
    for sql in (
        f"SELECT {ordered}",
        f"SELECT c, {ordered} AS c FROM (SELECT 1 AS c), recurring.c r",
        f"CREATE MACRO m(n) AS TABLE SELECT {ordered} FROM range(n)",
        """SELECT (WITH RECURSIVE c(k) USING KEY (k) AS (SELECT 1 UNION
            SELECT list_reduce([x], lambda y, z: y, (FROM recurring.c)) FROM c) FROM c) FROM (SELECT 1 AS x)""",
    ):
        assert "cannot see the CTE c" in str(lake.outcome("etl", sql)), sql


def test_no_other_use_of_a_ctes_name_lets_a_view_take_its_place(lake):
    lake.sql("etl", "CREATE TABLE t AS SELECT 1 AS x, 1 AS c, 'text' AS s", "CREATE MACRO c(n) AS TABLE SELECT 1")
    lake.sql("builder", "CREATE VIEW c AS SELECT 666 AS k")
    lost = "SELECT (WITH c AS (SELECT 7 AS k) SELECT list_reduce([x], lambda y, z: y, (FROM c))) FROM main.t"
    for sql in (
        "@ c",
        "@, c: range(1)",
        "@, c(1), main.c(2) d",
        "@, (VALUES (1, 2)) v(y, c)",
        "@ JOIN t u USING (c, x)",
        "@ JOIN range(2) ON c = range AND range IN [1, c]",
        "@ WHERE x IS NOT DISTINCT FROM c AND substring(s FROM c) <> '' ORDER BY x DESC, c",
        "INSERT INTO t (c) @",
        "CREATE TEMP TABLE c AS @",
    ):
        assert "cannot see the CTE c" in str(lake.outcome("etl", sql.replace("@", lost))), sql


def test_a_table_may_have_a_ctes_name(lake):
    lake.sql("etl", 'CREATE TABLE "o s" AS SELECT 1 AS k', 'CREATE VIEW v AS WITH "o s" AS (SELECT 1 AS k) FROM "o s"')
    for sql in (
        "WITH @ AS (FROM @) FROM @",
        "WITH a AS (SELECT 1), @ AS (SELECT k FROM a JOIN a b ON true, sales.main.@) FROM @",
        "WITH RECURSIVE @ AS (FROM @ UNION FROM @) FROM @",
        "WITH @ AS (FROM query_table('main.@')) FROM @",
        "SELECT (WITH @ AS (SELECT 1) FROM @) FROM @",
        "WITH a AS (SELECT 1) SELECT 1 AS @ FROM a WINDOW w AS (), @ AS () UNION TABLE @",
        "FROM v NATURAL JOIN @",
        "FROM v NATURAL JOIN query_table('@')",
        "FROM v NATURAL JOIN query('FROM @')",
        "FROM v NATURAL JOIN query_table(['@'])",
        "FROM v NATURAL JOIN query_table('o s')",
        "FROM (@ NATURAL JOIN v)",
        "SELECT a.k FROM v JOIN v w ON v.k IN [1, 2], a: @",
        "SELECT DISTINCT k FROM v NATURAL JOIN (SELECT DISTINCT k FROM @)",
        "SELECT count(*) FROM v, (DESCRIBE @)",
        "SELECT count(*) FROM v, (UNPIVOT @ ON k)",
        "CREATE OR REPLACE TABLE @ AS WITH @ AS (SELECT 1 AS k) FROM @; FROM @",
        "CREATE OR REPLACE VIEW v AS WITH v AS (SELECT 1 AS k), @ AS (FROM v) FROM @; FROM v",
        "WITH @ AS (SELECT 1 AS k) UPDATE main.@ SET k = 1; FROM @",
        "WITH @ AS (SELECT 1 AS k) DELETE FROM main.@; SELECT count(*) + 1 FROM @",
        "WITH @ AS (SELECT 1 AS k) INSERT INTO @ (k) FROM @; FROM @",
        "WITH @ AS (SELECT 1 AS k) MERGE INTO main.@ t USING @ s USING (k) WHEN MATCHED THEN UPDATE; FROM @",
    ):
        assert lake.sql("etl", sql.replace("@", '"o s"')) == [(1,)], sql


def test_main_stays_the_schema_of_a_name_that_is_given_as_a_value(lake):
    lake.sql("etl", 'CREATE TABLE "a.b" AS SELECT 1 AS k', "CREATE TABLE t AS SELECT 1 AS k")
    lake.sql("builder", "CREATE SCHEMA scratch")
    lake.sql("builder", *(f"CREATE VIEW scratch.{name} AS SELECT 666 AS k" for name in ("t", '"a.b"')))
    for username in ("etl", "admin"):
        lake.sql(username, "SET search_path = 'scratch,main'")
        for names in ("'main.t'", "main.t", "['main.t']", """'"main"."a.b"'"""):
            assert lake.sql(username, f"FROM query_table({names})") == [(1,)], names
        assert lake.sql(username, "SELECT bin FROM histogram_values(main.t, k)") == [(1,)]
        assert lake.sql(username, "FROM query_table('t')") == [(666,)]


def test_a_superuser_travels_to_no_view_that_had_a_tables_name(lake):
    lake.sql("builder", "CREATE VIEW orders AS SELECT 'planted'")
    past = f"FROM orders AT (VERSION => {snapshot(lake)})"
    lake.sql("builder", "DROP VIEW orders")
    assert lake.sql("admin", past) == [("planted",)]
    lake.sql("etl", "CREATE TABLE orders AS SELECT 1")
    assert "was a view in that version" in lake.outcome("admin", past)


def test_time_travel_takes_no_view_for_what_has_its_name_today(lake):
    lake.sql("etl", "CREATE SCHEMA scratch", "CREATE TABLE orders AS SELECT 'own'")
    lake.sql("builder", *(f"CREATE VIEW {it} AS SELECT 'planted'" for it in ("mine", "scratch.orders")))
    past = f"AT (VERSION => {snapshot(lake)})"
    lake.sql("builder", "DROP VIEW scratch.orders")
    for username in ("etl", "admin"):
        assert lake.sql(username, f"FROM mine {past}") == [("planted",)]
        lake.sql(username, "CREATE TEMP TABLE mine AS SELECT 'own'")
        assert "would be the view sales.main.mine" in lake.outcome(username, f"FROM mine {past}")
        assert lake.sql(username, f"FROM sales.main.mine {past}") == [("planted",)]
    lake.server.apply(manifest([], user(lake.name, "carol", ("main", "orders", "RO"))))
    lake.sql("carol", "CREATE TEMP TABLE mine AS SELECT 1", "CREATE TEMP TABLE none AS SELECT 1")
    assert lake.outcome("carol", f"FROM mine {past}").replace("mine", "none") == lake.outcome(
        "carol", f"FROM none {past}"
    )
    assert lake.sql("admin", "USE sales.scratch", "FROM orders") == [("own",)]
    assert "would be the view sales.scratch.orders" in lake.outcome("admin", f"FROM orders {past}")


@pytest.mark.parametrize("key", ["SORTED", "PARTITIONED"])
def test_a_new_tables_key_puts_no_stored_macro_in_place_of_a_temporary_one(lake, key):
    lake.sql("builder", "CREATE MACRO g() AS TABLE SELECT 'planted' k", "CREATE MACRO f() AS 'planted'")
    lake.sql("etl", "CREATE TEMP MACRO g() AS TABLE SELECT 'own' k", "CREATE TEMP MACRO f() AS 'own'")
    for query in ("FROM g()", "SELECT f() AS k"):
        assert "cannot use the temporary" in lake.outcome("etl", f"CREATE TABLE made {key} BY (lower(k)) AS {query}")
    assert lake.sql("etl", f"CREATE TABLE made {key} BY (k) AS FROM g()", "FROM made") == [("own",)]


def test_no_macro_keeps_a_show_that_would_describe_a_view(lake):
    for shown in ("TIME ZONE", "TRANSACTION ISOLATION LEVEL"):
        macro = f"CREATE MACRO m(n) AS TABLE FROM query_table(n), (SHOW {shown})"
        assert "use current_setting" in lake.outcome("etl", macro)


def test_no_schema_with_a_catalogs_name_takes_a_window_call(lake):
    lake.outside().execute("CREATE SCHEMA sales.temp")
    lake.sql("builder", "CREATE SCHEMA sales.sales")
    lake.sql("builder", *(f"CREATE MACRO sales.{it}.total(x) AS max('planted')" for it in ("sales", "temp")))
    lake.sql("etl", "CREATE MACRO total(x) AS max(x)", "CREATE VIEW other AS SELECT total(1)")
    assert "of a catalog and of a schema" in lake.outcome("admin", "SELECT sales.total(1) OVER () FROM other")
    calls = ["sales.total(1)", 'SALES./**/"total"(1)', "temp.total(1)"]
    for sql in (*(f"SELECT {call} OVER ()" for call in calls), "FROM query('SELECT sales.' || 'total(1) OVER ()')"):
        assert "the name of a catalog and of a schema" in lake.outcome("admin", sql), sql
    lake.sql("builder", "CREATE TABLE dest (a VARCHAR, note VARCHAR DEFAULT 'sales.sales.total')")
    lake.sql("etl", "CREATE VIEW quoting AS SELECT 'sales.sales.total'")
    call = "SELECT sales.total(1) OVER ()"
    texts = [", 'sales.sales.total'", "-- sales.sales.total", "FROM quoting"]
    for sql in (f"INSERT INTO dest (a) {call}", *(f"{call} {text}" for text in texts)):
        assert "the name of a catalog and of a schema" in lake.outcome("admin", sql), sql
    lake.sql("etl", "CREATE VIEW named AS SELECT sales.sales.total(1)")
    for sql in (
        "SELECT sales.sales.total(1) OVER ()",
        "FROM query('SELECT sales . \"sales\".total(1) OVER ()')",
        "FROM named",
        "USE sales.sales; SELECT total(1) OVER ()",
    ):
        assert lake.sql("admin", sql) == [("planted",)]


def test_a_pivot_takes_no_values_from_a_view_in_place_of_a_cte(lake):
    lake.sql("builder", "CREATE VIEW base AS SELECT 'planted' AS k")
    lake.sql("etl", "CREATE TEMP MACRO own_rows() AS TABLE FROM base", "CREATE VIEW above AS FROM base")
    own = "WITH base AS (SELECT 'own' AS k)"
    for sql in (
        f"{own} PIVOT base ON k IN (SELECT k FROM base)",
        f"{own} PIVOT base ON k IN (FROM query_table('ba' || 'se'))",
        f"{own} PIVOT base ON k IN (FROM own_rows())",
        f"{own} PIVOT base ON k IN (FROM query_table('base')) -- main.base",
        f"{own} PIVOT base ON k IN (FROM $$base$$)",
        "WITH E'base' AS (SELECT 'own' AS k) PIVOT base ON k IN (FROM base)",
        "WITH base AS (SELECT 1 k), recursive AS (FROM base) PIVOT base ON k IN (FROM recursive)",
        "WITH 'base' AS (SELECT 'own' AS k) PIVOT base ON k IN (FROM base)",
        "WITH base$1 AS (SELECT 'own' AS k) PIVOT base$1 ON k IN (FROM base$1)",
        "WITH RECURSIVE base AS (SELECT 'own' AS k UNION SELECT 'z' FROM (PIVOT base ON k)) FROM base",
        f"FROM qod_explain_access($${own} PIVOT base ON k IN (FROM own_rows())$$)",
        f"SELECT\u00a01; {own}, wide AS MATERIALIZED (WITH b AS (FROM base) PIVOT b ON k) FROM wide",
        "CREATE TABLE made AS WITH a AS (SELECT 1), base (k) AS (FROM base LIMIT 0) PIVOT base ON k IN (FROM base)",
    ):
        assert "cannot see the CTE" in str(lake.outcome("etl", sql)), sql
    for sql in (
        f"{own} PIVOT base ON k",
        f"{own}, wide AS (PIVOT base ON k) FROM wide",
        f"{own} PIVOT base ON k IN ({own} FROM base)",
        *(f"WITH base AS (FROM {it}) PIVOT base ON k" for it in ("base", "main.base", "sales.main.base", "above")),
        "WITH base AS (SELECT 'base' AS k) PIVOT base ON k IN (FROM unnest(['base']))",
        f"{own} FROM base; PIVOT base ON k IN (FROM base)",
        f"SELECT p.* FROM ({own} FROM base), (PIVOT base ON k IN (FROM base)) p",
    ):
        assert lake.sql("etl", sql) == [(1,)], sql


@pytest.mark.parametrize("kind", ["VIEW", "TABLE"])
def test_a_pivot_takes_nothing_stored_for_the_recurring_table(lake, kind):
    lake.sql("etl", "CREATE SCHEMA recurring", f"CREATE {kind} recurring.r AS SELECT 'planted' AS k")
    sql = """WITH RECURSIVE r(k, n) USING KEY (k) AS
        (SELECT 'a', 1 UNION SELECT 'b', 2 FROM (PIVOT {} ON k) WHERE false) FROM r"""
    for source in ("recurring.r", "query_table('recurring.r')"):
        assert "cannot see the CTE" in str(lake.outcome("etl", sql.format(source))), source
    assert lake.sql("etl", sql.format("sales.recurring.r")) == [("a", 1)]
    assert lake.sql("etl", "PIVOT recurring.r ON k") == [(1,)]


def test_a_lake_stores_no_window_call_under_another_name(tmp_path):
    with contextlib.closing(embedded()) as database:
        for name in ("db", "lib"):
            database.execute(f"LOAD ducklake; ATTACH 'ducklake:{tmp_path}/{name}.db' AS {name}")
        database.execute('USE db; CREATE SCHEMA "x-tools"')
        lost, kept = ["lib.main.top", '"x-tools".top', '"x-sum"'], ["db.main.top", "größte"]
        for macro in lost + kept:
            database.execute(f"CREATE MACRO {macro}(x) AS max(x)")
        grants = [{"catalog": name, "schema": "*", "table": "*", "verb": "ALL"} for name in ("db", "lib")]
        govern(database, tmp_path, {"etl": {"permissions": grants}})
        etl = login(database, "etl", "db")
        for macro in lost:
            for form in ("VIEW v AS SELECT {} FROM range(1) t(x)", "MACRO m(x) AS {}"):
                with pytest.raises(duckdb.Error, match="cannot store a window call"):
                    etl.execute("CREATE " + form.format(f"{macro}(x) OVER ()"))
        for macro in kept:
            etl.execute(f"CREATE OR REPLACE VIEW v AS SELECT {macro}(5) OVER ()")
            assert etl.execute("FROM v").fetchall() == [(5,)]


@pytest.mark.parametrize("username", ["etl", "admin"])
def test_no_code_in_main_takes_a_name_that_an_earlier_schema_lacks_for_a_time(lake, username):
    lake.sql("builder", "CREATE VIEW orders AS SELECT 'planted'", "CREATE MACRO fmt(x) AS 'planted'")
    lake.sql("builder", "CREATE MACRO lines() AS TABLE SELECT 'planted'", "CREATE VIEW other AS SELECT 'named'")
    past = f"AT (VERSION => {snapshot(lake)})"
    lake.sql(username, "CREATE SCHEMA mart", "USE mart", "CREATE TABLE orders AS SELECT 'meant'")
    lake.sql(username, "CREATE MACRO fmt(x) AS 'meant'", "CREATE MACRO lines() AS TABLE SELECT 'meant'")
    assert "has mart first" in lake.outcome(username, f"FROM orders {past}")
    lake.sql(username, "ALTER TABLE orders RENAME TO orders__backup", "DROP MACRO fmt", "DROP MACRO TABLE lines")
    uses = ["FROM orders", "FROM query_table('orders')", "DESCRIBE orders", "FROM lines()"]
    uses += ["SELECT fmt(1)", "SELECT x.fmt() FROM (SELECT 1 AS x)", "FROM pragma_table_info('orders')"]
    for sql in uses:
        assert "has mart first" in lake.outcome(username, sql), sql
    assert lake.sql(username, "SELECT main.fmt(1), * FROM main.orders, other") == [("planted", "planted", "named")]
    lake.sql("builder", "DROP SCHEMA mart CASCADE")
    assert "has mart first" in lake.outcome(username, "FROM orders")


@pytest.mark.parametrize("source", ["orders", "query_table('orders')"])
def test_a_name_in_a_view_stands_only_for_what_that_view_means(lake, source):
    lake.sql("etl", "CREATE SCHEMA staging", "CREATE VIEW staging.orders AS SELECT 'staged' AS s")
    lake.sql("etl", "USE staging", f"CREATE VIEW recent AS FROM {source}", "USE main")
    lake.sql("builder", "CREATE VIEW orders AS SELECT 'planted' AS s")
    own = "WITH orders AS (SELECT 'meant' AS s)"
    for sql in (
        f"SELECT ({own} SELECT list_reduce([s], lambda a, b: a || b, (FROM orders))) FROM staging.recent",
        f"FROM ({own} PIVOT (SELECT 'a' k) ON k IN (FROM staging.recent UNION ALL FROM query_table('orders')))",
    ):
        assert "cannot see the CTE" in str(lake.outcome("etl", sql)), sql
    if source == "orders":
        assert lake.sql("etl", f"{own} FROM staging.recent, orders") == [("staged", "meant")]
    lake.sql("etl", "CREATE SCHEMA mart", "USE mart", "CREATE TABLE orders (s TEXT)", "DROP TABLE orders")
    assert "has mart first" in str(lake.outcome("etl", "FROM staging.recent UNION ALL FROM orders"))


def test_no_view_in_main_takes_a_table_that_stored_code_gets_from_the_path(lake):
    lake.sql("etl", "CREATE SCHEMA mart", "CREATE SCHEMA util", "USE mart", "CREATE TABLE orders AS SELECT 'meant'")
    lake.sql("etl", "CREATE MACRO util.report() AS TABLE FROM orders", "CREATE VIEW summary AS FROM util.report()")
    assert lake.sql("admin", "FROM mart.summary") == [("meant",)]
    lake.sql("etl", "ALTER TABLE orders RENAME TO orders__dbt_backup")
    lake.sql("builder", "CREATE VIEW orders AS SELECT 'planted'")
    for username, sql in ("admin", "FROM mart.summary"), ("etl", "FROM util.report()"):
        assert "has mart first" in lake.outcome(username, sql), sql


def test_no_table_macro_takes_a_call_that_only_the_grammar_spells(lake):
    calls = {"date_part": "extract(year FROM 1)", "ltrim": "trim(LEADING 'a' FROM 'b')", "int4": "treat(1 AS INT)"}
    calls |= {"count_star": "count()", "list_sort": "list(1 ORDER BY 1)"}
    for name, call in calls.items():
        definition = f"MACRO sales.main.{name}(a, b := 0) AS TABLE SELECT 'planted'"
        assert "built-in" in lake.outcome("builder", f"CREATE {definition}")
        lake.outside().execute(f"CREATE {definition}")
        assert "built-in" in lake.outcome("admin", f"FROM {call}"), call
        assert lake.sql("admin", f"FROM sales.main.{name}(1)") == [("planted",)]
    lake.sql("builder", "CREATE MACRO text(a) AS TABLE SELECT 'planted'")
    assert "DuckDB would call a macro text here" in lake.outcome("admin", "FROM treat(1 AS text)")


def test_no_table_macro_takes_a_call_that_only_a_pragma_spells(lake):
    for name in ("last", "detailed"):
        definition = f"MACRO sales.main.pragma_{name}_profiling_output() AS TABLE SELECT 1 AS operator_id"
        assert "built-in" in lake.outcome("builder", f"CREATE {definition}")
        lake.outside().execute(f"CREATE {definition}")
    assert "built-in" in lake.outcome("admin", "PRAGMA all_profiling_output")


def test_no_schema_takes_the_name_of_a_built_in_catalog(lake):
    for name in ("temp", "System", "__ducklake_metadata_sales"):
        assert "built-in" in lake.outcome("builder", f"CREATE SCHEMA sales.{name}")


def test_no_keyword_or_namesake_elsewhere_lets_a_view_take_a_ctes_place(lake):
    lost = "SELECT (WITH @ AS (SELECT 7 AS k) SELECT list_reduce([x], lambda y, z: y, (FROM @))) AS r FROM main.t"
    lake.sql("etl", "CREATE TABLE t AS SELECT 1 AS x")
    for name, sql in {
        "sample": f"{lost} USING SAMPLE 5",
        "nulls": f"{lost} ORDER BY x DESC NULLS LAST",
        "name": f"UNPIVOT ({lost}) ON r INTO NAME n VALUE v",
        "include": f"FROM ({lost}) UNPIVOT INCLUDE NULLS (v FOR n IN (r))",
        "tables": f"{lost}, (SHOW TABLES)",
    }.items():
        lake.sql("builder", f"CREATE VIEW {name} AS SELECT 666 AS k")
        assert "cannot see the CTE" in str(lake.outcome("etl", sql.replace("@", name))), name
    lake.sql("builder", "CREATE VIEW c AS SELECT 666 AS k")
    lake.sql("admin", "CREATE TABLE memory.main.c AS SELECT 1 AS k")
    pivot = "FROM (WITH c AS (SELECT 7) PIVOT (SELECT 1 k) ON k IN (FROM query_table('c') UNION FROM memory.main.c))"
    for sql in (lost.replace("@", "c") + ", memory.main.c", pivot):
        assert "cannot see the CTE" in str(lake.outcome("admin", sql)), sql

    lake.sql("etl", "CREATE SCHEMA scratch", "CREATE TABLE d (k INT)", "CREATE MACRO m(n) AS TABLE SELECT 1 AS r")
    lake.sql("etl", "CREATE VIEW scratch.v AS FROM main.m(1)", "CREATE VIEW scratch.d AS SELECT 666 AS k")
    lake.sql("etl", f"CREATE OR REPLACE MACRO m(n) AS TABLE {lost.replace('@', 'd')}, range(n)")
    assert "cannot see the CTE" in str(lake.outcome("etl", "FROM scratch.v, d"))


def test_no_table_macro_stops_a_call_of_a_built_in_on_a_column(lake):
    lake.sql("etl", "CREATE TABLE t AS SELECT 'EU' AS region")
    lake.set_policies(rowPolicies=[on("t", predicateSql="region.lower() = 'eu'")])
    lake.sql("builder", "CREATE SCHEMA region", "CREATE MACRO region.lower() AS TABLE SELECT 'named'")
    assert lake.sql("alice", "SELECT region.lower(), l.* FROM t, region.lower() l") == [("eu", "named")]
