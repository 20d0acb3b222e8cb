// Sending wakes, and accounting for each. A wake is a custom message, and its receipt is its entry in the session.

export function trackWakes(pi, context, settle) {
  const out = new Map(); // by attempt: the wakes whose turn has not ended

  function send(offer) {
    out.set(offer.attempt, { ...offer, taken: false });
    const message = { customType: "ax", content: offer.text, display: true, details: { attempt: offer.attempt } };
    pi.sendMessage(message, { triggerTurn: true, deliverAs: "steer" });
  }

  function noticeIn({ customType, details }) {
    const wake = customType === "ax" && out.get(details?.attempt);
    if (!wake) return;
    wake.taken = true;
    settle(wake.attempt, "accepted");
    // A notice is drawn, and never sent to the model.
    if (wake.preview) setImmediate(() => context.ui.notify(wake.preview, "info"));
  }

  // An interruption empties Pi's queue. Any other turn ends only once that queue has run.
  function turnEnded(interrupted) {
    for (const { attempt, taken } of out.values()) {
      if (interrupted) settle(attempt, taken ? "cancelled" : "declined");
      if (interrupted || taken) out.delete(attempt);
    }
  }

  // For a wake that an earlier copy of this extension sent. Its queue has ended with it.
  function recall({ attempt, conversation, outcome }) {
    if (conversation !== context.sessionManager.getSessionId()) return outcome === "accepted" ? "accepted" : "uncertain";
    return context.sessionManager.getEntries().some((entry) => entry.details?.attempt === attempt) ? "accepted" : "died";
  }

  return { send, noticeIn, turnEnded, recall };
}
