// AX's TUI plugin for OpenCode: it says which session is on screen, and wakes it when a wake would be seen.
import { getOwner } from "solid-js"; // OpenCode supplies this
import { link, settings } from "./ax-link.mjs";

const NEEDED = [
  "client.mcp.connect",
  "client.mcp.status",
  "client.session.create",
  "client.session.message",
  "client.session.messages",
  "client.session.promptAsync",
  "event.on",
  "route.navigate",
  "state.session.get",
  "state.session.permission",
  "state.session.status",
];
const RECEIPT_MILLISECONDS = 20_000;

const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

// The agent and model in the prompt's footer, which only OpenCode's private state has. It may be missing.
function watchFooter(api) {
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

function start(api) {
  const footer = watchFooter(api);
  const asking = new Map(); // open dialogs by request, each with its session. A subagent's are filed under its own.
  let bound; // undefined until the waker has said
  let shown = null;
  let creating = false;
  let tools = false;
  let reconnectPause = 250;
  let current; // the wake whose turn has not ended

  const ax = link({
    wake,
    recall,
    bound(conversation) {
      bound = conversation;
      refresh();
    },
    tell: (message) => api.ui.toast({ title: "AX", message, variant: "warning", duration: 8000 }),
  });
  api.lifecycle.onDispose(ax.close);
  const lacking = NEEDED.find((path) => typeof path.split(".").reduce((holder, key) => holder?.[key], api) !== "function");
  if (lacking) return ax.lacks(lacking);

  function rootOf(id) {
    const session = api.state.session.get(id);
    return session?.parentID ? rootOf(session.parentID) : session?.id;
  }

  function refresh() {
    const { name, params } = api.route.current;
    if (name === "session") shown = rootOf(params.sessionID) ?? shown;
    // At the start, the home screen shows for a moment even when a session is about to open.
    else if (name === "home" && (shown !== null || !settings.opensSession)) shown = "";
    if (shown === "" && bound === null && !creating) createSession();
    const mode = footer.state?.permission?.mode;
    const view = { conversation: shown, tools, state: state(), deferred: obstacle(), permission_mode: mode ?? "" };
    ax.show(view);
    return view;
  }

  function state() {
    if (!shown) return "idle";
    if (api.state.session.permission(shown).length || api.state.session.question?.(shown).length) return "waiting";
    const working = (api.state.session.status(shown)?.type ?? "idle") !== "idle";
    if (working && [...asking.values()].some((id) => rootOf(id) === shown)) return "waiting";
    return working || current?.conversation === shown ? "busy" : "idle";
  }

  function obstacle() {
    // OpenCode would store a wake now, and never run it if the person interrupted the turn.
    if (state() !== "idle") return `${settings.name} is at work, and OpenCode is woken only between turns.`;
    if (shown && api.state.session.get(shown)?.revert) return `a wake would make ${settings.name}'s /undo final. It waits for /redo or a prompt.`;
    return shown && api.route.current.params?.sessionID !== shown ? `${settings.name} shows another view, where a wake would not be seen.` : "";
  }

  async function createSession() {
    creating = true;
    const { data } = await api.client.session.create().catch(() => ({}));
    // Until the TUI knows of the session, its view has no prompt, and what the person types would be lost.
    // It learns of one by an update, and not by its creation.
    for (let tries = 0; data && tries < 20 && !api.state.session.get(data.id); tries++) {
      await api.client.session.update?.({ sessionID: data.id, title: data.title }).catch(() => {});
      await pause(100);
    }
    if (data && api.route.current.name === "home") api.route.navigate("session", { sessionID: data.id });
    setTimeout(() => (creating = false), 2000).unref();
  }

  // OpenCode does not restart a dead MCP server unless it is asked to.
  async function checkTools() {
    const status = (await api.client.mcp.status().catch(() => ({}))).data?.ax?.status;
    tools = status === "connected";
    const off = status === "disabled";
    ax.show({ problem: off ? "its MCP server `ax` is turned off. Turn it on with /mcps." : "" });
    refresh();
    if (tools) return void (reconnectPause = 250);
    if (status === "failed") await api.client.mcp.connect({ name: "ax" }).catch(() => {});
    clearTimeout(checkTools.timer);
    checkTools.timer = setTimeout(checkTools, (reconnectPause = Math.min(reconnectPause * 2, 10_000))).unref();
  }

  // Without these a wake would run as the default agent, even while the person is in Plan.
  function choice(sessionID) {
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

  async function wake(offer) {
    const view = refresh();
    if (view.conversation !== offer.conversation || view.deferred || !view.tools) return "declined";
    const { conversation: sessionID, note: messageID, text } = offer;
    const sending = (current = { ...offer });
    refresh();
    const parts = [{ type: "text", text }];
    // Success here comes before anything is checked or stored. The receipt is the part's event.
    const sent = await api.client.session.promptAsync({ sessionID, messageID, parts, ...choice(sessionID) }).catch(() => ({}));
    if (sent.response?.status >= 400 && sent.response.status < 500) return finish(sending, "declined");
    sending.timer = setTimeout(async () => {
      if (current === sending && !sending.began) finish(sending, sending.stored ? "accepted" : await lookUp(sending));
    }, RECEIPT_MILLISECONDS).unref();
  }

  function finish(wake, outcome) {
    clearTimeout(wake.timer);
    if (current === wake) current = undefined;
    if (outcome) ax.settle(wake.attempt, outcome);
    refresh();
  }

  async function lookUp({ conversation: sessionID, note: messageID }, ifAbsent = "uncertain") {
    const { data, response } = await api.client.session.message({ sessionID, messageID }).catch(() => ({}));
    return data ? "accepted" : response?.status === 404 ? ifAbsent : "uncertain";
  }

  // For a wake that this process did not send, or lost sight of.
  async function recall(earlier) {
    if (!earlier.note) return earlier.outcome === "accepted" ? "accepted" : "uncertain";
    const outcome = await lookUp(earlier, "declined");
    if (outcome !== "accepted" || (api.state.session.status(earlier.conversation)?.type ?? "idle") !== "idle") return outcome;
    // It is stored. If its turn never finished, the turn ended with the last OpenCode.
    const { data } = await api.client.session.messages({ sessionID: earlier.conversation });
    const last = data.findLast(({ info }) => info.parentID === earlier.note)?.info;
    return last?.finish === "stop" ? "accepted" : "died";
  }

  const events = {
    "message.part.updated"({ part }) {
      if (part.messageID !== current?.note || current.stored) return;
      current.stored = true;
      ax.settle(current.attempt, "accepted");
    },
    "session.status"({ sessionID, status }) {
      if (sessionID !== current?.conversation) return;
      if (status.type !== "idle") current.began = true;
      else if (current.began && current.stored) finish(current);
    },
    async "session.error"({ sessionID, error }) {
      const failed = current;
      if (sessionID !== failed?.conversation) return;
      if (error?.name === "MessageAbortedError") ax.settle(failed.attempt, "cancelled");
      else if (!failed.began) finish(failed, await lookUp(failed, "declined"));
    },
    "permission.asked": ({ id, sessionID }) => asking.set(id, sessionID),
    "permission.replied": ({ requestID }) => asking.delete(requestID),
    "session.idle": ({ sessionID }) => asking.forEach((id, request) => id === sessionID && asking.delete(request)),
    "mcp.tools.changed": checkTools,
    "server.instance.disposed": checkTools,
  };
  const quietly = (work) => Promise.resolve().then(work).catch(() => {});
  for (const [type, handle] of Object.entries(events)) {
    api.event.on(type, ({ properties }) => {
      quietly(() => handle(properties));
      if (type !== "message.part.updated") quietly(refresh);
    });
  }
  // No event says that the view has changed.
  const timer = setInterval(quietly, 200, refresh).unref();
  api.lifecycle.onDispose(() => clearInterval(timer));
  quietly(checkTools);
}

export default {
  id: "ax",
  // OpenCode's start-up waits for this.
  async tui(api) {
    start(api);
  },
};
