"""Writes that race each other or upkeep, where DuckLake by itself sees no conflict and brings back or doubles rows."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import adbc_driver_manager as adbc
import pytest

from flight.tenant import run
from manager.rest import Tenant
from node.tenants import catalog, outside_qod

# A sequence outlives the rollback, so only the first attempt fails.
LOSE_A_RACE = """
    CREATE SEQUENCE attempts;
    GRANT USAGE ON attempts TO PUBLIC;
    CREATE FUNCTION lose() RETURNS trigger LANGUAGE plpgsql
        AS $$BEGIN IF nextval('attempts') = 1 THEN RAISE 'conflict on _pkey'; END IF; RETURN NEW; END$$;
    CREATE TRIGGER lose AFTER INSERT ON ducklake_snapshot FOR EACH ROW EXECUTE FUNCTION lose()"""

REMOVALS = [
    "DELETE FROM t WHERE n = {}",
    "UPDATE t SET n = NULL WHERE n = {}",
    "MERGE INTO t USING (SELECT {} AS n) USING (n) WHEN MATCHED THEN DELETE",
]


@pytest.fixture
def acme(qod):
    acme = Tenant(qod, nodes=1)
    acme.sql("CREATE TABLE t AS SELECT range AS n FROM range(100)", "INSERT INTO t FROM range(100, 200)")
    return acme


def assert_all_but(acme, gone):
    due = [(n,) for n in range(200) if n not in gone]
    assert acme.sql("FROM t WHERE n IS NOT NULL ORDER BY n") == due
    assert acme.sql("SELECT count(*) FROM t") == [(len(acme.sql("FROM t")),)]


@contextlib.contextmanager
def overtaken(acme, sql):
    """Runs `sql` in a transaction, whose commit after the block has to be refused."""
    with acme.server.connect(acme.name, "bi", autocommit=False) as loser, loser.cursor() as cursor:
        cursor.execute(sql)
        yield
        with pytest.raises(adbc.Error, match="Transaction conflict"):
            loser.commit()


@pytest.mark.parametrize("removal", REMOVALS)
def test_upkeep_that_retries_its_commit_brings_no_row_back(acme, removal):
    with outside_qod(acme.server, acme.name) as outside:
        outside.execute("CREATE TABLE inlined AS SELECT 1")
    acme.sql(*map(removal.format, (1, 2, 3)))
    with catalog(acme.server, acme.name) as postgres:
        postgres.execute(LOSE_A_RACE)
        done = acme.boss.post("databases/sales/upkeep")
        assert done[0] == {"step": "flush_inlined_data", "count": 1}
        assert postgres.execute("SELECT last_value > 1 FROM attempts").fetchone() == (True,)
    assert_all_but(acme, {1, 2, 3})


@pytest.mark.parametrize("removal", REMOVALS)
def test_a_delete_from_a_file_that_upkeep_merged_is_refused(acme, removal):
    with overtaken(acme, removal.format(1)):
        acme.boss.post("databases/sales/upkeep")
    assert_all_but(acme, ())


@pytest.mark.parametrize("earlier", [0, 20], ids=["a whole file", "a file with deletes"])
@pytest.mark.parametrize("losing", ["n = 50", "n BETWEEN 50 AND 70"])
def test_of_two_deletes_from_one_file_the_second_is_refused(acme, earlier, losing):
    acme.sql(f"DELETE FROM t WHERE n < {earlier}")
    with overtaken(acme, f"DELETE FROM t WHERE {losing}"):
        acme.sql("DELETE FROM t WHERE n BETWEEN 40 AND 60")
    assert_all_but(acme, {*range(earlier), *range(40, 61)})


def test_a_delete_of_a_whole_file_that_upkeep_merged_is_refused(acme):
    with overtaken(acme, "DELETE FROM t WHERE n < 100"):
        acme.boss.post("databases/sales/upkeep")
    assert_all_but(acme, ())


@pytest.mark.parametrize("expired", ["older_than => now()", "versions => [3]"])
def test_a_delete_is_refused_when_the_merge_that_it_conflicts_with_has_expired(acme, expired):
    with overtaken(acme, "DELETE FROM t WHERE n = 1"):
        acme.boss.post("databases/sales/upkeep")
        acme.sql("CREATE TABLE other (n INT)", f"FROM ducklake_expire_snapshots('sales', {expired})")
    assert_all_but(acme, ())


def test_a_rename_of_a_table_that_was_dropped_meanwhile_is_refused(acme):
    with acme.server.connect(acme.name, "bi", autocommit=False) as slower:
        run(slower, "ALTER TABLE t RENAME TO u")
        acme.sql("DROP TABLE t")
        with pytest.raises(adbc.Error, match="nothing was committed"):
            slower.commit()
    assert acme.sql("SHOW TABLES") == []


@pytest.mark.parametrize("kind", ["TABLE", "VIEW"])
def test_a_change_of_what_was_renamed_meanwhile_is_refused(acme, kind):
    acme.sql(f"CREATE {kind} old AS SELECT 1 AS a, 2 AS b")
    changes = ["DROP {} old", "ALTER {} old RENAME TO other", "COMMENT ON {} old IS 'x'"]
    changes += [
        "CREATE OR REPLACE {} old AS SELECT 3 AS c",
    ]
    if kind == "TABLE":
        changes += [
            "ALTER TABLE old DROP b",
            "INSERT INTO old VALUES (3, 4)",
            "UPDATE old SET a = 0",
            "DELETE FROM old",
        ]
    for change in changes:
        with overtaken(acme, change.format(kind)):
            acme.sql(f"ALTER {kind} old RENAME TO backup")
        assert acme.sql("FROM backup") == [(1, 2)], change
        acme.sql(f"ALTER {kind} backup RENAME TO old")

    with acme.server.connect(acme.name, "bi", autocommit=False) as slower:
        run(slower, f"DROP {kind} old")
        acme.sql("ALTER TABLE t RENAME TO u")
        slower.commit()
    assert acme.sql("SHOW TABLES") == [("u",)]


UPSERTS = [
    "MERGE INTO t USING range(500, 510) new(n) USING (n) WHEN NOT MATCHED THEN INSERT",
    "INSERT INTO t FROM range(500, 510) new(n) WHERE n NOT IN (FROM t)",
]


@pytest.mark.parametrize("upsert", UPSERTS)
def test_of_two_transactions_that_add_the_same_missing_keys_the_second_is_refused(acme, upsert):
    with overtaken(acme, upsert):
        acme.sql(upsert)
    assert acme.sql("SELECT count(*) FROM t WHERE n >= 500") == [(10,)]


@pytest.mark.parametrize("upsert", UPSERTS)
def test_writers_that_add_the_same_missing_keys_at_once_add_each_once(qod, upsert):
    acme = Tenant(qod, nodes=2)
    acme.sql("CREATE TABLE t (n BIGINT)")
    together = threading.Barrier(4)

    def write(_):
        with qod.connect(acme.name, "bi") as connection:
            together.wait()
            run(connection, upsert)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(write, range(4)))
    assert acme.sql("SELECT count(*) FROM t") == [(10,)]


def test_plain_inserts_do_not_conflict(acme):
    with acme.server.connect(acme.name, "bi", autocommit=False) as slower:
        run(slower, "INSERT INTO t VALUES (200)")
        acme.sql("INSERT INTO t VALUES (201)")
        slower.commit()
    assert acme.sql("SELECT count(*) FROM t") == [(202,)]


def test_not_null_is_refused_over_a_null_that_was_committed_meanwhile(acme):
    with overtaken(acme, "ALTER TABLE t ALTER n SET NOT NULL"):
        acme.sql("INSERT INTO t VALUES (NULL)")
