// A wake runs as the agent and the model that the person has chosen.
import { getOwner } from "solid-js"; // OpenCode supplies this
import { settings } from "./ax-link.mjs";

const AUTO_FLAGS = ["--auto", "--yolo", "--dangerously-skip-permissions"];
const READING_AGENTS = ["plan", "ask"];

// The agent and model in the prompt's footer, which only OpenCode's private state has. It may be missing.
export function watchFooter(api) {
  const footer = {};
  api.slots?.register({
    slots: {
      app() {
        const contexts = getOwner()?.context ?? {};
        const values = Object.getOwnPropertySymbols(contexts).map((key) => contexts[key]);
        footer.state = values.find((value) => value?.agent?.current && value?.model?.current);
        return null;
      },
    },
  });
  return footer;
}

// Until the footer is drawn, or if it is missing, the command line says whether everything is approved.
export function permissions(api, footer, sessionID) {
  const launched = process.argv.some((word) => AUTO_FLAGS.includes(word)) ? "auto" : "";
  const mode = footer.state?.permission?.mode ?? launched;
  const { agent } = choice(api, footer, sessionID);
  const level = READING_AGENTS.includes(agent) ? "confined" : "ordinary";
  return { permission_mode: mode, level: mode === "auto" ? "unguarded" : level };
}

// Without these a wake would run as the default agent, even while the person is in Plan.
export function choice(api, footer, sessionID) {
  if (footer.state) {
    const { agent, model } = footer.state;
    return { agent: agent.current()?.name, model: model.current(), variant: model.variant?.current() };
  }
  const { agent, model } = api.state.session.get(sessionID) ?? {};
  const [providerID, ...rest] = settings.model?.split("/") ?? [];
  const launched = providerID && { providerID, modelID: rest.join("/") };
  return {
    agent: agent ?? settings.agent ?? undefined,
    model: model ? { providerID: model.providerID, modelID: model.id } : launched,
    variant: model?.variant,
  };
}
