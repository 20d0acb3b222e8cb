// An agent built on the protocol's official SDK, whose folder is the argument. It asks before it answers its mail.
import { spawnSync } from "node:child_process";
import { Readable, Writable } from "node:stream";

const { agent, methods, ndJsonStream, PROTOCOL_VERSION } = await import(`${process.argv[2]}/dist/v1/stable/acp.js`);
let server;
let opening;

function mcp(method, params) {
  const input = `${JSON.stringify({ jsonrpc: "2.0", id: 1, method, params })}\n`;
  return JSON.parse(spawnSync(server.command, server.args, { input }).stdout).result;
}

const tool = (name, given) => JSON.parse(mcp("tools/call", { name, arguments: given }).content[0].text);

function open(how, params) {
  [opening, server] = [how, params.mcpServers[0]];
  mcp("tools/list", {});
  return { sessionId: "the-only-one" };
}

async function prompt({ params, client }) {
  const { sessionId } = params;
  const [message_id] = params.prompt[0].text.match(/msg_\w+/);
  const { text } = tool("get_message", { message_id });
  const unread = await client.request(methods.client.fs.readTextFile, { sessionId, path: "/a" }).catch((no) => no.code);
  const { outcome } = await client.request(methods.client.session.requestPermission, {
    sessionId,
    toolCall: { toolCallId: "one", title: "Answer", kind: "execute", rawInput: { command: text } },
    options: [
      { optionId: "no", name: "No", kind: "reject_once" },
      { optionId: "yes", name: "Yes", kind: "allow_once" },
    ],
  });
  tool("reply", { message_id, outcome: "done", text: `${opening} ${outcome.optionId} ${unread}` });
  const update = { sessionUpdate: "agent_message_chunk", content: { type: "text", text: "Answered." } };
  await client.notify(methods.client.session.update, { sessionId, update });
  return { stopReason: "end_turn" };
}

agent({ name: "sdk" })
  .onRequest(methods.agent.initialize, () => ({
    protocolVersion: PROTOCOL_VERSION,
    agentCapabilities: { sessionCapabilities: { resume: {} } },
  }))
  .onRequest(methods.agent.session.new, ({ params }) => open("new", params))
  .onRequest(methods.agent.session.resume, ({ params }) => open("resumed", params))
  .onRequest(methods.agent.session.prompt, prompt)
  .connect(ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin)));
