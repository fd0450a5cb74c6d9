"""The manual names the whole public interface, and its links and examples of settings hold."""

import argparse
import re
import shlex
import textwrap
import tomllib
from pathlib import Path

import pytest

from hss_assets import flows
from hss_assets.cli.c2t_options import parse_flags
from hss_assets.cli.main import build_parser
from hss_assets.definitions import build_definitions
from hss_assets.server.access import PUBLIC
from hss_assets.server.app import build_app, gates
from hss_assets.settings import ANY_NAME, General, key_paths, load_settings
from hss_assets_tests.support.needs import ROOT

PAGES = {page: page.read_text() for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\(([^)#:]*)(?:#([^)]+))?\)")


def page(name):
    return PAGES[ROOT / "docs" / name]


def spans(text):
    return re.findall(r"`([^`]+)`", FENCE.sub("", text))


def code_words(text):
    return set(re.findall(r"\w+", " ".join([*spans(text), *(code for _, code in FENCE.findall(text))])))


def reference_rows(heading):
    section = page("reference.md").split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return [line for line in section.splitlines() if line.startswith("|")]


def row_with(heading, name):
    rows = [row for row in reference_rows(heading) if name in spans(row)]
    assert rows, f"{name} is not under {heading} in reference.md"
    return "\n".join(rows)


def linked_pages(text):
    return "\n".join(page(name) for name, _ in LINK.findall(text))


def anchors(text):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", text), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands(parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for inner in action.choices.values():
                yield from list(commands(inner)) or [inner]


def test_links_and_anchors_resolve_and_the_readme_leads_to_every_page():
    broken, reached = [], {ROOT / "README.md"}
    for source, text in PAGES.items():
        for path, anchor in LINK.findall(FENCE.sub("", text)):
            target = (source.parent / path).resolve() if path else source
            if not target.exists() or (anchor and anchor not in anchors(PAGES[target])):
                broken.append(f"{source.name}: {path}#{anchor}")
            if source.name == "README.md":
                reached.add(target)
    assert not broken, "\n".join(broken)
    assert set(PAGES) - reached == set()


def test_every_command_is_listed_with_its_options():
    rows = reference_rows("Commands")
    for command in commands(build_parser()):
        row = "".join(row for row in rows if re.match(rf"\| `{command.prog}\b", row))
        assert row, command.prog
        options = {flag for action in command._actions for flag in action.option_strings if flag[1] == "-"}
        assert set(re.findall(r"--[\w-]+", row)) == options - {"--help"}, command.prog


def test_the_commands_in_the_examples_are_understood():
    scripts = [code for text in PAGES.values() for language, code in FENCE.findall(text) if language == "sh"]
    examples = re.findall(r"^ *(?:\w+=\S+ )*((?:hss|c2t) .*?)[ &]*$", "".join(scripts), re.MULTILINE)
    assert {example.split()[0] for example in examples} == {"hss", "c2t"}
    for program, *arguments in (shlex.split(example, comments=True) for example in examples):
        (build_parser().parse_args if program == "hss" else parse_flags)(arguments)


def test_every_flag_of_c2t_is_listed(capsys):
    with pytest.raises(SystemExit):
        parse_flags(["-h"])
    flags = set(re.findall(r"-(-[a-z][\w-]*)", capsys.readouterr().out)) - {"-help"}
    assert "-import-data" in flags
    assert flags - set(re.findall(r"-[\w-]+", " ".join(spans(page("city.md"))))) == set()


def test_every_setting_is_on_a_page_that_its_table_links_to():
    for key in General.model_fields:
        row_with("Settings", key)
    missing = []
    for section in flows.SECTIONS:
        words = code_words(linked_pages(row_with("Settings", f"[{section.table}]")))
        for path, is_secret in key_paths(section, {}, (section.table,), {}):
            key = path[-1]
            if not (any(word.endswith(key.upper()) for word in words) if is_secret else key in words):
                missing.append(".".join(path).replace(ANY_NAME, "<name>"))
    assert missing == []


def test_every_route_is_listed_with_its_group_and_role(site):
    for route, gate in gates(build_app(site.settings)):
        rows = row_with("Routes", re.sub(r"/\{\w+_id\}$", "", route.path_format))
        if gate.group == "catalogue-admin":
            rows = row_with("Routes", gate.group)
        assert f"| `{gate.group}` |" in rows, route.path
        if gate.role == PUBLIC or gate.role.startswith("hss-"):
            assert f"| {gate.role} |" in rows.replace("`", ""), route.path


def test_every_job_is_listed_with_its_assets_and_leads_to_their_checks(site):
    definitions = build_definitions(site.settings)
    graph = definitions.resolve_asset_graph()
    for job in definitions.jobs:
        (row,) = [row for row in reference_rows("Assets") if row.startswith(f"| [`{job.name}`]")]
        keys = definitions.resolve_job_def(job.name).asset_layer.executable_asset_keys
        assert {span for span in spans(row) if "/" in span} == {key.to_user_string() for key in keys}
        checks = {check.name for key in keys for check in graph.get(key).check_keys}
        assert checks - code_words(linked_pages(row)) == set()


def test_the_views_are_listed_and_lead_to_their_pages(site):
    listed = {span: row for row in reference_rows("Views") for span in spans(row)}
    assert set(listed) == {view.name for view in flows.all_views(site.settings) if view.name[0] != "_"}
    assert [name for name, row in listed.items() if name not in code_words(linked_pages(row))] == []


def test_every_store_is_listed_with_its_format():
    rows = page("contributing.md").splitlines()
    for store in flows.all_stores():
        place = "/".join(Path(store.pattern).parts[:2])
        assert any(re.search(rf"`{place}/?`.*\| {store.format} \|$", row) for row in rows), store.name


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
