"""Reads rustdoc's JSON into the promises that a crate makes, and finds those that were broken."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = Any
# What is promised, such as "amdf::Error::kind is a function", and its exact terms.
Promise = tuple[str, Json]

# Programs cannot name these auto traits on stable Rust.
UNSTABLE_TRAITS = {"Freeze", "UnsafeUnpin"}


class Crate:
    """One crate as rustdoc describes it."""

    def __init__(self, file: Path) -> None:
        self.data = json.loads(file.read_text())

    def promises(self) -> dict[str, str]:
        root = self.item(self.data["root"])
        terms: dict[str, list[str]] = {}
        for subject, value in self.of_item(root, root["name"]):
            terms.setdefault(subject, []).append(json.dumps(self.comparable(value), sort_keys=True))
        return {subject: " and ".join(sorted(set(values))) for subject, values in terms.items()}

    def item(self, number: int) -> Json:
        return self.data["index"].get(str(number))

    def name(self, reference: Json) -> str:
        """The crate and name of a type or trait. Its module is left out, as that may be private."""
        known = self.data["paths"].get(str(reference["id"]))
        if known is None:
            return reference["path"].split("::")[-1]
        path = known["path"]
        return "::".join(path if path[0] in ("core", "alloc", "std") else [path[0], path[-1]])

    def comparable(self, value: Json) -> Json:
        """Replaces rustdoc's item numbers with names, and drops what is empty."""
        if isinstance(value, list):
            return [self.comparable(part) for part in value]
        if not isinstance(value, dict):
            return value
        if "id" in value and "path" in value:
            value = {"path": self.name(value), "args": value["args"]}
        return {key: self.comparable(part) for key, part in value.items() if part}

    def label(self, value: Json) -> str:
        """A short name for a type or trait, with its arguments."""
        if isinstance(value, dict) and "id" in value and "path" in value:
            arguments = self.label(value["args"])
            return self.name(value).split("::")[-1] + (f"<{arguments}>" if arguments else "")
        if isinstance(value, dict):
            marks = ["&"] * ("borrowed_ref" in value) + ["mut"] * bool(value.get("is_mutable"))
            value = marks + list(value.values())
        if isinstance(value, list):
            return " ".join(filter(None, map(self.label, value)))
        return value if isinstance(value, str) else ""

    def of_members(self, numbers: list[int | None], parent: str) -> Iterator[Promise]:
        for number in numbers:
            if number is not None and (member := self.item(number)):
                name = member["name"] or member["inner"]["use"]["name"]
                yield from self.of_item(member, f"{parent}::{name}")

    def of_item(self, item: Json, path: str) -> Iterator[Promise]:
        ((kind, inner),) = item["inner"].items()
        if kind == "use":
            yield from self.of_reexport(inner, path)
        elif kind == "module":
            yield f"mod {path}", None
            yield from self.of_members(inner["items"], path)
        elif kind == "function":
            yield from self.of_function(inner, path)
        elif kind in ("struct", "union", "enum"):
            yield f"{kind} {path}", inner["generics"]
            yield from self.of_contents(item, path)
            yield from self.of_impls(inner["impls"], path)
        elif kind == "variant":
            yield f"variant {path}", inner["discriminant"] and inner["discriminant"]["value"]
            yield from self.of_contents(item, path)
        elif kind == "trait":
            yield from self.of_trait(inner, path)
        elif kind == "constant":
            yield f"const {path}", [inner["type"], inner["const"]["value"]]
        elif kind == "assoc_const":
            yield f"const {path}", inner["type"]
        elif kind == "struct_field":
            yield f"field {path}", inner
        elif kind in ("type_alias", "assoc_type", "static"):
            yield f"{kind} {path}", [inner["type"], inner.get("generics")]
        elif kind == "extern_crate":
            yield f"use {path}", inner["name"]
        elif kind == "macro":
            yield f"macro {path}", None
        else:
            raise ValueError(f"{path} is a {kind}, which this check does not know")

    def of_reexport(self, use: Json, path: str) -> Iterator[Promise]:
        target = use["id"] is not None and self.item(use["id"])
        if not target:
            yield f"use {path}", use["source"]
        elif use["is_glob"]:
            (inner,) = target["inner"].values()
            members = inner["items"] if "items" in inner else inner["variants"]
            yield from self.of_members(members, path.rpartition("::")[0])
        else:
            yield from self.of_item(target, path)

    def of_function(self, function: Json, path: str) -> Iterator[Promise]:
        header, signature = function["header"], function["sig"]
        terms = {
            "inputs": [[name == "self", kind] for name, kind in signature["inputs"]],
            "output": signature["output"],
            "generics": function["generics"],
            "abi": header["abi"],
            "async": header["is_async"],
        }
        yield f"fn {path}", terms
        if header["is_const"]:
            yield f"fn {path} is const", None
        if not header["is_unsafe"]:
            yield f"fn {path} is safe", None

    def of_contents(self, item: Json, path: str) -> Iterator[Promise]:
        """The fields or variants, and whether a program may rely on there being no others."""
        (inner,) = item["inner"].values()
        shape = inner.get("kind", inner)
        if isinstance(shape, str):
            members, hides_some = [], False
        elif "tuple" in shape:
            members, hides_some = shape["tuple"], None in shape["tuple"]
        else:
            shape = shape.get("plain") or shape.get("struct") or shape
            part = "variants" if "variants" in shape else "fields"
            members, hides_some = shape[part], shape[f"has_stripped_{part}"]
        yield from self.of_members(members, path)
        if not hides_some and "non_exhaustive" not in item["attrs"]:
            yield f"{path} is exhaustive", [self.item(member)["name"] for member in members]
        for attribute in item["attrs"]:
            if isinstance(attribute, dict) and "repr" in attribute:
                yield f"repr of {path}", attribute["repr"]

    def of_trait(self, trait: Json, path: str) -> Iterator[Promise]:
        def is_required(member: Json) -> bool:
            ((kind, inner),) = member["inner"].items()
            return not inner[{"function": "has_body", "assoc_const": "value"}.get(kind, "type")]

        required = sorted(m["name"] for m in map(self.item, trait["items"]) if is_required(m))
        yield f"trait {path}", [trait["generics"], trait["bounds"], trait["is_unsafe"], required]
        if trait["is_dyn_compatible"]:
            yield f"trait {path} is dyn compatible", None
        yield from self.of_members(trait["items"], path)
        yield from self.of_impls(trait["implementations"], path)

    def of_impls(self, numbers: list[int], path: str) -> Iterator[Promise]:
        for number in numbers:
            block = self.item(number)["inner"]["impl"]
            header = [block["for"], block["generics"]]
            members = [member for member in map(self.item, block["items"]) if member]
            if block["trait"] is None:
                for member in members:
                    yield from self.of_item(member, f"{path}::{member['name']}")
                    yield f"bounds of {path}::{member['name']}", header
                continue
            trait = self.label(block["trait"])
            if block["blanket_impl"] or block["is_negative"] or trait in UNSTABLE_TRAITS:
                continue
            types = {m["name"]: m["inner"].get("assoc_type") for m in members}
            yield f"{path}: {trait} for {self.label(block['for'])}", [block["trait"], header, types]


def breaks(released: dict[str, str], current: dict[str, str]) -> list[str]:
    """One line for each promise of the release that no longer holds. Additions are no break."""
    return [
        f"{'changed' if subject in current else 'lost'}: {subject}"
        for subject, terms in sorted(released.items())
        if current.get(subject) != terms
    ]
