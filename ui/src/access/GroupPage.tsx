// One group: what it holds, and its members.

import { SimpleGrid } from "@mantine/core";
import { useNavigate, useParams } from "react-router";

import { http, type Schemas } from "../api/client";
import { editor, type Tagged, useEntry } from "../api/entries";
import { Actions, NameLink, Remove } from "../parts/cells";
import { confirmLoss, openDialog } from "../parts/dialogs";
import { NamePicker } from "../parts/NamePicker";
import { Page, Section } from "../parts/Page";
import { Empty, Loaded } from "../parts/states";
import { PagedTable } from "../parts/tables";
import { pathTo } from "../shell/place";
import { DescribedForm } from "./DescribedForm";
import { Held, poolNames } from "./Held";
import { holdings, useGiving } from "./holdings";

export default function GroupPage() {
  const { tenant = "", group: name = "" } = useParams();
  const [navigate, path, held] = [useNavigate(), { tenant, group: name }, holdings(tenant, "group", name)];
  const saved = useEntry("group", name);
  const { give, askToTake } = useGiving();
  const membership = (user: string) => holdings(tenant, "user", user).group(name);
  const askToDelete = (group: Tagged<Schemas["Group"]>) => {
    const { remove } = editor("group", tenant, group);
    confirmLoss(`Delete the group ${name}?`, {
      verb: "Delete",
      losses: [
        "Its members lose the roles and pools that come through it, at once.",
        "Its list of members is forgotten. The users and roles are kept.",
      ],
      act: async () => {
        await remove();
        await navigate(pathTo(tenant, "groups"));
      },
    });
  };
  const edit = () => openDialog(`Edit ${name}`, <DescribedForm kind="group" saved={saved.data} />);
  return (
    <Page
      title={name}
      under="Groups"
      about={saved.data?.description}
      actions={
        saved.data && <Actions of={name} items={{ "Edit description": edit, Delete: () => askToDelete(saved.data) }} />
      }
    >
      <Loaded query={saved}>
        {(group) => (
          <>
            <SimpleGrid cols={{ base: 1, md: 2 }}>
              <Held what="role" names={group.roles} holding={held.role} />
              <Held what="pool" names={poolNames(group.poolGrants)} holding={held.pool} />
            </SimpleGrid>
            <Section title="Members" about="Those whom only an identity provider names are not listed.">
              <PagedTable
                of="members"
                given={name}
                empty={<Empty title="No members" />}
                read={(query) => http.GET("/api/tenants/{tenant}/groups/{group}/members", { params: { path, query } })}
                filters={
                  <NamePicker
                    of="users"
                    size="xs"
                    aria-label="Add a member"
                    placeholder="Add a member"
                    onPick={(user) => give(membership(user))}
                  />
                }
                columns={{
                  Username: ({ name: username }) => <NameLink to="users" name={username} />,
                  actions: ({ name: username }) => (
                    <Remove label={`Remove ${username}`} onClick={() => askToTake(membership(username))} />
                  ),
                }}
              />
            </Section>
          </>
        )}
      </Loaded>
    </Page>
  );
}
