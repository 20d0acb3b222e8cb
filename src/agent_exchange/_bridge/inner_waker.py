"""A waker in a thread of the bridge, for a harness that takes a wake from nobody else."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, cast

from agent_exchange._protocol.errors import AxError
from agent_exchange._system.home import try_lock
from agent_exchange._system.launch_folder import LaunchFolder
from agent_exchange._system.log import Complaints
from agent_exchange._waker.waker import Waker
from agent_exchange.adapter import BridgeSession, Harness

_ANSWER_SECONDS = 3


class InnerWaker:
    def __init__(self, folder: LaunchFolder, harness: Harness, notify: Callable[[str, Any], None]) -> None:
        self._lock_path = folder.home.waker_lock(folder.record.name)
        self._waker = Waker(folder, harness)
        self.session = cast(BridgeSession, self._waker.session)
        self.session.notify = notify
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def _run(self) -> None:
        complaints = Complaints()
        while True:  # the bridge that this one replaces may still be ending
            try:
                if try_lock(self._lock_path) is not None:
                    break
            except (OSError, AxError) as error:
                complaints.add("taking the waker's lock", error)
            time.sleep(0.1)
        self._waker.run()

    def tools_listed(self) -> None:
        self._waker.soon(self.session.tools_listed)

    def hook(self, arguments: dict[str, Any], meta: dict[str, Any]) -> str | None:
        answers: SimpleQueue[str | None] = SimpleQueue()
        self._waker.soon(lambda: answers.put(self.session.hook(arguments, meta)))
        with suppress(Empty):
            return answers.get(timeout=_ANSWER_SECONDS)
        return ""

    def stop(self) -> None:
        self._waker.soon(self._waker.stop)
        self._thread.join(_ANSWER_SECONDS)
