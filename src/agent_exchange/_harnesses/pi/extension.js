// AX's extension for Pi, which loads it anew for each session.
import { homedir } from "node:os";
import { isContextOverflow } from "@earendil-works/pi-ai"; // Pi supplies this
import { agentTitle, firstMissing, link, mayRetitle, settings, spellOut } from "./ax-link.mjs";
import { watchTools } from "./tools.mjs";

const NEEDED = ["getActiveTools", "registerMcpServer", "sendMessage"];
const READING_TOOLS = ["read", "grep", "find", "ls"];
const SHUTDOWN_MILLISECONDS = 250;

export default function (pi) {
  const [command, ...args] = settings.bridge;
  pi.registerMcpServer?.("ax", { command, args, exposure: "direct" });
  pi.on("session_start", (_, context) => start(pi, context));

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
  const runningTools = new Map(); // by call
  const previews = new Map(); // by attempt: of the wakes that are still to be taken
  let lastAnswer, abortTimer;
  let counted = context.sessionManager.getEntries().length;

  const ax = link({
    // A wake is a custom message, and its receipt is its entry in the session.
    wake(wake) {
      if (!tools.check() || !ax.mayWake(wake) || context.isIdle() === ax.inTurn()) return "declined";
      previews.set(wake.attempt, wake.preview);
      const message = { customType: "ax", content: wake.text, display: true, details: { attempt: wake.attempt } };
      pi.sendMessage(message, { triggerTurn: true, deliverAs: "steer" });
    },
    // An interruption empties Pi's queue. Any other turn ends only once that queue has run.
    find(wake) {
      if (wake.conversation !== conversation) return "uncertain";
      if (context.sessionManager.getEntries().some(({ details }) => details?.attempt === wake.attempt))
        return "accepted";
      return context.isIdle() ? "declined" : "pending";
    },
    // Without `triggerTurn: false`, the model would be asked again just for this.
    warn: (content) => pi.sendMessage({ customType: "ax-warning", content, display: false }, { triggerTurn: false }),
    tell: (text) => context.ui.notify(`AX: ${text}`, "warning"),
    interrupt() {
      if (context.isIdle()) return "needless";
      context.abort();
      if (!ax.inTurn()) return "done";
    },
    bound(bound) {
      if (bound === conversation && mayRetitle(pi.getSessionName())) pi.setSessionName(agentTitle);
    },
  });
  pi.on("session_shutdown", () => {
    clearTimeout(abortTimer);
    countTokens();
    ax.close();
  });
  const lacking = firstMissing(pi, NEEDED);
  if (lacking) return ax.lacks(lacking);
  const tools = watchTools(pi, ax.show);

  // Pi has no other mode than its default, but it can be left with only the tools that read.
  function showLevel() {
    const onlyReads = pi.getActiveTools().every((name) => READING_TOOLS.includes(name) || name.startsWith("mcp__ax__"));
    ax.show({ permission_mode: "never asks", level: onlyReads ? "confined" : "ordinary" });
  }

  // Not only answers use tokens: so do summaries, and the subagents of other extensions.
  function countTokens() {
    const entries = context.sessionManager.getEntries();
    for (const { message, usage = message?.usage } of entries.slice(counted)) {
      if (!usage) continue;
      const { input, cacheRead, cacheWrite, output } = usage;
      ax.spent({ input: input + cacheRead + cacheWrite, cached: cacheRead, output });
    }
    counted = entries.length;
  }

  function endTurn(aborted) {
    abortTimer = clearTimeout(abortTimer);
    runningTools.clear();
    ax.turnEnded(
      aborted ? "interrupted" : lastAnswer?.stopReason === "error" ? "failed" : "completed",
      failureIn(lastAnswer),
    );
    tools.check();
  }

  /** @type {Record<string, (event: any) => void>} */
  const events = {
    // Pi does not pass a server's instructions on to the model.
    before_agent_start({ systemPromptOptions }) {
      systemPromptOptions.sections.ax = settings.instructions;
    },
    agent_start() {
      if (abortTimer) endTurn(true);
      ax.turnStarted();
    },
    message_end({ message }) {
      if (message.role === "assistant") {
        lastAnswer = message;
        for (const { type, text } of message.content) if (type === "text") ax.said(text);
      }
      if (message.customType !== "ax") return;
      const { attempt } = message.details;
      const preview = previews.get(attempt);
      previews.delete(attempt);
      ax.taken(attempt);
      // A notice is drawn, and never sent to the model.
      if (preview) setImmediate(() => context.ui.notify(preview, "info"));
    },
    agent_settled({ aborted }) {
      // Pi also aborts a turn just before it shuts a session down, and that is no interruption.
      if (aborted) abortTimer = setTimeout(endTurn, SHUTDOWN_MILLISECONDS, true);
      else endTurn(false);
    },
    tool_execution_start: (call) => runningTools.set(call.toolCallId, call),
    tool_execution_end: ({ toolCallId }) => runningTools.delete(toolCallId),
    tool_result({ toolName, input, isError }) {
      // These are the two short forms that Pi takes in a path.
      if (!isError && ["edit", "write"].includes(toolName))
        ax.edited([input.path.replace(/^@/, "").replace(/^~(?=\/)/, homedir)]);
    },
    // Pi gives only a dialog's title. An extension that guards tools asks about the call that started last.
    ui_prompt_start({ title }) {
      const call = [...runningTools.values()].at(-1);
      ax.dialog("", true, { tool: call?.toolName, detail: [title, spellOut(call?.args)].filter(Boolean).join("\n") });
    },
    ui_prompt_end: () => ax.dialog("", false),
    session_before_compact: () => ax.work("compaction", true),
    session_compact_failed: () => ax.work("compaction", false),
    session_compact() {
      ax.compacted();
      ax.work("compaction", false);
    },
  };
  for (const [type, handle] of Object.entries(events)) {
    pi.on(type, (event) => {
      countTokens();
      handle(event);
      ax.toolRuns(runningTools.size > 0);
      showLevel();
    });
  }
  ax.show({ conversation, steers: true });
  showLevel();
}

// Pi keeps only the provider's words, which begin with the HTTP status where there is one.
function failureIn(answer) {
  const detail = answer?.errorMessage;
  const cause = detail && isContextOverflow(answer) ? "context" : undefined;
  return { cause, status: Number(detail?.match(/\b[45]\d\d\b/)?.[0]) || undefined, detail };
}
