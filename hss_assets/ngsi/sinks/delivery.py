"""Brings a sink up to date from the raw notifications. Each sink keeps its own place among them."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

from hss_assets.errors import InputError
from hss_assets.ngsi.receive.notification import Notification
from hss_assets.ngsi.receive.raw_table import RawSnapshot
from hss_assets.ngsi.rules.routing import Routers
from hss_assets.ngsi.rules.rule_book import RuleBook
from hss_assets.ngsi.settings import Layout, NgsiSettings, PostgresSinkSettings
from hss_assets.ngsi.sinks.files import FileSink
from hss_assets.ngsi.sinks.names import Refused
from hss_assets.ngsi.sinks.postgres import PostgresSink
from hss_assets.ngsi.sinks.sink import Event, Progress, Records, Sink, Span
from hss_assets.ngsi.values import epoch_ms
from hss_assets.settings import Settings
from hss_assets.storage.stores.access import S3Connector


@dataclass(frozen=True)
class Delivery:
    address: str
    notifications: int
    rerouted: int
    targets: int
    progress: Progress
    problems: list[str]

    @property
    def refusals(self) -> list[str]:
        return [
            f"{count} entity update(s) were left out: {reason}. Mend that, then re-route this sink."
            for reason, count in self.progress.refused.items()
        ]


def deliver(settings: Settings, name: str, s3: S3Connector, *, reroute: bool = False) -> Delivery:
    """Write what the sink lacks. With `reroute`, also replace what hss wrote to it, by today's rules."""
    config = settings.section(NgsiSettings).sinks.get(name)
    if config is None:
        raise InputError(f"No sink is named {name}.")
    raw = RawSnapshot(settings)
    sink: Sink
    if isinstance(config, PostgresSinkSettings):
        sink = PostgresSink(name, config, raw.id)
    else:
        sink = FileSink(settings, name, config, s3)
    layout = config.model_dump(mode="json", include=set(sink.layout_type.model_fields))
    book = RuleBook(settings)
    rules = book.current().version if reroute else None
    with closing(sink):
        run = _Run(sink, sink.open(), raw, book)
        rerouted = after = 0
        if reroute:
            run.progress.refused = {}
            with sink.rerouting(run.progress):
                for old in list(run.progress.spans):
                    rerouted += run.write(after, Span(last=old.last, layout=layout, rules=rules), old)
                    after = old.last
        written = run.write(run.progress.last, Span(last=raw.last_number, layout=layout, rules=rules))
    return Delivery(sink.address, written, rerouted, len(run.targets), run.progress, run.routers.problems())


class _Run:
    def __init__(self, sink: Sink, progress: Progress, raw: RawSnapshot, book: RuleBook) -> None:
        self.sink = sink
        self.progress = progress
        self.raw = raw
        self.routers = Routers(book)
        self.targets: set[object] = set()

    def write(self, after: int, new: Span, old: Span | None = None) -> int:
        """Write a range of notifications. What `old` made of them is made again, to be taken out."""
        layout = self.sink.layout_type.model_validate(new.layout)
        old_layout = self.sink.layout_type.model_validate(old.layout) if old else layout
        old_routers = Routers(self.routers.book)
        count = 0
        for batch in self.raw.batches(after, new.last):
            removed: Records = {}
            added: Records = {}
            for notification in batch:
                if old:
                    self._collect(
                        removed, _events(notification, old_routers, old_layout, old.rules), old_layout
                    )
                for reason in self._collect(
                    added, _events(notification, self.routers, layout, new.rules), layout
                ):
                    self.progress.refuse(reason)
                if notification is batch[-1] or len(removed) + len(added) >= self.sink.most_targets:
                    self.progress.cover(after, new.model_copy(update={"last": notification.number}))
                    self.sink.commit(removed, added, self.progress)
                    self.targets.update(added)
                    after, removed, added = notification.number, {}, {}
            count += len(batch)
        return count

    def _collect(self, records: Records, events: Iterator[Event], layout: Layout) -> list[str]:
        """Add the events' records, and return the reason for each event that is refused."""
        reasons = []
        for event in events:
            try:
                for target, record in self.sink.records(layout, event):
                    records.setdefault(target, []).append(record)
            except Refused as reason:
                reasons.append(str(reason))
        return reasons


def _events(
    notification: Notification, routers: Routers, layout: Layout, rules: str | None
) -> Iterator[Event]:
    if layout.start_at and notification.recv_ms < epoch_ms(layout.start_at):
        return
    router = routers.get(notification.rules if rules is None else rules, layout)
    for path, entity in notification.entities():
        route = router.route(notification.service, path, entity.id, entity.type)
        attributes = [routed for each in entity.attributes if (routed := router.apply(route, each))]
        if not layout.attr_metadata_store:
            attributes = [(name, kind, value, []) for name, kind, value, _ in attributes]
        groups = [[each] for each in attributes] if layout.data_model == "dm-by-attribute" else [attributes]
        for group in filter(None, groups):
            yield Event(notification.recv_ms, path, entity.id, entity.type, route, group)
