"""Signing in to a hub, and making sure of its stream and of this machine's place in it."""

import asyncio
import json
import random
import ssl
from typing import Any

import nats
from nats.aio.client import Client, RawCredentials
from nats.js import api
from nats.js.errors import APIError, NotFoundError

from . import hub_subjects as subjects
from .hub_file import HubFile
from .hub_subjects import STREAM
from .session import LinkError, quoted

API_SECONDS = 3
_REDELIVERY_SECONDS = 2
_DAY = 86_400
# The brokers repeat what the hub drops, so these limits cost time at worst.
_STREAM_CONFIG = api.StreamConfig(
    name=STREAM,
    subjects=[subjects.mail("*", "*")],
    retention=api.RetentionPolicy.WORK_QUEUE,
    max_age=30 * _DAY,
    max_bytes=1 << 30,
    max_msgs_per_subject=20_000,
)
# Any other setting has to be off, as it may let one machine read, forge or purge another's mail.
_REQUIRED_SETTINGS = {"name": STREAM, "subjects": _STREAM_CONFIG.subjects, "retention": "workqueue"}
# These say only how much is kept, and where. No machine has the permission that `allow_direct` needs.
_HARMLESS_SETTINGS = """description metadata max_age max_bytes max_consumers max_msgs max_msgs_per_subject max_msg_size
discard discard_new_per_subject duplicate_window storage compression num_replicas placement deny_delete deny_purge
allow_direct""".split()
_FORGET_SECONDS = 90 * _DAY


class Joining:
    def __init__(self, hub: HubFile) -> None:
        self._hub = hub
        self._last_error: Exception | None = None

    async def connect(self) -> Client:
        failures = []
        for server in random.sample(self._hub.servers, len(self._hub.servers)):
            try:
                return await nats.connect(server, **self._options())
            except (nats.errors.Error, OSError, ValueError) as error:
                cause = self._last_error if isinstance(error, nats.errors.NoServersError) else None
                failures.append(_why_not_connected(server, cause or error))
        raise max(failures, key=lambda failure: failure.is_lasting)

    def _options(self) -> dict[str, Any]:
        hub = self._hub
        return {
            "user": hub.user or None,
            "password": hub.password or None,
            "token": hub.token or None,
            "user_credentials": RawCredentials(hub.credentials) if hub.credentials else None,
            "tls": hub.trust() if hub.certificate else None,
            "inbox_prefix": subjects.inbox(hub.machine),
            "name": f"ax {hub.machine}",
            "allow_reconnect": False,  # a new session also repeats what the hub may have lost
            "connect_timeout": 5,
            "max_reconnect_attempts": 1,  # these two also govern the first connection
            "reconnect_time_wait": 0,
            "error_cb": self._note,
        }

    async def _note(self, error: Exception) -> None:
        self._last_error = error

    def explain(self, error: BaseException) -> LinkError:
        """A missing permission shows only as a time-out, and a word to the callback."""
        if isinstance(error, LinkError):
            return error
        if "permissions violation" in (heard := str(self._last_error)).lower():
            remedy = "Check that the file's `machine` is the one that its user was made for."
            return LinkError(f"The hub does not permit what AX needs: {quoted(heard)}. {remedy}", is_lasting=True)
        if isinstance(error, APIError | nats.errors.NoRespondersError):
            return LinkError(f"The hub's JetStream is off or not ready: {quoted(str(error))}. AX is trying again.")
        return LinkError("The hub has stopped answering, so AX is connecting again.")

    async def take_place(self, connection: Client) -> list[str]:
        """Returns the names of the other machines that have ever done so."""
        jetstream, me = connection.jetstream(timeout=API_SECONDS), self._hub.machine.lower()
        try:
            await jetstream.stream_info(STREAM)
        except NotFoundError:
            await jetstream.add_stream(_STREAM_CONFIG, num_replicas=self._hub.replicas)
        check_stream((await stream_info(connection))["config"])
        consumer = await jetstream.add_consumer(
            STREAM,
            name=me,
            durable_name=me,
            filter_subject=subjects.mail(me, "*"),
            ack_wait=_REDELIVERY_SECONDS,
            inactive_threshold=_FORGET_SECONDS,
        )
        if consumer.num_ack_pending:  # what the last session took and did not commit has to come before the rest
            await asyncio.sleep(_REDELIVERY_SECONDS)
        return [name for name in await _consumer_names(connection) if name != me]


async def stream_info(connection: Client) -> dict[str, Any]:
    """As the server gives it. nats-py leaves out the settings that it does not know."""
    answer = await connection.request(f"$JS.API.STREAM.INFO.{STREAM}", timeout=API_SECONDS)
    info: dict[str, Any] = json.loads(answer.data)
    if "error" in info:
        APIError.from_error(info["error"])
    return info


def check_stream(config: dict[str, Any]) -> None:
    """Another machine may have made it."""
    found = {name: value for name, value in config.items() if value and name not in _HARMLESS_SETTINGS}
    if unsafe := [name for name in found | _REQUIRED_SETTINGS if found.get(name) != _REQUIRED_SETTINGS.get(name)]:
        fault = f"The hub's stream {STREAM} is not as AX makes it, and may leak mail or let it be forged"
        raise LinkError(f"{fault}: see {quoted(', '.join(unsafe))}. Have its operator delete it.", is_lasting=True)


async def _consumer_names(connection: Client) -> list[str]:
    names: list[str] = []
    while True:
        asked = json.dumps({"offset": len(names)}).encode()
        page = json.loads((await connection.request(f"$JS.API.CONSUMER.NAMES.{STREAM}", asked, API_SECONDS)).data)
        names += page.get("consumers") or ()
        if not page.get("consumers") or len(names) >= page["total"]:
            return names


def _why_not_connected(server: str, error: Exception) -> LinkError:
    if "authorization" in str(error).lower():
        remedy = "On the hub, `ax hub add` writes new ones, and the server must then reload its configuration."
        remedy += " Ask whoever runs the service, if `ax hub` did not set it up."
        return LinkError(f"The hub refuses this machine's credentials. {remedy}")
    if isinstance(error, ssl.SSLError | nats.errors.SecureConnWantedError):
        remedy = "The file's `certificate` must be the hub's, and its address must be one that the certificate names."
        return LinkError(f"{server} cannot prove that it is the hub: {quoted(str(error))}. {remedy}", is_lasting=True)
    cause = quoted(str(error) or "no answer")
    return LinkError(f"Cannot reach the hub at {server}: {cause}. Check that nats-server runs there, and your network.")
