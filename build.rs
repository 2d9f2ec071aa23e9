//! Tells the safe layer which ABI it is built for, and compiles the mock provider.

#[cfg(feature = "mock")]
#[path = "mock/build/compile.rs"]
mod mock;

use std::env;
use std::ops::RangeInclusive;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const SUPPORTED_ABIS: RangeInclusive<u32> = 10..=14;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(loom, amdf_mock_compiled)");
    if let Err(error) = run() {
        for line in error.to_string().lines() {
            println!("cargo::error={line}");
        }
    }
}

fn run() -> Result<()> {
    let abi = supported_abi()?;
    for since in SUPPORTED_ABIS.skip(1) {
        println!("cargo::rustc-check-cfg=cfg(amdf_abi_{since})");
        if abi >= since {
            println!("cargo::rustc-cfg=amdf_abi_{since}");
        }
    }
    #[cfg(feature = "mock")]
    mock::build(abi)?;
    Ok(())
}

fn supported_abi() -> Result<u32> {
    let abi = setting("DEP_AMDF_ABI")?.parse()?;
    let problem = if !SUPPORTED_ABIS.contains(&abi) {
        let (oldest, newest) = SUPPORTED_ABIS.into_inner();
        format!("but the safe layer knows the contracts of ABI {oldest} to {newest} only")
    } else if setting("DEP_AMDF_MEMORY_SHAPE")? != "1" {
        "with the second shape of memory.h (it declares amdf_host_memory_properties_t), \
         whose cacheability values the safe layer does not know"
            .to_owned()
    } else {
        return Ok(abi);
    };
    Err(format!(
        "the headers in {} are libamdf ABI {abi}, {problem}.\n\
         amdf-sys alone still works with these headers.",
        setting("DEP_AMDF_INCLUDE")?
    )
    .into())
}

/// A variable that Cargo or the build script of `amdf-sys` sets.
fn setting(name: &str) -> Result<String> {
    env::var(name).map_err(|error| format!("{name}: {error}").into())
}
