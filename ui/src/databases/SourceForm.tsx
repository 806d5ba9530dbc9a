// A federated source's settings, for each kind of source.

import {
  Button,
  Group,
  NumberInput,
  PasswordInput,
  SegmentedControl,
  Select,
  SimpleGrid,
  Switch,
  TextInput,
} from "@mantine/core";
import { useForm } from "@mantine/form";
import { useState } from "react";

import { at, http, type Schemas } from "../api/client";
import { type Tagged, useUpdate } from "../api/entries";
import { useDatabases } from "../api/lists";
import { Remove } from "../parts/cells";
import { Form, withoutBlanks } from "../parts/dialogs";
import { useTenant } from "../shell/place";
import { NO_STORE, ObjectStoreFields } from "./ObjectStoreFields";

type Source = Schemas["Source"];

export const KINDS = { postgres: "Postgres", sqlite: "SQLite", parquet: "Parquet on S3" };
const SSL_MODES = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];

export function kindOf(source?: Source): keyof typeof KINDS {
  return source?.sqlite ? "sqlite" : source?.parquet ? "parquet" : "postgres";
}

export function SourceForm({ source }: { source?: Tagged<Source> }) {
  const tenant = useTenant();
  const databases = useDatabases(tenant).data?.map(({ name }) => name) ?? [];
  const [kind, setKind] = useState<string>(kindOf(source));
  const form = useForm({
    initialValues: {
      alias: "",
      tenantDb: "",
      description: "",
      writable: false,
      disabled: false,
      ...source,
      postgres: { host: "", port: 5432, database: "", user: "", password: "", sslMode: "", ...source?.postgres },
      sqlite: { path: "", ...source?.sqlite },
      parquet: {
        objectStore: { ...NO_STORE, ...source?.parquet?.objectStore },
        tables: Object.entries(source?.parquet?.tables ?? { "": "" }).map(([name, path]) => ({ name, path })),
      },
    },
  });
  const { postgres, sqlite, parquet, ...shared } = form.values;
  const tenantDb = shared.tenantDb || databases[0];
  const tables = Object.fromEntries(parquet.tables.map(({ name, path }) => [name, path]));
  const location = {
    postgres: { postgres },
    sqlite: { sqlite },
    parquet: { parquet: { ...parquet, tables }, writable: false },
  }[kind];
  const body = withoutBlanks<Source>({ ...shared, tenantDb, ...location });
  const update = useUpdate("source", source, body);
  const create = () => http.POST("/api/tenants/{tenant}/sources", { ...at({ tenant }), body });
  return (
    <Form verb={source ? "Save" : "Create source"} save={update ?? create}>
      <SegmentedControl
        aria-label="Kind"
        data={Object.entries(KINDS).map(([value, label]) => ({ value, label }))}
        value={kind}
        onChange={setKind}
      />
      <SimpleGrid cols={2}>
        <TextInput
          label="Alias"
          description="Its catalog name in SQL."
          required
          data-autofocus
          disabled={!!source}
          {...form.getInputProps("alias")}
        />
        <Select
          label="Attached to"
          description="That database's nodes restart."
          required
          data={databases}
          {...form.getInputProps("tenantDb")}
          value={tenantDb ?? null}
        />
      </SimpleGrid>
      <TextInput label="Description" {...form.getInputProps("description")} />
      {kind === "postgres" && (
        <SimpleGrid cols={2}>
          <TextInput label="Host" required {...form.getInputProps("postgres.host")} />
          <NumberInput label="Port" required {...form.getInputProps("postgres.port")} />
          <TextInput label="Database" required {...form.getInputProps("postgres.database")} />
          <Select label="SSL mode" placeholder="prefer" data={SSL_MODES} {...form.getInputProps("postgres.sslMode")} />
          <TextInput label="User" required autoComplete="off" {...form.getInputProps("postgres.user")} />
          <PasswordInput
            label="Password"
            autoComplete="new-password"
            placeholder={source && "Unchanged"}
            {...form.getInputProps("postgres.password")}
          />
        </SimpleGrid>
      )}
      {kind === "sqlite" && (
        <TextInput
          label="File"
          description="An absolute path on the server. Only a superuser can set it."
          required
          {...form.getInputProps("sqlite.path")}
        />
      )}
      {kind === "parquet" && (
        <>
          <ObjectStoreFields isSaved={!!source} field={(name) => form.getInputProps(`parquet.objectStore.${name}`)} />
          {parquet.tables.map((_, index) => (
            <Group key={index} align="flex-end" gap="xs" wrap="nowrap">
              <TextInput label="Table" required {...form.getInputProps(`parquet.tables.${index}.name`)} />
              <TextInput
                label="Files"
                required
                flex={1}
                placeholder="s3://bucket/events/*.parquet"
                {...form.getInputProps(`parquet.tables.${index}.path`)}
              />
              <Remove
                label={`Remove table ${index + 1}`}
                onClick={() => form.removeListItem("parquet.tables", index)}
              />
            </Group>
          ))}
          <Button
            variant="default"
            size="xs"
            w="fit-content"
            onClick={() => form.insertListItem("parquet.tables", { name: "", path: "" })}
          >
            Add a table
          </Button>
        </>
      )}
      <Group>
        {kind !== "parquet" && <Switch label="Writable" {...form.getInputProps("writable", { type: "checkbox" })} />}
        <Switch label="Disabled" {...form.getInputProps("disabled", { type: "checkbox" })} />
      </Group>
    </Form>
  );
}
