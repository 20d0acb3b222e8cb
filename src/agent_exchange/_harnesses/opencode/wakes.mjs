// Sending wakes, and accounting for each. OpenCode stores a wake at once, but runs it only if the turn goes on.
/** @typedef {import("./ax-link.mjs").Outcome} Outcome */

// `choice(sessionID)` gives the agent and the model to run as. `working(sessionID)` says whether a turn runs.
// `taken(wake)` gets each wake that a turn has.
export function trackWakes(api, { settle, taken, choice, working }) {
  const out = new Map(); // by OpenCode's id: the wakes that no turn has taken
  const outIn = (sessionID) => [...out.values()].filter((wake) => wake.conversation === sessionID);

  async function send(offer) {
    const { conversation: sessionID, note: messageID, text, preview } = offer;
    const wake = { ...offer, joins: working(sessionID) };
    out.set(messageID, wake);
    // An ignored part is drawn, and never sent to the model.
    const parts = [{ type: "text", text }, ...(preview ? [{ type: "text", text: preview, ignored: true }] : [])];
    // Success here comes before anything is checked or stored. The receipt is the part's event.
    const sent = await api.client.session
      .promptAsync({ sessionID, messageID, parts, ...choice(sessionID) })
      .catch(() => ({}));
    if (sent.response?.status >= 400 && sent.response.status < 500) finish(wake, "declined");
  }

  function finish(wake, outcome) {
    if (out.delete(wake.note)) settle(wake.attempt, outcome);
  }

  function take(wake) {
    out.delete(wake.note);
    taken(wake);
  }

  // A wake that no step has taken would wait unseen for the next prompt, so it is removed, and comes again.
  function turnEnded(sessionID, interrupted) {
    for (const wake of outIn(sessionID).filter((wake) => wake.stored)) {
      // One that opened the turn, and failed before any step, would only fail again.
      if (!wake.joins && !interrupted) take(wake);
      else remove(wake);
    }
  }

  async function remove(wake) {
    const sessionID = wake.conversation;
    const removal = await api.client.session.deleteMessage({ sessionID, messageID: wake.note }).catch(() => ({}));
    // OpenCode refuses while a new turn runs, and that turn has the wake.
    if (removal.response?.ok) finish(wake, "died");
    else if (api.state.session.status(sessionID)?.type === "idle") finish(wake, "cancelled");
  }

  // Nothing bounds the time until a prompt is stored, or until its turn begins. So its absence is no proof.
  async function find(wake) {
    if (working(wake.conversation)) return "pending";
    return out.get(wake.note)?.stored ? "uncertain" : lookUp(wake);
  }

  /** @type {(wake: any, ifAbsent?: Outcome) => Promise<Outcome>} */
  async function lookUp({ conversation: sessionID, note: messageID }, ifAbsent = "uncertain") {
    const { data, response } = await api.client.session.message({ sessionID, messageID }).catch(() => ({}));
    return data ? "accepted" : response?.status === 404 ? ifAbsent : "uncertain";
  }

  // For a wake that this process did not send, or lost sight of.
  async function recall(earlier) {
    if (!earlier.note) return earlier.outcome === "accepted" ? "accepted" : "uncertain";
    const outcome = await lookUp(earlier, "declined");
    if (outcome !== "accepted" || working(earlier.conversation)) return outcome;
    // It is stored. If its turn never finished, the turn ended with the last OpenCode.
    const { data } = await api.client.session.messages({ sessionID: earlier.conversation });
    const last = data.findLast(({ info }) => info.parentID === earlier.note)?.info;
    return last?.finish === "stop" ? "accepted" : "died";
  }

  const events = {
    "message.part.updated"({ part }) {
      const wake = out.get(part.messageID);
      if (!wake || wake.stored) return;
      wake.stored = true;
      settle(wake.attempt, "accepted");
    },
    // A step answers the newest prompt, and has all the earlier ones too. Ids sort by time.
    "message.updated"({ info }) {
      if (info.role !== "assistant" || info.summary) return;
      for (const wake of outIn(info.sessionID)) if (wake.stored && info.parentID >= wake.note) take(wake);
    },
    // The prompt was turned down, perhaps for its agent or model.
    async "session.error"({ sessionID }) {
      if (working(sessionID)) return;
      for (const wake of outIn(sessionID).filter((wake) => !wake.stored)) finish(wake, await lookUp(wake, "declined"));
    },
  };
  return { send, find, recall, turnEnded, events };
}
