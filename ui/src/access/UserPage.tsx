// One user: what they hold, and all that follows from it.

import { Button, SimpleGrid } from "@mantine/core";
import { FlaskConical } from "lucide-react";
import { Link, useNavigate, useParams } from "react-router";

import { api, at, type Schemas } from "../api/client";
import { editor, type Tagged, useEntry } from "../api/entries";
import { Actions } from "../parts/cells";
import { confirmLoss, openDialog } from "../parts/dialogs";
import { Page } from "../parts/Page";
import { Loaded } from "../parts/states";
import { pathTo } from "../shell/place";
import { Effective } from "./Effective";
import { Held, poolNames } from "./Held";
import { holdings } from "./holdings";
import { Tokens } from "./Tokens";
import { UserForm } from "./UserForm";

export default function UserPage() {
  const { tenant = "", user: name = "" } = useParams();
  const [navigate, names, held] = [useNavigate(), at({ tenant, user: name }), holdings(tenant, "user", name)];
  const saved = useEntry("user", name);
  const permissions = api.useQuery("get", "/api/tenants/{tenant}/users/{user}/permissions", names);
  const user = saved.data;
  const askToDelete = (user: Tagged<Schemas["User"]>) => {
    const { remove } = editor("user", tenant, user);
    confirmLoss(`Delete the user ${name}?`, {
      verb: "Delete",
      losses: [
        "Their password and API tokens stop working, and their sessions end.",
        "Their roles, groups and pool grants are forgotten. The audit log keeps their entries.",
      ],
      act: async () => {
        await remove();
        await navigate(pathTo(tenant, "users"));
      },
    });
  };
  const facts = user && [
    user.kind === "admin" ? "Admin" : "User",
    !user.enabled && "Disabled",
    user.email,
    user.description,
  ];
  return (
    <Page
      title={name}
      under="Users"
      about={facts?.filter(Boolean).join(" · ")}
      actions={
        user && (
          <>
            <Button
              variant="default"
              leftSection={<FlaskConical />}
              component={Link}
              to={`${pathTo(tenant, "try")}?${new URLSearchParams({ user: name })}`}
            >
              Try as this user
            </Button>
            <Actions
              of={name}
              items={{
                Edit: () => openDialog(`Edit ${name}`, <UserForm user={user} />),
                Delete: () => askToDelete(user),
              }}
            />
          </>
        )
      }
    >
      <Loaded query={saved}>
        {(user) => (
          <>
            <SimpleGrid cols={{ base: 1, md: 3 }}>
              <Held what="group" names={user.groups} holding={held.group} />
              <Held what="role" names={user.roles} holding={held.role} />
              <Held what="pool" names={poolNames(user.poolGrants)} holding={held.pool} />
            </SimpleGrid>
            <Loaded query={permissions}>{(all) => <Effective permissions={all} />}</Loaded>
            <Tokens user={name} />
          </>
        )}
      </Loaded>
    </Page>
  );
}
