import argparse
import tempfile
import time

from .across import ACROSS
from .storm import MUTATIONS, Storm

parser = argparse.ArgumentParser(prog="make chaos ARGS=", description="Exits 1 if the ledger finds a fault.")
for option, default in (("messages", 10_000), ("agents", 16), ("kills", 200), ("seed", 1)):
    parser.add_argument(f"--{option}", type=int, default=default)
parser.add_argument("--without", choices=MUTATIONS, help="run a copy of AX that lacks this safeguard")
parser.add_argument("--across", choices=["nothing", *ACROSS], help="one run, on one machine or on this carrier")
options = vars(parser.parse_args())
mutation, across = options.pop("without"), options.pop("across")
storms = {"nothing": Storm, **ACROSS}
has_faults = False

for name in [across] if across else storms:
    with tempfile.TemporaryDirectory() as folder:
        storm, began = storms[name](folder, mutation, **options), time.monotonic()
        verdict = storm.run()
    count, seconds = len(storm.ledger.confirmed), time.monotonic() - began
    print(f"Across {name}: {count:,} messages among {storm.agent_count} agents in {seconds:.0f} s")
    print("  killed or cut: " + ", ".join(f"{count} {victims}" for victims, count in storm.killed.items()))
    print("  " + ", ".join(f"{count} {fault}" for fault, count in verdict.items()))
    print(f"  {len(storm.uncertain)} left uncertain, for the person to resolve")
    print(f"  {storm.proofs_repeated} times an agent had to prove its Channel again", flush=True)
    has_faults |= any(verdict.values())
raise SystemExit(has_faults)
