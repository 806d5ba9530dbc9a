"""Non-interference through a real server, while other users rebuild, rename and redefine what alice reads.

Two lakes get the same statements, and differ only in what alice may not see. Her rows and errors must be the same in
both and hold no hidden marker, and a built-in must give everyone what it gives in plain DuckDB.

ORACLE_SEEDS=first:last picks the worlds; each runs 1,000 statements.
"""

import contextlib
import os
import random

import duckdb
import pytest

from access.lake import Lake
from oracles.definitions import POLICIES, SET_UP, STAND_INS, Statements

STATEMENTS = 1000
SEEDS = range(*map(int, os.environ.get("ORACLE_SEEDS", "0:1").split(":")))
LISTING = """SELECT table_name, list(column_name ORDER BY column_index) FROM duckdb_columns()
    WHERE database_name = 'sales' AND table_name NOT IN ('may_see', 'payroll', 'v', 'pg_am', 'duckdb_types')
    GROUP BY ALL"""


def outcome(lake, variant, who, sql):
    sql = sql.replace("{variant}", str(variant))
    if who != "outside":
        return lake.outcome(who, sql)
    try:
        lake.outside().execute(sql)
    except duckdb.Error as error:
        return type(error).__name__
    return []


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_no_definition_by_another_user_shows_hidden_data(qod, seed):
    with contextlib.ExitStack() as closing:
        lakes = [closing.enter_context(contextlib.closing(Lake(qod, f"world{seed}v{n}", **POLICIES))) for n in (1, 2)]

        def both(who, sql):
            return [outcome(lake, variant, who, sql) for variant, lake in enumerate(lakes, start=1)]

        for sql in SET_UP:
            assert both("etl", sql) == [[], []]
        # The control: to a user with no policy the lakes differ, and the markers show.
        whole = both("etl", "FROM t")
        assert whole[0] != whole[1]
        assert "HIDDEN" in str(whole[0])

        built_in = {sql: sorted(map(repr, duckdb.sql(sql).fetchall())) for sql in STAND_INS.values()}
        statements, changes, answered = Statements(random.Random(seed)), [], 0
        for _ in range(STATEMENTS):
            if not statements.tables:
                statements.tables = dict(lakes[0].sql("alice", LISTING))
                counts = {it: lakes[0].outcome("alice", f"SELECT count(*) FROM {it}") for it in statements.tables}
                statements.readable = sorted(table for table, count in counts.items() if isinstance(count, list))
                [(statements.snapshot,)] = lakes[0].sql("alice", "FROM ducklake_current_snapshot('sales')")
            who, sql = statements.next()
            first, second = both(who, sql)
            context = "\n".join([*changes, f"{who}: {sql}"])
            assert first == second, context
            assert "HIDDEN" not in str(first), context
            assert "INTERNAL" not in str(first), context
            if sql in built_in:
                assert first == built_in[sql], context
            elif first == [] and sql.startswith(("ALTER", "CREATE", "DROP")):
                changes.append(f"{who}: {sql}")
                statements.tables = {}
            else:
                answered += isinstance(first, list) and first != []
        assert len(changes) > 5
        assert answered > STATEMENTS / 10
