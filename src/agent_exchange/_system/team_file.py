"""Finding the person's team: that of the nearest `ax.toml`. With no such file, nothing more is loaded or read."""

import os
import re
from pathlib import Path
from typing import Any

from agent_exchange._protocol.errors import AxError

from .checkout import WORKTREES

FILE_NAME = "ax.toml"


def nearest_team_file() -> Path | None:
    """Another user's file, as one in /tmp could be, counts only in the working folder itself."""
    try:
        here = Path.cwd()
    except FileNotFoundError:
        return None
    for folder in (*_outside_worktree(here), here, *here.parents):
        if os.path.isfile(path := folder / FILE_NAME) and (folder == here or path.stat().st_uid in (0, os.geteuid())):
            return path
    return None


def _outside_worktree(here: Path) -> list[Path]:
    """A worktree that AX has made holds only a copy of the team's file. These are its folders in the project."""
    project = next((one.parent for one in here.parents if one.name == WORKTREES), None)
    if not project:
        return []
    root = next(one for one in (here, *here.parents) if one == project or (one / ".git").exists())
    inside = here.relative_to(root)
    return [project / folder for folder in (inside, *inside.parents)]


def read_team_file(path: Path) -> tuple[bytes, dict[str, Any]]:
    import tomllib

    from .given_files import read_settings

    try:
        saved = read_settings(path)
        return saved, tomllib.loads(saved.decode("utf-8-sig"))
    except OSError as error:
        raise bad_team_file(path, f"{error.strerror}. `ax init` writes one.") from error
    except UnicodeDecodeError as error:
        raise bad_team_file(path, "it is not UTF-8. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise bad_team_file(path, f"{error}.") from error


def team_named_in(path: Path, settings: dict[str, Any]) -> str:
    from agent_exchange._protocol.addresses import check_name

    team = settings.get("team", default_team(path.parent))
    try:
        return check_name(team if isinstance(team, str) else "")
    except AxError as error:
        raise bad_team_file(path, f'team: {error.message} Set it as in team = "shop".') from None


def default_team(folder: Path) -> str:
    """The folder's name, as far as it can be one."""
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", folder.absolute().name).strip("-")
    return (name if name[:1].isalpha() and name.lower() not in ("ax", "user") else f"team-{name}".rstrip("-"))[:48]


def persons_team() -> str:
    return team_named_in(path, read_team_file(path)[1]) if (path := nearest_team_file()) else ""


def bad_team_file(path: Path, fault: str) -> AxError:
    return AxError("bad_team_file", f"{path}: {fault}")
