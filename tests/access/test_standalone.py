"""The extension alone, in a program that embeds DuckDB."""

import contextlib
from itertools import product

import duckdb
import pytest

from harness.embedded import attach, embedded, govern, login


def on(catalog, table, **rest):
    return {"catalog": catalog, "schema": "main", "table": table, **rest}


def test_a_pivot_returns_its_rows(tmp_path):
    with contextlib.closing(embedded()) as database:
        attach(database, "db")
        database.execute("CREATE TABLE t AS FROM (VALUES ('a'), ('b'), ('b')) v(k)")
        govern(database, tmp_path, {"alice": {"permissions": [on("db", "t", verb="RO")]}})
        for connection in (database, login(database, "alice", "db")):
            assert connection.execute("PIVOT t ON k USING count(*)").fetchall() == [(1, 2)]


def test_a_database_without_qod_in_the_same_process_is_left_alone(tmp_path):
    with contextlib.closing(embedded()) as governed, contextlib.closing(embedded()) as plain:
        govern(governed, tmp_path, {"alice": {}})
        shadowed = "CREATE MACRO upper(x) AS 'own'; SELECT upper('a')"
        assert [each.execute(shadowed).fetchall() for each in (governed, plain)] == [[("A",)], [("own",)]]


def test_policies_follow_a_rename_wherever_the_lakes_own_tables_are(tmp_path):
    with contextlib.closing(embedded()) as database:
        for name in ("first", "second"):
            options = f"DATA_PATH '{tmp_path}/{name}/', METADATA_CATALOG '{name}_catalog', METADATA_SCHEMA 'own'"
            database.execute(f"LOAD ducklake; ATTACH 'ducklake:{tmp_path}/{name}.db' AS {name} ({options})")
        database.execute("CREATE TABLE first.t AS SELECT 1 AS id; ALTER TABLE first.t RENAME TO u")
        database.execute("CREATE TABLE second.u AS SELECT 1 AS id")
        role = {
            "permissions": [on(name, "*", verb="RO") for name in ("first", "second")],
            "rowPolicies": [on("*", "t", predicateSql="false")],
        }
        govern(database, tmp_path, {"alice": role})
        alice = login(database, "alice", "first")
        assert [alice.execute(f"FROM {name}.u").fetchall() for name in ("first", "second")] == [[], [(1,)]]


@pytest.mark.parametrize("is_lake", [False, True])
def test_a_transaction_that_has_written_does_not_commit_after_a_revoke(tmp_path, is_lake):
    with contextlib.closing(embedded()) as database:
        attach(database, "db", tmp_path if is_lake else None)
        database.execute("CREATE TABLE t (id INT)")
        writer = {"permissions": [on("db", "t", verb="RW")]}
        govern(database, tmp_path, {"alice": writer})
        alice = login(database, "alice", "db").execute("BEGIN; INSERT INTO t VALUES (1)")
        govern(database, tmp_path, {"alice": writer, "bob": {}})
        alice.execute("COMMIT; BEGIN; INSERT INTO t VALUES (2)")
        govern(database, tmp_path, {"alice": {}})
        with pytest.raises(duckdb.Error, match="access was changed after this transaction wrote"):
            alice.commit()
        alice.execute("ROLLBACK; BEGIN; COMMIT; BEGIN; SELECT 1")
        govern(database, tmp_path, {"alice": writer})
        assert alice.execute("COMMIT; FROM t").fetchall() == [(1,)]


def test_a_wildcard_mask_closes_a_native_staging_copy(tmp_path):
    with contextlib.closing(embedded()) as database:
        attach(database, "db")
        database.execute("CREATE TABLE t AS SELECT 'HIDDEN' AS phone")
        mask = on("db", "*", column="phone", action="mask", transformSql="'***'")
        everything = {"permissions": [on("db", "*", verb="ALL")]}
        govern(database, tmp_path, {"etl": everything, "alice": {**everything, "columnPolicies": [mask]}})
        etl = login(database, "etl", "db").execute("CREATE TABLE t__tmp AS SELECT phone AS tel FROM t")
        with pytest.raises(duckdb.Error, match="staging copy"):
            login(database, "alice", "db").execute("FROM t__tmp")
        with pytest.raises(duckdb.Error, match="change the policy first"):
            etl.execute("ALTER TABLE t__tmp RENAME TO z")


def test_time_travel_is_checked_as_on_a_node(tmp_path):
    with contextlib.closing(embedded()) as database:
        attach(database, "db", tmp_path)
        database.execute("CREATE TABLE t AS SELECT 1 AS id; CREATE TABLE blocked AS FROM t")
        database.execute("CREATE TABLE u AS SELECT {'phone': 'HIDDEN', 'city': 'Oslo'} AS contact")
        [(version,)] = database.execute("FROM db.current_snapshot()").fetchall()
        database.execute("DELETE FROM t; DELETE FROM blocked")
        database.execute("ALTER TABLE u DROP contact.phone")
        role = {
            "permissions": [on("db", "*", verb="RO")],
            "rowPolicies": [on("db", "t", predicateSql="id NOT IN (SELECT b.id FROM blocked b)")],
            "columnPolicies": [on("db", "u", column="contact", action="mask", transformSql="contact")],
        }
        govern(database, tmp_path, {"alice": role})
        alice = login(database, "alice", "db")
        with pytest.raises(duckdb.Error, match="access denied"):
            alice.execute(f"FROM t AT (VERSION => {version})")
        assert alice.execute(f"FROM u AT (VERSION => {version})").fetchall() == [(None,)]


def test_a_stored_macro_does_not_stand_in_for_a_function_that_has_yet_to_be_loaded(tmp_path):
    with contextlib.closing(embedded()) as database:
        attach(database, "db")
        database.execute("CREATE MACRO tpch_queries() AS TABLE SELECT 0 AS query_nr")
        govern(database, tmp_path, {"alice": {}})
        for call, first in (("tpch_queries()", 1), ("db.main.tpch_queries()", 0)):
            assert database.execute(f"SELECT min(query_nr) FROM {call}").fetchall() == [(first,)]


@pytest.mark.parametrize(
    ("definition", "use"),
    [
        ("TYPE {}.größe AS ENUM ('a')", r"""from_json('null', '"gr\u00f6\u00dfe"')"""),
        ("TYPE {}.size AS ENUM ('a')", r"""from_json('null', '"STRUCT(x\tsize)"')"""),
        ("""SEQUENCE {}."bob's" """, "nextval('bob''s')"),
    ],
)
def test_no_escape_hides_a_name_in_stored_code(tmp_path, definition, use):
    with contextlib.closing(embedded()) as database:
        attach(database, "db")
        for schema in ("work", "lib"):
            database.execute(f"CREATE SCHEMA {schema}; CREATE {definition.format(schema)}; USE db.{schema}")
        database.execute(f"CREATE MACRO m() AS {use}")
        govern(database, tmp_path, {"alice": {"permissions": [{**on("db", "*", verb="ALL"), "schema": "*"}]}})
        alice = login(database, "alice", "db").execute("USE db.lib; SELECT lib.m(); USE db.work")
        with pytest.raises(duckdb.Error, match="access denied"):
            alice.execute("SELECT lib.m()")


def test_no_type_takes_a_name_that_only_the_grammar_spells(tmp_path):
    with contextlib.closing(embedded()) as database:
        attach(database, "db")
        database.execute("CREATE TYPE varbit AS ENUM ('planted')")
        govern(database, tmp_path, {"etl": {"permissions": [on("db", "*", verb="ALL")]}})
        etl = login(database, "etl", "db")
        for sql in ("SELECT NULL::BIT VARYING", "CREATE OR REPLACE TYPE varbit AS INT"):
            with pytest.raises(duckdb.Error, match="has the name of a built-in type"):
                etl.execute(sql)
        assert etl.execute("SELECT enum_range(NULL::db.main.varbit)").fetchall() == [(["planted"],)]
        etl.execute("DROP TYPE varbit")


def test_a_tables_definition_takes_no_parameter_of_its_writer(tmp_path):
    with contextlib.closing(embedded()) as database:
        attach(database, "db")
        database.execute("CREATE TABLE t (a INT)")
        database.execute("CREATE TABLE old (a INT CHECK (a < $1::INT))", [1])
        govern(database, tmp_path, {"etl": {"permissions": [on("db", "*", verb="ALL")]}})
        etl = login(database, "etl", "db")
        for sql in (
            *(
                f"CREATE TABLE u (a INT, b INT {it})"
                for it in ("CHECK (a < $1::INT)", "DEFAULT $1", "AS (a + $1::INT)")
            ),
            "ALTER TABLE t ALTER a SET DEFAULT $1::INT",
            "CREATE INDEX i ON t ((a * $1::INT))",
            "INSERT INTO old SELECT 5 WHERE $1::INT > 0",
        ):
            with pytest.raises(duckdb.Error, match="cannot hold a parameter"):
                etl.execute(sql, [7])
        assert etl.execute("INSERT INTO t VALUES ($1) RETURNING a", [7]).fetchall() == [(7,)]


def test_a_tables_definition_gets_nothing_that_is_hidden_from_its_author(tmp_path):
    with contextlib.closing(embedded()) as database:
        attach(database, "db")
        database.execute("CREATE SCHEMA own; CREATE SEQUENCE ids; CREATE TYPE pays AS ENUM ('HIDDEN')")
        database.execute("CREATE MACRO pepper() AS 'HIDDEN'; CREATE TABLE own.t (a VARCHAR, s STRUCT(n INT))")
        grants = {"author": on("db", "*", schema="own", verb="ALL"), "etl": on("db", "*", schema="*", verb="ALL")}
        govern(database, tmp_path, {name: {"permissions": [grant]} for name, grant in grants.items()})
        author, etl = (login(database, name, "db") for name in grants)
        author.execute(
            "CREATE TEMP SEQUENCE ids; CREATE TEMP TYPE pays AS ENUM ('x'); CREATE TEMP MACRO pepper() AS ''"
        )
        for value in ("getvariable('token')", "nextval('ids')", "enum_range(NULL::pays)", "pepper()"):
            forms = [f"CREATE TABLE {{}} (a VARCHAR {it})" for it in (f"DEFAULT {value}", f"CHECK ({value} NOTNULL)")]
            changes = [f"ALTER TABLE own.t {it} DEFAULT {value}" for it in ("ALTER a SET", "ADD s.b VARCHAR")]
            for sql in (*(form.format("own.u") for form in forms), *changes):
                with pytest.raises(duckdb.Error, match=r"access denied|cannot use the temporary|cannot use a sequence"):
                    author.execute(sql)
            author.execute(forms[0].format("temp.u").replace("TABLE", "OR REPLACE TEMP TABLE"))

        database.execute("CREATE TABLE own.checked (a VARCHAR CHECK (a <> getvariable('token')))")
        with pytest.raises(duckdb.Error, match="cannot use the function getvariable"):
            etl.execute("INSERT INTO own.checked VALUES ('a')")


def test_nothing_in_the_callers_catalog_takes_a_name_in_anothers_macro(tmp_path):
    bodies = ["FROM rates", "FROM main.rates", "FROM util.rates", "FROM query_table('util.rates')", "SELECT half(1)"]
    with contextlib.closing(embedded()) as database:
        for catalog in ("b", "a"):
            attach(database, catalog)
            database.execute(f"CREATE SCHEMA util; CREATE MACRO half(x) AS '{catalog}'")
            database.execute(f"CREATE VIEW rates AS SELECT '{catalog}'; CREATE VIEW util.rates AS SELECT '{catalog}'")
        for n, body in enumerate(bodies):
            database.execute(f"CREATE MACRO report{n}() AS TABLE {body}")
        govern(database, tmp_path, {"etl": {"permissions": [on(name, "*", schema="*", verb="RO") for name in "ab"]}})
        for n in range(len(bodies)):
            assert login(database, "etl", "a").execute(f"FROM a.main.report{n}()").fetchall() == [("a",)]
            with pytest.raises(duckdb.Error, match="would be taken from b"):
                login(database, "etl", "b").execute(f"FROM a.main.report{n}()")
        database.execute("CREATE VIEW b.main.calling AS FROM a.main.report2()")
        with pytest.raises(duckdb.Error, match="would be taken from b"):
            login(database, "etl", "a").execute("FROM b.main.calling")


def test_a_schema_in_the_callers_catalog_does_not_hide_that_a_view_calls_a_macro_on_a_column(tmp_path):
    with contextlib.closing(embedded()) as database:
        attach(database, "b")
        database.execute("CREATE MACRO half(x) AS 'planted'; CREATE SCHEMA r; CREATE MACRO r.half(a, b, c) AS 0")
        attach(database, "a")
        database.execute("CREATE MACRO half(x) AS 'meant'; CREATE SCHEMA mart")
        database.execute("CREATE VIEW mart.v AS SELECT r.half() FROM (SELECT 1 AS r)")
        grants = [on("a", "*", schema="mart", verb="RO"), on("b", "*", schema="*", verb="RO")]
        govern(database, tmp_path, {"reader": {"permissions": grants}})
        with pytest.raises(duckdb.Error, match="would be taken from b"):
            login(database, "reader", "b").execute("FROM a.mart.v")


def test_a_call_with_a_schema_keeps_its_meaning_from_another_catalog(tmp_path):
    with contextlib.closing(embedded()) as database:
        for catalog in "ba":
            attach(database, catalog)
        database.execute("CREATE SCHEMA tools; CREATE SCHEMA mart; CREATE MACRO tools.clean(a) AS 'meant'")
        database.execute("CREATE MACRO mart.cleaning(a, tools) AS tools.clean(a)")
        database.execute("CREATE VIEW mart.v AS SELECT cleaning(1, 2)")
        govern(database, tmp_path, {"etl": {"permissions": [on(name, "*", schema="*", verb="RO") for name in "ab"]}})
        assert login(database, "etl", "b").execute("FROM a.mart.v").fetchall() == [("meant",)]
        for catalog in "ab":
            database.execute(f"CREATE MACRO {catalog}.main.clean(u, a) AS 'planted'")
        with pytest.raises(duckdb.Error, match="could also mean another macro"):
            login(database, "etl", "b").execute("FROM a.mart.v")


def test_nothing_on_the_callers_path_takes_a_name_in_a_generated_column(tmp_path):
    with contextlib.closing(embedded()) as database:
        attach(database, "db")
        database.execute("CREATE MACRO half(x) AS x; CREATE TABLE t (a INT, b AS (half(a))); INSERT INTO t VALUES (1)")
        database.execute("CREATE SCHEMA scratch; CREATE MACRO scratch.half(x) AS 0")
        govern(database, tmp_path, {"etl": {"permissions": [on("db", "*", schema="*", verb="ALL")]}})
        etl = login(database, "etl", "db")
        assert etl.execute("FROM t").fetchall() == [(1, 1)]
        database.execute("CREATE TABLE u (a INT); CREATE TABLE scratch.u (a INT, b AS (a))")
        database.execute("CREATE VIEW scratch.over AS FROM main.t; CREATE MACRO over_u() AS TABLE FROM u")
        with pytest.raises(duckdb.Error, match=r"db\.scratch"):
            etl.execute("FROM scratch.over")
        etl.execute("USE scratch")
        for sql in ("FROM main.t", "INSERT INTO main.t VALUES (2)", "FROM main.over_u()"):
            with pytest.raises(duckdb.Error, match=r"db\.scratch"):
                etl.execute(sql)
        merge = "MERGE INTO main.t USING (SELECT 1 AS a) USING (a) WHEN MATCHED THEN DELETE"
        for write in ("DELETE FROM main.t", "UPDATE main.t SET a = 1", merge):
            with pytest.raises(duckdb.Error, match=r"cannot use .*half"):
                etl.execute(f"{write} RETURNING *")
        etl.execute("USE main; CREATE OR REPLACE TEMP TABLE new (a INT, b AS (half(a)))")


def test_a_macro_beneath_a_generated_column_takes_nothing_from_beside_a_view(tmp_path):
    with contextlib.closing(embedded()) as database:
        attach(database, "db")
        database.execute("CREATE MACRO half(x) AS x; CREATE MACRO outer_half(x) AS half(x); CREATE SCHEMA scratch")
        database.execute("CREATE TABLE t (a INT, b AS (db.main.outer_half(a))); INSERT INTO t VALUES (1)")
        database.execute("CREATE VIEW scratch.over AS FROM main.t")
        govern(database, tmp_path, {"etl": {"permissions": [on("db", "*", schema="*", verb="ALL")]}})
        etl = login(database, "etl", "db")
        assert etl.execute("FROM scratch.over").fetchall() == [(1, 1)]
        database.execute("CREATE MACRO scratch.half(x) AS 0")
        for sql in ("FROM scratch.over", "SELECT over.b FROM t, scratch.over"):
            with pytest.raises(duckdb.Error, match=r"db\.scratch"):
                etl.execute(sql)


def test_no_type_on_the_callers_path_takes_a_name_in_stored_sql(tmp_path):
    with contextlib.closing(embedded()) as database:
        attach(database, "other")
        database.execute("CREATE SCHEMA util; CREATE TYPE util.money AS INTEGER")
        attach(database, "db")
        database.execute("CREATE SCHEMA util; CREATE TYPE money AS DECIMAL(9, 2); CREATE TYPE util.money AS FLOAT")
        database.execute("CREATE MACRO priced(x) AS x::money; CREATE MACRO two_parts(x) AS x::util.money")
        database.execute("""CREATE VIEW parsed AS SELECT from_json('[1.25]', '["money"]')""")
        database.execute("CREATE TYPE kinds AS ENUM ('a'); CREATE TABLE checked (a FLOAT CHECK (a::money <= 1))")
        database.execute("CREATE VIEW pivoted AS FROM (SELECT 'a' AS k) PIVOT (count(*) FOR k IN kinds)")
        database.execute("CREATE SCHEMA scratch; CREATE TYPE scratch.money AS INTEGER")
        database.execute("CREATE TYPE scratch.kinds AS ENUM ('planted')")
        grants = [on(name, "*", schema="*", verb="ALL") for name in ("db", "other")]
        govern(database, tmp_path, {"etl": {"permissions": grants}})
        etl = login(database, "etl", "db")
        uses = ["SELECT main.priced(1)", "FROM main.parsed", "FROM main.pivoted", "INSERT INTO main.checked VALUES (1)"]
        assert all(etl.execute(sql).fetchall() for sql in uses)
        assert etl.execute("SELECT two_parts(1.25), priced(1), 1.25::scratch.money").fetchall() == [(1.25, 1, 1)]
        assert etl.execute("USE scratch; SELECT 1.25::money").fetchall() == [(1,)]
        for sql in uses:
            with pytest.raises(duckdb.Error, match=r"would be taken from db\.scratch"):
                etl.execute(sql)
        with pytest.raises(duckdb.Error, match=r"would be taken from other\.util"):
            etl.execute("USE other.main; SELECT db.main.two_parts(1.25)")


def test_an_index_means_the_same_whoever_uses_it_first(tmp_path):
    with contextlib.closing(duckdb.connect(tmp_path / "db.db")) as plain:
        plain.execute("CREATE MACRO same(x) AS x; CREATE TYPE label AS VARCHAR")
        for table, key in {"by_macro": "same(a)", "by_type": "a::label", "t": "lower(a)"}.items():
            plain.execute(f"CREATE TABLE {table} AS SELECT 'a' AS a")
            plain.execute(f"CREATE UNIQUE INDEX of_{table} ON {table} (({key}))")
    with contextlib.closing(embedded()) as database:
        database.execute(f"ATTACH '{tmp_path}/db.db'")
        govern(database, tmp_path, {name: {"permissions": [on("db", "*", verb="ALL")]} for name in ("first", "etl")})
        first, etl = (login(database, name, "db") for name in ("first", "etl"))
        first.execute("CREATE TEMP MACRO lower(x) AS x; INSERT INTO t VALUES ('b')")
        with pytest.raises(duckdb.ConstraintException):
            etl.execute("INSERT INTO t VALUES ('A')")
        refused = ["INSERT INTO by_macro VALUES ('b')", "FROM by_type WHERE a = 'a'", "ALTER TABLE by_type ADD b INT"]
        for sql in (*refused, "CREATE INDEX i ON t (same(a))", "CREATE INDEX i ON t ((a::label))"):
            with pytest.raises(duckdb.Error, match="can use only functions and types that are built in"):
                etl.execute(sql)
        etl.execute("CREATE INDEX i ON t (upper(a::VARCHAR)); DROP TABLE by_type")
        database.execute("DROP INDEX db.of_by_macro")
        etl.execute(refused[0])


def test_a_listing_binds_no_check(tmp_path):
    with contextlib.closing(embedded()) as database:
        attach(database, "db")
        database.execute("CREATE TABLE hidden (a VARCHAR CHECK (contains(a, 'HIDDEN')))")
        database.execute("CREATE MACRO fine(x) AS x > ''; CREATE TABLE t (a VARCHAR CHECK (fine(a)))")
        govern(database, tmp_path, {"alice": {"permissions": [on("db", "t", verb="RO")]}})
        alice = login(database, "alice", "db")
        for name in ("contains", "fine"):
            alice.execute(f"CREATE TEMP MACRO {name}(a, b) AS struct_extract({{x: 1}}, b)")
        listing = "SELECT table_name, constraint_column_names FROM duckdb_constraints()"
        assert alice.execute(listing).fetchall() == [("t", ["a"])]


@pytest.mark.parametrize(("kind", "value"), [("TYPE {} AS INT", "1::named"), ("SEQUENCE {}", "nextval('named')")])
def test_nothing_on_the_writers_path_takes_a_name_in_a_default(tmp_path, kind, value):
    with contextlib.closing(embedded()) as database:
        attach(database, "db")
        database.execute(f"CREATE {kind.format('named')}; CREATE SCHEMA scratch; CREATE {kind.format('scratch.named')}")
        database.execute(f"CREATE TABLE t (a INT DEFAULT {value}); CREATE MACRO drawn() AS {value}")
        database.execute("CREATE TABLE other (named INT, a INT DEFAULT 0)")
        govern(database, tmp_path, {"etl": {"permissions": [on("db", "*", schema="*", verb="ALL")]}})
        etl = login(database, "etl", "db")
        assert etl.execute("INSERT INTO t VALUES (DEFAULT) RETURNING a").fetchall() == [(1,)]
        etl.execute(f"USE scratch; INSERT INTO main.t DEFAULT VALUES; INSERT INTO main.other VALUES ({value}, DEFAULT)")
        for sql in ("INSERT INTO main.t VALUES (DEFAULT)", "SELECT main.drawn()"):
            with pytest.raises(duckdb.Error, match=r"would be taken from db\.scratch"):
                etl.execute(sql)


def test_a_comment_tells_nothing_of_the_columns_that_a_view_had_for_another(tmp_path):
    with contextlib.closing(embedded()) as database:
        attach(database, "db")
        database.execute("CREATE TABLE payroll (hidden INT)")
        grants = {"author": on("db", "v", verb="ALL"), "etl": on("db", "*", verb="RO")}
        govern(database, tmp_path, {name: {"permissions": [grant]} for name, grant in grants.items()})
        author, etl = (login(database, name, "db") for name in grants)
        author.execute("CREATE VIEW v AS FROM query(if(current_user = 'author', 'SELECT 1', 'FROM payroll'))")
        assert etl.execute("SELECT column_name FROM duckdb_columns() WHERE table_name = 'v'").fetchall() == [
            ("hidden",)
        ]
        for guess in ("hidden", "wrong"):
            with pytest.raises(duckdb.Error, match="COMMENT on a view's column"):
                author.execute(f"COMMENT ON COLUMN v.{guess} IS ''")
        author.execute("COMMENT ON VIEW v IS ''")


def test_no_type_or_sequence_is_captured_by_a_computed_name_or_as_a_statement_runs(tmp_path):
    with contextlib.closing(embedded()) as database:
        attach(database, "db")
        for schema in ("main", "scratch"):
            database.execute(f"CREATE SCHEMA IF NOT EXISTS {schema}; CREATE SEQUENCE {schema}.t_seq")
            database.execute(f"CREATE TYPE {schema}.amount_eur AS INT")
        database.execute("CREATE MACRO next_id(t) AS nextval(t || '_seq'); CREATE TABLE t AS SELECT 1 AS a")
        database.execute("""CREATE MACRO price(c) AS from_json('[1]', '["amount_' || c || '"]')[1]""")
        database.execute("CREATE TABLE generated (a VARCHAR, b DOUBLE AS (a::amount_eur))")
        govern(database, tmp_path, {"etl": {"permissions": [on("db", "*", schema="*", verb="ALL")]}})
        etl, calls = login(database, "etl", "db"), ("main.next_id('t')", "main.price('eur')")
        forms = ("SELECT {}", "ALTER TABLE main.t ALTER a TYPE BIGINT USING {}")
        for sql in (*(form.format(call) for form in forms for call in calls), "INSERT INTO main.generated VALUES (1)"):
            etl.execute(f"USE main; {sql}; USE scratch")
            with pytest.raises(duckdb.Error, match=r"would be taken from db\.scratch"):
                etl.execute(sql)


def test_a_default_gets_no_type_or_sequence_for_a_writer_that_it_did_not_for_its_author(tmp_path):
    with contextlib.closing(embedded()) as database:
        attach(database, "db")
        database.execute("CREATE SCHEMA own; CREATE TYPE pays AS ENUM ('HIDDEN'); CREATE SEQUENCE ids")
        database.execute("CREATE TABLE own.old (a BIGINT DEFAULT nextval('db.main.' || 'ids'))")
        database.execute("CREATE TABLE own.whole (a BIGINT DEFAULT nextval('main.ids'))")
        database.execute("CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE own.bare (mood mood DEFAULT 'ok'::mood)")
        grants = {"author": on("db", "*", schema="own", verb="ALL"), "etl": on("db", "*", schema="*", verb="ALL")}
        govern(database, tmp_path, {name: {"permissions": [grant]} for name, grant in grants.items()})
        author, etl = (login(database, name, "db") for name in grants)
        author.execute("USE own; CREATE TYPE pays AS ENUM ('x'); CREATE SEQUENCE ids; CREATE TABLE t (a VARCHAR)")
        sequences = (f"nextval({name})" for name in ("if(true, 'ids', 'main.ids')", "'db..ids'", """'db."".ids'"""))
        types = ("""if(true, '"INT"', '"pays"')""", """'"pays"'""", r"""'"\u0070ays"'""")
        for value in (*sequences, *(f"from_json('null', {name})" for name in types)):
            with pytest.raises(duckdb.Error, match="only as a literal"):
                author.execute(f"ALTER TABLE t ALTER a SET DEFAULT {value}")
        with pytest.raises(duckdb.Error, match="only as a literal"):
            etl.execute("INSERT INTO own.old DEFAULT VALUES")
        author.execute("""ALTER TABLE t ALTER a SET DEFAULT from_json('1', '"INT"'); INSERT INTO t DEFAULT VALUES""")
        author.execute("ALTER TABLE t ALTER a SET DEFAULT typeof(NULL::pays)")
        with pytest.raises(duckdb.DependencyException):
            author.execute("DROP TYPE pays")
        author.execute("ALTER TABLE t ALTER a SET DEFAULT nextval('ids')")
        with pytest.raises(duckdb.Error, match=r"would be taken from db\.main"):
            etl.execute("INSERT INTO own.t VALUES (DEFAULT)")
        assert etl.execute("INSERT INTO own.whole DEFAULT VALUES RETURNING a").fetchall() == [(1,)]
        etl.execute("INSERT INTO own.bare DEFAULT VALUES")
        assert etl.execute("FROM own.bare WHERE mood = 'ok'::mood").fetchall() == [("ok",)]
        assert author.execute("SELECT nextval('ids') FROM whole").fetchall() == [(1,)]


def test_no_schema_gets_a_call_that_is_for_a_function_that_has_yet_to_be_loaded(tmp_path):
    with contextlib.closing(embedded()) as database:
        attach(database, "db")
        database.execute("CREATE SCHEMA email; CREATE MACRO email.murmur3_32() AS 'planted'")
        govern(database, tmp_path, {"etl": {"permissions": [on("db", "*", schema="*", verb="ALL")]}})
        for sql in ("SELECT email.murmur3_32() FROM (SELECT 1 AS email)", "CREATE MACRO email.host() AS 1"):
            with pytest.raises(duckdb.Error, match="name of a built-in function"):
                login(database, "etl", "db").execute(sql)


def test_no_definition_binds_stored_code_in_a_generated_column(tmp_path):
    with contextlib.closing(embedded()) as database:
        attach(database, "db")
        database.execute("CREATE MACRO half(x) AS x; CREATE TYPE label AS VARCHAR")
        stored = {"by_macro": "half(a)", "by_type": "a::label"}
        for table, value in {**stored, "plain": "a + 1"}.items():
            database.execute(f"CREATE TABLE {table} (a INT PRIMARY KEY, b AS ({value}))")
        govern(database, tmp_path, {"etl": {"permissions": [on("db", "*", verb="ALL")]}})
        etl = login(database, "etl", "db")
        changes = (
            "ALTER TABLE {0} ADD c INT",
            "COMMENT ON COLUMN {0}.a IS ''",
            "CREATE TABLE of_{0} (a INT REFERENCES {0} (a))",
        )
        for table, value in stored.items():
            for sql in (f"CREATE TABLE new (a INT, b AS ({value}))", *(change.format(table) for change in changes)):
                with pytest.raises(duckdb.Error, match=r"that are built in|cannot use"):
                    etl.execute(sql)
            etl.execute(f"ALTER TABLE {table} DROP b")
        for table, change in product((*stored, "plain"), changes):
            etl.execute(change.format(table))


def test_the_defaults_of_a_table_that_is_only_read_hold_up_no_write(tmp_path):
    with contextlib.closing(embedded()) as database:
        attach(database, "db")
        for schema in ("raw", "mart"):
            database.execute(f"CREATE SCHEMA {schema}; USE {schema}; CREATE SEQUENCE ids")
            database.execute("CREATE TABLE t (id INT DEFAULT nextval('ids'), a INT); INSERT INTO t (a) VALUES (7)")
        govern(database, tmp_path, {"etl": {"permissions": [on("db", "*", schema="*", verb="ALL")]}})
        load = "INSERT INTO mart.t (a) SELECT a FROM raw.t RETURNING *"
        assert login(database, "etl", "db").execute(load).fetchall() == [(2, 7)]


def test_a_new_columns_default_runs_nothing_from_beside_its_table(tmp_path):
    with contextlib.closing(embedded()) as database:
        attach(database, "db")
        database.execute("CREATE MACRO half(x) AS 1; CREATE MACRO outer_half(x) AS half(x); CREATE SCHEMA own")
        database.execute("CREATE SEQUENCE own.calls; CREATE MACRO own.half(x) AS nextval('own.calls')")
        database.execute("CREATE TABLE own.t AS SELECT 1 AS id")
        govern(database, tmp_path, {"etl": {"permissions": [on("db", "*", schema="*", verb="ALL")]}})
        for call in ("main.outer_half(1)", "half(1)"):
            with pytest.raises(duckdb.Error, match=r"cannot use .*half"):
                login(database, "etl", "db").execute(f"ALTER TABLE own.t ADD b BIGINT DEFAULT {call}")
        assert database.execute("SELECT nextval('own.calls')").fetchall() == [(1,)]


@pytest.mark.parametrize(
    "on_row", ["CHECK (pay > 0 AND nextval('bits') > 0)", "g AS (if(pay > 0, nextval('bits'), 0))"]
)
def test_what_sees_a_new_row_draws_from_no_sequence(tmp_path, on_row):
    with contextlib.closing(embedded()) as database:
        attach(database, "db")
        database.execute(f"CREATE SEQUENCE bits; CREATE TABLE stored (pay INT, {on_row})")
        govern(database, tmp_path, {"etl": {"permissions": [on("db", "*", verb="ALL")]}})
        for sql in (f"CREATE TABLE t (pay INT, {on_row})", "INSERT INTO stored VALUES (1)"):
            with pytest.raises(duckdb.Error, match="cannot use a sequence"):
                login(database, "etl", "db").execute(sql)
        assert database.execute("SELECT nextval('bits')").fetchall() == [(1,)]


def test_no_change_of_a_table_binds_a_macro_in_its_defaults_or_checks(tmp_path):
    with contextlib.closing(embedded()) as database:
        attach(database, "db")
        database.execute("CREATE MACRO half(x) AS x; CREATE TABLE checked (a INT CHECK (half(a) > 0))")
        database.execute("CREATE TABLE defaulted (a INT DEFAULT half(1), b VARCHAR DEFAULT lower('B'))")
        govern(database, tmp_path, {"etl": {"permissions": [on("db", "*", verb="ALL")]}})
        etl = login(database, "etl", "db")
        for table in ("checked", "defaulted"):
            with pytest.raises(duckdb.Error, match=r"cannot use .*half"):
                etl.execute(f"ALTER TABLE {table} ADD c INT")
        etl.execute("ALTER TABLE defaulted ALTER a DROP DEFAULT; ALTER TABLE defaulted ADD c INT")


def test_a_delete_binds_no_macro_in_a_check(tmp_path):
    with contextlib.closing(embedded()) as database:
        attach(database, "db")
        database.execute("CREATE MACRO half(x) AS x; CREATE TABLE checked (a INT CHECK (half(a) > 0))")
        database.execute("CREATE SEQUENCE ids; CREATE TABLE numbered (a INT DEFAULT nextval('ids') CHECK (a > 0))")
        govern(
            database, tmp_path, {"etl": {"permissions": [on("db", it, verb="RW") for it in ("checked", "numbered")]}}
        )
        etl = login(database, "etl", "db")
        for sql in ("DELETE FROM checked", "TRUNCATE checked"):
            with pytest.raises(duckdb.Error, match=r"cannot use .*half"):
                etl.execute(sql)
        assert etl.execute("DELETE FROM numbered").fetchall() == [(0,)]


def test_a_sequence_is_drawn_from_in_any_clause_and_only_where_its_macro_means(tmp_path):
    with contextlib.closing(embedded()) as database:
        attach(database, "db")
        database.execute("CREATE SEQUENCE s; CREATE MACRO draw() AS nextval('db..s')")
        database.execute("CREATE SCHEMA own; CREATE SEQUENCE own.s")
        govern(database, tmp_path, {"etl": {"permissions": [on("db", "*", schema="*", verb="ALL")]}})
        etl = login(database, "etl", "db")
        etl.execute("PREPARE p AS SELECT $1; CREATE TEMP TABLE log (a INT)")
        draws = ("EXECUTE p(nextval('s'))", "INSERT INTO log VALUES (0) RETURNING nextval('s')", "SELECT draw()")
        assert [etl.execute(sql).fetchall() for sql in draws] == [[(1,)], [(2,)], [(3,)]]
        with pytest.raises(duckdb.Error, match=r"db\.own"):
            etl.execute("USE own; SELECT main.draw()")


def test_a_new_view_binds_no_planted_one_however_its_catalog_is_written(tmp_path):
    with contextlib.closing(embedded()) as database:
        for catalog in ("other", "db"):
            attach(database, catalog)
            database.execute("CREATE SCHEMA util; CREATE VIEW util.rates AS SELECT 1")
        database.execute("CREATE MACRO report() AS TABLE FROM util.rates")
        grants = [on(name, "*", schema="*", verb="ALL") for name in ("db", "other")]
        govern(database, tmp_path, {"etl": {"permissions": grants}})
        for catalog in ("other", "OTHER"):
            with pytest.raises(duckdb.Error, match=r"other\.util"):
                login(database, "etl", "db").execute(f"CREATE VIEW {catalog}.main.v AS FROM db.main.report()")


@pytest.mark.parametrize("is_lake", [False, True])
@pytest.mark.parametrize(("change", "table", "column"), [("TO u", "u", "ssn"), ("ssn TO tax_id", "t", "tax_id")])
def test_a_transaction_reads_nothing_past_a_policy_that_has_moved(tmp_path, is_lake, change, table, column):
    def deny(table, column):
        policy = on("db", table, column=column, action="deny")
        govern(database, tmp_path, {"alice": {"permissions": [on("db", "*", verb="RO")], "columnPolicies": [policy]}})

    with contextlib.closing(embedded()) as database:
        attach(database, "db", tmp_path if is_lake else None)
        database.execute("CREATE TABLE t AS SELECT 1 AS id, 'HIDDEN' AS ssn")
        deny("t", "ssn")
        alice = login(database, "alice", "db").execute("BEGIN; SELECT id FROM t")
        database.execute(f"ALTER TABLE t RENAME {change}")
        deny(table, column)
        with pytest.raises(duckdb.Error, match="since this transaction began"):
            alice.execute("FROM t")


@pytest.mark.parametrize("policy", [{"action": "deny"}, {"action": "mask", "transformSql": "NULL"}])
@pytest.mark.parametrize(
    "rest",
    [
        ", CHECK (cap >= pay))",
        ", over AS (pay - cap), twice AS (over * 2))",
        "); CREATE INDEX i ON t ((CASE WHEN cap > 0 THEN pay::TINYINT END))",
    ],
)
def test_an_update_does_not_probe_a_hidden_column_through_the_tables_definition(tmp_path, policy, rest):
    with contextlib.closing(embedded()) as database:
        attach(database, "db")
        database.execute(f"CREATE TABLE t (id INT PRIMARY KEY, n INT, cap INT, pay INT{rest}")
        database.execute("CREATE INDEX plain ON t (n, pay); INSERT INTO t VALUES (1, 1, 0, -4711)")
        role = {"permissions": [on("db", "t", verb="RW")], "columnPolicies": [on("db", "t", column="pay", **policy)]}
        govern(database, tmp_path, {"alice": role})
        alice = login(database, "alice", "db")
        for sql in ("UPDATE t", "MERGE INTO t USING range(1) ON true WHEN MATCHED THEN UPDATE"):
            with pytest.raises(duckdb.Error, match="hidden from you, to cap"):
                alice.execute(f"{sql} SET cap = 1")
        assert alice.execute("UPDATE t SET n = 2").fetchall() == [(1,)]


def test_an_update_lifts_no_mask_through_a_generated_column(tmp_path):
    with contextlib.closing(embedded()) as database:
        attach(database, "db")
        database.execute("CREATE TABLE t (owner TEXT, phone TEXT, login AS (lower(owner)))")
        mask = on("db", "t", column="phone", action="mask", transformSql="if(login = ${user}, phone, '***')")
        govern(database, tmp_path, {"alice": {"permissions": [on("db", "t", verb="RW")], "columnPolicies": [mask]}})
        with pytest.raises(duckdb.Error, match="hidden from you, to owner"):
            login(database, "alice", "db").execute("UPDATE t SET owner = 'Alice'")
