// The users who belong to no tenant, and manage all.

import { http, type Schemas } from "../api/client";
import { editor, type Tagged, withTags } from "../api/entries";
import { Actions, Named, Status } from "../parts/cells";
import { confirmLoss, NewButton, openDialog } from "../parts/dialogs";
import { Page } from "../parts/Page";
import { Listing } from "../parts/tables";
import { UserForm } from "./UserForm";

function askToDelete(user: Tagged<Schemas["User"]>) {
  const { remove } = editor("superuser", "", user);
  confirmLoss(`Delete the superuser ${user.username}?`, {
    verb: "Delete",
    losses: ["Their password and API tokens stop working, and their sessions end."],
    act: () => remove(),
  });
}

export default function SuperusersPage() {
  return (
    <Page
      title="Superusers"
      about="They manage every tenant, and no grant or policy limits what they read."
      actions={<NewButton label="New superuser" form={<UserForm />} />}
    >
      <Listing
        of="superusers"
        read={(query) => withTags(http.GET("/api/superusers", { params: { query } }))}
        empty={null}
        columns={{
          Username: (user) => <Named about={user.description}>{user.username}</Named>,
          Email: (user) => user.email,
          Status: ({ enabled }) => <Status tone={enabled ? "good" : "idle"}>{enabled ? "enabled" : "disabled"}</Status>,
          actions: (user) => (
            <Actions
              of={user.username}
              items={{
                Edit: () => openDialog(`Edit ${user.username}`, <UserForm user={user} />),
                Delete: () => askToDelete(user),
              }}
            />
          ),
        }}
      />
    </Page>
  );
}
