import json
import socket
import tempfile
from pathlib import Path

import pytest

from hss_assets.runtime.services import _remove_last_temporary_folder


@pytest.mark.parametrize(("prefix", "live", "stays"), [("hss-", 0, 0), ("hss-", 1, 1), ("other-", 0, 1)])
def test_only_the_temporary_folder_of_a_killed_up_is_removed(site, prefix, live, stays):
    with tempfile.TemporaryDirectory(prefix=prefix) as folder, socket.socket(socket.AF_UNIX) as code:
        code.bind(f"{folder}/code")
        if live:
            code.listen()
        workspace = {"load_from": [{"grpc_server": {"socket": f"{folder}/code"}}]}
        site.write("var/dagster/workspace.yaml", json.dumps(workspace))
        _remove_last_temporary_folder(site.settings)
        assert Path(folder).exists() == stays
