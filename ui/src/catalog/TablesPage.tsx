// For each table, who can read it and by which path.

import { Grid, Paper, Stack } from "@mantine/core";

import { http } from "../api/client";
import { AccessPath } from "../access/AccessPath";
import { Dim, Mono, NameLink } from "../parts/cells";
import { Page, Section } from "../parts/Page";
import { Empty, Loaded } from "../parts/states";
import { DataTable, PagedTable } from "../parts/tables";
import { VERBS } from "../roles/rules";
import { useTenant, useUrlState } from "../shell/place";
import { CatalogTree, Reload } from "./CatalogTree";
import { DatabasePicker, useCatalogs } from "./database";
import { allTables, dotted, sameTables, type Tables } from "./names";

export default function TablesPage() {
  const catalogs = useCatalogs();
  const [{ catalog, schema, table }, setUrl] = useUrlState();
  const picked = catalog && schema && table ? { catalog, schema, table } : undefined;
  const columns = picked && allTables(catalogs.data ?? []).find((each) => sameTables(each, picked))?.columns;
  return (
    <Page title="Tables" about="Pick a table to see who can read it, and why." actions={<DatabasePicker w={220} />}>
      <Grid>
        <Grid.Col span={{ base: 12, md: 4 }}>
          <Section title="Catalog" actions={<Reload query={catalogs} />}>
            <Loaded query={catalogs}>
              {(all) => <CatalogTree catalogs={all} picked={picked} onPick={(table) => setUrl({ ...table })} />}
            </Loaded>
          </Section>
        </Grid.Col>
        <Grid.Col span={{ base: 12, md: 8 }}>
          <Stack>
            {picked && catalogs.database ? (
              <Readers key={dotted(picked)} database={catalogs.database.name} table={picked} />
            ) : (
              <Paper withBorder>
                <Empty title="No table is picked">Its readers and columns appear here.</Empty>
              </Paper>
            )}
            {columns && (
              <Section title="Columns">
                <DataTable
                  rows={columns}
                  empty={null}
                  columns={{ Name: ({ name }) => <Mono>{name}</Mono>, Type: ({ type }) => <Dim>{type}</Dim> }}
                />
              </Section>
            )}
          </Stack>
        </Grid.Col>
      </Grid>
    </Page>
  );
}

function Readers({ database, table }: { database: string; table: Tables }) {
  const path = { tenant: useTenant(), database };
  return (
    <Section
      title={`Who can read ${dotted(table)}`}
      about="Those who can sign in to a pool of this database, and whose read would be allowed."
    >
      <PagedTable
        of="readers"
        given={[database, table]}
        read={(query) =>
          http.GET("/api/tenants/{tenant}/databases/{database}/readers", {
            params: { path, query: { ...query, ...table } },
          })
        }
        empty={<Empty title="Nobody">No user or group can read this table.</Empty>}
        columns={{
          Reader: ({ username, group, superuser }) => {
            if (!username) return <Dim>{group ? "Any member" : "Anyone given it by the identity provider"}</Dim>;
            return superuser ? username : <NameLink to="users" name={username} />;
          },
          Through: ({ group, role }) => (role ? <AccessPath group={group} role={role} /> : <Dim>Superuser</Dim>),
          Grant: ({ grant }) =>
            grant && (
              <>
                {VERBS[grant.verb]} <Dim>on</Dim> <Mono>{dotted(grant)}</Mono>
              </>
            ),
          Sees: ({ filtered, maskedColumns, deniedColumns }) =>
            [
              filtered ? "Some rows" : "All rows",
              ...maskedColumns.map((column) => `${column} masked`),
              ...deniedColumns.map((column) => `${column} denied`),
            ].join(", "),
        }}
      />
    </Section>
  );
}
