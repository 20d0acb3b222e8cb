// What OpenCode does in its sessions' turns. Each ends once, though OpenCode may say "idle" twice, and before it says why.
const SETTLE_MILLISECONDS = 100;
// A retry comes with words, and no status.
const CAUSES = {
  billing: /balance|billing|credit|payment/i,
  rate_limit: /rate.?limit|too many requests|usage (limit|exceeded)|quota|\b429\b/i,
};

const MODEL_OUTPUT = ["text", "reasoning", "tool"];

// `ended(sessionID, ending, failure)` gets each end.
export function trackTurns(ended) {
  const turns = new Map(); // by session

  function end(sessionID) {
    const turn = turns.get(sessionID);
    clearTimeout(turn.timer);
    turns.delete(sessionID);
    ended(sessionID, ...endingOf(turn));
  }

  function endSoon(sessionID, turn) {
    turn.timer ??= setTimeout(end, SETTLE_MILLISECONDS, sessionID).unref();
  }

  const events = {
    "session.status"({ sessionID, status }) {
      const turn = turns.get(sessionID);
      if (status.type === "idle") {
        if (turn?.hasQueue) turn.isPaused = true;
        else if (turn) endSoon(sessionID, turn);
        return;
      }
      if (turn?.timer) end(sessionID);
      if (!turns.has(sessionID)) turns.set(sessionID, {});
      if (status.type !== "retry") return;
      const cause = Object.keys(CAUSES).find((cause) => CAUSES[cause].test(status.message));
      turns.get(sessionID).retry = { cause, detail: status.message };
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
      const turn = turns.get(part.sessionID) ?? {};
      if (part.type === "compaction" && part.auto) turn.prompted = true;
      if (part.messageID === turn.step?.id && MODEL_OUTPUT.includes(part.type)) turn.retry = undefined;
    },
    "session.error"({ sessionID, error }) {
      if (turns.has(sessionID)) turns.get(sessionID).error ??= error;
    },
  };
  return { events, running: (sessionID) => turns.has(sessionID), retry: (sessionID) => turns.get(sessionID)?.retry };
}

// Null for what was no turn: a `/compact`, or the person's own `!command`.
function endingOf({ step, prompted, retry, error = step?.error }) {
  if (step && !prompted) return [null];
  if (error?.name === "MessageAbortedError") return ["interrupted"];
  if (error) {
    const cause = error.name === "ProviderAuthError" ? "sign_in" : undefined;
    return ["failed", { cause, status: error.data?.statusCode, detail: error.data?.message ?? error.name }];
  }
  // It stopped between steps or retries: the person interrupted it, or rejected a dialog.
  if (!step || step.finish === "tool-calls" || (retry && !step.finish)) return ["interrupted"];
  return step.finish ? ["completed"] : [null];
}
