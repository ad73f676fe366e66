/** Places are in the URL's fragment, so the server knows of one path for each page. */

import { useEffect, useState } from "preact/hooks";

let hasUnsavedChanges = false;

export function go(place: string) {
  hasUnsavedChanges = false;
  location.hash = place;
}

export function usePlace() {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = ({ oldURL }: HashChangeEvent) => {
      if (hasUnsavedChanges && !confirm("Leave without saving your changes?"))
        history.pushState(null, "", oldURL);
      else setHash(location.hash);
    };
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  const [path = "", search] = hash.slice(2).split("?");
  return { path, segments: path.split("/").map(decode), parameters: new URLSearchParams(search) };
}

function decode(segment: string) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

/** Asks before the user leaves. */
export function useUnsaved(isUnsaved: boolean) {
  useEffect(() => {
    hasUnsavedChanges = isUnsaved;
    onbeforeunload = (event) => (hasUnsavedChanges ? event.preventDefault() : undefined);
    return () => void (hasUnsavedChanges = false);
  }, [isUnsaved]);
}
