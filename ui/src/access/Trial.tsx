// "Try as user": the engine's own verdict on a statement, object by object. The statement does not run.

import { Alert, Button, Group, Stack, Text } from "@mantine/core";
import { useSessionStorage } from "@mantine/hooks";
import { useMutation } from "@tanstack/react-query";
import { Ban, CircleCheck } from "lucide-react";
import { useMemo } from "react";

import { at, body, http, type Schemas } from "../api/client";
import { DatabasePicker, useCatalogs } from "../catalog/database";
import { allTables, completions, dotted, sameName } from "../catalog/names";
import { Dim, Mono, Status } from "../parts/cells";
import { NamePicker } from "../parts/NamePicker";
import { Section } from "../parts/Page";
import { SqlEditor } from "../parts/SqlEditor";
import { Empty, Problem } from "../parts/states";
import { DataTable } from "../parts/tables";
import { useTenant, useUrlState } from "../shell/place";
import { RowPreview } from "./RowPreview";

type Finding = Schemas["TrialObject"];

const NARROWED: Record<string, string> = { filter: "filtered", mask: "masked" };

/** `draft` takes the place of the user's role of that name, or is added to theirs. */
export function Trial({ draft }: { draft?: Schemas["Role"] }) {
  const tenant = useTenant();
  const [{ user }, setUrl] = useUrlState();
  const [sql, setSql] = useSessionStorage({ key: `trial:${tenant}`, defaultValue: "", getInitialValueInEffect: false });
  const { database, data: catalogs } = useCatalogs();
  const names = useMemo(
    () => catalogs && completions(catalogs, database?.defaultSchema ?? undefined),
    [catalogs, database],
  );
  const trial = useMutation({
    mutationFn: async ({ database, ...asked }: Schemas["Trial"] & { database: string }) => {
      const reply = http.POST("/api/tenants/{tenant}/databases/{database}/trials", {
        ...at({ tenant, database }),
        body: asked,
      });
      return (await body(reply)).objects;
    },
  });
  const asked =
    user && database && sql.trim()
      ? { database: database.name, username: user, sql, roles: draft ? [draft] : [] }
      : undefined;
  const run = () => asked && trial.mutate(asked);
  // An answer is shown only beside the question that it answers.
  const isCurrent = JSON.stringify(trial.variables) === JSON.stringify(asked);
  const findings = isCurrent ? trial.data : undefined;
  const isRead = (name: string) =>
    findings?.some(
      ({ kind, object, action, allowed }) => kind === "table" && action === "read" && allowed && sameName(object, name),
    );
  const read = findings ? allTables(catalogs ?? []).filter((table) => isRead(dotted(table))) : [];
  return (
    <Stack>
      <Group grow maw={640}>
        <NamePicker
          of="users"
          label="User"
          placeholder="Pick a user"
          value={user}
          onPick={(user) => setUrl({ user })}
        />
        <DatabasePicker label="Database" />
      </Group>
      <SqlEditor
        label="Statement"
        placeholder="SELECT * FROM customer"
        names={names}
        value={sql}
        onChange={setSql}
        onRun={run}
      />
      <Group>
        <Button disabled={!asked} loading={trial.isPending} onClick={run}>
          Try
        </Button>
        <Text size="xs" c="dimmed" flex={1}>
          {draft && `The user is taken to hold ${draft.name}, with your unsaved changes. `}
          Nothing runs, and the trial goes into the audit log.
        </Text>
      </Group>
      {isCurrent && <Problem error={trial.error} />}
      {findings && <Verdict findings={findings} user={user} />}
      {asked &&
        read.map(({ catalog, schema, table, columns }) => (
          <RowPreview
            key={dotted({ catalog, schema, table })}
            {...asked}
            table={{ catalog, schema, table, columns: columns.map(({ name }) => name) }}
          />
        ))}
    </Stack>
  );
}

function Verdict({ findings, user }: { findings: Finding[]; user?: string }) {
  const isAllowed = findings.every(({ allowed }) => allowed);
  const isNarrowed = findings.some(({ action }) => action in NARROWED);
  return (
    <>
      <Alert p="sm" color={isAllowed ? "teal" : "red"} icon={isAllowed ? <CircleCheck /> : <Ban />}>
        {isAllowed ? `Allowed for ${user}${isNarrowed ? ", under policies" : ""}.` : `Refused for ${user}.`}
      </Alert>
      <Section title="Why">
        <DataTable
          rows={findings}
          empty={<Empty title="It touches nothing that needs a grant" />}
          columns={{
            Object: ({ kind, object }) => (
              <>
                <Mono>{object}</Mono> {kind !== "unknown" && <Dim>{kind}</Dim>}
              </>
            ),
            Verdict: ({ action, allowed }) => (
              <Status tone={!allowed ? "bad" : action in NARROWED ? "waiting" : "good"}>
                {NARROWED[action] ?? `${action} ${allowed ? "allowed" : "refused"}`}
              </Status>
            ),
            Reason: ({ reason }) => reason,
          }}
        />
      </Section>
    </>
  );
}
