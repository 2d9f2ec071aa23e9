//! Negotiation of the core table and its extensions.

use amdf::native::*;

use crate::selftest::check::*;
use crate::selftest::raw::*;

cases! { "query":
    Provider(core_table_is_stable_and_complete),
    Provider(refuses_null_output_and_reversed_range),
    Provider(refuses_other_abi_versions),
    Provider(refuses_unknown_extension),
    Provider(gpu_extension_negotiates),
    Provider(xdna_extension_negotiates),
    Provider(observation_extension_negotiates),
}

const ABI: u32 = AMDF_ABI_VERSION_LATEST;

fn core_table_is_stable_and_complete(api: &Api) -> Outcome {
    let table = Table::core(api)?;
    ensure_eq!(Table::core(api)?.address, table.address);
    ensure_eq!(table.version, ABI);
    ensure_eq!(table.size, size_of::<amdf_api_t>());
    ensure!(
        table.null_slots.is_empty(),
        "slots {:?} are null",
        table.null_slots
    );
    Ok(())
}

fn refuses_null_output_and_reversed_range(api: &Api) -> Outcome {
    // SAFETY: the contract has the provider refuse a null argument before it uses any other.
    unsafe { call!(api.library.amdf_query_api(ABI, ABI, Null)) }.expect(INVALID_ARGUMENT)?;
    refused(INVALID_ARGUMENT, |out| {
        ask!(api.library.amdf_query_api(ABI + 1, ABI, out))
    })?;
    // SAFETY: the contract has the provider refuse a null argument before it uses any other.
    unsafe { call!(api.core.query_extension(AMDF_EXTENSION_GPU, 1, 1, Null)) }
        .expect(INVALID_ARGUMENT)?;
    refused(INVALID_ARGUMENT, |out| {
        ask!(api.core.query_extension(AMDF_EXTENSION_GPU, 2, 1, out))
    })
}

fn refuses_other_abi_versions(api: &Api) -> Outcome {
    for other in (1..ABI).chain([ABI + 1]) {
        refused(VERSION_MISMATCH, |out| {
            ask!(api.library.amdf_query_api(other, other, out))
        })?;
    }
    Ok(())
}

fn refuses_unknown_extension(api: &Api) -> Outcome {
    refused(UNSUPPORTED, |out| {
        ask!(api.core.query_extension(u32::MAX, 1, u32::MAX, out))
    })
}

fn gpu_extension_negotiates(api: &Api) -> Outcome {
    negotiates(api, AMDF_EXTENSION_GPU, &[6, 8])
}

fn xdna_extension_negotiates(api: &Api) -> Outcome {
    negotiates(api, AMDF_EXTENSION_XDNA, &[10, 18])
}

fn observation_extension_negotiates(api: &Api) -> Outcome {
    negotiates(api, AMDF_EXTENSION_OBSERVATION, &[2])
}

/// `slot_counts` are those of the versions that this suite exercises, from version 1.
fn negotiates(api: &Api, id: amdf_extension_id_t, slot_counts: &[usize]) -> Outcome {
    let table = Table::extension(api, id, u32::MAX)?;
    ensure_eq!(Table::extension(api, id, u32::MAX)?.address, table.address);
    ensure!((1..u32::MAX).contains(&table.version));

    let slots = slot_counts[slot_counts.len().min(table.version as usize) - 1];
    ensure!(
        table.size >= 8 + 8 * slots,
        "{} bytes cannot hold {slots} slots",
        table.size
    );
    let null_slot = table.null_slots.iter().find(|&&slot| slot < slots);
    ensure_eq!(null_slot, None);

    let mut first = Slot::zeroed(1);
    let status = ask!(api.core.query_extension(id, 1, 1, &mut first)).answer()?;
    if status == OK {
        let version = Table::extension(api, id, 1)?.version;
        observe!("asking for version 1 alone", "gives version {version}");
    } else {
        observe!("asking for version 1 alone", "{status}");
    }

    let newer = table.version + 1;
    refused(VERSION_MISMATCH, |out| {
        ask!(api.core.query_extension(id, newer, newer, out))
    })
}
