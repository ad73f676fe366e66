import { Demo, type Visitor } from "../../demos/Demo";
import "./builder.css";
import { render } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Tabs } from "../../components/basics";
import { Icon } from "../../components/Icon";
import { PIPELINE, useConversation } from "./conversation";
import { Draft } from "./Draft";
import { Thread } from "./Thread";
import { draftsOf, hasSucceeded, sampleOf } from "./transcript";

function Builder({ visitor, isActive }: { visitor: Visitor; isActive: boolean }) {
  const conversation = useConversation(visitor.name);
  const entries = conversation.entries ?? [];
  const drafts = draftsOf(entries);
  const changes = entries.filter(hasSucceeded).filter((it) => !it.operation.startsWith("query"));
  const [picked, setPicked] = useState<string>();
  useEffect(() => setPicked(undefined), [changes.length]);
  const id = picked ?? drafts.at(-1);
  return (
    <main class="panes">
      <Thread {...{ conversation, visitor, isActive }} />
      <section class="card pane" aria-label="Draft">
        {id === undefined ? (
          <div class="placeholder canvas">
            <Icon name="pipelines" />
            <h2>Your draft appears here</h2>
            <p>You can test it safely. No event starts it until you activate it.</p>
          </div>
        ) : (
          <>
            {drafts.length > 1 && <Tabs tabs={drafts} current={id} onPick={setPicked} />}
            <Draft
              key={id}
              id={id}
              revision={changes.length}
              sample={sampleOf(entries, id)}
              canChange={visitor.is_administrator && !conversation.busy}
            />
          </>
        )}
      </section>
    </main>
  );
}

render(
  <Demo
    title="Pipeline Builder"
    tagline="Describe a workflow. A model drafts it; you test it and activate it."
    icon="llm_loop"
    pipelineId={PIPELINE}
    script="demo_builder_init.py"
  >
    {(pipeline, visitor) => <Builder visitor={visitor} isActive={!!pipeline.active} />}
  </Demo>,
  document.body,
);
