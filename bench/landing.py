"""What landing adds to the time of a check, in a large repository."""

import os
import subprocess
import time

from .measuring import Row

FILES, BRANCHES = 20_000, 10
_TEAM = (
    'team = "shop"\n[agents.coder]\nharness = "scripted"\nheadless = true\nbranch = "coder"\n[work]\ncheck = "true"\n'
)


def landing(run):
    """Each branch changes a file of its own, and all but the first need a merge. The check takes no time.

    The first also makes the scratch worktree.
    """
    with run.sandbox() as box:
        (project := box.home / "project").mkdir()

        def git(*words, given=None):
            subprocess.run(["git", *words], cwd=project, env=box.env, input=given, text=True, check=True)

        def commit(branch, numbers, parent=""):
            texts = {f"d{number % 200}/f{number}": f"{branch} {number}\n" for number in numbers}
            files = "".join(f"M 644 inline {path}\ndata {len(text)}\n{text}" for path, text in texts.items())
            return f"commit refs/heads/{branch}\ncommitter A <a@localhost> 0 +0000\ndata 0\n{parent}{files}\n"

        names = [f"b{number}" for number in range(BRANCHES)]
        branches = (commit(name, [number], "from refs/heads/main\n") for number, name in enumerate(names))
        git("init", "-qb", "main")
        git("fast-import", "--quiet", given=commit("main", range(FILES)) + "".join(branches))
        git("reset", "-q", "--hard")
        (project / "ax.toml").write_text(_TEAM)
        box.add_scripted_harness()
        box.ax("up", "--detached", "--yes", cwd=project)
        times, before = [time.monotonic()], os.times()
        with box.start("land", *names, cwd=project) as process:
            times += [time.monotonic() for line in process.stdout if b"check passed, landed" in line]
        processor = sum(os.times()[2:4]) - sum(before[2:4])  # of the children
        assert (process.returncode, len(times)) == (0, BRANCHES + 1)
    each, first = (times[-1] - times[0]) / BRANCHES, times[1] - times[0]
    figure = f"{each:.2f} s each, {processor / BRANCHES:.2f} s of it on a processor; the first alone {first:.1f} s"
    yield Row(f"`ax land`: {BRANCHES} branches among {FILES:,} files", figure, "1 s", each <= 1)
