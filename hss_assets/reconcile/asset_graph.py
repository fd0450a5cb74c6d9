"""The graph of assets. The reconciler, Dagster's definitions and the order of `hss sync` follow from it."""

GRAPH: dict[str, dict[str, tuple[str, ...]]] = {
    "bim": {
        "bim/inbox_group": (),
        "bim/geopackage": ("bim/inbox_group",),
        "bim/tileset": ("bim/inbox_group",),
        "bim/archive": ("bim/tileset", "bim/geopackage"),
    },
    "city_dataset": {"city/dataset": ()},
    "city": {"city/database": ("city/dataset",)},
    "city_features": {"city/features": ("city/database",)},
    "city_links": {"city/links": ("city/features",)},
    "city_archive": {
        "city/geopackage": ("city/features",),
        "city/tileset": ("city/features",),
        "city/archive": ("city/geopackage", "city/tileset"),
    },
    "city_postgis": {"city/postgis": ("city/features", "city/links")},
    "publish": {
        "publish/archive": ("bim/archive", "city/archive"),
        "publish/tiles": ("publish/archive",),
        "publish/wfs": ("publish/archive",),
        "publish/publication": ("publish/tiles", "publish/wfs"),
    },
    "publish_clearing": {"publish/cleared_tiles": ("publish/tiles",)},
    "ngsi": {"ngsi/history": ()},
    "ngsi_sinks": {"ngsi/sink": ("ngsi/history",)},
    "measurements": {
        "measurements/source": ("ngsi/history",),
        "measurements/meters": ("measurements/source",),
        "measurements/table": ("measurements/source",),
    },
    "measurements_usage": {"measurements/usage": ("measurements/table", "measurements/meters")},
    "site": {
        "site/meter_links": ("measurements/meters", "measurements/usage", "city/database", "bim/geopackage"),
        "site/buildings": ("site/meter_links", "city/features"),
    },
    "energy": {"energy/building_years": ("measurements/usage", "site/buildings")},
    "energy_heat": {"energy/heat_demand": ("city/features",)},
    "energy_report": {"energy/report": ("energy/building_years", "energy/heat_demand")},
}
"""Each stage's assets, with those that they are made from. What is needed comes before what needs it."""

STAGE_OF = {asset: stage for stage, assets in GRAPH.items() for asset in assets}


def stages_feeding(stage: str) -> set[str]:
    return {STAGE_OF[source] for sources in GRAPH[stage].values() for source in sources} - {stage}


def stages_upstream(stage: str) -> set[str]:
    """At any distance."""
    return {found for near in stages_feeding(stage) for found in (near, *stages_upstream(near))}
