"""A value is read back as it was written, or the write is refused with what to do instead."""

import adbc_driver_manager as adbc
import duckdb
import pytest

from manager.rest import Tenant
from node.tenants import outside_qod

VALUES = [
    r"{name: 'King''s \ Arms'}",
    "{v: 'a' || chr(0)}",
    "['a' || chr(0)]",
    "'see {DATA_PATH} at {SNAPSHOT_ID}'",
    "'a' || chr(0) || 'b'",
    "'a unique conflict'",
    "9007199254740993::HUGEINT",
    "-170141183460469231731687303715884105727::HUGEINT",
    "md5_number('a')",
    "INTERVAL 1500 MICROSECONDS",
    "INTERVAL '-1 month 3 days'",
    "'01:02:03.456789+05:30'::TIMETZ",
    "'01:02:03.123456789'::TIME_NS",
    "MAP {9007199254740993::HUGEINT: [{took: INTERVAL 1 MICROSECOND}]}",
    "0.30000000000000004::DOUBLE",
    "1e-10::FLOAT",
    "'NaN'::DOUBLE",
]


def as_duckdb_has_it(value):
    return duckdb.sql(f"SELECT v::VARCHAR, typeof(v) FROM (SELECT {value} AS v)").fetchone()


def test_values_stay_the_same_and_are_found_by_a_filter(lake, schema, sql):
    for number, value in enumerate(VALUES):
        sql(f"CREATE TABLE t{number} AS SELECT {value} AS v", f"INSERT INTO t{number} SELECT {value} FROM range(500)")

    def check(ask):
        for number, value in enumerate(VALUES):
            found = ask(
                f"SELECT v::VARCHAR, typeof(v), count(*) FROM {schema}.t{number} WHERE v = {value} GROUP BY ALL"
            )
            assert found == [(*as_duckdb_has_it(value), 501)], value

    check(sql)
    lake.boss.post("databases/sales/upkeep")
    check(sql)


def test_a_ducklake_outside_qod_reads_the_same_values(lake, schema, sql):
    sql(
        """CREATE TABLE t AS
        SELECT i, sum(9007199254740993 - i) v, INTERVAL 1 MICROSECOND w FROM range(11) r(i) GROUP BY i"""
    )
    with outside_qod(lake.server, lake.name) as outside:
        found = outside.sql(f"SELECT v, w::VARCHAR FROM {schema}.t WHERE v > 9007199254740992").fetchall()
    assert found == [(9007199254740993, "00:00:00.000001")]


def test_an_unnamed_struct_is_stored(sql):
    assert sql("CREATE TABLE u AS SELECT row(3) r", "SELECT r = row(3) FROM u") == [(True,)]


@pytest.mark.parametrize("column", ["xmin", "xmax", "cmin", "cmax", "ctid", "tableoid", "row_id", "begin_snapshot"])
def test_a_column_may_have_a_name_that_postgres_or_ducklake_uses(sql, column):
    sql(f"CREATE TABLE t ({column} DOUBLE)", "INSERT INTO t VALUES (1.5)")
    assert sql(f"SELECT {column} FROM t") == [(1.5,)]


def test_a_table_may_have_more_columns_than_postgres_allows(sql):
    sql(f"CREATE TABLE t ({', '.join(f'c{n} INT' for n in range(1700))})", "INSERT INTO t (c1699) VALUES (1)")
    assert sql("SELECT c0, c1699 FROM t") == [(None, 1)]


def test_an_enum_and_an_array_are_stored_as_text_and_a_list(sql):
    sql("CREATE TABLE t AS SELECT 'b'::ENUM('a', 'b') AS e, [[1, 2]]::INT[2][] AS v")
    sql("ALTER TABLE t ADD COLUMN f FLOAT[3]")
    assert sql("SELECT e, v, typeof(e), typeof(v), typeof(f) FROM t") == [
        ("b", [[1, 2]], "VARCHAR", "INTEGER[][]", "FLOAT[]")
    ]


@pytest.mark.parametrize(
    ("value", "advice"),
    [
        ("'101'::BIT", "cannot store the type BIT; cast it to VARCHAR"),
        ("[union_value(a := 1)]", "cannot store the type UNION; use a STRUCT"),
        ("to_microseconds(9223372036854775807)", "cannot hold exactly: cast it to VARCHAR"),
    ],
)
def test_what_cannot_be_stored_is_refused_with_advice(sql, value, advice):
    with pytest.raises(adbc.Error, match=advice):
        sql(f"CREATE TABLE t AS SELECT {value} AS v")
    assert sql("SHOW TABLES") == []


@pytest.mark.parametrize(("value", "cause"), [("'{DATA_PATH}'", "would replace"), ("chr(0)", "NUL character")])
def test_a_partition_value_that_the_catalog_would_change_is_refused(sql, value, cause):
    sql("CREATE TABLE t (v VARCHAR)", "ALTER TABLE t SET PARTITIONED BY (v)")
    with pytest.raises(adbc.Error, match=cause):
        sql(f"INSERT INTO t VALUES ({value})")


def test_not_null_holds_for_a_list_and_a_struct(sql):
    sql("CREATE TABLE t (l INT[] NOT NULL, s STRUCT(a INT) NOT NULL)", "INSERT INTO t VALUES ([NULL], {a: NULL})")
    for write in ("INSERT INTO t VALUES (NULL, {a: 1})", "UPDATE t SET s = NULL"):
        with pytest.raises(adbc.Error, match="NOT NULL constraint failed"):
            sql(write)


def test_a_large_value_goes_to_a_file(sql):
    sql("CREATE TABLE t (v VARCHAR)", "INSERT INTO t VALUES (repeat('x', 30000000))")
    assert sql("SELECT length(v), filename LIKE '%.parquet' FROM t") == [(30_000_000, True)]


def test_nan_is_found_by_every_filter_that_it_passes(sql):
    sql("CREATE TABLE t AS SELECT if(range = 0, 'NaN', '2')::DOUBLE x FROM range(11)", "INSERT INTO t VALUES (3)")
    assert sql("SELECT count(*) FROM t WHERE x <> 2") == [(2,)]
    assert sql("SELECT x::VARCHAR FROM (FROM t ORDER BY x DESC LIMIT 1)") == [("nan",)]
    assert sql("DELETE FROM t WHERE x <> 2", "SELECT count(*) FROM t") == [(10,)]


@pytest.mark.parametrize(
    ("kind", "unbounded", "bounded"), [("VARCHAR", "'a' || chr(0)", "'m'"), ("DOUBLE", "'-inf'", "5")]
)
def test_a_file_without_bounds_is_not_forgotten_by_the_next(sql, kind, unbounded, bounded):
    sql(f"CREATE TABLE t (v {kind})", f"INSERT INTO t VALUES ({unbounded})", f"INSERT INTO t VALUES ({bounded})")
    assert sql(f"SELECT count(*) FROM t WHERE v < {bounded}") == [(1,)]


def test_rows_that_predate_a_column_are_found_by_its_default(sql):
    sql("BEGIN", "CREATE TABLE t AS SELECT 1 AS id", "ALTER TABLE t ADD COLUMN y INT DEFAULT 5")
    sql("INSERT INTO t VALUES (2, 7)", "COMMIT")
    assert sql("SELECT id FROM t WHERE y = 5") == [(1,)]
    assert sql("SELECT min(y) FROM t") == [(5,)]


@pytest.mark.parametrize(
    ("value", "wider", "just_above"),
    [
        ("0::SMALLINT", "DECIMAL(9, 2)", "0.1"),
        ("1.25::DECIMAL(4, 2)", "DECIMAL(9, 4)", "1.2501"),
        ("1", "DOUBLE", "1.2"),
        ("0.5::FLOAT", "DOUBLE", "0.5000000001"),
        ("DATE '2024-01-01'", "TIMESTAMP", "'2024-01-01 12:00:00'"),
    ],
)
def test_rows_that_predate_a_wider_type_are_compared_in_that_type(sql, value, wider, just_above):
    sql(f"CREATE TABLE t AS SELECT {value} AS v UNION ALL SELECT NULL", f"ALTER TABLE t ALTER v TYPE {wider}")
    sql(f"INSERT INTO t VALUES ({just_above})")
    for comparison in ("<", "=", ">="):
        assert sql(f"SELECT count(*) FROM t WHERE v {comparison} {just_above}::{wider}") == [(1,)], comparison


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize(("kind", "wider"), [("INT", "BIGINT"), ("DECIMAL(6, 1)", "DECIMAL(9, 3)")])
def test_rows_that_predate_a_wider_type_stay_within_the_tables_bounds(sql, kind, wider, together):
    def check():
        assert sql("SELECT min(v), max(v) FROM t") == [(1, 100)]
        assert sql("SELECT count(*) FROM t WHERE v = 100") == [(1,)]

    sql(*["BEGIN"] * together, f"CREATE TABLE t (v {kind})", "INSERT INTO t VALUES (1), (100)")
    for change in (f"ALTER TABLE t ALTER v TYPE {wider}", "INSERT INTO t VALUES (5)"):
        check()
        sql(change)
    sql(*["COMMIT"] * together, "INSERT INTO t VALUES (6)")
    check()


@pytest.mark.parametrize(
    ("add", "drop"),
    [
        ("ADD scratch VARCHAR", "DROP SCRATCH"),
        ("ADD s.b INT", "DROP s.b"),
        ("ADD s.b INT", "DROP s"),
        ("ALTER s TYPE STRUCT(a INT, b INT)", "ALTER s TYPE STRUCT(a INT)"),
    ],
)
def test_a_field_is_not_dropped_in_the_transaction_that_added_it(sql, add, drop):
    """Its values would come back in the next column that is added."""
    sql("CREATE TABLE t AS SELECT 1 AS id, 2 AS old, {a: 1} AS s", "BEGIN", f"ALTER TABLE t {add}")
    with pytest.raises(adbc.Error, match="commit that first"):
        sql(f"ALTER TABLE t {drop}")
    sql("ROLLBACK", "BEGIN", f"ALTER TABLE t {add}", "ALTER TABLE t DROP old", "COMMIT")
    sql(f"ALTER TABLE t {drop}", "ALTER TABLE t ADD note VARCHAR")
    assert sql("SELECT id, note FROM t") == [(1, None)]


def test_a_field_that_takes_a_dropped_ones_name_is_as_new_as_any(sql):
    sql("CREATE TABLE t AS SELECT {a: 1, b: 2} AS s", "BEGIN", "ALTER TABLE t DROP s.b", "ALTER TABLE t ADD s.b INT")
    with pytest.raises(adbc.Error, match="commit that first"):
        sql("ALTER TABLE t DROP s.b")
    assert sql("ROLLBACK", "SELECT s.b FROM t") == [(2,)]


def test_inlining_cannot_be_turned_on(sql):
    sql("CREATE VIEW v AS SELECT 1")
    with pytest.raises(adbc.Error, match="can only be 0"):
        sql("CALL ducklake_set_option('sales', 'DATA_inlining_row_limit', 7)")
    sql("CALL ducklake_set_option('sales', 'data_inlining_row_limit', 0)")
    assert sql("SELECT value FROM ducklake_options('sales') WHERE option_name LIKE '%inlining%'") == [("0",)]


def test_upkeep_forgets_the_bounds_that_stock_ducklake_leaves_after_a_wider_type(qod):
    acme = Tenant(qod, nodes=1)
    with outside_qod(qod, acme.name) as outside:
        outside.execute("SET ducklake_default_data_inlining_row_limit = 0; CREATE TABLE t AS SELECT 100 AS v")
        outside.execute("BEGIN; ALTER TABLE t ALTER v TYPE BIGINT; INSERT INTO t VALUES (5); COMMIT")
        outside.execute("INSERT INTO t VALUES (6)")
    acme.boss.post("databases/sales/upkeep")
    assert acme.sql("SELECT count(*) FROM t WHERE v = 100") == [(1,)]


@pytest.mark.parametrize("wider", ["BIGINT", "HUGEINT"])
def test_a_join_filters_rows_that_predate_a_wider_type(sql, wider):
    sql("CREATE TABLE t AS SELECT range::INT AS k FROM range(300000)", f"ALTER TABLE t ALTER k TYPE {wider}")
    sql(f"CREATE TABLE u AS SELECT (range * 7)::{wider} AS k, range AS n FROM range(9000)", "INSERT INTO t VALUES (0)")
    assert sql("SELECT count(*) FROM t JOIN u USING (k) WHERE n % 3 = 0") == [(3001,)]


def test_rows_that_predate_a_bucket_partitioning_are_found(sql):
    sql("CREATE TABLE t AS FROM range(10) r(id)", "ALTER TABLE t SET PARTITIONED BY (bucket(4, id))")
    sql(
        "INSERT INTO t FROM range(10)",
        "ALTER TABLE t SET PARTITIONED BY (bucket(3, id))",
        "INSERT INTO t FROM range(10)",
    )
    assert [sql(f"SELECT count(*) FROM t WHERE id = {n}") for n in range(10)] == [[(3,)]] * 10


def test_an_export_to_parquet_is_exact_or_refused(qod, tmp_path):
    acme = Tenant(qod, nodes=1, database={"fileRoots": [str(tmp_path)]})
    export = f"COPY (SELECT {{}} AS v) TO '{tmp_path}/v.parquet'"
    for value in ("9007199254740993::HUGEINT", "[INTERVAL 1500 MICROSECONDS]", "'01:00:00+02'::TIMETZ"):
        with pytest.raises(adbc.Error, match="cannot hold exactly: cast it to"):
            acme.sql(export.format(value))
    assert acme.sql(export.format("sum(21) * 2"), f"FROM '{tmp_path}/v.parquet'") == [(42,)]


def test_both_zeros_stay_apart_among_repeated_values(sql):
    sql("CREATE TABLE t AS SELECT if(range % 2, '0', '-0')::DOUBLE AS x, [x::FLOAT] AS l FROM range(5000)")
    found = sql("SELECT x::VARCHAR, l::VARCHAR, count(*) FROM t GROUP BY ALL ORDER BY ALL")
    assert found == [("-0.0", "[-0.0]", 2500), ("0.0", "[0.0]", 2500)]


def test_a_repeated_blob_is_found_by_a_condition_and_by_a_join(sql):
    sql(r"CREATE TABLE t AS SELECT if(range % 2, '\xFF', 'a')::BLOB AS b FROM range(5000)")
    sql(r"CREATE TABLE wanted AS SELECT '\xFF'::BLOB AS b")
    for rest in (r"WHERE b = '\xFF'", r"WHERE b IN ('\xFF', '\x00')", "JOIN wanted USING (b)"):
        assert sql(f"SELECT count(*) FROM t {rest}") == [(2500,)], rest


def test_a_repeated_blob_is_found_in_a_parquet_file_of_ones_own(qod, tmp_path):
    acme, file = Tenant(qod, nodes=1, database={"fileRoots": [str(tmp_path)]}), f"'{tmp_path}/b.parquet'"
    acme.sql(rf"COPY (SELECT if(range % 2, '\xFF', 'a')::BLOB AS b, {{b: b}} AS s FROM range(5000)) TO {file}")
    for source in (file, f"read_parquet({file})", f"parquet_scan([{file}], union_by_name = true)"):
        for column in ("b", "s.b"):
            assert acme.sql(rf"SELECT count(*) FROM {source} WHERE {column} = '\xFF'") == [(2500,)], (source, column)


def test_distances_work_on_a_column_of_lists_with_null_rows(sql):
    rows = "SELECT range AS id, if(range % 3, [range, 4], NULL)::FLOAT[] AS v FROM range(5000)"
    sql(f"CREATE TABLE t AS {rows}")
    functions = ["distance", "cosine_distance", "cosine_similarity", "inner_product", "dot_product"]
    functions += ["negative_inner_product", "negative_dot_product"]
    calls = [*(f"list_{name}(v, [3, 4])" for name in functions), "[3, 4] <-> v", "v <=> v::DOUBLE[]"]
    query = f"SELECT {', '.join(calls)} FROM {{}} WHERE id % 5 > 0 ORDER BY id"
    assert sql(query.format("t")) == duckdb.sql(query.format(f"({rows})")).fetchall()
    with pytest.raises(adbc.Error, match="can not contain NULL"):
        sql("INSERT INTO t VALUES (1, [1, NULL])", query.format("t"))


def test_an_infinite_timestamp_in_seconds_is_stored(sql):
    sql("CREATE TABLE t AS SELECT unnest(['-infinity', '2020-01-01', 'infinity']::TIMESTAMP_S[]) AS s")
    assert sql("SELECT s::VARCHAR FROM t WHERE s > '2000-01-01' ORDER BY s") == [
        ("2020-01-01 00:00:00",),
        ("infinity",),
    ]


def test_a_comparison_with_text_that_holds_a_nul_finds_its_rows(sql):
    sql("CREATE TABLE t AS SELECT unnest(['', 'a']) AS v")
    assert sql("FROM t WHERE v < chr(0)") == [("",)]
    assert sql("WITH c AS NOT MATERIALIZED (FROM t) FROM c WHERE v < chr(0) UNION FROM c WHERE v <= chr(0)") == [("",)]
    assert sql("FROM t WHERE v >= chr(0) || '{DATA_PATH}'") == [("a",)]
