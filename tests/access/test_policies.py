"""Policies through a real server: saving them, bulk paths, and what users on one node could share."""

import pyarrow as pa
import pytest
from adbc_driver_manager import Error

from access.lake import on
from access.tenant import FILTER, MASK, rows
from access.test_definitions import snapshot


@pytest.mark.parametrize(
    ("role", "cause"),
    [
        ({"rowPolicies": [{**FILTER, "predicateSql": "owner = = 1"}]}, "syntax error"),
        ({"rowPolicies": [{**FILTER, "predicateSql": "ownr = ${user}"}]}, "ownr"),
        ({"rowPolicies": [{**FILTER, "predicateSql": "owner = ${usr}"}]}, "unknown placeholder"),
        ({"columnPolicies": [{**MASK, "column": "phon"}]}, "phon"),
    ],
)
def test_a_typo_is_the_error_of_whoever_saves_it(tenant, role, cause):
    refused = tenant.set_rules(role=role, check=False)
    assert refused.returncode != 0
    assert cause in refused.stderr
    with tenant.connect() as connection, connection.cursor() as cursor:
        assert rows(cursor, "SELECT count(*), min(phone) FROM account") == [(2500, "***")]


@pytest.mark.parametrize(
    ("change", "read"),
    [
        ("ALTER TABLE t DROP phone", "t AT (VERSION => {})"),
        ("ALTER TABLE t RENAME phone TO tel", "t AT (VERSION => {})"),
        ("ALTER TABLE t RENAME TO t_old; CREATE TABLE t AS SELECT id FROM t_old", "t_old"),
    ],
)
def test_a_policy_can_name_a_column_that_only_the_past_shows(lake, change, read):
    lake.sql("etl", "CREATE TABLE t AS SELECT 1 AS id, 'HIDDEN' AS phone")
    sql = f"SELECT phone FROM {read.format(snapshot(lake))}"
    lake.sql("etl", change)
    assert lake.sql("etl", sql) == [("HIDDEN",)]
    lake.set_policies(columnPolicies=[on("t", column="phone", action="mask", transformSql="left(phone, 1)")])
    assert "HIDDEN" not in str(lake.outcome("alice", sql))
    assert not lake.server.api("GET", f"/api/tenants/{lake.name}/roles/alice").json().get("warnings")
    with pytest.raises(AssertionError, match="phon"):
        lake.set_policies(columnPolicies=[on("t", column="phon", action="deny")])


def test_users_of_one_node_share_nothing(tenant):
    with tenant.connect() as alice, alice.cursor() as hers:
        rows(hers, "CREATE TEMP TABLE kept AS FROM account")
        rows(hers, "SET VARIABLE kept = 1")
        rows(hers, "SET TimeZone = 'Asia/Tokyo'")
        rows(hers, "PREPARE kept AS FROM account")
        with tenant.connect("bob") as bob, bob.cursor() as his:
            for _ in range(3):
                assert rows(hers, "SELECT DISTINCT owner FROM account") == [("alice",)]
                assert rows(his, "SELECT DISTINCT owner FROM account") == [("bob",)]
            assert rows(his, "SELECT username, getvariable('kept')::INTEGER FROM qod_whoami()") == [("bob", None)]
            assert rows(his, "SELECT current_setting('TimeZone')") != [("Asia/Tokyo",)]
            for sql in ["FROM kept", "EXECUTE kept"]:
                with pytest.raises(Error, match="kept"):
                    rows(his, sql)


def test_ingest_is_checked_like_an_insert(tenant):
    def ingest(cursor, owners, mode="append"):
        table = pa.table({"id": pa.array([9001] * len(owners), pa.int32()), "owner": owners})
        return cursor.adbc_ingest("account", table, mode=mode)

    with tenant.connect() as connection, connection.cursor() as cursor:
        with pytest.raises(Error, match="does not pass its row policy"):
            ingest(cursor, ["alice"] * 5000 + ["bob"])
        with pytest.raises(Error, match="access denied"):
            ingest(cursor, ["alice"], mode="replace")
        assert ingest(cursor, ["alice"]) == 1
    assert tenant.as_superuser("SELECT owner FROM account WHERE id = 9001") == [("alice",)]
    tenant.as_superuser("DELETE FROM account WHERE id = 9001")


@pytest.mark.parametrize("sql", ["FROM __ducklake_metadata_bank.public.ducklake_table", "FROM duckdb_secrets()"])
def test_the_catalog_and_its_login_are_out_of_reach(tenant, sql):
    assert tenant.as_superuser(f"SELECT count(*) > 0 FROM ({sql})") == [(True,)]
    with tenant.connect() as connection, connection.cursor() as cursor:
        with pytest.raises(Error, match="access denied"):
            rows(cursor, sql)
        assert rows(cursor, "SELECT path FROM duckdb_databases() WHERE database_name = 'bank'") == [(None,)]
