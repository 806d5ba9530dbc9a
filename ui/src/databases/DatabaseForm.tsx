// A database's settings: where its files lie, and how they are kept in order.

import { Fieldset, NumberInput, SimpleGrid, Switch, TagsInput, TextInput } from "@mantine/core";
import { useForm } from "@mantine/form";

import { at, http, type Schemas } from "../api/client";
import { type Tagged, useUpdate } from "../api/entries";
import { Form, withoutBlanks } from "../parts/dialogs";
import { useMe, useTenant } from "../shell/place";
import { NO_STORE, ObjectStoreFields } from "./ObjectStoreFields";

type Database = Schemas["Database"];

export function DatabaseForm({ database }: { database?: Tagged<Database> }) {
  const [me, tenant] = [useMe(), useTenant()];
  const form = useForm({
    initialValues: {
      name: "",
      description: "",
      defaultSchema: "",
      dataPath: "",
      fileRoots: [] as string[],
      ...database,
      objectStore: { ...NO_STORE, ...database?.objectStore },
      upkeep: {
        intervalMinutes: 60,
        deleteOrphanedFiles: false,
        ...database?.upkeep,
        snapshotRetentionDays: database?.upkeep?.snapshotRetentionDays ?? "",
      },
    },
  });
  const { dataPath, fileRoots, objectStore } = form.values;
  const inBucket = !!database?.objectStore || [dataPath, ...fileRoots].some((path) => path?.startsWith("s3://"));
  const body = withoutBlanks<Database>({ ...form.values, objectStore: inBucket ? objectStore : null });
  const update = useUpdate("database", database, body);
  const create = () => http.POST("/api/tenants/{tenant}/databases", { ...at({ tenant }), body });
  return (
    <Form verb={database ? "Save" : "Create database"} save={update ?? create}>
      <SimpleGrid cols={2}>
        <TextInput label="Name" required data-autofocus disabled={!!database} {...form.getInputProps("name")} />
        <TextInput label="Default schema" placeholder="main" {...form.getInputProps("defaultSchema")} />
      </SimpleGrid>
      <TextInput label="Description" {...form.getInputProps("description")} />
      <TextInput
        label="Data path"
        placeholder="In the server's data folder"
        disabled={!!database}
        description={`An s3:// prefix${me.superuser ? ", or an absolute folder" : ""}.`}
        {...form.getInputProps("dataPath")}
      />
      {me.superuser && (
        <TagsInput
          label="File roots"
          description="Folders and prefixes within which roles may be granted files."
          {...form.getInputProps("fileRoots")}
        />
      )}
      {inBucket && (
        <ObjectStoreFields isSaved={!!database} field={(name) => form.getInputProps(`objectStore.${name}`)} />
      )}
      {database && (
        <Fieldset legend="Upkeep">
          <SimpleGrid cols={2} mb="md">
            <NumberInput
              label="Minutes between runs"
              description="0 turns it off."
              {...form.getInputProps("upkeep.intervalMinutes")}
            />
            <NumberInput
              label="Days to keep snapshots"
              description="Older ones are lost to time travel."
              placeholder="For good"
              {...form.getInputProps("upkeep.snapshotRetentionDays")}
            />
          </SimpleGrid>
          <Switch
            label="Delete Parquet files under the data path that the catalog does not know"
            {...form.getInputProps("upkeep.deleteOrphanedFiles", { type: "checkbox" })}
          />
        </Fieldset>
      )}
    </Form>
  );
}
