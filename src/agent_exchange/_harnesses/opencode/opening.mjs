// OpenCode takes `--prompt` only on its home screen. When it opens a session instead, the plugin submits the prompt.
import { readFileSync, unlinkSync } from "node:fs";

// The file is removed, so that a nested OpenCode or a reloaded plugin does not submit it again.
export function takeOpeningPrompt() {
  const file = new URL("./opening-prompt.json", import.meta.url);
  try {
    const text = JSON.parse(readFileSync(file, "utf8"));
    unlinkSync(file);
    return text;
  } catch {
    return "";
  }
}

// These are the person's own words, so a `/command` is run as one.
export async function submit(api, sessionID, text, { agent, model, variant }) {
  const [, command, rest = ""] = text.match(/^\/(\S+)(?:\s(.*))?$/s) ?? [];
  const known = command && (await api.client.command.list()).data?.some(({ name }) => name === command);
  const sent = await (known
    ? api.client.session.command({
        sessionID,
        command,
        arguments: rest,
        agent,
        variant,
        model: model && `${model.providerID}/${model.modelID}`,
      })
    : api.client.session.promptAsync({ sessionID, parts: [{ type: "text", text }], agent, model, variant }));
  if (sent.error) throw sent.error;
}
