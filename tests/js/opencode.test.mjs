import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as settled } from "node:timers/promises";
import { trackTurns } from "../../src/agent_exchange/_harnesses/opencode/turns.mjs";
import { trackWakes } from "../../src/agent_exchange/_harnesses/opencode/wakes.mjs";
import { aWake, install } from "./rig.mjs";

const sessionID = "first";
const status = (type, more) => ["session.status", { sessionID, status: { type, ...more } }];
const step = (more) => ["message.updated", { info: { sessionID, id: "s1", role: "assistant", ...more } }];
const error = (name, data) => ["session.error", { sessionID, error: { name, data } }];
const queue = (...queued) => ["session.queue.changed", { sessionID, queued }];
const play = (tracker, ...events) => {
  for (const [type, properties] of events) tracker.events[type](properties);
};
const [BUSY, IDLE, RETRY] = [status("busy"), status("idle"), status("retry", { message: "Too Many Requests" })];

for (const [name, events, endings] of [
  ["says idle twice", [step({ finish: "stop" }), IDLE, IDLE], ["completed"]],
  ["says why after it is idle", [step(), IDLE, error("APIError", { statusCode: 500 })], ["failed"]],
  ["is aborted", [step(), error("MessageAbortedError"), IDLE], ["interrupted"]],
  ["stops between steps", [step({ finish: "tool-calls" }), IDLE], ["interrupted"]],
  ["stops between retries", [step(), RETRY, IDLE], ["interrupted"]],
  ["gets over an error", [step(), error("Overflow"), step({ id: "s2", finish: "stop" }), IDLE], ["completed"]],
  ["is only a /compact", [step({ summary: true, finish: "stop" }), IDLE], [null]],
  ["pauses before a queued prompt", [step({ finish: "stop" }), queue("next"), IDLE], []],
  ["is followed by another at once", [step({ finish: "stop" }), IDLE, BUSY, IDLE], ["completed", "interrupted"]],
]) {
  test(`the ending of a turn that ${name}`, (t) => {
    t.mock.timers.enable({ apis: ["setTimeout"] });
    const seen = [];
    play(trackTurns({ ended: (_, { ending }) => seen.push(ending) }), BUSY, ...events);
    t.mock.timers.tick(1000);
    assert.deepEqual(seen, endings);
  });
}

test("a turn goes on through a prompt that was queued before it began, and is slow to be taken", (t) => {
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const seen = [];
  const turns = trackTurns({ ended: (_, { ending }) => seen.push(ending) });
  play(turns, queue("next"), BUSY, step({ finish: "tool-calls" }), IDLE, queue());
  t.mock.timers.tick(1000);
  play(turns, ["session.turn.open", { sessionID }], BUSY, step({ id: "s2", finish: "stop" }), IDLE);
  t.mock.timers.tick(1000);
  assert.deepEqual(seen, ["completed"]);
});

test("a turn retries until the model answers, and not only until the next attempt", () => {
  const turns = trackTurns({ ended: assert.fail });
  play(turns, BUSY, step(), RETRY, BUSY);
  assert.deepEqual(turns.retry(sessionID), { detail: "Too Many Requests" });
  play(turns, ["message.part.updated", { part: { sessionID, messageID: "s1", type: "text" } }]);
  assert.equal(turns.retry(sessionID), undefined);
});

test("a turn that overflows over and over is ended only if mail is in it", (t) => {
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const seen = [];
  const turns = trackTurns({ abort: () => seen.push("abort"), ended: (_, { failure }) => seen.push(failure.cause) });
  const overflow = error("ContextOverflowError", { message: "Too long" });
  play(turns, BUSY, step(), overflow, overflow, overflow);
  turns.woken(sessionID);
  play(turns, overflow, step({ id: "s2" }), error("MessageAbortedError"), IDLE);
  t.mock.timers.tick(1000);
  assert.deepEqual(seen, ["abort", "context"]);
});

test("a plan's limit has the time of its reset", () => {
  const turns = trackTurns({});
  play(turns, BUSY, status("retry", { message: "Wait", next: 9000, action: { reason: "account_rate_limit" } }));
  assert.deepEqual(turns.retry(sessionID), { detail: "Wait", cause: "usage_limit", resets_at: 9 });
});

test("a request's tokens count once, and not when a fork copies them", () => {
  const seen = [];
  const tokens = { input: 1, output: 2, reasoning: 30, cache: { read: 40, write: 500 } };
  const finish = (more) => [
    "message.part.updated",
    { part: { sessionID, id: "p1", messageID: "s1", type: "step-finish", tokens, ...more } },
  ];
  const copy = finish({ sessionID: "fork", id: "p2" });
  play(trackTurns({ spent: (tokens) => seen.push(tokens) }), BUSY, step(), finish(), finish(), copy);
  assert.deepEqual(seen, [{ input: 541, cached: 40, output: 32 }]);
});

async function asking(t, request, reply = assert.fail) {
  const requests = [{ id: "r1", permission: "bash", patterns: ["ls"], metadata: {}, ...request }];
  const api = { state: { session: { permission: () => requests } }, client: { permission: { reply } } };
  const { trackDialogs } = await (await install(t, "opencode")).load("dialogs.mjs");
  return { requests, dialogs: trackDialogs(api, (id) => id) };
}

test("a request can be answered only once all of its call is known", async (t) => {
  const tool = { messageID: "s1", callID: "c1" };
  const { dialogs } = await asking(t, { tool, permission: "external_directory", patterns: ["/etc/*"] });
  assert.equal(await dialogs.answer(sessionID, "r1", null), "needless");
  const state = { status: "running", input: { workdir: "/etc", command: "ls" } };
  play(dialogs, ["message.part.updated", { part: { ...tool, type: "tool", tool: "bash", state } }]);
  const detail = "external_directory: /etc/*\nls\nworkdir: /etc";
  assert.deepEqual(dialogs.openIn(sessionID).get("r1"), { tool: "bash", detail, answerable: true });
});

test("what Kilo keeps for its own dialog is only shown", async (t) => {
  const { dialogs } = await asking(t, { metadata: { sandboxEscalation: true } });
  assert.equal(dialogs.openIn(sessionID).get("r1").answerable, false);
});

test("a dialog stays open until it is known that the person answered first", async (t) => {
  const { requests, dialogs } = await asking(t, {}, async () => ({ response: { status: 404 } }));
  const result = dialogs.answer(sessionID, "r1", "no");
  requests.pop();
  assert.ok(dialogs.openIn(sessionID).has("r1"));
  assert.equal(await result, "needless");
});

async function storedWake({ joins, removable = true }) {
  const seen = [];
  const session = {
    promptAsync: async () => ({}),
    deleteMessage: async () => ({ response: { ok: removable } }),
  };
  const api = { client: { session }, state: { session: { status: () => ({ type: "idle" }) } } };
  const wakes = trackWakes(api, {
    settle: (_, outcome) => seen.push(outcome),
    taken: () => seen.push("taken"),
    choice: () => ({}),
    working: () => joins,
  });
  await wakes.send(aWake());
  play(wakes, ["message.part.updated", { part: { messageID: "n5" } }]);
  return { wakes, seen };
}

for (const [name, options, parentID, fate] of [
  ["that a step has answered is taken", { joins: true }, "n5", "taken"],
  ["that only an earlier step overlapped is removed, to come again", { joins: true }, "n4", "died"],
  ["that cannot be removed is not repeated", { joins: true, removable: false }, "n4", "cancelled"],
  ["whose own turn failed before any step is not repeated", { joins: false }, "n4", "taken"],
]) {
  test(`a wake ${name}`, async () => {
    const { wakes, seen } = await storedWake(options);
    play(wakes, step({ parentID }));
    wakes.turnEnded(sessionID, false);
    await settled();
    assert.deepEqual(seen, ["accepted", fate]);
  });
}
