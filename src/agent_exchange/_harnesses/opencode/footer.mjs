// A wake runs as the agent and the model that the person has chosen.
import { getOwner } from "solid-js"; // OpenCode supplies this
import { settings } from "./ax-link.mjs";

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

// Without these a wake would run as the default agent, even while the person is in Plan.
export function choice(api, footer, sessionID) {
  if (footer.state) {
    const { agent, model } = footer.state;
    return { agent: agent.current()?.name, model: model.current(), variant: model.variant?.current() };
  }
  const { agent, model } = api.state.session.get(sessionID);
  const [providerID, ...rest] = settings.model?.split("/") ?? [];
  const launched = providerID && { providerID, modelID: rest.join("/") };
  return {
    agent: agent ?? settings.agent ?? undefined,
    model: model ? { providerID: model.providerID, modelID: model.id } : launched,
    variant: model?.variant,
  };
}
