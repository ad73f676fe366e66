import { createContext, type ComponentChildren } from "preact";
import type { Problem } from "../../lib/api";

interface Hints {
  /** Shown beside the field that it names. */
  problem?: Problem;
  /** The `$.` paths to complete. */
  paths?: string[];
  /** Likely values, by the name of a field. */
  choices?: Record<string, string[] | undefined>;
}

export const FormHints = createContext<Hints>({});

type Props = Hints & {
  id?: string;
  class?: string;
  onSubmit: () => void;
  children: ComponentChildren;
};

export function Form({ problem, paths, choices, onSubmit, children, ...attributes }: Props) {
  const submit = (event: Event) => {
    event.preventDefault();
    onSubmit();
  };
  return (
    <form {...attributes} onSubmit={submit} autocomplete="off">
      <FormHints.Provider value={{ problem, paths, choices }}>{children}</FormHints.Provider>
    </form>
  );
}

/** False, with a note to the user, while some text on the page has not become a value. */
export const isTypedInputValid = () => [...document.forms].every((form) => form.reportValidity());
