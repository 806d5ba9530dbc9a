// The audit log as a list to search and filter, with each entry in full beside it.

import { Drawer, Select, Stack, Table, Text, TextInput, UnstyledButton } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";

import { api, http, type Schemas } from "../api/client";
import { only } from "../api/lists";
import type { Paging } from "../api/paged";
import { Copyable, Dim, Status } from "../parts/cells";
import { duration, figure, moment } from "../parts/format";
import { Empty, Loaded, Problem } from "../parts/states";
import { type Columns, Listing } from "../parts/tables";
import { useTenant, useUrlState } from "../shell/place";
import { KINDS, OUTCOMES, TONES, WIRES } from "./entries";

type Entry = Schemas["AuditEntry"];

const HOURS = { 1: "Last hour", 24: "Last day", 168: "Last week", 720: "Last 30 days" };

const took = ({ micros }: Entry) => (micros == null ? null : duration(micros));
const rows = ({ rows }: Entry) => (rows == null ? null : figure(rows));
const snapshot = ({ snapshot }: Entry) => snapshot?.toString();

export function Log({ statementsOnly }: { statementsOnly?: boolean }) {
  const tenant = useTenant();
  const [url, setUrl] = useUrlState();
  const [username] = useDebouncedValue(url.user, 300);
  const filter = {
    ...only(tenant),
    username,
    kind: (statementsOnly ? "statement" : url.kind) as Entry["kind"] | undefined,
    outcome: url.outcome as Entry["outcome"] | undefined,
  };
  const read = (paging: Paging) => {
    const from = url.hours && new Date(Date.now() - Number(url.hours) * 3600e3).toISOString();
    return http.GET("/api/audit", { params: { query: { ...paging, ...filter, from } } });
  };
  const choice = (name: string, label: string, labels: Record<string, string>) => (
    <Select
      size="xs"
      w={150}
      aria-label={label}
      placeholder={label}
      allowDeselect
      clearable
      value={url[name] ?? null}
      data={Object.entries(labels).map(([value, label]) => ({ value, label }))}
      onChange={(value) => setUrl({ [name]: value })}
    />
  );
  const columns: Columns<Entry> = {
    Time: ({ at }) => (
      <Text size="sm" c="dimmed" style={{ whiteSpace: "nowrap" }}>
        {moment(at)}
      </Text>
    ),
    ...(!tenant && { Tenant: (entry) => entry.tenant }),
    User: (entry) => entry.username ?? <Dim>None</Dim>,
    ...(!statementsOnly && { Kind: (entry) => KINDS[entry.kind] }),
    [statementsOnly ? "Statement" : "What"]: ({ id, detail }) => (
      <UnstyledButton className="opens" display="block" w="100%" onClick={() => setUrl({ entry: id })}>
        <Text
          className="mono"
          fz="xs"

          lineClamp={2}
          style={{ overflowWrap: "anywhere" }}
        >
          {detail.slice(0, 300).trim() || "(empty)"}
        </Text>
      </UnstyledButton>
    ),
    Outcome: ({ outcome }) => <Status tone={TONES[outcome]}>{OUTCOMES[outcome]}</Status>,
    ...(statementsOnly && { Rows: rows, Snapshot: snapshot, Took: took }),
  };
  return (
    <>
      <Listing
        of={statementsOnly ? "past statements" : "entries"}
        read={read}
        given={[filter, url.hours]}
        columns={columns}
        figures={["Rows", "Snapshot", "Took"]}
        empty={
          <Empty title="Nothing is recorded">
            Entries appear a second or so after the fact. A filter may be hiding some.
          </Empty>
        }
        filters={
          <>
            <TextInput
              size="xs"
              w={150}
              aria-label="Username"
              placeholder="Username"
              value={url.user ?? ""}
              onChange={(event) => setUrl({ user: event.target.value })}
            />
            {!statementsOnly && choice("kind", "Any kind", KINDS)}
            {choice("outcome", "Any outcome", OUTCOMES)}
            {choice("hours", "Any time", HOURS)}
          </>
        }
      />
      <Drawer opened={!!url.entry} onClose={() => setUrl({ entry: null })} position="right" size="xl" title="Entry">
        {url.entry && <Details id={url.entry} />}
      </Drawer>
    </>
  );
}

function Details({ id }: { id: string }) {
  const found = api.useQuery("get", "/api/audit", { params: { query: { id } } });
  return (
    <Loaded query={found}>
      {({ items: [entry] }) => (entry ? <Facts entry={entry} /> : <Empty title="There is no such entry" />)}
    </Loaded>
  );
}

function Facts({ entry }: { entry: Entry }) {
  const facts = {
    Time: moment(entry.at),
    Kind: KINDS[entry.kind],
    Outcome: OUTCOMES[entry.outcome],
    Tenant: entry.tenant,
    User: entry.username && entry.username + (entry.superuser ? " (superuser)" : ""),
    Through: entry.wire && WIRES[entry.wire],
    Client: entry.client,
    Pool: entry.pool,
    Node: entry.node,
    Objects: entry.objects.join(", "),
    Rows: rows(entry),
    Snapshot: snapshot(entry),
    Took: took(entry),
    Script: entry.script,
    Transaction: entry.transaction,
    ID: entry.id,
  };
  return (
    <Stack>
      <Copyable text={entry.detail} />
      {entry.error && <Problem error={{ message: entry.error }} />}
      <Table className="data">
        <Table.Tbody>
          {Object.entries(facts).map(
            ([name, value]) =>
              value && (
                <Table.Tr key={name}>
                  <Table.Th scope="row" w={100}>
                    {name}
                  </Table.Th>
                  <Table.Td>{value}</Table.Td>
                </Table.Tr>
              ),
          )}
        </Table.Tbody>
      </Table>
    </Stack>
  );
}
