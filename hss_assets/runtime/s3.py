"""S3 clients, from dagster-aws."""

from typing import Any

from dagster_aws.s3 import S3Resource

from hss_assets.storage.stores.access import S3Settings

# The reconciler retries for ever, so a server that is down should be reported soon.
DEFAULT_S3 = S3Resource(max_attempts=2)


def s3_client(config: S3Settings, base: S3Resource = DEFAULT_S3) -> Any:
    """What a bucket's own settings leave out comes from `base`."""
    own = {"endpoint_url": config.endpoint_url, "region_name": config.region, "profile_name": config.profile}
    fields: dict[str, Any] = base.model_dump() | {name: value for name, value in own.items() if value}
    key, secret = config.access_key_id, config.secret_access_key
    if key or secret or config.profile:
        fields |= {
            "aws_access_key_id": key and key.get_secret_value(),
            "aws_secret_access_key": secret and secret.get_secret_value(),
            "aws_session_token": None,
        }
    return S3Resource(**fields).get_client()
