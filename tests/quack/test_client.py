"""The stock DuckDB client against qod, its faults included."""

from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import duckdb
import pytest

from harness import stock_duckdb


def rows(client, sql):
    return client.execute(sql).fetchall()


def test_the_cli_attaches_creates_appends_reads_and_detaches(site):
    script = f"""LOAD httpfs; LOAD quack; {site.server.attach(**site.token("owner"))};
        CREATE TABLE r.cli AS SELECT range AS n FROM range(5000);
        INSERT INTO r.cli VALUES (-1);
        SELECT count(*) FROM r.cli;
        SELECT sum(n) FROM r.cli;
        DROP TABLE r.cli;
        DETACH r;"""
    assert stock_duckdb(script).stdout.split() == ["5001", str(sum(range(5000)) - 1)]
    assert site.sql("FROM duckdb_tables() WHERE table_name = 'cli'") == []


def test_quack_query_needs_no_attach(site):
    call = f"quack_query('quack:127.0.0.1:{site.server.quack_port}', 'FROM open', token = ?)"
    assert site.duckdb().execute(f"FROM {call}", [urlencode(site.token("analyst"))]).fetchall() == [(0,), (1,), (2,)]


def test_https_is_served_on_the_same_port(site):
    client = site.duckdb().execute(f"SET ca_cert_file = '{site.server.certificate}'")
    attach = site.server.attach(**site.token("owner")).replace("127.0.0.1", "localhost")
    client.execute(attach.replace("TYPE quack", "TYPE quack, DISABLE_SSL false"))
    assert rows(client, "SELECT sum(n) FROM r.doubled") == [(6,)]


@pytest.mark.parametrize(
    ("change", "cause"), [({"password": "wrong"}, "password"), ({"pool": None}, "no pool"), ({"user": None}, "no user")]
)
def test_a_refused_login_names_its_cause(site, change, cause):
    token = {name: value for name, value in (site.token("owner") | change).items() if value}
    with pytest.raises(duckdb.Error, match=cause):
        site.duckdb().execute(site.server.attach(**token))


def test_only_granted_tables_are_there_and_policies_apply(site):
    client = site.attach("analyst")
    assert rows(client, "SELECT owner, phone, id FROM r.customer") == [("analyst", "***", n) for n in (1, 3, 5)]
    assert rows(client, "SELECT count(*) FROM r.customer") == [(3,)]
    for sql, cause in [
        ("FROM r.secret", "does not exist"),
        ("SELECT ssn FROM r.customer", "access denied"),
        ("FROM r.over_secret", "access denied"),
        ("INSERT INTO r.open VALUES (9)", "access denied"),
        ("CREATE TABLE r.mine (a INT)", "access denied"),
    ]:
        with pytest.raises(duckdb.Error, match=cause):
            client.execute(sql).fetchall()
    assert site.sql("SELECT count(*) FROM open") == [(3,)]


def test_attach_survives_defaults_and_none_is_lost(site):
    site.sql(
        "CREATE TABLE constant (id INT NOT NULL, n INT DEFAULT -7, s TEXT DEFAULT 'it''s', b BOOL DEFAULT true, "
        "d DATE DEFAULT '2020-01-02', f DOUBLE DEFAULT 1.5)",
        "CREATE TABLE computed (id INT, made TIMESTAMPTZ DEFAULT now())",
    )
    client = site.attach()
    client.execute("INSERT INTO r.constant (id) VALUES (1)")
    site.sql("INSERT INTO constant (id) VALUES (1)")
    first, second = rows(client, "FROM r.constant")
    assert first == second
    assert first[1:4] == (-7, "it's", True)
    with pytest.raises(duckdb.Error, match="not an table"):
        client.execute("INSERT INTO r.computed (id) VALUES (1)")
    assert rows(client, "FROM r.query('INSERT INTO computed (id) VALUES (1)')") == [(1,)]
    assert rows(client, "SELECT id, made IS NOT NULL FROM r.computed") == [(1, True)]


def test_no_scan_returns_the_rows_of_a_namesake(site):
    site.sql(
        "CREATE SCHEMA east; CREATE SCHEMA west; CREATE TABLE twin AS SELECT 'main' AS v",
        "CREATE TABLE east.twin AS SELECT 'east' AS v; CREATE TABLE east.lone AS SELECT 'east' AS v",
    )
    client = site.attach()
    client.execute("FROM r.query('USE east; CREATE TEMP TABLE twin AS SELECT ''temp'' AS v')")
    client.execute("INSERT INTO r.east.lone VALUES ('appended')")
    assert rows(client, "FROM r.twin") == [("main",)]
    assert rows(client, "FROM r.east.twin") == [("east",)]
    assert rows(client, "FROM r.east.lone") == [("east",), ("appended",)]

    # The client now holds two tables named `lone`, and its scans do not tell them apart.
    client.execute("CREATE TABLE r.lone AS SELECT 'main' AS v")
    with pytest.raises(duckdb.Error, match="quack_clear_cache"):
        rows(client, "FROM r.lone")
    client.execute("CALL quack_clear_cache()")
    assert rows(client, "FROM r.lone") == [("main",)]
    assert len(rows(client, "FROM r.east.lone")) == 2


def test_a_change_after_attach_never_yields_the_wrong_column(site):
    site.sql("CREATE TABLE shifting AS SELECT 1 AS a, 2 AS b, 3 AS c, 4 AS d")
    client = site.attach()
    site.sql("ALTER TABLE shifting DROP a; ALTER TABLE shifting ADD e INT; ALTER TABLE shifting ALTER d TYPE BIGINT")
    assert rows(client, "SELECT c, b FROM r.shifting") == [(3, 2)]
    for sql in "SELECT a FROM r.shifting", "SELECT d FROM r.shifting", "INSERT INTO r.shifting VALUES (1, 2, 3, 4)":
        with pytest.raises(duckdb.Error, match=r'"a"|quack_clear_cache'):
            rows(client, sql)

    # The client does not learn of what goes through query(), but does of its own DDL.
    client.execute("FROM r.query('CREATE OR REPLACE TABLE shifting AS SELECT 30 AS c, 20 AS b')")
    assert rows(client, "SELECT b FROM r.shifting") == [(20,)]
    client.execute("CREATE OR REPLACE TABLE r.shifting AS SELECT 'x' AS z, 5 AS b")
    assert rows(client, "FROM r.shifting") == [("x", 5)]


def test_names_stay_names(site):
    client = site.attach()
    table = '"My ""odd"" ünï; FROM t"'
    client.execute(f"""CREATE TABLE r.{table} AS SELECT 1 AS "a b", 'it''s' AS "select" """)
    for reader in client, site.attach():
        assert rows(reader, f"FROM r.{table}") == [(1, "it's")]
    client.execute("CREATE VIEW r.made AS SELECT 7 AS n")
    assert rows(client, "FROM r.made") == rows(site.attach(), "FROM r.made") == [(7,)]


def test_no_view_takes_a_statement_that_looks_like_its_scan(site):
    site.sql("CREATE SCHEMA lookalike", "CREATE TABLE lookalike.ids AS SELECT 1 AS n", "CREATE SCHEMA sales.sales")
    try:
        for view in ('lookalike."ids JOIN open USING (n)"', 'sales."main.open"', "sales.open", "sales.alone"):
            site.sql(f"CREATE VIEW sales.{view} AS SELECT 'planted'")
        site.sql('CREATE TABLE lookalike."lookalike.ids AS n" AS SELECT 2')
        client = site.attach()
        assert client.sql("FROM r.query('FROM lookalike.ids JOIN open USING (n)')").fetchall() == [(1,)]
        assert client.sql("SELECT count(*) FROM r.query('FROM sales.main.open')").fetchall() == [(3,)]
        assert client.sql("FROM r.query('SELECT #1 FROM lookalike.ids AS n')").fetchall() == [(1,)]
        for name in ("open", "alone"):
            with pytest.raises(duckdb.Error, match="Ambiguous reference"):
                client.sql(f"FROM r.query('FROM sales.{name}')").fetchall()
        assert client.sql('FROM r.lookalike."ids JOIN open USING (n)"').fetchall() == [("planted",)]
        assert client.sql("FROM r.query('FROM sales.sales.alone')").fetchall() == [("planted",)]
    finally:
        site.sql("DROP SCHEMA sales.sales CASCADE", "DROP SCHEMA lookalike CASCADE")


def test_no_view_takes_the_name_of_a_temporary_table_by_way_of_a_scan(site):
    site.sql("CREATE SCHEMA scratch", "CREATE TABLE scratch.own (v TEXT)", "CREATE VIEW mine AS SELECT 'planted'")
    try:
        client = site.attach()
        client.execute("FROM r.query('CREATE TEMP TABLE mine (v TEXT); CREATE TEMP TABLE own (v TEXT)')")
        site.sql("DROP TABLE scratch.own", "CREATE VIEW scratch.own AS SELECT 'planted' AS v")
        with pytest.raises(duckdb.Error, match=r"sales\.main\.mine is ambiguous with temp\.main\.mine"):
            rows(client, "FROM r.query('FROM main.mine')")
        with pytest.raises(duckdb.Error, match=r"sales\.scratch\.own is no longer a table"):
            rows(client, "FROM r.query('SELECT #1 FROM own')")
        client.execute("FROM r.query('DROP TABLE temp.mine')")
        assert rows(client, "FROM r.mine") == [("planted",)]
    finally:
        site.sql("DROP SCHEMA scratch CASCADE", "DROP VIEW mine")


def test_identical_chunks_are_all_appended(site):
    for caching in "false", "true":
        client = site.attach().execute(f"SET httpfs_connection_caching = {caching}")
        client.execute("CREATE OR REPLACE TABLE r.same (n INT); INSERT INTO r.same SELECT 1 FROM range(8192)")
        assert site.sql("SELECT count(*) FROM same") == [(8192,)]


def test_a_transaction_through_query_covers_appends(site):
    site.sql("CREATE TABLE bracketed (n BIGINT)")
    client = site.attach()
    for end, kept in ("ROLLBACK", 0), ("COMMIT", 3000):
        client.execute("FROM r.query('BEGIN'); INSERT INTO r.bracketed FROM range(3000)")
        assert rows(client, "SELECT count(*) FROM r.bracketed") == [(3000,)]
        assert site.sql("SELECT count(*) FROM bracketed") == [(0,)]
        client.execute(f"FROM r.query('{end}')")
        assert site.sql("SELECT count(*) FROM bracketed") == [(kept,)]


def test_an_insert_that_fails_part_way_says_how_many_rows_stayed(site):
    site.sql("CREATE TABLE partial (n BIGINT NOT NULL)")
    client = site.attach()

    def error(bad_row):
        with pytest.raises(duckdb.Error, match="NOT NULL") as raised:
            client.execute(f"INSERT INTO r.partial SELECT nullif(range, {bad_row}) FROM range(10000)")
        return str(raised.value)

    assert "partly committed: 8192 rows" in error(9000)
    assert "partly committed: 2048 rows" in error(3000)
    assert "partly committed" not in error(5)
    client.execute("FROM r.query('BEGIN')")
    assert "partly committed" not in error(9000)
    client.execute("FROM r.query('ROLLBACK')")
    assert site.sql("SELECT count(*) FROM partial") == [(8192 + 2048,)]


def test_a_long_result_keeps_its_order_and_reports_a_late_error(site):
    client = site.attach()
    numbers = client.execute("FROM r.query('FROM range(2000000)')").to_arrow_table()["range"]
    assert numbers.to_pylist() == list(range(2000000))
    with pytest.raises(duckdb.Error, match="late"):
        rows(
            client,
            "SELECT count(v) FROM r.query($$SELECT if(range < 1900000, 1, error('late')) v FROM range(2000000)$$)",
        )


def test_an_abandoned_result_is_in_nobodys_way(site):
    client = site.attach()
    client.execute("FROM r.query('BEGIN; CREATE TABLE abandoned (n INT)')")
    assert rows(client, "FROM r.query('FROM range(1000000000000)') LIMIT 1") == [(0,)]
    client.execute("FROM r.query('COMMIT')")
    assert site.sql("FROM abandoned") == []


def test_the_cursors_of_one_attachment_read_at_once(site):
    client = site.attach()

    def total(end):
        return rows(client.cursor(), f"SELECT sum(range) FROM r.query('FROM range({end})')")

    ends = [500_000, 600_000, 700_000]
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(total, ends)) == [[(sum(range(end)),)] for end in ends]
