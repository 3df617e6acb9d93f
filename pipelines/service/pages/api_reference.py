"""An OpenAPI document, laid out for reading."""

import json
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

Schema = Mapping[str, Any]

_JSON = "application/json"
_LIMITS = {
    "minimum": "at least {}",
    "exclusiveMinimum": "over {}",
    "maximum": "at most {}",
    "exclusiveMaximum": "under {}",
    "minItems": "{} or more values",
    "maxItems": "up to {} values",
    "maxLength": "up to {} characters",
}
_EXAMPLES = {"integer": 1, "number": 1, "boolean": True}
_USUAL_FIELDS = ("user_id", "items", "price")
"""In examples, since some requests need one of several fields and so mark none as required."""


@dataclass(frozen=True)
class Field:
    name: str
    type: list[tuple[str, bool]]
    """In pieces, each with whether it names an object."""
    notes: list[str]
    """That it is required, or its default; and its limits."""
    description: str


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    anchor: str
    description: str
    parameters: list[Field]
    body: list[Field]
    answers: list[Field]
    """Each is named by its status."""
    curl: str


@dataclass(frozen=True)
class ApiReference:
    document: Schema
    base_url: str
    needs_token: bool

    def routes(self) -> dict[str, list[Route]]:
        """By their first tag."""
        tagged: dict[str, list[Route]] = {}
        for path, operations in self.document["paths"].items():
            for method, operation in operations.items():
                route = self._route(method.upper(), path, operation)
                tagged.setdefault(operation.get("tags", ["other"])[0], []).append(route)
        return tagged

    def objects(self) -> dict[str, tuple[str, list[Field]]]:
        """The description and the fields of each, by its name."""
        return {
            name: (schema.get("description", ""), self._fields(schema))
            for name, schema in self._schemas.items()
            if "properties" in schema
        }

    def _route(self, method: str, path: str, operation: Schema) -> Route:
        given, body = operation.get("parameters", []), _content(operation.get("requestBody", {}))
        given = sorted(given, key=lambda one: not one.get("required"))
        parameters = [
            self._field(one["name"], one["schema"], one.get("required", False)) for one in given
        ]
        answers = [
            self._field(status, {**_content(answer), "description": answer["description"]})
            for status, answer in operation["responses"].items()
        ]
        fields = self._fields(body) or ([self._field("(the body)", body)] if body else [])
        curl = self._curl(method, path, given, body)
        anchor, description = operation["operationId"], operation.get("description", "")
        return Route(method, path, anchor, description, parameters, fields, answers, curl)

    def _fields(self, schema: Schema) -> list[Field]:
        schema = self._resolved(schema)
        fields, required = schema.get("properties", {}), schema.get("required", ())
        names = sorted(fields, key=lambda name: name not in required)
        return [self._field(name, fields[name], name in required) for name in names]

    def _field(self, name: str, schema: Schema, is_required: bool = False) -> Field:
        notes = ["required"] if is_required else []
        if schema.get("default") not in (None, [], {}, ""):
            notes.append(f"default {json.dumps(schema['default'])}")
        for part in (schema, *_choices(schema)):
            notes += [text.format(f"{part[k]:,.10g}") for k, text in _LIMITS.items() if k in part]
        pieces = re.split(r"([\w.-]+)", self._type(schema))
        kind = [(piece, piece in self._schemas) for piece in pieces]
        return Field(name, kind, notes, schema.get("description", ""))

    def _type(self, schema: Schema) -> str:
        if "$ref" in schema and "properties" in self._resolved(schema):
            return _name(schema)
        schema = self._resolved(schema)
        if values := _values(schema):
            return " | ".join(map(json.dumps, values))
        if choices := _choices(schema):
            return " | ".join(self._type(choice) for choice in choices)
        if "items" in schema:
            return f"[{self._type(schema['items'])}]"
        if isinstance(entries := schema.get("additionalProperties"), dict):
            return f"{{string: {self._type(entries)}}}"
        return str(schema.get("type", ""))

    def _curl(self, method: str, path: str, parameters: list[Schema], body: Schema) -> str:
        """Capitals stand for the reader's own values."""
        values = {
            place: {
                one["name"]: self._example(one["name"], one["schema"])
                for one in parameters
                if one["in"] == place and (one.get("required") or one["name"] in _USUAL_FIELDS)
            }
            for place in ("path", "query")
        }
        url = self.base_url.rstrip("/") + path.format_map(values["path"])
        url += f"?{urlencode(values['query'], doseq=True)}" if values["query"] else ""
        lines = [f"curl {'' if method == 'GET' else f'-X {method} '}{shlex.quote(url)}"]
        if self.needs_token:
            lines.append('-H "Authorization: Bearer $WINNOWREC_TOKEN"')
        if body:
            lines.append(f"-H 'Content-Type: {_JSON}'")
            lines.append(f"-d {shlex.quote(json.dumps(self._example('value', body)))}")
        return " \\\n  ".join(lines)

    def _example(self, name: str, schema: Schema) -> Any:
        schema = self._resolved(schema)
        if values := schema.get("examples") or _values(schema):
            return values[0]
        if choices := _choices(schema):
            return self._example(name, choices[0])
        if schema.get("type") == "array":
            return [self._example(name.removesuffix("s"), schema.get("items", {}))]
        if schema.get("type") == "object":
            fields, wanted = (
                schema.get("properties", {}),
                (*schema.get("required", ()), *_USUAL_FIELDS),
            )
            return {name: self._example(name, fields[name]) for name in fields if name in wanted}
        return _EXAMPLES.get(schema.get("type", ""), name.upper())

    def _resolved(self, schema: Schema) -> Schema:
        return self._schemas[_name(schema)] if "$ref" in schema else schema

    @cached_property
    def _schemas(self) -> Mapping[str, Schema]:
        return dict(self.document.get("components", {}).get("schemas", {}))


def _content(message: Schema) -> Schema:
    return dict(message.get("content", {}).get(_JSON, {}).get("schema", {}))


def _name(reference: Schema) -> str:
    return str(reference["$ref"]).rpartition("/")[2]


def _choices(schema: Schema) -> list[Schema]:
    return list(schema.get("anyOf") or schema.get("oneOf") or ())


def _values(schema: Schema) -> list[Any]:
    return [schema["const"]] if "const" in schema else list(schema.get("enum", ()))
