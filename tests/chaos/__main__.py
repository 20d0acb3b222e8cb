import argparse
import tempfile
import time

from .across import ACROSS
from .asleep import SleepStorm
from .real import RealStorm
from .storm import MUTATIONS, Storm

parser = argparse.ArgumentParser(prog="make chaos ARGS=", description="Exits 1 if the ledger finds a fault.")
for option, default in (("messages", 10_000), ("agents", 16), ("kills", 200), ("seed", 1)):
    parser.add_argument(f"--{option}", type=int, default=default)
parser.add_argument("--without", choices=MUTATIONS, help="run a copy of AX that lacks this safeguard")
parser.add_argument("--across", choices=["nothing", *ACROSS], help="one run, on one machine or on this carrier")
parser.add_argument("--real", action="store_true", help="only the short run on the real harnesses")
parser.add_argument("--asleep", action="store_true", help="only the run on sleeping agents")
options = vars(parser.parse_args())
mutation, across, only_real = options.pop("without"), options.pop("across"), options.pop("real")
only_asleep = options.pop("asleep")
storms = {"nothing": Storm, **ACROSS}


def report(title, storm):
    """True if the ledger finds a fault."""
    began = time.monotonic()
    verdict = storm.run()
    count, seconds = (
        len(storm.sent if isinstance(storm, SleepStorm) else storm.ledger.confirmed),
        time.monotonic() - began,
    )
    print(f"{title}: {count:,} messages among {storm.agent_count} agents in {seconds:.0f} s")
    print("  killed or cut: " + ", ".join(f"{count} {victims}" for victims, count in storm.killed.items()))
    print("  " + ", ".join(f"{count} {fault}" for fault, count in verdict.items()), flush=True)
    return any(verdict.values())


has_faults = False
for name in () if only_real or only_asleep else [across] if across else storms:
    with tempfile.TemporaryDirectory() as folder:
        has_faults |= report(f"Across {name}", storm := storms[name](folder, mutation, **options))
    print(f"  {len(storm.uncertain)} left uncertain, for the person to resolve")
    print(f"  {storm.proofs_repeated} times an agent had to prove its Channel again", flush=True)
if only_asleep or not (across or mutation or only_real):
    has_faults |= report("On sleeping agents", SleepStorm(messages=300, kills=60, seed=options["seed"]))
if only_real or not (across or mutation or only_asleep):
    has_faults |= report("On the real harnesses", RealStorm(messages=240, kills=60, seed=options["seed"]))
raise SystemExit(has_faults)
