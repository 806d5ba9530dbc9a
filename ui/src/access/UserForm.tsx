// A user's own settings. With no tenant, the user is a superuser.

import { PasswordInput, SimpleGrid, Switch, TextInput } from "@mantine/core";
import { useForm } from "@mantine/form";
import { useNavigate } from "react-router";

import { at, http, type Schemas } from "../api/client";
import { type Tagged, useUpdate } from "../api/entries";
import { Form } from "../parts/dialogs";
import { pathTo, useTenant } from "../shell/place";

export function UserForm({ user }: { user?: Tagged<Schemas["User"]> }) {
  const [tenant, navigate] = [useTenant(), useNavigate()];
  const form = useForm({
    initialValues: {
      username: user?.username ?? "",
      password: "",
      email: user?.email ?? "",
      description: user?.description ?? "",
      isAdmin: user?.kind === "admin",
      enabled: user?.enabled ?? true,
    },
  });
  const { isAdmin, password, ...rest } = form.values;
  const body = { ...rest, password: password || undefined, kind: isAdmin ? "admin" : "user" } as const;
  const update = useUpdate(tenant ? "user" : "superuser", user, body);
  const create = async () => {
    if (!tenant) return http.POST("/api/superusers", { body });
    await http.POST("/api/tenants/{tenant}/users", { ...at({ tenant }), body });
    return navigate(pathTo(tenant, "users", body.username));
  };
  const onPassword = user
    ? "A new one ends the sessions that the old one opened."
    : tenant && "Leave it empty for a user of an identity provider.";
  return (
    <Form verb={user ? "Save" : "Create user"} save={update ?? create}>
      <SimpleGrid cols={2}>
        <TextInput
          label="Username"
          required
          data-autofocus
          autoComplete="off"
          disabled={!!user}
          {...form.getInputProps("username")}
        />
        <TextInput label="Email" {...form.getInputProps("email")} />
      </SimpleGrid>
      <PasswordInput
        label="Password"
        description={onPassword}
        placeholder={user && "Unchanged"}
        autoComplete="new-password"
        required={!user && !tenant}
        {...form.getInputProps("password")}
      />
      <TextInput label="Description" {...form.getInputProps("description")} />
      {tenant && (
        <Switch
          label="Admin"
          description="Manages this tenant. That in itself gives no access to data."
          {...form.getInputProps("isAdmin", { type: "checkbox" })}
        />
      )}
      {user && (
        <Switch
          label="Enabled"
          description="Turning it off ends their sessions and running statements, and revokes their API tokens."
          {...form.getInputProps("enabled", { type: "checkbox" })}
        />
      )}
    </Form>
  );
}
