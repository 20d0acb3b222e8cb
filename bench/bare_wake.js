// OpenCode's native wake and nothing else: each text that arrives on the socket becomes a prompt.
import net from "node:net";

export default {
  id: "bare-wake",
  async tui(api, { socket }) {
    const prompt = (text) =>
      api.client.session.promptAsync({
        sessionID: api.route.current.params.sessionID,
        parts: [{ type: "text", text }],
      });
    net
      .createServer((peer) => peer.setEncoding("utf8").on("data", prompt))
      .listen(socket)
      .unref();
  },
};
