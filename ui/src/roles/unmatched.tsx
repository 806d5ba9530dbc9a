// Marks the policies that match no table, and so protect nothing.

import { useQuery } from "@tanstack/react-query";

import { at, body, http, type Schemas } from "../api/client";
import { Status } from "../parts/cells";
import { useTenant } from "../shell/place";
import { ruleKey } from "./rules";

type Policies = Pick<Schemas["Role"], "rowPolicies" | "columnPolicies">;

/** Returns what to show beside a rule, which is nothing for one that matches. */
export function useUnmatchedMark({ rowPolicies = [], columnPolicies = [] }: Policies) {
  const tenant = useTenant();
  const role = { name: "shown", rowPolicies, columnPolicies };
  const { data } = useQuery({
    queryKey: ["unmatched-policies", tenant, role],
    queryFn: () => body(http.POST("/api/tenants/{tenant}/policy-checks", { ...at({ tenant }), body: role })),
    enabled: rowPolicies.length + columnPolicies.length > 0,
    refetchOnWindowFocus: false,
  });
  const unmatched = new Set(data && [...data.unmatched.rowPolicies, ...data.unmatched.columnPolicies].map(ruleKey));
  return (rule: object) => unmatched.has(ruleKey(rule)) && <Status tone="bad">protects nothing</Status>;
}
