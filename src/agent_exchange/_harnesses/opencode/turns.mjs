// What OpenCode does in its sessions' turns. Each ends once, though OpenCode may say "idle" twice, and before it says why.
const SETTLE_MILLISECONDS = 100;
// From a prompt's leaving Kilo's queue until its turn opens, on a busy machine. One that was withdrawn opens none.
const DEQUEUE_MILLISECONDS = 3000;
// Its other errors only pass on the provider's words.
const CAUSES = { ProviderAuthError: "sign_in", ContextOverflowError: "context", ContentFilterError: "policy" };
// OpenCode compacts and tries again for ever, if even a summary leaves no room. Nobody may be watching a woken turn.
const MOST_OVERFLOWS = 3;
const MODEL_OUTPUT = ["text", "reasoning", "tool"];

// `ended(sessionID, {ending, failure, words})` gets each end, and `spent(tokens)` each request's tokens.
export function trackTurns({ ended, spent, abort }) {
  const turns = new Map(); // by session
  const queuing = new Set(); // sessions. A prompt can be queued before the one ahead of it has begun its turn

  function end(sessionID) {
    const turn = turns.get(sessionID);
    clearTimeout(turn.timer);
    turns.delete(sessionID);
    const [ending, failure] = endingOf(turn);
    ended(sessionID, { ending, failure, words: turn.words });
  }

  function endSoon(sessionID, turn) {
    turn.timer ??= setTimeout(end, turn.isPaused ? DEQUEUE_MILLISECONDS : SETTLE_MILLISECONDS, sessionID).unref();
  }

  const events = {
    "session.status"({ sessionID, status }) {
      const turn = turns.get(sessionID);
      if (status.type === "idle") {
        if (turn && queuing.has(sessionID)) turn.isPaused = true;
        else if (turn) endSoon(sessionID, turn);
        return;
      }
      if (turn?.timer) end(sessionID);
      if (!turns.has(sessionID)) turns.set(sessionID, { counted: new Set(), overflows: 0 });
      if (status.type !== "retry") return;
      // At a limit of one of its own plans, it offers an action, and tries again when the provider says.
      const limit = /_limit$/.test(status.action?.reason) && { cause: "usage_limit", resets_at: status.next / 1000 };
      turns.get(sessionID).retry = { detail: status.message, ...limit };
    },
    // These two are Kilo's. It goes idle for a moment before it takes a queued prompt, and the work then goes on.
    "session.queue.changed"({ sessionID, queued }) {
      if (queued.length) return queuing.add(sessionID);
      queuing.delete(sessionID);
      const turn = turns.get(sessionID);
      if (turn?.isPaused) endSoon(sessionID, turn);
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
      if (part.messageID !== turn.step?.id) return; // a fork, for one, repeats the parts that it copies
      if (MODEL_OUTPUT.includes(part.type)) turn.retry = undefined;
      if (MODEL_OUTPUT.includes(part.type) && !turn.step.summary) turn.overflows = 0;
      if (part.type === "text" && !part.synthetic && !turn.step.summary) turn.words = part.text || turn.words;
      if (part.type === "step-finish" && !turn.counted.has(part.id)) {
        turn.counted.add(part.id);
        const { input, output, reasoning, cache } = part.tokens;
        spent({ input: input + cache.read + cache.write, cached: cache.read, output: output + reasoning });
      }
    },
    "session.error"({ sessionID, error }) {
      const turn = turns.get(sessionID);
      if (!turn) return;
      turn.error ??= error;
      if (CAUSES[error?.name] !== "context" || ++turn.overflows < MOST_OVERFLOWS || !turn.isWoken) return;
      turn.gaveUpAt = error;
      return abort(sessionID);
    },
  };
  return {
    events,
    woken: (sessionID) => Object.assign(turns.get(sessionID) ?? {}, { isWoken: true }),
    sessions: () => [...turns.keys()],
    running: (sessionID) => turns.has(sessionID),
    retry: (sessionID) => turns.get(sessionID)?.retry,
  };
}

// Null for what was no turn: a `/compact`, or the person's own `!command`.
function endingOf({ step, prompted, retry, gaveUpAt, error: reported }) {
  const error = gaveUpAt ?? reported ?? step?.error;
  if (step && !prompted) return [null];
  if (error?.name === "MessageAbortedError") return ["interrupted"];
  if (error) {
    const { statusCode: status, message: detail = error.name, responseBody: body } = error.data ?? {};
    return ["failed", { cause: CAUSES[error.name], status, detail, body }];
  }
  // It stopped between steps or retries: the person interrupted it, or rejected a dialog.
  if (!step || step.finish === "tool-calls" || (retry && !step.finish)) return ["interrupted"];
  return step.finish ? ["completed"] : [null];
}
