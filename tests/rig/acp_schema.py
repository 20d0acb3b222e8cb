"""Checking what AX has sent to an agent against the published schema of the Agent Client Protocol."""

import json
from pathlib import Path

from jsonschema import Draft202012Validator

SDK = Path(__file__).parents[2] / ".venv/js/node_modules/@agentclientprotocol/sdk"  # `make lint` installs it


def check_frames(file):
    """Returns their methods. The whole schema takes any frame for an extension, so each also meets its own part."""
    schema = json.loads((SDK / "schema/v1/schema.json").read_text())
    parts = {
        part["x-method"]: name
        for name, part in schema["$defs"].items()
        if part.get("x-side") == "agent" and not name.endswith("Response")
    }
    frames = [json.loads(line) for line in file.read_text().splitlines()]
    for frame in frames:
        Draft202012Validator(schema).validate(frame)
        if "outcome" in frame.get("result", {}):
            part, value = "RequestPermissionResponse", frame["result"]
        elif "method" in frame and not frame["method"].startswith("_"):
            part, value = parts[frame["method"]], frame["params"]
        else:
            continue
        strict = {"$defs": schema["$defs"], "$ref": f"#/$defs/{part}", "unevaluatedProperties": False}
        Draft202012Validator(strict).validate(value)
    return {frame["method"] for frame in frames if "method" in frame}
