"""The manual is short, its reference is up to date, and its links and examples hold."""

import re
import runpy
import shlex
import textwrap
import tomllib

from hss_assets import flows
from hss_assets.cli.c2t_options import parse_flags
from hss_assets.cli.main import build_parser
from hss_assets.settings import load_settings
from hss_assets_tests.support.needs import ROOT

PAGES = {page: page.read_text() for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]}
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\(([^)#:]*)(?:#([^)]+))?\)")


def anchors(text):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", text), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_manual_is_short():
    assert sum(len(text.split()) for text in PAGES.values()) <= 30_000


def test_the_reference_is_up_to_date():
    script = runpy.run_path(str(ROOT / "scripts/reference.py"))
    assert script["page"]() == PAGES[script["PAGE"]], "Run make docs."


def test_every_picture_is_used_and_small():
    used = {(page.parent / path).resolve() for page, text in PAGES.items() for path, _ in LINK.findall(text)}
    pictures = (ROOT / "docs/images").iterdir()
    assert [one.name for one in pictures if one not in used or one.stat().st_size > 250_000] == []


def test_links_and_anchors_resolve_and_the_readme_leads_to_every_page():
    broken, reached = [], {ROOT / "README.md"}
    for source, text in [*PAGES.items(), (ROOT / "CHANGELOG.md", (ROOT / "CHANGELOG.md").read_text())]:
        for path, anchor in LINK.findall(FENCE.sub("", text)):
            target = (source.parent / path).resolve() if path else source
            if not target.exists() or (anchor and anchor not in anchors(PAGES[target])):
                broken.append(f"{source.name}: {path}#{anchor}")
            if source.name == "README.md":
                reached.add(target)
    assert not broken, "\n".join(broken)
    assert set(PAGES) - reached == set()


def test_the_commands_in_the_examples_are_understood():
    scripts = [code for text in PAGES.values() for language, code in FENCE.findall(text) if language == "sh"]
    # A query may go on over several lines.
    scripts = [re.sub(r"\n {4,}", " ", script) for script in scripts]
    examples = re.findall(r"^ *(?:\w+=\S+ )*((?:hss|c2t) .*?)[ &]*$", "".join(scripts), re.MULTILINE)
    assert {example.split()[0] for example in examples} == {"hss", "c2t"}
    for program, *arguments in (shlex.split(example, comments=True) for example in examples):
        (build_parser().parse_args if program == "hss" else parse_flags)(arguments)


def test_the_examples_of_hss_toml_are_valid(tmp_path):
    tables = {section.table: section for section in flows.SECTIONS}
    examples = [
        textwrap.dedent(code)
        for text in PAGES.values()
        for language, code in FENCE.findall(text)
        if language == "toml" and tomllib.loads(code).keys() & tables
    ]
    assert examples
    for example in examples:
        (tmp_path / "hss.toml").write_text(example)
        settings = load_settings(tmp_path, {"HSS_SERVER_TOKENS_ORION_SECRET": "s" * 16})
        settings.refuse_unknown_tables(flows.SECTIONS)
        for table in settings.document.keys() & tables:
            settings.section(tables[table])
