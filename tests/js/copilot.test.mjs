import assert from "node:assert/strict";
import { EventEmitter } from "node:events";
import { test } from "node:test";
import { draw } from "../../src/agent_exchange/_harnesses/copilot/drawing.mjs";
import { trackWakes } from "../../src/agent_exchange/_harnesses/copilot/wakes.mjs";
import { aWake, install } from "./rig.mjs";

test("a turn ends once, with the error that it did not get over, and a subagent's events do not count", async (t) => {
  const { accept, load } = await install(t, "copilot");
  const ax = (await load("ax-link.mjs")).link({});
  t.after(ax.close);
  const [waker, session] = [await accept(), new EventEmitter()];
  (await load("turns.mjs")).trackTurns(session, ax);
  const emit = (type, data = {}, agentId = undefined) => session.emit(type, { data, agentId });
  const failure = { statusCode: 429, message: "slow down" };
  for (const recovers of [true, false]) {
    emit("user.message");
    emit("session.error", failure);
    emit("assistant.idle", { aborted: true }, "a subagent");
    if (recovers) emit("assistant.message");
    emit("assistant.idle");
    emit("assistant.idle");
  }
  assert.deepEqual(await waker.nextOf("turn_ended"), ["turn_ended", "completed", {}]);
  assert.deepEqual(await waker.nextOf("turn_ended"), ["turn_ended", "failed", { status: 429, detail: "slow down" }]);
});

for (const [found, { items = [], processing = false, history = [], sessionId = "first" }] of [
  ["pending", { items: ["a prompt"] }],
  ["pending", { processing: true }],
  ["accepted", { history: [aWake().text] }],
  ["declined", { history: ["AX message msg_1 (wake 10) is waiting."] }],
  ["uncertain", { sessionId: "second" }],
]) {
  test(`a look for a wake says ${found}`, async () => {
    const session = {
      sessionId,
      on() {},
      getEvents: async () => history.map((content) => ({ type: "user.message", data: { content } })),
      rpc: {
        queue: { pendingItems: async () => ({ items, steeringMessages: [] }) },
        metadata: { isProcessing: async () => ({ processing }) },
      },
    };
    assert.equal(await trackWakes(session, {}, () => false).find(aWake()), found);
  });
}

test("a drawn message has no live Markdown", () => {
  assert.equal(draw({ log: (text) => text }, "[a](b) &lt;"), String.raw`\[a\]\(b\) \&amp\;lt\;`);
});
