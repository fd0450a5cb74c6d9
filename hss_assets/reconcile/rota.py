"""Whose outputs a sensor looks at in a tick. Inputs are looked at in every one.

Outputs are lost seldom, and finding them whole costs more than all the rest of a look.
"""

from itertools import islice

from hss_assets.reconcile.ledger import Record
from hss_assets.reconcile.stage import Stage, fingerprint

OUTPUTS_A_LOOK = 25


class Rota:
    """Of one stage, under one set of settings. A new one looks at all."""

    def __init__(self) -> None:
        self._intact: dict[str, Record] = {}
        """The records whose outputs were found as they state them, the longest ago first."""

    def turn(self) -> None:
        for partition in list(islice(self._intact, OUTPUTS_A_LOOK)):
            del self._intact[partition]

    def outputs(self, stage: Stage, partition: str, last: Record | None) -> str:
        if last and self._intact.get(partition) == last:
            return last.outputs
        self._intact.pop(partition, None)
        found = fingerprint(stage.output_state(partition))
        if last and last.outputs == found:
            self._intact[partition] = last
        return found
