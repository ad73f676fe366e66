import { Alert } from "../../../components/basics";
import { StepIcon } from "../../../components/Flow";
import { api, createPipeline, exists, url } from "../../../lib/api";
import { useAction, useGet } from "../../../lib/hooks";
import { text, type Doc } from "../../../lib/json";
import { go } from "../../../lib/router";
import { TEMPLATES, type Template } from "./templates";

async function install({ id: wanted, desc, tool, topic, steps }: Template, provider: string) {
  const isTaken = async (id: string) =>
    (await exists(`/pipelines/${id}`)) || exists(`/tools/message__publish/${id}`);
  let id = wanted;
  for (let copy = 2; await isTaken(id); copy++) id = `${wanted}-${copy}`;
  await api.post("/tools", { type: "message__publish", id, ...tool });
  await createPipeline({
    pipeline_id: id,
    desc,
    active: false,
    trigger: { topic },
    steps: steps(`message__publish@${id}`, provider),
  });
  go(url`/pipelines/${id}`);
}

export function Starters() {
  const provider = text(useGet<Doc[]>("/providers").data?.[0]?.name);
  const action = useAction();
  return (
    <section class="stack">
      <p class="muted">
        A pipeline turns MQTT messages into steps: tool calls, model calls and decisions. Each
        template makes a draft and its tool, and nothing runs until you activate it.
      </p>
      <Alert problem={action.problem} />
      <div class="tiles">
        {TEMPLATES.map((template) => (
          <article class="card padded stack starter" key={template.id}>
            <span class="step-strip">
              <StepIcon type="trigger" />
              {template.steps("", "").map((step, at) => (
                <StepIcon key={at} type={text(step.type)} />
              ))}
            </span>
            <h2>{template.title}</h2>
            <p class="muted">{template.desc}</p>
            {template.needsModel && !provider ? (
              <a class="button" href="#/providers">
                Add a provider first
              </a>
            ) : (
              <button
                disabled={action.busy}
                onClick={() => action.run(() => install(template, provider))}
              >
                Use this template
              </button>
            )}
          </article>
        ))}
      </div>
    </section>
  );
}
