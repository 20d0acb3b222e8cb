// Following turns. Each ends once, though OpenCode may say "idle" twice, and before it says why.
const SETTLE_MILLISECONDS = 100;
// OpenCode retries for as long as the provider asks, which can be days. A shorter stretch is not worth a report.
const RETRY_MILLISECONDS = 4000;
// A retry comes with words, and no status.
const CAUSES = {
  billing: /balance|billing|credit|payment/i,
  rate_limit: /rate.?limit|too many requests|usage (limit|exceeded)|quota|\b429\b/i,
};

// `report(sessionID, ending, failure)` gets each end, and each long stretch of retries.
// `wrapUp(sessionID, interrupted)` follows an end, and the session counts as running until it is done.
export function trackTurns(report, wrapUp) {
  const turns = new Map(); // by session
  const closing = new Set();

  async function end(sessionID) {
    const turn = turns.get(sessionID);
    clearTimeout(turn.timer);
    turns.delete(sessionID);
    closing.add(sessionID);
    const [ending, failure] = endingOf(turn);
    if (ending) report(sessionID, ending, failure);
    await wrapUp(sessionID, ending === "interrupted").catch(() => {});
    closing.delete(sessionID);
  }

  function retrying(sessionID, turn, { attempt, message, next }) {
    if (attempt === 1 || !turn.retries) turn.retries = { since: Date.now() };
    if (turn.retries.reported || next - turn.retries.since < RETRY_MILLISECONDS) return;
    turn.retries.reported = true;
    report(sessionID, "failed", { cause: Object.keys(CAUSES).find((cause) => CAUSES[cause].test(message)), detail: message });
  }

  function endSoon(sessionID, turn) {
    turn.timer ??= setTimeout(end, SETTLE_MILLISECONDS, sessionID).unref();
  }

  const events = {
    "session.status"({ sessionID, status }) {
      let turn = turns.get(sessionID);
      if (status.type === "idle") {
        if (turn?.hasQueue) turn.isPaused = true;
        else if (turn) endSoon(sessionID, turn);
        return;
      }
      if (turn?.timer) end(sessionID);
      if (!turns.has(sessionID)) turns.set(sessionID, (turn = {}));
      if (status.type === "retry") retrying(sessionID, turn, status);
    },
    // These two are Kilo's. It goes idle for a moment before it takes a queued prompt, and the work then goes on.
    "session.queue.changed"({ sessionID, queued }) {
      const turn = turns.get(sessionID) ?? {};
      turn.hasQueue = queued.length > 0;
      if (turn.isPaused && !turn.hasQueue) endSoon(sessionID, turn);
    },
    "session.turn.open"({ sessionID }) {
      const turn = turns.get(sessionID);
      if (turn?.isPaused) [turn.isPaused, turn.timer] = [false, clearTimeout(turn.timer)];
    },
    "message.updated"({ info }) {
      const turn = turns.get(info.sessionID);
      if (!turn || info.role !== "assistant" || info.id < turn.step?.id) return;
      if (info.id !== turn.step?.id) turn.error = undefined; // the turn has got over it, as by a compaction
      turn.step = info;
      turn.prompted ||= !info.summary;
    },
    "message.part.updated"({ part }) {
      if (part.type === "compaction" && part.auto && turns.has(part.sessionID)) turns.get(part.sessionID).prompted = true;
    },
    "session.error"({ sessionID, error }) {
      if (turns.has(sessionID)) turns.get(sessionID).error ??= error;
    },
  };
  return { events, running: (sessionID) => turns.has(sessionID) || closing.has(sessionID) };
}

// Empty for what was no turn: a `/compact`, or the person's own `!command`.
function endingOf({ step, prompted, retries, error = step?.error }) {
  if (step && !prompted) return [];
  if (error?.name === "MessageAbortedError") return ["interrupted"];
  if (error) {
    const cause = error.name === "ProviderAuthError" ? "sign_in" : undefined;
    return ["failed", { cause, status: error.data?.statusCode, detail: error.data?.message ?? error.name }];
  }
  // It stopped between steps or retries: the person interrupted it, or rejected a dialog.
  if (!step || step.finish === "tool-calls" || (retries && !step.finish)) return ["interrupted"];
  return step.finish ? ["completed"] : [];
}
