// One tenant's settings, and its deletion.

import { Button, Paper } from "@mantine/core";
import { useState } from "react";
import { useNavigate } from "react-router";

import { tell, warn } from "../api/change";
import type { Schemas } from "../api/client";
import { editor, type Tagged, useEntry } from "../api/entries";
import { useDatabases } from "../api/lists";
import { DataLoss } from "../databases/DataLoss";
import { openDialog } from "../parts/dialogs";
import { Page } from "../parts/Page";
import { Loaded } from "../parts/states";
import { useMe, useTenant } from "../shell/place";
import { TenantForm } from "./TenantForm";

export default function SettingsPage() {
  const [me, tenant, navigate] = [useMe(), useTenant(), useNavigate()];
  const saved = useEntry("tenant", tenant, { gcTime: 0 });
  // After each save the form starts again, from what is then stored.
  const [saves, setSaves] = useState(0);
  const onSaved = () => {
    tell("Settings saved");
    setSaves(saves + 1);
  };
  const databases = useDatabases(tenant).data?.map(({ name }) => name);
  const losses = [
    "All its users, groups, roles, tokens, pools and sources are deleted, and its sessions end.",
    !!databases?.length && `Its databases can no longer be queried: ${databases.join(", ")}.`,
  ];
  const ask = (entry: Tagged<Schemas["Tenant"]>) => {
    const opened = editor("tenant", tenant, entry);
    const remove = async (query: { confirm: string; deleteFiles: boolean }) => {
      warn((await opened.remove(query)).warnings);
      await navigate("/tenants");
    };
    openDialog(`Delete the tenant ${tenant}?`, <DataLoss name={tenant} losses={losses} remove={remove} />);
  };
  return (
    <Page
      title="Settings"
      about="How this tenant's users sign in, and how much it may create."
      actions={
        me.superuser &&
        saved.data && (
          <Button variant="default" onClick={() => ask(saved.data)}>
            Delete tenant
          </Button>
        )
      }
    >
      <Paper withBorder p="lg" maw={760}>
        <Loaded query={saved}>{(entry) => <TenantForm key={saves} tenant={entry} onSaved={onSaved} />}</Loaded>
      </Paper>
    </Page>
  );
}
