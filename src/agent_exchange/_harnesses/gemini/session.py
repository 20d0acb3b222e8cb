"""Gemini CLI's session. AX answers for its own tools, as an option for that would replace the person's rules."""

from agent_exchange.adapter import MESSAGING_TOOLS, Tokens
from agent_exchange.adapter.acp.errors import failure_from
from agent_exchange.adapter.acp.session import AcpSession
from agent_exchange.adapter.rpc import Json


class GeminiSession(AcpSession):
    tool_prefix = "mcp_ax_"
    needs_instructions = prints_retries = False
    server_seconds = 10
    without_server = "It starts none in a folder that you have not trusted. Run `gemini` there once, and answer it."

    def name_of(self, call: Json) -> str:
        mcp = call.get("_meta", {}).get("gemini-cli", {}).get("mcp")
        return f"{mcp['server_name']}/{mcp['tool_name']}" if mcp else ""

    def is_approved(self, tool: str, asked: Json) -> bool:
        return tool in [f"ax/{name}" for name in MESSAGING_TOOLS]

    def tokens_of(self, result: Json) -> Tokens | None:
        """Neither its output nor its total has the reasoning."""
        if tokens := super().tokens_of(result):
            tokens["output"] += result["usage"].get("thoughtTokens", 0)
        return tokens

    def deny(self, dialog: str, reason: str) -> None:
        """Its model would go on without the reason."""
        self.cancel_prompt()
        super().deny(dialog, reason)

    def is_remark(self, text: str) -> bool:
        if is_retry := text.startswith("[Retry "):
            self.retrying(failure_from(text))
        return is_retry
