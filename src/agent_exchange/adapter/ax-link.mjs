// A plugin's side of `PluginSession`: JSON lines to AX's waker, which may come and go.
import { readFileSync } from "node:fs";
import net from "node:net";

/**
 * These have the meanings of their namesakes in Python.
 * @typedef {"pending" | "accepted" | "declined" | "uncertain" | "died" | "cancelled"} Outcome
 * @typedef {"completed" | "failed" | "interrupted"} Ending
 * @typedef {"done" | "needless" | "failed"} Result
 * @typedef {{cause?: string, status?: number, detail?: string, body?: string, resets_at?: number}} Failure With no
 *   `cause`, AX goes by the provider's HTTP `status`, and its words in `detail` and `body`.
 * @typedef {{tool?: string, detail?: string, answerable?: boolean}} Asked
 * @typedef {{input: number, cached: number, output: number}} Tokens
 * @typedef {{attempt: string, conversation: string, outcome: Outcome, note: string, heading: string, text: string,
 *   preview: string, urgent: boolean}} Wake
 * @typedef {{conversation?: string | null, tools?: boolean, problem?: string, deferred?: string, steers?: boolean,
 *   permission_mode?: string, level?: string, folder?: string, background?: boolean}} Shown
 * @typedef {ReturnType<typeof link>} Link
 */

/**
 * @typedef {object} Handlers What the waker asks for. Each may be async.
 * @property {(wake: Wake) => Maybe<Outcome>} wake Gives nothing if `taken` or `settle` will bring the receipt.
 * @property {(wake: Wake) => Outcome | Promise<Outcome>} [find] Looks for a wake that no turn has taken: see `Link.found`.
 * @property {(wake: Wake) => Maybe<Outcome>} [recall] For a wake of an earlier plugin, where `find` cannot tell.
 * @property {() => Maybe<Result>} [interrupt] Gives nothing if the end of the turn will bring the result.
 * @property {(dialog: string, denial: string | null) => Result | Promise<Result>} [answer] A dialog that is reported
 *   closed before this has returned was answered by the person.
 * @property {(conversation: string | null) => unknown} [bound]
 * @property {(text: string) => unknown} [tell]
 * @property {(text: string) => unknown} [warn] Gets warnings for the model while `toolRuns`. It must start no turn.
 */
/**
 * @template T
 * @typedef {T | void | Promise<T | void>} Maybe
 */

// The agent's `name`, the `bridge` command, the model's `instructions`, and whatever the adapter gave to `install`.
export const settings = JSON.parse(readFileSync(new URL("./ax-settings.json", import.meta.url), "utf8"));

// A conversation that has the name gets this title, but never in place of one that the person may have chosen.
const TITLE_END = " (AX)";
export const agentTitle = settings.name + TITLE_END;
export const mayRetitle = (title) => title !== agentTitle && (!title || title.endsWith(TITLE_END));

const REDIAL_MILLISECONDS = 250;
const MILESTONES_KEPT = 8;
const OUTCOMES_KEPT = 2000;

const cannotTell = ({ outcome }) => (outcome === "accepted" ? outcome : "uncertain");

// The first of these dotted paths that is not a function of `api`. Give it to `lacks`.
export function firstMissing(api, paths) {
  return paths.find((path) => typeof path.split(".").reduce((holder, key) => holder?.[key], api) !== "function");
}

// A tool's arguments in full, for the `detail` of a dialog. A command comes first, as it would be typed.
export function spellOut({ command, ...rest } = /** @type {any} */ ({})) {
  const plain = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  const named = Object.entries(rest).flatMap(([key, value]) => (value === undefined ? [] : `${key}: ${plain(value)}`));
  return [...(command === undefined ? [] : [plain(command)]), ...named].join("\n");
}

/**
 * The result has the methods of `Link`. Saying the same thing again costs nothing.
 * @param {Handlers} handlers
 * @param pid The harness's, for a plugin that runs in a process of its own.
 */
export function link(handlers, pid = process.pid) {
  /** @type {Shown} */
  const shown = {};
  // What a new waker has to be told: the milestones that no waker has had, and the events that still hold.
  const unsent = [];
  const unsentTokens = [];
  const present = new Map();
  const outcomes = new Map(); // of recent wakes, for a waker that missed them
  const holding = (...kinds) => [...present.values()].filter(([kind]) => kinds.includes(kind));
  let socket, connected, lacking;
  let isOpen = true;

  function send(event) {
    if (connected) socket.write(`${JSON.stringify(event)}\n`);
  }

  function hold(key, event) {
    if (JSON.stringify(present.get(key)) !== JSON.stringify(event)) send(event);
    present.set(key, event);
  }

  function toggle(kind, id, isOn, ...particulars) {
    if (isOn) hold(`${kind} ${id}`, [kind, id, true, ...particulars]);
    else if (present.delete(`${kind} ${id}`)) send([kind, id, false]);
  }

  /** @type {(id: string, isOpen: boolean, asked?: Asked) => void} */
  function dialog(id, isOpen, { tool = "", detail = "", answerable = false } = {}) {
    toggle("dialog", id, isOpen, tool, detail, answerable);
  }

  function forget(keptKind) {
    toggle("tool", "", false);
    for (const [key, [kind]] of present) if (kind !== keptKind) present.delete(key);
  }

  function milestone(event, background = []) {
    if (connected) send(event);
    else if (unsent.push([...background, event]) > MILESTONES_KEPT) unsent.shift();
  }

  function remember(attempt, outcome) {
    outcomes.set(attempt, outcome);
    if (outcomes.size > OUTCOMES_KEPT) outcomes.delete(outcomes.keys().next().value);
  }

  /** @type {(attempt: string, outcome: Outcome | void) => void} */
  function settle(attempt, outcome) {
    if (!outcome) return;
    remember(attempt, outcome);
    send(["settle", attempt, outcome]);
  }

  async function ask(handler, wake, onError = "uncertain") {
    try {
      return await handler(wake);
    } catch {
      return onError;
    }
  }

  const requests = {
    async wake(wake) {
      remember(wake.attempt, "pending");
      settle(wake.attempt, await ask(handlers.wake, wake));
    },
    async recall(wake) {
      const known = outcomes.get(wake.attempt);
      if (known && known !== "uncertain") settle(wake.attempt, known);
      else if (handlers.recall) settle(wake.attempt, await ask(handlers.recall, wake));
    },
    find: async (wake) => send(["found", wake.attempt, await ask(handlers.find ?? cannotTell, wake)]),
    async interrupt() {
      const result = await ask(handlers.interrupt, undefined, "failed");
      if (result) send(["interrupted", result]);
    },
    async answer({ dialog, denial }) {
      const result = await ask(() => handlers.answer?.(dialog, denial), undefined, "failed");
      send(["answered", dialog, result ?? "unsupported"]);
    },
    bound: (conversation) => handlers.bound?.(conversation),
    tell: (text) => handlers.tell?.(text),
    warn: (text) => handlers.warn?.(text),
    refused: close, // this is a nested copy of the harness
  };

  async function obey(line) {
    const [kind, value] = JSON.parse(line);
    await requests[kind](value);
  }

  function dial() {
    if (!isOpen || socket) return;
    let rest = "";
    socket = net.connect(settings.socket).setEncoding("utf8").unref();
    socket.on("connect", () => {
      connected = true;
      const events = [["show", shown], ...unsentTokens.splice(0), ...unsent.splice(0).flat(), ...present.values()];
      send({ pid, handlers: Object.keys(handlers), events: lacking ? [lacking] : events });
    });
    socket.on("data", (chunk) => {
      const lines = (rest + chunk).split("\n");
      rest = lines.pop() ?? "";
      for (const line of lines) obey(line).catch(() => {}); // no failure of AX's may reach the harness
    });
    socket.on("error", () => {}); // "close" follows
    socket.on("close", () => {
      [socket, connected] = [undefined, false];
      setTimeout(dial, REDIAL_MILLISECONDS).unref();
    });
  }

  function close() {
    isOpen = connected = false;
    socket?.destroy();
  }

  queueMicrotask(dial); // so that the plugin can first say how things stand, or close the link
  return {
    settle,
    close,
    reopen() {
      isOpen = true;
      dial();
    },
    /** @param {Shown} changes */
    show(changes) {
      if (Object.entries(changes).every(([key, value]) => shown[key] === value)) return;
      if ("conversation" in changes && changes.conversation !== shown.conversation) forget();
      send(["show", Object.assign(shown, changes)]);
    },
    /** @param {Wake} wake Whether it may still be sent, as things can change while it is on its way. */
    mayWake({ conversation, urgent }) {
      if (conversation !== shown.conversation || !shown.tools || shown.deferred) return false;
      if (holding("dialog", "work").length) return false;
      return !present.has("turn") || Boolean(urgent && shown.steers);
    },
    /** @param {string} attempt */
    taken(attempt) {
      remember(attempt, "accepted");
      hold(attempt, ["taken", attempt]);
    },
    inTurn: () => present.has("turn"),
    turnStarted: () => hold("turn", ["turn_started"]),
    /** @param {Failure} failure */
    turnRetrying: (failure) => hold("retry", ["turn_retrying", failure]),
    modelAnswered() {
      if (present.delete("retry")) send(["model_answered"]);
    },
    /** @param {Ending | null} ending @param {Failure} [failure] */
    turnEnded(ending, failure = {}) {
      milestone(["turn_ended", ending, failure], holding("taken"));
      forget("work");
    },
    dialog,
    /** @param {Map<string, Asked>} open By id: these dialogs are open, and no others. */
    dialogs(open) {
      for (const [id, asked] of open) dialog(id, true, asked);
      for (const [, id] of holding("dialog")) if (!open.has(id)) dialog(id, false);
    },
    /** @param {string} text */
    said: (text) => send(["said", text]),
    /** @param {Tokens} tokens */
    spent(tokens) {
      if (!tokens.input && !tokens.output) return; // the provider did not say
      if (connected) send(["spent", tokens]);
      else unsentTokens.push(["spent", tokens]);
    },
    /** @type {(id: string, isRunning: boolean) => void} */
    work: (id, isRunning) => toggle("work", id, isRunning),
    compacted: () => milestone(["compacted"]),
    /** @param {string[]} paths */
    edited: (paths) => send(["edited", paths]),
    /** @param {boolean} isRunning Whether the main agent is in a tool call. */
    toolRuns: (isRunning) => toggle("tool", "", isRunning),
    /** @param {string} call This version of the harness has no such call. */
    lacks(call) {
      lacking = ["lacks", call];
      send(lacking);
    },
  };
}
