"""The facts of each libamdf core ABI from 10 to 14, in the schema of abi-10.json.

ABIs 10 and 14 are recorded in full. Those between are ABI 14 less what came later.
"""

import json
from pathlib import Path
from typing import Any

Json = dict[str, Any]

RECORDED = (10, 14)
SUPPORTED = range(RECORDED[0], RECORDED[-1] + 1)

# What each ABI added, as `item`, `item.member` or `table.slot.parameter`. An addition whose first
# ABI is unknown stands under the first one it was seen in.
ADDED = {
    11: """
        AMDF_ABI_VERSION_11
        amdf_memory_profile_t.availability
        amdf_host_mapping_features_t amdf_host_mapping_feature_bits_e
        amdf_memory_flag_bits_e.AMDF_MEMORY_FLAG_HOST_FILE_IO
        amdf_memory_site_kind_e.AMDF_MEMORY_SITE_KIND_FILE_IO
        amdf_gpu_pm4_format_feature_bits_e.AMDF_GPU_PM4_FORMAT_FEATURE_COMPUTE_PRIV
        amdf_gpu_pm4_format_feature_bits_e.AMDF_GPU_PM4_FORMAT_FEATURE_COMPUTE_TRAP_PRESENT
        amdf_endpoint_host_locality_t
        amdf_structure_type_e.AMDF_STRUCTURE_TYPE_ENDPOINT_HOST_LOCALITY
        AMDF_GPU_EXTENSION_VERSION_3
        amdf_gpu_device_feature_bits_e.AMDF_GPU_DEVICE_FEATURE_NATIVE_EVENTS
        amdf_gpu_event_t amdf_gpu_event_format_t amdf_gpu_event_format_e
        amdf_gpu_event_create_info_t AMDF_STRUCTURE_TYPE_GPU_EVENT_CREATE_INFO
        amdf_gpu_event_info_t AMDF_STRUCTURE_TYPE_GPU_EVENT_INFO
        amdf_gpu_api_t.event_create amdf_gpu_api_t.event_query_info amdf_gpu_api_t.event_signal
        amdf_gpu_api_t.event_wait amdf_gpu_api_t.event_destroy
        AMDF_XDNA_EXTENSION_VERSION_3 AMDF_XDNA_FIRMWARE_CONTEXT_ID_UNASSIGNED
        amdf_xdna_context_firmware_trace_info_t
        AMDF_STRUCTURE_TYPE_XDNA_CONTEXT_FIRMWARE_TRACE_INFO
        amdf_xdna_api_t.context_query_firmware_trace_info
    """,
    12: """
        AMDF_ABI_VERSION_12
        amdf_memory_release_info_t
        amdf_api_t.memory_create.out_release_info
        amdf_api_t.memory_import.out_release_info
        amdf_api_t.memory_destroy.out_release_info
    """,
    13: """
        AMDF_ABI_VERSION_13
        amdf_queue_placement_t amdf_queue_placement_e
        amdf_queue_placement_capabilities_t amdf_queue_placement_capability_bits_e
        amdf_queue_family_info_t.placement_capabilities
        amdf_user_queue_info_t.placement
        amdf_user_queue_mapping_info_t.host_publish_fence
        amdf_gpu_user_queue_create_info_t.placement
        AMDF_GPU_EXTENSION_VERSION_4 AMDF_GPU_EXTENSION_VERSION_5
        amdf_gpu_aql_scratch_service_info_t AMDF_STRUCTURE_TYPE_GPU_AQL_SCRATCH_SERVICE_INFO
        amdf_gpu_aql_scratch_request_t AMDF_STRUCTURE_TYPE_GPU_AQL_SCRATCH_REQUEST
        amdf_gpu_api_t.user_queue_query_scratch amdf_gpu_api_t.user_queue_resume_scratch
        amdf_gpu_api_t.user_queue_trim_scratch amdf_gpu_api_t.user_queue_set_dispatch_timestamps
        amdf_gpu_aql_format_feature_bits_e.AMDF_GPU_AQL_FORMAT_FEATURE_SCRATCH_SERVICE
        amdf_gpu_aql_format_feature_bits_e.AMDF_GPU_AQL_FORMAT_FEATURE_SGPR_TRAP_RESERVE_16
        amdf_gpu_aql_format_feature_bits_e.AMDF_GPU_AQL_FORMAT_FEATURE_SGPR_TRAP_RESERVE_0
    """,
    14: """
        AMDF_ABI_VERSION_14
        amdf_api_t.user_queue_mapping_flush
        amdf_queue_host_publication_flags_t amdf_queue_host_publication_flag_bits_e
        amdf_queue_placement_e.AMDF_QUEUE_PLACEMENT_COUNT
        amdf_queue_family_info_t.host_publication
        amdf_user_queue_mapping_info_t.host_publish_executor
        amdf_gpu_sdma_format_feature_bits_e.AMDF_GPU_SDMA_FORMAT_FEATURE_SUBMISSION_GCR
        amdf_gpu_pm4_format_feature_bits_e.AMDF_GPU_PM4_FORMAT_FEATURE_DISPATCH_SCRATCH
    """,
}

# Fields that took the place of a 32-bit `reserved`.
WAS_RESERVED = {
    11: ["amdf_host_mapping_capabilities_t.features", "amdf_host_mapping_info_t.features"],
}

VERSION_PREFIXES = {
    "amdf_api_t": "AMDF_ABI_VERSION_",
    "amdf_gpu_api_t": "AMDF_GPU_EXTENSION_VERSION_",
    "amdf_xdna_api_t": "AMDF_XDNA_EXTENSION_VERSION_",
}
DECLARATIONS = (
    "constants", "typedefs", "enums", "opaque", "function_types", "records", "tables", "functions",
)  # fmt: skip
MEMBERS = ("fields", "slots", "values", "params")
SCALAR_SIZES = {"char": 1, "uint32_t": 4, "uint64_t": 8, "int64_t": 8}


def facts_for(abi: int) -> Json:
    return recorded(abi) if abi in RECORDED else derived(abi)


def recorded(abi: int) -> Json:
    path = Path(__file__).resolve().with_name(f"abi-{abi}.json")
    facts: Json = json.loads(path.read_text(encoding="utf-8"))
    return facts


def derived(abi: int) -> Json:
    newest = RECORDED[-1]
    facts = recorded(newest)
    for later in range(newest, abi, -1):
        for path in ADDED[later].split():
            siblings, item = locate(facts, path)
            siblings.remove(item)
        for path in WAS_RESERVED.get(later, []):
            find(facts, path).update(name="reserved", type="uint32_t")
    for table, prefix in VERSION_PREFIXES.items():
        suffixes = (c["name"].removeprefix(prefix) for c in facts["constants"])
        latest = max(int(suffix) for suffix in suffixes if suffix.isdigit())
        find(facts, prefix + "LATEST")["value"] = find(facts, table)["version"] = latest
        sizes = find(facts, table).get("size_by_version", {})
        for version in [version for version in sizes if int(version) > latest]:
            del sizes[version]
    for record in facts["records"] + facts["tables"]:
        lay_out(facts, record)
    del facts["vendor_revision"], facts["sources"]
    facts.update(abi_version=abi, default_source=f"abi-{newest}.json less later additions")
    return facts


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
