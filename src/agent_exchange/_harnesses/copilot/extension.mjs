// AX's extension for Copilot CLI. Each session runs it in a process of its own, and only the one on screen is linked
// to the waker. Copilot does not restart an extension, so no error may end this one.
import { renameSync, writeFileSync } from "node:fs";
import { joinSession } from "@github/copilot-sdk/extension"; // Copilot supplies this
import { agentTitle, firstMissing, link, mayRetitle, settings, until } from "./ax-link.mjs";
import { draw } from "./drawing.mjs";
import { trackTurns } from "./turns.mjs";
import { trackWakes } from "./wakes.mjs";

const NEEDED = [
  "connection.onNotification",
  "connection.sendRequest",
  "getEvents",
  "rpc.abort",
  "rpc.mcp.list",
  "rpc.mcp.listTools",
  "rpc.mcp.restartServer",
  "rpc.mode.get",
  "rpc.permissions.getMode",
  "rpc.permissions.pendingRequests",
  "rpc.queue.pendingItems",
  "send",
];
const INTERRUPT_MILLISECONDS = 5000;
const REREAD_MILLISECONDS = 1000;
const LONGEST_RESTART_MILLISECONDS = 10_000;

process.on("unhandledRejection", () => {}).on("uncaughtException", () => {});

let ax; // the link, while this session is on screen
let serverStatus;
let restartPause = 125;
let permissions = {};

// Copilot does not pass a server's instructions on to the model.
const session = await joinSession({ systemMessage: { mode: "append", content: settings.instructions } });
const conversation = session.sessionId;
const wakes = trackWakes(session, (attempt, outcome) => ax?.settle(attempt, outcome), show);
const turns = trackTurns(session, {
  changed: show,
  ended: (...ending) => ax?.turnEnded(...ending),
  wrapUp: wakes.turnEnded,
});

// The hook that follows a tool call passes each such file on to the model.
function leaveWarning(text) {
  const draft = new URL(`./warning-${process.pid}`, import.meta.url);
  writeFileSync(draft, text, { mode: 0o600 });
  renameSync(draft, `${settings.warnings}${conversation}.${process.hrtime.bigint()}`);
}

function show() {
  const state = turns.isWaiting() ? "waiting" : turns.isBusy() || wakes.areOut() ? "busy" : "idle";
  const isOff = ["disabled", "stopped", "not_configured"].includes(serverStatus);
  ax?.show({
    conversation,
    state,
    tools: serverStatus === "connected",
    problem: isOff ? "its MCP server `ax` is turned off. Turn it on with /mcp." : "",
    // An Esc at a dialog drops whatever is queued, so mail waits in AX.
    deferred: state === "idle" ? "" : `${settings.name} is at work, and only urgent mail reaches Copilot CLI during a turn.`,
    steers: state === "busy",
    ...permissions,
  });
  ax?.toolRuns(turns.toolRuns());
  return state;
}

// `connection` is private, but nothing public says which session is on screen.
async function isOnScreen() {
  return (await session.connection.sendRequest("session.getForeground", {})).sessionId === conversation;
}

function setOnScreen(now) {
  if (!now) ax = void ax?.close();
  else ax ??= link(handlers, Number(process.env.COPILOT_EXTENSION_PARENT_PID));
  show();
}

const handlers = {
  async wake(offer) {
    // The server answers one request at a time, and a running tool may be a long call to it.
    if (!turns.toolRuns() && !(await serverAnswers())) return "declined";
    const state = (await isOnScreen()) && offer.conversation === conversation && show();
    return state === "idle" || (state === "busy" && offer.urgent) ? wakes.send(offer) : "declined";
  },
  recall: wakes.recall,
  warn: leaveWarning,
  tell: (text) => draw(session, `AX: ${text}`, "warning"),
  async interrupt() {
    await until(() => turns.isBusy() || !wakes.areOut(), INTERRUPT_MILLISECONDS); // a wake is about to start a turn
    if (!turns.isBusy()) return "needless";
    await session.rpc.abort({});
    return (await until(() => !turns.isBusy(), INTERRUPT_MILLISECONDS)) ? "done" : "failed";
  },
  async bound(bound) {
    if (bound !== conversation) return;
    const { name } = await session.rpc.name.get();
    if (mayRetitle(name)) await session.rpc.name.set({ name: agentTitle });
  },
};

// Copilot does not restart a dead MCP server unless it is asked to.
function setServerStatus(status) {
  serverStatus = status;
  restartPause = status === "connected" ? 125 : restartPause;
  if (status === "failed") {
    restartPause = Math.min(restartPause * 2, LONGEST_RESTART_MILLISECONDS);
    setTimeout(() => serverStatus === "failed" && session.rpc.mcp.restartServer({ serverName: "ax" }).finally(readServerStatus), restartPause);
  }
  show();
}

async function readServerStatus() {
  setServerStatus((await session.rpc.mcp.list()).servers.find(({ name }) => name === "ax")?.status);
}

// Copilot calls a dead server connected for another 0.6 s. A model that is woken then could not read its mail.
async function serverAnswers() {
  try {
    await session.rpc.mcp.listTools({ serverName: "ax" });
    return true;
  } catch {
    if (serverStatus === "connected") setServerStatus("silent");
    setTimeout(() => serverStatus === "silent" && readServerStatus(), REREAD_MILLISECONDS);
    return false;
  }
}

async function readPermissionMode() {
  const [{ mode }, manner] = await Promise.all([session.rpc.permissions.getMode(), session.rpc.mode.get()]);
  const level = mode === "allow-all" ? "unguarded" : "ordinary";
  permissions = manner === "plan" ? { permission_mode: "plan", level: "confined" } : { permission_mode: mode, level };
  show();
}

const lacking = firstMissing(session, NEEDED);
if (lacking) {
  setOnScreen(true);
  ax.lacks(lacking);
} else {
  session.on("session.mcp_server_status_changed", ({ data }) => data.serverName === "ax" && setServerStatus(data.status));
  session.on("session.mcp_servers_loaded", readServerStatus);
  session.on("session.permissions_changed", readPermissionMode);
  session.on("session.mode_changed", readPermissionMode);
  session.on("session.compaction_complete", ({ data, agentId }) => data.success && !agentId && ax?.compacted());
  session.on("tool.execution_complete", ({ data }) => data.fileEdits?.length && ax?.edited(data.fileEdits.map(({ path }) => path)));
  // This replaces a handler of the SDK's, which only serves listeners that an extension cannot add.
  session.connection.onNotification("session.lifecycle", ({ type }) => /ground$/.test(type) && isOnScreen().then(setOnScreen));
  await Promise.allSettled([readPermissionMode()]); // first, so that no report lacks the level
  await Promise.allSettled([isOnScreen().then(setOnScreen), readServerStatus(), turns.catchUp()]);
}
