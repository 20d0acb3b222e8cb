// Sending wakes, and looking for them. `send` only queues one. Its receipt is the event `user.message`.
import { draw } from "./drawing.mjs";

const isEventOf = (wake, { type, data }) => type === "user.message" && data.content.startsWith(wake.heading);

/** @param {import("./ax-link.mjs").Link} ax */
export function trackWakes(session, ax, hasBackground) {
  const untaken = new Map(); // by attempt
  let isSending = false;

  session.on("user.message", (event) => {
    const wake = [...untaken.values()].find((wake) => isEventOf(wake, event));
    if (!wake) return;
    untaken.delete(wake.attempt);
    ax.taken(wake.attempt);
    if (wake.preview) draw(session, wake.preview);
  });

  return {
    async send(wake) {
      untaken.set(wake.attempt, wake);
      isSending = true;
      try {
        // Its queue waits for the work in the background too.
        await session.send({ prompt: wake.text, mode: wake.urgent || hasBackground() ? "immediate" : "enqueue" });
      } finally {
        isSending = false;
      }
    },
    // An interruption can empty Copilot's queue.
    async find(wake) {
      if (wake.conversation !== session.sessionId) return "uncertain";
      if (isSending) return "pending";
      if (!untaken.has(wake.attempt)) untaken.set(wake.attempt, wake); // an earlier extension sent it
      const { items, steeringMessages } = await session.rpc.queue.pendingItems();
      const { processing } = await session.rpc.metadata.isProcessing();
      const isAtWork = hasBackground() ? ax.inTurn() : processing;
      if (items.length || steeringMessages.length || isAtWork) return "pending";
      return (await session.getEvents()).some((event) => isEventOf(wake, event)) ? "accepted" : "declined";
    },
  };
}
