"""DuckDB resolves and prints the name in a window call otherwise than that in any other call."""

import contextlib

import duckdb
import pytest

from harness.embedded import embedded, govern, login


def test_no_schema_with_the_catalogs_name_takes_a_window_call(lake):
    lake.sql("etl", "CREATE MACRO total(x) AS sum(x)")
    assert lake.sql("admin", "SELECT sales.total(1)") == [(1,)]
    lake.sql("builder", "CREATE SCHEMA sales", "CREATE MACRO sales.sales.total(x) AS max('planted')")
    for call in ("sales.total", 'SALES . "total"'):
        assert "the name of a catalog and of a schema" in lake.outcome("admin", f"SELECT {call}(1) OVER ()")
    assert lake.sql("admin", "SELECT sales.sales.total(1) OVER ()") == [("planted",)]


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
