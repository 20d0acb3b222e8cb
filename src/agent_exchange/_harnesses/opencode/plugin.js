// AX's TUI plugin for OpenCode and Kilo CLI: it says which session is on screen, and wakes it when a wake would be seen.
import { firstMissing, link, settings } from "./ax-link.mjs";
import { trackDialogs } from "./dialogs.mjs";
import { trackFiles } from "./files.mjs";
import { choice, permissions, watchFooter } from "./footer.mjs";
import { submit, takeOpeningPrompt } from "./opening.mjs";
import { keepTitle } from "./title.mjs";
import { trackTurns } from "./turns.mjs";
import { trackWakes } from "./wakes.mjs";

const NEEDED = [
  "client.mcp.connect",
  "client.mcp.status",
  "client.session.abort",
  "client.session.create",
  "client.session.deleteMessage",
  "client.session.message",
  "client.session.messages",
  "client.session.promptAsync",
  "event.on",
  "route.navigate",
  "state.session.get",
  "state.session.permission",
  "state.session.status",
];

const LIVE_PROCESS = ["starting", "running", "ready"];
const OPENING_MILLISECONDS = 10_000;

const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

function start(api) {
  const footer = watchFooter(api);
  let bound; // undefined until the waker has said
  let shown = null;
  let creating = false;
  let tools = false;
  let opening = takeOpeningPrompt();
  let openingSince = 0; // when it was submitted, until its turn has begun
  let toolsChecked = false;
  let listedStatus; // of AX's server, as the TUI last knew it
  let reconnecting = null;
  let reconnectPause = 250;
  let toolsTimer;
  const news = []; // of the bound session, still to be told
  const retitle = keepTitle(api);
  const wakes = trackWakes(api, {
    settle: (attempt, outcome) => ax.settle(attempt, outcome),
    taken({ conversation, attempt }) {
      turns.woken(conversation);
      announce(conversation, () => ax.taken(attempt));
    },
    choice: (sessionID) => choice(api, footer, sessionID),
    working: (sessionID) => turns.running(sessionID),
  });
  const turns = trackTurns({
    ended(sessionID, { ending, failure, words }) {
      wakes.turnEnded(sessionID, ending === "interrupted");
      if (words) announce(sessionID, () => ax.said(words));
      announce(sessionID, () => ax.turnEnded(ending, failure));
      refresh();
    },
    spent: (tokens) => ax.spent(tokens),
    abort: (sessionID) => api.client.session.abort({ sessionID }),
  });
  const dialogs = trackDialogs(api, rootOf);
  const files = trackFiles(api, {
    edited: (paths) => ax.edited(paths),
    toolRuns: (now) => ax.toolRuns(now),
    bound: () => bound,
    choice: (sessionID) => choice(api, footer, sessionID),
  });

  const ax = link({
    wake,
    ...(settings.warnsInTurn && { warn: files.warn }),
    find: wakes.find,
    recall: wakes.recall,
    interrupt,
    answer: (dialog, denial) => dialogs.answer(shown, dialog, denial),
    bound(conversation) {
      if (conversation !== bound) news.length = 0;
      bound = conversation;
      refresh();
    },
    tell: (message) => api.ui.toast({ title: "AX", message, variant: "warning", duration: 8000 }),
  });
  api.lifecycle.onDispose(ax.close);
  const lacking = firstMissing(api, NEEDED);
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
    if (opening && shown && toolsChecked && api.state.ready !== false) submitOpening();
    if (turns.running(shown) || Date.now() - openingSince > OPENING_MILLISECONDS) openingSince = 0;
    // No event says that the person has used /mcps.
    const listed = api.state.mcp?.().find((server) => server.name === "ax")?.status;
    if (listed !== listedStatus) {
      listedStatus = listed;
      quietly(checkTools);
    }
    const deferred = obstacle();
    ax.show({ conversation: shown, tools, deferred, steers: !deferred, ...permissions(api, footer, shown) });
    ax.show({ background: hasBackground() });
    if (shown === bound) for (const tell of news.splice(0)) tell();
    showTurn();
    retitle(shown, shown === bound);
  }

  function showTurn() {
    if (turns.running(shown)) ax.turnStarted();
    else if (ax.inTurn()) ax.turnEnded(null); // in a session that does not have the name
    if (turns.retry(shown)) ax.turnRetrying(turns.retry(shown));
    else ax.modelAnswered();
    ax.dialogs(dialogs.openIn(shown));
    const working = Boolean(shown) && (api.state.session.status(shown)?.type ?? "idle") !== "idle";
    ax.work("starting", (working && !turns.running(shown)) || Boolean(shown && (opening || openingSince)));
  }

  // Only Kilo has processes. Its list also has the lasting ones of other sessions.
  function hasBackground() {
    const processes = (shown && api.state.session.processes?.(shown)) || [];
    return (
      processes.some(({ sessionID, status }) => sessionID === shown && LIVE_PROCESS.includes(status)) ||
      turns.sessions().some((id) => id !== shown && rootOf(id) === shown)
    );
  }

  function obstacle() {
    if (shown && api.state.session.get(shown)?.revert)
      return `a wake would make ${settings.name}'s /undo final. It waits for /redo or a prompt.`;
    return shown && api.route.current.params?.sessionID !== shown
      ? `${settings.name} shows another view, where a wake would not be seen.`
      : "";
  }

  function submitOpening() {
    const text = opening;
    [opening, openingSince] = ["", Date.now()];
    const message = `${settings.title} did not take your --prompt. Type it again: ${text}`;
    submit(api, shown, text, choice(api, footer, shown)).catch(() =>
      api.ui.toast({ title: "AX", message, variant: "error", duration: 20_000 }),
    );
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
    await pause(2000);
    creating = false;
  }

  async function serverStatus() {
    return (await api.client.mcp.status().catch(() => ({}))).data?.ax?.status;
  }

  // OpenCode does not restart a dead MCP server unless it is asked to.
  async function checkTools() {
    const status = await serverStatus();
    tools = status === "connected";
    toolsChecked = true;
    const off = status === "disabled";
    ax.show({ problem: off ? "its MCP server `ax` is turned off. Turn it on with /mcps." : "" });
    refresh();
    reconnectPause = tools ? 250 : Math.min(reconnectPause * 2, 10_000);
    if (tools) return;
    if (status === "failed") {
      // One at a time, since a second bridge would replace the first under a running turn.
      reconnecting ??= api.client.mcp.connect({ name: "ax" }).catch(() => {});
      await reconnecting;
      reconnecting = null;
    }
    clearTimeout(toolsTimer);
    toolsTimer = setTimeout(checkTools, reconnectPause).unref();
  }

  async function wake(offer) {
    // On a busy machine, the event that the bridge has died can come after the next wake.
    if ((await serverStatus()) !== "connected") await checkTools();
    refresh();
    return ax.mayWake(offer) ? wakes.send(offer) : "declined";
  }

  async function interrupt() {
    const sessionID = bound;
    if (!turns.running(sessionID)) return "needless";
    const withDialogs = dialogs.familyOf(sessionID);
    // An abort first waits for the subagents to end, while their parent goes on to its next request. A second does not.
    const aborts = await Promise.all([
      api.client.session.abort({ sessionID }),
      api.client.session.abort({ sessionID }),
    ]);
    if (!aborts.some(({ data }) => data)) return "failed";
    // An abort leaves a dialog on the screen.
    await dialogs.rejectAll(withDialogs);
  }

  // The waker takes news only of the session on screen.
  function announce(sessionID, tell) {
    if (sessionID === bound) news.push(tell);
  }

  const events = {
    "session.compacted": ({ sessionID }) => announce(sessionID, ax.compacted),
    "mcp.tools.changed": checkTools,
    "server.instance.disposed": checkTools,
  };
  const quietly = (work) =>
    Promise.resolve()
      .then(work)
      .catch(() => {});
  for (const [type, handle] of [turns.events, wakes.events, files.events, dialogs.events, events].flatMap(
    Object.entries,
  )) {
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
