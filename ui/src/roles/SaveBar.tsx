// Says what saving a draft would do, saves it, and asks before it is left behind.

import { Button, Group, Modal, Paper, Stack, Text } from "@mantine/core";
import { useWindowEvent } from "@mantine/hooks";
import { useMutation } from "@tanstack/react-query";
import { useBlocker } from "react-router";

import { refresh, tell } from "../api/change";
import { Refusal } from "../api/client";
import { editor, mergePatch, readEntry } from "../api/entries";
import { count } from "../parts/format";
import { Problem } from "../parts/states";
import { useTenant } from "../shell/place";
import type { Draft } from "./draft";
import { subject } from "./rules";

export function SaveBar({ draft, onTry }: { draft: Draft; onTry: () => void }) {
  const tenant = useTenant();
  const isDirty = draft.edits.length > 0;
  // In one request, so that a new grant is never in force without the policy that came with it.
  const saving = useMutation({
    mutationFn: async () => {
      // A draft is what to add and remove, so the version that it depends on is the one to which it is applied.
      const latest = await readEntry("role", tenant, draft.role.name);
      const gone = draft.alreadyRemoved(latest);
      if (gone.length > 0) {
        draft.forget(gone);
        await refresh();
        throw new Refusal(
          `Someone else changed or removed ${gone.map(({ rule }) => subject(rule)).join(", ")} in the meantime, so ` +
            "nothing was saved. Check the role as it is now, and save again.",
          412,
        );
      }
      await editor("role", tenant, latest).patch(mergePatch(latest, draft.applyTo(latest)));
      await refresh();
      draft.forget(draft.edits);
      tell("Saved, and in force");
    },
  });
  const leaving = useBlocker(
    ({ currentLocation: from, nextLocation: to }) => isDirty && to.pathname !== from.pathname && to.state !== "discard",
  );
  useWindowEvent("beforeunload", (event) => isDirty && event.preventDefault());
  if (!isDirty) return null;

  const unsaved = count(draft.edits.length, "unsaved change");
  const lost = draft.edits.filter(({ change }) => change === "removed").map(({ rule }) => subject(rule));
  return (
    <Paper
      component="section"
      aria-label="Unsaved changes"
      withBorder
      shadow="md"
      p="sm"
      pl="md"
      pos="sticky"
      bottom={16}
    >
      <Stack gap="xs">
        <Problem error={saving.error} />
        <Group gap="xs">
          <Text size="sm" flex={1} lineClamp={3}>
            <Text span inherit fw={600}>
              {unsaved}.
            </Text>{" "}
            {lost.length > 0 && `Saving removes ${lost.join(", ")}.`}
          </Text>
          <Button
            variant="subtle"
            color="gray"
            onClick={() => {
              draft.forget(draft.edits);
              saving.reset();
            }}
          >
            Discard
          </Button>
          <Button variant="default" onClick={onTry}>
            Try it first
          </Button>
          <Button loading={saving.isPending} onClick={() => saving.mutate()}>
            Save
          </Button>
        </Group>
      </Stack>
      <Modal
        opened={leaving.state === "blocked"}
        onClose={() => leaving.reset?.()}
        title="Leave without saving?"
        size="md"
      >
        <Text size="sm">
          {unsaved} to {draft.role.name} will be lost.
        </Text>
        <Group justify="flex-end" gap="xs" mt="md">
          <Button variant="default" data-autofocus onClick={leaving.reset}>
            Stay
          </Button>
          <Button color="red" onClick={leaving.proceed}>
            Leave
          </Button>
        </Group>
      </Modal>
    </Paper>
  );
}
