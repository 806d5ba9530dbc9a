"""Transactions, and the state that follows or pins a session."""

import adbc_driver_manager as adbc
import pyarrow as pa
import pytest
from pyarrow import flight

from flight.messages import pb
from flight.tenant import MANY_ROWS, fresh_name, run


@pytest.mark.parametrize("pool", ["main", "split"])
def test_plain_begin_commit_and_rollback(site, pool):
    table, connection = site.table(), site.adbc(pool=pool)
    for ending, total in ("ROLLBACK", 0), ("COMMIT", 1):
        run(connection, "BEGIN")
        assert run(connection, f"FROM {table}") == []
        run(connection, f"INSERT INTO {table} VALUES (1)")
        assert (run(connection, f"FROM {table}"), site.count(table)) == ([(1,)], 0)
        run(connection, ending)
        assert site.count(table) == total


def test_uncommitted_work_is_lost_at_close_and_a_handle_outlives_its_transaction(site):
    table, connection = site.table(), site.adbc(autocommit=False)
    with connection.cursor() as cursor:
        for value, end in (1, connection.commit), (2, connection.rollback), (3, connection.commit):
            cursor.execute(f"INSERT INTO {table} VALUES (?)", (value,))
            end()
        cursor.execute(f"INSERT INTO {table} VALUES (?)", (4,))
    connection.close()
    assert site.sql(f"FROM {table} ORDER BY a") == [(1,), (3,)]


def test_sql_commit_leaves_a_drivers_autocommit_off(site):
    table, connection = site.table(), site.adbc(autocommit=False)
    for sql in "BEGIN", f"INSERT INTO {table} VALUES (1)", "COMMIT", f"INSERT INTO {table} VALUES (2)":
        run(connection, sql)
    connection.rollback()
    assert site.sql(f"FROM {table}") == [(1,)]


@pytest.mark.parametrize("end", ["COMMIT", "ROLLBACK"])
def test_no_part_of_a_script_is_autocommitted_while_autocommit_is_off(site, end):
    table, connection = site.table(), site.adbc(autocommit=False)
    with pytest.raises(Exception, match="autocommit is off"):
        run(connection, f"INSERT INTO {table} VALUES (1); {end}; INSERT INTO {table} VALUES (2)")
    run(connection, f"INSERT INTO {table} VALUES (3); {end}; SELECT 1; BEGIN; INSERT INTO {table} VALUES (4)")
    connection.rollback()
    assert site.sql(f"FROM {table}") == ([(3,)] if end == "COMMIT" else [])


def test_a_transaction_begins_with_its_first_statement(site):
    table, connection = site.table(), site.adbc(autocommit=False)
    run(connection, "SET TimeZone = 'UTC'")
    site.sql(f"INSERT INTO {table} VALUES (1)")
    assert run(connection, f"FROM {table}") == [(1,)]
    site.sql(f"INSERT INTO {table} VALUES (2)")
    assert run(connection, f"FROM {table}") == [(1,)]


def test_a_read_only_transaction_refuses_writes(site):
    table, connection = site.table(), site.adbc()
    run(connection, "BEGIN READ ONLY")
    with pytest.raises(adbc.Error, match="read-only"):
        run(connection, f"INSERT INTO {table} VALUES (1)")


def test_commit_never_reports_success_for_an_aborted_transaction(site):
    table, connection = site.table(), site.adbc()
    for failing, kept in ("SELECT error('no') FROM range(2)", 0), ("SELEKT", 1):
        run(connection, "BEGIN")
        run(connection, f"INSERT INTO {table} VALUES (1)")
        with pytest.raises(adbc.ProgrammingError):
            run(connection, failing)
        if kept:
            run(connection, "COMMIT")
        else:
            with pytest.raises(adbc.Error, match="rolled back"):
                run(connection, "COMMIT")
        assert site.count(table) == kept


def test_a_cursor_dropped_half_way_leaves_its_transaction_whole(site):
    table, connection = site.table(), site.adbc(autocommit=False)
    run(connection, f"INSERT INTO {table} VALUES (1)")
    with connection.cursor() as cursor:
        assert cursor.execute(MANY_ROWS.format(10**12)).fetchone() == (0,)
    connection.commit()
    assert site.count(table) == 1


def test_nothing_is_autocommitted_after_a_commit_fails(site):
    table, loser = site.table("AS SELECT 1 AS a"), site.raw()
    transaction = loser.begin()
    loser.table(pb.CommandStatementQuery(query=f"INSERT INTO {table} VALUES (2)", transaction_id=transaction))
    site.sql(f"ALTER TABLE {table} RENAME a TO b")
    with pytest.raises(pa.ArrowException, match="conflict"):
        loser.end(transaction, commit=True)
    with pytest.raises(pa.ArrowException, match="roll back to go on"):
        loser.table(f"INSERT INTO {table} VALUES (3)")
    loser.end(transaction, commit=False)
    assert loser.rows(f"FROM {table}") == [(1,)]


def test_a_transactions_id_serves_only_its_session_and_only_once(site):
    owner, other = site.raw(), site.raw()
    transaction = owner.begin()
    with pytest.raises(pa.ArrowInvalid, match="another session"):
        other.end(transaction, commit=True)
    with pytest.raises(pa.ArrowInvalid, match="has a transaction already"):
        owner.begin()
    owner.end(transaction, commit=True)
    with pytest.raises(pa.ArrowInvalid, match="has ended"):
        owner.info(pb.CommandStatementQuery(query="SELECT 1", transaction_id=transaction))


def test_use_and_settings_follow_the_session_from_node_to_node_and_reach_no_other(site):
    schema, connection = fresh_name(), site.adbc(pool="split")
    for sql in f"CREATE SCHEMA {schema}", f"USE {schema}", "SET TimeZone = 'Asia/Tokyo'":
        run(connection, sql)
    # One node writes and the other reads.
    run(connection, "CREATE TABLE zone AS SELECT current_setting('TimeZone') AS written")
    assert run(connection, "SELECT written, current_setting('TimeZone') FROM zone") == [("Asia/Tokyo",) * 2]
    assert site.count(f"{schema}.zone") == 1

    sql = f"SELECT current_schema(), current_setting('TimeZone') = 'Asia/Tokyo' FROM {schema}.zone"
    assert run(site.adbc(pool="split"), sql) == [("main", False)]


def test_a_session_whose_schema_is_dropped_is_not_moved_to_another(site):
    schema, table, connection = fresh_name(), fresh_name(), site.adbc(pool="split")
    site.sql(f"CREATE SCHEMA {schema}")
    run(connection, f"USE {schema}")
    site.sql(f"DROP SCHEMA {schema}")
    with pytest.raises(adbc.Error, match=r"(?i)schema"):
        run(connection, f"CREATE TABLE {table} (a INT)")
    run(connection, "USE lake.main")
    run(connection, f"CREATE TABLE {table} (a INT)")
    assert site.count(table) == 0


@pytest.mark.parametrize(
    ("create", "use"),
    [
        ("CREATE TEMP TABLE mine AS SELECT 7 AS a", "SELECT mine.a FROM mine, {}"),
        ("SET VARIABLE mine = 7", "SELECT getvariable('mine') FROM {}"),
        ("PREPARE mine AS SELECT 7 FROM {}", "EXECUTE mine"),
    ],
)
def test_what_cannot_follow_a_session_pins_it(site, create, use):
    table, connection = site.table("AS SELECT 1 AS a"), site.adbc(pool="split")
    run(connection, create.format(table))
    run(connection, f"UPDATE {table} SET a = 2")
    assert run(connection, use.format(table)) == [(7,)]


def test_a_statement_that_looks_like_another_class_finds_its_node(site):
    table, connection = site.table("AS SELECT 1 AS update"), site.adbc(pool="split")
    assert run(connection, f"WITH t AS (FROM {table}) SELECT t.update FROM t") == [(1,)]


def test_session_options(site):
    schema, connection = fresh_name() + '."x', site.adbc()
    site.sql('CREATE SCHEMA "{}"'.format(schema.replace('"', '""')))
    assert (connection.adbc_current_catalog, connection.adbc_current_db_schema) == ("lake", "main")
    connection.adbc_current_catalog, connection.adbc_current_db_schema = "lake", schema
    connection.adbc_connection.set_options(**{"adbc.flight.sql.session.option.TimeZone": "Asia/Tokyo"})
    assert run(connection, "SELECT current_schema(), current_setting('TimeZone')") == [(schema, "Asia/Tokyo")]
    assert connection.adbc_connection.get_option("adbc.flight.sql.session.option.TimeZone") == "Asia/Tokyo"

    with pytest.raises(adbc.Error, match="invalid value"):
        connection.adbc_current_catalog = "nowhere"
    with pytest.raises(adbc.Error, match="invalid name"):
        connection.adbc_connection.set_options(**{"adbc.flight.sql.session.option.enable_external_access": "true"})
    assert connection.adbc_current_db_schema == schema


def test_a_closed_session_is_gone(site):
    client = site.raw()
    client.action("CloseSession")
    with pytest.raises(flight.FlightUnauthenticatedError, match="closed"):
        client.info("SELECT 1")
