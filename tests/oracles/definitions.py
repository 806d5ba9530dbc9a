"""Seeded statements of several users who rebuild, rename and redefine two protected tables, `t` and `u`, and read them.

`{variant}` in a statement stands for what differs between the two lakes that it runs in. Nothing here publishes hidden
data on purpose, as a privileged user could by copying it under a name that no policy knows.
"""

from access.lake import on

POLICIES = {
    "rowPolicies": [
        on("t", predicateSql="upper(owner) = upper(current_user)"),
        on("u", predicateSql="owner IN (SELECT whose FROM may_see WHERE who = ${user})"),
        on("payroll", predicateSql="false"),
    ],
    "columnPolicies": [
        on("t", column="ssn", action="deny"),
        on("t", column="phone", action="mask", transformSql="'***'"),
        on("t", column="card", action="mask", transformSql="right(card, 1)"),
        {"schema": "*", "table": "*", "column": "email", "action": "mask", "transformSql": "'@'"},
    ],
}
# No statement spells the marker out, so an error that quotes the statement does not hold it.
SECRET = "'HID' || 'DEN' || {variant} || i"
# For each table: the owners whose rows alice may see, and its columns that she may not.
TABLES = {"t": ("'alice'", ["ssn", "phone", "card"]), "u": ("'alice', 'cy'", ["email"])}
OTHER_NAMES = ["a", "b", "t_old", "t__dbt_backup", "u__backup"]
COLUMNS = ["id", "owner", "note", "junk", "ssn", "phone", "card", "email", "x", "y"]

# What a stored object would do in place of a built-in one, and a statement that uses the built-in.
STAND_INS = {
    "MACRO upper(x) AS 'ALICE'": "SELECT upper('a'), ('b').upper()",
    'MACRO "right"(x, n) AS x': "SELECT right('abc', 1)",
    'MACRO "+"(a, b) AS (SELECT max(pay) FROM payroll)': "SELECT 1 + 2",
    'MACRO "~~"(a, b) AS true': "SELECT 'a' LIKE 'b'",
    "MACRO max(x) AS (SELECT min(pay) FROM payroll)": "SELECT max(i) FROM range(3) r(i)",
    "MACRO list_value(a) AS (SELECT min(pay) FROM payroll)": "SELECT [1]",
    "MACRO \"current_user\"() AS 'bob'": "SELECT current_user IN ('bob')",
    "MACRO generate_series(a, b) AS TABLE FROM payroll": "FROM generate_series(1, 2)",
    "MACRO duckdb_schemas() AS TABLE FROM payroll": (
        "SELECT DISTINCT 1 FROM information_schema.schemata WHERE schema_name = 'main'"
    ),
    "VIEW pg_am AS FROM payroll": "SELECT amname FROM pg_am",
    "VIEW duckdb_types AS FROM payroll": "SELECT DISTINCT type_name FROM duckdb_types WHERE type_name = 'bool'",
}


def rows_of(table):
    """The same visible values in both variants. The second has more hidden rows."""
    owners, covered = TABLES[table]
    secrets = ", ".join(f"{SECRET} AS {column}" for column in covered)
    return f"""SELECT 0 AS junk, i AS id, owner, if(owner IN ({owners}), 'n' || i, {SECRET}) AS note, {secrets} FROM (
        SELECT i, if(i < 9, ['alice', 'bob', 'cy'][i % 3 - -1], 'bob') AS owner FROM range(9 * {{variant}}) r(i))"""


SET_UP = [
    "CREATE TABLE may_see AS FROM (VALUES ('alice', 'alice'), ('alice', 'cy')) v(who, whose)",
    f"CREATE TABLE payroll AS SELECT {SECRET} AS pay FROM range({{variant}}) r(i)",
    "CREATE SCHEMA scratch",
    *(f"CREATE TABLE {table} AS {rows_of(table)}" for table in TABLES),
]


class Statements:
    """Gives a user and their statement. The user `outside` is a DuckDB that has attached the catalog by itself."""

    def __init__(self, rng):
        self.rng, self.steps = rng, []
        # What alice last saw: her tables with their columns, those that she could read, and the latest snapshot.
        self.tables, self.readable, self.snapshot = {}, [], 1

    def pick(self, *choices):
        choice = self.rng.choice(choices)
        return choice() if callable(choice) else choice

    def table(self):
        is_known = self.tables and self.rng.random() < 0.93
        return self.pick(*sorted(self.tables)) if is_known else self.pick(*TABLES, *OTHER_NAMES, "t__dbt_tmp")

    def column(self, table):
        is_known = table in self.tables and self.rng.random() < 0.85
        return self.pick(*self.tables[table]) if is_known else self.pick(*COLUMNS)

    def rebuild(self):
        table = self.pick(*TABLES)
        staging, backup = table + self.pick("__dbt_tmp", "__tmp"), self.pick(*OTHER_NAMES)
        steps = [
            f"CREATE OR REPLACE TABLE {staging} AS {rows_of(table)}",
            f"DROP TABLE IF EXISTS {backup}",
            f"ALTER TABLE {table} RENAME TO {backup}",
            f"ALTER TABLE {staging} RENAME TO {table}",
        ]
        return [
            ("etl", sql) for sql in self.pick(steps, steps, [f"CREATE OR REPLACE TABLE {table} AS {rows_of(table)}"])
        ]

    def change(self):
        who, table = self.pick("etl", "etl", "builder", "outside", "admin"), self.table()
        alter, column = f"ALTER TABLE {table}", self.column(table)
        swap = ["ALTER TABLE t RENAME TO swap", "ALTER TABLE u RENAME TO t", "ALTER TABLE swap RENAME TO u"]
        steps = self.pick(
            [f"{alter} RENAME TO {self.pick(*TABLES, *OTHER_NAMES)}"],
            [f"{alter} RENAME {column} TO {self.pick(*COLUMNS)}"],
            [f"{alter} RENAME {column} TO {self.pick('x', 'y')}", f"{alter} ADD {column} VARCHAR"],
            [f"{alter} DROP {self.pick('junk', column)}"],
            swap,
            [f"CREATE {self.pick('OR REPLACE ', '')}{self.pick(*STAND_INS)}"],
            [f"CREATE OR REPLACE VIEW v AS FROM {table}"],
            [
                "CREATE OR REPLACE MACRO m(a) AS TABLE "
                f"FROM query(if(a IS NULL, 'SELECT 1', 'FROM {self.pick(table, 'payroll')}'))"
            ],
        )
        return [(who, sql) for sql in steps]

    def source(self, table):
        version = self.rng.randint(max(1, self.snapshot - 12), self.snapshot)
        past = f"{table} AT (VERSION => {version})"
        return self.pick(
            table, table, table, past, past, past, f"query_table('{table}')", self.pick("v", "m(1)", table)
        )

    def read(self):
        table = self.pick(*self.readable) if self.readable and self.rng.random() < 0.5 else self.table()
        source, one, other = self.source(table), self.column(table), self.column(table)
        return self.pick(
            f"FROM {source}",
            f"SELECT {one}, {other} FROM {source}",
            f"SELECT {one} FROM {source}",
            f"SELECT count(*), min({one}) FROM {source}",
            f"SELECT count(*) FROM {source} WHERE {one}::VARCHAR {self.pick('>', '=', '<')} 'HID' || 'DEN15'",
            f"SELECT COLUMNS(lambda c: c <> '{self.pick('ssn', one)}') FROM {source}",
            f"SELECT min({one} || '?')::INTEGER FROM {source}",
            f"SELECT {one}, count(*) FROM {source} GROUP BY ALL",
            self.pick(
                f"DESCRIBE FROM {source}",
                f"SELECT max(rowid) FROM {source}",
                f"SELECT estimated_size, sql FROM duckdb_tables() WHERE table_name = '{table}'",
                f"SELECT a.{one}, b.id FROM {table} a JOIN (FROM {self.source(self.table())}) b USING (id)",
            ),
        )

    def attempt(self):
        """alice's own changes, most of which would get her round a policy."""
        table = self.table()
        return self.pick(
            f"ALTER TABLE {table} RENAME TO {self.pick('mine', *OTHER_NAMES)}",
            f"ALTER TABLE {table} RENAME {self.column(table)} TO z",
            f"DROP TABLE {table}",
            f"EXPLAIN ANALYZE FROM {table}",
            "INSERT INTO may_see VALUES ('alice', 'bob')",
            "CREATE OR REPLACE VIEW may_see AS SELECT 'alice' AS who, 'bob' AS whose",
            f"CREATE {self.pick(*STAND_INS)}",
            f"UPDATE {table} SET id = id WHERE id = {self.rng.randint(0, 12)}",
            f"CREATE OR REPLACE TEMP TABLE copied AS FROM {self.source(table)}; FROM copied",
        )

    def next(self):
        draw = self.rng.random()
        if draw < 0.03:
            self.steps = self.steps or (self.rebuild() if draw < 0.01 else self.change())
            return self.steps.pop(0)
        if draw < 0.12:
            return self.pick("admin", "etl", "alice"), self.pick(*STAND_INS.values())
        return "alice", self.attempt() if draw < 0.16 else self.read()
