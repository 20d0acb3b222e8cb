"""What the agents themselves saw. It asks AX nothing."""

import threading
from collections import Counter, defaultdict
from itertools import pairwise


class Ledger:
    """A text is `sender recipient number`, and each sender counts upwards."""

    def __init__(self):
        self.confirmed = set()
        self._wakes = Counter()
        self._arrivals = defaultdict(list)
        self._lock = threading.Lock()

    def note_wake(self, name, text):
        sender, _, number = text.split()
        with self._lock:
            self._wakes[name, text] += 1
            if self._wakes[name, text] == 1:
                self._arrivals[sender, name].append(int(number))

    def has_woken(self, text):
        return (text.split()[1], text) in self._wakes

    def woken(self):
        return len(self._wakes)

    def verdict(self):
        with self._lock:
            arrivals = self._arrivals.values()
            return {
                "lost": sum(not self.has_woken(text) for text in self.confirmed),
                "woken twice": sum(count > 1 for count in self._wakes.values()),
                "out of order": sum(a > b for numbers in arrivals for a, b in pairwise(numbers)),
            }
