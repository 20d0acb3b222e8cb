import assert from "node:assert/strict";
import { EventEmitter } from "node:events";
import { test } from "node:test";
import { aWake, install } from "./rig.mjs";

async function running(t, tools = ["bash"]) {
  const { accept, load } = await install(t, "pi");
  const pi = Object.assign(new EventEmitter(), {
    isIdle: true,
    entries: [{ message: { usage: { input: 9, cacheRead: 0, cacheWrite: 0, output: 9 } } }],
    registerMcpServer() {},
    getActiveTools: () => [...tools, "mcp__ax__get_message"],
    sendMessage(message) {
      pi.isIdle = false;
      pi.emit("agent_start");
      pi.emit("message_end", { message });
    },
  });
  (await load("extension.js")).default(pi);
  const sessionManager = { getSessionId: () => "first", getEntries: () => pi.entries };
  pi.emit("session_start", {}, { isIdle: () => pi.isIdle, sessionManager });
  t.after(() => pi.emit("session_shutdown"));
  return { pi, waker: await accept() };
}

test("a wake is taken by its turn, a second is declined, and the turn's failure has its status", async (t) => {
  const { pi, waker } = await running(t);
  waker.send("wake", aWake());
  assert.deepEqual([await waker.next(), await waker.next()], [["turn_started"], ["taken", "msg_1.1"]]);
  waker.send("wake", aWake({ attempt: "msg_2.1" }));
  assert.deepEqual(await waker.next(), ["settle", "msg_2.1", "declined"]);
  const message = { role: "assistant", content: [], stopReason: "error", errorMessage: "401 bad key" };
  pi.emit("message_end", { message });
  pi.emit("agent_settled", {});
  assert.deepEqual(await waker.next(), ["turn_ended", "failed", { status: 401, detail: "401 bad key" }]);
});

test("tokens count once, and not those from before a resume", async (t) => {
  const { pi, waker } = await running(t);
  pi.entries.push({ type: "compaction", usage: { input: 1, cacheRead: 20, cacheWrite: 300, output: 4 } });
  pi.emit("agent_start");
  pi.emit("agent_settled", {});
  assert.deepEqual(await waker.next(), ["spent", { input: 321, cached: 20, output: 4 }]);
  assert.equal((await waker.nextOf("spent", "turn_ended"))[0], "turn_ended");
});

test("an aborted turn ends before the next one starts", async (t) => {
  const { pi, waker } = await running(t);
  pi.emit("agent_start");
  pi.emit("agent_settled", { aborted: true });
  pi.emit("agent_start");
  const events = [await waker.next(), await waker.next(), await waker.next()];
  assert.deepEqual(events, [["turn_started"], ["turn_ended", "interrupted", {}], ["turn_started"]]);
});

for (const [tools, level] of [
  [["read", "bash"], "ordinary"],
  [["read", "grep"], "confined"],
]) {
  test(`with ${tools}, the first report says ${level}`, async (t) => {
    const [[, shown]] = (await running(t, tools)).waker.hello.events;
    assert.deepEqual([shown.conversation, shown.level], ["first", level]);
  });
}
