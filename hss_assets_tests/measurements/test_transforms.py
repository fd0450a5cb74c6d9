"""What a collector's settings do to a provider's export."""

from datetime import UTC, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hss_assets.errors import SettingsError
from hss_assets.measurements.settings import MeasurementsSettings
from hss_assets_tests.measurements.collecting import Read, at, collect

KWH = [{"column": "v", "unit": "kWh"}]


def stamped(*stamps, day="2024-10-27", **settings):
    text = "t,v\n" + "".join(f"{day} {stamp}".strip() + f",{n}\n" for n, stamp in enumerate(stamps))
    return Read(text, **{"values": KWH, **({} if "end" in settings else {"start": "{t}"}), **settings})


def test_columns_constants_and_the_path_fill_the_model():
    read = Read(
        "Tag;Zeit;Zähler;Leistung [kW];Status\n01.03.2024;24:00;Z1;1,5;ok\n",
        "2024/Hall 3/a.csv.gz",
        path="{hall}/*.csv",
        provider="stadtwerke",
        meter="{hall} {zähler}",
        location="site:north/building:{hall}",
        end="{Tag} {Zeit}",
        duration="15min",
        values=[{"column": "Leistung*"}],
        supplemental={"Quality": "{Status} in {file}"},
    )
    assert read["source_unique_id"] == ["stadtwerke-Hall 3 Z1-import-2024-03-01T23:45:00.000Z"]
    assert (read["end_at"], read["watts"]) == ([at("2024-03-02")], [1500])
    assert (read["location"], read["supplemental:quality"]) == (["site:north/building:Hall 3"], ["ok in a"])


def test_a_path_that_does_not_match_is_named():
    assert "does not match" in stamped("01:00", path="{site}/{meter}_export.csv").error


def test_a_nearly_standard_file_keeps_its_other_columns():
    text = "device,startAt,minutes,measurement.watts,rack\nd1,2024-01-01T00:00Z,5,100,r9\n"
    read = Read(text, provider="acme", meter="{device}", event="load", duration="{minutes} min")
    assert (read["meter_id"], read.clock("end_at"), read["supplemental:rack"]) == (["d1"], ["00:05"], ["r9"])


def test_filters_and_a_unit_on_each_row():
    lines = [
        "a,Wh,500,ok",
        "b,MJ,7.2,ok",
        "c,kW,2,ok",
        "d,m³,3,OK",
        "e,V,230,ok",
        "f,kWh,1,estimated",
        "g,kWh,,ok",
    ]
    read = Read(
        "m,u,v,q,t\n" + "".join(f"{line},2024-01-01\n" for line in [*lines, "test,kWh,1,ok"]),
        meter="{m}",
        start="{t}",
        duration="1h",
        where={"q": ["ok"]},
        unless={"m": "te*"},
        values=[{"column": "v", "unit": "{u}"}],
    )
    assert read["kwh"] == [0.5, pytest.approx(2), None, None]
    assert (read["watts"][2], read["m3"][3]) == (2000, 3)
    assert [(line, "'V'" in reason) for line, reason, _ in read.rejected] == [(6, True)]


def test_a_bad_cell_of_a_wide_table_rejects_only_its_own_row():
    read = Read(
        "t,a kWh,b kWh\n2024-01-01,1,oops\n", start="{t}", duration="1 day", values=[{"column": "* kWh"}]
    )
    assert (read["meter_id"], [line for line, _, _ in read.rejected]) == (["a kWh"], [2])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"values": [{"column": "v"}]}, "the unit of v is not known"),
        ({"values": [{"column": "Power", "unit": "W"}]}, "no header has the column Power"),
        ({"meter": "m", "values": [*KWH, {"column": "#2", "unit": "Wh"}]}, "Tell them apart"),
        ({"time_format": "%Q"}, None),
    ],
)
def test_settings_that_do_not_fit_the_file_are_named(settings, cause):
    read = stamped("01:00", "02:00", **settings)
    assert cause in read.error if cause else "time_format" in (read.error or read.rejected[0][1])


def test_a_file_with_no_header_and_its_own_time_format():
    values = [{"column": "#2", "unit": "Wh"}]
    read = Read(
        "2024010110;5\n2024010111;6\n", header_line=0, start="{#1}00", time_format="%Y%m%d%H%M", values=values
    )
    assert (read.clock(), read["kwh"]) == (["10:00", "11:00"], [0.005, 0.006])


@pytest.mark.parametrize(
    ("cells", "template"),
    [
        (",13.01.2024 23:45 - 14.01.2024 00:00", "{t}"),
        (",2024-01-13 23:45 - 24:00", "{t}"),
        (",13/01/2024 23:45-00:00", "{t}"),
        ("2024-01-13,23:45-00:00", "{d} {t}"),
    ],
)
def test_a_range_in_one_cell_is_no_offset(cells, template):
    read = Read(f"d,t,v\n{cells},1.5 kWh\n", start=template, end=template, values=KWH)
    assert read.rows.select("start_at", "end_at", "measure:kwh").rows() == [
        (at("2024-01-13T23:45"), at("2024-01-14"), 1.5)
    ]


def test_numbered_slots_count_elapsed_time():
    madrid = {"time_zone": "Europe/Madrid", "start": "{day}", "duration": "1h", "meter": "m"}
    lines = "".join(f"2024-10-27,{hour},1\n" for hour in (1, 3, 4, 25, 0))
    long = Read("day,hour,v\n" + lines, slot="{hour}", values=KWH, **madrid)
    assert (long.clock(), long.rejected[0][0]) == (["22:00", "00:00", "01:00", "22:00"], 6)
    wide = Read(
        "day,a,b,c\n2024-03-31,1,2,3\n", slot="{nth}", values=[{"column": "*", "unit": "Wh"}], **madrid
    )
    assert wide.clock() == ["23:00", "00:00", "01:00"]


def test_filters_that_let_nothing_through_are_told():
    assert "gave no row" in stamped("01:00Z", where={"v": "typo"}).warnings[0]


@pytest.mark.parametrize(
    ("stamps", "utc"),
    [
        ("01:30 02:00 02:30 02:00 02:30 03:00", "23:30 00:00 00:30 01:00 01:30 02:00"),
        ("01:30 02:00 02:00 02:30 02:30 03:00", "23:30 00:00 01:00 00:30 01:30 02:00"),
        ("03:00 02:30 02:00 02:30 02:00 01:30", "02:00 01:30 01:00 00:30 00:00 23:30"),
        ("02:10 02:50 02:05 02:45 03:10", "00:10 00:50 01:05 01:45 02:10"),
        ("02:00 02:00 02:00 02:00", "00:00 00:00 01:00 01:00"),
    ],
    ids=["in sequence", "interleaved", "newest first", "irregular", "each line twice"],
)
def test_the_hour_that_comes_twice(stamps, utc):
    assert stamped(*stamps.split(), time_zone="Europe/Berlin", duration="5min").clock() == utc.split()


@pytest.mark.parametrize(
    ("day", "stamps"),
    [
        ("2024-10-27", "01:00 02:00 02:00 03:00 04:00"),
        ("2024-10-27", "01:00 02:00 03:00 03:00 04:00"),
        ("2024-03-31", "00:00 01:00 03:00 04:00 05:00"),
        ("2024-03-31", "00:00 01:00 02:00 04:00 05:00"),
    ],
)
def test_ends_told_by_the_old_clock_or_the_new(day, stamps):
    read = stamped(*stamps.split(), day=day, end="{t}", time_zone="Europe/Berlin")
    assert read.clock("end_at") == ["23:00", "00:00", "01:00", "02:00", "03:00"]
    assert read.clock() == ["22:00", "23:00", "00:00", "01:00", "02:00"]


def test_a_time_that_the_clocks_skipped_is_rejected():
    read = stamped("01:30", "02:30", day="2024-03-31", time_zone="Europe/Berlin", duration="1h")
    assert "does not exist in Europe/Berlin" in read.rejected[0][1]


def test_a_bad_value_does_not_shift_the_second_hour():
    text = "t,v\n2024-10-27 02:00,oops\n2024-10-27 02:00,2\n"
    assert Read(text, start="{t}", duration="1h", time_zone="Europe/Berlin", values=KWH).clock() == ["01:00"]


@given(
    st.sampled_from(
        [
            ("Europe/London", "2024-10-26"),
            ("America/New_York", "2024-11-02"),
            ("Australia/Lord_Howe", "2024-04-06"),
            ("America/Santiago", "2024-04-06"),
            ("Europe/Berlin", "2024-03-30"),
        ]
    ),
    st.sampled_from([10, 15, 30]),
    st.sampled_from([("start",), ("end",), ("start", "end")]),
    st.booleans(),
)
def test_local_times_return_to_the_instants_that_zoneinfo_made_them_from(place, minutes, stamps, backwards):
    zone, step = ZoneInfo(place[0]), timedelta(minutes=minutes)
    starts = [at(place[1]) + step * n for n in range(40 * 60 // minutes)][:: -1 if backwards else 1]
    lines = [
        f"{s.astimezone(zone):%Y-%m-%d %H:%M},{(s + step).astimezone(zone):%Y-%m-%d %H:%M},1" for s in starts
    ]
    read = Read(
        "\n".join(["start,end,v", *lines]), time_zone=place[0], values=KWH, **{s: f"{{{s}}}" for s in stamps}
    )
    assert [start.astimezone(UTC) for start in read["start_at"]] == starts
    assert read["end_at"] == [start + step for start in starts]


def test_an_inferred_duration_does_not_stretch_over_a_gap():
    read = stamped("00:00", "00:15", "00:30", "05:00", "05:15", "05:31", "05:45")
    assert read.clock("end_at") == ["00:15", "00:30", "00:45", "05:15", "05:31", "05:45", "06:00"]
    assert "`duration`" in stamped("00:00").rejected[0][1]


def test_days_and_months_follow_the_calendar():
    day = stamped("", time_zone="Europe/Berlin", duration="1 day")
    assert day["end_at"][0] - day["start_at"][0] == timedelta(hours=25)
    assert stamped("", day="2024-02-01", duration="1 month")["end_at"] == [at("2024-03-01")]
    assert stamped("", day="2024-03-01", end="{t}", duration="1 month")["start_at"] == [at("2024-02-01")]


PLUGGED = """
[measurements.collectors.c]
function = "hooks.py:rows"
start = "{day}"
duration = "1d"
values = [{ column = "kWh" }]
"""
HOOK = """
def rows(file, path):
    for line in file.read().decode().split():
        day, value = line.split("=")
        yield {"day": day, "kWh": float(value) * %s}
"""


def test_a_function_reads_what_settings_cannot_and_an_edit_reprocesses(site):
    site.write("hss.toml", PLUGGED)
    site.write("measurements/c/a.txt", "2024-01-01=1.125 2024-01-02=2")
    site.write("measurements/c/b.csv", "nonsense")
    for factor in (1, 2):
        site.write("hooks.py", HOOK % factor)
        (unreadable,) = collect(site, usage=False)["c"].unreadable
        assert "b.csv" in unreadable and "line 4 of hooks.py" in unreadable
        assert site.sql("select sum(kwh) from measurements") == [(3.125 * factor,)]


@pytest.mark.parametrize(
    ("line", "mend"),
    [
        ('start = "time"', '"{time}"'),
        ('time_zone = "Berlin"', "Europe/Berlin"),
        ('duration = "15"', "15min"),
        ('direction = "sideways"', "export"),
        ('encoding = "hex"', "cp1252"),
        ('timezone = "UTC"', "time_zone"),
        ('folder = "a"\ns3 = {bucket = "b"}', "only one"),
    ],
)
def test_a_mistake_in_the_settings_gives_the_mend(site, line, mend):
    site.write("hss.toml", f"[measurements.collectors.c]\n{line}")
    with pytest.raises(SettingsError) as raised:
        site.settings.section(MeasurementsSettings)
    assert mend in str(raised.value)


def berlin(lines, **settings):
    mapping = {"start": "{t}", "values": [{"column": "kWh"}], "time_zone": "Europe/Berlin"}
    return Read("t,kWh\n" + "\n".join(lines), **mapping, **settings)


def test_joined_exports_that_repeat_the_autumn_night_keep_both_hours():
    night = [f"2024-10-27 0{hour}:00,{kwh}" for hour, kwh in ((1, 1), (2, 2), (2, 3), (3, 4))]
    read = berlin(night * 2)
    assert set(zip(read.clock(), read["kwh"], strict=True)) == {
        ("23:00", 1),
        ("00:00", 2),
        ("01:00", 3),
        ("02:00", 4),
    }
    assert read.warnings == []


def test_an_autumn_hour_that_nothing_places_gets_a_warning():
    assert "comes twice" in berlin(["2024-10-27 02:00,1"], duration="1h").warnings[0]


@pytest.mark.parametrize(
    ("stamps", "last_end"),
    [
        ("2024-10-25 2024-10-26 2024-10-27", "2024-10-27 23:00"),
        ("2024-03-29 2024-03-30 2024-03-31", "2024-03-31 22:00"),
        ("2024-01 2024-02 2024-03", "2024-03-31 22:00"),
        ("2023-01 2023-04 2023-07", "2023-09-30 22:00"),
        ("2022-01-01 2023-01-01 2024-01-01", "2024-12-31 23:00"),
    ],
)
def test_inferred_days_and_months_follow_the_calendar(stamps, last_end):
    assert f"{berlin(f'{stamp},1' for stamp in stamps.split())['end_at'][-1]:%F %R}" == last_end


def test_an_end_date_that_is_included_ends_at_24_00():
    read = Read("a,b,kWh\n2024-01-01,2024-01-31,1", start="{a}", end="{b} 24:00", values=[{"column": "kWh"}])
    assert f"{read['end_at'][0]:%F %R}" == "2024-02-01 00:00"
