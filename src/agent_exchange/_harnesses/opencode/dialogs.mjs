// The permission requests and questions of a session and its subagents, and the person's answers from elsewhere.
import { spellOut } from "./ax-link.mjs";

// `rootOf(sessionID)` gives the session that a subagent's belongs to.
export function trackDialogs(api, rootOf) {
  const permission = (sessionID) => api.state.session.permission(sessionID);
  const question = (sessionID) => api.state.session.question?.(sessionID) ?? [];
  const askers = new Set(); // the sessions at work that have asked. A subagent's dialogs are filed under its own.
  const calls = new Map(); // the running tool calls, as a request does not hold all of their arguments
  const offered = new WeakMap(); // by request: once it can be answered, it must not change
  const answering = new Map(); // these count as open until it is known whose answer came first
  const familyOf = (root) =>
    [...new Set([root, ...askers])].filter((id) => root && (id === root || rootOf(id) === root));

  function offer(request) {
    const asked = offered.get(request) ?? describePermission(request);
    if (asked.answerable) offered.set(request, asked);
    return asked;
  }

  function describePermission({ permission: kind, patterns, metadata, tool }) {
    const call = tool && calls.get(tool.messageID + tool.callID);
    // Kilo often reports the call only after the answer, but its requests say more.
    const isKnown = Boolean(call || !tool || Object.keys(metadata).length);
    const scope =
      kind === call?.tool || (kind === "bash" && metadata.command) ? [] : [`${kind}: ${patterns.join(", ")}`];
    const input = call ? { ...call.state.input, ...(metadata.command && { command: metadata.command }) } : metadata;
    // Kilo takes a yes to these only from its own dialog.
    const isReserved = metadata.skillShell || metadata.sandboxEscalation;
    const detail = [...scope, spellOut(input)].join("\n");
    return { tool: call?.tool ?? kind, detail, answerable: isKnown && !isReserved };
  }

  function describeQuestion({ questions }) {
    const lines = questions.flatMap((one) => [one.question, ...one.options.map(({ label }) => `- ${label}`)]);
    return { tool: "question", detail: lines.join("\n") };
  }

  function openIn(root) {
    const open = familyOf(root).flatMap((id) => [
      ...permission(id).map((request) => [request.id, offer(request)]),
      ...question(id).map((request) => [request.id, describeQuestion(request)]),
    ]);
    return new Map([...open, ...answering]);
  }

  /** @returns {Promise<import("./ax-link.mjs").Result>} */
  async function answer(root, requestID, denial) {
    const asked = openIn(root).get(requestID);
    if (!asked?.answerable) return "needless";
    answering.set(requestID, asked);
    // A rejection with no message would end the turn.
    const verdict = denial === null ? { reply: "once" } : { reply: "reject", message: denial || "No." };
    const { response } = await api.client.permission.reply({ requestID, ...verdict }).catch(() => ({}));
    setTimeout(() => answering.delete(requestID));
    return response?.ok ? "done" : response?.status === 404 ? "needless" : "failed";
  }

  function rejectAll(sessions) {
    const rejections = sessions.flatMap((sessionID) => [
      ...permission(sessionID).map(({ id }) => api.client.permission.reply({ requestID: id, reply: "reject" })),
      ...question(sessionID).map(({ id }) => api.client.question.reject({ requestID: id })),
    ]);
    return Promise.allSettled(rejections);
  }

  const events = {
    "permission.asked": ({ sessionID }) => askers.add(sessionID),
    "question.asked": ({ sessionID }) => askers.add(sessionID),
    "session.idle": ({ sessionID }) => askers.delete(sessionID),
    "message.part.updated"({ part }) {
      if (part.type !== "tool") return;
      if (part.state.status === "running") calls.set(part.messageID + part.callID, part);
      else calls.delete(part.messageID + part.callID);
    },
  };
  return { openIn, answer, familyOf, rejectAll, events };
}
