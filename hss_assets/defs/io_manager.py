"""Gives a downstream asset the rows or the path of one of hss's."""

from pathlib import Path
from typing import Any

import dagster as dg

from hss_assets.defs.assets import JOBS
from hss_assets.defs.resources import SiteResource
from hss_assets.reconcile.keys import from_key
from hss_assets.reconcile.ledger import recorded_partitions
from hss_assets.storage.tables.quoting import sql_name


@dg.io_manager(required_resource_keys={"hss_site"})
def site_io_manager(context: dg.InitResourceContext) -> "SiteIOManager":
    """Loads a table as a Polars frame, and a file as its path. `AssetIn`'s metadata may name a `view`."""
    return SiteIOManager(context.resources.hss_site)


class SiteIOManager(dg.IOManager):
    def __init__(self, site: SiteResource) -> None:
        self.site = site

    def load_input(self, context: dg.InputContext) -> Any:
        key = context.asset_key.to_user_string()
        job = next(job for job in JOBS if key in job.assets)
        asset, view = job.assets[key], (context.definition_metadata or {}).get("view")
        names = list(map(from_key, context.asset_partition_keys))
        taker = context.step_context.assets_def
        mapping = taker and taker.get_partition_mapping(context.asset_key)
        is_paired = taker is not None and taker.partitions_def == job.partitions
        # All of it is more than Dagster's partitions: what was built stays when its input goes.
        is_all = isinstance(mapping, dg.AllPartitionMapping) or not (mapping or is_paired)
        if asset.path and not view:
            stage = job.stage(self.site.settings(), self.site.connect_s3)
            wanted = recorded_partitions(stage.settings, stage.name) if is_all else names
            found = {name: asset.path(stage, name) for name in wanted}
            paths = {n: p for n, p in found.items() if (p.exists() if isinstance(p, Path) else p)}
            if is_all or not (context.has_partition_key and names == [from_key(context.partition_key)]):
                return paths
            if not paths:
                raise dg.Failure(f"{key} is not built for {names[0]}. `hss status` says why.")
            return paths[names[0]]
        if not asset.rows:
            raise dg.Failure(
                f"{key} has no {'rows' if view else 'table or file'} to load. Name it in `deps`."
            )
        site, view = self.site.open(), view or asset.rows.view
        if is_all or not asset.rows.partition:
            return site.table(view)
        return site.sql(f"SELECT * FROM {sql_name(view)} WHERE {asset.rows.partition} IN ?", [names])

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        raise dg.Failure("This IO manager only loads hss's assets. Give your own asset another.")
