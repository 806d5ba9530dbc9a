// A tenant's roles.

import { lists } from "../api/lists";
import { DescribedForm } from "../access/DescribedForm";
import { Named, NameLink, Status } from "../parts/cells";
import { NewButton } from "../parts/dialogs";
import { Page } from "../parts/Page";
import { Empty } from "../parts/states";
import { Listing } from "../parts/tables";
import { useTenant } from "../shell/place";
import { KINDS, rulesOf, TITLES } from "./rules";

export default function RolesPage() {
  return (
    <Page
      title="Roles"
      about="A role's grants give access, and its policies narrow it. Users hold roles themselves or through groups."
      actions={<NewButton label="New role" form={<DescribedForm kind="role" />} />}
    >
      <Listing
        of="roles"
        read={lists(useTenant()).roles}
        figures={Object.values(TITLES)}
        empty={<Empty title="No roles yet">Without a role, a user can read no table.</Empty>}
        columns={{
          Name: (role) => (
            <Named about={role.description}>
              <NameLink to="roles" name={role.name} />{" "}
              {!!role.warnings?.length && <Status tone="bad">a policy protects nothing</Status>}
            </Named>
          ),
          ...Object.fromEntries(
            KINDS.map((kind) => [TITLES[kind], (role: Parameters<typeof rulesOf>[0]) => rulesOf(role, kind).length]),
          ),
        }}
      />
    </Page>
  );
}
