// The editors of row policies and of column policies.

import { Autocomplete, Button, Group, Input, SegmentedControl } from "@mantine/core";
import type { ReactCodeMirrorRef } from "@uiw/react-codemirror";
import { useMemo, useRef, useState } from "react";

import { sqlName } from "../catalog/names";
import { Form, NewButton, openDialog } from "../parts/dialogs";
import { Section } from "../parts/Page";
import { insert, SqlEditor } from "../parts/SqlEditor";
import { Empty } from "../parts/states";
import type { Draft } from "./draft";
import { PatternFields, usePattern } from "./PatternFields";
import { CheckResult, usePolicyCheck } from "./PolicyCheck";
import type { Rules } from "./rules";
import { RuleTable } from "./RuleTable";

const PATTERN_HELP = "Each part is a whole name or *.";
const PLACEHOLDERS = ["${user}", "${groups}", "${roles}", "${tenant}"];

export function RowPolicies({ draft }: { draft: Draft }) {
  return (
    <Section
      title="Row policies"
      about="A holder sees only the rows that pass. Of several policies on one table, passing any is enough."
      actions={<NewButton small label="New row policy" form={<RowPolicyForm draft={draft} />} />}
    >
      <RuleTable
        draft={draft}
        kind="rowPolicies"
        onEdit={(old) => openDialog("Edit row policy", <RowPolicyForm draft={draft} old={old} />)}
        empty={<Empty title="No row policies">This role hides no rows.</Empty>}
      />
    </Section>
  );
}

export function ColumnPolicies({ draft }: { draft: Draft }) {
  return (
    <Section
      title="Column policies"
      about="A mask replaces a column's values wherever it is used. A denied column cannot be used at all."
      actions={<NewButton small label="New column policy" form={<ColumnPolicyForm draft={draft} />} />}
    >
      <RuleTable
        draft={draft}
        kind="columnPolicies"
        onEdit={(old) => openDialog("Edit column policy", <ColumnPolicyForm draft={draft} old={old} />)}
        empty={<Empty title="No column policies">This role masks and denies no column.</Empty>}
      />
    </Section>
  );
}

function useColumns({ matches }: ReturnType<typeof usePattern>) {
  return useMemo(() => [...new Set(matches.flatMap(({ columns }) => columns.map(({ name }) => name)))], [matches]);
}

function RowPolicyForm({ draft, old }: { draft: Draft; old?: Rules["rowPolicies"] }) {
  const pattern = usePattern(old);
  const columns = useColumns(pattern);
  const [predicateSql, setSql] = useState(old?.predicateSql ?? "");
  const editor = useRef<ReactCodeMirrorRef>(null);
  const policy = { ...pattern.tables, predicateSql };
  const check = usePolicyCheck(!!(policy.table && predicateSql.trim()), {
    name: draft.role.name,
    rowPolicies: [policy],
  });
  const keep = () => {
    if (old) draft.remove("rowPolicies", old);
    draft.add("rowPolicies", policy);
  };
  return (
    <Form verb="Add to draft" save={keep} disabled={!check.passes}>
      <PatternFields pattern={pattern} about={PATTERN_HELP} />
      <Input.Wrapper label="Shows rows where" labelElement="div">
        <SqlEditor
          ref={editor}
          label="Shows rows where"
          placeholder="owner = ${user}"
          names={columns}
          value={predicateSql}
          onChange={setSql}
        />
        <Group gap={6} mt="xs">
          {PLACEHOLDERS.map((text) => (
            <Button
              key={text}
              variant="default"
              size="compact-xs"
              ff="monospace"
              onClick={() => insert(editor.current, text)}
            >
              {text}
            </Button>
          ))}
        </Group>
      </Input.Wrapper>
      <CheckResult check={check} />
    </Form>
  );
}

function commonMasks(column: string) {
  const name = sqlName(column);
  return { Stars: "'***'", Null: "NULL", "Last four": `'***' || right(${name}, 4)`, Hash: `sha256(${name})` };
}

function ColumnPolicyForm({ draft, old }: { draft: Draft; old?: Rules["columnPolicies"] }) {
  const pattern = usePattern(old);
  const columns = useColumns(pattern);
  const [column, setColumn] = useState(old?.column ?? "");
  const [action, setAction] = useState(old?.action ?? "mask");
  const [transformSql, setSql] = useState(old?.transformSql ?? "");
  const policy = { ...pattern.tables, column, action, ...(action === "mask" && { transformSql }) };
  const isFilled = !!(policy.table && column && (action === "deny" || transformSql.trim()));
  const check = usePolicyCheck(isFilled, { name: draft.role.name, columnPolicies: [policy] });
  const keep = () => {
    if (old) draft.remove("columnPolicies", old);
    draft.add("columnPolicies", policy);
  };
  return (
    <Form verb="Add to draft" save={keep} disabled={!check.passes}>
      <PatternFields pattern={pattern} about={PATTERN_HELP} />
      <Group align="flex-end">
        <Autocomplete
          label="Column"
          required
          withAsterisk={false}
          flex={1}
          limit={50}
          data={columns}
          value={column}
          onChange={setColumn}
        />
        <SegmentedControl
          aria-label="Action"
          value={action}
          onChange={setAction}
          data={[
            { value: "mask", label: "Mask" },
            { value: "deny", label: "Deny" },
          ]}
        />
      </Group>
      {action === "mask" && (
        <Input.Wrapper label="Reads as" labelElement="div">
          <SqlEditor label="Reads as" placeholder="'***'" names={columns} value={transformSql} onChange={setSql} />
          <Group gap={6} mt="xs">
            {Object.entries(commonMasks(column)).map(([label, sql]) => (
              <Button key={label} variant="default" size="compact-xs" disabled={!column} onClick={() => setSql(sql)}>
                {label}
              </Button>
            ))}
          </Group>
        </Input.Wrapper>
      )}
      <CheckResult check={check} />
    </Form>
  );
}
