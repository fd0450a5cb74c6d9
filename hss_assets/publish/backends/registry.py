"""Back ends by name: our own, then those that other packages offer through entry points."""

from importlib.metadata import EntryPoint, entry_points
from typing import Any

from hss_assets.errors import SettingsError
from hss_assets.publish.backends.interface import BackendContext, CatalogueBackend, WfsBackend
from hss_assets.publish.settings import BUILTIN, PublishSettings
from hss_assets.settings import Settings
from hss_assets.storage.stores.store import Store

_OWN = {
    "wfs": {
        BUILTIN: "builtin:BuiltinWfs",
        "mapserver": "mapserver:MapServer",
        "manual": "manual:FusionStudio",
    },
    "catalogue": {BUILTIN: "builtin:BuiltinCatalogue", "manual": "manual:AdminApplication"},
}


def wfs_backend(settings: Settings, data_store: Store) -> WfsBackend:
    return _make("wfs", settings, data_store)


def catalogue_backend(settings: Settings, data_store: Store) -> CatalogueBackend:
    return _make("catalogue", settings, data_store)


def _make(kind: str, settings: Settings, data_store: Store) -> Any:
    config = settings.section(PublishSettings)
    chosen = getattr(config, kind)
    group = f"hss.{kind}_backends"
    offered = {
        name: EntryPoint(name, f"{__package__}.{target}", group) for name, target in _OWN[kind].items()
    }
    if chosen.backend not in offered:
        offered |= {point.name: point for point in entry_points(group=group)}
    if chosen.backend not in offered:
        raise SettingsError(
            f"`publish.{kind}.backend` is {chosen.backend!r}; the back ends are {', '.join(sorted(offered))}."
        )
    secret = chosen.secret.get_secret_value() if chosen.secret else None
    context = BackendContext(settings, config.keyword, chosen.options, secret, data_store)
    return offered[chosen.backend].load()(context)
