"""Files as they really arrive. `meter_cases.json` has each story, and the bounds of its total."""

import json
import os
import time
from pathlib import Path

import pytest

from hss_assets.measurements.usage.build import build_month
from hss_assets_tests.measurements.collecting import collect, usage

CASES = json.loads(Path(__file__).with_name("meter_cases.json").read_text())["cases"]


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_the_total_is_right_with_no_further_setting(site, case):
    name = case["name"]
    table = f"[measurements.collectors.{name}]\n{case['settings']}" if "settings" in case else ""
    site.write("hss.toml", f'[measurements]\ntime_zone = "Europe/Berlin"\n{table}')
    for step in case["steps"]:
        for path, content in step.items():
            file = site.write(
                f"measurements/{name}/{path}", content if isinstance(content, str) else content["text"]
            )
            if isinstance(content, dict):
                os.utime(file, (time.time() - content["days_old"] * 86_400,) * 2)
        loaded = collect(site)[name]
    start, end = case.get("between", (None, None))
    totals = usage(site, start=start, end=end, provider=name)["totals"]
    if case.get("or_refused") and not totals:
        assert "set `" in loaded.unreadable[0]
        return
    low, high = case["kwh"]
    assert low - 1e-9 <= sum(total["energy_kwh"] for total in totals) <= high + 1e-9
    months = [build_month(site.settings, month)[0] for month in site.stages("measurements")[1].partitions()]
    assert any(month.overlaps or month.leaps for month in months) == case.get("told", False)
