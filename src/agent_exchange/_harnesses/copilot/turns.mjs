// Following the main agent's turns. Each runs from its first step to `session.idle`.
const DIALOG_MILLISECONDS = 250;
const ASKING_TOOLS = ["ask_user", "exit_plan_mode"];

// `ended(ending, failure)` gets each end. `wrapUp(interrupted)` follows it, and the session is busy until that is done.
export function trackTurns(session, { changed, ended, wrapUp }) {
  const runningTools = new Map(); // their names, by call
  let running = false;
  let compacting = false;
  let closing = 0;
  let asking = false;
  let failure, dialogTimer;

  function begin() {
    running = true;
    // No event tells an extension that an approval has opened.
    dialogTimer ??= setInterval(lookForDialog, DIALOG_MILLISECONDS);
  }

  async function lookForDialog() {
    const { items } = await session.rpc.permissions.pendingRequests();
    asking = running && items.length > 0;
    changed();
  }

  async function end({ aborted }) {
    if (running) ended(aborted ? "interrupted" : failure ? "failed" : "completed", failure);
    dialogTimer = clearInterval(dialogTimer);
    [running, asking, failure] = [false, false, undefined];
    runningTools.clear();
    closing++;
    await wrapUp(Boolean(aborted)).catch(() => {});
    closing--;
  }

  const events = {
    "user.message": begin,
    "assistant.turn_start": begin,
    "assistant.message": () => (failure = undefined), // the turn has got over it
    "session.error": ({ statusCode, message }) => (failure = running ? { status: statusCode, detail: message } : undefined),
    "session.idle": end,
    "tool.execution_start": ({ toolCallId, toolName }) => runningTools.set(toolCallId, toolName),
    "tool.execution_complete": ({ toolCallId }) => runningTools.delete(toolCallId),
    "session.compaction_start": () => (compacting = true),
    "session.compaction_complete": () => (compacting = false),
  };
  for (const [type, handle] of Object.entries(events)) {
    session.on(type, async ({ data, agentId }) => {
      if (!agentId) await handle(data);
      changed();
    });
  }

  return {
    // An opening prompt can start its turn before the extension has joined.
    async catchUp() {
      if ((await session.rpc.metadata.isProcessing()).processing) begin();
      changed();
    },
    isBusy: () => running || compacting || closing > 0,
    isWaiting: () => asking || [...runningTools.values()].some((name) => ASKING_TOOLS.includes(name)),
    toolRuns: () => runningTools.size > 0,
  };
}
