//! What newer libraries report about memory and devices, through the safe API.

use std::collections::HashSet;

use amdf::info::EngineKind;
use amdf::memory::Scope;

use super::end_to_end::{offered, on_each};
use crate::selection::Selection;
use crate::selftest::check::{Outcome, optional};
use crate::selftest::raw::abi;

cases! { "facts":
    Fabric(free_system_memory_is_within_its_capacity),
    Fabric(free_gpu_memory_is_within_its_capacity),
    Fabric(pci_addresses_are_in_range),
    Fabric(unique_ids_stay_with_their_gpus),
}

fn check_free_bytes(scopes: &[Scope]) -> Outcome {
    let mut sampled = 0;
    for scope in scopes {
        if let Some(free) = optional(offered(scope.free_bytes()))? {
            let capacity = scope.capacity().unwrap_or(u64::MAX);
            ensure!(free <= capacity, "{free} of {capacity} bytes are free");
            sampled += 1;
        }
    }
    require!(sampled > 0, "no scope reports its free bytes");
    Ok(())
}

fn free_system_memory_is_within_its_capacity(selection: &Selection) -> Outcome {
    abi::require_declared(abi::HAS_CAPACITY, "memory capacity")?;
    check_free_bytes(&selection.fabric().memory_scopes()?)
}

fn free_gpu_memory_is_within_its_capacity(selection: &Selection) -> Outcome {
    abi::require_declared(abi::HAS_CAPACITY, "memory capacity")?;
    on_each(selection, EngineKind::GPU, |gpu| {
        check_free_bytes(&gpu.memory_scopes()?)
    })
}

fn pci_addresses_are_in_range(selection: &Selection) -> Outcome {
    abi::require_declared(abi::HAS_PCI_ADDRESS, "PCI addresses")?;
    let endpoints = selection.fabric().endpoints()?;
    let addresses: Vec<_> = endpoints
        .iter()
        .filter_map(|endpoint| endpoint.info().ok()?.pci_address())
        .collect();
    require!(!addresses.is_empty(), "no endpoint has a PCI address");
    for address in addresses {
        let fits = address.domain() <= 0xffff
            && address.bus() <= 0xff
            && address.device() < 32
            && address.function() < 8;
        ensure!(fits, "{address} is no PCI address");
    }
    Ok(())
}

fn unique_ids_stay_with_their_gpus(selection: &Selection) -> Outcome {
    abi::require_declared(abi::HAS_UNIQUE_ID, "unique ids")?;
    let list = || -> Outcome<HashSet<_>> {
        let endpoints = selection.fabric().endpoints()?;
        let ids = endpoints
            .iter()
            .filter_map(|gpu| Some((gpu.id(), gpu.gpu_info().ok()?.unique_id()?)));
        Ok(ids.collect())
    };
    let first = list()?;
    require!(!first.is_empty(), "no GPU has a unique id");
    ensure_eq!(list()?, first);
    Ok(())
}
