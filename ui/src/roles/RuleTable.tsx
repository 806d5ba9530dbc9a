// A draft's rules of one kind, each marked if it is not yet saved.

import { ActionIcon, Group } from "@mantine/core";
import { Pencil, Undo2 } from "lucide-react";
import type { ReactNode } from "react";

import { Remove, Status } from "../parts/cells";
import { type Columns, DataTable } from "../parts/tables";
import type { Draft } from "./draft";
import { COLUMNS, type Kind, type Rules, subject } from "./rules";
import { useUnmatchedMark } from "./unmatched";

interface Props<K extends Kind> {
  draft: Draft;
  kind: K;
  empty: ReactNode;
  onEdit?: (rule: Rules[K]) => void;
}

export function RuleTable<K extends Kind>({ draft, kind, empty, onEdit }: Props<K>) {
  const mark = useUnmatchedMark({ [kind]: draft.listed(kind) });
  const actions = (rule: Rules[K]) => {
    const change = draft.changeOf(rule);
    return (
      <Group justify="flex-end" gap={4} wrap="nowrap">
        {mark(rule)}
        {change && <Status tone={change === "added" ? "good" : "bad"}>{change}</Status>}
        {change === "removed" ? (
          <ActionIcon aria-label={`Keep ${subject(rule)}`} onClick={() => draft.add(kind, rule)}>
            <Undo2 />
          </ActionIcon>
        ) : (
          <>
            {onEdit && (
              <ActionIcon aria-label={`Edit ${subject(rule)}`} onClick={() => onEdit(rule)}>
                <Pencil />
              </ActionIcon>
            )}
            <Remove label={`Remove ${subject(rule)}`} onClick={() => draft.remove(kind, rule)} />
          </>
        )}
      </Group>
    );
  };
  const columns: Columns<Rules[K]> = COLUMNS[kind];
  return <DataTable rows={draft.listed(kind)} empty={empty} columns={{ ...columns, actions }} />;
}
