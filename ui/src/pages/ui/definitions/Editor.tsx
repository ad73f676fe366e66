import { useState } from "preact/hooks";
import { Alert, Await, Badge, Header, Prose, Tabs } from "../../../components/basics";
import { Fields } from "../../../components/form/Fields";
import { Form, isTypedInputValid } from "../../../components/form/Form";
import { JsonInput } from "../../../components/form/JsonInput";
import { blank } from "../../../components/form/schema";
import { TypePicker } from "../../../components/form/TypePicker";
import { api, create } from "../../../lib/api";
import { label } from "../../../lib/format";
import { useAction, useGet } from "../../../lib/hooks";
import { asDoc, same, text, type Doc } from "../../../lib/json";
import { go, useUnsaved } from "../../../lib/router";
import type { Schema, Schemas } from "../../../lib/types";
import { useChoices } from "../choices";
import { nameOf, pathOf, statusWord, type Kind } from "./kinds";
import { useStatuses } from "./List";
import { AgentChat, TryTool } from "./Trials";

/** With an empty `name`, the page creates a definition. */
export function DefinitionPage({
  kind,
  schemas,
  name,
}: {
  kind: Kind;
  schemas: Schemas;
  name: string[];
}) {
  const types = kind.types(schemas);
  const only = types.length === 1 ? types[0]?.[1] : undefined;
  const [picked, setPicked] = useState(only);
  const stored = useGet<Doc>(name.length ? pathOf(kind.folder, name) : null);
  if (name.length) {
    const schemaOf = (it: Doc) => only ?? types.find(([type]) => type === it.type)?.[1] ?? {};
    return (
      <Await loaded={stored}>
        {(it) => <Editor kind={kind} schema={schemaOf(it)} opened={it} isNew={false} />}
      </Await>
    );
  }
  if (picked) {
    const opened = { ...asDoc(blank(picked)), ...(picked.properties?.enable && { enable: true }) };
    return <Editor kind={kind} schema={picked} opened={opened} isNew />;
  }
  const isMeta = ([type]: [string, Schema]) => type.startsWith("agent__");
  const onPick = (_: string, schema: Schema) => setPicked(schema);
  return (
    <>
      <Header title={`New ${kind.noun}`} parent={[label(kind.folder), `#/${kind.folder}`]} />
      <TypePicker types={types.filter((type) => !isMeta(type))} onPick={onPick} />
      <details>
        <summary>Meta-tools, with which a model changes the set-up</summary>
        <TypePicker types={types.filter(isMeta)} onPick={onPick} />
      </details>
    </>
  );
}

function Editor({
  kind,
  schema,
  opened,
  isNew,
}: {
  kind: Kind;
  schema: Schema;
  opened: Doc;
  isNew: boolean;
}) {
  const [saved, setSaved] = useState(opened);
  const [draft, setDraft] = useState(opened);
  const [view, setView] = useState<"Form" | "JSON">("Form");
  const choices = useChoices();
  const statuses = useStatuses(kind);
  const action = useAction();
  const isUnsaved = !same(draft, saved);
  useUnsaved(isUnsaved);
  const path = pathOf(kind.folder, nameOf(kind, saved));
  const status = statuses.data?.[nameOf(kind, saved).join("@")];

  const save = async () => {
    if (isNew) {
      await create(kind.folder, draft);
      return go(pathOf(kind.folder, nameOf(kind, draft)));
    }
    const stored = await api.put<Doc>(path, draft);
    setSaved(stored);
    setDraft(stored);
    statuses.reload();
  };
  const remove = async () => {
    if (!confirm(`Delete the ${kind.noun} ${text(saved.id)}?`)) return;
    await api.delete(path);
    go(`/${kind.folder}`);
  };
  return (
    <>
      <Header
        title={isNew ? `New ${kind.noun}` : text(saved.id)}
        parent={[label(kind.folder), `#/${kind.folder}`]}
        badges={
          <>
            {saved.type && <code>{text(saved.type)}</code>}
            {status && <Badge status={statusWord(status.status)} />}
          </>
        }
      >
        <span role="status" class="muted">
          {!isNew && (isUnsaved ? "Unsaved changes" : saved !== opened && "Saved")}
        </span>
        {!isNew && (
          <button class="danger" onClick={() => action.run(remove)}>
            Delete
          </button>
        )}
        <button class="primary" form="definition" disabled={action.busy}>
          {isNew ? "Create" : "Save"}
        </button>
      </Header>
      <Alert problem={action.problem ?? status?.error} />
      <div class="columns">
        <Form
          id="definition"
          class="card padded stack"
          problem={action.problem}
          choices={choices}
          onSubmit={() => action.run(save)}
        >
          <Tabs
            tabs={["Form", "JSON"] as const}
            current={view}
            onPick={(view) => isTypedInputValid() && setView(view)}
          />
          <p class="muted">
            <Prose text={schema.description} />
          </p>
          {view === "Form" ? (
            <Fields
              schema={schema}
              value={draft}
              path={[]}
              omit={["type", ...(isNew ? [] : kind.keyFields)]}
              onChange={setDraft}
            />
          ) : (
            <JsonInput
              aria-label="JSON"
              expects="object"
              value={draft}
              onChange={(value) => setDraft(asDoc(value))}
            />
          )}
        </Form>
        {!isNew && kind.folder === "tools" && (
          <TryTool key={text(saved)} path={path} tool={saved} />
        )}
        {!isNew && kind.folder === "agents" && <AgentChat path={path} />}
      </div>
    </>
  );
}
