"""SQL that one user stores, and that another's statement binds without naming it, tells its author nothing."""

import contextlib

import pytest

from access.lake import Lake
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
    for call in ("current_setting(''extension_directory'')", "current_query()", "* FROM qod_explain_access(''END'')"):
        store_view(lake, f"'SELECT {call}'")
        assert lake.sql(username, COLUMNS) == []


def test_a_listed_view_gets_nothing_that_is_for_superusers(lake):
    lake.sql("etl", "CREATE TABLE large AS FROM range(100000)")
    [(path,)] = lake.sql("admin", "SELECT data_file FROM ducklake_list_files('sales', 'large') LIMIT 1")
    for source in ("__ducklake_metadata_sales.ducklake_table", f"read_parquet(''{path}'')"):
        store_view(lake, f"'FROM {source}'")
        assert lake.sql("admin", "DESCRIBE scratch.v")
        assert lake.sql("admin", COLUMNS) == []


@pytest.mark.parametrize("value", ["getvariable('token')", "current_query()"])
def test_a_default_gets_nothing_of_the_session(lake, value):
    columns = f"(a INTEGER, b VARCHAR DEFAULT {value})"
    lake.sql("author", f"CREATE OR REPLACE TABLE scratch.box {columns}")
    for username in ("etl", "admin"):
        assert "look at the table's defaults" in lake.outcome(username, "INSERT INTO scratch.box (a) VALUES (1)")
        lake.sql(username, f"CREATE OR REPLACE TEMP TABLE mine {columns}", "INSERT INTO mine (a) VALUES (1)")
