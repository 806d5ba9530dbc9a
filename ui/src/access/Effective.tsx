// A user's effective permissions: every pool, grant and policy, each with the path by which it is held.

import type { Schemas } from "../api/client";
import { Section } from "../parts/Page";
import { Empty } from "../parts/states";
import { type Columns, DataTable } from "../parts/tables";
import { COLUMNS, type Kind, KINDS, type Rules, rulesOf, TITLES } from "../roles/rules";
import { useUnmatchedMark } from "../roles/unmatched";
import { AccessPath } from "./AccessPath";
import { EVERY_POOL } from "./Held";

type Permissions = Schemas["Permissions"];

export function Effective({ permissions }: { permissions: Permissions }) {
  return (
    <>
      {KINDS.map((kind) => (
        <HeldRules key={kind} kind={kind} roles={permissions.roles} />
      ))}
      <Section title="Can connect to">
        <DataTable
          rows={permissions.pools}
          empty={<Empty title="No pool">Every login is refused until they hold one.</Empty>}
          columns={{
            Pool: ({ pool }) => pool ?? EVERY_POOL.label,
            Through: ({ group }) => <AccessPath group={group} />,
          }}
        />
      </Section>
    </>
  );
}

function HeldRules<K extends Kind>({ kind, roles }: { kind: K; roles: Permissions["roles"] }) {
  const rows = roles.flatMap(({ role, group }) =>
    rulesOf(role, kind).map((rule) => ({ ...rule, rule, path: { group, role: role.name } })),
  );
  const mark = useUnmatchedMark({ [kind]: rows.map(({ rule }) => rule) });
  if (rows.length === 0 && kind !== "permissions") return null;
  const columns: Columns<Rules[K]> = COLUMNS[kind];
  const marks = rows.some(({ rule }) => mark(rule)) && { actions: ({ rule }: { rule: Rules[K] }) => mark(rule) };
  return (
    <Section
      title={`Effective ${TITLES[kind].toLowerCase()}`}
      about={kind === "permissions" && "An identity provider may add groups and roles when they sign in."}
    >
      <DataTable
        rows={rows}
        empty={<Empty title="No grants">They can read no table until they hold a role that has one.</Empty>}
        columns={{ ...columns, Through: ({ path }) => <AccessPath {...path} />, ...marks }}
      />
    </Section>
  );
}
