"""The rule files: what is in force now, the last good edit of each, and every set that ever was in force."""

import hashlib
import json
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hss_assets.errors import InputError
from hss_assets.ngsi.rules.commented_json import read_document
from hss_assets.ngsi.rules.content_mappings import ContentMapping, read_content_mappings
from hss_assets.ngsi.rules.findings import Findings
from hss_assets.ngsi.rules.grouping import GroupingRule, read_rules
from hss_assets.ngsi.rules.name_mappings import NameMapping, read_mappings
from hss_assets.settings import Settings
from hss_assets.storage.atomic import write_atomically
from hss_assets.storage.json_store import read_versioned
from hss_assets.text import read_text

FORMAT = 1
MAX_FILE_BYTES = 16 << 20

# An editor that saves in place leaves the file empty for a moment, and empty means no rules.
_SAVE_SECONDS = 0.03


@dataclass(frozen=True)
class RuleFile:
    name: str
    key: str
    read: Callable[[list[Any], Findings], list[Any]]

    def parse(self, text: str) -> "Parsed":
        findings = Findings()
        try:
            return Parsed(text, self.read(read_document(text, self.key).values, findings), findings)
        except InputError as error:
            return Parsed("", [], Findings([str(error)]))


GROUPING = RuleFile("grouping_rules.conf", "grouping_rules", read_rules)
NAMES = RuleFile("name_mappings.conf", "serviceMappings", read_mappings)
CONTENT = RuleFile("content_mappings.conf", "contentMappings", read_content_mappings)
RULE_FILES = (GROUPING, NAMES, CONTENT)


@dataclass(frozen=True)
class Parsed:
    text: str
    rules: list[Any]
    findings: Findings


@dataclass(frozen=True)
class RuleSet:
    files: dict[RuleFile, Parsed]

    @property
    def grouping(self) -> list[GroupingRule]:
        return self.files[GROUPING].rules

    @property
    def names(self) -> list[NameMapping]:
        return self.files[NAMES].rules

    @property
    def content(self) -> list[ContentMapping]:
        return self.files[CONTENT].rules

    def timeouts(self) -> list[str]:
        return [
            f"{file.name}: {place}: the pattern `{pattern.source[:200]}` ran out of time on "
            f"{pattern.timeouts} name(s), such as `{pattern.slow_text[:200]}`, and counted as no match. "
            "Simplify it, then re-route."
            for file, parsed in self.files.items()
            for place, pattern in parsed.findings.patterns
            if pattern.timeouts
        ]


@dataclass(frozen=True)
class RuleState:
    version: str
    rules: RuleSet
    errors: tuple[str, ...]
    warnings: tuple[str, ...]


class RuleBook:
    def __init__(self, settings: Settings) -> None:
        self.folder = settings.data / "ngsi"
        self._kept = settings.kept / "ngsi" / "rules"
        self._paths = [str(self.folder / file.name) for file in RULE_FILES]
        self._latest: tuple[list[Any], RuleState] | None = None
        self._versions: dict[str, RuleSet] = {}

    def stamps(self) -> list[Any]:
        """A cheap value that changes with any edit."""
        stamps: list[Any] = []
        for path in self._paths:
            try:
                status = os.stat(path)
                stamps.append((status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino))
            except OSError as error:
                stamps.append(error.errno)
        return stamps

    def current(self) -> RuleState:
        stamps = self.stamps()
        if self._latest and self._latest[0] == stamps:
            return self._latest[1]
        for _ in range(10):
            texts = [self._attempt_to_read(file) for file in RULE_FILES]
            if any(
                isinstance(stamp, tuple) and time.time() - stamp[2] / 1e9 < _SAVE_SECONDS for stamp in stamps
            ):
                time.sleep(_SAVE_SECONDS)
            before, stamps = stamps, self.stamps()
            if before == stamps:
                break
        self._latest = (before, self._adopt(texts))
        return self._latest[1]

    def version(self, version: str) -> RuleSet:
        if version not in self._versions:
            kept = self._kept / f"{version}.json"
            texts: dict[str, str] | None = read_versioned(dict, kept, FORMAT) if version else {}
            if texts is None:
                raise InputError(f"{kept} is missing. Restore it from a back-up.")
            self._versions[version] = RuleSet(
                {file: file.parse(texts.get(file.name, "")) for file in RULE_FILES}
            )
        return self._versions[version]

    def timeouts(self) -> list[str]:
        """The patterns that have run out of time in any version that was asked for."""
        return [text for rules in self._versions.values() for text in rules.timeouts()]

    def read(self, file: RuleFile) -> str:
        path = self.folder / file.name
        try:
            if path.stat().st_size > MAX_FILE_BYTES:
                raise InputError(f"it is larger than {MAX_FILE_BYTES >> 20} MB.")
            return read_text(path)
        except FileNotFoundError:
            return ""
        except UnicodeDecodeError as error:
            raise InputError(f"it is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from error
        except OSError as error:
            raise InputError(f"it cannot be read: {error.strerror}.") from error

    def _attempt_to_read(self, file: RuleFile) -> str | InputError:
        try:
            return self.read(file)
        except InputError as error:
            return error

    def _adopt(self, texts: list[str | InputError]) -> RuleState:
        files, errors, warnings = {}, [], []
        for file, text in zip(RULE_FILES, texts, strict=True):
            edit = file.parse(text) if isinstance(text, str) else Parsed("", [], Findings([str(text)]))
            files[file] = self._in_force(file, edit)
            outcome = "" if files[file] is edit else " The last good rules stay in force."
            errors += [f"{self.folder / file.name}: {error}{outcome}" for error in edit.findings.errors]
            warnings += [f"{self.folder / file.name}: {warning}" for warning in edit.findings.warnings]
        return RuleState(self._keep(files), RuleSet(files), tuple(errors), tuple(warnings))

    def _in_force(self, file: RuleFile, edit: Parsed) -> Parsed:
        """The edit if it is sound, else the last good one; failing that, the last readable rules."""
        copy = self._kept / file.name
        last_used = copy.read_text(encoding="utf-8") if copy.exists() else ""
        if edit.findings.errors:
            earlier = file.parse(last_used)
            if earlier.rules and not (earlier.findings.errors and edit.rules):
                return earlier
        if edit.text != last_used:
            write_atomically(copy, edit.text.encode())
        return edit

    def _keep(self, files: dict[RuleFile, Parsed]) -> str:
        texts = {file.name: parsed.text for file, parsed in files.items() if parsed.rules}
        if not texts:
            return ""
        content = json.dumps({"format": FORMAT, **texts}, indent=1).encode()
        version = hashlib.sha256(content).hexdigest()[:16]
        if not (path := self._kept / f"{version}.json").exists():
            write_atomically(path, content)
        return version
