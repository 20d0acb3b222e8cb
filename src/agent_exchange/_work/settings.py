"""The table `[work]` of `ax.toml`. What runs is the copy that is stored with the person's approval."""

import json
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Annotated

import msgspec

from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.work import WorkSettings
from agent_exchange._system.checkout import checkout_of
from agent_exchange._system.toml import to_toml

from .git import Git

_TIMEOUT_SECONDS = 1800
_Text = Annotated[str, msgspec.Meta(max_length=4000)]
# The first file that a project has says how it is set up and checked.
_USUAL_COMMANDS = {
    "uv.lock": ("uv sync", "uv run pytest"),
    "poetry.lock": ("poetry install", "poetry run pytest"),
    "pnpm-lock.yaml": ("pnpm install --frozen-lockfile", "pnpm test"),
    "yarn.lock": ("yarn install", "yarn test"),
    "package-lock.json": ("npm ci", "npm test"),
    "Cargo.toml": ("cargo fetch", "cargo test"),
    "go.mod": ("go mod download", "go test ./..."),
}


class WorkTable(msgspec.Struct):
    base: _Text = ""
    copy: Annotated[list[_Text], msgspec.Meta(max_length=100)] = []
    setup: _Text = ""
    check: _Text = ""
    land: bool = False
    timeout_seconds: Annotated[float, msgspec.Meta(gt=0, le=86_400)] = _TIMEOUT_SECONDS

    def __post_init__(self) -> None:
        if any("\0" in text for text in (self.base, self.setup, self.check, *self.copy)):
            raise ValueError("it holds a NUL character.")
        for path in self.copy:
            if not path or path.startswith(("/", "~", ":")) or ".." in PurePosixPath(path).parts:
                raise ValueError(f"copy takes paths below this file's folder, and {path[:60]!r} is none.")

    def settings_for(self, file_folder: Path, cwd: str, earlier_base: str = "") -> WorkSettings:
        """For a member that works in `cwd`. In another repository than the file's, all starts at that one's top."""
        folder, ours, its = file_folder.resolve(), checkout_of(str(file_folder)), checkout_of(cwd)
        if not its or not ours or its.repository != ours.repository:
            folder = its.root if its else Path(cwd)
        git = Git(folder)
        git.ask("rev-parse", "--git-dir", fault="a branch needs a git repository", code="no_worktree")
        if not (base := self.base or earlier_base or git.branch()):
            raise AxError("no_branch", f'no branch is checked out in {folder}. Name one, as in base = "main".')
        git.tip(base)
        return WorkSettings(
            folder=str(folder),
            base=base,
            copy=self.copy,
            setup=self.setup,
            check=self.check,
            land=self.land,
            timeout_seconds=self.timeout_seconds,
        )


def bare_settings(folder: str, base: str) -> WorkSettings:
    """Where the person has approved no `[work]`."""
    return WorkSettings(
        folder=folder, base=base, copy=[], setup="", check="", land=False, timeout_seconds=_TIMEOUT_SECONDS
    )


def word_settings(approved: list[WorkSettings]) -> Iterator[str]:
    """For the person to agree to. Members differ at most in their folders and bases."""
    if not approved:
        return
    first, bases = approved[0], ", ".join(dict.fromkeys(settings["base"] for settings in approved))
    yield f"For each member that has a branch, AX commits what it leaves uncommitted. The base is {bases}."
    for key, value in (("copy", first["copy"]), ("setup", first["setup"]), ("check", first["check"])):
        if value:
            yield f"  {key}: {json.dumps(value, ensure_ascii=False)}"
    for path in first["copy"]:
        if not Git(first["folder"]).paths("ls-files", "--others", "--directory", "--", path):
            yield f"  {json.dumps(path, ensure_ascii=False)} names no untracked file in {first['folder']} at present."
    if first["setup"] or first["check"]:
        yield "These commands run code that agents wrote, with your permissions, and without asking."
    if first["land"]:
        yield f"Each answer{' that passes the check' if first['check'] else ''} lands on {bases}, without asking."


def suggest_table(folder: Path) -> str:
    """Commented out. Empty outside a repository."""
    if not (checkout := checkout_of(str(folder))):
        return ""
    usual = (commands for name, commands in _USUAL_COMMANDS.items() if (folder / name).is_file())
    setup, check = next(usual, ("", ""))
    if (folder / "Makefile").is_file() and b"\ntest:" in b"\n" + (folder / "Makefile").read_bytes():
        check = "make test"
    private = Git(folder).run("ls-files", "-z", "--others", "--", ".env", ".env.*").stdout.split("\0")[:-1]
    lines = [
        "For each member that has a branch. Take the # signs away from what you want.",
        "[work]",
        f"base = {to_toml(checkout.branch or 'main')}",
        f"copy = {to_toml(private)}  # ignored files that each worktree needs",
        f"setup = {to_toml(setup)}  # runs in a new worktree, before its member gets mail",
        f"check = {to_toml(check)}  # must pass before `done` counts",
        "land = false  # true merges each checked answer into the base",
    ]
    return "\n" + "".join(f"# {line}\n" for line in lines)
