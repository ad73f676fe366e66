import { Bars } from "../../components/Bars";
import { Await, Empty, Header } from "../../components/basics";
import { Table } from "../../components/Table";
import { count, sum } from "../../lib/format";
import { useGet } from "../../lib/hooks";

const DAYS = 30;
const MEASURES = {
  calls: "Model calls",
  input_tokens: "Input tokens",
  cached_tokens: "Cached tokens",
  output_tokens: "Output tokens",
};

type Measure = keyof typeof MEASURES;
type Row = Record<Measure, number> & {
  day: string;
  pipeline_id: string | null;
  provider_name: string;
  model: string;
};

const measures = Object.entries(MEASURES) as [Measure, string][];

export function Usage() {
  const days = Array.from({ length: DAYS }, (_, at) =>
    new Date(Date.now() - (DAYS - 1 - at) * 86_400_000).toISOString().slice(0, 10),
  );
  return (
    <>
      <Header title="Usage">
        <span class="muted">The last {DAYS} days, in UTC</span>
      </Header>
      <Await loaded={useGet<{ data: Row[] }>(`/usage?since=${days[0]}`, 30_000)}>
        {({ data }) =>
          data.length ? (
            <>
              <div class="charts tall card padded">
                {measures.map(([measure, title]) => {
                  const values = days.map((day) =>
                    sum(data.filter((row) => row.day === day).map((row) => row[measure])),
                  );
                  return (
                    <Bars
                      key={measure}
                      title={title}
                      figure={count(sum(values))}
                      values={values}
                      describe={(value, at) => `${days[at]}: ${count(value)}`}
                    />
                  );
                })}
              </div>
              <Table
                rows={data.toReversed()}
                columns={{
                  Day: (row) => <time>{row.day}</time>,
                  Pipeline: (row) => row.pipeline_id ?? "–",
                  Model: (row) => (
                    <>
                      {row.model}
                      <small>{row.provider_name}</small>
                    </>
                  ),
                  ...Object.fromEntries(
                    measures.map(([measure, title]) => [title, (row: Row) => count(row[measure])]),
                  ),
                }}
              />
            </>
          ) : (
            <Empty icon="usage" title="No tokens spent">
              Each model call is counted here by day, pipeline and model.
            </Empty>
          )
        }
      </Await>
    </>
  );
}
