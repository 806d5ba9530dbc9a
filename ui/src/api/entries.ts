// Reading and changing the entries of the configuration, so that no save undoes another admin's.
//
// An entry carries the ETag that it was read with. A change sends that as If-Match, and only the fields that differ.

import { useQuery } from "@tanstack/react-query";
import { useState } from "react";

import { useTenant } from "../shell/place";
import { refresh } from "./change";
import { body, http, Refusal, type Schemas } from "./client";

const ROUTES = {
  tenant: "/api/tenants/{tenant}",
  database: "/api/tenants/{tenant}/databases/{database}",
  source: "/api/tenants/{tenant}/sources/{source}",
  pool: "/api/tenants/{tenant}/pools/{pool}",
  role: "/api/tenants/{tenant}/roles/{role}",
  group: "/api/tenants/{tenant}/groups/{group}",
  user: "/api/tenants/{tenant}/users/{user}",
  superuser: "/api/superusers/{superuser}",
} as const;

type Kind = keyof typeof ROUTES;
type Entry<K extends Kind> = K extends "superuser" ? Schemas["User"] : Schemas[Capitalize<Exclude<K, "superuser">>];
type Fields = Record<string, unknown>;
type Named = { name: string } | { alias: string } | { username: string };

export type Tagged<T> = T & { etag: string };

/** A proxy that compresses a reply marks its tag as weak, and a weak tag would never match. */
export function etagOf(response: Response) {
  return (response.headers.get("etag") ?? "").replace(/^W\//, "");
}

export function isStale(error: unknown) {
  return error instanceof Refusal && error.status === 412;
}

/** Gives each item of a page its tag. */
export async function withTags<T>(reply: Promise<{ data?: { items: T[]; etags: string[]; next?: string | null } }>) {
  const { items, etags, next } = await body(reply);
  return { data: { items: items.map((item, index): Tagged<T> => ({ ...item, etag: etags[index]! })), next } };
}

/** For sending an entry whole. */
export function withoutTag<T>(entry: Tagged<T>): T {
  return { ...entry, etag: undefined };
}

/** Each route takes the names that it has a place for. */
function names(tenant: string, name: string) {
  return { tenant, database: name, source: name, pool: name, role: name, group: name, user: name, superuser: name };
}

export async function readEntry<K extends Kind>(kind: K, tenant: string, name: string) {
  const { data, response } = await http.GET<(typeof ROUTES)[Kind], { params: { path: ReturnType<typeof names> } }>(
    ROUTES[kind],
    { params: { path: names(tenant, name) } },
  );
  return { ...data, etag: etagOf(response) } as Tagged<Entry<K>>;
}

export function useEntry<K extends Kind>(kind: K, name: string, options?: { gcTime: number }) {
  const tenant = useTenant();
  return useQuery({
    queryKey: ["entry", kind, tenant, name],
    queryFn: () => readEntry(kind, tenant, name),
    ...options,
  });
}

function isFields(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** The JSON merge patch that turns one into the other. */
export function mergePatch(before: object, after: object): Fields {
  const change = (key: string): [string, unknown][] => {
    const [old, wanted] = [(before as Fields)[key], (after as Fields)[key]];
    if (!isFields(old) || !isFields(wanted)) {
      return JSON.stringify(old) === JSON.stringify(wanted) ? [] : [[key, wanted ?? null]];
    }
    const inner = mergePatch(old, wanted);
    return Object.keys(inner).length > 0 ? [[key, inner]] : [];
  };
  return Object.fromEntries(Object.keys({ ...before, ...after }).flatMap(change));
}

/** A patch replaces a list whole, so what it adds to and removes from the `opened` one is done to the `latest`. */
function rebase(patch: unknown, opened: unknown, latest: unknown): unknown {
  if (isFields(patch)) {
    const field = (of: unknown, key: string) => (isFields(of) ? of[key] : undefined);
    return Object.fromEntries(
      Object.entries(patch).map(([key, value]) => [key, rebase(value, field(opened, key), field(latest, key))]),
    );
  }
  const isList = [patch, opened, latest].some(Array.isArray);
  if (!isList || JSON.stringify(opened) === JSON.stringify(latest)) return patch;
  const items = (list: unknown) => (Array.isArray(list) ? list.map((item) => JSON.stringify(item)) : []);
  const [wanted, old, now] = [items(patch), items(opened), items(latest)];
  const kept = now.filter((item) => wanted.includes(item) || !old.includes(item));
  const added = wanted.filter((item) => !old.includes(item) && !now.includes(item));
  return [...kept, ...added].map((item): unknown => JSON.parse(item));
}

/** Writes to an entry as it was when a form or a question opened, until the user has been told that it has changed. */
export function editor(kind: Kind, tenant: string, opened: Tagged<Named>) {
  const name = "name" in opened ? opened.name : "alias" in opened ? opened.alias : opened.username;
  let seen = opened;
  const params = () => ({ path: names(tenant, name), header: { "If-Match": seen.etag } });
  const explain = async (error: unknown): Promise<never> => {
    if (!isStale(error)) throw error;
    const latest = await readEntry(kind, tenant, name);
    const fields = Object.keys(mergePatch(withoutTag(seen), withoutTag(latest))).filter((key) => key !== "warnings");
    seen = latest;
    void refresh();
    throw new Refusal(
      `Someone else changed this ${kind} in the meantime${fields.length > 0 ? ` (${fields.join(", ")})` : ""}, so ` +
        "nothing was done. Try again to make your change on top of theirs.",
      412,
    );
  };
  return {
    patch: (patch: Fields) =>
      http.PATCH(ROUTES[kind], { params: params(), body: rebase(patch, opened, seen) as Fields }).catch(explain),
    remove: (query?: { confirm: string; deleteFiles: boolean }) =>
      body(http.DELETE(ROUTES[kind], { params: { ...params(), ...(query && { query }) } })).catch(explain),
  };
}

/** For a form: saves what differs from the `values` that it opened with. Undefined if there is no entry yet. */
export function useUpdate(kind: Kind, saved: Tagged<Named> | undefined, values: object) {
  const tenant = useTenant();
  const [opened] = useState(() => saved && { values, editor: editor(kind, tenant, saved) });
  return opened && (() => opened.editor.patch(mergePatch(opened.values, values)));
}
