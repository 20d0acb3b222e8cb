// The agent's name goes into its session's title, but never in place of a title that the person may have chosen.
import { createElement, insert, setProp } from "@opentui/solid"; // OpenCode supplies this
import { agentTitle, mayRetitle } from "./ax-link.mjs";

const DEFAULT = /^New session - \d{4}-/;
const RENAME_MILLISECONDS = 1000;
const DIALOG_MILLISECONDS = 3000;

// Returns a function to call at each look at the screen.
export function keepTitle(api) {
  const replaceable = new Map(); // by session: a title that OpenCode gave it
  let dialogAt = 0;
  let renamedAt = 0;

  // Beside the prompt the name shows whatever the title is.
  api.slots?.register({
    slots: {
      session_prompt_right() {
        const label = createElement("text");
        setProp(label, "fg", api.theme?.current?.textMuted);
        insert(label, agentTitle);
        return label;
      },
    },
  });

  return (sessionID, isBound) => {
    if (api.ui.dialog?.open) dialogAt = Date.now();
    const title = sessionID && api.state.session.get(sessionID)?.title;
    if (!title || title === agentTitle) return;
    // The person renames in a dialog. So a default title that changes without one was written by a model.
    const last = replaceable.get(sessionID);
    const generated = DEFAULT.test(last) && Date.now() - dialogAt > DIALOG_MILLISECONDS;
    if (!(DEFAULT.test(title) || generated || title === last || mayRetitle(title)))
      return void replaceable.delete(sessionID);
    replaceable.set(sessionID, title);
    if (!isBound || Date.now() - renamedAt < RENAME_MILLISECONDS) return;
    renamedAt = Date.now();
    api.client.session.update({ sessionID, title: agentTitle }).catch(() => {});
  };
}
