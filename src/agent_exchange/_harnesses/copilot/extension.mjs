// AX's extension for Copilot CLI. Each session runs it in a process of its own, and only the one on screen is linked
// to the waker. Copilot does not restart an extension, so no error may end this one.
import { renameSync, writeFileSync } from "node:fs";
import { joinSession } from "@github/copilot-sdk/extension"; // Copilot supplies this
import { agentTitle, firstMissing, link, mayRetitle, settings } from "./ax-link.mjs";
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
  "rpc.tasks.list",
  "send",
];
const REREAD_MILLISECONDS = 1000;
const LONGEST_RESTART_MILLISECONDS = 10_000;

process.on("unhandledRejection", () => {}).on("uncaughtException", () => {});

let serverStatus;
let restartPause = 125;

// Copilot does not pass a server's instructions on to the model.
const session = await joinSession({ systemMessage: { mode: "append", content: settings.instructions } });
const conversation = session.sessionId;
const ax = link(
  {
    async wake(wake) {
      // The server answers one request at a time, and a running tool may be a long call to it.
      if (!turns.toolRuns() && !(await serverAnswers())) return "declined";
      return (await isOnScreen()) && ax.mayWake(wake) ? wakes.send(wake) : "declined";
    },
    find: (wake) => wakes.find(wake),
    warn: leaveWarning,
    tell: (text) => draw(session, `AX: ${text}`, "warning"),
    async interrupt() {
      const endsTurn = ax.inTurn();
      await session.rpc.abort({});
      if (!endsTurn) return "done";
    },
    async bound(bound) {
      if (bound !== conversation) return;
      const { name } = await session.rpc.name.get();
      if (mayRetitle(name)) await session.rpc.name.set({ name: agentTitle });
    },
  },
  Number(process.env.COPILOT_EXTENSION_PARENT_PID),
);
ax.close(); // until the session is known to be on screen
ax.show({ conversation, steers: true });
const wakes = trackWakes(session, ax, () => turns.hasBackground());
const turns = trackTurns(session, ax);

// The hook that follows a tool call passes each such file on to the model.
function leaveWarning(text) {
  const draft = new URL(`./warning-${process.pid}`, import.meta.url);
  writeFileSync(draft, text, { mode: 0o600 });
  renameSync(draft, `${settings.warnings}${conversation}.${process.hrtime.bigint()}`);
}

// `connection` is private, but nothing public says which session is on screen.
async function isOnScreen() {
  return (await session.connection.sendRequest("session.getForeground", {})).sessionId === conversation;
}

async function followScreen() {
  if (await isOnScreen()) ax.reopen();
  else ax.close();
}

// Copilot does not restart a dead MCP server unless it is asked to.
function setServerStatus(status) {
  serverStatus = status;
  restartPause = status === "connected" ? 125 : restartPause;
  if (status === "failed") {
    restartPause = Math.min(restartPause * 2, LONGEST_RESTART_MILLISECONDS);
    setTimeout(restartServer, restartPause);
  }
  const isOff = ["disabled", "stopped", "not_configured"].includes(status);
  const problem = isOff ? "its MCP server `ax` is turned off. Turn it on with /mcp." : "";
  ax.show({ tools: status === "connected", problem });
}

function restartServer() {
  if (serverStatus === "failed") session.rpc.mcp.restartServer({ serverName: "ax" }).finally(readServerStatus);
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
  ax.show(manner === "plan" ? { permission_mode: "plan", level: "confined" } : { permission_mode: mode, level });
}

const lacking = firstMissing(session, NEEDED);
if (lacking) {
  ax.lacks(lacking);
  ax.reopen();
} else {
  session.on(
    "session.mcp_server_status_changed",
    ({ data }) => data.serverName === "ax" && setServerStatus(data.status),
  );
  session.on("session.mcp_servers_loaded", readServerStatus);
  session.on("session.permissions_changed", readPermissionMode);
  session.on("session.mode_changed", readPermissionMode);
  session.on(
    "tool.execution_complete",
    ({ data }) => data.fileEdits?.length && ax.edited(data.fileEdits.map(({ path }) => path)),
  );
  // This replaces a handler of the SDK's, which only serves listeners that an extension cannot add.
  session.connection.onNotification("session.lifecycle", ({ type }) => /ground$/.test(type) && followScreen());
  // The first report has to have the level and the turn.
  await Promise.allSettled([readPermissionMode(), turns.catchUp()]);
  await Promise.allSettled([followScreen(), readServerStatus()]);
}
