// The lists that several pages read.

import { useQuery } from "@tanstack/react-query";

import { http } from "./client";
import { withTags } from "./entries";
import { type Paging, readAll } from "./paged";

const within = (tenant: string, query: Paging) => ({ params: { path: { tenant }, query } });

export const readTenants = (query: Paging) => withTags(http.GET("/api/tenants", { params: { query } }));

export const lists = (tenant: string) => ({
  databases: (query: Paging) => withTags(http.GET("/api/tenants/{tenant}/databases", within(tenant, query))),
  sources: (query: Paging) => withTags(http.GET("/api/tenants/{tenant}/sources", within(tenant, query))),
  pools: (query: Paging) => withTags(http.GET("/api/tenants/{tenant}/pools", within(tenant, query))),
  users: (query: Paging) => withTags(http.GET("/api/tenants/{tenant}/users", within(tenant, query))),
  groups: (query: Paging) => withTags(http.GET("/api/tenants/{tenant}/groups", within(tenant, query))),
  roles: (query: Paging) => withTags(http.GET("/api/tenants/{tenant}/roles", within(tenant, query))),
});

export function useTenants(enabled = true) {
  return useQuery({ queryKey: ["tenants"], queryFn: () => readAll(readTenants), enabled });
}

export function useDatabases(tenant: string) {
  return useQuery({
    queryKey: ["databases", tenant],
    queryFn: () => readAll(lists(tenant).databases),
    enabled: !!tenant,
  });
}

export function usePools(tenant: string, enabled = !!tenant) {
  return useQuery({ queryKey: ["pools", tenant], queryFn: () => readAll(lists(tenant).pools), enabled });
}

/** With no tenant, those of all. */
export function useNodes(tenant: string) {
  const read = (query: Paging) => http.GET("/api/nodes", { params: { query: { ...query, ...only(tenant) } } });
  return useQuery({ queryKey: ["nodes", tenant], queryFn: () => readAll(read), refetchInterval: 2000 });
}

/** The query that narrows a list to one tenant, if there is one. */
export function only(tenant: string) {
  return { tenant: tenant || undefined };
}
