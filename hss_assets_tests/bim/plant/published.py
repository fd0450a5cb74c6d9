"""What a viewer gets from the server, starting from nothing but the list of Publications."""

import re
from urllib.parse import urljoin


def only_datasource(client):
    (publication,) = client.get("/api/v1/publications").raise_for_status().json()
    (datasource,) = publication["datasources"]
    return datasource


def download_tileset(client, datasource, folder):
    text = client.get(datasource["url"]).raise_for_status().text
    for name in ("tileset.json", *re.findall(r'"uri": ?"([^"]+)"', text)):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(client.get(urljoin(datasource["url"], name)).raise_for_status().content)
    return folder


def look_up(client, datasource, picked):
    """The one WFS feature that the Datasource's feature info joins to a pick."""
    info = datasource["feature_info"]
    key = info["id_property"]
    equal = f"<ValueReference>{key}</ValueReference><Literal>{picked[key]}</Literal>"
    request = {
        "service": "WFS",
        "version": "2.0.0",
        "request": "GetFeature",
        "typeNames": info["feature_type"],
        "filter": f"<Filter><PropertyIsEqualTo>{equal}</PropertyIsEqualTo></Filter>",
        "outputFormat": "application/json",
    }
    (feature,) = client.get(info["wfs_url"], params=request).raise_for_status().json()["features"]
    return feature["properties"]
