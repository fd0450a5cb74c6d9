"""The standard file gives the same rows in every form that people and spreadsheets save it in."""

import csv
import gzip
import io
import json
import unicodedata
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hss_assets.measurements.reading import delimited, reader
from hss_assets.measurements.reading.reader import Document, Reader
from hss_assets.measurements.settings import Collector
from hss_assets_tests.measurements.collecting import HEADER, Read, at

NAMES = [*HEADER.split(","), "Site"]
CELLS = [
    ["acme", "007", "news", "2023-05-12T15:18:05.000Z", "60000", "264.5", "Zürich"],
    ["acme", "12_10_1", "news", "2023-05-13T15:19:05.000Z", "60000", "1262.25", "b"],
]
EXPECTED = [
    ("acme-007-news-2023-05-12T15:18:05.000Z", "007", at("2023-05-12T15:19:05"), 264.5, "Zürich"),
    ("acme-12_10_1-news-2023-05-13T15:19:05.000Z", "12_10_1", at("2023-05-13T15:20:05"), 1262.25, "b"),
]


def saved(separator=",", names=NAMES, end="\n", quoting=csv.QUOTE_MINIMAL, **columns):
    cells = [list(line) for line in CELLS]
    for name, values in columns.items():
        for line, value in zip(cells, values, strict=True):
            line[{"start": 3, "duration": 4, "watts": 5}[name]] = value
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=end, quoting=quoting).writerows([names, *cells])
    return text.getvalue()


def essence(read):
    assert (read.error, read.rejected) == (None, [])
    return read.rows.select(
        "source_unique_id", "meter_id", "end_at", "measure:watts", "supplemental:site"
    ).rows()


PLAIN = saved()
FORMS = {
    "plain": PLAIN,
    "german excel": "\ufeffZählerstände Mai;;;;;;\r\n;;;;;;\r\n"
    + saved(
        ";",
        [name.upper() for name in NAMES],
        "\r\n",
        start=["12.05.2023 15:18:05", "13.05.2023 15:19:05"],
        duration=["60.000", "6,00E+04"],
        watts=["264,5", "1.262,25"],
    )
    + ";;;;;;\r\n",
    "american excel": saved(start=["5/12/23 3:18:05 PM", "5/13/23 3:19:05 PM"], watts=["264.5", "1,262.25"]),
    "french excel": saved(
        ";", start=["12/05/2023 15:18:05", "13/05/2023 15:19:05"], watts=["264,5", "1\u202f262,25"]
    ),
    "swiss": saved(";", watts=["264.5", "1’262.25"]),
    "quoted decimal commas": saved(watts=["264,5", "1262,25"]),
    "unicode text": saved("\t", end="\r\n").encode("utf-16"),
    "old mac": saved(end="\r"),
    "pipes": saved("|"),
    "all quoted": saved(quoting=csv.QUOTE_ALL),
    "quoted and padded": saved(quoting=csv.QUOTE_ALL).replace('","', '" , "'),
    "padded": PLAIN.replace(",", " , "),
    "sep line": "sep=;\n" + saved(";"),
    "title with a quote": 'Readings, 19" rack\n"unclosed\n\n' + PLAIN,
    "blank lines": PLAIN.replace("\n", "\n\n  \n"),
    "no last line end": PLAIN.rstrip(),
    "separator after each row": PLAIN.replace("\n", ",\n"),
    "separator after the header": PLAIN.replace("Site\n", "Site,\n"),
    "separator after the data": PLAIN.replace("\n", ",\n").replace("Site,", "Site"),
    "units row": PLAIN.replace("Site\n", "Site\n,,,UTC,ms,W,\n"),
    "header again": PLAIN.replace("Zürich\n", f"Zürich\n{','.join(NAMES)}\n"),
    "words": saved(
        names=[
            "Provider ID",
            "meter_id",
            "Event Id",
            "Start at",
            "Duration (ms)",
            "Measurement Watts",
            "SITE",
        ]
    ),
    "id kept as text": PLAIN.replace("007", '="007"'),
    "id kept as text, quoted": PLAIN.replace("007", '"=""007"""'),
    "decomposed accents": unicodedata.normalize("NFD", PLAIN),
    "gzip": gzip.compress(PLAIN.encode()),
    "offsets": saved(start=["2023-05-12T20:48:05+05:30", "2023-05-13 11:19:05-0400"]),
    "zone names": saved(start=["2023-05-12 15:18:05 UTC", "2023-05-13 17:19:05 CEST"]),
    "month names": saved(start=["12-May-23 15:18:05", "May 13, 2023 3:19:05 pm"]),
    "year first": saved(start=["2023/5/12 15:18:05", "20230513T151905Z"]),
    "serial days": saved(start=["45058.63755787", "45059.63825231"]),
    "epoch": saved(start=["1683904685", "1683991145000"]),
    "durations with units": saved(duration=["00:01:00", "PT1M"]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_rows(form):
    assert essence(Read(FORMS[form])) == EXPECTED


RECORDS = [dict(zip(NAMES, line, strict=True)) for line in CELLS]
NESTED = [
    {**{k: v for k, v in r.items() if "." not in k}, "measurement": {"watts": float(r[NAMES[5]])}}
    for r in RECORDS
]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", json.dumps(RECORDS, indent=2)),
        ("a.json", json.dumps({"measurements": NESTED})),
        ("a.json", "\n".join(map(json.dumps, RECORDS))),
        ("a.jsonl", "\r\n\r\n".join(map(json.dumps, NESTED))),
        (
            "a.jsonl",
            json.dumps(RECORDS[0]) + "\n" + json.dumps({k.upper(): v for k, v in RECORDS[1].items()}),
        ),
    ],
)
def test_json_gives_the_same_rows(name, text):
    assert essence(Read(text, name)) == EXPECTED


def test_a_legacy_encoding_is_named_and_can_be_set():
    assert "`encoding`" in Read(PLAIN.encode("cp1252")).error
    assert essence(Read(PLAIN.encode("cp1252"), encoding="cp1252")) == EXPECTED


def test_a_date_that_reads_two_ways_names_the_setting():
    text = saved(start=["01/02/2024 00:00", "03/02/2024 00:00"])
    assert "01/02/2024 00:00 on line 2" in Read(text).error
    assert "date_order" in Read(text).error
    assert Read(text, date_order="dmy")["start_at"] == [at("2024-02-01"), at("2024-02-03")]
    assert Read(text, date_order="mdy")["start_at"] == [at("2024-01-02"), at("2024-03-02")]


def test_dates_are_never_guessed_row_by_row():
    assert "mixes" in Read(saved(start=["13/02/2024 00:00", "02/14/2024 00:00"])).error
    assert "contradicts" in Read(saved(start=["02/01/2024", "02/14/2024"]), date_order="dmy").error
    assert Read(saved(start=["05.12.2023", "05.13.2023"]))["start_at"][0] == at("2023-05-12")
    short = saved(start=["23-05-12 10:00", "23-05-13 10:00"])
    assert all("date_order" in reason for _, reason, _ in Read(short).rejected) and Read(short).rejected
    assert Read(short, date_order="ymd")["start_at"][0] == at("2023-05-12T10:00")


def test_a_number_that_reads_two_ways_names_the_setting():
    text = saved(";", watts=["1.234", "2.500"])
    assert "`decimal" in Read(text).error
    assert Read(text, decimal=".")["watts"] == [1.234, 2.5]
    assert Read(text, decimal=",")["watts"] == [1234, 2500]
    assert Read(saved(watts=["1.234", "2.500"]))["watts"] == [1.234, 2.5]
    assert "`decimal" in Read(saved(watts=["1,234", "2"])).error
    assert Read(saved(";", watts=["1,234", "0,500"]))["watts"] == [1.234, 0.5]


def test_a_file_is_read_the_same_beside_others():
    texts = [
        saved(";", start=["01/02/2024", "13/02/2024"], watts=["1.234", "0,5"]),
        saved(";", start=["01/02/2024", "01/13/2024"], watts=["1.234", "0.5"]),
        saved(";", start=["01/02/2024", "01/03/2024"]),
    ]
    both = Reader("test", Collector())
    documents = [
        Document(i, "a.csv", lambda text=text: io.BytesIO(text.encode())) for i, text in enumerate(texts)
    ]
    ((_, rows),) = both.read(documents)
    first = rows.filter(line=2).select("start_at", "measure:watts").rows()
    assert first == [(at("2024-02-01"), 1234), (at("2024-01-02"), 1.234)]
    assert "date_order" in both.outcomes[2].error


def test_a_time_with_no_zone_is_utc_with_a_warning():
    text = saved(start=["2023-05-12 15:18", "2023-05-12T16:18Z"])
    assert Read(text).clock() == ["15:18", "16:18"]
    assert ["time_zone" in warning for warning in Read(text).warnings] == [True]
    berlin = Read(text, time_zone="europe/berlin")
    assert (berlin.clock(), berlin.warnings) == (["13:18", "16:18"], [])


def test_end_wins_over_duration_with_a_warning():
    read = Read(
        "sourceUnqiueId,providerId,meterId,eventId,startAt,endAt,duration,measurement.watts\n"
        "a,p,m,e,2024-01-01T00:00Z,2024-01-01T00:10Z,60000,1\n"
        ",p,m,e,2024-01-01T01:00Z,,60000,\n"
    )
    assert read.clock("end_at") == ["00:10", "01:01"]
    assert read["source_unique_id"] == ["a", "p-m-e-2024-01-01T01:00:00.000Z"]
    assert read.warnings == ["endAt and duration disagree in 1 of its rows; endAt was used."]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("p,,e,2024-01-01T00:00Z,1,1", "meterId is empty"),
        ("p,m,e,,1,1", "startAt is empty"),
        ("p,m,e,yesterday,,abc", "startAt 'yesterday'"),
        ("p,m,e,2024-02-30T00:00Z,1,1", "startAt '2024-02-30"),
        ("p,m,e,2024-01-01 10:00 IST,1,1", "startAt"),
        ("p,m,e,1899-12-30T00:00Z,1,1", "outside the years"),
        ("p,m,e,2024-01-01T00:00Z,,1", "Neither endAt nor duration"),
        ("p,m,e,2024-01-01T00:00Z,-1,1", "ends before it starts"),
        ("p,m,e,2024-01-01T00:00Z,1e30,1", "more than 400 days"),
        ("p,m,e,2024-01-01T00:00Z,soon,1", "duration 'soon'"),
        ("p,m,e,2024-01-01T00:00Z,1,about 5", "measurement.watts 'about 5'"),
        ("p,m,e,2024-01-01T00:00Z,1,inf", "measurement.watts 'inf'"),
        ("p,m,e,2024-01-01T00:00Z,1,#DIV/0!", "is not a number"),
        ("p,m,e,2024-01-01T00:00Z,1,264,5", "has 7 fields"),
        ("p,m,e,2024-01-01T00:00Z,1", "has 5 fields"),
        ('p,"m,e,2024-01-01T00:00Z,1,1', "quote"),
    ],
)
def test_a_bad_row_is_rejected_with_its_line_and_the_rest_go_in(line, reason):
    good = "p,m,e,2024-01-01T05:00Z,1,7"
    read = Read(f"Title\n{HEADER}\n{line}\n\n{good}\n{line}\n{good}\n")
    assert [(number, raw) for number, _, raw in read.rejected] == [(3, line), (6, line)]
    assert reason in read.rejected[0][1]
    assert (read["line"], read["watts"]) == ([5, 7], [7, 7])


def test_a_long_and_a_short_row_do_not_cancel_out():
    read = Read(f"{HEADER}\np,m,e,2024-01-01T00:00Z,1\np,m,e,2024-01-01T01:00Z,1,2,5\n")
    assert [line for line, _, _ in read.rejected] == [2, 3]


def test_words_for_no_value_are_empty():
    assert Read(saved(watts=["NaN", "n/a"]))["watts"] == [None, None]
    assert Read(saved(watts=["-9999", "1"]), missing="-9999")["watts"] == [None, 1]


def test_a_bad_json_record_is_rejected_alone():
    read = Read(f'{{"broken\n[1]\n{json.dumps(RECORDS[0])}\n', "a.jsonl")
    assert ([line for line, _, _ in read.rejected], read["line"]) == ([1, 2], [3])


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("", "a.csv", "empty"),
        (PLAIN.replace("meterId", "device"), "a.csv", "no header has the column meterId"),
        (PLAIN.replace("Site", "METERID"), "a.csv", "both meterId"),
        ("providerId,meterId,location\na,b,c\n", "a.csv", "purpose"),
        (b"PK\x03\x04" + bytes(50), "a.csv", "half copied workbook"),
        (gzip.compress(PLAIN.encode())[:-12], "a.csv.gz", "cut short"),
        ("x" * 3_000_000, "a.csv", "line of over"),
        ("[" * 100_000, "a.json", "nested"),
        ('[{"a": 1},', "a.json", "not JSON"),
        ("[1, 2]", "a.json", "no column"),
    ],
    ids=range(10),
)
def test_a_file_that_cannot_be_read_says_why(content, name, cause):
    assert cause in Read(content, name).error


def test_a_meter_file_is_known_by_its_header():
    read = Read("Meters\nMETERID;ProviderId;Purpose;Serial No\n007;acme;mains;A\n008;acme;;B\n")
    assert (read.outcome.kind, read["meter_id"], read["meter:serial no"]) == ("meters", ["007"], ["A"])
    assert read.rejected == [(4, "purpose is empty.", "008;acme;;B")]


def test_a_meter_is_never_taken_for_a_row_of_units():
    read = Read("meterId,purpose\nmain,mains\nhall 12,lighting\n", provider="acme")
    assert read["meter_id"] == ["main", "hall 12"]


NOTES = st.text('ab,;"\n\t é', max_size=6).map(lambda text: f"x{text}x")


@given(st.lists(NOTES, min_size=1, max_size=6), st.sampled_from(",;\t"), st.booleans())
def test_what_the_csv_module_writes_is_read_back(notes, separator, quote_all):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL)
    writer.writerows([NAMES, *([*CELLS[0][:-1], note] for note in notes)])
    read = Read(text.getvalue())
    assert (read["supplemental:site"], read.rejected) == (notes, [])
    assert read["line"] == [2 + i + "".join(notes[:i]).count("\n") for i in range(len(notes))]


@pytest.mark.parametrize("settings", [{}, {"time_zone": "Europe/Berlin", "duration": "infer"}])
def test_a_large_file_reads_as_a_small_one_would(monkeypatch, settings):
    lines = [
        f'p;m{n};e;{day:02}/10/2024 {hour:02}:00;3600000;1.{day}{hour:02};"a\n{n}"'
        for day in (10, 11, 27)
        for hour in (0, 1, 2, 2, 3, 4)
        for n in range(3)
    ]
    text = "\n".join([";".join(NAMES), *lines, "p;m0;e;never;1;1;x"])
    whole = Read(text, **settings)
    monkeypatch.setattr(delimited, "BLOCK_CHARS", 400)
    monkeypatch.setattr(reader, "ROWS_IN_MEMORY", 10)
    parts = Read(text, **settings)
    assert whole["start_at"][18].month == 10
    assert parts.rows.equals(whole.rows)
    assert (parts.rejected, replace(parts.outcome, tally={})) == (
        whole.rejected,
        replace(whole.outcome, tally={}),
    )
    assert (whole.rows.height, len(whole.rejected)) == (54, 1)


@pytest.mark.parametrize(("separator", "usual", "slip"), [(",", "1.234", '"1,5"'), (";", "1,234", "1.5")])
def test_one_slip_does_not_multiply_the_other_values_by_a_thousand(separator, usual, slip):
    lines = [["p", f"m{n}", "e", "2024-01-01T00:00Z", "1", w] for n, w in enumerate([usual] * 5 + [slip])]
    error = Read("\n".join(map(separator.join, [HEADER.split(","), *lines]))).error
    assert "line 7 may be a slip" in error and "decimal" in error


def test_a_direction_that_is_none_of_the_three_gets_a_warning():
    assert "direction" in Read(f"{HEADER},direction\np,m,e,2024-01-01T00:00Z,1,1,north").warnings[0]
