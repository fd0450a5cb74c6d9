"""Results at the gate as the published elements that they are about."""

import pyarrow as pa

from hss_assets.bim.differences.sides import Side
from hss_assets.bim.revisions.history import History


def features_by_result(history: History, results: pa.Table) -> dict[str, list[int]]:
    """A held revision's results show on the published elements that have the same GlobalIds."""
    published = history.published()
    models = (published.models if published else None) or {}
    side = Side(history.contents, models)
    ids, passed = results["global_id"].to_pylist(), results["passed"].to_pylist()
    checked, failed = set(ids) - {None}, {one for one, ok in zip(ids, passed, strict=True) if not ok}
    found: dict[str, list[int]] = {"passed": [], "failed": []}
    for global_id, feature_id in zip(side.texts("global_id"), side.feature_ids(models).tolist(), strict=True):
        if feature_id and global_id in checked:
            found["failed" if global_id in failed else "passed"].append(feature_id)
    return found
