"""A stdio MCP server with the tools that the suite expects to find behind `/mcp`."""

import json
import sys

from gateway import Json

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
WAV = "UklGRiYAAABXQVZFZm10IBAAAAABAAEAQB8AAIA+AAACABAAZGF0YQIAAAAAAA=="
TEXT = {"type": "text", "text": "This is a simple text response for testing."}
IMAGE = {"type": "image", "mimeType": "image/png", "data": PNG}
RESOURCE = {
    "type": "resource",
    "resource": {"uri": "test://embedded-resource", "mimeType": "text/plain", "text": "Inside."},
}
CONTENT: dict[str, list[object]] = {
    "test_simple_text": [TEXT],
    "test_image_content": [IMAGE],
    "test_audio_content": [{"type": "audio", "mimeType": "audio/wav", "data": WAV}],
    "test_embedded_resource": [RESOURCE],
    "test_multiple_content_types": [TEXT, IMAGE, RESOURCE],
    "test_error_handling": [TEXT],
    "test_trigger_tool_change": [TEXT],
    "test_reconnection": [TEXT],
    "test_headers": [TEXT],
    "json_schema_2020_12_tool": [TEXT],
}
STRING = {"type": "string"}
SCHEMAS: Json = {
    "test_headers": {"properties": {"region": STRING | {"x-mcp-header": "Region"}}},
    "json_schema_2020_12_tool": {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$defs": {"address": {"$anchor": "addressDef", "type": "object"}},
        "properties": {"address": {"$ref": "#/$defs/address"}, "phone": STRING, "email": STRING},
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
        "if": {"required": ["address"]},
        "then": {"required": ["phone"]},
        "else": {"required": ["email"]},
        "additionalProperties": False,
    },
}


def main() -> None:
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request:
            send({"id": request["id"], "result": answer(request["method"], request.get("params"))})


def answer(method: str, params: Json) -> Json:
    if method == "initialize":
        return {
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {"listChanged": True}},
            "serverInfo": {"name": "fixtures", "version": "1"},
        }
    if method == "tools/list":
        return {"tools": [describe(name) for name in CONTENT]}
    name = params["name"]
    if name == "test_trigger_tool_change":
        CONTENT[f"added_{len(CONTENT)}"] = [TEXT]
        send({"method": "notifications/tools/list_changed"})
    return {"content": CONTENT[name], "isError": name == "test_error_handling"}


def describe(name: str) -> Json:
    schema = {"type": "object"} | SCHEMAS.get(name, {})
    return {"name": name, "description": "A fixture.", "inputSchema": schema}


def send(message: Json) -> None:
    print(json.dumps({"jsonrpc": "2.0"} | message), flush=True)


if __name__ == "__main__":
    main()
