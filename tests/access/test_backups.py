"""What a rebuild or a rename leaves behind stays protected when policies are then written for today's tables."""

import re

import pytest
from pyarrow import flight

from access.lake import on
from access.test_definitions import ROWS, snapshot
from harness import wait_until
from node.tenants import manifest, tenant, user

RENAME = "ALTER TABLE t RENAME phone TO tel"
REBUILD = "CREATE OR REPLACE TABLE t AS SELECT id, owner, phone AS tel FROM {}"
DOES_NOT_FIT = "may not fit it|earlier name of tel"


def alter(lake, *changes):
    lake.sql("etl", *(f"ALTER TABLE {change}" for change in changes))


def deny(table, column):
    return on(table, column=column, action="deny")


@pytest.mark.parametrize(
    ("change", "policies"),
    [
        ("ALTER TABLE t RENAME info.mobile TO tel", {"rowPolicies": [on("t", predicateSql="info.tel = ''")]}),
        ("CREATE OR REPLACE TABLE t AS SELECT id, phone AS tel FROM t", {"columnPolicies": [deny("t", "tel")]}),
        ("ALTER TABLE t RENAME TO u", {"rowPolicies": [on("u", predicateSql="false")]}),
    ],
)
def test_a_transaction_reads_no_superseded_table_under_a_newer_policy(lake, change, policies):
    lake.set_policies(rowPolicies=[on("t", predicateSql="id = 1")])
    lake.sql("etl", f"CREATE TABLE t AS SELECT *, {{mobile: phone}} AS info {ROWS}")
    assert lake.sql("alice", "BEGIN", "SELECT id FROM t") == [(1,)]
    lake.sql("etl", change)
    assert lake.sql("alice", "SELECT id FROM t") == [(1,)]
    lake.set_policies(**policies)
    refusal = wait_until(lambda: (seen := lake.outcome("alice", "SELECT id FROM t")) != ["(1,)"] and seen)
    assert "since this transaction began" in refusal
    assert lake.sql("alice", "ROLLBACK", "SELECT 1") == [(1,)]


@pytest.mark.parametrize("copy", ["t__tmp", "t__backup"])
def test_a_copy_stays_closed_under_its_staging_name_whatever_else_it_has_been_called(lake, copy):
    lake.set_policies(rowPolicies=[on("t", predicateSql="id = 1")])
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", f"CREATE TABLE {copy} AS FROM t")
    staged = snapshot(lake)
    lake.sql("alice", "BEGIN", "FROM t")
    alter(lake, "t RENAME TO t_old", f"{copy} RENAME TO t")
    # A transaction that defines something sees the names that were given after it began.
    lake.sql("alice", "CREATE TABLE own (a INT)")
    assert "is a staging copy" in lake.outcome("alice", f"FROM {copy}")
    lake.sql("alice", "ROLLBACK")
    alter(lake, f"t RENAME TO {copy}", "t_old RENAME TO t__dbt_tmp")
    for table in (copy, f"{copy} AT (VERSION => {staged})", "t__dbt_tmp"):
        assert "is a staging copy" in lake.outcome("alice", f"FROM {table}")
    alter(lake, f"{copy} RENAME TO t")
    assert lake.sql("alice", "SELECT id FROM t") == [(1,)]


@pytest.mark.parametrize("committed", [0, 1])
@pytest.mark.parametrize("new", ["t", "t__tmp"])
def test_a_rebuild_follows_a_column_that_its_transaction_has_renamed_in_the_backup(lake, committed, new):
    lake.set_policies(columnPolicies=[deny("t", "phone")])
    steps = ["ALTER TABLE t RENAME TO t_old", "ALTER TABLE t_old RENAME phone TO tel"]
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", *steps[:committed], "BEGIN", *steps[committed:])
    assert "a policy names phone" in lake.outcome("etl", f"CREATE TABLE {new} AS FROM t_old")
    lake.sql("etl", "ROLLBACK", "BEGIN", *steps[committed:-1], "ALTER TABLE t_old ADD note VARCHAR")
    assert lake.sql("etl", f"CREATE TABLE {new} AS FROM t_old", f"SELECT count(*) FROM {new}") == [(2,)]


@pytest.mark.parametrize("first", ["SELECT 1", "BEGIN"])
def test_a_rebuild_follows_a_column_that_was_renamed_in_a_staging_copy(lake, first):
    lake.set_policies(columnPolicies=[deny("t", "phone")])
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "CREATE TABLE t__tmp AS FROM t", first)
    alter(lake, "t__tmp RENAME phone TO tel")
    assert "a policy names phone" in lake.outcome("etl", "CREATE OR REPLACE TABLE t AS FROM t__tmp")


@pytest.mark.parametrize("copy", ["t__dbt_tmp_2027", "t__tmp__tmp", "t__tmp"])
def test_a_rebuild_follows_it_in_any_table_that_has_been_a_staging_copy(lake, copy):
    lake.set_policies(columnPolicies=[deny("t", "phone")])
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", f"CREATE TABLE {copy} AS FROM t")
    alter(lake, f"{copy} RENAME phone TO tel", f"{copy} RENAME TO aside")
    lake.sql("etl", f"CREATE TABLE {copy} AS FROM t")
    assert "a policy names phone" in lake.outcome("etl", "CREATE OR REPLACE TABLE t AS FROM aside")
    assert lake.sql("etl", f"CREATE OR REPLACE TABLE t AS FROM {copy}", "SELECT count(phone) FROM t") == [(2,)]


def test_a_rebuild_follows_a_rename_in_a_table_and_the_next_in_its_copy(lake):
    lake.set_policies(columnPolicies=[deny("t", "phone")])
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}")
    alter(lake, "t RENAME phone TO tel", "t ADD phone VARCHAR")
    lake.sql("etl", "CREATE TABLE t__tmp AS FROM t", "ALTER TABLE t__tmp RENAME tel TO note")
    assert "a policy names phone" in lake.outcome("etl", "CREATE OR REPLACE TABLE t AS FROM t__tmp")


def test_a_transaction_does_not_read_a_dropped_table_once_its_policies_have_gone(lake):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}")
    lake.set_policies(rowPolicies=[on("t", predicateSql="id = 1")])
    assert lake.sql("alice", "BEGIN", "SELECT count(*) FROM t") == [(1,)]
    lake.sql("etl", "DROP TABLE t")
    lake.set_policies()
    assert "start it again" in wait_until(lambda: (it := lake.outcome("alice", "SELECT id FROM t")) != ["(1,)"] and it)


def test_a_grant_on_a_new_table_does_not_show_a_transaction_the_old_one(lake):
    def grant(*tables):
        lake.server.apply(manifest([], user(lake.name, "carol", *(("main", it, "RO") for it in tables))))

    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "CREATE TABLE other AS SELECT 1")
    grant("other")
    lake.sql("carol", "BEGIN", "FROM other")
    lake.sql("etl", "CREATE OR REPLACE TABLE t AS SELECT 7")
    grant("other", "t")
    wait_until(lambda: "start it again" in lake.outcome("carol", "FROM t"))
    assert lake.sql("carol", "FROM other") == [(1,)]
    assert lake.sql("carol", "ROLLBACK", "FROM t") == [(7,)]


def test_a_wildcard_on_a_column_of_its_original_closes_a_staging_copy(lake):
    lake.set_policies(columnPolicies=[deny("*", "phone")])
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "CREATE TABLE t__tmp AS SELECT phone AS raw FROM t")
    assert "is a staging copy" in lake.outcome("alice", "FROM t__tmp")
    lake.sql("etl", "CREATE TABLE u AS SELECT 1", "CREATE TABLE u__tmp AS FROM u")
    assert lake.sql("alice", "FROM u__tmp") == [(1,)]


def test_a_policy_on_a_backups_own_column_opens_the_rest_of_it(lake):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "ALTER TABLE t RENAME TO t_old", REBUILD.format("t_old"))
    lake.set_policies(columnPolicies=[deny("t", "tel"), deny("t_old", "phone")])
    assert lake.sql("alice", "SELECT count(id) FROM t_old") == [(2,)]
    assert "is denied" in lake.outcome("alice", "SELECT phone FROM t_old")


def test_a_transaction_goes_on_under_a_newer_policy_if_no_table_has_changed(lake):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}")
    assert lake.sql("alice", "BEGIN", "SELECT count(*) FROM t") == [(2,)]
    lake.sql("etl", "INSERT INTO t FROM t")
    lake.set_policies(rowPolicies=[on("t", predicateSql="id = 1")])
    wait_until(lambda: lake.sql("alice", "SELECT count(*) FROM t") == [(1,)])


def test_a_transaction_that_has_read_nothing_sees_todays_tables(lake):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}")
    lake.sql("alice", "BEGIN")
    lake.sql("etl", "CREATE OR REPLACE TABLE t AS SELECT id, phone AS tel FROM t")
    lake.set_policies(columnPolicies=[deny("t", "tel")])
    assert "access denied" in lake.outcome("alice", "FROM t")


def test_no_rename_frees_a_copy_whose_original_has_a_new_name(lake):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "CREATE TABLE t__tmp AS FROM t", "CREATE TABLE t__dbt_tmp AS FROM t")
    alter(lake, "t RENAME TO t__backup", "t__tmp RENAME TO t", "t RENAME TO u")
    lake.set_policies(rowPolicies=[on("u", predicateSql="id = 1")])
    alter(lake, "t__dbt_tmp RENAME TO kept", "t__backup RENAME TO archive")
    for copy in ("kept", "archive"):
        assert "is a staging copy of u" in lake.outcome("alice", f"FROM {copy}")
    assert lake.sql("alice", "SELECT id FROM u") == [(1,)]


def test_no_rebuild_undoes_the_rename_of_a_covered_column(lake):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "CREATE TABLE t__tmp AS FROM t", "ALTER TABLE t RENAME phone TO tel")
    lake.set_policies(columnPolicies=[deny("t", "tel")])
    assert "earlier name of tel" in lake.outcome("etl", f"CREATE OR REPLACE TABLE t AS {ROWS}")
    alter(lake, "t RENAME TO t__backup")
    assert "earlier name of tel" in lake.outcome("etl", "ALTER TABLE t__tmp RENAME TO t")
    alter(lake, "t__tmp RENAME phone TO tel", "t__tmp RENAME TO t")
    assert "is denied" in lake.outcome("alice", "FROM t")


@pytest.mark.parametrize(
    ("old", "new", "policy"),
    [
        ("phone", "{phone: phone} AS contact", deny("t", "contact")),
        ("phone", "phone AS tel", deny("t", "tel")),
        ("{a: {phone: phone}, b: {n: 1}} AS s", "{a: {n: 1}, b: {phone: s.a.phone}} AS s", None),
    ],
)
def test_a_backup_is_refused_under_any_name_once_a_hidden_value_has_moved(lake, old, new, policy):
    mask = on("t", column="s", action="mask", transformSql="struct_update(s, b := NULL)")
    lake.sql("etl", f"CREATE TABLE t AS SELECT id, {old} {ROWS}", "ALTER TABLE t RENAME TO t_old")
    lake.sql("etl", f"CREATE TABLE t AS SELECT id, {new} FROM t_old")
    lake.set_policies(rowPolicies=[on("other", predicateSql="true")], columnPolicies=[policy or mask])
    assert "may not fit it" in lake.outcome("alice", "FROM t_old")
    alter(lake, "t_old RENAME TO other", "t RENAME TO t_new")
    assert "may not fit it" in lake.outcome("alice", "FROM other")
    assert "may not fit it" in lake.outcome("etl", "ALTER TABLE other RENAME TO t")


def test_a_wildcard_denial_covers_a_backup_whose_column_was_rebuilt_under_another_name(lake):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "ALTER TABLE t RENAME TO t__backup")
    lake.sql("etl", "CREATE TABLE t AS SELECT id, phone AS tel FROM t__backup")
    lake.set_policies(columnPolicies=[deny("*", "tel")])
    assert "may not fit it" in lake.outcome("alice", "FROM t__backup")


def test_two_protected_tables_that_take_turns_stay_readable(lake):
    lake.set_policies(rowPolicies=[on(table, predicateSql="id = 1") for table in ("t", "next")])
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", f"CREATE TABLE next AS SELECT *, 1 AS added {ROWS}")
    alter(lake, "t RENAME TO swap", "next RENAME TO t", "swap RENAME TO next")
    assert lake.sql("alice", "SELECT id, added FROM t") == [(1, 1)]
    assert lake.sql("alice", "SELECT id FROM next") == [(1,)]


def test_time_travel_filters_on_no_dropped_namesake_but_does_across_a_change_of_type(lake):
    lake.sql("etl", *(f"CREATE TABLE {table} AS SELECT 1 AS id, 'eu' AS country" for table in "tu"))
    before = snapshot(lake)
    alter(lake, "t DROP country", "t ADD country VARCHAR DEFAULT 'us'")
    alter(lake, "u ADD country__dbt_alter VARCHAR", "u DROP country", "u RENAME country__dbt_alter TO country")
    lake.set_policies(rowPolicies=[on(table, predicateSql="country = 'eu'") for table in "tu"])
    assert "cannot be applied" in lake.outcome("alice", f"FROM t AT (VERSION => {before})")
    assert lake.sql("alice", f"SELECT id FROM u AT (VERSION => {before})") == [(1,)]


def test_a_column_that_is_added_again_keeps_the_cover_of_its_earlier_name(lake):
    lake.set_policies(columnPolicies=[deny("t", "phone")])
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}")
    alter(lake, "t RENAME phone TO mobile", "t ADD phone VARCHAR", "t DROP mobile", "t ADD mobile VARCHAR")
    assert "is denied" in lake.outcome("alice", "SELECT mobile FROM t")


def test_no_later_change_of_either_table_opens_a_refused_backup(lake):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "ALTER TABLE t RENAME TO t_old")
    lake.sql("etl", "CREATE TABLE t AS SELECT id, owner, phone AS tel FROM t_old")
    before = snapshot(lake)
    lake.set_policies(columnPolicies=[deny("t", "tel")])
    lake.sql("builder", "ALTER TABLE t ADD phone VARCHAR")
    assert "may not fit it" in lake.outcome("alice", "FROM t_old")
    alter(lake, "t_old DROP phone")
    assert "may not fit it" in lake.outcome("alice", f"FROM t_old AT (VERSION => {before})")


def test_a_wildcard_denial_covers_copies_whose_original_was_rebuilt_with_another_name_for_the_column(lake):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "CREATE TABLE t__dbt_tmp AS FROM t")
    lake.sql("etl", "ALTER TABLE t RENAME TO t__backup", "CREATE TABLE t AS FROM t__backup")
    lake.sql("etl", "ALTER TABLE t RENAME TO u", "CREATE OR REPLACE TABLE u AS SELECT id, phone AS tel FROM u")
    lake.set_policies(columnPolicies=[deny("*", "tel")])
    for copy in ("t__dbt_tmp", "t__backup"):
        assert "may not fit it" in lake.outcome("alice", f"FROM {copy}")
    # The holder of that policy can still rebuild a table that has no such column.
    lake.sql("alice", "CREATE TABLE own AS SELECT 1 AS a", "CREATE TABLE own__dbt_tmp AS SELECT 2 AS b")
    lake.sql("alice", "FROM own__dbt_tmp", "ALTER TABLE own RENAME TO own__dbt_backup")
    assert lake.sql("alice", "ALTER TABLE own__dbt_tmp RENAME TO own", "FROM own, own__dbt_backup") == [(2, 1)]


def test_tables_take_turns_whatever_their_columns_were_called_before(lake):
    for table in ("t", "next"):
        lake.sql("etl", f"CREATE TABLE {table} AS SELECT id AS draft, phone {ROWS}")
        alter(lake, f"{table} RENAME draft TO id")
    filters = [on(table, predicateSql="id = 1") for table in ("t", "next")]

    def take_turns(hidden):
        lake.set_policies(rowPolicies=filters, columnPolicies=[deny(table, hidden) for table in ("t", "next")])
        for _ in range(2):
            alter(lake, "t RENAME TO swap", "next RENAME TO t", "swap RENAME TO next")
            assert lake.sql("alice", "SELECT t.id, next.id FROM t, next") == [(1, 1)]

    take_turns("phone")
    alter(lake, "t RENAME phone TO tel", "next RENAME phone TO tel")
    take_turns("tel")


@pytest.mark.parametrize(
    "changes",
    [
        ["DROP country", "ADD country VARCHAR", "ADD country__dbt_alter VARCHAR", "DROP country"],
        ["RENAME country TO c", "DROP c", "ADD c VARCHAR", "RENAME c TO country__dbt_alter"],
    ],
)
def test_time_travel_takes_no_dropped_column_for_a_later_ones_original(lake, changes):
    lake.sql("etl", "CREATE TABLE t AS SELECT 1 AS id, 'eu' AS country")
    before = snapshot(lake)
    alter(lake, *(f"t {change}" for change in (*changes, "RENAME country__dbt_alter TO country")))
    lake.set_policies(rowPolicies=[on("t", predicateSql="country = 'eu'")])
    assert "cannot be applied" in lake.outcome("alice", f"FROM t AT (VERSION => {before})")


def test_a_mask_does_not_pass_over_a_field_that_was_renamed_outside(lake):
    def mask(field):
        sql = f"struct_update(contact, {field} := '***')"
        lake.set_policies(columnPolicies=[on("t", column="contact", action="mask", transformSql=sql)])

    mask("phone")
    lake.sql("etl", f"CREATE TABLE t AS SELECT id, {{phone: phone}} AS contact {ROWS}")
    lake.outside().execute("ALTER TABLE t RENAME contact.phone TO tel")
    wait_until(lambda: "tel" in str(lake.sql("etl", "FROM t")))
    assert "is denied" in lake.outcome("alice", "FROM t")
    mask("tel")
    wait_until(lambda: lake.outcome("alice", "SELECT DISTINCT contact.tel FROM t") == ["('***',)"])


@pytest.mark.parametrize(
    ("change", "policy"),
    [
        ("ALTER TABLE t RENAME phone TO tel", deny("t", "tel")),
        ("ALTER TABLE t RENAME TO u", deny("u", "phone")),
        ("CREATE OR REPLACE TABLE t AS SELECT id, phone AS tel FROM t", deny("t", "tel")),
    ],
)
def test_a_policy_on_a_new_name_reaches_a_result_that_was_made_before(lake, change, policy):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "CREATE TABLE other AS SELECT 1 AS id")
    alice = lake.client("alice")
    affected, unaffected = alice.info("FROM t"), alice.info("FROM other")
    lake.sql("etl", change)
    lake.set_policies(columnPolicies=[policy])
    wait_until(lambda: "is denied" in lake.outcome("alice", f"FROM {policy['table']}"))
    with pytest.raises(flight.FlightUnauthorizedError, match="access was changed"):
        alice.stream(affected).read_all()
    assert alice.stream(unaffected).read_all().to_pylist() == [{"id": 1}]


def test_a_transaction_reads_no_replaced_table_once_its_policy_has_gone(lake):
    lake.set_policies(columnPolicies=[deny("*", "phone"), deny("*", "tel")])
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}")
    lake.sql("alice", "BEGIN", "SELECT id FROM t")
    lake.sql("etl", "CREATE OR REPLACE TABLE t AS SELECT id, phone AS tel FROM t")
    lake.set_policies(columnPolicies=[deny("*", "tel")])
    refusal = wait_until(lambda: "is denied" not in (seen := lake.outcome("alice", "SELECT phone FROM t")) and seen)
    assert "since this transaction began" in refusal


@pytest.mark.parametrize(
    ("changes", "covered", "copy"),
    [
        (["RENAME phone TO mobile", "ADD phone VARCHAR", "DROP mobile", "ADD mobile VARCHAR"], "phone", "mobile"),
        (["ADD phone__dbt_alter VARCHAR", "RENAME phone TO tel"], "tel", "phone__dbt_alter"),
    ],
)
def test_no_rename_or_rebuild_takes_away_a_cover_that_a_column_inherited(lake, changes, covered, copy):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}")
    alter(lake, *(f"t {change}" for change in changes))
    lake.set_policies(columnPolicies=[deny("t", covered)])
    assert "would not protect" in lake.outcome("etl", "CREATE OR REPLACE TABLE t AS FROM t")
    alter(lake, f"t RENAME {copy} TO spare")
    assert "is denied" in lake.outcome("alice", "SELECT spare FROM t")


@pytest.mark.parametrize(
    "rebuild", [["CREATE OR REPLACE TABLE t AS FROM t"], ["DROP TABLE t", "ALTER TABLE t__tmp RENAME TO t"]]
)
def test_a_rebuild_does_not_commit_over_a_columns_rename(lake, rebuild):
    lake.set_policies(columnPolicies=[deny("t", "phone")])
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "CREATE TABLE t__tmp AS FROM t", "BEGIN", *rebuild)
    lake.sql("admin", "ALTER TABLE t RENAME phone TO tel")
    assert "changed the columns of a table that this one drops, replaces" in lake.outcome("etl", "COMMIT")
    assert "is denied" in lake.outcome("alice", "SELECT tel FROM t")


@pytest.mark.parametrize("copy", ["t__tmp", "next"])
@pytest.mark.parametrize(
    ("statements", "policies"),
    [
        ([RENAME, "ALTER TABLE t ADD phone VARCHAR"], {}),
        ([RENAME, "ALTER TABLE {} RENAME phone TO mobile"], {}),
        (
            ["ALTER TABLE t RENAME phone TO m", "CREATE OR REPLACE TABLE t AS FROM t", "ALTER TABLE t RENAME m TO tel"],
            {},
        ),
        ([RENAME, "ALTER TABLE t RENAME owner TO phone"], {"rowPolicies": [on("t", predicateSql="phone = ''")]}),
    ],
)
def test_no_older_copy_takes_the_place_of_a_table_whose_policy_does_not_fit_it(lake, copy, statements, policies):
    lake.sql(
        "etl", f"CREATE TABLE t AS {ROWS}", f"CREATE TABLE {copy} AS FROM t", *(it.format(copy) for it in statements)
    )
    lake.set_policies(**policies or {"columnPolicies": [deny("t", "tel")]})
    alter(lake, "t RENAME TO t__backup")
    assert re.search(DOES_NOT_FIT, lake.outcome("etl", f"ALTER TABLE {copy} RENAME TO t"))


def test_no_older_copy_brings_back_a_dropped_column_under_its_earlier_name(lake):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "CREATE TABLE t__tmp AS FROM t", RENAME)
    lake.set_policies(columnPolicies=[deny("t", "tel")])
    alter(lake, "t DROP tel", "t RENAME TO t__backup")
    assert "t.phone may be an earlier name of tel" in lake.outcome("etl", "ALTER TABLE t__tmp RENAME TO t")


def test_tables_take_turns_across_a_change_of_a_masked_columns_type(lake):
    masks = [on(table, column="phone", action="mask", transformSql="left(phone, 1)") for table in ("t", "next")]
    lake.set_policies(columnPolicies=masks)
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "CREATE TABLE next AS FROM t")
    for _ in range(3):
        alter(lake, "t RENAME TO swap", "next RENAME TO t", "swap RENAME TO next")
        lake.sql("etl", "ALTER TABLE t ADD phone__dbt_alter VARCHAR", "UPDATE t SET phone__dbt_alter = phone")
        alter(lake, "t DROP phone", "t RENAME phone__dbt_alter TO phone")
        assert lake.sql("alice", "SELECT DISTINCT t.phone, next.phone FROM t, next") == [("H", "H")]


def test_another_roles_policy_does_not_make_an_older_copy_fit(qod, lake):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "CREATE TABLE t__tmp AS FROM t", RENAME)
    lake.set_policies(columnPolicies=[deny("t", "tel")])
    qod.apply(manifest([tenant(lake.name)], user(lake.name, "bob", columnPolicies=[deny("*", "phone")])))
    alter(lake, "t RENAME TO t__backup")
    assert re.search(DOES_NOT_FIT, lake.outcome("etl", "ALTER TABLE t__tmp RENAME TO t"))


def test_no_older_copy_takes_a_later_name_of_its_original(lake):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "CREATE TABLE t__tmp AS FROM t", "ALTER TABLE t RENAME TO t__backup")
    lake.sql("etl", REBUILD.format("t__backup"), "ALTER TABLE t RENAME TO u")
    lake.set_policies(columnPolicies=[deny("u", "tel")])
    lake.sql("etl", "DROP TABLE u")
    for copy in ("t__backup", "t__tmp"):
        assert re.search(DOES_NOT_FIT, lake.outcome("etl", f"ALTER TABLE {copy} RENAME TO u"))


@pytest.mark.parametrize(
    ("copy", "before", "after"),
    [("t__tmp", [], "CALL ducklake_expire_snapshots('sales', older_than => now())"), ("next", ["BEGIN"], "COMMIT")],
)
def test_no_older_copy_takes_the_name_however_little_shows_of_its_source(lake, copy, before, after):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}")
    lake.sql("admin", *before, f"CREATE TABLE {copy} AS FROM t")
    lake.sql("etl", REBUILD.format("t"))
    lake.sql("admin", after)
    lake.set_policies(columnPolicies=[deny("t", "tel")])
    alter(lake, "t RENAME TO t__backup")
    assert re.search(DOES_NOT_FIT, lake.outcome("etl", f"ALTER TABLE {copy} RENAME TO t"))


def test_a_backup_that_gets_its_name_back_shows_no_version_that_the_policy_does_not_fit(lake):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}")
    before = snapshot(lake)
    lake.sql("etl", "ALTER TABLE t RENAME TO t_old", REBUILD.format("t_old"))
    lake.set_policies(columnPolicies=[deny("t", "tel")])
    lake.sql("etl", "ALTER TABLE t_old DROP phone", "DROP TABLE t", "ALTER TABLE t_old RENAME TO t")
    assert lake.sql("alice", "SELECT count(*) FROM t") == [(2,)]
    assert "may not fit it" in lake.outcome("alice", f"FROM t AT (VERSION => {before})")


@pytest.mark.parametrize(("new", "old"), [("t__dbt_tmp", "t__dbt_backup"), ("t_new", "t_old")])
def test_rebuilds_go_on_while_a_hidden_column_goes_and_others_come(lake, new, old):
    lake.set_policies(columnPolicies=[deny("*", "phone")])
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}")
    for columns in (
        "1 AS phone",
        "1 AS phone",
        "'' AS phone",
        "1 AS added",
        "1 AS added",
        "1 AS added, 2 AS phone",
        "2 AS phone, 3 AS other",
    ):
        lake.sql("etl", f"CREATE TABLE {new} AS SELECT 1 AS id, {columns}", f"DROP TABLE IF EXISTS {old}")
        alter(lake, f"t RENAME TO {old}", f"{new} RENAME TO t")
        assert lake.sql("alice", "SELECT id FROM t") == [(1,)]


@pytest.mark.parametrize("copy", ["t__tmp", "next"])
@pytest.mark.parametrize("change", [RENAME, REBUILD.format("t")])
def test_a_column_that_a_table_and_its_copy_gained_later_counts_too(lake, copy, change):
    lake.sql("etl", "CREATE TABLE t AS SELECT 1 AS id, '' AS owner", f"CREATE TABLE {copy} AS FROM t")
    alter(lake, "t ADD phone VARCHAR", f"{copy} ADD phone VARCHAR")
    lake.sql("etl", change)
    lake.set_policies(columnPolicies=[deny("*", "tel")])
    if copy == "t__tmp":
        assert "access denied" in lake.outcome("alice", "FROM t__tmp")
    lake.sql("etl", "DROP TABLE t")
    lake.sql("builder", f"ALTER TABLE {copy} ADD note VARCHAR")
    alter(lake, f"{copy} RENAME phone TO mobile")
    assert re.search(DOES_NOT_FIT, lake.outcome("etl", f"ALTER TABLE {copy} RENAME TO t"))


@pytest.mark.parametrize(("new_name", "fits"), [("mobile", False), ("tel", True)])
def test_a_copy_fits_once_its_columns_are_renamed_as_its_originals_were(lake, new_name, fits):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "CREATE TABLE t__tmp AS FROM t", RENAME)
    alter(lake, "t RENAME owner TO who", "t__tmp RENAME owner TO who", f"t__tmp RENAME phone TO {new_name}")
    lake.set_policies(columnPolicies=[deny("t", "tel"), deny("t", "who")])
    alter(lake, "t ADD mobile VARCHAR", "t RENAME TO t__backup")
    outcome = lake.outcome("etl", "ALTER TABLE t__tmp RENAME TO t")
    assert outcome == [] if fits else re.search(DOES_NOT_FIT, outcome)


def test_a_change_in_the_transaction_of_a_swap_or_a_copy_counts(lake):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "CREATE TABLE t_new AS FROM t", "BEGIN")
    alter(lake, "t RENAME TO t_old", "t_new RENAME TO t", "t RENAME phone TO tel", "t ADD phone VARCHAR")
    lake.sql("etl", "COMMIT", "BEGIN", "CREATE TABLE t__tmp AS FROM t")
    alter(lake, "t RENAME owner TO who", "t RENAME phone TO owner")
    lake.sql("etl", "COMMIT")
    lake.set_policies(columnPolicies=[deny("t", "tel")])
    assert "may not fit it" in lake.outcome("alice", "FROM t_old")
    lake.set_policies(rowPolicies=[on("t", predicateSql="owner = ${user}")])
    alter(lake, "t RENAME TO t__backup")
    assert "may not fit it" in lake.outcome("etl", "ALTER TABLE t__tmp RENAME TO t")


@pytest.mark.parametrize(
    ("copy", "then"),
    [
        ("t__tmp", "SELECT 1"),
        ("t__tmp", "CREATE OR REPLACE TABLE t AS FROM t"),
        ("t__tmp", "ALTER TABLE t RENAME TO u"),
        ("t__tmp__tmp", "SELECT 1"),
    ],
)
def test_a_staging_copy_does_not_commit_over_a_columns_rename(lake, copy, then):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "BEGIN", f"CREATE TABLE {copy} AS FROM t")
    lake.sql("admin", RENAME, then)
    assert "replaces or copies" in lake.outcome("etl", "COMMIT")


def test_the_same_rename_of_another_column_does_not_open_a_backup(lake):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "ALTER TABLE t RENAME TO t__backup", REBUILD.format("t__backup"))
    lake.set_policies(columnPolicies=[deny("t", "tel")])
    alter(lake, "t ADD phone VARCHAR", "t RENAME phone TO junk", "t__backup RENAME phone TO junk")
    assert "may not fit it" in lake.outcome("alice", "FROM t__backup")


def test_a_copy_that_has_had_its_originals_name_shows_no_version_that_the_policy_does_not_fit(lake):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "CREATE TABLE t__tmp AS FROM t")
    before = snapshot(lake)
    lake.sql("etl", REBUILD.format("t"))
    lake.set_policies(columnPolicies=[deny("t", "tel")])
    alter(lake, "t__tmp DROP phone", "t RENAME TO t__backup", "t__tmp RENAME TO t", "t RENAME TO t__tmp")
    assert "is a staging copy" in lake.outcome("alice", f"FROM t__tmp AT (VERSION => {before})")


def test_no_change_of_type_changes_what_a_policy_works_out(lake):
    mask = on("t", column="pay", action="mask", transformSql="pay // 100")
    lake.set_policies(rowPolicies=[on("t", predicateSql="account = 16777216")], columnPolicies=[mask])
    lake.sql("etl", "CREATE TABLE t AS SELECT 16777217 AS account, 1 AS pay, 1 AS other")
    for column in ("account", "pay"):
        assert "a policy names" in lake.outcome("etl", f"ALTER TABLE t ALTER {column} TYPE FLOAT")
    alter(lake, "t ALTER account TYPE BIGINT", "t ALTER other TYPE DOUBLE")
    assert lake.sql("alice", "FROM t") == []


def test_a_policy_is_not_applied_to_an_earlier_type(lake):
    lake.sql("etl", "CREATE TABLE t AS SELECT 1 AS id, 187::DOUBLE AS pay", "ALTER TABLE t RENAME TO t_old")
    lake.sql("etl", "CREATE TABLE t AS FROM t_old")
    before = snapshot(lake)
    lake.sql("etl", "ALTER TABLE t ADD pay__dbt_alter INT", "UPDATE t SET pay__dbt_alter = pay")
    alter(lake, "t DROP pay", "t RENAME pay__dbt_alter TO pay")
    lake.set_policies(columnPolicies=[on("t", column="pay", action="mask", transformSql="pay // 100")])
    assert lake.sql("alice", f"SELECT t.pay, old.pay FROM t, t old AT (VERSION => {before})") == [(1, None)]
    assert "may not fit it" in lake.outcome("alice", "FROM t_old")
    alter(lake, "t DROP pay")
    assert lake.sql("alice", f"SELECT pay FROM t AT (VERSION => {before})") == [(None,)]
    lake.sql("etl", "CREATE TABLE u AS SELECT 1 AS id, 187::DOUBLE AS pay")
    before = snapshot(lake)
    alter(lake, "u ADD pay__dbt_alter INT", "u DROP pay", "u RENAME pay__dbt_alter TO pay")
    lake.set_policies(rowPolicies=[on("u", predicateSql="pay // 100 <> 1")])
    wait_until(lambda: "had another type" in str(lake.outcome("alice", f"FROM u AT (VERSION => {before})")))


@pytest.mark.parametrize("column", ["filename", "snapshot_id", "rowid", "file_index", "file_row_number"])
def test_no_virtual_column_stands_in_for_one_that_a_policy_reads(lake, column):
    lake.set_policies(rowPolicies=[on("t", predicateSql=f"{column}::VARCHAR <> 'hidden'")])
    lake.sql("etl", f"CREATE TABLE t AS SELECT 1 AS id, 'hidden' AS {column}")
    assert lake.sql("alice", "FROM t") == []
    lake.sql("etl", "CREATE OR REPLACE TABLE t AS SELECT id FROM t")
    for sql in ("FROM t", "DELETE FROM t", "UPDATE t SET id = 2", "INSERT INTO t VALUES (3)"):
        assert "cannot be applied" in lake.outcome("alice", sql), sql


def test_earlier_backups_do_not_hold_up_the_next(lake):
    lake.set_policies(columnPolicies=[deny("*", "phone")])
    lake.sql("etl", "CREATE TABLE t (id INT, phone INT, note INT)")

    def rebuild(columns):
        lake.sql("etl", f"CREATE TABLE t__dbt_tmp AS SELECT {columns} FROM t")
        alter(lake, "t RENAME TO t__dbt_backup", "t__dbt_tmp RENAME TO t")
        lake.sql("etl", "DROP TABLE t__dbt_backup")

    rebuild("id, phone")
    rebuild("id, phone")
    alter(lake, "t ADD note INT", "t DROP phone")
    rebuild("id, note")
    assert lake.sql("alice", "SELECT note FROM t") == []


@pytest.mark.parametrize(
    ("rename", "original", "policies"),
    [
        ("t RENAME TO u", "u", {"rowPolicies": [on("t", predicateSql="id = 1")]}),
        ("t RENAME phone TO tel", "t", {"columnPolicies": [deny("*", "phone")]}),
    ],
)
def test_no_rebuild_frees_a_table_that_is_protected_as_a_copy(lake, rename, original, policies):
    lake.set_policies(**policies)
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", f"ALTER TABLE {rename}")
    lake.sql("etl", f"CREATE TABLE {original}__tmp AS FROM {original}", f"ALTER TABLE {original}__tmp RENAME TO kept")
    lake.sql("etl", "CREATE TABLE kept__dbt_tmp AS FROM kept", "ALTER TABLE kept RENAME TO kept__dbt_backup")
    assert "would not protect" in lake.outcome("etl", "ALTER TABLE kept__dbt_tmp RENAME TO kept")


@pytest.mark.parametrize(
    ("changes", "column", "mask"),
    [
        (["RENAME pay TO old_pay"], "pay", "pay // 100"),
        (["RENAME c.phone TO tel", "ADD c.phone VARCHAR"], "c", "struct_update(c, phone := '***')"),
    ],
)
def test_no_rename_in_a_backup_hides_how_it_differs(lake, changes, column, mask):
    lake.sql(
        "etl", "CREATE TABLE t AS SELECT 187::DOUBLE AS pay, {phone: 'HIDDEN'} AS c", "ALTER TABLE t RENAME TO t_old"
    )
    lake.sql("etl", f"CREATE TABLE t AS SELECT pay::{'INT' if column == 'pay' else 'DOUBLE'} AS pay, c FROM t_old")
    alter(lake, *(f"t_old {change}" for change in changes))
    lake.set_policies(columnPolicies=[on("t", column=column, action="mask", transformSql=mask)])
    assert "may not fit it" in lake.outcome("alice", "FROM t_old")


@pytest.mark.parametrize(
    ("changes", "update"),
    [
        (["ALTER TABLE t ADD phone__dbt_alter VARCHAR"], "owner = 'alice', phone = ''"),
        (["ALTER TABLE t ADD phone__dbt_alter VARCHAR", "ALTER TABLE t DROP phone"], "owner = 'alice'"),
        (["CREATE TABLE t_new AS FROM t", "DROP TABLE t", "ALTER TABLE t_new RENAME TO t"], "owner = 'alice'"),
    ],
)
def test_no_update_lifts_a_mask_while_its_column_is_withheld(lake, changes, update):
    masks = {"t": "CASE WHEN owner = ${user} THEN phone END", "*": "NULL"}
    lake.set_policies(columnPolicies=[on(it, column="phone", action="mask", transformSql=masks[it]) for it in masks])
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", *changes)
    assert "a policy or the table ties" in lake.outcome("alice", f"UPDATE t SET {update}")
    assert lake.sql("alice", "UPDATE t SET id = id + 2", "SELECT min(id) FROM t") == [(3,)]


def test_a_name_with_the_same_policies_as_the_earlier_one_can_be_rebuilt(lake):
    filters = [on(table, predicateSql="id = 1") for table in ("t", "next")]
    denials = [deny("*", "phone"), deny("*", "tel")]
    lake.set_policies(rowPolicies=filters, columnPolicies=denials)
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}")
    for _ in range(3):
        lake.sql("etl", "CREATE OR REPLACE TABLE next AS FROM t")
        alter(lake, "t RENAME TO swap", "next RENAME TO t", "swap RENAME TO next")
    lake.sql("etl", RENAME, "CREATE OR REPLACE TABLE t AS FROM t")
    assert lake.sql("alice", "SELECT * EXCLUDE (tel) FROM t") == [(1, "alice")]

    lake.set_policies(rowPolicies=[*filters, on("next", predicateSql="true")], columnPolicies=denials)
    wait_until(lambda: "would not protect" in lake.outcome("etl", "EXPLAIN CREATE OR REPLACE TABLE next AS FROM t"))


def test_a_filter_that_repeats_a_wildcards_holds_up_no_swap_in_one_transaction(lake):
    lake.set_policies(rowPolicies=[on(table, predicateSql="id = 1") for table in ("t", "*")])
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "BEGIN", "CREATE TABLE t_new AS FROM t", "DROP TABLE t")
    lake.sql("etl", "ALTER TABLE t_new RENAME TO t", "COMMIT")
    assert lake.sql("alice", "SELECT id FROM t") == [(1,)]


def test_a_filter_reads_the_column_that_got_its_name_in_the_transaction_that_made_the_table(lake):
    lake.set_policies(rowPolicies=[on("t", predicateSql="owner = ${user}")])
    rows = "FROM (VALUES (1, 'alice', 'bob'), (2, 'bob', 'alice')) v(id, owner, assignee)"
    lake.sql("etl", "BEGIN", f"CREATE TABLE t_new AS {rows}")
    alter(lake, "t_new RENAME owner TO creator", "t_new RENAME assignee TO owner")
    lake.sql("etl", "COMMIT", "ALTER TABLE t_new RENAME TO t")
    assert lake.sql("alice", "SELECT id FROM t") == [(2,)]


def test_a_transaction_filters_on_no_dropped_namesake_once_the_table_has_been_rebuilt(lake):
    lake.sql("etl", "CREATE TABLE t AS SELECT 1 AS id, 'alice' AS owner")
    before = snapshot(lake)
    alter(lake, "t DROP owner", "t ADD owner VARCHAR")
    lake.set_policies(rowPolicies=[on("t", predicateSql="owner = ${user}")])
    assert lake.sql("alice", "BEGIN", "FROM t") == []
    lake.sql("etl", "CREATE OR REPLACE TABLE t AS FROM t")
    # The history of each version pushes an earlier one out of the cache.
    lake.sql("etl", *(f"CREATE OR REPLACE TABLE other AS SELECT {n}; FROM other" for n in range(12)))
    assert "cannot be applied" in lake.outcome("alice", f"FROM t AT (VERSION => {before})")


def test_the_holder_of_a_policy_does_not_alter_a_table_whose_past_it_covers(lake):
    lake.set_policies(columnPolicies=[deny("*", "phone")])
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "ALTER TABLE t DROP phone")
    assert "under a policy" in lake.outcome("alice", "ALTER TABLE t RENAME owner TO consent")


def test_tables_take_turns_in_one_transaction_under_a_wildcard_and_other_filters(lake):
    filters = [on(table, predicateSql="id = 2") for table in ("t", "next")]
    lake.set_policies(rowPolicies=[on("*", predicateSql="false"), *filters])
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "CREATE TABLE next AS FROM t", "BEGIN")
    alter(lake, "t RENAME TO swap", "next RENAME TO t", "swap RENAME TO next")
    lake.sql("etl", "COMMIT", "BEGIN", "CREATE TABLE t_new AS FROM t", "DROP TABLE t")
    assert "commit first" in lake.outcome("etl", "ALTER TABLE t_new RENAME TO t")
    assert lake.sql("alice", "SELECT t.id, next.id FROM t, next") == [(2, 2)]


def test_no_rebuild_of_a_staging_copy_loses_a_columns_earlier_name(lake):
    lake.set_policies(columnPolicies=[deny("t", "phone")])
    lake.sql(
        "etl", f"CREATE TABLE t AS {ROWS}", "CREATE TABLE t__tmp AS FROM t", "ALTER TABLE t__tmp RENAME phone TO tel"
    )
    assert "would not protect" in lake.outcome("etl", "CREATE OR REPLACE TABLE t__tmp AS FROM t__tmp")
    lake.sql("etl", "CREATE OR REPLACE TABLE t__tmp AS FROM t")


@pytest.mark.parametrize(
    ("source", "steps"),
    [
        ("z", ["CREATE TABLE t__tmp AS FROM t", "ALTER TABLE t__tmp RENAME TO z"]),
        ("t__backup", ["CREATE TABLE t__backup AS FROM t"]),
        ("t", [f"ALTER TABLE t {it}" for it in ("ADD phone TEXT", "DROP tel", "ADD tel TEXT", "DROP phone")]),
    ],
)
def test_a_staging_copy_has_the_names_that_its_originals_columns_have_inherited(lake, source, steps):
    lake.set_policies(columnPolicies=[deny("*", "phone")])
    lake.sql("etl", "CREATE TABLE t AS SELECT 1 AS id, 'HIDDEN' AS phone", RENAME, *steps)
    lake.sql("etl", f"ALTER TABLE {source} RENAME tel TO mobile", f"CREATE TABLE {source}__tmp AS FROM {source}")
    assert "is a staging copy" in lake.outcome("alice", f"FROM {source}__tmp")


def test_a_rebuild_may_lose_a_hidden_column_and_bring_back_one_that_stood_beside_it(lake):
    lake.set_policies(columnPolicies=[deny("t", "phone")])
    for columns in ("'HIDDEN' AS phone, 2 AS other", "'HIDDEN' AS phone", "2 AS other"):
        lake.sql("etl", f"CREATE OR REPLACE TABLE t AS SELECT 1 AS id, {columns}")
    assert lake.sql("alice", "FROM t") == [(1, 2)]


@pytest.mark.parametrize(
    "steps", [["ADD tel TEXT"], ["RENAME owner TO tel"], ["ADD phone TEXT", "DROP old", "ADD tel TEXT"]]
)
def test_a_column_that_takes_a_hidden_ones_later_name_is_hidden_too(lake, steps):
    lake.set_policies(columnPolicies=[deny("t", "phone")])
    lake.sql("etl", f"CREATE TABLE t AS SELECT *, 'shown' AS tel {ROWS}", "ALTER TABLE t RENAME tel TO earlier", RENAME)
    alter(lake, *(f"t {step}" for step in ("RENAME tel TO old", *steps)))
    assert "is denied" in lake.outcome("alice", "SELECT tel FROM t")
    assert lake.sql("alice", "SELECT DISTINCT earlier FROM t") == [("shown",)]


@pytest.mark.parametrize(
    ("steps", "copy"),
    [
        (["ALTER TABLE t RENAME TO u", "ALTER TABLE u RENAME TO old"], "u__tmp AS FROM old"),
        (["ALTER TABLE t RENAME TO old", "ALTER TABLE old RENAME phone TO tel"], "t__tmp AS FROM old"),
    ],
)
def test_no_staging_copy_is_made_of_a_name_that_has_come_and_gone_in_the_transaction(lake, steps, copy):
    lake.set_policies(columnPolicies=[deny("t", "phone")])
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "BEGIN", *steps)
    assert "which was renamed to" in lake.outcome("etl", f"CREATE TABLE {copy}")


def test_a_column_whose_policy_is_repeated_on_its_new_name_can_be_left_out_of_rebuilds(lake):
    lake.set_policies(columnPolicies=[deny("t", "phone"), deny("t", "tel")])
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", RENAME)
    for _ in range(2):
        lake.sql("etl", "CREATE TABLE t__dbt_tmp AS SELECT 1 AS id")
        alter(lake, "t RENAME TO t__dbt_backup", "t__dbt_tmp RENAME TO t")
        lake.sql("etl", "DROP TABLE t__dbt_backup")
    assert lake.sql("alice", "FROM t") == [(1,)]


@pytest.mark.parametrize(
    "policies",
    [
        {"rowPolicies": [on("*", predicateSql="owner = ${user}")]},
        {"columnPolicies": [on("*", column="phone", action="mask", transformSql="if(owner = ${user}, phone, '')")]},
    ],
)
def test_the_holder_of_a_wildcard_policy_does_not_change_what_a_loader_has_staged(lake, policies):
    lake.set_policies(**policies)
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "CREATE TABLE t__dbt_tmp AS SELECT 1 AS id, 'alice' AS owner")
    merge = "MERGE INTO {} USING (SELECT 1 AS id) USING (id) WHEN MATCHED THEN DELETE"
    for write in ("UPDATE {} SET id = 2", "INSERT INTO {} VALUES (2, 'alice')", "DELETE FROM {}", merge):
        assert "is a staging copy" in lake.outcome("alice", write.format("t__dbt_tmp")), write
    assert lake.sql("etl", "FROM t__dbt_tmp") == [(1, "alice")]
    read = lake.outcome("alice", "FROM t__dbt_tmp")
    assert read == ["(1, 'alice')"] if "rowPolicies" in policies else "is a staging copy" in read


@pytest.mark.parametrize(
    ("change", "copy"),
    [
        ("ALTER TABLE t__tmp RENAME TO x", "x"),
        ("CREATE OR REPLACE TABLE t AS SELECT id, 'ok' AS tel FROM t", "t__tmp"),
    ],
)
def test_a_staging_copy_stays_closed_under_a_wildcard_column_policy(lake, change, copy):
    lake.set_policies(columnPolicies=[deny("*", "phone")])
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "CREATE TABLE t__tmp AS SELECT id, phone AS tel FROM t", change)
    assert "is a staging copy of t" in lake.outcome("alice", f"FROM {copy}")
    lake.sql("etl", "BEGIN", "CREATE TABLE u__tmp AS SELECT 1 AS tel", "ALTER TABLE u__tmp RENAME TO y", "COMMIT")
    assert lake.sql("alice", "FROM y") == [(1,)]


def test_a_staging_copy_under_a_wildcard_column_policy_keeps_its_name_until_a_commit(lake):
    lake.set_policies(columnPolicies=[deny("*", "phone")])
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "BEGIN", "CREATE TABLE t__tmp AS SELECT id, phone AS tel FROM t")
    assert "commit before you give it any other name" in lake.outcome("etl", "ALTER TABLE t__tmp RENAME TO x")


@pytest.mark.parametrize(
    "policies",
    [
        {"rowPolicies": [on("t", predicateSql="owner = ${user}")]},
        {"rowPolicies": [on("*", predicateSql="EXISTS (SELECT 1 WHERE t.owner = ${user})")]},
        {"columnPolicies": [on("t", column="phone", action="mask", transformSql="if(owner = ${user}, phone, '')")]},
    ],
)
def test_no_rebuild_frees_the_earlier_name_by_which_a_policy_reads_a_column(lake, policies):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "ALTER TABLE t RENAME owner TO creator")
    lake.set_policies(**policies)
    lake.sql("etl", "CREATE TABLE t__tmp AS SELECT *, 'alice' AS owner FROM t")
    for rebuild in ("FROM t", "FROM t__tmp"):
        assert "which was renamed to" in lake.outcome("etl", f"CREATE OR REPLACE TABLE t AS {rebuild}")
    alter(lake, "t RENAME TO t__backup")
    assert "which was renamed to" in lake.outcome("etl", "ALTER TABLE t__tmp RENAME TO t")
    alter(lake, "t__backup RENAME TO t")


def test_an_earlier_name_that_a_policy_has_for_another_tables_column_stops_no_rebuild(lake):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "ALTER TABLE t RENAME owner TO creator")
    lake.sql("etl", "CREATE TABLE members AS SELECT 1 AS id, 'alice' AS owner")
    lake.set_policies(rowPolicies=[on("t", predicateSql="id IN (SELECT m.id FROM members m WHERE m.owner = ${user})")])
    lake.sql("etl", "CREATE OR REPLACE TABLE t AS FROM t")
    assert lake.sql("alice", "SELECT id FROM t") == [(1,)]


@pytest.mark.parametrize("step", ["DROP TABLE t", "DROP SCHEMA s CASCADE", "ALTER TABLE t RENAME tel TO phone"])
def test_a_hidden_columns_new_name_does_not_go_again_before_a_commit(lake, step):
    lake.set_policies(columnPolicies=[{**deny("t", "phone"), "schema": "s"}])
    lake.sql(
        "etl", "CREATE SCHEMA s", "USE s", f"CREATE TABLE t AS {ROWS}", "BEGIN", RENAME, "CREATE TABLE x AS FROM t"
    )
    assert "commit first" in lake.outcome("etl", step)
    lake.sql("etl", "ROLLBACK", RENAME, "BEGIN", step, "COMMIT")


def test_a_column_that_is_hidden_by_a_later_name_keeps_that_until_a_commit(lake):
    lake.set_policies(columnPolicies=[deny("t", "phone")])
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", RENAME, "ALTER TABLE t RENAME tel TO old")
    lake.sql("etl", "BEGIN", "ALTER TABLE t ADD tel VARCHAR")
    assert "commit first" in lake.outcome("etl", "ALTER TABLE t RENAME tel TO mobile")


@pytest.mark.parametrize("swap", ["ALTER TABLE t__tmp RENAME TO t", "CREATE TABLE t AS FROM t__backup"])
def test_a_swap_conflicts_with_a_rename_of_a_column_in_the_backup(lake, swap):
    lake.set_policies(columnPolicies=[deny("t", "phone")])
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "CREATE TABLE t__tmp AS FROM t", "ALTER TABLE t RENAME TO t__backup")
    lake.sql("etl", "BEGIN", swap)
    lake.sql("admin", "ALTER TABLE t__backup RENAME phone TO tel")
    assert "changed the columns" in lake.outcome("etl", "COMMIT")
    lake.sql("etl", "ALTER TABLE t__backup RENAME tel TO phone", "BEGIN", "ALTER TABLE t__tmp RENAME TO t")
    lake.sql("admin", "DROP TABLE t__backup")
    lake.sql("etl", "COMMIT")


def test_a_holder_gives_no_view_the_staging_name_of_a_renamed_table(lake):
    lake.set_policies(rowPolicies=[on("t", predicateSql="owner = ${user}")])
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", "ALTER TABLE t RENAME TO u")
    lake.sql("alice", "CREATE VIEW own AS SELECT 1", "CREATE VIEW own__tmp AS SELECT 1")
    for sql in ("CREATE VIEW u__tmp AS SELECT 1", "ALTER VIEW own RENAME TO u__tmp"):
        assert "access denied" in lake.outcome("alice", sql), sql
    lake.sql("etl", "CREATE VIEW u__tmp AS SELECT 1")


def test_a_policy_overrides_a_wildcard_on_a_table_that_was_a_copy_of_a_copy(lake):
    masks = [on(table, column="phone", action="mask", transformSql=f"'{table}'") for table in "*t"]
    lake.set_policies(columnPolicies=masks)
    lake.sql("etl", f"CREATE TABLE t__tmp__tmp AS {ROWS}", "ALTER TABLE t__tmp__tmp RENAME TO t")
    assert lake.sql("alice", "SELECT DISTINCT phone FROM t") == [("t",)]


def test_a_dropped_column_is_not_restored_under_an_earlier_name(lake):
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}")
    past = f"FROM t AT (VERSION => {snapshot(lake)})"
    lake.sql("etl", RENAME)
    lake.set_policies(columnPolicies=[deny("t", "tel")])
    lake.sql("etl", "ALTER TABLE t DROP tel")
    assert "t.phone may be an earlier name of tel" in lake.outcome("etl", f"CREATE OR REPLACE TABLE t AS {past}")
    lake.sql("etl", f"CREATE OR REPLACE TABLE t AS SELECT id, phone AS tel {past}")


def test_no_rebuild_unmasks_a_key_hash_that_has_been_renamed(lake):
    lake.sql(
        "etl", f"CREATE TABLE t AS SELECT *, 'HIDDEN' AS dbt_scd_id {ROWS}", "ALTER TABLE t RENAME dbt_scd_id TO h"
    )
    lake.set_policies(columnPolicies=[deny("t", "phone")])
    assert "may be a hash" in lake.outcome("etl", "CREATE OR REPLACE TABLE t AS FROM t")
    lake.set_policies(columnPolicies=[deny("t", "phone"), deny("t", "h")])
    lake.sql("etl", "CREATE OR REPLACE TABLE t AS FROM t")


def test_a_policy_on_a_table_with_a_staging_name_holds_as_on_any_other(lake):
    lake.sql("etl", f"CREATE TABLE t__backup AS {ROWS}", "ALTER TABLE t__backup RENAME phone TO tel")
    lake.set_policies(columnPolicies=[deny("t__backup", "tel")])
    assert lake.sql("alice", "SELECT min(id) FROM t__backup") == [(1,)]
    assert "earlier name of tel" in lake.outcome("etl", f"CREATE OR REPLACE TABLE t__backup AS {ROWS}")


@pytest.mark.parametrize(
    "changes",
    [
        ["RENAME tel TO heir", "RENAME tel_old TO tel"],
        ["RENAME tel TO heir", "RENAME heir TO heir_old", "ADD heir VARCHAR"],
    ],
)
def test_a_column_keeps_and_passes_on_the_cover_that_came_with_its_name(lake, changes):
    lake.set_policies(columnPolicies=[deny("t", "phone")])
    lake.sql("etl", f"CREATE TABLE t AS {ROWS}", RENAME)
    alter(lake, *(f"t {change}" for change in ("RENAME tel TO tel_old", "ADD tel VARCHAR", *changes)))
    assert "access denied" in lake.outcome("alice", "SELECT heir FROM t")
    assert lake.sql("alice", "SELECT min(id) FROM t") == [(1,)]
