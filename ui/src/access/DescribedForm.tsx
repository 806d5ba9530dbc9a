// Creates a role or a group, or changes its description. All else is done on its own page.

import { TextInput } from "@mantine/core";
import { useForm } from "@mantine/form";
import { useNavigate } from "react-router";

import { at, http } from "../api/client";
import { type Tagged, useUpdate } from "../api/entries";
import { Form } from "../parts/dialogs";
import { pathTo, useTenant } from "../shell/place";

const ROUTES = { role: "/api/tenants/{tenant}/roles", group: "/api/tenants/{tenant}/groups" } as const;

export function DescribedForm({
  kind,
  saved,
}: {
  kind: keyof typeof ROUTES;
  saved?: Tagged<{ name: string; description?: string | null }>;
}) {
  const [tenant, navigate] = [useTenant(), useNavigate()];
  const form = useForm({ initialValues: { name: saved?.name ?? "", description: saved?.description ?? "" } });
  const update = useUpdate(kind, saved, form.values);
  const create = async () => {
    await http.POST(ROUTES[kind], { ...at({ tenant }), body: form.values });
    return navigate(pathTo(tenant, `${kind}s`, form.values.name));
  };
  return (
    <Form verb={saved ? "Save" : `Create ${kind}`} save={update ?? create}>
      {!saved && <TextInput label="Name" required data-autofocus {...form.getInputProps("name")} />}
      <TextInput label="Description" {...form.getInputProps("description")} />
    </Form>
  );
}
