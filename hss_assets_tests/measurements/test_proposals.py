"""`hss collector try` on layouts that no setting describes."""

import csv
import io
import os
import pty
import subprocess
import tomllib
from datetime import datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from hss_assets.cli.main import main
from hss_assets.measurements.dry_totals import totals_of
from hss_assets.measurements.proposal.propose import Trial, propose
from hss_assets.measurements.proposal.questions import Answers
from hss_assets.measurements.settings import MeasurementsSettings
from hss_assets_tests.measurements.collecting import at, collect, usage
from hss_assets_tests.support import needs

IN, OUT, MADE = (("electricity", direction) for direction in ("import", "export", "generation"))
GAS = ("gas", "import")


class Proposed:
    def __init__(self, content, name="export.csv", zone="UTC", **answers):
        """An answer about a column is a dictionary."""
        content = content.encode() if isinstance(content, str) else content
        given = {
            (key, column): text
            for key, answer in answers.items()
            for column, text in (answer if isinstance(answer, dict) else {None: answer}).items()
        }
        config = MeasurementsSettings(**({"time_zone": zone} if zone else {}))
        proposal = propose(Trial(config, "c", name, lambda: io.BytesIO(content), 10**6), Answers(given))
        self.settings, self.run = proposal.settings, proposal.dry_run
        self.remarks = " ".join(proposal.remarks)
        self.asked = [(question.key, question.column) for question in proposal.questions]

    def totals(self, figure="energy_kwh"):
        assert (self.asked, self.run.rejected.height) == ([], 0)
        sums = {}
        for row in totals_of(self.run.rows, "^cost").to_dicts():
            if row.get(figure) is not None:
                flow = row["carrier"], row["direction"]
                sums[flow] = sums.get(flow, 0) + row[figure]
        return sums

    @property
    def period(self):
        return self.run.rows["start_at"].min(), self.run.rows["end_at"].max()


def real(name):
    return next(needs.shared("data/meters").glob(f"{name}_*.csv")).read_bytes()


def cells(name, separator=","):
    return list(csv.reader(real(name).decode("utf-8-sig").splitlines(), delimiter=separator))


def test_fluvius_unaided():
    found, lines = Proposed(real("fluvius"), zone=None), cells("fluvius", ";")[1:]
    sums = [
        sum(float(x[8].replace(",", ".") or 0) for x in lines if x[7].startswith(w)) for w in ("Off", "Inj")
    ]
    assert found.totals() == approx(dict(zip((IN, OUT), sums, strict=True)))
    assert found.period[1] == at("2023-10-31T23:00")


def test_enphase_unaided():
    found = Proposed(real("enphase"), zone=None)
    assert found.totals() == approx({MADE: sum(int(wh) for _, wh in cells("enphase")[1:]) / 1000})
    assert (found.settings["date_order"], found.period[0]) == ("mdy", at("2023-12-31T23:00"))


def test_shelly_unaided():
    distinct = set(map(tuple, cells("shelly")[1:]))
    found = Proposed(real("shelly"), zone="Europe/Amsterdam")
    assert found.totals() == approx({IN: sum(float(line[1]) for line in distinct) / 1000, OUT: 0})
    assert found.settings["time_zone"] == "UTC"


def test_homewizard_unaided():
    _, first, *_, last = cells("homewizard")
    t1, t2, out1, out2 = (float(b) - float(a) for a, b in zip(first[1:], last[1:], strict=True))
    assert Proposed(real("homewizard")).totals() == approx({IN: t1 + t2, OUT: out1 + out2})


def test_sma_unaided():
    data = cells("sma")[9:]
    assert Proposed(real("sma")).totals() == approx({MADE: (int(data[-1][1]) - int(data[0][1])) / 1000})


def test_enel_names_no_unit():
    assert Proposed(real("enel")).asked == [("unit", None)]
    found = Proposed(real("enel"), zone="Europe/Rome", unit="kWh")
    assert (found.totals(), found.period) == (
        approx({IN: 269.281}),
        (at("2024-08-31T22:00"), at("2024-09-30T22:00")),
    )


def test_dsmr_reader_names_no_unit():
    header, *data = cells("dsmr")
    assert Proposed(real("dsmr")).asked == [("unit", name) for name in header[1:]]
    found, sums = (
        Proposed(real("dsmr"), unit={None: "kWh", "Gas": "m3"}),
        [sum(float(x[n]) for x in data) for n in range(1, 6)],
    )
    assert found.totals() == approx({IN: sums[0] + sums[1], OUT: sums[2] + sums[3]})
    assert found.totals("volume_m3") == approx({GAS: sums[4]})


def test_smard_leaves_open_which_columns_are_generation():
    assert {key for key, _ in Proposed(real("smard"), zone=None).asked} == {"direction"}
    sums = [1000 * sum(float(x[n].replace(",", ".")) for x in cells("smard", ";")[1:]) for n in range(3, 10)]
    found = Proposed(real("smard"), zone=None, direction="generation")
    assert found.totals() == approx({MADE: sum(sums[:6]), IN: sums[6]})


def test_banes_unaided():
    found = Proposed(needs.shared("data/energy/banes-example-file.xlsx").read_bytes())
    assert (found.totals(), found.period) == (approx({IN: 1114.429}), (at("2019-11-13"), at("2019-11-14")))
    assert found.run.rows["meter_id"].n_unique() == 5


def hours(line, count=30, start="2024-01-13T00:00", minutes=60):
    """`line` is given each time, the time after it, and 1, 2, 3, 1, …"""
    times = [datetime.fromisoformat(start) + timedelta(minutes=minutes * n) for n in range(count + 1)]
    return "".join(line(times[n], times[n + 1], n % 3 + 1) + "\n" for n in range(count))


DAY = at("2024-01-13"), at("2024-01-14T06:00")
LAYOUTS = {
    "inclusive minutes, a preamble and costs": (
        "Name,JANE DOE\nAccount Number,1234567\n\nTYPE,DATE,START TIME,END TIME,USAGE,UNITS,COST,NOTES\n"
        + hours(lambda t, _, v: f"Electric usage,{t:%m/%d/%Y},{t:%H:%M},{t:%H}:59,{v},kWh,${v / 10:.2f},"),
        {IN: 60},
        DAY,
    ),
    "both edges with offsets": (
        "Consumption (kWh), Estimated Cost Inc. Tax (p), Start, End\n"
        + hours(lambda t, u, v: f"{v}, {v * 25}, {t:%FT%T}+00:00, {u:%FT%T}+00:00"),
        {IN: 60},
        DAY,
    ),
    "German, with a dated title and mean power": (
        "Lastgang vom;01.02.2024;4711\n\nDatum;Uhrzeit;Wirkleistung Bezug [kW];Blindleistung [kvar]\n"
        + hours(lambda _, u, v: f"{u:%d.%m.%Y};{u:%H:%M};{v},5;0,7", 96, minutes=15),
        {IN: 2.5 * 24},
        (at("2024-01-13"), at("2024-01-14")),
    ),
    "several meters in turn": (
        "Site,Timestamp,Energy (Wh)\n"
        + hours(lambda t, _, v: f"Hall,{t:%F %R},{v * 1000}\nGym,{t:%F %R},{v * 500}"),
        {IN: 90},
        DAY,
    ),
    "meters side by side with their total": (
        "Time,Hall kWh,Gym kWh,Total kWh,Gas kWh\n"
        + hours(lambda t, _, v: f"{t:%F %R},{v},{2 * v},{3 * v},1"),
        {IN: 180, GAS: 30},
        DAY,
    ),
    "a register beside its steps": (
        "Time,Meter reading (kWh),Usage (kWh)\n"
        + hours(lambda t, _, v: f"{t:%F %R},{900 + 2 * t.day * 24 + 2 * t.hour},2"),
        {IN: 60},
        DAY,
    ),
    "numbered hours": (
        "CUPS;Fecha;Hora;Consumo_kWh;Metodo\n"
        + hours(lambda t, _, v: f"ES0021AB;{t:%d/%m/%Y};{t.hour + 1};{v},0;R"),
        {IN: 60},
        DAY,
    ),
    "a range of times": (
        "Date,Period,kWh\n" + hours(lambda t, u, v: f"{t:%F},{t:%R} - {u:%R},{v}"),
        {IN: 60},
        DAY,
    ),
    "seconds since 1970 in JSON": (
        '{"data": ['
        + hours(lambda t, _, v: f'{{"ts": {int(at(str(t)).timestamp())}, "import_wh": {v}000}},')[:-2]
        + "]}",
        {IN: 60},
        DAY,
    ),
    "numbered half hours": (
        "MPAN,Date,Total kWh,"
        + ",".join(f"HH{n}" for n in range(1, 49))
        + "\n1200012345678,13/01/2024,96"
        + ",2" * 48,
        {IN: 96},
        (at("2024-01-13"), at("2024-01-14")),
    ),
    "bills with their last days": (
        "Invoice date,Meter no,Fuel,From,To,Days,Consumption (kWh),Unit rate,Total cost\n"
        '05/02/2024,G1,Natural Gas,01/01/2024,31/01/2024,31,"1,200.5",0.07,£84.04\n'
        "05/03/2024,G1,Natural Gas,01/02/2024,29/02/2024,29,800,0.07,£56.00\n",
        {GAS: 2000.5},
        (at("2024-01-01"), at("2024-03-01")),
    ),
    "months by name": (
        "Month,Electricity (kWh),Gas (therms)\nJan-24,100,10\nFeb-24,120,10\nMar-24,80,20\n",
        {IN: 300, GAS: 40 * 29.3071},
        (at("2024-01-01"), at("2024-04-01")),
    ),
    "years and months": (
        "Jahr;Monat;Fernwärme MWh\n2023;11;1,5\n2023;12;2,5\n2024;1;3\n",
        {("district heating", "import"): 7000},
        (at("2023-11-01"), at("2024-02-01")),
    ),
    "tariffs in turn": (
        "Date,Tariff,Usage kWh\n" + hours(lambda t, _, v: f"{t:%F},Day,{v}\n{t:%F},Night,1", 3, minutes=1440),
        {IN: 9},
        (at("2024-01-13"), at("2024-01-16")),
    ),
    "a unit with a space in it, and days as a spreadsheet counts them": (
        "Date,Time,Consumption (k Wh)\n" + hours(lambda t, _, v: f"{45291 + t.day},{t:%R},{v}"),
        {IN: 60},
        DAY,
    ),
    "a unit in capitals with spaces in it": (
        "Time,Consumption (K W H)\n" + hours(lambda t, _, v: f"{t:%F %R},{v}"),
        {IN: 60},
        DAY,
    ),
    "units in the cells, and a fuel that is not known": (
        "Date,Fuel,Used\n"
        + hours(lambda t, _, v: f"{t:%F},Gas,{v} MWh\n{t:%F},Pellets,1 MWh", 3, minutes=1440),
        {GAS: 6000, ("pellets", "import"): 3000},
        (at("2024-01-13"), at("2024-01-16")),
    ),
    "readings by hand": (
        "Datum;Zählerstand Strom (kWh)\n03.01.2024;10450\n02.02.2024;10700\n04.03.2024;11000\n",
        {IN: 550},
        (at("2024-01-03"), at("2024-03-04")),
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_other_layouts_unaided(name):
    text, totals, period = LAYOUTS[name]
    found = Proposed(text, "a.json" if text.startswith("{") else "a.csv")
    assert (found.totals(), found.period) == (approx(totals), period)


@settings(max_examples=25)
@given(
    st.sampled_from([",", ";", "\t"]),
    st.sampled_from(["%F %R", "%d.%m.%Y %R", "%m/%d/%Y %I:%M %p", "%d-%b-%Y %T"]),
    st.sampled_from(["", "Export of 2024-02-01\n\n", "Customer{0}4711\n"]),
    st.sampled_from([("Wh", 0.001), ("kWh", 1), ("MWh", 1000)]),
    st.booleans(),
)
def test_a_plain_series_however_it_is_spelt(separator, form, title, unit, is_newest_first):
    mark = "," if separator == ";" else "."
    lines = hours(lambda t, _, v: f"{t.strftime(form)}{separator}{v}{mark}25").splitlines()
    lines = [
        f"{title.format(separator)}Time{separator}Energy [{unit[0]}]",
        *lines[:: -1 if is_newest_first else 1],
    ]
    found = Proposed("\n".join(lines) + "\n")
    assert (found.totals(), found.period) == (approx({IN: 67.5 * unit[1]}), DAY)


@pytest.mark.parametrize(
    ("text", "question", "answer", "kwh"),
    [
        ("Day,kWh\n01/02/2024,1\n02/02/2024,2\n", "date_order", "dmy", 3),
        ("Day;kWh\n2024-01-01;1,250\n2024-01-02;2,500\n", "decimal", ",", 3.75),
        ("Day,Reading kWh used\n2024-01-05,10\n2024-02-06,5\n2024-03-04,9\n", "stamp", "end", 24),
        ("Day,kWh\n2024-01-01,1\n2024-01-01,2\n2024-01-02,2\n", "duplicates", "add", 5),
        (
            "Tag;Zähler kWh\n2024-01-01;2\n2024-01-02;1\n2024-01-03;2\n".encode("cp1252"),
            "encoding",
            "cp1252",
            5,
        ),
        ("2024-01-01,1\n2024-01-02,2\n2024-01-03,1\n", "unit", "kWh", 4),
    ],
)
def test_it_asks_what_the_file_leaves_open(text, question, answer, kwh):
    assert [key for key, _ in Proposed(text).asked] == [question]
    assert Proposed(text, **{question: answer}).totals() == approx({IN: kwh})


def test_it_asks_about_a_volumes_carrier_and_about_a_clock_that_never_changes():
    volume = "Day,Usage (m3)\n2024-01-01,1\n2024-01-02,2\n"
    assert Proposed(volume).asked == [("carrier", "Usage (m3)")]
    assert Proposed(volume, "gas_2024.csv").totals("volume_m3") == {GAS: 3}
    spring = "Time,kWh\n" + hours(lambda t, _, v: f"{t:%F %R},{v}", start="2024-03-30T12:00")
    assert Proposed(spring, zone="Europe/Berlin").asked == [("time_zone", None)]
    assert Proposed(spring, zone="Europe/Berlin", time_zone="Etc/GMT-1").totals() == {IN: 60}


def bills(header, cells, title=""):
    """For six months. `cells` is given each one's number, from 1."""
    lines = (f"M1,2024-0{n}-01,2024-0{n}-28,{cells(n) if callable(cells) else cells}\n" for n in range(1, 7))
    return f"{title}Meter,From,To,{header}\n" + "".join(lines)


def costs(found):
    """For one month, by measure and carrier."""
    return {
        (name, row["carrier"]): value / 6
        for row in totals_of(found.run.rows, "^cost").to_dicts()
        for name, value in row.items()
        if name.startswith("cost") and value is not None
    }


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("Net amount (£),VAT (£)", "30,6", {"net_gbp": 30}),
        ("Net amount (£),VAT (£),Total (£)", "30,6,36", {"gbp": 36}),
        ("Total excl. VAT (£),Total incl. VAT (£)", "30,36", {"gbp": 36}),
        ("VAT (£)", "6", {}),
        ("Rate (£),Days", "0.28,28", {}),
        ("Cost (£),Balance (£),Cost last year (£)", "30,500,31", {"gbp": 30}),
        ("Energy (£),Standing charge (£)", "30,12", {"energy_gbp": 30, "standing_gbp": 12}),
        (
            "Day cost £,Night cost £,Standing charge £",
            "30,5,12",
            {"day_gbp": 30, "night_gbp": 5, "standing_gbp": 12},
        ),
        ("Energy (£),Standing charge (p/day)", "30,45", {}),
        ("Cost (£),Standing charge (£)", "30,12", {}),
        ("Standing charge (£)", "12", {}),
    ],
)
def test_the_cost_is_a_whole_bill_or_all_its_parts(header, cells, expected):
    found = Proposed(bills(f"kWh,{header}", f"100,{cells}"))
    assert costs(found) == approx({(f"cost_{name}", "electricity"): cost for name, cost in expected.items()})
    assert ("--cost COLUMN" in found.remarks) or expected or "Rate" in header


def test_the_columns_of_the_cost_can_be_named():
    found = Proposed(bills("kWh,Net (£),VAT (£)", "100,30,6"), cost={"net (£)": "yes", "VAT (£)": "yes"})
    assert costs(found) == approx(
        {("cost_supply_gbp", "electricity"): 30, ("cost_vat_gbp", "electricity"): 6}
    )


def test_a_cost_goes_to_one_of_two_fuels_only_by_its_name():
    joint = Proposed(bills("Electricity (kWh),Gas (kWh),Total cost (£)", "100,300,60"))
    assert (costs(joint), "tariffs.csv" in joint.remarks) == ({}, True)
    apart = Proposed(bills("Electricity (kWh),Gas (kWh),Gas cost (£),Electricity cost (£)", "100,300,20,40"))
    assert costs(apart) == approx({("cost_gbp", "electricity"): 40, ("cost_gbp", "gas"): 20})


def test_columns_add_up_unasked_only_as_tariffs_or_phases():
    for other in ("Same period last year (kWh)", "Vorjahr kWh"):
        assert Proposed(bills(f"Consumption (kWh),{other}", "100,110")).totals() == approx({IN: 600})
    assert Proposed(bills("Day kWh,Night kWh", "100,50")).totals() == approx({IN: 900})
    text = bills("Consumption (kWh),Adjusted (kWh)", "100,110")
    assert Proposed(text).asked == [("add", "Adjusted (kWh)")]
    assert [Proposed(text, add=answer).totals()[IN] for answer in ("yes", "no")] == approx([1260, 600])
    assert Proposed(text, add={"Consumption (kWh)": "no"}).totals() == approx({IN: 660})


def test_bills_that_rise_are_no_register():
    assert Proposed(bills("Consumption (kWh)", lambda n: 9000 + 100 * n)).totals() == approx({IN: 56_100})
    text = bills("kWh", lambda n: 9000 + 100 * n)
    assert Proposed(text).asked == [("cumulative", "kWh")]
    assert Proposed(text, cumulative="no").totals() == approx({IN: 56_100})


def test_it_takes_hints_of_the_carrier_and_says_if_there_are_none():
    for text in (
        bills("kWh", 100).replace("Meter", "MPRN"),
        bills("Calorific value,kWh", "39.5,100"),
        bills("kWh", 100, "Gasabrechnung\n"),
    ):
        assert Proposed(text).totals() == approx({GAS: 600})
    assert "taken for electricity" in Proposed(bills("kWh", 100)).remarks
    assert "taken for electricity" not in Proposed(bills("kWh", 100).replace("Meter", "MPAN")).remarks


def test_its_totals_keep_currencies_apart(site, capsys):
    file = site.write("a.csv", bills("kWh,Cost,Currency", lambda n: f"100,10,{'EUR' if n < 5 else 'CHF'}"))
    assert main(["--data", str(site.data), "collector", "try", "c", str(file)]) == 0
    told = capsys.readouterr().err
    assert ("40.000 as cost_eur" in told, "20.000 as cost_chf" in told, "60.0" in told) == (True, True, False)


def test_a_nem12_unit_is_read_or_its_lines_are_rejected():
    def read(unit):
        text = f"100,NEM12\n200,NMI1234567,E1,1,E1,N1,S1,{unit},30,\n300,20240101{',1' * 48},A,,,\n900\n"
        return Trial(MeasurementsSettings(), "c", "a.csv", lambda: io.BytesIO(text.encode()), 100).run({})

    assert totals_of(read("kWh.").rows, "^cost")["energy_kwh"].to_list() == approx([48])
    assert "its unit units is not known" in read("units").rejected["reason"][0]


def test_written_settings_keep_the_rest_of_the_file_and_give_the_total_that_was_shown(site, capsys):
    before = '# Ours.\n[measurements]\ntime_zone = "Europe/Rome" # here\n\n[viewer]\ntitle = "T"\n'
    toml, file = site.write("hss.toml", before), site.write("measurements/power co/a.csv", real("enel"))
    command = ["--data", str(site.data), "collector", "try", "power co", str(file), "--write"]
    assert (main(command), toml.read_text()) == (1, before)
    assert "--unit kWh" in capsys.readouterr().err
    assert main([*command, "--unit", "kWh", "--building", "hall"]) == 0
    assert "269.281 kWh" in capsys.readouterr().err
    assert set(before.splitlines()) <= set(toml.read_text().splitlines())
    assert tomllib.loads(toml.read_text())["viewer"] == {"title": "T"}
    collect(site)
    assert usage(site, location="building:hall")["totals"][0]["energy_kwh"] == approx(269.281)
    written = toml.read_text()
    assert (main(command), toml.read_text()) == (0, written)
    file.write_text("Day,kWh\n2024-01-01,1\n")
    assert (main(command), toml.read_text()) == (1, written)
    assert "name a new collector" in capsys.readouterr().err


def test_at_a_terminal_it_asks(site):
    file = site.write("a.csv", "Day,Usage\n2024-01-01,1\n2024-01-02,2\n")
    ours, theirs = pty.openpty()
    os.write(ours, b"MWh\nEurope/Oslo\n")
    command = site.command("collector", "try", "c", file, "--write")
    done = subprocess.run(
        command, env=site.environment, stdin=theirs, capture_output=True, text=True, check=True
    )
    for descriptor in (ours, theirs):
        os.close(descriptor)
    assert "3,000.000 kWh" in done.stderr
    assert site.settings.document["measurements"]["collectors"]["c"]["time_zone"] == "Europe/Oslo"
