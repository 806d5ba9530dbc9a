"""The calls that Arrow's JDBC and ODBC drivers make, in their order. The drivers themselves are not run."""

import datetime
import threading

import grpc
import pyarrow as pa
import pytest
from pyarrow import flight

from flight.messages import pack, pb
from flight.raw import schema_of
from flight.tenant import PASSWORD, fresh_name

SERVICE = "/arrow.flight.protocol.FlightService"


def grpc_channel(site):
    trust = grpc.ssl_channel_credentials(site.server.certificate.read_bytes())
    return grpc.secure_channel(f"localhost:{site.server.flight_port}", trust, [("grpc.enable_http_proxy", 0)])


def jdbc_execute(client, sql, *rows):
    """Gives the rows of a query, or the count of an update."""
    prepared = client.prepare(sql)
    columns = [list(column) for column in zip(*rows, strict=True)]
    batch = pa.record_batch(columns, prepared.parameters) if rows else None
    if not prepared.columns.names:
        outcome = prepared.update(batch)
    else:
        if rows:
            prepared.bind(batch)
        outcome = client.rows(prepared.query)
    prepared.close()
    return outcome


def browse(client, table):
    """What both drivers' metadata calls see. Gives the table's columns."""
    assert client.rows(pb.CommandGetCatalogs()) == [("lake",)]
    assert ("lake", "main") in client.rows(pb.CommandGetDbSchemas(catalog="lake"))
    assert ("TABLE",) in client.rows(pb.CommandGetTableTypes())
    [row] = client.rows(
        pb.CommandGetTables(table_name_filter_pattern=table, table_types=["TABLE"], include_schema=True)
    )
    return schema_of(row[4]).names


def test_jdbc(site):
    client, table = site.raw(useencryption="true"), fresh_name()
    client.headers["cookie"] = client.received["set-cookie"]
    option = pb.SessionOption(key="catalog", value=pb.SessionOptionValue(string_value="lake"))
    assert not client.action(
        "SetSessionOptions", pb.SetSessionOptionsRequest(session_options=[option]).SerializeToString()
    )

    assert jdbc_execute(client, f"CREATE TABLE {table} (id INTEGER, seen TIMESTAMP)") == 0
    insert, noon = f"INSERT INTO {table} VALUES (?, ?)", datetime.datetime(2020, 1, 1, 12, 0, 0, 123000)
    assert client.prepare(insert).parameters.types == [pa.int32(), pa.timestamp("ms")]
    assert jdbc_execute(client, insert, (1, noon), (2, None)) == 2
    assert jdbc_execute(client, f"SELECT seen FROM {table} WHERE id = ?", (1,)) == [(noon,)]

    # Its commit() and rollback() send nothing, so users write them in SQL.
    assert [jdbc_execute(client, sql) for sql in ("BEGIN", f"DELETE FROM {table}", "ROLLBACK")] == [0, 2, 0]
    # Up to 18.3, PreparedStatement.execute() sends a write down the path of queries.
    client.table(client.prepare(f"INSERT INTO {table} VALUES (3, NULL)").query)
    assert site.count(table) == 3

    assert browse(client, table) == ["id", "seen"]
    for command in pb.CommandGetPrimaryKeys, pb.CommandGetImportedKeys, pb.CommandGetExportedKeys:
        assert client.rows(command(catalog="lake", db_schema="main", table=table)) == []
    assert client.table(pb.CommandGetSqlInfo()).num_rows > 77
    assert client.action("CloseSession") == b"\x08\x01"


def test_drivers_that_cannot_roll_back_are_told_of_no_transactions(site):
    def told(*options):
        uri, trust = site.server.flight_uri, site.server.certificate.read_bytes()
        client = site.anonymous()
        client.client.close()
        client.client = flight.FlightClient(uri, tls_root_certs=trust, generic_options=list(options))
        table = client.table(pb.CommandGetSqlInfo())
        info = dict(zip(table["info_name"].to_pylist(), table["value"].to_pylist(), strict=True))
        return [info[name] for name in (8, 562, 563, 564)]

    # ADBC reads the first. JDBC and ODBC read the others: the isolation level, whether there are any, and the levels.
    assert told() == [1, 0, False, 1]
    assert told(("grpc.primary_user_agent", "JDBC Flight SQL Driver 19.0.0")) == [0, 0, False, 1]


def test_a_plain_update_is_answered_while_its_upload_is_open_as_java_needs(site):
    table, answered = site.table(), threading.Event()

    def upload():
        command = pack(pb.CommandStatementUpdate(query=f"INSERT INTO {table} VALUES (1), (2)"))
        yield pb.FlightData(flight_descriptor=pb.FlightDescriptor(type=2, cmd=command)).SerializeToString()
        answered.wait(120)

    with grpc_channel(site) as channel:
        put = channel.stream_stream(f"{SERVICE}/DoPut")
        [reply] = put(upload(), metadata=list(site.raw().headers.items()), timeout=60)
        answered.set()
    assert pb.DoPutUpdateResult.FromString(pb.PutResult.FromString(reply).app_metadata).record_count == 2


@pytest.mark.parametrize("next_transaction", [False, True])
def test_a_write_that_a_rollback_overtakes_is_refused(site, next_transaction):
    table, client, rolled_back = site.table(), site.raw(), threading.Event()

    def messages(sql, after=None):
        assert after is None or after.wait(120)
        command = pack(pb.CommandStatementUpdate(query=sql))
        yield pb.FlightData(flight_descriptor=pb.FlightDescriptor(type=2, cmd=command)).SerializeToString()

    with grpc_channel(site) as channel:

        def update(*arguments):
            put = channel.stream_stream(f"{SERVICE}/DoPut")
            return put(messages(*arguments), metadata=list(client.headers.items()), timeout=120)

        list(update("BEGIN"))
        late = update(f"INSERT INTO {table} VALUES (1)", rolled_back)
        list(update("ROLLBACK; BEGIN" if next_transaction else "ROLLBACK"))
        rolled_back.set()
        with pytest.raises(grpc.RpcError, match="the transaction ended before"):
            list(late)
    assert client.rows(f"FROM {table}") == []


def test_odbc(site):
    client, table = site.anonymous(dsn="qod"), fresh_name()
    assert client.table(pb.CommandGetSqlInfo()).num_rows > 77
    assert "INTEGER" in client.table(pb.CommandGetXdbcTypeInfo())["type_name"].to_pylist()
    client.handshake("alice", PASSWORD)
    client.headers["cookie"] = client.received["set-cookie"]

    # SQLExecDirect sends everything as a query.
    assert client.rows(f"CREATE TABLE {table} (id INTEGER, name VARCHAR)") == []
    assert client.rows(f"INSERT INTO {table} VALUES (1, 'a')") == []
    prepared = client.prepare(f"FROM {table}")
    assert (prepared.columns.names, prepared.parameters.names) == (["id", "name"], [])
    assert client.rows(prepared.query) == [(1, "a")]
    prepared.close()
    assert browse(client, table) == ["id", "name"]
