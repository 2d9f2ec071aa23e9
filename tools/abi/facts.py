"""The facts of each libamdf core ABI from 10 to 20, in the schema of abi-10.json.

ABIs 10, 14 and 20 are recorded in full. Those between are ABI 20 with the later changes undone.
"""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from changes import CHANGES, SECOND_MEMORY_SHAPE, Change

Json = dict[str, Any]

RECORDED = (10, 14, 20)
ABIS = range(RECORDED[0], RECORDED[-1] + 1)

# Declarations that only some revisions of an ABI have, and the ABIs that each can be added to. The
# last two are in optional.json.
OPTIONS = {"second-memory-shape": range(12, 15), "load-pdi": ABIS[1:], "rocjitsu": ABIS[-1:]}

VERSION_PREFIXES = {
    "amdf_gpu_api_t": "AMDF_GPU_EXTENSION_VERSION_",
    "amdf_xdna_api_t": "AMDF_XDNA_EXTENSION_VERSION_",
}
DECLARATIONS = (
    "constants", "typedefs", "enums", "opaque", "function_types", "records", "tables", "functions",
)  # fmt: skip
MEMBERS = ("fields", "slots", "values", "params")
SCALAR_SIZES = {"char": 1, "uint32_t": 4, "uint64_t": 8, "int64_t": 8}


def facts_for(abi: int, options: Collection[str] = ()) -> Json:
    second_shape = "second-memory-shape" in options
    facts = recorded(abi) if abi in RECORDED and not second_shape else derived(abi, second_shape)
    for name, additions in read("optional.json").items():
        if name in options:
            extend(facts, additions)
    return facts


def read(name: str) -> Json:
    content: Json = json.loads(Path(__file__).resolve().with_name(name).read_text(encoding="utf-8"))
    return content


def recorded(abi: int) -> Json:
    return read(f"abi-{abi}.json")


def derived(abi: int, second_shape: bool = False) -> Json:
    newest = RECORDED[-1]
    facts = recorded(newest)
    if abi < 15 and not second_shape:
        undo(facts, SECOND_MEMORY_SHAPE)
    for later in range(newest, abi, -1):
        undo(facts, CHANGES[later])
    find(facts, "AMDF_ABI_VERSION_LATEST")["value"] = find(facts, "amdf_api_t")["version"] = abi
    for table, prefix in VERSION_PREFIXES.items():
        suffixes = (c["name"].removeprefix(prefix) for c in facts["constants"])
        latest = max(int(suffix) for suffix in suffixes if suffix.isdigit())
        find(facts, prefix + "LATEST")["value"] = find(facts, table)["version"] = latest
        sizes = find(facts, table)["size_by_version"]
        for version in [version for version in sizes if int(version) > latest]:
            del sizes[version]
    lay_out_all(facts)
    del facts["vendor_revision"], facts["sources"]
    facts.update(abi_version=abi, default_source=f"abi-{newest}.json with later changes undone")
    return facts


def undo(facts: Json, change: Change) -> None:
    for path in change.added.split():
        siblings, item = locate(facts, path)
        siblings.remove(item)
    older = recorded(14)
    for path in change.removed.split():
        old_siblings, item = locate(older, path)
        parent = path.rpartition(".")[0]
        old_owner, owner = (find(older, parent), find(facts, parent)) if parent else (older, facts)
        kind = next(kind for kind, items in old_owner.items() if items is old_siblings)
        owner[kind].insert(old_siblings.index(item), item)
    for path in change.was_reserved.split():
        find(facts, path).update(name="reserved", type="uint32_t")


def extend(facts: Json, additions: Json) -> None:
    """Each key of `additions` is a list of the facts, or the path of a struct that gains fields."""
    for key, items in additions.items():
        if key.startswith("amdf_"):
            find(facts, key)["fields"].extend(items)
        else:
            facts.setdefault(key, []).extend(items)
    lay_out_all(facts)


def locate(facts: Json, path: str) -> tuple[list[Json], Json]:
    """The item at a dotted path, after the list that holds it."""
    parent, _, name = path.rpartition(".")
    owner, kinds = (find(facts, parent), MEMBERS) if parent else (facts, DECLARATIONS)
    for kind in kinds:
        for item in owner.get(kind, []):
            if item["name"] == name:
                return owner[kind], item
    raise KeyError(path)


def find(facts: Json, path: str) -> Json:
    return locate(facts, path)[1]


def lay_out_all(facts: Json) -> None:
    for record in facts["records"] + facts["tables"]:
        lay_out(facts, record)


def lay_out(facts: Json, record: Json) -> tuple[int, int]:
    """Sets the offsets, size and alignment of a record by C's rules; returns the last two."""
    end, alignment = 0, 1
    for member in record["fields"] + record.get("slots", []):
        size, member_alignment = extent(facts, member)
        member["offset"] = 0 if record["kind"] == "union" else round_up(end, member_alignment)
        end = max(end, member["offset"] + size * member.get("length", 1))
        alignment = max(alignment, member_alignment)
    for index, slot in enumerate(record.get("slots", [])):
        slot["index"] = index
    record.update(size=round_up(end, alignment), align=alignment)
    return record["size"], alignment


def extent(facts: Json, item: Json) -> tuple[int, int]:
    """The size and alignment of a type, or of one element of a member."""
    if "fields" in item:
        return lay_out(facts, item)
    if "params" in item or item["type"].endswith("*"):
        return facts["pointer_size"], facts["pointer_size"]
    if size := SCALAR_SIZES.get(item["type"]):
        return size, size
    return extent(facts, find(facts, item["type"]))


def round_up(offset: int, alignment: int) -> int:
    return -(-offset // alignment) * alignment
