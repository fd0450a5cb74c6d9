"""What commands decided about a service's past. It is kept, so that a rebuilt history comes out the same."""

from dataclasses import asdict, dataclass
from pathlib import Path

from hss_assets.ngsi.receive.notification import Notification
from hss_assets.settings import Settings
from hss_assets.storage.json_store import read_versioned, write_versioned
from hss_assets.storage.names import slug

FORMAT = 1


@dataclass(frozen=True)
class Decisions:
    withdrawn_until: int = 0
    """The notifications up to this number give no rows."""
    rerouted_until: int = 0
    """Those up to this number go by `rules`, and later ones by the rules that they arrived under."""
    rules: str = ""

    def applied_to(self, notification: Notification) -> Notification:
        is_rerouted = notification.number <= self.rerouted_until
        return notification._replace(rules=self.rules) if is_rerouted else notification


def read_decisions(settings: Settings, service: str) -> Decisions:
    return read_versioned(Decisions, _file(settings, service), FORMAT) or Decisions()


def write_decisions(settings: Settings, service: str, decisions: Decisions) -> None:
    write_versioned(_file(settings, service), FORMAT, asdict(decisions))


def _file(settings: Settings, service: str) -> Path:
    return settings.kept / "ngsi" / "services" / f"{slug(service)}.json"
