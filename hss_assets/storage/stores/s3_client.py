"""boto3 clients that any S3 store understands, and that wait for none for long."""

import time
from collections.abc import Mapping
from typing import Any

import boto3
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import BotoCoreError

from hss_assets.storage.silence import STILL_SILENT, is_silent, note_silence
from hss_assets.storage.stores.access import S3_ATTEMPTS, S3Settings

PATIENCE_SECONDS = 20
"""For each block that is sent or received."""


class _StillSilent(BotoCoreError):
    fmt = STILL_SILENT


def s3_client(config: S3Settings, base: Mapping[str, Any]) -> Any:
    """What a bucket's settings leave out comes from `base`: the fields of dagster-aws's `S3Resource`."""
    key, secret = config.access_key_id, config.secret_access_key
    keys = {
        name: base.get(name) for name in ("aws_access_key_id", "aws_secret_access_key", "aws_session_token")
    }
    if key or secret or config.profile:
        keys = {
            "aws_access_key_id": key and key.get_secret_value(),
            "aws_secret_access_key": secret and secret.get_secret_value(),
        }
    client = boto3.Session(profile_name=config.profile or base.get("profile_name")).client(
        "s3",
        endpoint_url=config.endpoint_url or base.get("endpoint_url"),
        region_name=config.region or base.get("region_name"),
        use_ssl=base.get("use_ssl", True),
        verify=base.get("verify"),
        config=Config(
            connect_timeout=PATIENCE_SECONDS,
            read_timeout=PATIENCE_SECONDS,
            retries={"mode": "standard", "total_max_attempts": base.get("max_attempts", S3_ATTEMPTS)},
            signature_version=UNSIGNED if base.get("use_unsigned_session") else None,
            # Or uploads are framed as aws-chunked, which some stores refuse and others keep.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        ),
        **keys,
    )

    def before(context: dict[str, Any], **_: Any) -> None:
        if is_silent(client.meta.endpoint_url):
            raise _StillSilent
        context["hss_began"] = time.monotonic()

    def after_failure(context: dict[str, Any], **_: Any) -> None:
        if time.monotonic() - context["hss_began"] >= PATIENCE_SECONDS:
            note_stall(client)

    client.meta.events.register("before-call.s3", before)
    client.meta.events.register("after-call-error.s3", after_failure)
    return client


def note_stall(client: Any) -> None:
    note_silence(client.meta.endpoint_url, S3_ATTEMPTS * PATIENCE_SECONDS)
