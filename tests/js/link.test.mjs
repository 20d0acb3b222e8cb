import assert from "node:assert/strict";
import { test } from "node:test";
import { aWake, install } from "./rig.mjs";

async function linked(t, handlers = {}) {
  const { accept, load } = await install(t);
  const ax = (await load("ax-link.mjs")).link(handlers);
  t.after(ax.close);
  ax.show({ conversation: "first", tools: true, steers: true });
  return { ax, accept, waker: await accept() };
}

test("the first report has what the plugin said as it started", async (t) => {
  const { waker } = await linked(t, { wake() {} });
  const events = [["show", { conversation: "first", tools: true, steers: true }]];
  assert.deepEqual(waker.hello, { pid: process.pid, handlers: ["wake"], events });
});

test("what has not changed is not said again", async (t) => {
  const { ax, waker } = await linked(t);
  for (const _ of [1, 2]) {
    ax.show({ tools: true });
    ax.turnStarted();
    ax.dialog("a", false);
    ax.modelAnswered();
  }
  ax.compacted();
  assert.deepEqual([await waker.next(), await waker.next()], [["turn_started"], ["compacted"]]);
});

test("a new waker hears of the turn that ended meanwhile, and of the one that runs", async (t) => {
  const { ax, accept } = await linked(t);
  ax.turnStarted();
  ax.taken("msg_1.1");
  ax.dialog("old", true);
  ax.close();
  ax.turnEnded("interrupted");
  ax.turnStarted();
  ax.dialog("new", true);
  ax.reopen();
  const events = [
    ["taken", "msg_1.1"],
    ["turn_ended", "interrupted", {}],
    ["turn_started"],
    ["dialog", "new", true, "", "", false],
  ];
  assert.deepEqual((await accept()).hello.events.slice(1), events);
});

test("a receipt that one waker missed goes to the next, and the harness is not asked", async (t) => {
  const { accept, waker } = await linked(t, { wake: () => "declined", recall: () => "accepted" });
  waker.send("wake", aWake());
  await waker.next();
  waker.hangUp();
  const successor = await accept();
  successor.send("recall", aWake());
  assert.deepEqual(await successor.next(), ["settle", "msg_1.1", "declined"]);
});

test("a handler that fails proves nothing, and a broken line harms nothing", async (t) => {
  const fail = () => Promise.reject(new Error("no"));
  const { waker } = await linked(t, { wake: fail, find: fail, interrupt: fail });
  waker.write("not JSON\n");
  for (const [request, answer] of [
    ["wake", ["settle", "msg_1.1", "uncertain"]],
    ["find", ["found", "msg_1.1", "uncertain"]],
    ["interrupt", ["interrupted", "failed"]],
  ]) {
    waker.send(request, aWake());
    assert.deepEqual(await waker.next(), answer);
  }
});

test("only an urgent wake may join a turn, and none while a dialog is open or in another conversation", async (t) => {
  const { ax } = await linked(t);
  const may = () => [ax.mayWake(aWake()), ax.mayWake(aWake({ urgent: true }))];
  assert.deepEqual(may(), [true, true]);
  ax.turnStarted();
  assert.deepEqual(may(), [false, true]);
  ax.dialog("a", true);
  assert.deepEqual(may(), [false, false]);
  ax.turnEnded("completed");
  assert.deepEqual(may(), [true, true]);
  ax.show({ conversation: "second" });
  assert.deepEqual(may(), [false, false]);
});

test("of a set of dialogs, only the changes are told", async (t) => {
  const { ax, waker } = await linked(t);
  const asked = { tool: "bash", detail: "ls", answerable: true };
  for (const id of ["a", "a", "b"]) ax.dialogs(new Map([[id, asked]]));
  const opened = (id) => ["dialog", id, true, "bash", "ls", true];
  const events = [await waker.next(), await waker.next(), await waker.next()];
  assert.deepEqual(events, [opened("a"), opened("b"), ["dialog", "a", false]]);
});

test("a title is replaced only if AX gave it", async (t) => {
  const { mayRetitle } = await (await install(t)).load("ax-link.mjs");
  assert.deepEqual(["", "web (AX)", "api (AX)", "My work"].map(mayRetitle), [true, true, false, false]);
});
