"""The script that compares a server with plain DuckDB on sqllogictest files."""

import contextlib
import sys
from concurrent.futures import ThreadPoolExecutor

from flight.tenant import ENDLESS
from harness import DIST, ROOT, wait_until, wait_until_busy
from harness.dist import run
from sqllogic.compare import Comparison, Outcome

EVERY_OUTCOME = """\
statement ok
CREATE TABLE t (i INTEGER)

loop i 0 2

statement ok other
INSERT INTO t VALUES (${i})

endloop

query II
SELECT sum(i), 'infinity'::DATE FROM t
----
1	infinity

statement error
FROM absent
----
does not exist

statement ok
SET enable_external_access = true

query I
SELECT uuid()
----
anything
"""
OWN_DUCKLAKE = """\
statement ok
ATTACH 'ducklake:__TEST_DIR__/lake.db' AS lake (DATA_PATH '__TEST_DIR__/files')

statement ok
CREATE TABLE lake.t AS FROM range(100)

query I
SELECT count(*) FROM lake.t
----
100
"""


def test_it_counts_each_outcome_and_shows_where_answers_differ(tmp_path):
    for name, text in {"a": EVERY_OUTCOME, "b": EVERY_OUTCOME, "lake": OWN_DUCKLAKE}.items():
        (tmp_path / f"{name}.test").write_text(text)
    (tmp_path / "remote.test").write_text("statement ok\nSELECT 's3://bucket/key'\n")
    env = {"PYTHONPATH": str(ROOT / "tests"), "QOD_DIST": str(DIST)}
    done = run(sys.executable, "-m", "sqllogic", tmp_path, env=env, check=False)
    assert done.stdout.splitlines()[-2:] == [
        "Files: 3 run, 1 skipped because it may reach another host",
        "Statements: 10 agree, 2 fail on both sides, 2 refused on purpose, 2 different, 0 crash",
    ], done.stderr
    assert f"{tmp_path}/a.test:24: different\n    SELECT uuid()\n  qod:    1 rows: [('" in done.stdout
    assert done.returncode == 1


def test_it_reports_a_node_that_dies_and_goes_on(qod, tmp_path):
    quick, endless = tmp_path / "quick.test", tmp_path / "endless.test"
    quick.write_text("query I\nSELECT 1\n")
    endless.write_text(f"statement ok\nCREATE TABLE t AS {ENDLESS}\n")

    def outcomes(file):
        return [result.outcome for result in comparison.run(file)]

    with contextlib.closing(Comparison(qod)) as comparison, ThreadPoolExecutor(1) as thread:
        assert outcomes(quick) == [Outcome.AGREE]
        served, crashing = comparison.served, thread.submit(outcomes, endless)
        wait_until(lambda: [it for it in served.listed("statements") if ENDLESS in it["sql"] and it["node"]])
        wait_until_busy(served.node).kill()
        assert crashing.result() == [Outcome.CRASH]
        assert outcomes(quick) == [Outcome.AGREE]
