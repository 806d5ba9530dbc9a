// Has DuckDB check a policy while it is being typed, as saving it would.

import { Alert, Box, Group, Loader, Text } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { useQuery } from "@tanstack/react-query";
import { CircleCheck } from "lucide-react";

import { COSTLY } from "../api/change";
import { at, body, http, type Schemas } from "../api/client";
import { Problem } from "../parts/states";
import { useTenant } from "../shell/place";

export function usePolicyCheck(isFilled: boolean, role: Schemas["Role"]) {
  const tenant = useTenant();
  const typed = isFilled ? JSON.stringify(role) : "";
  const [settled] = useDebouncedValue(typed, 350);
  const { data, error } = useQuery({
    ...COSTLY,
    gcTime: 0,
    queryKey: ["policy-check", tenant, typed],
    queryFn: ({ signal }) =>
      body(http.POST("/api/tenants/{tenant}/policy-checks", { ...at({ tenant }), body: role, signal })),
    enabled: isFilled && typed === settled,
  });
  const fault = error?.message ?? data?.faults.map((fault) => fault.error).join("\n");
  const isUnmatched = data && data.unmatched.rowPolicies.length + data.unmatched.columnPolicies.length > 0;
  const warnings = isUnmatched
    ? ["It is well formed, but matches no table, so it protects nothing yet."]
    : data?.warnings;
  return { isFilled, fault, doubts: warnings ?? [], passes: data?.faults.length === 0 };
}

export function CheckResult({ check }: { check: ReturnType<typeof usePolicyCheck> }) {
  return (
    <Box mih={46} aria-live="polite">
      {!check.isFilled ? (
        <Text size="sm" c="dimmed">
          It is checked against the live catalog as you type.
        </Text>
      ) : check.fault ? (
        <Problem error={{ message: check.fault }} />
      ) : !check.passes ? (
        <Group gap="xs">
          <Loader size={14} />
          <Text size="sm" c="dimmed">
            Checking…
          </Text>
        </Group>
      ) : check.doubts.length > 0 ? (
        <Alert color="yellow" p="sm">
          {check.doubts.join(" ")}
        </Alert>
      ) : (
        <Group gap="xs" c="var(--good)">
          <CircleCheck />
          <Text size="sm">DuckDB accepts this policy.</Text>
        </Group>
      )}
    </Box>
  );
}
