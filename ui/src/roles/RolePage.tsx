// One role. Changes gather in a draft, which can be tried as a user and is then saved all at once.

import { Badge, Button, Drawer, Tabs } from "@mantine/core";
import { useDisclosure } from "@mantine/hooks";
import { FlaskConical } from "lucide-react";
import { useNavigate, useParams } from "react-router";

import { DescribedForm } from "../access/DescribedForm";
import { Trial } from "../access/Trial";
import type { Schemas } from "../api/client";
import { editor, type Tagged, useEntry, withoutTag } from "../api/entries";
import { Actions } from "../parts/cells";
import { confirmLoss, openDialog } from "../parts/dialogs";
import { count } from "../parts/format";
import { Page } from "../parts/Page";
import { Loaded } from "../parts/states";
import { pathTo, useTenant, useUrlState } from "../shell/place";
import { useDraft } from "./draft";
import { FileGrants, Grants } from "./Grants";
import { Holders } from "./Holders";
import { ColumnPolicies, RowPolicies } from "./Policies";
import { KINDS, rulesOf, TITLES } from "./rules";
import { SaveBar } from "./SaveBar";

const EDITORS = {
  permissions: Grants,
  rowPolicies: RowPolicies,
  columnPolicies: ColumnPolicies,
  fileGrants: FileGrants,
};

export default function RolePage() {
  const { role = "" } = useParams();
  const saved = useEntry("role", role);
  if (saved.data) return <RoleEditor saved={saved.data} />;
  return (
    <Page title={role} under="Roles">
      <Loaded query={saved}>{() => null}</Loaded>
    </Page>
  );
}

function RoleEditor({ saved }: { saved: Tagged<Schemas["Role"]> }) {
  const [tenant, navigate] = [useTenant(), useNavigate()];
  const [{ tab = "permissions" }, setUrl] = useUrlState();
  const [isTrying, trial] = useDisclosure();
  const draft = useDraft(withoutTag(saved));
  const policies = rulesOf(saved, "rowPolicies").length + rulesOf(saved, "columnPolicies").length;
  const askToDelete = () => {
    const { remove } = editor("role", tenant, saved);
    confirmLoss(`Delete the role ${saved.name}?`, {
      verb: "Delete",
      losses: [
        `Everyone who holds it loses its ${count(rulesOf(saved, "permissions").length + rulesOf(saved, "fileGrants").length, "grant")} at once.`,
        policies > 0 &&
          `Its ${count(policies, "policy", "policies")} no longer apply, so a holder who reads those tables through another role may see more.`,
      ],
      act: async () => {
        await remove();
        await navigate(pathTo(tenant, "roles"), { state: "discard" });
      },
    });
  };
  return (
    <Page
      title={saved.name}
      under="Roles"
      about={saved.description}
      actions={
        <>
          <Button variant="default" leftSection={<FlaskConical />} onClick={trial.open}>
            Try as user
          </Button>
          <Actions
            of={saved.name}
            items={{
              "Edit description": () => openDialog(`Edit ${saved.name}`, <DescribedForm kind="role" saved={saved} />),
              Delete: askToDelete,
            }}
          />
        </>
      }
    >
      <Tabs value={tab} onChange={(tab) => setUrl({ tab, search: null })} keepMounted={false}>
        <Tabs.List mb="md">
          {KINDS.map((kind) => (
            <Tabs.Tab key={kind} value={kind}>
              {TITLES[kind]}{" "}
              <Badge component="span" color="gray" size="sm" ml={4}>
                {rulesOf(draft.role, kind).length}
              </Badge>
            </Tabs.Tab>
          ))}
          <Tabs.Tab value="holders">Held by</Tabs.Tab>
        </Tabs.List>
        {Object.entries(EDITORS).map(([kind, Editor]) => (
          <Tabs.Panel key={kind} value={kind}>
            <Editor draft={draft} />
          </Tabs.Panel>
        ))}
        <Tabs.Panel value="holders">
          <Holders role={saved.name} />
        </Tabs.Panel>
      </Tabs>
      <SaveBar draft={draft} onTry={trial.open} />
      <Drawer opened={isTrying} onClose={trial.close} position="right" size={820} title={`Try ${saved.name} as a user`}>
        <Trial draft={draft.role} />
      </Drawer>
    </Page>
  );
}
