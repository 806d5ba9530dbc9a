// A tenant's federated sources.

import type { Schemas } from "../api/client";
import { editor, type Tagged } from "../api/entries";
import { lists } from "../api/lists";
import { Actions, Mono, Named, Status } from "../parts/cells";
import { confirmLoss, NewButton, openDialog } from "../parts/dialogs";
import { count } from "../parts/format";
import { Page } from "../parts/Page";
import { Empty } from "../parts/states";
import { Listing } from "../parts/tables";
import { useTenant } from "../shell/place";
import { kindOf, KINDS, SourceForm } from "./SourceForm";

function location({ postgres, sqlite, parquet }: Schemas["Source"]) {
  if (postgres) return `${postgres.host}:${postgres.port}/${postgres.database}`;
  return sqlite?.path ?? count(Object.keys(parquet?.tables ?? {}).length, "table");
}

export default function SourcesPage() {
  const tenant = useTenant();
  const askToDelete = (source: Tagged<Schemas["Source"]>) => {
    const [{ alias, tenantDb }, { remove }] = [source, editor("source", tenant, source)];
    confirmLoss(`Delete the source ${alias}?`, {
      verb: "Delete",
      losses: [
        `Queries and views that name ${alias} stop working, and the nodes of ${tenantDb} restart.`,
        "Its stored password or key is forgotten. The data in the source is not touched.",
      ],
      act: () => remove(),
    });
  };
  return (
    <Page
      title="Sources"
      about="Other systems' tables, attached beside a database and under the same grants and policies."
      actions={<NewButton label="New source" form={<SourceForm />} />}
    >
      <Listing
        of="sources"
        read={lists(tenant).sources}
        empty={
          <Empty title="No sources yet">Attach a Postgres database, a SQLite file, or Parquet files in a bucket.</Empty>
        }
        columns={{
          Alias: (source) => <Named about={source.description}>{source.alias}</Named>,
          Kind: (source) => KINDS[kindOf(source)],
          Location: (source) => <Mono>{location(source)}</Mono>,
          "Attached to": (source) => source.tenantDb,
          Status: ({ disabled, writable }) => (
            <Status tone={disabled ? "idle" : "good"}>
              {disabled ? "disabled" : writable ? "writable" : "read-only"}
            </Status>
          ),
          actions: (source) => (
            <Actions
              of={source.alias}
              items={{
                Edit: () => openDialog(`Edit ${source.alias}`, <SourceForm source={source} />),
                Delete: () => askToDelete(source),
              }}
            />
          ),
        }}
      />
    </Page>
  );
}
