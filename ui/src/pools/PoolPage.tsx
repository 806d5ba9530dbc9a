// One pool: its nodes, and how to connect to it.

import { Button } from "@mantine/core";
import { useParams } from "react-router";

import { useEntry } from "../api/entries";
import { useNodes } from "../api/lists";
import { Page, Section } from "../parts/Page";
import { Empty, Loaded } from "../parts/states";
import { DataTable } from "../parts/tables";
import { usePoolActions } from "./actions";
import { NODE_COLUMNS, NODE_FIGURES, PoolStatus } from "./nodes";
import { Snippets } from "./Snippets";

export default function PoolPage() {
  const { tenant = "", pool: name = "" } = useParams();
  const saved = useEntry("pool", name);
  const [nodes, actions] = [useNodes(tenant), usePoolActions()];
  return (
    <Page
      title={name}
      under="Pools"
      about={saved.data && (saved.data.description ?? `Serves the database ${saved.data.tenantDb}.`)}
      actions={
        saved.data &&
        Object.entries(actions(saved.data)).map(([label, act]) => (
          <Button key={label} variant="default" onClick={act}>
            {label}
          </Button>
        ))
      }
    >
      <Loaded query={saved}>
        {(pool) => (
          <>
            <Section title="Nodes" actions={<PoolStatus pool={pool} nodes={nodes.data} />}>
              <Loaded query={nodes}>
                {(all) => (
                  <DataTable
                    rows={all.filter((node) => node.pool === pool.name)}
                    columns={NODE_COLUMNS}
                    figures={NODE_FIGURES}
                    empty={<Empty title="No nodes are running">Resume the pool, or scale it up.</Empty>}
                  />
                )}
              </Loaded>
            </Section>
            <Snippets tenant={tenant} pool={pool.name} />
          </>
        )}
      </Loaded>
    </Page>
  );
}
