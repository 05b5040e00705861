"""Reads HTTP requests with openapi-core, as a server that is made from their documents would.

Each line of standard input is a JSON object: a `document` with one operation, and a request's
`target`, `headers` and `body` (in hex). Each line of output has the `values` read, or the `error`.
"""

import json
import sys
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from openapi_core import OpenAPI
from openapi_core.testing import MockRequest
from werkzeug.datastructures import ImmutableMultiDict
from werkzeug.http import parse_cookie


def request_of(case: dict[str, Any]) -> MockRequest:
    """Does a web framework's part: it splits the request, and undoes the percent-encoding."""
    [(template, item)] = case["document"]["paths"].items()
    declared = {parameter["name"]: parameter for parameter in item["post"]["parameters"]}
    target, headers = urlsplit(case["target"]), case["headers"]

    segments = {}
    for pattern, segment in zip(template.split("/"), target.path.split("/"), strict=True):
        if parameter := declared.get(pattern.strip("{}")):
            # openapi-core looks these styles up under their names in a URI template.
            mark = {"label": ".", "matrix": ";"}.get(parameter["style"], "")
            star = "*" if mark and parameter["explode"] else ""
            segments[f"{mark}{parameter['name']}{star}"] = unquote(segment)

    request = MockRequest(
        case["document"]["servers"][0]["url"],
        "post",
        template,
        path_pattern=template,
        view_args=segments,
        headers=headers,
        cookies={k: unquote(v) for k, v in parse_cookie(headers.get("cookie")).items()},
        data=bytes.fromhex(case["body"]),
        content_type=headers.get("content-type", ""),
    )
    # It splits this one style while it is still encoded.
    spaced = {name for name, it in declared.items() if it.get("style") == "spaceDelimited"}
    request.parameters.query = ImmutableMultiDict(
        (name, value.replace(" ", "%20") if name in spaced else value)
        for name, value in parse_qsl(target.query, keep_blank_values=True)
    )
    return request


def read(case: dict[str, Any]) -> dict[str, Any]:
    result = OpenAPI.from_dict(case["document"]).unmarshal_request(request_of(case))
    for error in result.errors:
        return {"error": f"{error!r}: {error.__cause__!r}"}
    found = result.parameters
    values = {**found.path, **found.query, **found.header, **found.cookie}
    if result.body is not None:
        values |= result.body if isinstance(result.body, dict) else {"body": result.body}
    return {"values": values}


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(read(json.loads(line)), default=bytes.hex))
