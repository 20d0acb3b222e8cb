"""A headless Qwen Code's session."""

from agent_exchange.adapter.acp.session import AcpSession
from agent_exchange.adapter.acp.usage import tokens_in
from agent_exchange.adapter.rpc import Json

from . import PREFIX


class QwenAcpSession(AcpSession):
    tool_prefix = PREFIX
    steers = True
    needs_instructions = False
    server_seconds = 10
    without_server = "It starts none in a folder that you have not trusted. Run `qwen` there once, and answer it."

    def servers(self) -> list[Json]:
        return []  # only --mcp-config can have its tools declared to the model

    def name_of(self, call: Json) -> str:
        return str(call.get("_meta", {}).get("toolName", ""))

    def is_approved(self, tool: str, asked: Json) -> bool:
        return False

    def steer(self, text: str) -> None:
        self.held.append(text)

    def requested(self, request: Json) -> None:
        """After each round of tools it asks whether anything has been said meanwhile."""
        if request["method"] != "craft/drainMidTurnQueue":
            super().requested(request)
            return
        held, self.held = self.held, []
        self.wire.answer(request, {"messages": held, "hasQueuedPrompt": False})

    def notified(self, method: str, params: Json) -> None:
        """The tokens of each request come with an empty message, and again if the history is replayed."""
        super().notified(method, params)
        usage = (params.get("update", {}).get("_meta") or {}).get("usage")
        if self.conversation and (tokens := tokens_in(usage)):
            self.link.spent(tokens)
