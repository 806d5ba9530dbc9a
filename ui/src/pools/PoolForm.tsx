// A pool's settings: its database, its size and its limits.

import { Fieldset, NumberInput, Select, SimpleGrid, Switch, Text, TextInput } from "@mantine/core";
import { type GetInputPropsReturnType, useForm } from "@mantine/form";

import { at, http, type Schemas } from "../api/client";
import { type Tagged, useUpdate } from "../api/entries";
import { useDatabases } from "../api/lists";
import { Form, withoutBlanks } from "../parts/dialogs";
import { useMe, useTenant } from "../shell/place";
import { NODE_ROLES } from "./nodes";

type Pool = Schemas["Pool"];

const LIMITS: Record<`limits.${keyof Schemas["PoolLimits"]}` | `nodeLimits.${keyof Schemas["NodeLimits"]}`, string> = {
  "nodeLimits.memoryMib": "Memory of a node (MiB)",
  "nodeLimits.threads": "Threads of a node",
  "nodeLimits.spillMib": "Spill of a node (MiB)",
  "nodeLimits.resultCacheMib": "Result cache of a node (MiB)",
  "limits.statementTimeoutSeconds": "Statement timeout (s)",
  "limits.idleTimeoutSeconds": "Idle timeout (s)",
  "limits.idleInTransactionTimeoutSeconds": "Idle in transaction (s)",
  "limits.sessionsPerUser": "Sessions per user",
  "limits.statementsPerNode": "Statements per node",
  "limits.queuedPerUser": "Queued per user",
  "limits.queueTimeoutSeconds": "Queue timeout (s)",
  "limits.messageBytes": "Largest message (bytes)",
  "limits.sqlBytes": "Longest SQL (bytes)",
  "limits.crashesPerUser": "Crashes per user",
};

const ON_DEMAND = { minNodes: "Fewest nodes", maxNodes: "Most nodes", idleTimeoutSec: "Sleep after (s)" };

function Size({ field }: { field: (role: string) => GetInputPropsReturnType }) {
  return (
    <SimpleGrid cols={3}>
      {Object.entries(NODE_ROLES).map(([role, label]) => (
        <NumberInput key={role} label={`${label} nodes`} max={128} required withAsterisk={false} {...field(role)} />
      ))}
    </SimpleGrid>
  );
}

export function PoolForm({ pool }: { pool?: Tagged<Pool> }) {
  const [me, tenant] = [useMe(), useTenant()];
  const databases = useDatabases(tenant).data?.map(({ name }) => name) ?? [];
  const form = useForm({
    initialValues: {
      name: "",
      tenantDb: "",
      description: "",
      disabled: false,
      roleDistribution: { dual: 1, readonly: 0, writeonly: 0 },
      limits: {},
      nodeLimits: {},
      ...withoutBlanks<Partial<Pool>>(pool ?? {}),
    },
  });
  const tenantDb = form.values.tenantDb || databases[0];
  const body = withoutBlanks<Pool>({ ...form.values, tenantDb });
  const update = useUpdate("pool", pool, body);
  const create = () => http.POST("/api/tenants/{tenant}/pools", { ...at({ tenant }), body });
  return (
    <Form verb={pool ? "Save" : "Create pool"} save={update ?? create}>
      <SimpleGrid cols={2}>
        <TextInput label="Name" required data-autofocus disabled={!!pool} {...form.getInputProps("name")} />
        <Select
          label="Database"
          required
          data={databases}
          nothingFoundMessage="Create a database first"
          {...form.getInputProps("tenantDb")}
          value={tenantDb ?? null}
        />
      </SimpleGrid>
      <TextInput label="Description" {...form.getInputProps("description")} />
      <Size field={(role) => form.getInputProps(`roleDistribution.${role}`)} />
      {pool && (
        <>
          <Fieldset legend="On demand">
            <SimpleGrid cols={3}>
              {Object.entries(ON_DEMAND).map(([key, label]) => (
                <NumberInput key={key} size="xs" label={label} placeholder="Off" {...form.getInputProps(key)} />
              ))}
            </SimpleGrid>
          </Fieldset>
          <Fieldset legend="Limits, set by superusers" disabled={!me.superuser}>
            <SimpleGrid cols={3}>
              {Object.entries(LIMITS).map(([path, label]) => (
                <NumberInput key={path} size="xs" label={label} placeholder="Default" {...form.getInputProps(path)} />
              ))}
            </SimpleGrid>
          </Fieldset>
          <Switch
            label="Disabled"
            description="Refuses every login, ends open sessions and stops the nodes."
            {...form.getInputProps("disabled", { type: "checkbox" })}
          />
        </>
      )}
    </Form>
  );
}

export function ScaleForm({ pool }: { pool: Tagged<Pool> }) {
  const form = useForm({ initialValues: { ...pool.roleDistribution } });
  const save = useUpdate("pool", pool, { roleDistribution: form.values })!;
  return (
    <Form verb="Scale" save={save}>
      <Size field={(role) => form.getInputProps(role)} />
      <Text size="sm" c="dimmed">
        A node that is taken away has a minute to finish its statements and transactions.
      </Text>
    </Form>
  );
}
