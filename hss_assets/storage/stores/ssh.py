"""Signing in to an SSH server whose key is known."""

from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import asyncssh

from hss_assets.errors import OutageError, SettingsError
from hss_assets.storage.stores.access import SftpSettings


class _Witness(asyncssh.SSHClient):
    """Notes a host key that is not trusted, for the message."""

    shown: asyncssh.SSHKey | None = None

    def validate_host_public_key(self, host: str, addr: str, port: int, key: asyncssh.SSHKey) -> bool:
        self.shown = key
        return False


async def sign_in(config: SftpSettings, resolve: Callable[[str], Path]) -> asyncssh.SSHClientConnection:
    """Nothing of the user's own SSH set-up is read, apart from `known_hosts`."""
    witness, trusted = _Witness(), _trusted(config, resolve)
    try:
        return await asyncssh.connect(
            config.host,
            config.port,
            username=config.user,
            password=config.password.get_secret_value() if config.password else None,
            client_keys=_private_keys(config, resolve),
            client_factory=lambda: witness,
            known_hosts=trusted,
            config=None,
            agent_path=None,
            gss_host=None,
            x509_trusted_certs=None,
            compression_algs=["none"],
        )
    except asyncssh.PermissionDenied as cause:
        raise OutageError(f"{config.host} refused the key or password of {config.user}.") from cause
    except (asyncssh.HostKeyNotVerifiable, asyncssh.KeyExchangeFailed) as cause:
        keys = asyncssh.match_known_hosts(
            trusted, config.host, "", None if config.port == 22 else config.port
        )[0]
        raise OutageError(_distrust(config.host, witness.shown, keys, cause.reason)) from cause


def _distrust(host: str, shown: asyncssh.SSHKey | None, expected: Any, reason: str) -> str:
    if shown is None:
        return f"{host} cannot be trusted, so nothing was sent: {reason}. Check `host_key` or `known_hosts`."
    if expected:
        return (
            f"{host} showed the host key {shown.get_fingerprint()}, not the expected "
            f"{expected[0].get_fingerprint()}. Nothing was sent. If its key really changed, "
            "update `host_key` or `known_hosts`."
        )
    return (
        f"The host key of {host} is not known, so nothing was sent. If {shown.get_fingerprint()} is its "
        f'fingerprint, set host_key = "{shown.export_public_key().decode().strip()}".'
    )


def _trusted(config: SftpSettings, resolve: Callable[[str], Path]) -> Any:
    if config.host_key:
        key = _public_key(config.host_key)
        return ([], [key], []) if config.host_key.split()[0] == "@cert-authority" else ([key], [], [])
    known, file = asyncssh.SSHKnownHosts(), resolve(config.known_hosts)
    for line in file.read_text(errors="replace").splitlines() if file.exists() else ():
        # As OpenSSH does.
        with suppress(ValueError):
            known.load(line)
    return known


def _public_key(line: str) -> asyncssh.SSHKey:
    """The key in a line of a `.pub` file, of `known_hosts`, or of `ssh-keyscan`'s output."""
    for kind, text in pairwise(line.split()):
        with suppress(ValueError):
            return asyncssh.import_public_key(f"{kind} {text}")
    raise SettingsError('`host_key` must be a public key, such as "ssh-ed25519 AAAAC3...".')


def _private_keys(config: SftpSettings, resolve: Callable[[str], Path]) -> Any:
    """With the certificate that lies beside the key, if one does."""
    if not config.key_file:
        return None
    file, passphrase = resolve(config.key_file), config.key_passphrase
    try:
        return asyncssh.load_keypairs([str(file)], passphrase.get_secret_value() if passphrase else None)
    except (OSError, ValueError) as cause:
        raise SettingsError(f"The private key {file} cannot be read: {cause}") from cause
