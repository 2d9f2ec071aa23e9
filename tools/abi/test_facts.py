"""Checks the derived ABIs against figures recorded apart from them, and against a C compiler."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

from facts import ABIS, DECLARATIONS, derived, facts_for, find, recorded

TOOLS = Path(__file__).resolve().parent

# Sizes of records and offsets of their members, worked out from the vendor's declarations.
LAYOUTS: dict[tuple[int, str], tuple[int, dict[str, int]]] = {
    (11, "api"): (400, {}),
    (11, "gpu_api"): (112, {"event_create": 72}),
    (11, "xdna_api"): (160, {"context_query_firmware_trace_info": 152}),
    (11, "memory_profile"): (528, {"availability": 48}),
    (11, "host_mapping_capabilities"): (32, {"features": 28}),
    (11, "endpoint_host_locality"): (24, {"numa_node": 16}),
    (11, "instance_create_info"): (56, {}),
    (12, "api"): (400, {}),
    (12, "memory_release_info"): (16, {"status": 0, "abandoned_byte_length": 8}),
    (12, "queue_family_info"): (168, {}),
    (12, "user_queue_info"): (136, {}),
    (12, "user_queue_mapping_info"): (160, {}),
    (12, "gpu_user_queue_create_info"): (88, {}),
    (13, "api"): (400, {}),
    (13, "gpu_api"): (144, {"user_queue_set_dispatch_timestamps": 136}),
    (13, "queue_family_info"): (
        176,
        {"placement_capabilities": 128, "metadata": 132, "minimum_ring_byte_length": 152},
    ),
    (13, "user_queue_info"): (144, {"placement": 88, "capabilities": 96}),
    (13, "user_queue_mapping_info"): (
        168,
        {"host_publish_fence": 128, "metadata": 132, "metadata_ring_address": 152},
    ),
    (13, "gpu_user_queue_create_info"): (
        96,
        {"placement": 24, "producer_mode": 28, "flags": 32, "ring_byte_length": 48, "scratch": 56},
    ),
    (14, "api"): (408, {"user_queue_mapping_flush": 264}),
    (14, "queue_family_info"): (184, {"host_publication": 132, "metadata": 144}),
    (14, "user_queue_mapping_info"): (168, {"host_publish_fence": 132, "metadata": 136}),
    (15, "memory_profile"): (576, {"external_memory_support_count": 288}),
    (17, "api"): (416, {"device_destroy": 72, "memory_scope_sample_observation": 408}),
    (17, "memory_scope_info"): (56, {"capacity_byte_length": 40, "flags": 48}),
    (17, "queue_family_info"): (184, {}),
    (18, "memory_mapping_update"): (64, {"previous_memory": 40, "previous_source_byte_offset": 56}),
}


def without_provenance(item: Any) -> Any:
    if isinstance(item, dict):
        return {key: without_provenance(value) for key, value in item.items() if key != "source"}
    if isinstance(item, list):
        return [without_provenance(value) for value in item]
    return item


def run(tool: str, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
    command: list[str | Path] = [sys.executable, TOOLS / tool, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


class DerivedFacts(unittest.TestCase):
    def test_undoing_the_later_changes_gives_each_recorded_abi(self) -> None:
        for abi in (10, 14, 20):
            wanted, got = without_provenance(recorded(abi)), without_provenance(derived(abi))
            for kind in DECLARATIONS:
                self.assertCountEqual(got[kind], wanted[kind])

    def test_options_give_the_recorded_figures(self) -> None:
        second = facts_for(12, ["second-memory-shape"])
        self.assertEqual(find(second, "amdf_memory_profile_t")["size"], 576)
        self.assertEqual(find(second, "amdf_api_t")["size"], 400)
        full = facts_for(20, ["load-pdi", "rocjitsu"])
        self.assertEqual(find(full, "amdf_xdna_device_info_t")["size"], 120)
        machine = find(full, "amdf_rocjitsu_machine_create_info_t.configuration_json")
        self.assertEqual(machine["offset"], 24)

    def test_layouts_match_the_recorded_figures(self) -> None:
        for (abi, name), (size, offsets) in LAYOUTS.items():
            with self.subTest(abi=abi, record=name):
                facts = facts_for(abi)
                self.assertEqual(find(facts, f"amdf_{name}_t")["size"], size)
                got = {field: find(facts, f"amdf_{name}_t.{field}")["offset"] for field in offsets}
                self.assertEqual(got, offsets)

    def test_release_information_arrives_at_12(self) -> None:
        destroy = [find(facts_for(abi), "amdf_api_t.memory_destroy") for abi in ABIS[:5]]
        self.assertEqual([len(slot["params"]) for slot in destroy], [1, 1, 2, 2, 2])

    def test_headers_hold_their_own_facts_and_no_others(self) -> None:
        for name in [*map(str, ABIS), "12+second-memory-shape", "20+load-pdi+rocjitsu"]:
            abi = int(name[:2])
            with self.subTest(headers=name), tempfile.TemporaryDirectory() as folder:
                self.assertEqual(run("headers-for", name, folder).returncode, 0)
                own = run("check-headers", folder, Path(folder, f"abi-{abi}.json"))
                self.assertEqual(own.returncode, 0, own.stdout + own.stderr)
                self.assertEqual(run("check-headers", folder).returncode, 0 if abi == 10 else 1)


if __name__ == "__main__":
    unittest.main()
