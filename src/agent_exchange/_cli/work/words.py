"""The facts of work on a branch, for a person."""

import json

from agent_exchange._protocol.work import Work

_MOST_PATHS = 5


def word_paths(paths: list[str]) -> str:
    shown = ", ".join(json.dumps(path, ensure_ascii=False) for path in paths[:_MOST_PATHS])
    return f"{shown} and more" if paths[_MOST_PATHS:] else shown


def word_rivalry(branch: str, other: str, paths: list[str]) -> str:
    return f"{branch} and {other} conflict with each other in {word_paths(paths)}."


def word_work(work: Work) -> str:
    """One line, and then any output of the check, indented."""
    count = len(work.get("files", ())) + work.get("more_files", 0)
    facts = [
        f"{work.get('branch') or 'no branch'} at {work['commit'][:10]}" if "commit" in work else "",
        f"{count} file{'s' * (count != 1)}" if "files" in work else "",
        "uncommitted changes" if work.get("dirty") else "",
        f"conflicts in {word_paths(work['conflicts'])}" if work.get("conflicts") else "",
        f"check {work['check']}" if "check" in work else "",
        "landed" if work.get("landed") else "not landed",
    ]
    line = ", ".join(filter(None, facts)) + (f": {work['problem']}" if "problem" in work else "")
    return "\n    ".join([line, *work.get("output", "").splitlines()])
