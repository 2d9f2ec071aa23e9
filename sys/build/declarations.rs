//! Tells the build scripts of `amdf` and `amdf-cli` which of their `cfg`s hold for the bindings.

/// The ABIs that changed a contract and are known to have done so. `amdf_abi_N` holds from N on.
const NUMBERED_CHANGES: [u32; 4] = [11, 12, 13, 14];

/// Which number brought each later change is unknown, so `amdf_has_NAME` holds where the bindings
/// contain its text.
const DECLARED_CHANGES: [(&str, &str); 11] = [
    ("host_properties", "type amdf_host_memory_properties_t "),
    ("scope_capacity", "pub memory_scope_sample_observation:"),
    ("pci_address", "struct amdf_endpoint_pci_address_t "),
    ("program_sites", "type amdf_memory_profile_site_flags_t "),
    ("previous_memory", "pub previous_memory:"),
    ("reservation_flags", "type amdf_memory_reservation_flags_t "),
    (
        "device_placement",
        "struct amdf_queue_family_placement_info_t ",
    ),
    ("unique_id", "pub unique_id:"),
    ("queue_stop", "pub user_queue_inactivate:"),
    ("load_pdi", "const AMDF_XDNA_INSTRUCTION_FEATURE_LOAD_PDI:"),
    ("rocjitsu", "struct amdf_rocjitsu_api_t "),
];

/// Every `cfg` as `name=1` or `name=0`, with commas between them.
pub(crate) fn cfgs(abi: u32, bindings: &str) -> String {
    let numbered =
        NUMBERED_CHANGES.map(|since| format!("amdf_abi_{since}={}", u8::from(abi >= since)));
    let declared = DECLARED_CHANGES
        .map(|(name, text)| format!("amdf_has_{name}={}", u8::from(bindings.contains(text))));
    [&numbered[..], &declared[..]].concat().join(",")
}
