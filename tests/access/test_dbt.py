"""A dbt project is built again and again under policies, while a reader of its whole schema looks at all there is."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from pyarrow import ArrowException

from flight.dbt import dbt
from flight.tenant import PASSWORD, Site

PROTECTED = ["whole", "growing", "versions"]
PROJECT = {
    "models/whole.sql": "{{ config(materialized='table') }} SELECT * FROM raw.people",
    "models/growing.sql": """
        {{ config(materialized='incremental', unique_key='id', incremental_strategy='delete+insert') }}
        SELECT * FROM raw.people""",
    # The key is the masked column, which dbt copies into its staging table under another name.
    "snapshots/versions.sql": """{% snapshot versions %}
        {{ config(target_schema='analytics', unique_key='email', strategy='check', check_cols=['note']) }}
        SELECT * FROM raw.people {% endsnapshot %}""",
}
LISTING = "SELECT table_name FROM information_schema.tables WHERE table_schema = 'analytics'"


def load(site, run):
    site.sql(f"""CREATE OR REPLACE TABLE raw.people AS SELECT i AS id, ['eu', 'us', 'asia'][1 + i % 3] AS region,
        'HIDDEN' || i AS email, if(i % 3 = 0, 'run', 'HIDDEN') || {run} AS note FROM range({1000 * run}) r(i)""")


def read_everything(client, done):
    """Returns the names that were listed, and those that could be read."""
    listed, read = set(), set()
    while True:
        is_last = done.wait(0.02)
        for (table,) in client.rows(LISTING):
            listed.add(table)
            try:
                rows = client.rows(f"FROM analytics.{table}")
            except (ArrowException, OSError) as error:
                rows = str(error)
                assert "is a staging copy" in rows or "does not exist" in rows
            else:
                read.add(table)
            assert "HIDDEN" not in str(rows), table
        if is_last:
            return listed, read


@pytest.mark.slow
def test_every_run_passes_and_the_reader_sees_nothing_hidden(qod, tmp_path):
    site = Site(qod, "rebuilt", main={})
    with site.closing, contextlib.closing(site.owner), ThreadPoolExecutor(1) as thread:
        on = [{"catalog": "lake", "schema": "analytics", "table": table} for table in PROTECTED]
        role = {
            "permissions": [{**on[0], "table": "*", "verb": "RO"}],
            "rowPolicies": [{**table, "predicateSql": "region = 'eu'"} for table in on],
            "columnPolicies": [{**table, "column": "email", "action": "mask", "transformSql": "'*'"} for table in on],
        }
        reader = {"username": "reader", "password": PASSWORD, "roles": ["reader"], "poolGrants": [{}]}
        qod.apply(
            {"roles": [{"tenant": "rebuilt", "name": "reader", **role}], "users": [{"tenant": "rebuilt", **reader}]}
        )
        site.sql("CREATE SCHEMA raw")

        done = threading.Event()
        polling = thread.submit(read_everything, site.raw("reader"), done)
        try:
            for run, flags in enumerate([[], [], ["--full-refresh"], []], start=1):
                load(site, run)
                built = dbt(site, tmp_path, PROJECT, "build", *flags, pool="main?autocommit")
                assert built.returncode == 0, built.stdout
                assert "PASS=3" in built.stdout
        finally:
            done.set()
        listed, read = polling.result()

        assert "growing__dbt_tmp" in listed
        last = site.listed("history", object="lake.analytics.growing", username="alice")
        delete, insert = (next(it for it in last if verb in it["detail"]) for verb in ("delete from", "insert into"))
        assert delete["snapshot"] == insert["snapshot"] is not None
        assert read >= set(PROTECTED)
        for table, current in {"whole": "true", "growing": "true", "versions": "dbt_valid_to IS NULL"}.items():
            summary = f"SELECT count(*), min(email), min(note) FROM analytics.{table} WHERE {current}"
            assert site.sql(summary) == [(4000, "HIDDEN0", "HIDDEN4")]
            assert site.raw("reader").rows(summary) == [(1334, "*", "run4")]
        assert site.raw("reader").rows("SELECT count(dbt_scd_id) FROM analytics.versions") == [(0,)]
