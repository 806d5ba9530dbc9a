// Exporting the configuration as a manifest, and importing one after a look at what it would change.

import { Alert, Button, FileButton, Group, Stack, Text, Textarea } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import { Download, Upload } from "lucide-react";
import { useState } from "react";

import { refresh, tell, useChange } from "../api/change";
import { body, http, type Schemas } from "../api/client";
import { etagOf, isStale } from "../api/entries";
import { only } from "../api/lists";
import { Dim, Status } from "../parts/cells";
import { download } from "../parts/download";
import { count } from "../parts/format";
import { Page, Section } from "../parts/Page";
import { Empty, Problem } from "../parts/states";
import { useTenant } from "../shell/place";

const SHOWN = 200;
const STALE = {
  message: "Someone else changed the configuration after the preview, so nothing was done. Preview again.",
};
const TONES = { create: "good", update: "waiting", delete: "bad" } as const;
const COLOURS: Record<string, string> = { "+": "var(--good)", "-": "var(--mantine-color-error)" };

export default function ManifestPage() {
  const tenant = useTenant();
  const [text, setText] = useState("");
  const post = (yaml: string, dryRun: boolean, etag?: string) =>
    http.POST("/api/manifest", {
      params: { query: { ...only(tenant), dryRun }, header: { "If-Match": etag } },
      headers: { "content-type": "application/yaml" },
      body: yaml,
      bodySerializer: String,
    });
  const preview = useMutation({
    mutationFn: async (yaml: string) => {
      const { data, response } = await post(yaml, true);
      return { ...data!, etag: etagOf(response) };
    },
  });
  const apply = useMutation({
    mutationFn: (yaml: string) => body(post(yaml, false, preview.data?.etag)),
    onSuccess: (report) => {
      tell(`Applied ${count(report.changes.length, "change")}`);
      preview.reset();
      return refresh();
    },
    onError: (error) => isStale(error) && preview.reset(),
  });
  const showPreview = () => {
    apply.reset();
    preview.mutate(text);
  };
  const save = useChange(async () => {
    const reply = await http.GET("/api/manifest", { params: { query: only(tenant) }, parseAs: "text" });
    download(`${tenant || "qod"}.yaml`, reply.data ?? "", "application/yaml");
  });
  // Only the text that was previewed can be applied.
  const edit = (yaml: string) => {
    setText(yaml);
    preview.reset();
    apply.reset();
  };
  return (
    <Page
      title="Manifest"
      about="The configuration as one YAML file. An export holds no password or key."
      actions={
        <Button variant="default" leftSection={<Download />} loading={save.isPending} onClick={() => save.mutate()}>
          Export
        </Button>
      }
    >
      <Section
        title="Import"
        about="The grants and memberships of each role, group and user listed become exactly those in the file."
        actions={
          <FileButton
            accept=".yaml,.yml"
            onChange={(file) => void file?.text().then(edit)}
            inputProps={{ onClick: (event) => (event.currentTarget.value = "") }}
          >
            {(props) => (
              <Button {...props} size="xs" variant="default" leftSection={<Upload />}>
                Choose a file
              </Button>
            )}
          </FileButton>
        }
      >
        <Stack p="md">
          <Textarea
            aria-label="Manifest"
            rows={12}
            resize="vertical"
            spellCheck={false}
            classNames={{ input: "mono" }}
            placeholder={"apiVersion: quack-on-demand/v1\nkind: ConfigManifest"}
            value={text}
            onChange={(event) => edit(event.target.value)}
          />
          <Problem error={preview.error ?? (isStale(apply.error) ? STALE : apply.error)} />
          <Group justify="flex-end">
            <Button disabled={!text.trim()} loading={preview.isPending} onClick={showPreview}>
              Preview changes
            </Button>
          </Group>
        </Stack>
      </Section>
      {preview.data && (
        <Section
          title="What would change"
          about="Nothing has changed yet."
          actions={
            preview.data.changes.length > 0 && (
              <Button size="xs" loading={apply.isPending} onClick={() => apply.mutate(text)}>
                Apply {count(preview.data.changes.length, "change")}
              </Button>
            )
          }
        >
          <Differences report={preview.data} />
        </Section>
      )}
    </Page>
  );
}

function Differences({ report: { changes, warnings } }: { report: Schemas["ChangeReport"] }) {
  const [shown, setShown] = useState(SHOWN);
  return (
    <Stack p="md">
      {warnings.map((warning, index) => (
        <Alert key={index} color="yellow" p="sm">
          {warning}
        </Alert>
      ))}
      {changes.length === 0 && <Empty title="No difference">Everything in this manifest is already in place.</Empty>}
      {changes.slice(0, shown).map((change, index) => (
        <div key={index}>
          <Group gap="xs" mb={4}>
            <Status tone={TONES[change.action]}>{change.action}</Status>
            <Text size="sm" fw={500}>
              <Dim>{change.kind}</Dim> {change.name}{" "}
              {change.tenant && change.kind !== "tenant" && <Dim>in {change.tenant}</Dim>}
            </Text>
          </Group>
          {change.lines.map((line, index) => (
            <Text key={index} className="mono" fz="xs" c={COLOURS[line.charAt(0)]} style={{ overflowWrap: "anywhere" }}>
              {line}
            </Text>
          ))}
        </div>
      ))}
      {changes.length > shown && (
        <Button variant="default" size="xs" onClick={() => setShown(shown + SHOWN)}>
          Show more
        </Button>
      )}
    </Stack>
  );
}
