"""A stage as Dagster sees it: partitioned assets with checks, and one job."""

import shlex
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from hss_assets.changes.attempt import Attempt, describe
from hss_assets.changes.keys import from_key
from hss_assets.changes.stage import Stage
from hss_assets.defs.runs import RunScope, partitions_of, scope_resource
from hss_assets.errors import HeldError, HssError
from hss_assets.files.full_disk import full_disk
from hss_assets.secrecy import scrub
from hss_assets.settings import Settings

_MOST_LISTED = 100


@dataclass(frozen=True)
class Report:
    """What an asset did."""

    version: str
    """A hash of what it now holds: equal when nothing in it changed."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    problems: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """What each check found, by its name, in sentences. A check with no finding passes."""
    reused: bool = False


@dataclass(frozen=True)
class StageAsset:
    key: str
    """Such as "bim/tileset"."""
    build: Callable[[Attempt[Any]], Report]
    description: str
    kinds: set[str]
    deps: Sequence[str | dg.AssetDep] = ()
    """Keys within the stage. Another stage's asset needs an `AssetDep` with a partition mapping."""
    checks: Mapping[str, str] = field(default_factory=dict)
    """The description of each check, by its name."""


def listed(names: Sequence[str]) -> dg.MetadataValue:
    """A list short enough for an asset's metadata."""
    more = [f"and {len(names) - _MOST_LISTED:,} more"] if len(names) > _MOST_LISTED else []
    return dg.MetadataValue.json([*names[:_MOST_LISTED], *more])


def stage_definitions(
    stage: type[Stage],
    settings: Settings,
    assets: Sequence[StageAsset],
    description: str,
    resources: Mapping[str, dg.ResourceDefinition] | None = None,
) -> dg.Definitions:
    """The receipt is written when all of `assets` succeed in one run. Their attempt has `resources`."""
    resources = resources or {}
    resource_key = f"{stage.name}_run"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dg.PreviewWarning)
        definitions = [_define(stage, asset, resource_key, set(resources)) for asset in assets]
    job = dg.define_asset_job(stage.name, dg.AssetSelection.assets(*definitions), description=description)
    return dg.Definitions(
        assets=definitions,
        jobs=[job],
        resources={
            resource_key: scope_resource(stage, settings, [asset.key for asset in assets]),
            **resources,
        },
    )


def _define(
    stage: type[Stage], asset: StageAsset, resource_key: str, more_keys: set[str]
) -> dg.AssetsDefinition:
    key = dg.AssetKey.from_user_string(asset.key)
    partitions = partitions_of(stage)

    @dg.multi_asset(
        name=key.to_python_identifier(),
        specs=[
            dg.AssetSpec(
                key,
                description=asset.description,
                kinds=asset.kinds,
                group_name=stage.flow,
                deps=[dg.AssetKey.from_user_string(d) if isinstance(d, str) else d for d in asset.deps],
                partitions_def=partitions,
                skippable=True,
            )
        ],
        check_specs=[
            dg.AssetCheckSpec(name, asset=key, description=text, partitions_def=partitions)
            for name, text in asset.checks.items()
        ],
        required_resource_keys={resource_key, *more_keys},
        # So that a withdrawn partition may emit nothing, and a check can be run without its asset.
        can_subset=True,
    )
    def body(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult | dg.AssetCheckResult]:
        scope: RunScope = getattr(context.resources, resource_key)
        try:
            with scope.step(context, asset.key) as attempt:
                if attempt.withdrawn:
                    context.log.info("%s stays withdrawn until its content changes.", attempt.partition)
                    return
                attempt.resources = {name: getattr(context.resources, name) for name in more_keys}
                report = asset.build(attempt)
                for found in report.problems.values():
                    attempt.warn(found)
        except Exception as error:
            scrub(error)
            if isinstance(error, HeldError):
                command = shlex.join(["hss", "accept", stage.flow, from_key(context.partition_key)])
                metadata = {"state": "held", "accept with": command}
                raise dg.Failure(describe(error), metadata, allow_retries=False) from error
            if isinstance(error, HssError | OSError) or full_disk(error):
                raise dg.Failure(describe(error), allow_retries=False) from error
            raise
        if key in context.selected_asset_keys:
            yield dg.MaterializeResult(
                asset_key=key,
                data_version=dg.DataVersion(report.version),
                metadata={**report.metadata, "reused": report.reused},
            )
        for check in context.selected_asset_check_keys:
            yield _check_result(key, check.name, report.problems.get(check.name, ()))

    return body


def _check_result(key: dg.AssetKey, name: str, found: Sequence[str]) -> dg.AssetCheckResult:
    more = f" ({len(found) - 1} more in the metadata)" if len(found) > 1 else ""
    return dg.AssetCheckResult(
        asset_key=key,
        check_name=name,
        passed=not found,
        severity=dg.AssetCheckSeverity.WARN,
        description=found[0] + more if found else None,
        metadata={"findings": len(found), "details": dg.MetadataValue.json(list(found[:200]))}
        if found
        else {},
    )
