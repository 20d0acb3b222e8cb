// What Copilot does in the main agent's turns. Each runs from its first step to `assistant.idle`, as `session.idle`
// does not come while a command or a subagent runs in the background.
import { spellOut } from "./ax-link.mjs";

const DIALOG_MILLISECONDS = 250;
const ASKING_TOOLS = ["ask_user", "exit_plan_mode"];
// By the error's code, or else by its type. The others only pass on the provider's words.
const CAUSES = {
  user_weekly_rate_limited: "usage_limit",
  billing_not_configured: "billing",
  quota_exceeded: "usage_limit",
  session_quota_exceeded: "usage_limit",
  authentication: "sign_in",
  policy: "policy",
  context_limit: "context",
};

/** @param {import("./ax-link.mjs").Link} ax */
export function trackTurns(session, ax) {
  const runningTools = new Map(); // the main agent's, by call
  let failure, dialogTimer;
  let hasBackground = false;

  function begin() {
    ax.turnStarted();
    watchDialogs();
  }

  // No event tells an extension that an approval has opened.
  function watchDialogs() {
    dialogTimer ??= setInterval(lookForDialogs, DIALOG_MILLISECONDS).unref();
  }

  async function lookForDialogs() {
    const { items } = await session.rpc.permissions.pendingRequests();
    const isAtWork = ax.inTurn() || hasBackground;
    const open = new Map(isAtWork ? items.map(({ requestId, request }) => [requestId, describe(request)]) : []);
    for (const [id, { toolName, arguments: input }] of runningTools) {
      if (ASKING_TOOLS.includes(toolName)) open.set(id, { tool: toolName, detail: spellOut(input) });
    }
    ax.dialogs(open);
    if (!isAtWork) dialogTimer = clearInterval(dialogTimer);
  }

  async function lookForBackground() {
    const { tasks } = await session.rpc.tasks.list();
    hasBackground = tasks.some(({ status }) => status === "running");
    ax.show({ background: hasBackground });
    if (hasBackground) watchDialogs();
  }

  function count({ inputTokens = 0, cacheReadTokens = 0, outputTokens = 0 }) {
    ax.spent({ input: inputTokens, cached: cacheReadTokens, output: outputTokens });
  }

  /** @type {Record<string, (data: any) => void>} */
  const events = {
    "user.message": begin,
    "assistant.turn_start": begin,
    "assistant.message"({ content }) {
      failure = undefined; // the turn has got over it
      if (content) ax.said(content);
    },
    "session.error"({ errorCode, errorType, statusCode, message }) {
      const cause = CAUSES[errorCode] ?? CAUSES[errorType];
      if (ax.inTurn()) failure = { cause, status: statusCode, detail: message, body: errorCode };
    },
    "assistant.idle"({ aborted }) {
      if (ax.inTurn()) ax.turnEnded(aborted ? "interrupted" : failure ? "failed" : "completed", failure);
      failure = undefined;
      runningTools.clear();
    },
    "tool.execution_start": (call) => runningTools.set(call.toolCallId, call),
    "tool.execution_complete": ({ toolCallId }) => runningTools.delete(toolCallId),
    "session.compaction_start": () => ax.work("compaction", true),
    "session.compaction_complete"({ success }) {
      if (success) ax.compacted();
      ax.work("compaction", false);
    },
  };
  for (const [type, handle] of Object.entries(events)) {
    session.on(type, ({ data, agentId }) => {
      if (!agentId) handle(data);
      ax.toolRuns(runningTools.size > 0);
    });
  }
  session.on("session.background_tasks_changed", lookForBackground);
  session.on("assistant.usage", ({ data }) => count(data));
  session.on("session.compaction_complete", ({ data }) => count(data.compactionTokensUsed ?? {}));

  return {
    // An opening prompt can start its turn before the extension has joined.
    async catchUp() {
      if ((await session.rpc.metadata.isProcessing()).processing) begin();
    },
    hasBackground: () => hasBackground,
    toolRuns: () => runningTools.size > 0,
  };
}

// Each kind of request has fields of its own. Those that only steer Copilot's dialog are left out.
function describe({ kind, toolName, fullCommandText: command, ...fields }) {
  const said = Object.entries(fields).filter(([key]) => !/^(toolCallId|commandIdentifiers|canOffer.*)$/.test(key));
  return { tool: toolName ?? kind, detail: spellOut({ command, ...Object.fromEntries(said) }) };
}
