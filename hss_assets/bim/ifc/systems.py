"""The members of systems, circuits and zones, and the elements that ports connect."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import pyarrow as pa

from hss_assets.bim.data.tables import CONNECTIONS, SYSTEM_MEMBERS, table_of
from hss_assets.bim.ifc.relations import Relations
from hss_assets.bim.ifc.source import Entity, Source, as_text, instances, optional


def read_system_members(source: Source, relations: Relations, products: Sequence[Entity]) -> pa.Table:
    """A member of a subsystem is a member of the system too."""
    systems = {system.id(): system for system in instances(source.file, "IfcSystem", "IfcZone")}
    members = defaultdict(list)
    for product in products:
        groups = list(relations.groups.get(product.id(), ()))
        seen = set()
        for group in groups:
            if (key := group.id()) not in seen:
                seen.add(key)
                members[key].append(as_text(product[0]))
                groups += [*relations.groups.get(key, ()), *relations.wholes.get(key, ())]
    rows = []
    for key, system in sorted(systems.items()):
        long_name = as_text(optional(system, "LongName"))
        name, description = as_text(system[2]) or long_name, as_text(system[3]) or long_name
        rows += [(as_text(system[0]), name, system.is_a(), description, member) for member in members[key]]
    return table_of(rows, SYSTEM_MEMBERS)


def read_connections(source: Source, relations: Relations) -> pa.Table:
    """From source to sink, where the ports say which is which."""
    return table_of(_connections(source, relations), CONNECTIONS)


def _connections(source: Source, relations: Relations) -> Iterator[list[str | None]]:
    seen = set()
    for link in instances(source.file, "IfcRelConnectsPorts"):
        with source.reading(link):
            ports = [link[4], link[5]]
            if not all(ports):
                relations.blame_link(link)
                continue
            if (pair := frozenset(port.id() for port in ports)) in seen:
                continue
            seen.add(pair)
            first, second = (optional(port, "FlowDirection") for port in ports)
            if first != second and (first == "SINK" or second == "SOURCE"):
                ports.reverse()
            owners = [relations.owner_of(port) for port in ports]
            for port, owner in zip(ports, owners, strict=True):
                if owner is None:
                    relations.blame("Connected ports that belong to no element", port)
            if all(owners):
                yield [as_text(one[0]) for one in (*owners, *ports) if one]
