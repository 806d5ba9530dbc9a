// The four kinds of rule that a role carries, and how each reads.

import type { Schemas } from "../api/client";
import { dotted } from "../catalog/names";
import { Dim, Mono, Status } from "../parts/cells";
import type { Columns } from "../parts/tables";

export interface Rules {
  permissions: Schemas["Grant"];
  rowPolicies: Schemas["RowPolicy"];
  columnPolicies: Schemas["ColumnPolicy"];
  fileGrants: Schemas["FileGrant"];
}
export type Kind = keyof Rules;

export const VERBS: Record<Schemas["Verb"], string> = { RO: "Read", RW: "Read-write", DDL: "DDL", ALL: "All" };

export const TITLES: Record<Kind, string> = {
  permissions: "Grants",
  rowPolicies: "Row policies",
  columnPolicies: "Column policies",
  fileGrants: "File grants",
};
export const KINDS = Object.keys(TITLES) as Kind[];

export const COLUMNS: { [K in Kind]: Columns<Rules[K]> } = {
  permissions: { Tables: (grant) => <Mono>{dotted(grant)}</Mono>, Access: (grant) => VERBS[grant.verb] },
  rowPolicies: {
    Tables: (policy) => <Mono>{dotted(policy)}</Mono>,
    "Shows rows where": (policy) => <Mono>{policy.predicateSql}</Mono>,
  },
  columnPolicies: {
    Column: (policy) => (
      <Mono>
        <Dim>{dotted(policy)}.</Dim>
        {policy.column}
      </Mono>
    ),
    "Reads as": ({ action, transformSql }) =>
      action === "deny" ? <Status tone="bad">denied</Status> : <Mono>{transformSql}</Mono>,
  },
  fileGrants: { Under: (grant) => <Mono>{grant.prefix}</Mono>, Access: (grant) => VERBS[grant.verb] },
};

export function rulesOf<K extends Kind>(role: Schemas["Role"], kind: K) {
  return (role[kind] ?? []) as Rules[K][];
}

/** Rules of different kinds have different fields, so this tells those apart too. */
export const ruleKey = (rule: object) => JSON.stringify(rule, Object.keys(rule).sort());

/** A rule in a few words, for a label. */
export function subject(rule: Rules[Kind]) {
  if ("prefix" in rule) return `${VERBS[rule.verb]} on ${rule.prefix}`;
  if ("verb" in rule) return `${VERBS[rule.verb]} on ${dotted(rule)}`;
  return `the policy on ${dotted(rule)}${"column" in rule ? `.${rule.column}` : ""}`;
}
