"""pandas, Polars, SQLAlchemy and dbt, as they come."""

import datetime

import pandas as pd
import polars as pl
import polars.testing
import pytest
import sqlalchemy as sa

from flight.dbt import dbt
from flight.tenant import PASSWORD, fresh_name, run

DATA = {"id": [1, 2], "name": ["ä", None], "score": [0.5, 1.5], "seen": [datetime.datetime(2020, 1, 1, 12), None]}

OWN_COMMENT = {"query-comment": "nightly run"}
PROJECT = {
    "macros/tidy.sql": "{% macro tidy() %}{% do run_query('CREATE SCHEMA tidied') %}{% endmacro %}",
    "seeds/orders.csv": "id,amount,day\n1,10.5,2020-01-01\n2,20,2020-01-02\n",
    "models/large.sql": "SELECT * FROM {{ ref('orders') }} WHERE amount > 15",
    "models/total.sql": "{{ config(materialized='table') }} SELECT sum(amount) AS amount FROM {{ ref('large') }}",
    "models/history.sql": """
        {{ config(materialized='incremental', unique_key='id', incremental_strategy='delete+insert') }}
        SELECT id, amount FROM {{ ref('orders') }}""",
    "models/schema.yml": "models: [{name: history, columns: [{name: id, data_tests: [unique, not_null]}]}]",
}


def test_pandas_writes_and_reads(site):
    table, connection, frame = fresh_name(), site.adbc(autocommit=False), pd.DataFrame(DATA)
    for if_exists, total in ("fail", 2), ("append", 4), ("replace", 2):
        assert frame.to_sql(table, connection, index=False, if_exists=if_exists) == 2
        assert site.count(table) == total
    pd.testing.assert_frame_equal(pd.read_sql(f"FROM {table} ORDER BY id", connection), frame)
    pd.testing.assert_frame_equal(pd.read_sql_table(table, connection), frame)


def test_polars_writes_and_reads(site):
    table, connection, frame = fresh_name(), site.adbc(autocommit=False), pl.DataFrame(DATA)
    for if_table_exists, total in ("fail", 2), ("append", 4), ("replace", 2):
        assert frame.write_database(table, connection, if_table_exists=if_table_exists, engine="adbc") == 2
        assert site.count(table) == total
    polars.testing.assert_frame_equal(pl.read_database(f"FROM {table} ORDER BY id", connection), frame)


def test_sqlalchemy_reflects_and_queries(site):
    name = site.table("(id INTEGER NOT NULL, name VARCHAR, price DECIMAL(9,2))")
    query = {"username": "alice", "password": PASSWORD, "header.tenant": site.tenant, "header.pool": "main"}
    query["header.x-qod-table-types"] = "lowercase"
    query["adbc.flight.sql.client_option.tls_root_certs"] = site.server.certificate.read_text()
    engine = sa.create_engine(
        sa.URL.create("adbc+flightsql", host="localhost", port=site.server.flight_port, query=query)
    )
    site.closing.callback(engine.dispose)

    assert name in sa.inspect(engine).get_table_names(schema="main")
    table = sa.Table(name, sa.MetaData(), schema="main", autoload_with=engine)
    assert table.c.keys() == ["id", "name", "price"]
    assert [type(column.type) for column in table.c] == [sa.Integer, sa.String, sa.Numeric]
    with engine.begin() as connection:
        connection.execute(table.insert(), [{"id": 1, "name": "a"}, {"id": 2, "name": "b"}])
    with engine.connect() as connection:
        assert connection.execute(sa.select(table.c.name).where(table.c.id == 2)).all() == [("b",)]


def test_dbt_builds_a_project_twice_whatever_its_query_comment(site, tmp_path):
    def build(**settings):
        done = dbt(site, tmp_path, PROJECT, "build", pool="main?autocommit", **settings)
        assert done.returncode == 0, done.stdout
        assert "PASS=6" in done.stdout

    build()
    assert site.sql("FROM analytics.total") == [(20,)]
    (tmp_path / "seeds/orders.csv").write_text("id,amount,day\n2,25.5,2020-01-02\n3,30,2020-01-03\n")
    build(**OWN_COMMENT)
    assert site.sql("FROM analytics.total") == [(55.5,)]
    assert site.sql("FROM analytics.history ORDER BY id") == [(1, 10.5), (2, 25.5), (3, 30)]


@pytest.mark.parametrize(("words", "settings"), [(["build"], OWN_COMMENT), (["run-operation", "tidy"], {})])
def test_dbt_is_stopped_where_its_changes_would_be_rolled_back(site, tmp_path, words, settings):
    done = dbt(site, tmp_path, PROJECT, *words, pool="main", **settings)
    assert done.returncode != 0
    assert "write `pool: main?autocommit`" in done.stdout


def test_a_comment_like_dbts_leaves_a_transaction_as_it_is(site):
    table, connection = site.table(), site.adbc(autocommit=False)
    run(connection, f'/* {{"app": "dbt", "dbt_version": "1.11.16"}} */ INSERT INTO {table} VALUES (1)')
    assert site.count(table) == 0
    connection.rollback()
    assert run(connection, f"FROM {table}") == []
