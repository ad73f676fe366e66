import { useEffect, useState } from "preact/hooks";
import { api, toProblem, type Problem } from "./api";

export interface Loaded<T> {
  data?: T;
  problem?: Problem;
  reload: () => void;
}

/**
 * GETs `path`, unless it is null. `every` is the pause before asking again, in milliseconds; as a
 * function of the answer it gives `undefined` to stop. A hidden tab does not ask again.
 */
export function useGet<T>(
  path: string | null,
  every?: number | ((data: T) => number | undefined),
): Loaded<T> {
  const [state, setState] = useState<{ path?: string; data?: T; problem?: Problem }>({});
  const [round, setRound] = useState(0);
  useEffect(() => {
    if (path === null) return;
    let timer: number | undefined;
    let isCurrent = true;
    const later = (pause?: number) => {
      if (pause !== undefined)
        timer = window.setTimeout(() => (document.hidden ? later(1000) : load()), pause);
    };
    const load = () =>
      void api.get<T>(path).then(
        (data) => {
          if (!isCurrent) return;
          setState({ path, data });
          later(typeof every === "function" ? every(data) : every);
        },
        (error) => {
          if (!isCurrent) return;
          const problem = toProblem(error);
          setState((last) => ({ ...(last.path === path && last), path, problem }));
          if (!problem.status || problem.status >= 500) later(5000);
        },
      );
    load();
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [path, round]);
  return { ...(state.path === path && state), reload: () => setRound((round) => round + 1) };
}

/** Something that a user sets off: whether it is under way, and why it last failed. */
export function useAction() {
  const [state, setState] = useState<{ busy: boolean; problem?: Problem }>({ busy: false });
  const run = (work: () => Promise<unknown>) => {
    if (state.busy) return;
    setState({ busy: true });
    work().then(
      () => setState({ busy: false }),
      (error) => setState({ busy: false, problem: toProblem(error) }),
    );
  };
  return { ...state, run };
}
