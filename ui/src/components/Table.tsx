import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { count } from "../lib/format";

/** One page of `rows`, and the buttons that turn it. */
export function usePaging<T>(rows: T[], size: number) {
  const [wanted, setPage] = useState(0);
  const last = Math.max(0, Math.ceil(rows.length / size) - 1);
  const page = Math.min(wanted, last);
  const shown = rows.slice(page * size, (page + 1) * size);
  const pager = last > 0 && (
    <div class="pager">
      {count(page * size + 1)}–{count(page * size + shown.length)} of {count(rows.length)}
      <button type="button" disabled={page === 0} onClick={() => setPage(page - 1)}>
        Previous
      </button>
      <button type="button" disabled={page === last} onClick={() => setPage(page + 1)}>
        Next
      </button>
    </div>
  );
  return { shown, pager };
}

interface Props<T> {
  rows: T[];
  columns: Record<string, (row: T) => ComponentChildren>;
  /** Where a row leads. Its first cell becomes the link. */
  link?: (row: T) => string;
}

export function Table<T>({ rows, columns, link }: Props<T>) {
  const { shown, pager } = usePaging(rows, 50);
  return (
    <>
      <div class="card table">
        <table>
          <thead>
            <tr>
              {Object.keys(columns).map((name) => (
                <th key={name}>{name}</th>
              ))}
            </tr>
          </thead>
          <tbody>
            {shown.map((row, at) => (
              <tr key={link?.(row) ?? at}>
                {Object.values(columns).map((cell, column) => (
                  <td key={column}>
                    {link && column === 0 ? (
                      <a class="row-link" href={link(row)}>
                        {cell(row)}
                      </a>
                    ) : (
                      cell(row)
                    )}
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
        {rows.length === 0 && <p class="loading">Nothing matches.</p>}
      </div>
      {pager}
    </>
  );
}

/** The buttons of a list that the server pages. */
export function CursorPager(props: {
  cursor: string;
  next: string | number | null;
  onTurn: (cursor: string) => void;
}) {
  const { cursor, next, onTurn } = props;
  if (!cursor && !next) return null;
  return (
    <div class="pager">
      <button type="button" disabled={!cursor} onClick={() => onTurn("")}>
        First
      </button>
      <button type="button" disabled={!next} onClick={() => onTurn(String(next))}>
        Next
      </button>
    </div>
  );
}
