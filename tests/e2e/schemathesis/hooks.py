"""Steers Schemathesis's requests to a few agents, and half of them to things that exist."""

import json
import os
import zlib

import schemathesis

# For each operation or for all, values of its parameters and fields that name something real.
KNOWN = json.loads(os.environ["KNOWN_VALUES"])


def agent_for(case):
    """Only `worker` does any work, and its settings are never touched. So no made-up image or host is ever used."""
    if case.operation.path == "/v1/agents/{agent}":
        return "deleted" if case.method.upper() == "DELETE" else "configured"
    if case.operation.path.endswith("/mcp-servers/{name}"):
        return "configured"
    # Each stop would cost the next request a start.
    return "configured" if "/sandbox/" in case.operation.path else "worker"


@schemathesis.hook
def before_call(context, case, kwargs):
    fields = case.body if isinstance(case.body, dict) else {}
    dice = zlib.crc32(ascii((case.path_parameters, case.query, case.body)).encode())
    if dice % 2 and case.method.upper() != "DELETE":
        known = KNOWN["*"] | KNOWN.get(case.operation.definition.raw["operationId"], {})
        for given in (case.path_parameters or {}, case.query or {}, fields):
            for name in known.keys() & given.keys():
                given[name] = known[name][dice // 2 % len(known[name])]
    if "{agent}" in case.operation.path:
        case.path_parameters["agent"] = agent_for(case)
    # This names the agent of a chat completion.
    if isinstance(fields.get("user"), str):
        fields["user"] = "worker"
