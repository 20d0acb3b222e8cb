// AX's extension for Pi, which loads it anew for each session.
import { homedir } from "node:os";
import { agentTitle, firstMissing, link, mayRetitle, settings, until } from "./ax-link.mjs";
import { watchTools } from "./tools.mjs";
import { trackWakes } from "./wakes.mjs";

const NEEDED = ["getActiveTools", "registerMcpServer", "sendMessage"];
const READING_TOOLS = ["read", "grep", "find", "ls"];
const INTERRUPT_MILLISECONDS = 5000;
const SHUTDOWN_MILLISECONDS = 250;

export default function (pi) {
  const [command, ...args] = settings.bridge;
  pi.registerMcpServer?.("ax", { command, args, exposure: "direct" });
  pi.on("session_start", (event, context) => start(pi, context));

  // Pi asks before no tool, and a launch needs the person's say.
  pi.on("tool_call", async ({ toolName, input }, { ui, signal }) => {
    if (toolName !== "mcp__ax__spawn_agent") return;
    if (!(await ui.confirm("Allow AX to open a new agent?", JSON.stringify(input), { signal }))) {
      return { block: true, reason: "The person declined." };
    }
  });
}

function start(pi, context) {
  const conversation = context.sessionManager.getSessionId();
  const runningTools = new Set();
  let running = false;
  let compacting = false;
  let asking = false;
  let lastAnswer, abortTimer;

  const wakes = trackWakes(pi, context, (attempt, outcome) => ax.settle(attempt, outcome));
  const ax = link({
    wake(offer) {
      const canRun = context.isIdle() ? !running && !compacting && !asking : running && offer.urgent;
      if (offer.conversation !== conversation || !canRun || !tools.check()) return "declined";
      wakes.send(offer);
    },
    recall: wakes.recall,
    // Without `triggerTurn: false`, the model would be asked again just for this.
    warn: (content) => pi.sendMessage({ customType: "ax-warning", content, display: false }, { triggerTurn: false }),
    tell: (text) => context.ui.notify(`AX: ${text}`, "warning"),
    async interrupt() {
      if (context.isIdle()) return "needless";
      context.abort();
      return (await until(() => !running, INTERRUPT_MILLISECONDS)) ? "done" : "failed";
    },
    bound(bound) {
      if (bound === conversation && mayRetitle(pi.getSessionName())) pi.setSessionName(agentTitle);
    },
  });
  pi.on("session_shutdown", () => {
    clearTimeout(abortTimer);
    ax.close();
  });
  const lacking = firstMissing(pi, NEEDED);
  if (lacking) return ax.lacks(lacking);
  const tools = watchTools(pi, ax.show);

  function showState() {
    const state = asking ? "waiting" : running || compacting ? "busy" : "idle";
    const deferred = state === "idle" ? "" : `${settings.name} is at work, and only urgent mail reaches Pi during a turn.`;
    // Pi has no other mode than its default, but it can be left with only the tools that read.
    const onlyReads = pi.getActiveTools().every((name) => READING_TOOLS.includes(name) || name.startsWith("mcp__ax__"));
    const level = onlyReads ? "confined" : "ordinary";
    ax.show({ conversation, state, deferred, steers: running && !compacting, permission_mode: "never asks", level });
    ax.toolRuns(runningTools.size > 0);
  }

  function endTurn(aborted) {
    abortTimer = clearTimeout(abortTimer);
    running = false;
    runningTools.clear();
    ax.turnEnded(...endingOf(lastAnswer, aborted));
    wakes.turnEnded(aborted);
    tools.check();
    showState();
  }

  const events = {
    // Pi does not pass a server's instructions on to the model.
    before_agent_start: ({ systemPromptOptions }) => void (systemPromptOptions.sections.ax = settings.instructions),
    agent_start() {
      if (abortTimer) endTurn(true);
      running = true;
    },
    message_end({ message }) {
      if (message.role === "assistant") lastAnswer = message;
      wakes.noticeIn(message);
    },
    agent_settled({ aborted }) {
      // Pi also aborts a turn just before it shuts a session down, and that is no interruption.
      if (aborted) abortTimer = setTimeout(endTurn, SHUTDOWN_MILLISECONDS, true);
      else endTurn(false);
    },
    tool_execution_start: ({ toolCallId }) => void runningTools.add(toolCallId),
    tool_execution_end: ({ toolCallId }) => void runningTools.delete(toolCallId),
    tool_result({ toolName, input, isError }) {
      // These are the two short forms that Pi takes in a path.
      if (!isError && ["edit", "write"].includes(toolName)) ax.edited([input.path.replace(/^@/, "").replace(/^~(?=\/)/, homedir)]);
    },
    ui_prompt_start: () => void (asking = true),
    ui_prompt_end: () => void (asking = false),
    session_before_compact: () => void (compacting = true),
    session_compact_failed: () => void (compacting = false),
    session_compact() {
      compacting = false;
      ax.compacted();
    },
  };
  for (const [type, handle] of Object.entries(events)) {
    pi.on(type, (event) => {
      handle(event);
      showState();
    });
  }
  showState();
}

function endingOf(answer, aborted) {
  if (aborted) return ["interrupted"];
  if (answer?.stopReason !== "error") return ["completed"];
  // Pi keeps only the provider's words, which begin with the HTTP status where there is one.
  const status = Number(answer.errorMessage?.match(/\b[45]\d\d\b/)?.[0]) || undefined;
  return ["failed", { status, detail: answer.errorMessage }];
}
