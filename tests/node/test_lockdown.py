"""What lies beneath the gates, and so binds a superuser too; and the life of a node's process."""

import ctypes
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest
from adbc_driver_flightsql import dbapi

from flight.tenant import run
from harness import Server, wait_until
from node.tenants import catalog, manifest, outside_qod, processes, tenant

NAME = "locked"
LANDLOCK_CREATE_RULESET = 444
has_landlock = ctypes.CDLL(None).syscall(LANDLOCK_CREATE_RULESET, None, 0, 1) > 0


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root, outside = tmp_path_factory.mktemp("root"), tmp_path_factory.mktemp("outside")
    for folder in root, outside:
        (folder / "file.csv").write_text(f"a\n{folder.name}\n")
    (root / "link.csv").symlink_to(outside / "file.csv")
    return root, outside


@pytest.fixture(scope="module")
def sql(qod, folders):
    qod.apply(manifest([tenant(NAME, fileRoots=[str(folders[0])])]))
    return lambda *statements: qod.sql(NAME, "bi", *statements)


@pytest.mark.parametrize(
    "statement",
    [
        "FROM read_csv('{outside}/file.csv')",
        "FROM read_csv('{root}/../{outside.name}/file.csv')",
        "FROM read_csv('{root}/link.csv')",
        "FROM glob('{outside}/*')",
        "COPY (SELECT 1) TO '{outside}/new.csv'",
        "ATTACH '{outside}/new.duckdb'",
        "INSTALL httpfs",
        "LOAD tpch",
        "SET enable_external_access = true",
        "SET lock_configuration = false",
        "SET allowed_directories = ['{outside}']",
        "SET memory_limit = '1TB'",
        "SET temp_directory = '{outside}'",
        "CALL qod_serve('{{}}')",
    ],
)
def test_a_superuser_cannot_leave_the_database(sql, folders, statement):
    root, outside = folders
    assert sql(f"FROM read_csv('{root}/file.csv')") == [(root.name,)]
    with pytest.raises(dbapi.Error, match=r"access denied|configuration has been locked"):
        sql(statement.format(root=root, outside=outside))
    assert [path.name for path in outside.iterdir()] == ["file.csv"]


def test_limits_are_set_and_secrets_are_not_in_the_process_table(qod, sql):
    settings = ["max_temp_directory_size", "allow_unsigned_extensions", "autoload_known_extensions"]
    [(spill, *switches)] = sql("SELECT " + ", ".join(f"current_setting('{name}')" for name in settings))
    assert spill.endswith("iB")
    assert switches == [False, False]
    [node] = processes(qod, NAME)
    assert set(node.environ()) == {"HOME", "TZ"}
    assert all(word.startswith("-") for word in node.cmdline()[1:])


def test_a_tenants_macros_have_no_say_in_the_lock_down(qod):
    qod.apply(manifest([tenant("shadow")]))
    many = ", ".join(f"a{n}" for n in range(11))
    macro = f"CREATE MACRO main.list_value(a) AS string_split('/', ','), ({many}) AS string_split('TimeZone', ',')"
    qod.sql("shadow", "bi", "SELECT 1")
    with outside_qod(qod, "shadow") as outside:
        outside.execute(macro)
    [node] = processes(qod, "shadow")
    node.kill()
    wait_until(lambda: not node.is_running(), "the node to end")
    allowed = "SELECT current_setting('allowed_directories')"
    [(folders,)] = wait_until(lambda: qod.sql("shadow", "bi", allowed), ignoring=dbapi.Error)
    assert all(folder.startswith(str(qod.data)) for folder in folders)
    assert folders


def test_a_lost_data_file_is_reported_without_its_path(qod, sql):
    sql("CREATE TABLE lost AS FROM range(1000)")
    [file] = qod.data.glob("**/lost/*.parquet")
    file.unlink()
    with pytest.raises(dbapi.Error, match="<data>/main/lost/") as raised:
        sql("SELECT sum(range) FROM lost")
    assert str(qod.data) not in str(raised.value)


def test_the_kernel_keeps_a_node_from_files_that_duckdb_would_open(qod, tmp_path):
    """SQLite opens its own files, behind DuckDB's back; so a source's file that turns into a link shows Landlock."""
    for name in "granted", "private":
        (tmp_path / name).mkdir()
        with sqlite3.connect(tmp_path / name / "db.sqlite") as database:
            database.executescript(f"CREATE TABLE t (origin TEXT); INSERT INTO t VALUES ('{name}')")
    file = tmp_path / "granted/db.sqlite"
    qod.apply(manifest([tenant("sandboxed", federatedSources=[{"alias": "lite", "sqlite": {"path": str(file)}}])]))
    assert qod.sql("sandboxed", "bi", "FROM lite.t") == [("granted",)]
    # The manager lists a catalog with a DuckDB of its own, which is held up here between its start and the source.
    with catalog(qod, "sandboxed") as postgres, ThreadPoolExecutor(1) as threads, postgres.transaction():
        postgres.execute("LOCK TABLE ducklake_metadata")
        listing = threads.submit(qod.api, "GET", "/api/tenants/sandboxed/databases/sales/catalogs")
        wait_until(lambda: postgres.execute("SELECT count(*) FROM pg_locks WHERE NOT granted").fetchone()[0])
        file.unlink()
        file.symlink_to(tmp_path / "private/db.sqlite")
    if has_landlock:
        with pytest.raises(dbapi.Error, match="nable to open"):
            qod.sql("sandboxed", "bi", "FROM lite.t")
        assert "nable to open" in listing.result().text
    else:
        assert "this kernel has no Landlock" in qod.log()


def test_a_node_that_cannot_start_says_why_and_recovers(qod, sql):
    sql("CREATE TABLE kept AS SELECT 42")
    [node] = processes(qod, NAME)
    with catalog(qod, NAME) as postgres:
        postgres.execute("ALTER TABLE ducklake_metadata RENAME TO hidden")
        try:
            node.kill()
            wait_until(lambda: "creating a new DuckLake is explicitly disabled" in qod.log(), "the reason to be logged")
        finally:
            postgres.execute("ALTER TABLE hidden RENAME TO ducklake_metadata")
    assert "SIGKILL" in qod.log()
    assert wait_until(lambda: sql("FROM kept"), ignoring=dbapi.Error) == [(42,)]
    assert not node.is_running()


def test_an_internal_error_of_duckdb_fails_its_own_transaction_and_no_other(qod, sql):
    """DuckLake raises one as it reads an inlined struct whose fields have no names."""
    with outside_qod(qod, NAME) as outside:
        outside.execute("CREATE TABLE unreadable AS SELECT row(3) AS r")
    [node] = processes(qod, NAME)
    with qod.connect(NAME, "bi") as failing, qod.connect(NAME, "bi") as bystander:
        run(bystander, "BEGIN; CREATE TABLE spared AS SELECT 1")
        run(failing, "BEGIN; CREATE TABLE undone AS SELECT 1")
        with pytest.raises(dbapi.Error, match="internal error") as raised:
            run(failing, "FROM unreadable")
        assert "Stack Trace" not in str(raised.value)
        with pytest.raises(dbapi.Error, match="transaction is aborted"):
            run(failing, "INSERT INTO undone VALUES (2)")
        with pytest.raises(dbapi.Error, match="rolled back"):
            run(failing, "COMMIT")
        run(bystander, "COMMIT; DROP TABLE unreadable")
    assert node.is_running()
    assert sql("SELECT table_name FROM duckdb_columns() WHERE table_name IN ('spared', 'undone')") == [("spared",)]


def test_a_lost_object_is_reported_without_its_bucket_or_keys(qod, s3):
    store = {"endpoint": s3.endpoint, "region": s3.region, "keyId": s3.key_id, "secret": s3.secret}
    qod.apply(manifest([tenant("remote", dataPath="s3://lake/remote/", objectStore=store)]))
    qod.sql("remote", "bi", "CREATE TABLE lost AS FROM range(1000)")
    s3.files().delete_dir_contents("lake/remote")
    with pytest.raises(dbapi.Error, match="<data>") as raised:
        qod.sql("remote", "bi", "SELECT sum(range) FROM lost")
    assert not [text for text in ("lake/remote", str(s3.port), s3.secret) if text in str(raised.value)]


def test_a_node_outlives_the_loss_of_its_catalog_connections(qod, sql):
    sql("CREATE TABLE steady AS SELECT 1")
    with catalog(qod, NAME) as postgres:
        others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
        assert postgres.execute(f"SELECT pg_terminate_backend(pid, 10000) {others}").fetchall()
    assert sql("FROM steady") == [(1,)]


def test_a_data_folder_may_be_too_deep_for_a_socket_path(tmp_path):
    with Server(tmp_path / ("deep" * 30), manifest=manifest([tenant("deep")])) as server:
        assert server.sql("deep", "bi", "SELECT 1") == [(1,)]


def test_an_error_on_a_worker_thread_reaches_the_client_as_itself(qod, sql):
    """DuckDB stops the other workers with an interrupt, which races with the error."""
    late = "SELECT repeat('x', 100), if(i < 95000, i, error('too far')) FROM range(200000) t(i)"
    with qod.connect(NAME, "bi") as connection, connection.cursor() as cursor:
        for statement in [late, "SELECT error('too far') FROM range(2)"] * 10:
            with pytest.raises(Exception, match="too far"):
                cursor.execute(statement).fetch_arrow_table()
