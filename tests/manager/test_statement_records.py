"""Each statement has one record in the audit log, and it is true."""

import sqlite3
import time
from contextlib import closing, suppress
from functools import partial

import psutil
import pyarrow as pa
import pytest
from pyarrow import flight

from chaos.faults import itself
from flight.messages import pb
from flight.raw import Raw
from harness import wait_until
from harness.server import ADMIN_PASSWORD
from manager.rest import Tenant, on, store
from node.tenants import catalog, processes


class Session(Raw):
    def __init__(self, tenant):
        super().__init__(tenant.server, tenant=tenant.name, pool="bi")
        self.tenant = tenant
        self.handshake("alice", "alice-password")

    def run(self, sql, failing=None):
        """Gives the id that the client was told."""
        if failing:
            with pytest.raises(pa.ArrowException, match=failing):
                self.info(sql)
        else:
            self.info(sql)
        return self.received["x-qod-statement-id"]


def with_writer(tenant):
    tenant.boss.post("roles/analyst/grants", on("*", verb="ALL"))
    return tenant


@pytest.fixture(scope="module")
def acme(qod):
    tenant = with_writer(Tenant(qod, nodes=1))
    yield tenant
    tenant.root.patch("", {"disabled": True})


def history(tenant, **filter):
    """alice's records, oldest first, once all that came before has been stored."""
    marker = Session(tenant).run("SELECT 'marker'")
    wait_until(lambda: tenant.boss.items("/api/history", id=marker), "the log to catch up")
    return tenant.boss.items("/api/history", username="alice", limit=1000, **filter)[::-1]


def brief(entries, *keys):
    return [tuple(entry[key] for key in keys) for entry in entries]


def latest(tenant):
    return tenant.sql("FROM ducklake_current_snapshot('sales')")[0][0]


def test_dbt_refreshes_a_model_in_one_transaction(acme):
    client = Session(acme)
    client.run("CREATE OR REPLACE TABLE refreshed AS SELECT 2 AS n")
    refresh = "delete from refreshed as DBT_INTERNAL_DEST where n = 2; insert into refreshed select {}"
    before = latest(acme)
    failed = client.run(refresh.format("'none'"), "Conversion")
    assert acme.sql("FROM refreshed") == [(2,)]
    passed = client.run(refresh.format(3))
    assert (acme.sql("FROM refreshed"), latest(acme)) == ([(3,)], before + 1)
    assert brief(history(acme, script=failed), "outcome", "snapshot") == [("rolled_back", None), ("failed", None)]
    assert brief(history(acme, script=passed), "outcome", "rows", "snapshot") == [("ok", 1, before + 1)] * 2


def test_each_statement_of_a_script_has_its_own_outcome_objects_rows_and_snapshot(acme):
    statements = [
        "CREATE TABLE old_passwords AS FROM range(5) t(n)",
        "/*(*/ DELETE FROM old_passwords WHERE n < 2 AND ';{DATA_PATH}' <> 'conflict'",
        "PIVOT old_passwords ON n USING count(*)",
        "ALTER TABLE old_passwords ADD due DATE DEFAULT DATE '2024-02-29'",
        "PRAGMA table_info('old_passwords')",
        "SELECT n FROM old_passwords",
        "ATTACH ''",
    ]
    first = latest(acme) + 1
    script = Session(acme).run(
        "\u00a0;\n".join([*statements, "DROP TABLE old_passwords", "SELECT 1;"]), "access denied"
    )
    entries = history(acme, script=script)
    assert [entry["detail"] for entry in entries] == [*statements, "DROP TABLE old_passwords;\nSELECT 1"]
    table = ["sales.main.old_passwords"]
    assert brief(entries, "outcome", "objects", "rows", "snapshot") == [
        ("ok", table, 5, first),
        ("ok", table, 2, first + 1),
        ("ok", table, 1, first + 1),
        ("ok", table, 3, first + 2),
        ("ok", [], 2, None),
        ("ok", table, 3, first + 2),
        ("denied", [], 0, None),
        ("skipped", [], 0, None),
    ]
    assert (entries[0]["id"], [bool(entry["error"]) for entry in entries].count(True)) == (script, 1)
    assert str(first + 2) in acme.server.cli("history", "--id", entries[3]["id"]).stdout.split()

    everything = history(acme)
    usage = acme.boss.get("/api/usage", username="alice")
    ran = [entry for entry in everything if entry["outcome"] != "skipped"]
    assert sum(bucket["statements"] for bucket in usage) == len(ran)
    assert sum(bucket["rows"] for bucket in usage) == sum(entry["rows"] for entry in ran)


def test_a_comment_lets_no_secret_into_the_record_of_skipped_statements(acme):
    sql = "SELECT error('stop'); UPDATE t SET a = 1 -- why\n; PRAGMA add_parquet_key('k', 'hunter2')"
    script = Session(acme).run(sql, "stop")
    assert history(acme, script=script)[-1]["detail"] == sql.partition("; ")[2].replace("; ", ";\n").replace(
        "hunter2", "<secret>"
    )


def test_what_an_empty_batch_or_an_ended_transaction_keeps_from_running_has_a_record(acme):
    client = Session(acme)
    client.run("CREATE TABLE spared (n INT)")
    script = "DELETE FROM spared WHERE n = ?; DROP TABLE spared"
    client.prepare(script).update(pa.record_batch({"0": pa.array([], pa.int32())}))
    transaction = client.begin()
    client.end(transaction, commit=True)
    with pytest.raises(pa.ArrowInvalid, match="has ended"):
        client.info(pb.CommandStatementQuery(query="DELETE FROM spared", transaction_id=transaction))
    assert brief(history(acme, search="spared")[1:], "detail", "outcome", "snapshot") == [
        (script, "skipped", None),
        ("DELETE FROM spared", "failed", None),
    ]


def test_a_batch_and_a_script_that_does_not_parse_are_one_record_each(acme):
    client = Session(acme)
    client.run("CREATE TABLE batched (n INT)")
    insert = client.prepare("INSERT INTO batched VALUES (?)")
    insert.update(pa.record_batch({"0": ["1", "2", "3"]}))
    with pytest.raises(pa.ArrowInvalid):
        insert.update(pa.record_batch({"0": ["4", "five"]}))
    client.run("DELETE FROM batched; SELEC 1", "syntax error")
    client.run("SELECT 1;\v DELETE FROM batched; SELECT 2", "syntax error")
    client.run("DELETE FROM batched\0 WHERE false", "NUL")
    assert brief(history(acme, search="batched")[1:], "detail", "outcome", "rows", "snapshot") == [
        ("INSERT INTO batched VALUES (?)", "ok", 3, latest(acme)),
        ("INSERT INTO batched VALUES (?)", "failed", 0, None),
        ("DELETE FROM batched; SELEC 1", "failed", 0, None),
        ("SELECT 1;? DELETE FROM batched; SELECT 2", "failed", 0, None),
        ("DELETE FROM batched? WHERE false", "failed", 0, None),
    ]


@pytest.mark.parametrize("end", ["COMMIT", "ROLLBACK", "conflict", "closed session", "killed node"])
def test_a_write_follows_its_transaction_to_the_end(acme, end):
    client = Session(acme)
    client.run("CREATE OR REPLACE TABLE followed (n INT)")
    client.run("BEGIN")
    write = client.run("INSERT INTO followed VALUES (1), (2)")
    [entry] = history(acme, id=write)
    assert brief([entry], "outcome", "rows", "snapshot") == [("uncommitted", 2, None)]
    match end:
        case "conflict":
            acme.sql("DROP TABLE followed")
            client.run("COMMIT", "conflict")
        case "closed session":
            client.action("CloseSession")
        case "killed node":
            [node] = processes(acme.server, f"{acme.name}.")
            node.kill()
            client.run("SELECT 1", "rolled back")
        case _:
            client.run(end)
    expected = {
        "COMMIT": [("ok", latest(acme))] * 2,
        "ROLLBACK": [("rolled_back", None), ("ok", None)],
        "conflict": [("rolled_back", None), ("failed", None)],
    }.get(end, [("rolled_back", None)])
    wait_until(lambda: history(acme, id=write)[0]["outcome"] != "uncommitted", "the end")
    assert brief(history(acme, transaction=entry["transaction"]), "outcome", "snapshot") == expected


def test_values_that_are_read_as_the_columns_of_a_prepared_pivot_are_on_the_record(acme):
    client, sql = Session(acme), "PIVOT pivoted ON name USING count(*)"
    client.run("CREATE TABLE pivoted AS SELECT 'a value' AS name")
    assert client.prepare(sql).columns.names == ["a value"]
    assert brief(history(acme, search=sql), "detail", "objects") == [(f"DESCRIBE {sql}", ["sales.main.pivoted"])]


def test_preparing_is_recorded_whenever_it_reads_rows(tenants, tmp_path):
    (tmp_path / "pay.csv").write_text("name,pay\nann,100\nbob,200\n")
    tenant = tenants(nodes=1, database={"fileRoots": [str(tmp_path)]})
    tenant.root.patch("roles/analyst", {"fileGrants": [{"prefix": f"{tmp_path}/", "verb": "RO"}]})
    tenant.sql("CREATE TABLE customer AS SELECT 1 AS n")
    client = Session(tenant)
    assert client.prepare(f"FROM read_csv('{tmp_path}/pay.csv', header = true, skip = 1)").columns.names[0] == "ann"
    client.prepare("SET VARIABLE a = 1; PIVOT (SELECT error(n::TEXT)::TEXT AS k FROM customer) ON k USING count(*)")
    assert brief(history(tenant, search="DESCRIBE"), "objects") == [
        ([f"{tmp_path}/pay.csv"],),
        (["sales.main.customer"],),
    ]


def test_a_refusal_that_preparing_passes_over_is_not_recorded_as_a_read(acme):
    acme.sql("CREATE SCHEMA closed", "CREATE TABLE closed.unseen AS SELECT 'a value' AS name")
    Session(acme).prepare("CREATE TEMP TABLE first (n INT); PIVOT closed.unseen ON name USING count(*)")
    assert history(acme, search="closed.unseen") == []


@pytest.mark.parametrize("end", ["cancelled", "killed node"])
def test_a_read_that_is_cut_off_has_its_objects_and_snapshot(acme, end):
    client = Session(acme)
    client.run("CREATE OR REPLACE TABLE half_read AS FROM range(5) t(n)")
    snapshot = latest(acme)
    info = client.info("FROM range(1000000000000), half_read")
    read, rows = client.received["x-qod-statement-id"], client.stream(info)
    rows.read_chunk()
    if end == "killed node":
        [node] = processes(acme.server, f"{acme.name}.")
        node.kill()
        with pytest.raises(pa.ArrowException):
            rows.read_all()
    rows.cancel()
    entries = wait_until(lambda: acme.boss.items("/api/history", id=read))
    assert brief(entries, "objects", "snapshot") == [(["sales.main.half_read"], snapshot)]
    assert entries[0]["rows"] != 0


def test_padding_hides_no_statement(acme):
    client = Session(acme)
    client.run("CREATE TABLE padded (n TEXT)")
    for size in (20_000, 400_000):
        pad = "x" * size
        sql = f"/* {pad} */ WITH a AS (SELECT '{pad}') DELETE FROM padded WHERE n = '{pad}'"
        id = client.run(sql)
        [whole], listed = history(acme, id=id), history(acme, search="DELETE FROM padded")[-1]
        assert whole["detail"] == sql if size == 20_000 else "') DELETE FROM padded WHERE n = 'x" in whole["detail"]
        assert (listed["id"], len(listed["detail"]) <= 16384) == (id, True)


def test_only_the_secret_is_redacted(acme):
    client = Session(acme)
    for sql, error in [
        ("CREATE SECRET lake (TYPE s3, KEY_ID 'AKIA', SECRET '{}')", "access denied"),
        ("CREATE SECRET lake (TYPE s3 SECRET, '{}')", "syntax error"),
        ("ATTACH 'host=/nowhere password={} dbname=payroll' AS p (TYPE postgres)", "access denied"),
        ("SET s3_secret_access_key = '{}'", "access denied"),
        ("FROM 'postgres://user:{}@nowhere/payroll'", "does not exist"),
        ("FROM read_csv('s3://key:{0}@bucket/payroll.csv?s3_secret_access_key={0}')", "access denied"),
    ]:
        [entry] = history(acme, id=client.run(sql.format("hunter2"), error))
        assert entry["detail"] == sql.format("<secret>")
        assert error in entry["error"]
        assert "hunter2" not in str(entry)
    assert "hunter2" not in acme.server.log()


def test_an_error_brings_no_parameter_into_the_log(acme):
    with pytest.raises(pa.ArrowException, match="hunter2"):
        Session(acme).prepare("SELECT ?::INT AS converted").update(pa.record_batch({"0": ["hunter2"]}))
    assert brief(history(acme, search="AS converted"), "error") == [("Conversion Error",)]


def test_a_dropped_schemas_tables_are_on_its_record(acme):
    acme.sql("CREATE SCHEMA doomed", "CREATE TABLE doomed.t (n INT)", "DROP SCHEMA doomed CASCADE")
    [entry] = wait_until(lambda: acme.root.items("/api/history", tenant=acme.name, search="DROP SCHEMA doomed"))
    assert "sales.doomed.t" in entry["objects"]


def test_every_acknowledged_write_has_its_record_after_a_kill(serve, tmp_path):
    server = serve()
    with closing(sqlite3.connect(tmp_path / "source.sqlite")) as file:
        file.execute("CREATE TABLE outside (n INTEGER)")
    (files := tmp_path / "files").mkdir()
    source = {"alias": "lite", "writable": True, "sqlite": {"path": str(tmp_path / "source.sqlite")}}
    acme = with_writer(Tenant(server, nodes=1, database={"federatedSources": [source], "fileRoots": [str(files)]}))
    acme.boss.post("roles/analyst/grants", on("*", catalog="lite", verb="RW"))
    first, client, lost = latest(acme) + 1, Session(acme), Session(acme)
    copy = f"COPY t TO '{files}/t.csv'"

    with store(server) as postgres:
        # From here on the sidecar has no way to get a record stored.
        postgres.execute("ALTER TABLE qodstate_audit ADD CONSTRAINT refuse CHECK (kind <> 'statement') NOT VALID")
        client.run("CREATE TABLE t AS FROM range(3) r(n)")
        # These are more than a commit carries.
        long = [f"INSERT INTO t VALUES ({n}) -- {'x' * 100_000}" for n in range(5)]
        for sql in ["BEGIN", *long, "COMMIT", "INSERT INTO lite.outside VALUES (1), (2)", "DELETE FROM t WHERE false"]:
            client.run(sql)
        lost.run("BEGIN; DELETE FROM t")
        acme.sql(copy)
        children = server.descendants()
        itself(server).suspend()
        postgres.execute("ALTER TABLE qodstate_audit DROP CONSTRAINT refuse")
    server.kill()
    psutil.wait_procs(children, timeout=60)
    server.start()

    wait_until(lambda: acme.boss.items("/api/history", search="COPY", outcome="ok"), "the outbox to be drained")
    entries = [entry for entry in acme.boss.items("/api/history")[::-1] if "current_snapshot" not in entry["detail"]]
    assert [(entry["detail"][:40], entry["outcome"], entry["rows"], entry["snapshot"]) for entry in entries] == [
        ("CREATE TABLE t AS FROM range(3) r(n)", "ok", 3, first),
        *((sql[:40], "ok", 1, first + 1) for sql in long),
        ("COMMIT", "ok", 0, first + 1),
        ("INSERT INTO lite.outside VALUES (1), (2)", "ok", 2, None),
        ("DELETE FROM t WHERE false", "ok", 0, None),
        (copy[:40], "ok", 8, first + 1),
    ]
    with catalog(server, acme.name) as postgres:
        wait_until(lambda: not postgres.execute("SELECT FROM qod_audit_outbox").fetchall(), "an empty outbox")


def test_a_write_whose_record_cannot_be_stored_does_not_happen(acme):
    client = Session(acme)
    client.run("CREATE TABLE unrecorded (n INT)")
    with catalog(acme.server, acme.name) as postgres:
        postgres.execute("ALTER TABLE qod_audit_outbox ADD CONSTRAINT refuse CHECK (false) NOT VALID")
        try:
            write = client.run("INSERT INTO unrecorded VALUES (1)", "refused")
        finally:
            postgres.execute("ALTER TABLE qod_audit_outbox DROP CONSTRAINT refuse")
    assert (history(acme, id=write)[0]["outcome"], acme.sql("FROM unrecorded")) == ("failed", [])


def slow_to_bind(branches=9):
    return f"({slow_to_bind(branches - 1)}) UNION ALL ({slow_to_bind(branches - 1)})" if branches else "SELECT 1 AS n"


def deadlines(client, sql):
    """A spread of them, within the time that the statement takes."""
    began = time.monotonic()
    client.run(f"BEGIN; {sql}; ROLLBACK")
    taken = time.monotonic() - began
    return [taken * step / 12 for step in range(1, 12)]


def gives_up(client, sql, deadline):
    usual, client.timeout = client.timeout, deadline
    try:
        client.info(sql)
    except flight.FlightTimedOutError:
        return True
    finally:
        client.timeout = usual
    return False


@pytest.mark.parametrize("kind", ["", "TEMP"])
def test_no_part_of_a_write_that_is_cancelled_as_it_starts_is_committed(acme, kind):
    client = Session(acme)
    replace = f"CREATE OR REPLACE {kind} TABLE kept AS {slow_to_bind()}"
    for deadline in deadlines(client, replace):
        client.run(f"CREATE OR REPLACE {kind} TABLE kept AS FROM range(5); BEGIN")
        gives_up(client, replace, deadline)
        with suppress(pa.ArrowInvalid):
            client.run("COMMIT")
        assert client.rows("SELECT count(*) FROM kept") in ([(5,)], [(512,)])


def test_a_file_is_written_only_once_its_record_is_stored(tenants, tmp_path):
    acme = with_writer(tenants(nodes=1, database={"fileRoots": [str(tmp_path)]}))
    acme.root.patch("roles/analyst", {"fileGrants": [{"prefix": f"{tmp_path}/", "verb": "RW"}]})
    client = Session(acme)
    with catalog(acme.server, acme.name) as postgres:
        postgres.execute("ALTER TABLE qod_audit_outbox ADD CONSTRAINT refuse CHECK (false) NOT VALID")
        refused = client.run(f"COPY (SELECT 1) TO '{tmp_path}/refused.csv'", "did not store the audit record")
        postgres.execute("ALTER TABLE qod_audit_outbox DROP CONSTRAINT refuse")
    assert (history(acme, id=refused)[0]["outcome"], list(tmp_path.iterdir())) == ("failed", [])

    copy = f"COPY ({slow_to_bind()}) TO '{tmp_path}/{{}}.csv'"
    for number, deadline in enumerate(deadlines(client, copy.format("first"))):
        gives_up(client, copy.format(number), deadline)
    client.run("SELECT 1")
    entries = history(acme, search="COPY")
    admitted = {name for entry in entries if entry["outcome"] in ("ok", "unknown") for name in entry["objects"]}
    assert {str(file) for file in tmp_path.glob("[0-9]*.csv")} <= admitted


def test_a_file_that_an_explained_statement_samples_is_on_the_record(tenants, tmp_path):
    acme = tenants(nodes=1, database={"fileRoots": [str(tmp_path)]})
    acme.root.patch("roles/analyst", {"fileGrants": [{"prefix": f"{tmp_path}/", "verb": "RO"}]})
    (file := tmp_path / "people.csv").write_text("name\nann\n")
    sql = f"FROM qod_explain_access($$SELECT nope FROM read_csv('{file}', header = true, skip = 1)$$)"
    Session(acme).run(sql, "ann")
    assert brief(history(acme, search="qod_explain_access"), "objects") == [([str(file)],)]


def test_a_write_that_cannot_be_planned_leaves_its_transaction_open(acme):
    client = Session(acme)
    client.run("CREATE TABLE planned (n INT); BEGIN; INSERT INTO planned VALUES (1)")
    client.run("INSERT INTO planned VALUES (2) RETURNING n", "RETURNING")
    client.run("COMMIT")
    assert acme.sql("FROM planned") == [(1,)]


def test_a_write_that_is_only_planned_has_no_part_in_a_commit(acme):
    client = Session(acme)
    client.run("CREATE TABLE intact AS FROM range(5) t(n)")
    read = latest(acme)
    script = client.run("BEGIN; EXPLAIN DELETE FROM intact; PREPARE p AS DELETE FROM intact; DROP TABLE intact; COMMIT")
    entries = history(acme, script=script)[1:4]
    assert brief(entries, "outcome", "snapshot") == [("ok", read), ("ok", read), ("ok", read + 1)]


def test_preparing_a_pivot_records_the_snapshot_that_it_read(acme):
    client = Session(acme)
    client.run("CREATE TABLE turned AS FROM range(5) t(n)")
    client.prepare("PIVOT turned ON n USING count(*)")
    assert brief(history(acme, search="PIVOT turned"), "snapshot") == [(latest(acme),)]


def test_a_temporary_table_ends_with_its_session_whatever_its_name(acme):
    client = Session(acme)
    client.run("CREATE TEMP TABLE __pivot_enum_x AS SELECT 1")
    client.action("CloseSession")
    Session(acme).run("FROM __pivot_enum_x", "does not exist")


def test_nothing_commits_off_the_record(acme):
    client = Session(acme)
    client.run("CREATE TABLE whole AS FROM range(5) t(n)")
    before = latest(acme)
    client.run("BEGIN; DELETE FROM whole")
    for end in ("EXPLAIN ANALYZE COMMIT", "EXPLAIN (ANALYZE) END", "EXPLAIN ANALYZE ROLLBACK"):
        client.run(end, "cannot be explained")
    client.run("ROLLBACK")

    # This binder's error comes once the table has been replaced.
    client.run("BEGIN")
    client.run("CREATE OR REPLACE TABLE whole AS FROM range(0, 10, 0)", "interval cannot be 0")
    client.run("COMMIT", "rolled back")

    with pytest.raises(pa.ArrowInvalid, match="a batch is one transaction"):
        client.prepare("INSERT INTO whole VALUES (?); COMMIT; BEGIN").update(pa.record_batch({"0": [1, 2]}))
    assert (latest(acme), acme.sql("SELECT count(*) FROM whole")) == (before, [(5,)])


def test_a_compaction_follows_its_transaction_and_a_broken_export_may_have_left_files(tenants, tmp_path):
    tenant = tenants(nodes=1, database={"fileRoots": [str(tmp_path)]})
    tenant.sql("CREATE TABLE parts (n INT)", *(f"INSERT INTO parts VALUES ({n})" for n in range(3)))
    merge = "CALL ducklake_merge_adjacent_files('sales')"
    tenant.sql(f"BEGIN; {merge}; ROLLBACK", merge)
    rows = "SELECT if(n < 900000, n, error('broken')) FROM range(1000000) t(n)"
    with pytest.raises(Exception, match="broken"):
        tenant.sql(f"COPY ({rows}) TO '{tmp_path}/out' (FORMAT csv, FILE_SIZE_BYTES '1MB')")
    [export] = wait_until(lambda: tenant.root.items("/api/history", tenant=tenant.name, search="FILE_SIZE_BYTES"))
    assert export["outcome"] == "unknown"
    merges = tenant.root.items("/api/history", tenant=tenant.name, search="ducklake_merge")
    assert brief(merges, "outcome", "snapshot") == [("ok", latest(tenant)), ("rolled_back", None)]


def test_the_record_of_added_files_or_an_option_names_their_table(tenants):
    tenant = tenants(nodes=1)
    tenant.sql("CREATE TABLE t AS SELECT 1 AS n", "CREATE SCHEMA s", "CREATE TABLE s.u (n INT)")
    [(file,)] = tenant.sql("SELECT data_file FROM ducklake_list_files('sales', 't')")
    tenant.sql(f"CALL ducklake_add_data_files('sales', 'u', '{file}', schema => 's')")
    tenant.sql("CALL ducklake_set_option('sales', 'parquet_compression', 'zstd', schema => 's', table_name => 'u')")
    for search in ("add_data_files", "set_option"):
        [entry] = wait_until(partial(tenant.root.items, "/api/history", tenant=tenant.name, search=search))
        assert entry["objects"] == ["sales.s.u"]


@pytest.mark.parametrize("script", ["{read}; COMMIT", "COMMIT; {read}; EXECUTE w", "EXECUTE r; COMMIT; BEGIN"])
def test_what_follows_a_read_has_run_when_its_call_returns(tenants, script):
    tenant, read = with_writer(tenants(nodes=1)), "FROM range(5000000)"
    tenant.sql("CREATE TABLE t (n INT)")
    with closing(Session(tenant)) as session:
        session.run(f"PREPARE r AS {read}; PREPARE w AS INSERT INTO t VALUES (2); BEGIN; INSERT INTO t VALUES (1)")
        session.run(script.format(read=read))
        assert tenant.sql("SELECT count(*) FROM t") == [(1 + script.endswith("w"),)]


def test_a_read_whose_session_is_closed_is_cancelled_and_not_denied(tenants):
    tenant = tenants(nodes=1)
    with closing(Session(tenant)) as session:
        id = session.run("FROM range(100000000)")
        session.action("CloseSession")
        [entry] = wait_until(lambda: tenant.root.items("/api/history", id=id))
    assert entry["outcome"] == "cancelled"


def test_preparing_a_pivot_writes_nothing(tenants):
    tenant = tenants(nodes=1)
    tenant.sql("CREATE TABLE t AS SELECT 1 AS n", "INSERT INTO t VALUES (2)")
    before = latest(tenant)
    with closing(Raw(tenant.server, tenant=tenant.name, pool="bi", superuser="true")) as client:
        client.handshake("admin", ADMIN_PASSWORD)
        with pytest.raises(pa.ArrowInvalid, match="cannot be prepared"):
            client.prepare("PIVOT (FROM ducklake_merge_adjacent_files('sales')) ON table_name USING count(*)")
    assert latest(tenant) == before


@pytest.mark.parametrize(("name", "recorded"), [("a?token=b", "a?token=b"), ("a.b", '"a.b"')])
def test_a_record_names_a_table_whole_and_apart_from_others(tenants, name, recorded):
    tenant = tenants(nodes=1)
    tenant.sql(f'CREATE TABLE "{name}" (n INT)')
    [entry] = wait_until(lambda: tenant.root.items("/api/history", tenant=tenant.name, search="CREATE TABLE"))
    assert entry["objects"] == [f"sales.main.{recorded}"]


def test_no_table_hides_among_a_statements_files(tenants, tmp_path):
    folder = tmp_path.joinpath("files", *["long" * 60] * 3)
    folder.mkdir(parents=True)
    tenant = tenants(nodes=1, database={"fileRoots": [str(tmp_path / "files")]})
    tenant.sql("CREATE TABLE t (file TEXT)")

    def insert(files):
        return f"INSERT INTO t FROM glob(['{folder}/' || n FOR n IN range({files})]) UNION ALL SELECT 'one'"

    tenant.sql(insert(1100))
    [entry] = wait_until(lambda: tenant.root.items("/api/history", tenant=tenant.name, search="range(1100)"))
    assert len(entry["objects"]) == 1101
    assert "sales.main.t" in entry["objects"]
    with pytest.raises(Exception, match="take over 1 MiB"):
        tenant.sql(insert(1500))
    assert tenant.sql("FROM t") == [("one",)]


def test_a_call_that_no_rollback_undoes_is_not_recorded_as_rolled_back(tenants, tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.sqlite")) as file:
        file.executescript("CREATE TABLE t (n INT); INSERT INTO t VALUES (1)")
    source = {"alias": "lite", "sqlite": {"path": str(tmp_path / "a.sqlite")}, "writable": True}
    tenant = tenants(nodes=1, database={"federatedSources": [source]})
    for call, outcome in {
        "postgres_execute('__ducklake_metadata_sales', 'SELECT 1', use_transaction = false)": "ok",
        "postgres_execute('__ducklake_metadata_sales', 'SELECT 2; COMMIT')": "ok",
        "postgres_query('__ducklake_metadata_sales', 'SELECT CASE WHEN true THEN 3 END')": "rolled_back",
        "postgres_execute('__ducklake_metadata_sales', 'SELECT 2')": "rolled_back",
        "ducklake_cleanup_old_files('sales', cleanup_all => true)": "ok",
        "checkpoint('sales')": "ok",
        "sqlite_query('lite', 'DELETE FROM t RETURNING n')": "rolled_back",
    }.items():
        tenant.sql(f"BEGIN; CALL {call}; ROLLBACK")

        def ended(call=call):
            entries = tenant.root.items("/api/history", tenant=tenant.name, search=call)
            # A write to a source is `unknown` from just before it runs until its transaction ends.
            return [entry["outcome"] for entry in entries if entry["outcome"] not in ("uncommitted", "unknown")]

        assert wait_until(ended) == [outcome], call
    with pytest.raises(Exception, match="would undo only part"):
        tenant.sql("BEGIN; CREATE TABLE gone AS FROM ducklake_cleanup_old_files('sales', cleanup_all => true)")
