// A few rows of a table under a user's filters and masks. The manager only writes the query. It runs through a sidecar
// as the admin, so it shows nothing that the admin could not read anyway.

import { Box, Button } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";

import { at, body, http, type Schemas } from "../api/client";
import { lists } from "../api/lists";
import { readAll } from "../api/paged";
import { dotted } from "../catalog/names";
import { Section } from "../parts/Page";
import { Empty, Problem } from "../parts/states";
import { useMe, useTenant } from "../shell/place";
import { ResultGrid } from "../workbench/ResultGrid";
import { runOnce } from "../workbench/session";

/** A pool that serves the database, and one that the admin holds if there is such. */
async function poolOn(tenant: string, database: string) {
  const [pools, own] = await Promise.all([readAll(lists(tenant).pools), body(http.GET("/api/me/permissions"))]);
  const serving = pools.filter((pool) => pool.tenantDb === database && !pool.disabled);
  const pool = serving.find(({ name }) => own.pools.some((held) => held.pool === name)) ?? serving[0];
  if (!pool) throw new Error(`no pool serves ${database}`);
  return pool.name;
}

export function RowPreview({
  database,
  table,
  ...trial
}: Schemas["Trial"] & { database: string; table: Schemas["Preview"] }) {
  const [me, tenant] = [useMe(), useTenant()];
  const preview = useMutation({
    mutationFn: async () => {
      const asked = { ...at({ tenant, database }), body: { ...trial, preview: table } };
      const { previewSql } = await body(http.POST("/api/tenants/{tenant}/databases/{database}/trials", asked));
      if (!previewSql) throw new Error(`${trial.username} can read nothing of this table`);
      return runOnce(tenant, await poolOn(tenant, database), previewSql, 100);
    },
  });
  const { data, error } = preview;
  return (
    <Section
      title={`${dotted(table)} as ${trial.username} sees it`}
      about={me.superuser ? "Its first rows." : "Its first rows. You need to be able to read all of it yourself."}
      actions={
        <Button size="xs" variant="default" loading={preview.isPending} onClick={() => preview.mutate()}>
          Show rows
        </Button>
      }
    >
      {error && (
        <Box p="md">
          <Problem error={{ message: `No rows are shown to you: ${error.message}` }} />
        </Box>
      )}
      {data?.table &&
        (data.rows > 0 ? <ResultGrid table={data.table} rows={data.rows} /> : <Empty title="No row passes" />)}
    </Section>
  );
}
