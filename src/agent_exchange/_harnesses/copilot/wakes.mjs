// Sending wakes, and accounting for each. `send` only queues one. Its receipt is the event `user.message`.
import { draw } from "./drawing.mjs";

const RECEIPT_MILLISECONDS = 10_000;

export function trackWakes(session, settle, changed) {
  const out = new Map(); // by attempt: the wakes whose turn has not ended
  const isEventOf = (wake, { type, data }) => type === "user.message" && data.content.startsWith(wake.heading);

  async function send(offer) {
    const wake = { ...offer, taken: false };
    out.set(wake.attempt, wake);
    changed();
    try {
      wake.id = await session.send({ prompt: wake.text, mode: wake.urgent ? "immediate" : "enqueue" });
    } finally {
      wake.isSent = true;
      setTimeout(() => settleIfLost(wake), RECEIPT_MILLISECONDS);
    }
  }

  session.on("user.message", (event) => {
    const wake = [...out.values()].find((wake) => isEventOf(wake, event));
    if (!wake) return;
    wake.taken = true;
    settle(wake.attempt, "accepted");
    if (wake.preview) draw(session, wake.preview);
  });

  async function turnEnded(interrupted) {
    for (const wake of [...out.values()]) {
      if (!wake.taken) await settleIfLost(wake);
      else if (out.delete(wake.attempt) && interrupted) settle(wake.attempt, "cancelled");
    }
  }

  // An interruption can empty Copilot's queue.
  async function settleIfLost(wake) {
    if (wake.taken || !wake.isSent || !out.has(wake.attempt) || (await mayYetRun())) return;
    const hasRun = await isInHistory(wake);
    if (!wake.taken && out.delete(wake.attempt)) settle(wake.attempt, hasRun ? "accepted" : "declined");
    changed();
  }

  async function mayYetRun() {
    const { items, steeringMessages } = await session.rpc.queue.pendingItems();
    return items.length > 0 || steeringMessages.length > 0 || (await session.rpc.metadata.isProcessing()).processing;
  }

  async function isInHistory(wake) {
    return (await session.getEvents()).some((event) => isEventOf(wake, event));
  }

  // For a wake that an earlier link or an earlier copy of this extension sent.
  async function recall(wake) {
    if (out.has(wake.attempt)) return out.get(wake.attempt).taken ? "accepted" : "pending";
    if (wake.conversation !== session.sessionId) return wake.outcome === "accepted" ? "accepted" : "uncertain";
    if (await isInHistory(wake)) return "accepted";
    out.set(wake.attempt, { ...wake, taken: false, isSent: true });
    await settleIfLost(out.get(wake.attempt));
  }

  return { send, turnEnded, recall, areOut: () => out.size > 0 };
}
