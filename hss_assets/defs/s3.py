"""S3 clients, from dagster-aws."""

from typing import Any

from dagster_aws.s3 import S3Resource

from hss_assets.files.s3_access import S3Settings


def s3_client(config: S3Settings) -> Any:
    key, secret = config.access_key_id, config.secret_access_key
    return S3Resource(
        endpoint_url=config.endpoint_url,
        region_name=config.region,
        profile_name=config.profile,
        aws_access_key_id=key.get_secret_value() if key else None,
        aws_secret_access_key=secret.get_secret_value() if secret else None,
        # The reconciler retries for ever, so a server that is down should be reported soon.
        max_attempts=2,
    ).get_client()
