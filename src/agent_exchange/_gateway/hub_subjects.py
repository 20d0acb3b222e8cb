"""The names that AX uses on a NATS server, and which of them each machine may use.

A subject ends with its sender, and a machine may publish only under its own name. So the server says who spoke.
"""

STREAM = "AX"
EVERYONE = "_all"  # no machine can have this name


def mail(to: str, sender: str) -> str:
    """Kept in the stream until its machine takes it."""
    return f"ax.mail.{to}.{sender}".lower()


def live(to: str, sender: str) -> str:
    """Who is there. It is not kept."""
    return f"ax.live.{to}.{sender}".lower()


def inbox(machine: str) -> str:
    return f"_INBOX.{machine.lower()}"


def permissions(machine: str) -> dict[str, list[str]]:
    """Any machine may make the stream, so that a hub which has lost its store mends itself."""
    me = machine.lower()
    api = [
        f"STREAM.INFO.{STREAM}",
        f"STREAM.CREATE.{STREAM}",
        f"CONSUMER.NAMES.{STREAM}",
        f"CONSUMER.CREATE.{STREAM}.{me}.{mail(me, '*')}",
        f"CONSUMER.INFO.{STREAM}.{me}",
        f"CONSUMER.MSG.NEXT.{STREAM}.{me}",
    ]
    acknowledgments = [f"$JS.ACK.{STREAM}.{me}.>", f"$JS.ACK.*.*.{STREAM}.{me}.>"]
    answers = f"{inbox(me)}.>"
    return {
        "publish": [mail("*", me), live("*", me), answers, *(f"$JS.API.{call}" for call in api), *acknowledgments],
        "subscribe": [live(me, "*"), live(EVERYONE, "*"), answers],
    }
