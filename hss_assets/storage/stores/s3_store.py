"""A store in an S3 bucket."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from hss_assets.storage.media_types import cache_control, media_type
from hss_assets.storage.stores.store import Store, checked_key


class S3Store(Store):
    """S3 shows an object only once it is whole, so no hidden name is needed."""

    parallel_puts = 8

    def __init__(self, client: Any, bucket: str, prefix: str = "") -> None:
        self._client = client
        self._bucket = bucket
        self._prefix = f"{prefix.strip('/')}/".lstrip("/")

    def put(self, key: str, content: Path | bytes) -> None:
        headers = {"ContentType": media_type(key), "CacheControl": cache_control(key)}
        with self._reaching("write", key):
            if isinstance(content, bytes):
                self._client.put_object(Bucket=self._bucket, Key=self._key(key), Body=content, **headers)
            else:
                self._client.upload_file(str(content), self._bucket, self._key(key), ExtraArgs=headers)

    def size(self, key: str) -> int | None:
        with self._reaching("look at", key):
            found = self._client.list_objects_v2(Bucket=self._bucket, Prefix=self._key(key), MaxKeys=1)
        return next(
            (item["Size"] for item in found.get("Contents", ()) if item["Key"] == self._key(key)), None
        )

    def read(self, key: str) -> bytes | None:
        with self._reaching("read", key):
            try:
                return self._client.get_object(Bucket=self._bucket, Key=self._key(key))["Body"].read()
            except self._client.exceptions.NoSuchKey:
                return None

    def list(self, folder: str = "") -> dict[str, int]:
        prefix = self._key(f"{folder}/" if folder else "")
        with self._reaching("list", folder):
            pages = self._client.get_paginator("list_objects_v2").paginate(Bucket=self._bucket, Prefix=prefix)
            return {
                item["Key"].removeprefix(prefix): item["Size"]
                for page in pages
                for item in page.get("Contents", ())
                if not item["Key"].endswith("/")
            }

    def delete(self, keys: Iterable[str]) -> None:
        """One by one: stores disagree on the checksum of `DeleteObjects`, and some lack it."""

        def remove(key: str) -> None:
            with self._reaching("remove", key), suppress(self._client.exceptions.NoSuchKey):
                self._client.delete_object(Bucket=self._bucket, Key=self._key(key))

        with ThreadPoolExecutor(self.parallel_puts) as pool:
            for _ in pool.map(remove, keys):
                pass

    def address(self, key: str = "") -> str:
        return f"s3://{self._bucket}/{self._prefix}{key}"

    def _key(self, key: str) -> str:
        return self._prefix + checked_key(key)

    def _reaching(self, action: str, key: str) -> AbstractContextManager[None]:
        from boto3.exceptions import Boto3Error
        from botocore.exceptions import BotoCoreError, ClientError

        return self._outage_on((Boto3Error, BotoCoreError, ClientError, OSError), action, key)
