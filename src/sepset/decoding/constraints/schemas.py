"""A regular expression for the documents of a JSON schema. A keyword that it would not enforce is refused.

outlines-core has such a function too, but it passes over `minimum`, joins `allOf` end to end, and leaves keys
unescaped.
"""

import itertools
import json
import math
import re
import urllib.parse
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Any

from sepset.decoding.constraints.patterns import either, explicit, literal, too_many_states
from sepset.runtime.errors import DataError, SepsetError, TooLarge, listing

Schema = dict[str, Any]

_KEYWORDS = {
    "object": {"properties", "required", "additionalProperties"},
    "array": {"items", "prefixItems", "minItems", "maxItems"},
    "string": {"minLength", "maxLength", "pattern", "format"},
    "number": {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"},
}
_ENFORCED = {"type", "enum", "const", "anyOf", "oneOf", "allOf", "$ref"}.union(*_KEYWORDS.values())
_VALUE_TYPES: dict[str, Any] = {"type": str | list, "properties": dict, "pattern": str, "$ref": str}
_VALUE_TYPES |= dict.fromkeys(_KEYWORDS["number"], int | float)
_VALUE_TYPES |= dict.fromkeys(("minItems", "maxItems", "minLength", "maxLength"), int)
_VALUE_TYPES |= dict.fromkeys(("enum", "required", "prefixItems", "anyOf", "oneOf", "allOf"), list)
_REMARKS = {"title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly", "discriminator"}
_REMARKS |= {"$schema", "$id", "$comment", "$defs", "definitions"}
_SCALARS = ["string", "number", "boolean", "null"]
_RECURSION, _FREE_DEPTH, _DECIMALS, _LARGEST = 3, 2, 6, 10**15
_MOST_CHARACTERS = 2_000_000  # of the expression

_ESCAPED = '"\\' + "".join(map(chr, range(32)))
_WIDE_SPACES = "\xa0\u1680\u202f\u205f\u3000\ufeff" + "".join(map(chr, range(0x2000, 0x200B)))  # to JSON Schema's \s
_CHARACTER = r'(?:[^"\\\x00-\x1f]|\\["\\/bfnrt])'
_COMMA, _COLON = " ?, ?", " ?: ?"
_LEAP = "(?:[0-9]{2}(?:0[48]|[2468][048]|[13579][26])|(?:0[48]|[2468][048]|[13579][26])00)-02-29"
_DAY = "(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31"
_DATE = f"(?:[1-9][0-9]{{3}}-(?:{_DAY})|{_LEAP})"
_CLOCK = "(?:[01][0-9]|2[0-3]):[0-5][0-9]"
_TIME = rf"{_CLOCK}:[0-5][0-9](?:\.[0-9]+)?(?:Z|[+-]{_CLOCK})"
_HOST = r"(?:[a-z0-9]+(?:-[a-z0-9]+)*\.)+[a-z]{2,}"
_FORMATS = {
    "date": _DATE,
    "time": _TIME,
    "date-time": f"{_DATE}T{_TIME}",
    "uuid": "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    "email": rf"(?a:[\w+-]+(?:\.[\w+-]+)*)@{_HOST}",
    "uri": rf"https?://{_HOST}(?a:/[\w./~?&=-]*)?",
}


def documents(schema: Any) -> str:
    """`schema` is a mapping, its JSON text, or a pydantic model."""
    try:
        schema = schema.model_json_schema() if hasattr(schema, "model_json_schema") else schema
        root = json.loads(schema if isinstance(schema, str) else json.dumps(schema))
        found = _Writer(root).value(root, "#", ())
    except RecursionError:
        raise TooLarge("the schema is nested too deeply") from None
    except SepsetError:
        raise
    except (TypeError, ValueError, AttributeError, LookupError, OverflowError) as error:
        raise DataError(f"the schema is not valid: {error}") from None
    if found is None:
        raise DataError("no document fits the schema")
    return f" ?{found}"


class _Writer:
    """Its methods give None where nothing fits. `trail` has the references being followed, and "" for each free
    level."""

    def __init__(self, root: Any) -> None:
        self.root, self.written = root, 0

    def value(self, schema: Any, place: str, trail: tuple[str, ...]) -> str | None:
        if schema is False:
            return None
        if self.written > _MOST_CHARACTERS:
            raise too_many_states()
        schema = _assertions(schema, place)
        if "$ref" in schema:
            name = schema.pop("$ref")
            if trail.count(name) == _RECURSION:
                return None
            return self.value(_merged(schema, self._named(name), place), name, (*trail, name))
        if key := next((key for key in ("allOf", "anyOf", "oneOf") if key in schema), None):
            branches = schema.pop(key)
            if key == "allOf" and len(branches) != 1:
                raise DataError(f"{place}: allOf may have only one branch; join them into one schema")
            if key == "oneOf" and not all(self._apart(*pair) for pair in itertools.combinations(branches, 2)):
                raise DataError(f"{place}: the branches of oneOf must differ in a type or a constant; else use anyOf")
            options = [self.value(_merged(schema, own, place), f"{place}/{key}", trail) for own in branches]
        elif "enum" in schema or "const" in schema:
            texts = [json.dumps(own, ensure_ascii=False) for own in _constants(schema)]
            rest = {key: own for key, own in schema.items() if key not in ("enum", "const")}
            fits = self.value(rest, place, trail) if rest else ".*"
            options = [literal(own) for own in texts if fits and re.fullmatch(fits, own)]
        else:
            options = [self._typed(kind, schema, place, trail) for kind in _types(schema, trail.count(""))]
        found = either(filter(None, options)) if any(options) else None
        self.written += len(found or ".")
        return found

    def _typed(self, kind: str, schema: Schema, place: str, trail: tuple[str, ...]) -> str | None:
        match kind:
            case "object":
                return self._object(schema, place, trail if schema.get("properties") else (*trail, ""))
            case "array":
                return self._array(schema, place, trail if "items" in schema else (*trail, ""))
            case "string":
                return _string(schema, place)
            case "number" | "integer":
                return _number(schema, _DECIMALS * (kind == "number"))
            case "boolean" | "null":
                return "(?:true|false)" if kind == "boolean" else "null"
        raise DataError(f"{place}: {kind!r} is no type of JSON")

    def _object(self, schema: Schema, place: str, trail: tuple[str, ...]) -> str | None:
        required, others = schema.get("required", []), schema.get("additionalProperties", True)
        known = schema.get("properties", {})
        if not (known := known | {name: others for name in required if name not in known}):
            value = self.value(others, f"{place}/additionalProperties", trail)
            return rf"\{{ ?{_repeated(value and f'{_string({}, place)}{_COLON}{value}', 0, None)} ?\}}"
        firsts, rest = list[str](), ""  # built from the last member back: the ways to start, and to go on
        for name, own in reversed(known.items()):
            if value := self.value(own, f"{place}/properties/{name}", trail):
                member = literal(json.dumps(name, ensure_ascii=False)) + _COLON + value
                firsts = [member + rest] + ([] if name in required else firsts)
                rest = f"(?:{_COMMA}{member}){'' if name in required else '?'}{rest}"
                if sum(map(len, firsts)) > _MOST_CHARACTERS:
                    raise too_many_states()
            elif name in required:
                return None
        return rf"\{{ ?{either(firsts)}{'' if required else '?'} ?\}}"

    def _array(self, schema: Schema, place: str, trail: tuple[str, ...]) -> str | None:
        least, most = schema.get("minItems", 0), schema.get("maxItems")
        heads = [self.value(own, f"{place}/prefixItems", trail) for own in schema.get("prefixItems", [])[:most]]
        least, most = max(least - len(heads), 0), None if most is None else most - len(heads)
        item = None if most == 0 else self.value(schema.get("items", True), f"{place}/items", trail)
        if None in heads or (least and (item is None or least > (most or least))):
            return None
        tail = f"(?:{_COMMA}{item}){_counted(least, most)}" if item else ""
        return rf"\[ ?{_COMMA.join(filter(None, heads)) + tail if heads else _repeated(item, least, most)} ?\]"

    def _named(self, name: str) -> Any:
        found = self.root
        try:
            for step in urllib.parse.unquote(name).split("/")[1:]:
                found = found[int(step) if isinstance(found, list) else step.replace("~1", "/").replace("~0", "~")]
        except LookupError:
            found = None
        if found is None or name.split("/")[0] != "#":
            raise DataError(f"the reference {name!r} names nothing in this schema")
        return found

    def _apart(self, one: Any, other: Any) -> bool:
        """Whether it is plain that no document fits both."""
        one, other = pair = [self._named(own["$ref"]) if "$ref" in own else own for own in (one, other)]
        if all("enum" in own or "const" in own for own in pair):
            return not any(own in _constants(other) for own in _constants(one))
        if not ("type" in one and "type" in other):
            return False
        kinds = set.intersection(*({kind.replace("integer", "number") for kind in _types(own, 0)} for own in pair))
        shared = set.intersection(*({*own.get("required", ())} & {*own.get("properties", ())} for own in pair))
        return not kinds or (
            kinds == {"object"} and any(self._apart(*(own["properties"][name] for own in pair)) for name in shared)
        )


def _assertions(schema: Any, place: str) -> Schema:
    if not isinstance(schema := {} if schema is True else schema, Mapping):
        raise DataError(f"{place}: a schema must be an object, not {schema!r}")
    keys = [key for key in schema if key not in _REMARKS and not key.startswith("x-")]
    if others := [key for key in keys if key not in _ENFORCED]:
        raise DataError(f"{place}: {listing(others)} cannot be enforced; docs/decoding.md lists the keywords")
    for key in keys:
        kind = _VALUE_TYPES.get(key, object)
        if not isinstance(schema[key], kind) or (kind is int and schema[key] < 0):
            raise DataError(f"{place}: {key} cannot be {json.dumps(schema[key]):.60}")
    return {key: schema[key] for key in keys}


def _merged(schema: Schema, other: Any, place: str) -> Schema | bool:
    if other is False:
        return False
    other = _assertions(other, place)
    clashes = [key for key in schema if key in other and json.dumps(other[key]) != json.dumps(schema[key])]
    for keys in (_KEYWORDS["object"] - {"required"}, {"items", "prefixItems"}):  # these depend on their neighbours
        clashes += sorted(keys & {*schema}) if keys & {*other} else []
    if clashes:
        raise DataError(f"{place}: {clashes[0]!r} is set both here and in a branch or a reference; keep one")
    return schema | other


def _constants(schema: Schema) -> list[Any]:
    values = schema["enum"] if "enum" in schema else [schema["const"]]
    return [own for own in values if json.dumps(own, allow_nan=False) == json.dumps(schema.get("const", own))]


def _types(schema: Schema, free_depth: int) -> list[str]:
    if "type" in schema:
        return [schema["type"]] if isinstance(schema["type"], str) else list(schema["type"])
    implied = [kind for kind, keys in _KEYWORDS.items() if keys & {*schema}]
    return implied or _SCALARS + ["object", "array"] * (free_depth < _FREE_DEPTH)


def _counted(least: int, most: int | None) -> str:
    return f"{{{least:d},{'' if most is None else format(most, 'd')}}}"


def _repeated(item: str | None, least: int, most: int | None) -> str:
    if item is None:
        return ""
    return f"(?:{item}(?:{_COMMA}{item}){_counted(max(least - 1, 0), most and most - 1)}){'' if least else '?'}"


def _string(schema: Schema, place: str) -> str | None:
    least, most = schema.get("minLength", 0), schema.get("maxLength")
    if ("pattern" in schema) + ("format" in schema) + (least > 0 or most is not None) > 1:
        raise DataError(f"{place}: give only one of a pattern, a format and lengths")
    if "format" in schema and schema["format"] not in _FORMATS:
        raise DataError(f"{place}: the format must be one of {listing(_FORMATS)}, not {schema['format']!r}")
    if "pattern" in schema:
        barred = _ESCAPED + "\u2028\u2029" + _WIDE_SPACES * (r"\s" in schema["pattern"].lower())
        try:
            return f'"{explicit(re.compile(schema["pattern"], re.ASCII), barred)}"'
        except (re.error, DataError) as error:
            raise DataError(f"{place}: the pattern cannot be used: {error}") from None
    if "format" in schema:
        return f'"{_FORMATS[schema["format"]]}"'
    return None if most is not None and least > most else f'"{_CHARACTER}{_counted(least, most)}"'


def _number(schema: Schema, most_decimals: int) -> str | None:
    bounds = {key: Fraction(str(schema[key])) for key in _KEYWORDS["number"] & {*schema}}
    if not bounds:
        return "-?(?:0|[1-9][0-9]*)" + r"(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{1,2})?" * (most_decimals > 0)
    options = []
    for decimals in range(most_decimals + 1):
        low, high = -_LARGEST, _LARGEST  # in units of the last digit, so that a double holds them all
        for key, bound in bounds.items():
            scaled, strict = bound * 10**decimals, key.startswith("exclusive")
            if key.endswith("inimum"):
                low = max(low, math.floor(scaled) + 1 if strict else math.ceil(scaled))
            else:
                high = min(high, math.ceil(scaled) - 1 if strict else math.floor(scaled))
        for sign, span in (("", (max(low, 0), high)), ("-", (max(-high, 1), -low))):
            for digits in _digits(*span):
                digits = ["0"] * (decimals + 1 - len(digits)) + digits
                digits.insert(len(digits) - decimals, r"\." * (decimals > 0))
                options.append(sign + "".join(digits))
    return either(options) if options else None


def _digits(low: int, high: int) -> Iterator[list[str]]:
    """The whole numbers from `low` to `high`, in blocks that have a set of digits for each place."""
    while low <= high:
        free = 0
        while low and not low % 10 ** (free + 1) and low + 10 ** (free + 1) - 1 <= high:
            free += 1
        *fixed, digit = list(str(low // 10**free))
        count = min(10 - int(digit), (high - low + 1) // 10**free)
        yield [*fixed, f"[{digit}-{int(digit) + count - 1}]", *["[0-9]"] * free]
        low += count * 10**free
