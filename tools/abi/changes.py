"""What each libamdf core ABI changed in the declarations of the one before it.

Items are named as `item`, `item.member` or `table.slot.parameter`.
"""

from typing import NamedTuple


class Change(NamedTuple):
    """Each member is a list of items, with white space between them."""

    added: str = ""
    # These are found again in abi-14.json.
    removed: str = ""
    # Fields that took the place of a 32-bit `reserved`.
    was_reserved: str = ""


# The second shape of memory.h. Every ABI from 15 has it, and so do some revisions of 12 to 14.
SECOND_MEMORY_SHAPE = Change(
    added="""
        amdf_host_memory_properties_t amdf_host_memory_properties_e
        amdf_external_memory_support_t.host_properties amdf_external_memory_support_t.reserved
        amdf_host_mapping_capabilities_t.properties amdf_host_mapping_capabilities_t.reserved
        amdf_host_mapping_info_t.properties
        amdf_memory_construction_capabilities_t.registered_host_properties
        amdf_memory_create_info_t.registered_host_properties
        amdf_memory_profile_pair_query_t.registered_host_properties
    """,
    removed="""
        amdf_host_cacheability_t amdf_host_cacheability_e
        amdf_host_mapping_info_t.cacheability
        amdf_memory_construction_capabilities_t.registered_host_cacheability
        amdf_memory_create_info_t.registered_host_cacheability
        amdf_memory_profile_pair_query_t.registered_host_cacheability
    """,
)

# A change whose first ABI is unknown stands under the first one it was seen in. The revisions under
# 18 and 19 state no number. They lie between 17 and 20, and are spread out so that tests meet each
# mix of declarations.
CHANGES = {
    11: Change(
        added="""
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
        was_reserved="amdf_host_mapping_capabilities_t.features amdf_host_mapping_info_t.features",
    ),
    12: Change(
        added="""
            AMDF_ABI_VERSION_12
            amdf_memory_release_info_t
            amdf_api_t.memory_create.out_release_info
            amdf_api_t.memory_import.out_release_info
            amdf_api_t.memory_destroy.out_release_info
        """,
    ),
    13: Change(
        added="""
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
            amdf_gpu_api_t.user_queue_trim_scratch
            amdf_gpu_api_t.user_queue_set_dispatch_timestamps
            amdf_gpu_aql_format_feature_bits_e.AMDF_GPU_AQL_FORMAT_FEATURE_SCRATCH_SERVICE
            amdf_gpu_aql_format_feature_bits_e.AMDF_GPU_AQL_FORMAT_FEATURE_SGPR_TRAP_RESERVE_16
            amdf_gpu_aql_format_feature_bits_e.AMDF_GPU_AQL_FORMAT_FEATURE_SGPR_TRAP_RESERVE_0
        """,
    ),
    14: Change(
        added="""
            AMDF_ABI_VERSION_14
            amdf_api_t.user_queue_mapping_flush
            amdf_queue_host_publication_flags_t amdf_queue_host_publication_flag_bits_e
            amdf_queue_placement_e.AMDF_QUEUE_PLACEMENT_COUNT
            amdf_queue_family_info_t.host_publication
            amdf_user_queue_mapping_info_t.host_publish_executor
            amdf_gpu_sdma_format_feature_bits_e.AMDF_GPU_SDMA_FORMAT_FEATURE_SUBMISSION_GCR
            amdf_gpu_pm4_format_feature_bits_e.AMDF_GPU_PM4_FORMAT_FEATURE_DISPATCH_SCRATCH
        """,
    ),
    15: Change(removed=" ".join(f"AMDF_ABI_VERSION_{abi}" for abi in range(1, 15))),
    16: Change(),
    17: Change(
        added="""
            amdf_api_t.memory_scope_sample_observation
            amdf_memory_scope_observation_t
            amdf_structure_type_e.AMDF_STRUCTURE_TYPE_MEMORY_SCOPE_OBSERVATION
            amdf_memory_scope_flags_t amdf_memory_scope_flag_bits_e
            amdf_memory_scope_info_t.capacity_byte_length amdf_memory_scope_info_t.flags
            amdf_memory_scope_info_t.reserved
            amdf_endpoint_pci_address_t
            amdf_structure_type_e.AMDF_STRUCTURE_TYPE_ENDPOINT_PCI_ADDRESS
            amdf_memory_atomic_capabilities_t amdf_memory_program_atomics_t
            amdf_memory_pair_atomics_t
            amdf_structure_type_e.AMDF_STRUCTURE_TYPE_MEMORY_PROGRAM_ATOMICS
            amdf_structure_type_e.AMDF_STRUCTURE_TYPE_MEMORY_PAIR_ATOMICS
            amdf_atomic_operation_bits_e.AMDF_ATOMIC_OPERATION_LOAD
            amdf_atomic_operation_bits_e.AMDF_ATOMIC_OPERATION_COMPARE_EXCHANGE
            amdf_atomic_operation_bits_e.AMDF_ATOMIC_OPERATION_EXCHANGE
            amdf_atomic_operation_bits_e.AMDF_ATOMIC_OPERATION_FETCH_ADD
            amdf_atomic_operation_bits_e.AMDF_ATOMIC_OPERATION_FETCH_SUBTRACT
            amdf_atomic_operation_bits_e.AMDF_ATOMIC_OPERATION_FETCH_AND
            amdf_atomic_operation_bits_e.AMDF_ATOMIC_OPERATION_FETCH_OR
            amdf_atomic_operation_bits_e.AMDF_ATOMIC_OPERATION_FETCH_XOR
            amdf_memory_site_kind_e.AMDF_MEMORY_SITE_KIND_PROGRAM
            amdf_memory_site_t.value.program amdf_memory_profile_site_t.value.program
            amdf_memory_profile_site_flags_t amdf_memory_profile_site_flag_e
            amdf_memory_flag_bits_e.AMDF_MEMORY_FLAG_DEVICE_UNCACHED
            amdf_host_mapping_feature_bits_e.AMDF_HOST_MAPPING_FEATURE_ATOMIC_ACCESS
            amdf_host_mapping_feature_bits_e.AMDF_HOST_MAPPING_FEATURE_BUFFERED_FILE_IO
            amdf_user_queue_capability_bits_e.AMDF_USER_QUEUE_CAPABILITY_COOPERATIVE_DISPATCH
        """,
        was_reserved="amdf_memory_profile_site_t.flags",
    ),
    18: Change(
        added="""
            amdf_memory_mapping_update_t.previous_memory
            amdf_memory_mapping_update_t.previous_memory_access_ordinal
            amdf_memory_mapping_update_t.reserved
            amdf_memory_mapping_update_t.previous_source_byte_offset
            amdf_memory_reservation_flags_t amdf_memory_reservation_flag_bits_e
        """,
        was_reserved="""
            amdf_memory_reservation_capabilities_t.supported_flags
            amdf_memory_reservation_create_info_t.flags
        """,
    ),
    19: Change(
        added="""
            amdf_api_t.device_query_queue_family_placement_info
            amdf_queue_family_placement_info_t
            amdf_structure_type_e.AMDF_STRUCTURE_TYPE_QUEUE_FAMILY_PLACEMENT_INFO
            AMDF_GPU_EXTENSION_VERSION_6
            amdf_gpu_api_t.user_queue_inactivate amdf_gpu_api_t.kernel_queue_inactivate
            amdf_gpu_endpoint_info_t.unique_id amdf_gpu_endpoint_info_t.execution_resources
            amdf_gpu_execution_resource_geometry_t amdf_gpu_queue_execution_resource_selection_t
            AMDF_STRUCTURE_TYPE_GPU_QUEUE_EXECUTION_RESOURCE_SELECTION
            amdf_user_queue_capability_bits_e.AMDF_USER_QUEUE_CAPABILITY_EXECUTION_RESOURCE_SELECTION
        """,
        removed="""
            amdf_queue_family_info_t.placement_capabilities
            amdf_queue_family_info_t.host_publication
        """,
    ),
    20: Change(
        added="""
            amdf_extension_id_e.AMDF_EXTENSION_ROCJITSU
            amdf_status_domain_e.AMDF_STATUS_DOMAIN_ROCJITSU
        """,
    ),
}
