// A plugin installed as a launch installs it, with a scripted waker on its socket.
import { once } from "node:events";
import { cpSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import net from "node:net";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const PACKAGE = new URL("../../src/agent_exchange/", import.meta.url);

export const aWake = (changes) => ({
  attempt: "msg_1.1",
  conversation: "first",
  outcome: "pending",
  note: "n5",
  heading: "AX message msg_1 (wake 1)",
  text: "AX message msg_1 (wake 1) is waiting.",
  preview: "",
  urgent: false,
  ...changes,
});

export async function install(t, harness) {
  const folder = mkdtempSync("/tmp/ax-js-"); // the path of a socket has to be short
  const socket = `${folder}/plugin.sock`;
  if (harness) cpSync(new URL(`_harnesses/${harness}`, PACKAGE), folder, { recursive: true });
  cpSync(new URL("adapter/ax-link.mjs", PACKAGE), `${folder}/ax-link.mjs`);
  writeFileSync(`${folder}/package.json`, JSON.stringify({ type: "module" }));
  writeFileSync(`${folder}/ax-settings.json`, JSON.stringify({ name: "api", socket, bridge: ["ax"] }));
  const supplied = `${folder}/node_modules/@earendil-works/pi-ai`; // by Pi
  mkdirSync(supplied, { recursive: true });
  writeFileSync(`${supplied}/index.js`, "exports.isContextOverflow = () => false;");
  const server = net.createServer();
  await once(server.listen(socket), "listening");
  t.after(() => {
    server.close();
    rmSync(folder, { recursive: true });
  });

  async function accept() {
    const [connection] = await once(server, "connection");
    t.after(() => connection.destroy());
    const lines = createInterface(connection)[Symbol.asyncIterator]();
    const next = async () => JSON.parse((await lines.next()).value);
    return {
      hello: await next(),
      next,
      // The next event of one of these kinds.
      async nextOf(...kinds) {
        for (let event = await next(); ; event = await next()) if (kinds.includes(event[0])) return event;
      },
      send: (...request) => connection.write(`${JSON.stringify(request)}\n`),
      write: (text) => connection.write(text),
      hangUp: () => connection.destroy(),
    };
  }
  return { accept, load: (file) => import(pathToFileURL(`${folder}/${file}`)) };
}
