"""Signing in to a hub, and making sure of its stream and of this machine's place in it."""

import asyncio
import json
import logging
import random
import ssl
from contextlib import suppress
from typing import Any

import nats
from nats.aio.client import Client, RawCredentials
from nats.js import api
from nats.js.errors import APIError, NotFoundError

from . import hub_subjects as subjects
from .claims import GIVEN_UP, claim_above, claim_in
from .hub_file import HubFile
from .hub_subjects import STREAM
from .session import LinkError, quoted

API_SECONDS = 3
_REDELIVERY_SECONDS = 2
_HOLDER_SECONDS = 2
_DAY = 86_400
_MOST_STORED_BYTES, _LEAST_STORED_BYTES = 1 << 30, 2 << 20
# The brokers repeat what the hub drops, so these limits cost time at worst.
_STREAM_CONFIG = api.StreamConfig(
    name=STREAM,
    subjects=[subjects.mail("*", "*")],
    retention=api.RetentionPolicy.WORK_QUEUE,
    max_age=30 * _DAY,
    max_msgs_per_subject=20_000,
)
# Any other setting has to be off, as it may let one machine read, forge or purge another's mail.
_REQUIRED_SETTINGS = {"name": STREAM, "subjects": _STREAM_CONFIG.subjects, "retention": "workqueue"}
# These say only how much is kept, and where. No machine has the permission that `allow_direct` needs.
_HARMLESS_SETTINGS = """description metadata max_age max_bytes max_consumers max_msgs max_msgs_per_subject max_msg_size
discard discard_new_per_subject duplicate_window storage compression num_replicas placement deny_delete deny_purge
allow_direct""".split()
_FORGET_SECONDS = 90 * _DAY

logging.getLogger("asyncio").setLevel(logging.ERROR)  # it warns, of nothing, at the end of each TLS connection


class Joining:
    def __init__(self, hub: HubFile) -> None:
        self._hub, self._me = hub, hub.machine.lower()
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
            remedy = "Check that the file's `machine` is the one that its user was made for. If AX 0.3 set up the hub, "
            remedy += f"upgrade AX there and run `ax hub add {self._hub.machine}`, which renews all permissions."
            return LinkError(f"The hub does not permit what AX needs: {quoted(heard)}. {remedy}", is_lasting=True)
        if isinstance(error, APIError | nats.errors.NoRespondersError):
            return LinkError(f"The hub's JetStream is off or not ready: {quoted(str(error))}. AX is trying again.")
        return LinkError("The hub has stopped answering, so AX is connecting again.")

    async def open_stream(self, connection: Client) -> int:
        """Returns the size of the largest message that the hub takes."""
        try:
            config = (await stream_info(connection))["config"]
        except NotFoundError:
            await self._make_stream(connection)
            config = (await stream_info(connection))["config"]
        check_stream(config)
        return min(limit for limit in (connection.max_payload, int(config.get("max_msg_size", 0))) if limit > 0)

    async def _make_stream(self, connection: Client, size: int = _MOST_STORED_BYTES) -> None:
        """A server tells its users how much it can store only by refusing more."""
        jetstream = connection.jetstream(timeout=API_SECONDS)
        try:
            await jetstream.add_stream(_STREAM_CONFIG, num_replicas=self._hub.replicas, max_bytes=size)
        except APIError as error:
            if not _lacks_storage(error):
                raise
            if size <= _LEAST_STORED_BYTES:
                remedy = "Free some of its disk, or raise `max_file_store` in its configuration, and restart it."
                raise LinkError(f"The hub has less than {size >> 20} MB of storage for AX. {remedy}") from None
            await self._make_stream(connection, size // 2)

    async def recorded_claim(self, connection: Client) -> str:
        """The hub keeps the highest, so that a machine cannot take the name back while its holder sleeps."""
        with suppress(NotFoundError):
            consumer = await connection.jetstream(timeout=API_SECONDS).consumer_info(STREAM, self._me)
            return claim_in(consumer.config.description or "")
        return ""

    async def running_claim(self, connection: Client, claim: str = GIVEN_UP) -> str:
        """That of a machine which is connected under this name. It leaves if `claim` is higher."""
        with suppress(nats.errors.NoRespondersError, TimeoutError):
            answer = await connection.request(subjects.live(self._me, self._me), claim.encode(), _HOLDER_SECONDS)
            return claim_in(answer.data.decode(errors="replace"))
        return ""

    def name_taken(self) -> LinkError:
        return LinkError(
            f"Another machine holds the name {self._hub.machine} on the hub, so this one stays off it. To move the "
            "name here, switch the other off or run `ax unlink --hub` there, and then run `ax link --hub` here again. "
            "To keep both, make this one a file of its own with `ax hub add` on the hub.",
            is_lasting=True,
        )

    async def take_place(self, connection: Client, claim: str) -> None:
        consumer = await connection.jetstream(timeout=API_SECONDS).add_consumer(
            STREAM,
            name=self._me,
            durable_name=self._me,
            description=claim,
            filter_subject=subjects.mail(self._me, "*"),
            ack_wait=_REDELIVERY_SECONDS,
            inactive_threshold=_FORGET_SECONDS,
        )
        if consumer.num_ack_pending:  # what the last session took and did not commit has to come before the rest
            await asyncio.sleep(_REDELIVERY_SECONDS)


def outbid(hub: HubFile, own_claim: str) -> str:
    """For `ax link`: checks the way to the hub, and returns a claim to the name unless another machine is using it."""
    joining = Joining(hub)

    async def ask() -> str:
        async with await joining.connect() as connection:
            await joining.open_stream(connection)
            recorded, running = await joining.recorded_claim(connection), await joining.running_claim(connection)
        if running not in ("", own_claim):
            raise joining.name_taken()
        return claim_above(max(recorded, own_claim))

    try:
        return asyncio.run(ask())
    except Exception as error:
        raise joining.explain(error) from None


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


async def consumer_names(connection: Client) -> list[str]:
    names: list[str] = []
    while True:
        asked = json.dumps({"offset": len(names)}).encode()
        page = json.loads((await connection.request(f"$JS.API.CONSUMER.NAMES.{STREAM}", asked, API_SECONDS)).data)
        names += page.get("consumers") or ()
        if not page.get("consumers") or len(names) >= page["total"]:
            return names


def _lacks_storage(error: APIError) -> bool:
    """One server, a cluster and an account each have their own words for it."""
    return any(words in str(error) for words in ("insufficient storage", "limits exceeded", "exceeds account limit"))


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
