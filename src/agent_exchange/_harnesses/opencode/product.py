"""What differs between OpenCode and a fork of it."""

from typing import NamedTuple


class Product(NamedTuple):
    variable_prefix: str
    folder: str  # under ~/.config and ~/.local/share
    project_folders: tuple[str, ...]  # of its settings, in a project or in the home folder
    file_stems: tuple[str, ...]  # of its settings files. Later ones win
    # Its own agents that ask before an MCP tool, whatever the top-level rules say.
    asking_agents: tuple[str, ...] = ()
    warns_in_turn: bool = True  # a prompt that asks for no reply reaches the running turn

    def variable(self, name: str) -> str:
        return f"{self.variable_prefix}_{name}"

    def restricting_variables(self) -> list[str]:
        return [self.variable(name) for name in ("PERMISSION", "CONFIG", "CONFIG_CONTENT", "CONFIG_DIR")]
