"""No commit leaves a catalog that cannot be loaded, or that differs from what its transaction saw."""

import adbc_driver_manager as adbc
import pytest

from node.tenants import outside_qod

TABLE = "CREATE TABLE a AS SELECT 1 AS x, {n: 1, Deep: {m: 2}} AS s, TIMESTAMP '2024-01-01' AS t"


@pytest.mark.parametrize(
    "change",
    ["ADD COLUMN y INT", "ALTER x SET DEFAULT 7", "RENAME x TO z", "ALTER x TYPE BIGINT", "DROP COLUMN s"],
)
def test_a_change_and_a_rename_that_ducklake_would_store_wrongly_are_refused(lake, schema, sql, change):
    sql(TABLE)
    before = sql("DESCRIBE a")
    with pytest.raises(adbc.Error, match="rename it first, or after the commit"):
        sql("BEGIN", f"ALTER TABLE a {change}", "ALTER TABLE a RENAME TO b")
    assert sql("ROLLBACK", "DESCRIBE a") == before
    sql("BEGIN", "ALTER TABLE a RENAME TO b", f"ALTER TABLE b {change}", "COMMIT")
    assert sql("DESCRIBE b") != before
    with outside_qod(lake.server, lake.name) as outside:
        assert outside.sql(f"SELECT count(*) FROM {schema}.b").fetchall() == [(1,)]


@pytest.mark.parametrize("kind", ["TABLE", "VIEW"])
def test_nothing_is_lost_by_a_rename_to_its_own_name(sql, kind):
    sql(f"CREATE {kind} a AS SELECT 1 AS x")
    for first, name in [(f"ALTER {kind} a RENAME TO b", "b"), (f"CREATE {kind} n AS SELECT 2 AS x", "n")]:
        for same in (name, name.upper()):
            with pytest.raises(adbc.Error, match="renames it to the same name"):
                sql("BEGIN", first, f"ALTER {kind} {name} RENAME TO {same}")
            assert sql("ROLLBACK", "SHOW TABLES") == [("a",)]
    assert sql("BEGIN", f"ALTER {kind} a RENAME TO A", "COMMIT", "SHOW TABLES") == [("A",)]
    sql("BEGIN", f"ALTER {kind} A RENAME TO b", f"ALTER {kind} b RENAME TO a", "COMMIT")
    assert (sql("SHOW TABLES"), sql("FROM a")) == ([("a",)], [(1,)])


def test_a_rename_that_would_leave_a_view_under_two_names_is_refused(sql):
    with pytest.raises(adbc.Error, match="rename it first, or after the commit"):
        sql("CREATE VIEW v AS SELECT 1", "BEGIN", "COMMENT ON VIEW v IS 'old'", "ALTER VIEW v RENAME TO w")
    assert sql("ROLLBACK", "SHOW TABLES") == [("v",)]
    sql("BEGIN", "ALTER VIEW v RENAME TO w", "COMMENT ON VIEW w IS 'new'", "COMMIT")
    assert sql("SELECT view_name, comment FROM duckdb_views WHERE schema_name = current_schema()") == [("w", "new")]


@pytest.mark.parametrize(
    "write",
    [
        "WITH new AS MATERIALIZED (SELECT 2) INSERT INTO t FROM new",
        "UPDATE t SET n = 2",
        "MERGE INTO t USING (SELECT 2 AS n) USING (n) WHEN NOT MATCHED THEN INSERT",
    ],
)
def test_a_write_waits_for_the_commit_of_a_reset_partitioning(sql, write):
    sql("CREATE TABLE t AS SELECT 1 AS n", "ALTER TABLE t SET PARTITIONED BY (n)")
    with pytest.raises(adbc.Error, match="commit that first"):
        sql("BEGIN", "ALTER TABLE t RESET PARTITIONED BY", write)
    assert sql("ROLLBACK", "ALTER TABLE t RESET PARTITIONED BY", write, "SELECT max(n) FROM t") == [(2,)]


@pytest.mark.parametrize(
    "change",
    [
        "CREATE OR REPLACE TABLE t AS SELECT 1 AS n",
        "ALTER TABLE t ADD COLUMN m INT",
        "COMMENT ON COLUMN t.n IS 'a number'",
        "ALTER TABLE t RENAME TO old; ALTER TABLE u RENAME TO t",
    ],
)
def test_a_table_that_the_transaction_defined_is_not_replaced_while_it_is_read(sql, change):
    sql("CREATE TABLE t AS SELECT 1 AS n", "CREATE TABLE u AS FROM t", "CREATE VIEW v AS SELECT n FROM t")
    changed = ["BEGIN", change, "INSERT INTO t (n) VALUES (2)"]
    for query in ("FROM t", "SELECT (SELECT sum(n) FROM v) AS n"):
        with pytest.raises(adbc.Error, match="with a query of itself"):
            sql(*changed, f"CREATE OR REPLACE TABLE T AS {query}")
        sql("ROLLBACK")
    sql(*changed, "COMMIT")
    sql("BEGIN", "INSERT INTO t (n) VALUES (3)", "CREATE OR REPLACE TABLE t AS SELECT n FROM t", "COMMIT")
    assert sql("FROM t ORDER BY n") == [(1,), (2,), (3,)]


@pytest.mark.parametrize("default", ["no_such_function()", "('x' || random())::INT"])
def test_a_column_whose_default_fails_is_not_half_added(sql, default):
    with pytest.raises(adbc.Error, match=r"no_such_function|Could not convert"):
        sql("CREATE TABLE t AS SELECT 1 AS n", "BEGIN", f"ALTER TABLE t ADD COLUMN m INT DEFAULT ({default})")
    with pytest.raises(adbc.Error, match="rolled back"):
        sql("COMMIT")
    assert sql("FROM t") == [(1,)]


def test_the_swap_of_a_rebuilt_table_commits(sql):
    sql("CREATE TABLE t AS SELECT 1 AS old", "CREATE VIEW v AS FROM t", "BEGIN", "CREATE TABLE next AS SELECT 2 AS new")
    sql("ALTER TABLE t RENAME TO backup", "ALTER TABLE next RENAME TO t", "COMMIT", "DROP TABLE backup")
    assert sql("SELECT new FROM t") == [(2,)]


def test_defaults_of_every_form_commit(sql):
    sql(
        """CREATE TABLE t (id INT, a INT DEFAULT -1, b BOOLEAN DEFAULT true, c DATE DEFAULT DATE '2024-02-29',
        d VARCHAR DEFAULT 'it''s', e DECIMAL(9, 2) DEFAULT 1.5, f INT DEFAULT 1 + 2, g TIMESTAMPTZ DEFAULT now(),
        h VARCHAR DEFAULT '', i INT DEFAULT NULL, j JSON NOT NULL DEFAULT '{}')""",
        "INSERT INTO t (id) VALUES (1)",
    )
    assert sql("SELECT a, b, c::VARCHAR, d, e::DOUBLE, f, h, i, j FROM t") == [
        (-1, True, "2024-02-29", "it's", 1.5, 3, "", None, "{}")
    ]


def test_a_column_is_added_with_a_boolean_or_a_date_as_its_default(sql):
    sql(TABLE, "ALTER TABLE a ADD done BOOLEAN DEFAULT false", "ALTER TABLE a ADD due DATE DEFAULT DATE '2024-02-29'")
    assert sql("SELECT done, due::VARCHAR FROM a") == [(False, "2024-02-29")]


@pytest.mark.parametrize(
    ("change", "query", "answer"),
    [
        ("RENAME COLUMN X TO y", "y", 1),
        ("ALTER X TYPE BIGINT", "typeof(x)", "BIGINT"),
        ("ALTER x TYPE BIGINT USING x::BIGINT", "typeof(x)", "BIGINT"),
        ("RENAME COLUMN S.N TO k", "s.k", 1),
        ("ADD COLUMN S.deep.k INT", "s.deep::VARCHAR", "{'m': 2, 'k': NULL}"),
        ("DROP COLUMN S.N", "s::VARCHAR", "{'Deep': {'m': 2}}"),
    ],
)
def test_a_column_is_altered_in_any_letter_case(sql, change, query, answer):
    assert sql(TABLE, f"ALTER TABLE a {change}", f"SELECT {query} FROM a") == [(answer,)]


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("ALTER TABLE a ALTER t TYPE TIMESTAMPTZ", "can only widen"),
        ("ALTER TABLE a ALTER x TYPE BIGINT USING t::BIGINT", "with USING"),
        ("ALTER TABLE a ALTER x TYPE DOUBLE USING x::BOOLEAN", "with USING"),
        ("ALTER TABLE a ADD COLUMN y VARCHAR DEFAULT '{SNAPSHOT_ID}'", "would replace {SNAPSHOT_ID}"),
        ("COMMENT ON TABLE a IS 'under {DATA_PATH}'", "would replace {DATA_PATH}"),
        ("CREATE VIEW v AS SELECT '{AUTHOR}'", "would replace {AUTHOR}"),
        ("CREATE MACRO m() AS '{SCHEMA_VERSION}'", "would replace {SCHEMA_VERSION}"),
        ("ALTER TABLE a ADD COLUMN y VARCHAR DEFAULT 'NULL'", "would become"),
        ("CREATE MACRO m(l INT[]) AS l", r"m\(INTEGER\[\]\) would become"),
        ("CREATE MACRO m(l := NULL) AS l", "DuckLake cannot store it: .*unsupported type"),
        ("CREATE MACRO m(l := [1]) AS l", "cannot store a LIST as a parameter's default"),
        ("CREATE MACRO m(s := {a: 1}) AS TABLE SELECT s", "cannot store a STRUCT as a parameter's default"),
        ("DROP SCHEMA main CASCADE", "main cannot be dropped"),
        ('DROP SCHEMA IF EXISTS sales."MAIN"', "main cannot be dropped"),
        ("CREATE TABLE b AS SELECT {__duckdb_field_id: 1} AS s", "reserves names"),
        ("ALTER TABLE a RENAME x TO _ducklake_internal_row_id", "reserves names"),
        ('CREATE SCHEMA "{DATA_PATH}"', "would replace {DATA_PATH}"),
    ],
)
def test_a_definition_that_ducklake_would_change_is_refused(sql, statement, cause):
    sql(TABLE)
    with pytest.raises(adbc.Error, match=cause):
        sql(statement)
