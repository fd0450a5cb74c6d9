"""The site, and what it works with. A field that is set here overrides `hss.toml`, as a variable does."""

import json
import os
from collections.abc import Generator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import dagster as dg
from dagster_aws.s3 import S3Resource
from pydantic import Field

from hss_assets.reconcile.asset_graph import GRAPH
from hss_assets.runtime.runs import alive
from hss_assets.settings import Settings, default_settings, load_settings, variable_of
from hss_assets.storage.stores.access import S3_ATTEMPTS, S3Settings
from hss_assets.storage.stores.s3_client import s3_client

if TYPE_CHECKING:
    from hss_assets.notebook import Site

DEFAULT_S3 = S3Resource(max_attempts=S3_ATTEMPTS)


class StoresResource(dg.ConfigurableResource):
    """Where tiles and GeoPackages are published: `[publish.tiles]` and `[publish.data]`."""

    tiles_root: str | None = None
    tiles_public_url: str | None = None
    tiles_s3_bucket: str | None = None
    data_root: str | None = None
    data_public_url: str | None = None
    data_s3_bucket: str | None = None


class ConvertersResource(dg.ConfigurableResource):
    """The programs that convert BINZ groups, each as a list of arguments: `[converters]`."""

    binz: list[str] | None = None
    mdb2: list[str] | None = None
    timeout_seconds: float | None = None


class SiteResource(dg.ConfigurableResource):
    """A data folder with its settings."""

    data: str = Field(description="The data folder.")
    stores: StoresResource
    converters: ConvertersResource
    s3: S3Resource

    @staticmethod
    def of(data: Path | str | Settings | None, **parts: Any) -> "SiteResource":
        parts = {"stores": StoresResource(), "converters": ConvertersResource(), "s3": DEFAULT_S3, **parts}
        if not isinstance(data, Settings):
            return SiteResource(data=str(default_settings(data).data), **parts)
        environment = data.environment

        # Not as a field, since Dagster stores and shows those, and variables hold secrets.
        class CommandsSiteResource(SiteResource):
            def _environment(self) -> Mapping[str, str]:
                return environment

        return CommandsSiteResource(data=str(data.data), **parts)

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Generator[Self, None, None]:
        """A run of hss's job is alive until its end, also in the checks that others add to its assets."""
        run = context.run
        with alive(self.defaults(), run.run_id) if run and run.job_name in GRAPH else nullcontext():
            yield self

    def open(self) -> "Site":
        """As `hss_assets.open_site` gives it."""
        from hss_assets.notebook import Site

        return Site(self.settings())

    def settings(self) -> Settings:
        """With `hss.toml` as it is now."""
        return load_settings(self.data, self.defaults().environment)

    def defaults(self) -> Settings:
        """As if there were no `hss.toml`."""
        overrides = {
            variable_of([table, key]): json.dumps(value, ensure_ascii=False)
            if isinstance(value, list)
            else str(value)
            for table, resource in (("publish", self.stores), ("converters", self.converters))
            for key, value in resource.model_dump(exclude_none=True).items()
        }
        return default_settings(self.data, {**self._environment(), **overrides})

    def connect_s3(self, config: S3Settings) -> Any:
        return s3_client(config, self.s3.model_dump())

    def _environment(self) -> Mapping[str, str]:
        return os.environ
