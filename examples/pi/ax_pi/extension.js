// Pi loads this anew for each session.
import { link, settings } from "./ax-link.mjs";

export default function (pi) {
  /** @type {import("./ax-link.mjs").Link} */
  let ax;
  let timer;
  const [command, ...args] = settings.bridge;
  pi.registerMcpServer?.("ax", { command, args, exposure: "direct" });

  pi.on("session_start", (_, context) => {
    const conversation = context.sessionManager.getSessionId();
    ax = link({
      wake({ attempt, text }) {
        if (!context.isIdle()) return "declined";
        pi.sendMessage({ customType: "ax", content: text, display: true, details: { attempt } }, { triggerTurn: true });
      },
      // A wake that was taken is among the session's entries.
      find(wake) {
        if (wake.conversation !== conversation) return "uncertain";
        const entries = context.sessionManager.getEntries();
        if (entries.some((entry) => entry.details?.attempt === wake.attempt)) return "accepted";
        return context.isIdle() ? "declined" : "pending";
      },
      tell: (text) => context.ui.notify(`AX: ${text}`, "warning"),
    });
    if (!pi.registerMcpServer) ax.lacks("registerMcpServer");
    ax.show({ conversation });
    timer = setInterval(() => ax.show({ tools: pi.getActiveTools().includes("mcp__ax__get_message") }), 250).unref();
  });
  pi.on("session_shutdown", () => {
    clearInterval(timer);
    ax?.close();
  });

  pi.on("agent_start", () => ax.turnStarted());
  pi.on("agent_settled", ({ aborted }) => ax.turnEnded(aborted ? "interrupted" : "completed"));
  pi.on("message_end", ({ message }) => {
    if (message.customType === "ax") ax.taken(message.details.attempt);
  });
  // Pi does not pass a server's instructions on to the model.
  pi.on("before_agent_start", ({ systemPrompt }) => ({ systemPrompt: `${systemPrompt}\n\n${settings.instructions}` }));

  // Pi asks before no tool, and a launch needs the person's say.
  pi.on("tool_call", async ({ toolName, input }, context) => {
    if (toolName !== "mcp__ax__spawn_agent" || (await context.ui.confirm("Open a new agent?", JSON.stringify(input))))
      return;
    return { block: true, reason: "The person declined." };
  });
}
