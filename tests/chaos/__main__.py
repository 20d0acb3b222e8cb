import argparse
import tempfile
import time

from tests.rig.installation import Installation

from .storm import MUTATIONS, Storm

parser = argparse.ArgumentParser(prog="make chaos ARGS=", description="Exits 1 if the ledger finds a fault.")
for option, default in (("messages", 10_000), ("agents", 16), ("kills", 200), ("seed", 1)):
    parser.add_argument(f"--{option}", type=int, default=default)
parser.add_argument("--without", choices=MUTATIONS, help="run a copy of AX that lacks this safeguard")
options = vars(parser.parse_args())

with tempfile.TemporaryDirectory() as folder:
    installation = Installation(folder)
    if mutation := options.pop("without"):
        installation.change(*MUTATIONS[mutation])
    storm, began = Storm(**options, scripts=installation.scripts), time.monotonic()
    verdict = storm.run()

print(f"{len(storm.ledger.confirmed):,} messages among {storm.agent_count} agents in {time.monotonic() - began:.0f} s")
print(f"SIGKILL: {storm.killed['brokers']} brokers, {storm.killed['bridges']} bridges")
print(", ".join(f"{count} {fault}" for fault, count in verdict.items()))
print(f"{len(storm.uncertain)} left uncertain, for the person to resolve")
print(f"{storm.proofs_repeated} times a deaf agent had to prove its Channel again")
raise SystemExit(any(verdict.values()))
