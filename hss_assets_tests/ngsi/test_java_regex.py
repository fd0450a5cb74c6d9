import pytest
from hypothesis import given
from hypothesis import strategies as st

from hss_assets.ngsi.rules.java_regex import JavaPattern, Template
from hss_assets.ngsi.rules.java_syntax import PatternError
from hss_assets_tests.ngsi.samples import vectors

# What `Pattern.matches` answers on OpenJDK 17.
MATCHES = [
    (r"Room\.(\d*)Room", "Room.12Room", True),
    (r"pump?", "pum", True),
    (r"pump{0}", "pum", True),
    (r"pump|fan", "fan", True),
    (r"^pump\Q\E*", "pum", True),
    (r"pump(?x) *", "pump", None),
    (r"\Qab\E+", "abb", True),
    (r"\Qa.b", "a.b", True),
    (r"\\Qa", "\\Qa", True),
    (r"(?i)é", "É", False),
    (r"(?i)k", "\u212a", False),
    (r"(?iu)k", "\u212a", True),
    (r"(?iu)[à-ÿ]", "É", True),
    (r"(?iu)straße", "STRASSE", False),
    (r"(?i)[^a-c]", "B", False),
    (r"(?i)\p{Lower}", "B", True),
    (r"(?iu)(é)\1", "éÉ", True),
    (r"(a(?i)b)c", "aBC", False),
    (r"a(?i)b|c", "C", True),
    (r"(?U)\w+", "café", True),
    (r"(?x) a \  b # note", "a b", True),
    (r"(?s)a.b", "a\nb", True),
    (r"(?d)a.b", "a\rb", True),
    (r"(?m)a$\r\n^b", "a\r\nb", True),
    (r"caf\b.", "café", False),
    (r"[^a[b]]", "b", False),
    (r"[^\W\d]+", "ab", True),
    (r"[]a]+", "]a", True),
    (r"[\w-.]+", "a-.", True),
    (r"[a||b~~c]+", "|~", True),
    (r"[\p{L}&&[^\p{Lu}]]", "É", False),
    (r"\p{IsGreek}\p{InCyrillic}\pN", "λж7", True),
    (r"\0101\x41\u0041\N{DIGIT ONE}", "AAA1", True),
    (r"\uD83D\uDD0B", "🔋", True),
    (r"(a)\11", "aa1", True),
    (r"a*+a", "aaa", False),
    (r"a}]", "a}]", True),
    (r"[z-a]", "", None),
    (r"a{2,1}", "", None),
    (r"a**", "", None),
    (r"(a", "", None),
    (r"a)", "", None),
    (r"[a", "", None),
    (r"\y", "", None),
    (r"[\b]", "", None),
    (r"\p{alpha}", "", None),
    (r"(?<n>a)(?<n>b)", "", None),
    (r"(?(1)a|b)", "", None),
    ("a\\", "", None),
]


def matches(pattern, text):
    try:
        return JavaPattern(pattern).match(text) is not None
    except PatternError:
        return None


@pytest.mark.parametrize(("pattern", "text", "expected"), MATCHES)
def test_patterns_mean_what_they_mean_in_java(pattern, text, expected):
    assert matches(pattern, text) is expected


def test_shared_vectors():
    for case in vectors("java_regex"):
        assert matches(case["pattern"], case["text"]) is case["matches"], case
        if "replacement" not in case:
            continue
        pattern = JavaPattern(case["pattern"])
        if case["replace_all"] is None:
            with pytest.raises(PatternError):
                Template(case["replacement"], pattern)
        else:
            expand = Template(case["replacement"], pattern).expand
            assert pattern.compiled.sub(expand, case["text"]) == case["replace_all"], case


@pytest.mark.parametrize(
    "pattern",
    ["(a{9999}){9999}", r"(\b.){60000}", "(" * 31 + ")" * 31, "[" * 5000, "a" * 100_001, r"\X", r"(?i)(a)\1"],
)
def test_what_is_too_large_or_not_understood_is_refused(pattern):
    with pytest.raises(PatternError):
        JavaPattern(pattern)


def test_a_runaway_pattern_times_out_and_still_serves_easy_names():
    pattern = JavaPattern(r"(a|aa)+(a|aa)+\1b?")
    assert [pattern.match("a" * length + "!") for length in range(200, 206)] == [None] * 6
    assert (pattern.timeouts, pattern.slow_text) == (6, "a" * 205 + "!")
    assert pattern.match("aaab")


@given(st.text().filter(lambda text: "\\" not in text))
def test_quoted_text_matches_itself_alone(text):
    assert matches(rf"\Q{text}\E", text)
    assert matches(rf"\Q{text}\E", f"{text}x") is False


@given(st.text("ab\\()[]{}?*+|^$.-&,1<>=!:QEpxi", max_size=12))
def test_any_text_is_a_pattern_or_is_refused(pattern):
    assert matches(pattern, "ab") in (True, False, None)
