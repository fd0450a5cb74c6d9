"""From a scene's nodes and an MDB2's objects to the rows of a model."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from hss_assets.bim.notices import Notice
from hss_assets.bim.plant.mdb2 import Labels
from hss_assets.bim.plant.scene import Node
from hss_assets.wording import first_few

_ELEMENTS = dict.fromkeys(("global_id", "name", "class", "storey"), pl.String)
_PROPERTIES = pl.Schema({"element": pl.Int32(), **dict.fromkeys(("pset", "name", "value"), pl.String())})
_MONIKER_START = "@a="
# A group's extras are repeated on everything in it, which a few bytes of input could make endless.
_MOST_INHERITED = 5_000_000


@dataclass(frozen=True)
class Rows:
    elements: pl.DataFrame
    properties: pl.DataFrame
    node_elements: np.ndarray
    """For each node that draws something, its element."""
    notices: list[Notice]


def rows_of(nodes: list[Node], drawn: np.ndarray, labels: Labels | None, labels_name: str = "") -> Rows:
    """An element for each drawn node, then one for each object of `labels` that nothing draws.

    All that hangs below a node named by a moniker, and all nodes of one moniker, are one element.
    """
    monikers = set(labels.objects["moniker"].drop_nulls()) if labels else set()
    paths: list[str] = []
    titles: list[str | None] = []
    owners: list[int] = []
    for row, node in enumerate(nodes):
        path, title, owner = (
            ("", None, -1)
            if node.parent < 0
            else (paths[node.parent], titles[node.parent], owners[node.parent])
        )
        paths.append("/".join(filter(None, (path, node.name))))
        titles.append(node.name or title)
        owners.append(row if node.name in monikers or (node.name or "").startswith(_MONIKER_START) else owner)

    numbers: dict[str | int | None, int] = {}
    node_elements = np.full(len(nodes), -1)
    elements: list[tuple[str | None, ...]] = []
    element_monikers: list[str | None] = []
    properties: list[tuple[int, str, str, str | None]] = []
    noted: set[int] = set()
    inherited = 0
    for row in np.unique(drawn).tolist():
        top = row if owners[row] < 0 else owners[row]
        moniker = nodes[top].name if owners[row] >= 0 else None
        element = node_elements[row] = numbers.setdefault(moniker or row, len(numbers))
        is_new = element == len(elements)
        if is_new:
            elements.append((moniker or paths[row] or None, titles[top], "Part", None))
            element_monikers.append(moniker)
            if paths[top]:
                properties.append((element, "Node", "Path", paths[top]))
        # The element's own nodes, up to its top one; then the groups that it is in.
        at = row
        while at >= top:
            if at not in noted:
                noted.add(at)
                properties += [(element, "Extras", name, value) for name, value in nodes[at].extras]
            at = nodes[at].parent
        while is_new and at >= 0 and inherited <= _MOST_INHERITED:
            if nodes[at].extras:
                pset = f"Extras of {titles[at] or 'its group'}"
                properties += [(element, pset, name, value) for name, value in nodes[at].extras]
                inherited += len(nodes[at].extras)
            at = nodes[at].parent

    notices = []
    if inherited > _MOST_INHERITED:
        message = f"Its groups' extras are repeated on their parts only up to {_MOST_INHERITED:,} values."
        notices.append(Notice("labels", message))
    rows = Rows(
        pl.DataFrame(elements, _ELEMENTS, orient="row"),
        pl.DataFrame(properties, _PROPERTIES, orient="row"),
        node_elements,
        notices,
    )
    if labels:
        return _with_labels(rows, element_monikers, {node.name for node in nodes}, labels, labels_name)
    if named := sum(moniker is not None for moniker in element_monikers):
        message = f"{named:,} parts have monikers but no labels. Add an .mdb2 with the same name."
        notices.append(Notice("labels", message))
    return rows


def _with_labels(
    rows: Rows, monikers: list[str | None], node_names: set[str | None], labels: Labels, name: str
) -> Rows:
    drawn = rows.elements.with_columns(moniker=pl.Series(monikers, dtype=pl.String)).with_row_index("element")
    objects = labels.objects.join(
        drawn.select("moniker", "element"), "moniker", "left", maintain_order="left"
    )
    undrawn = pl.col("element").is_null()
    objects = objects.with_columns(
        undrawn=undrawn, element=pl.coalesce("element", undrawn.cum_sum() + len(drawn) - 1).cast(pl.UInt32)
    )
    firsts = objects.filter(~pl.col("undrawn")).unique("element", keep="first", maintain_order=True)
    drawn = drawn.join(
        firsts.select("element", "object", title="name", kind="class"),
        "element",
        "left",
        maintain_order="left",
    )
    elements = pl.concat(
        [
            drawn.with_columns(
                pl.coalesce("title", "name").alias("name"), pl.coalesce("kind", "class").alias("class")
            ).select(list(_ELEMENTS)),
            objects.filter("undrawn").select(
                "global_id", "name", pl.col("class").fill_null("Part"), storey=pl.lit(None, pl.String)
            ),
        ]
    )
    owners = objects["element"].gather(labels.labels["object"]).cast(pl.Int32)
    found = labels.labels.select(owners, pl.lit("Labels").alias("pset"), "name", "value")
    properties = pl.concat([found, rows.properties]).sort("element", maintain_order=True)

    notices = rows.notices + _unmatched(drawn, objects, node_names, name)
    if labels.dangling:
        message = f"{labels.dangling:,} labels are left out: {name} lacks their object, name or value."
        notices.append(Notice("labels", message))
    return Rows(elements, properties, rows.node_elements, notices)


def _unmatched(
    drawn: pl.DataFrame, objects: pl.DataFrame, node_names: set[str | None], name: str
) -> list[Notice]:
    """The counts of what is on only one side."""
    messages = []
    if parts := drawn.filter(pl.col("object").is_null())["global_id"].fill_null("(unnamed)").to_list():
        messages.append(
            f"{len(parts):,} of its {len(drawn):,} parts have no object in {name}: {first_few(parts)}. "
            "A node is matched by having the object's moniker as its name."
        )
    # An assembly's node draws nothing itself, but it is in the model.
    absent = [
        global_id or "(no moniker)"
        for moniker, global_id in objects.filter("undrawn").select("moniker", "global_id").iter_rows()
        if moniker is None or moniker not in node_names
    ]
    if absent and len(drawn):
        messages.append(
            f"{len(absent):,} of the {len(objects):,} objects in {name} have no node in it: "
            f"{first_few(absent)}. They get rows without a footprint."
        )
    return [Notice("labels", message) for message in messages]
