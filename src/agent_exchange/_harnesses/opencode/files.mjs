// Edits and warnings. A stored prompt makes a running turn go on, so a warning goes in only while a tool runs,
// when another request of the model is due anyway.

// `bound()` gives the name's session, and `choice(sessionID)` the agent and the model to run as.
export function trackFiles(api, { edited, toolRuns, bound, choice }) {
  const running = new Set(); // the bound session's tool calls

  function warn(text) {
    const sessionID = bound();
    // `noReply` starts no turn, and a synthetic part is neither drawn nor expanded.
    const parts = [{ type: "text", text, synthetic: true }];
    return api.client.session.promptAsync({ sessionID, noReply: true, parts, ...choice(sessionID) });
  }

  const events = {
    "file.edited": ({ file }) => edited([file]),
    "message.part.updated"({ part }) {
      if (part.type !== "tool" || part.sessionID !== bound()) return;
      if (part.state.status === "running") running.add(part.id);
      else running.delete(part.id);
      toolRuns(running.size > 0);
    },
    "session.idle"({ sessionID }) {
      if (sessionID !== bound()) return;
      running.clear();
      toolRuns(false);
    },
  };
  return { warn, events };
}
