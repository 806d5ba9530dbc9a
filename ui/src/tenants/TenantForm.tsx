// A tenant's settings: its name, how its users sign in, and its quota.

import {
  Fieldset,
  NumberInput,
  PasswordInput,
  Select,
  SimpleGrid,
  Stack,
  Switch,
  Textarea,
  TextInput,
} from "@mantine/core";
import { useForm } from "@mantine/form";
import { useNavigate } from "react-router";

import { body, http, type Schemas } from "../api/client";
import { type Tagged, useUpdate } from "../api/entries";
import { Form, withoutBlanks } from "../parts/dialogs";
import { pathTo, useMe } from "../shell/place";

type Tenant = Schemas["Tenant"];

export const PROVIDERS: Record<Schemas["AuthProvider"], string> = {
  db: "Passwords",
  oidc: "OpenID Connect",
  keycloak: "Keycloak",
  google: "Google",
  azure: "Microsoft Entra ID",
  aws: "Amazon Cognito",
  jwt: "Signed tokens (JWT)",
};

const NO_PROVIDER = {
  issuer: "",
  audience: "",
  clientId: "",
  secret: "",
  scopes: "",
  jwksUrl: "",
  publicKeyPem: "",
  hd: "",
};
const NO_CLAIMS = { usernameClaim: "", groupsClaim: "", rolesClaim: "", allowPasswords: false };

/** With no tenant, it creates one. */
export function TenantForm({ tenant, onSaved }: { tenant?: Tagged<Tenant>; onSaved?: () => void }) {
  const [me, navigate] = [useMe(), useNavigate()];
  const form = useForm({
    initialValues: {
      name: "",
      displayName: "",
      description: "",
      authProvider: "db",
      disabled: false,
      ...tenant,
      authConfig: { ...NO_PROVIDER, ...NO_CLAIMS, ...tenant?.authConfig },
      quota: { databases: 16, nodes: 16, ...tenant?.quota },
    },
  });
  const { authProvider, authConfig } = form.values;
  const dropsProvider = authProvider === "db" && tenant?.authProvider !== "db";
  const entry = withoutBlanks<Tenant>({ ...form.values, authConfig: dropsProvider ? null : authConfig });
  const update = useUpdate("tenant", tenant, entry);
  const create = async () => navigate(pathTo((await body(http.POST("/api/tenants", { body: entry }))).name));
  const setting = (name: keyof typeof authConfig) => form.getInputProps(`authConfig.${name}`);
  const isJwt = authProvider === "jwt";
  return (
    <Form verb={tenant ? "Save" : "Create tenant"} save={update ?? create} inPage={!!tenant} onSaved={onSaved}>
      <SimpleGrid cols={2}>
        <TextInput
          label="Name"
          description="Clients give it when they connect."
          required
          data-autofocus
          disabled={!!tenant}
          {...form.getInputProps("name")}
        />
        <TextInput label="Display name" description="For people to read." {...form.getInputProps("displayName")} />
      </SimpleGrid>
      <TextInput label="Description" {...form.getInputProps("description")} />
      <Select
        label="Users sign in with"
        data={Object.entries(PROVIDERS).map(([value, label]) => ({ value, label }))}
        description={tenant && "Changing the provider ends the sessions that it opened, which may include yours."}
        {...form.getInputProps("authProvider")}
      />
      {authProvider !== "db" && (
        <Fieldset legend="Identity provider">
          <Stack>
            <TextInput
              label="Issuer"
              placeholder="https://id.example.com"
              {...setting("issuer")}
              description={!isJwt && `Register ${location.origin}/api/oidc/callback there as the redirect URI.`}
            />
            <SimpleGrid cols={2}>
              {isJwt ? (
                <TextInput label="JWKS URL" {...setting("jwksUrl")} />
              ) : (
                <TextInput label="Client ID" required {...setting("clientId")} />
              )}
              <PasswordInput
                label={isJwt ? "Shared secret" : "Client secret"}
                autoComplete="new-password"
                placeholder={tenant && "Unchanged"}
                {...setting("secret")}
              />
              <TextInput label="Audience" required={isJwt} {...setting("audience")} />
              {!isJwt && <TextInput label="Scopes" placeholder="profile email" {...setting("scopes")} />}
              {authProvider === "google" && <TextInput label="Workspace domain" {...setting("hd")} />}
              <TextInput label="Username claim" {...setting("usernameClaim")} />
              <TextInput label="Groups claim" {...setting("groupsClaim")} />
              <TextInput label="Roles claim" {...setting("rolesClaim")} />
            </SimpleGrid>
            {isJwt && (
              <Textarea
                label="Public key (PEM)"
                description="Give one of a JWKS URL, a secret and a key."
                {...setting("publicKeyPem")}
              />
            )}
            <Switch
              label="Keep passwords working too"
              {...form.getInputProps("authConfig.allowPasswords", { type: "checkbox" })}
            />
          </Stack>
        </Fieldset>
      )}
      {tenant && (
        <Fieldset legend="Set by superusers" disabled={!me.superuser}>
          <SimpleGrid cols={2} mb="md">
            <NumberInput label="Most databases" {...form.getInputProps("quota.databases")} />
            <NumberInput label="Most nodes" {...form.getInputProps("quota.nodes")} />
          </SimpleGrid>
          <Switch
            label="Disabled"
            description="Refuses every login, revokes all sessions and API tokens, and stops the tenant's nodes."
            {...form.getInputProps("disabled", { type: "checkbox" })}
          />
        </Fieldset>
      )}
    </Form>
  );
}
