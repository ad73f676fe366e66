import { useState } from "preact/hooks";
import { Await, Badge, Header, matches, Search } from "../../../components/basics";
import { StepIcon } from "../../../components/Flow";
import { Table } from "../../../components/Table";
import { url } from "../../../lib/api";
import { useGet } from "../../../lib/hooks";
import { text, type Doc } from "../../../lib/json";
import { allSteps, describeTrigger } from "../../../lib/steps";
import { Starters } from "./Starters";

const SHOWN_STEPS = 6;

export function Pipelines() {
  const [search, setSearch] = useState("");
  const steps = (pipeline: Doc) => {
    const all = allSteps(pipeline);
    return (
      <span class="step-strip" title={all.map(({ step }) => text(step.id)).join(" → ")}>
        {all.slice(0, SHOWN_STEPS).map(({ step }, at) => (
          <StepIcon key={at} type={text(step.type)} />
        ))}
        {all.length > SHOWN_STEPS && `+${all.length - SHOWN_STEPS}`}
      </span>
    );
  };
  return (
    <>
      <Header title="Pipelines">
        <Search noun="pipelines" value={search} onChange={setSearch} />
        <a class="button primary" href="#/new/pipelines">
          New pipeline
        </a>
      </Header>
      <Await loaded={useGet<Doc[]>("/pipelines")}>
        {(all) =>
          all.length ? (
            <>
              <Table
                rows={all.filter((it) =>
                  matches(search, text(it.pipeline_id), text(it.desc), describeTrigger(it)),
                )}
                link={(it) => url`#/pipelines/${text(it.pipeline_id)}`}
                columns={{
                  Pipeline: (it) => (
                    <>
                      {text(it.pipeline_id)}
                      <small>{text(it.desc)}</small>
                    </>
                  ),
                  State: (it) => <Badge status={it.active ? "active" : "draft"} />,
                  Trigger: (it) => <code>{describeTrigger(it)}</code>,
                  Steps: steps,
                }}
              />
              <details>
                <summary>Start from a template</summary>
                <Starters />
              </details>
            </>
          ) : (
            <Starters />
          )
        }
      </Await>
    </>
  );
}
