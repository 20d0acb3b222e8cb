// A plugin's side of `PluginSession`: JSON lines to AX's waker, which may come and go.
import { readFileSync } from "node:fs";
import net from "node:net";

// The agent's `name`, the `bridge` command, the model's `instructions`, and whatever the adapter gave to `install`.
export const settings = JSON.parse(readFileSync(new URL("./ax-settings.json", import.meta.url), "utf8"));

// A conversation that has the name gets this title, but never in place of one that the person may have chosen.
const TITLE_END = " (AX)";
export const agentTitle = settings.name + TITLE_END;
export const mayRetitle = (title) => title !== agentTitle && (!title || title.endsWith(TITLE_END));

// The first of these dotted paths that is not a function of `api`. Give it to `lacks`.
export function firstMissing(api, paths) {
  return paths.find((path) => typeof path.split(".").reduce((holder, key) => holder?.[key], api) !== "function");
}

// Resolves to whether `check` came true in time. It is for a short wait during a turn, and never for an idle session.
export async function until(check, milliseconds) {
  const deadline = Date.now() + milliseconds;
  while (!check() && Date.now() < deadline) await new Promise((resume) => setTimeout(resume, 20));
  return Boolean(check());
}

// `handlers` has `wake(wake)`, and may have `recall(wake)`, `bound(conversation)`, `tell(text)` and `interrupt()`.
// `wake` and `recall` resolve to an outcome, or to nothing if `settle` will bring it. `interrupt` resolves to a result.
// With `warn(text)`, it gets warnings for the model while `toolRuns` is true. It must start no turn with them.
// `pid` is the harness's, for a plugin that runs in a process of its own.
export function link(handlers, pid = process.pid) {
  const view = {};
  const outcomes = new Map(); // of recent wakes, for a waker that missed them
  const unsent = []; // milestones, for the next waker
  let socket, connected, closed, missing;
  let toolRuns = false;

  function send(message) {
    if (connected) socket.write(JSON.stringify(message) + "\n");
  }

  function milestone(message) {
    if (connected) send(message);
    else if (unsent.push(message) > 8) unsent.shift();
  }

  function settle(attempt, outcome) {
    outcomes.set(attempt, outcome);
    if (outcomes.size > 2000) outcomes.delete(outcomes.keys().next().value);
    send({ attempt, outcome });
  }

  async function run(handler, wake) {
    const outcome = await Promise.resolve(wake).then(handler).catch(() => "uncertain");
    if (outcome) settle(wake.attempt, outcome);
  }

  const requests = {
    wake(wake) {
      outcomes.set(wake.attempt, "pending");
      return run(handlers.wake, wake);
    },
    recall(wake) {
      const known = outcomes.get(wake.attempt);
      if (known && known !== "uncertain") return settle(wake.attempt, known);
      return run(handlers.recall ?? (() => (wake.outcome === "accepted" ? "accepted" : "uncertain")), wake);
    },
    bound: (conversation) => handlers.bound?.(conversation),
    tell: (text) => handlers.tell?.(text),
    warn: (text) => handlers.warn(text),
    async interrupt() {
      send({ interrupted: await Promise.resolve().then(handlers.interrupt).catch(() => "failed") });
    },
    refused: close, // this is a nested copy of the harness
  };

  function dial() {
    if (closed) return;
    let rest = "";
    socket = net.connect(settings.socket).setEncoding("utf8").unref();
    socket.on("connect", () => {
      connected = true;
      send({ pid, view, missing, tool_runs: toolRuns, handlers: Object.keys(handlers) });
      unsent.splice(0).forEach(send);
    });
    socket.on("data", (chunk) => {
      const lines = (rest + chunk).split("\n");
      rest = lines.pop();
      // No failure of AX's may reach the harness.
      for (const line of lines) Promise.resolve(line).then(JSON.parse).then(([kind, value]) => requests[kind]?.(value)).catch(() => {});
    });
    socket.on("error", () => {}); // "close" follows
    socket.on("close", () => {
      connected = false;
      setTimeout(dial, 250).unref();
    });
  }

  function close() {
    closed = true;
    socket.destroy();
  }

  dial();
  return {
    settle,
    close,
    show(changes) {
      if (Object.entries(changes).every(([key, value]) => view[key] === value)) return;
      send({ view: Object.assign(view, changes) });
    },
    // For an adapter with `reports_turns`. A failure may have a `detail`, and a `cause` or an HTTP `status`.
    turnEnded: (ending, failure) => milestone({ ended: { ending, ...failure } }),
    compacted: () => milestone({ compacted: true }),
    // The harness has finished changing these files.
    edited: (paths) => send({ edited: paths }),
    // Whether the main agent is in a tool call.
    toolRuns(now) {
      if (now !== toolRuns) send({ tool_runs: (toolRuns = now) });
    },
    // This version of the harness has no such call.
    lacks(call) {
      send({ missing: (missing = call) });
    },
  };
}
