// What Copilot does in the main agent's turns. Each runs from its first step to `session.idle`.
const DIALOG_MILLISECONDS = 250;
const ASKING_TOOLS = ["ask_user", "exit_plan_mode"];

/** @param {import("./ax-link.mjs").Link} ax */
export function trackTurns(session, ax) {
  const runningTools = new Set();
  let failure, dialogTimer;

  function begin() {
    ax.turnStarted();
    // No event tells an extension that an approval has opened.
    dialogTimer ??= setInterval(lookForDialog, DIALOG_MILLISECONDS);
  }

  async function lookForDialog() {
    const { items } = await session.rpc.permissions.pendingRequests();
    ax.dialog("approval", ax.inTurn() && items.length > 0);
  }

  /** @type {Record<string, (data: any) => void>} */
  const events = {
    "user.message": begin,
    "assistant.turn_start": begin,
    "assistant.message"() {
      failure = undefined; // the turn has got over it
    },
    "session.error"({ statusCode, message }) {
      if (ax.inTurn()) failure = { status: statusCode, detail: message };
    },
    "session.idle"({ aborted }) {
      if (ax.inTurn()) ax.turnEnded(aborted ? "interrupted" : failure ? "failed" : "completed", failure);
      clearInterval(dialogTimer);
      dialogTimer = failure = undefined;
      runningTools.clear();
    },
    "tool.execution_start"({ toolCallId, toolName }) {
      runningTools.add(toolCallId);
      ax.dialog(toolCallId, ASKING_TOOLS.includes(toolName));
    },
    "tool.execution_complete"({ toolCallId }) {
      runningTools.delete(toolCallId);
      ax.dialog(toolCallId, false);
    },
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

  return {
    // An opening prompt can start its turn before the extension has joined.
    async catchUp() {
      if ((await session.rpc.metadata.isProcessing()).processing) begin();
    },
    toolRuns: () => runningTools.size > 0,
  };
}
