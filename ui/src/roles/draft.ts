// Unsaved changes to a role. They are kept as what is added and what is removed, so that saving them does not undo
// what another admin has saved in the meantime.

import { useState } from "react";

import type { Schemas } from "../api/client";
import { type Kind, KINDS, ruleKey, type Rules, rulesOf } from "./rules";

type Role = Schemas["Role"];

interface Edit {
  kind: Kind;
  rule: Rules[Kind];
  change: "added" | "removed";
}

export type Draft = ReturnType<typeof useDraft>;

function apply(role: Role, edits: Edit[]): Role {
  const edited = new Set(edits.map(({ rule }) => ruleKey(rule)));
  const list = (kind: Kind) => [
    ...rulesOf(role, kind).filter((rule) => !edited.has(ruleKey(rule))),
    ...edits.filter((edit) => edit.kind === kind && edit.change === "added").map(({ rule }) => rule),
  ];
  return { ...role, ...Object.fromEntries(KINDS.map((kind) => [kind, list(kind)])) };
}

export function useDraft(saved: Role) {
  const [edits, setEdits] = useState<Edit[]>([]);
  const edit =
    (change: Edit["change"]) =>
    <K extends Kind>(kind: K, rule: Rules[K]) => {
      const isIt = (other: object) => ruleKey(other) === ruleKey(rule);
      const isAsSaved = rulesOf(saved, kind).some(isIt) === (change === "added");
      setEdits((before) => [
        ...before.filter((edit) => !isIt(edit.rule)),
        ...(isAsSaved ? [] : [{ kind, rule, change }]),
      ]);
    };
  const changes = new Map(edits.map(({ rule, change }) => [ruleKey(rule), change]));
  return {
    edits,
    role: apply(saved, edits),
    applyTo: (latest: Role) => apply(latest, edits),
    /** The removals of rules that `latest` lacks. The rule that was to take the place of one could widen another admin's. */
    alreadyRemoved: (latest: Role) =>
      edits.filter(
        ({ kind, rule, change }) =>
          change === "removed" &&
          edits.some((edit) => edit.kind === kind && edit.change === "added") &&
          !rulesOf(latest, kind).some((saved) => ruleKey(saved) === ruleKey(rule)),
      ),
    add: edit("added"),
    remove: edit("removed"),
    forget: (done: Edit[]) => setEdits((all) => all.filter((edit) => !done.includes(edit))),
    changeOf: (rule: object) => changes.get(ruleKey(rule)),
    /** What is added, then all that is saved, even if it is to be removed. */
    listed: <K extends Kind>(kind: K) => [
      ...edits.filter((edit) => edit.kind === kind && edit.change === "added").map(({ rule }) => rule as Rules[K]),
      ...rulesOf(saved, kind).filter((rule) => changes.get(ruleKey(rule)) !== "added"),
    ],
  };
}
