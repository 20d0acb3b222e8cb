import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as settled } from "node:timers/promises";
import { trackTurns } from "../../src/agent_exchange/_harnesses/opencode/turns.mjs";
import { trackWakes } from "../../src/agent_exchange/_harnesses/opencode/wakes.mjs";
import { aWake } from "./rig.mjs";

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
    play(
      trackTurns((_, ending) => seen.push(ending)),
      BUSY,
      ...events,
    );
    t.mock.timers.tick(1000);
    assert.deepEqual(seen, endings);
  });
}

test("a turn retries until the model answers, and not only until the next attempt", () => {
  const turns = trackTurns(assert.fail);
  play(turns, BUSY, step(), RETRY, BUSY);
  assert.deepEqual(turns.retry(sessionID), { cause: "rate_limit", detail: "Too Many Requests" });
  play(turns, ["message.part.updated", { part: { sessionID, messageID: "s1", type: "text" } }]);
  assert.equal(turns.retry(sessionID), undefined);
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
