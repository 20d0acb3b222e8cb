"""Made-up keys for a NATS service that knows its users by signed tokens, as `nsc` would set it up."""

import base64
import json
import os

import nkeys

_NO_LIMITS = dict.fromkeys(("subs", "data", "payload"), -1)


def _new_key(prefix):
    return nkeys.from_seed(nkeys.encode_seed(os.urandom(32), prefix))


def _encoded(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=")


def _token(issuer, subject, kind, **facts):
    claims = {"iss": issuer.public_key.decode(), "sub": subject.public_key.decode()}
    parts = ({"typ": "JWT", "alg": "ed25519-nkey"}, claims | {"nats": {"type": kind, "version": 2, **facts}})
    signed = b".".join(_encoded(json.dumps(part).encode()) for part in parts)
    return (signed + b"." + _encoded(issuer.sign(signed))).decode()


class NatsOperator:
    def __init__(self):
        self._key = _new_key(nkeys.PREFIX_BYTE_OPERATOR)
        self._system, self._account = _new_key(nkeys.PREFIX_BYTE_ACCOUNT), _new_key(nkeys.PREFIX_BYTE_ACCOUNT)

    def server_settings(self):
        limits = _NO_LIMITS | dict.fromkeys(("conn", "mem_storage", "disk_storage", "streams", "consumer"), -1)
        return (
            f"operator: {_token(self._key, self._key, 'operator')}\n"
            f"system_account: {self._system.public_key.decode()}\n"
            "resolver: MEMORY\n"
            "resolver_preload {\n"
            f"  {self._system.public_key.decode()}: {_token(self._key, self._system, 'account')}\n"
            f"  {self._account.public_key.decode()}: {_token(self._key, self._account, 'account', limits=limits)}\n"
            "}"
        )

    def new_credentials(self):
        """The text of one user's .creds file."""
        user = _new_key(nkeys.PREFIX_BYTE_USER)
        return (
            f"-----BEGIN NATS USER JWT-----\n{_token(self._account, user, 'user', **_NO_LIMITS)}\n"
            "------END NATS USER JWT------\n\n"
            f"-----BEGIN USER NKEY SEED-----\n{user.seed.decode()}\n------END USER NKEY SEED------\n"
        )
