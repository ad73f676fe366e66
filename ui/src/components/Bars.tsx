interface Props {
  title: string;
  /** The figure that sums the chart up. */
  figure: string;
  values: number[];
  /** What a bar says when it is pointed at. */
  describe: (value: number, at: number) => string;
  tone?: string;
}

export function Bars({ title, figure, values, describe, tone = "info" }: Props) {
  const highest = Math.max(...values) || 1;
  return (
    <figure class={`bars ${tone}`}>
      <figcaption>
        {title} <b>{figure}</b>
      </figcaption>
      <div aria-hidden="true">
        {values.map((value, at) => (
          <span key={at} title={describe(value, at)}>
            <i class={value ? "" : "none"} style={{ height: `${(100 * value) / highest}%` }} />
          </span>
        ))}
      </div>
    </figure>
  );
}
