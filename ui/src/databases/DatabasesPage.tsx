// A tenant's databases.

import { Text } from "@mantine/core";
import { useNavigate } from "react-router";

import { tell, useChange, warn } from "../api/change";
import { api, at, http, type Schemas } from "../api/client";
import { editor, type Tagged } from "../api/entries";
import { lists, usePools } from "../api/lists";
import { Actions, Dim, Mono, Named, Names, Status } from "../parts/cells";
import { NewButton, openDialog } from "../parts/dialogs";
import { Page } from "../parts/Page";
import { Empty } from "../parts/states";
import { Listing } from "../parts/tables";
import { pathTo, useTenant } from "../shell/place";
import { DatabaseForm } from "./DatabaseForm";
import { DataLoss } from "./DataLoss";
import { Repair } from "./Repair";

export default function DatabasesPage() {
  const [tenant, navigate] = [useTenant(), useNavigate()];
  const pools = usePools(tenant).data ?? [];
  const poolsOn = (database: string) => pools.filter((pool) => pool.tenantDb === database).map(({ name }) => name);
  const upkeep = useChange(async (database: string) => {
    await http.POST("/api/tenants/{tenant}/databases/{database}/upkeep", at({ tenant, database }));
    tell(`Upkeep of ${database} is done`);
  });
  const askToDelete = (entry: Tagged<Schemas["Database"]>) => {
    const [database, opened] = [entry.name, editor("database", tenant, entry)];
    const remove = async (query: { confirm: string; deleteFiles: boolean }) => {
      warn((await opened.remove(query)).warnings);
    };
    const losses = [
      "It can no longer be queried, and the sources attached to it are removed.",
      poolsOn(database).length > 0 && `Its pools are deleted, and their sessions end: ${poolsOn(database).join(", ")}.`,
    ];
    openDialog(`Delete the database ${database}?`, <DataLoss name={database} losses={losses} remove={remove} />);
  };
  return (
    <Page
      title="Databases"
      about="Each is a DuckLake: a catalog in Postgres, and Parquet files on disk or in a bucket."
      actions={<NewButton label="New database" form={<DatabaseForm />} />}
    >
      <Listing
        of="databases"
        read={lists(tenant).databases}
        empty={
          <Empty title="No databases yet">Create one to hold this tenant's tables, then a pool to serve it.</Empty>
        }
        columns={{
          Name: (database) => <Named about={database.description}>{database.name}</Named>,
          Status: (database) => <Readiness database={database.name} />,
          "Data path": ({ dataPath }) => (dataPath ? <Mono>{dataPath}</Mono> : <Dim>The server's data folder</Dim>),
          Pools: (database) => <Names names={poolsOn(database.name)} />,
          actions: (database) => (
            <Actions
              of={database.name}
              items={{
                Edit: () => openDialog(`Edit ${database.name}`, <DatabaseForm database={database} />),
                "Browse tables": () => void navigate(`${pathTo(tenant, "tables")}?database=${database.name}`),
                "Run upkeep now": () => upkeep.mutate(database.name),
                Delete: () => askToDelete(database),
              }}
            />
          ),
        }}
      />
    </Page>
  );
}

function Readiness({ database }: { database: string }) {
  const names = at({ tenant: useTenant(), database });
  const { data, error } = api.useQuery("get", "/api/tenants/{tenant}/databases/{database}/status", names, {
    refetchInterval: ({ state }) => (state.data?.ready ? false : state.data?.failure ? 15_000 : 2000),
  });
  const problem = data?.problem ?? error?.message;
  const state = data?.ready ? "ready" : data?.failure ? "failed" : "not ready";
  return (
    <>
      {data && <Status tone={data.ready ? "good" : problem ? "bad" : "waiting"}>{state}</Status>}
      {problem && (
        <Text size="xs" c="var(--mantine-color-error)">
          {problem}
        </Text>
      )}
      {data?.failure?.kind === "catalog" && <Repair database={database} />}
    </>
  );
}
