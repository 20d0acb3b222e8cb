import argparse
import compileall
import os
import platform
import sqlite3
import tempfile

from tests.rig.installation import Installation

from . import costs, footprint, harnesses, headless, landing, load, machines, presence, release, teams, transport
from .measuring import Run

PARTS = {
    part.__name__: part
    for part in (
        costs.requests,
        costs.context,
        transport.latency,
        transport.throughput,
        transport.scale,
        transport.status,
        load.load,
        footprint.start_up,
        footprint.memory,
        footprint.idling,
        footprint.plugins,
        release.counts,
        release.release,
        harnesses.wakes,
        harnesses.launches,
        headless.one_shots,
        headless.rousing,
        headless.sleepers,
        teams.team,
        landing.landing,
        machines.link,
        machines.hub,
        machines.shares,
        machines.fleet,
        presence.presence,
    )
}

parser = argparse.ArgumentParser(prog="make bench ARGS=", description="Prints a Markdown table.")
parser.add_argument("parts", nargs="*", metavar="PART", help=f"default: {' '.join(PARTS)}")
parser.add_argument("--share", type=float, default=1, help="take this share of the samples, such as 0.1")
options = parser.parse_args()
if unknown := set(options.parts) - set(PARTS):
    parser.error(f"there is no part {unknown.pop()}")

versions = f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
print(f"{platform.platform()}, {os.cpu_count()} cores, {versions}")
print("\n| What | Measured | Target | |\n|---|---|---|---|")
with tempfile.TemporaryDirectory() as folder:
    # A copy, as an editable install would add its own cost to every start of Python, and flatter the ratios.
    installation = Installation(folder)
    compileall.compile_dir(installation.package, quiet=1)
    for name in options.parts or PARTS:
        for row in PARTS[name](Run(installation, options.share)):
            print(row, flush=True)
