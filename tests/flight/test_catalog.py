"""The catalog calls, filtered by grants."""

import pyarrow as pa
import pytest

from flight.messages import pb
from flight.raw import schema_of

METADATA = b"ARROW:FLIGHT:SQL:"


@pytest.fixture(scope="module", autouse=True)
def shop(shared_site):
    shared_site.sql("""
        CREATE SCHEMA shop;
        CREATE TABLE shop.items (id INTEGER NOT NULL, price DECIMAL(9,2), tags STRUCT("a b" VARCHAR[]), code UUID);
        CREATE TABLE shop."it's" (a INTEGER);
        CREATE VIEW shop.cheap AS SELECT id FROM shop.items;
        COMMENT ON COLUMN shop.items.price IS 'in euros';
    """)


def tables(client, **filters):
    command = pb.CommandGetTables(db_schema_filter_pattern="shop", **filters)
    return [(name, kind) for _, _, name, kind in client.rows(command)]


def test_adbc_get_objects_works_at_every_depth(site):
    def lake(depth):
        found = site.adbc().adbc_get_objects(depth=depth, db_schema_filter="shop").read_all().to_pylist()
        assert [catalog["catalog_name"] for catalog in found] == ["lake"]
        return found[0]["catalog_db_schemas"]

    assert not lake("catalogs")
    assert [schema["db_schema_name"] for schema in lake("db_schemas")] == ["shop"]
    assert [table["table_name"] for table in lake("tables")[0]["db_schema_tables"]] == ["cheap", "it's", "items"]
    for depth in "columns", "all":
        items = lake(depth)[0]["db_schema_tables"][2]
        assert [column["column_name"] for column in items["table_columns"]] == ["id", "price", "tags", "code"]


def test_every_listed_column_has_its_type_name_and_the_type_that_queries_give(site):
    client = site.raw()
    listed = client.rows(pb.CommandGetTables(db_schema_filter_pattern="shop", include_schema=True))
    schemas = {row[2]: schema_of(row[4]) for row in listed}
    names = {table: [f.metadata[METADATA + b"TYPE_NAME"].decode() for f in schemas[table]] for table in schemas}
    assert names == {
        "cheap": ["INTEGER"],
        "it's": ["INTEGER"],
        "items": ["INTEGER", "DECIMAL(9,2)", 'STRUCT("a b" VARCHAR[])', "UUID"],
    }
    items, result = schemas["items"], client.table("FROM shop.items").schema
    assert items.types == result.types
    assert [field.nullable for field in items] == [False, True, True, True]
    price = items.field("price").metadata
    assert [price[METADATA + key] for key in (b"PRECISION", b"SCALE", b"REMARKS")] == [b"9", b"2", b"in euros"]
    assert METADATA + b"REMARKS" not in result.field("price").metadata


def test_a_type_that_sql_cannot_spell_fails_no_listing(site):
    site.sql(
        "CREATE SCHEMA odd; CREATE VIEW odd.v AS SELECT (1, 2) AS pair, 1 AS n, sum(1) EXPORT_STATE AS state, '' AS s"
    )
    [row] = site.raw().rows(pb.CommandGetTables(db_schema_filter_pattern="odd", include_schema=True))
    site.sql("DROP SCHEMA odd CASCADE")
    assert schema_of(row[4]).types == [pa.null(), pa.int32(), pa.null(), pa.string()]


def test_filters_are_patterns_and_stay_text(site):
    client = site.raw()
    assert tables(client, catalog="%", table_name_filter_pattern="it_m%") == [("items", "TABLE")]
    assert tables(client, table_name_filter_pattern="it's") == [("it's", "TABLE")]
    assert tables(client, table_name_filter_pattern="it\\_ms") == tables(client, catalog="' OR true --") == []
    assert tables(client, table_types=["VIEW"]) == [("cheap", "VIEW")]
    assert len(tables(client, table_types=["BASE TABLE"])) == 2


def test_only_what_is_granted_is_listed(site):
    site.grant("browser", {"items": "RO"})
    assert tables(site.raw("browser")) == [("items", "TABLE")]
    assert site.adbc("browser").adbc_get_table_schema("items", db_schema_filter="shop").names[0] == "id"


def test_foreign_keys_are_listed_from_either_side(site):
    client = site.raw()
    client.table(
        "CREATE TEMP TABLE parent (id INT PRIMARY KEY); CREATE TEMP TABLE child (p INT REFERENCES parent (id))"
    )
    for command in (
        pb.CommandGetImportedKeys(table="child"),
        pb.CommandGetExportedKeys(table="parent"),
        pb.CommandGetCrossReference(pk_table="parent", fk_table="child"),
    ):
        [key] = client.rows(command)
        assert key[2:4] + key[6:9] == ("parent", "id", "child", "p", 1)
    assert client.rows(pb.CommandGetImportedKeys(table="parent")) == []


def test_an_empty_request_gives_all_sql_info_without_a_login(site):
    table = site.anonymous().table(pb.CommandGetSqlInfo())
    info = dict(zip(table["info_name"].to_pylist(), table["value"], strict=True))
    assert set(info) >= {*range(12), 100, 101, *range(500, 577)}
    assert info[0].as_py() == "qod"

    text, flag, big, number, words, conversions = range(6)
    members = {
        text: [0, 1, 2, 6, 7, 504, 513, 514, 529, 530, 531],
        big: [*range(541, 556), *range(557, 562)],
        number: [8, 100, 101, 503, 505, 507, 522, 525, 526, 528, 533, 534, 535, 538, 540, 562, 564, *range(567, 572)],
        words: range(508, 513),
        conversions: [517],
    }
    expected = dict.fromkeys(info, flag) | {name: member for member, names in members.items() for name in names}
    assert {name: value.type_code for name, value in info.items()} == expected


def test_each_listed_type_exists_and_needs_no_login(site):
    names = site.anonymous().table(pb.CommandGetXdbcTypeInfo())["type_name"].to_pylist()
    assert site.sql("SELECT " + ", ".join(f"NULL::{name}" for name in names)) == [(None,) * len(names)]
    assert site.anonymous().table(pb.CommandGetXdbcTypeInfo(data_type=12))["type_name"] == pa.chunked_array(
        [["VARCHAR"]]
    )


def test_adbc_reads_info_table_types_and_a_schema_without_running(site):
    connection = site.adbc()
    assert connection.adbc_get_info()["vendor_name"] == "qod"
    assert {"TABLE", "VIEW"} <= set(connection.adbc_get_table_types())
    with connection.cursor() as cursor:
        assert cursor.adbc_execute_schema("SELECT error('ran')::INT AS a FROM shop.items").names == ["a"]
