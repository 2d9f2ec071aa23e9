//! Tells the self-test which core ABI the raw bindings describe.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let abi = std::env::var("DEP_AMDF_ABI")
        .ok()
        .and_then(|abi| abi.parse::<u32>().ok());
    let abi = abi.expect("amdf-sys states its ABI");
    for since in 11..=14 {
        println!("cargo::rustc-check-cfg=cfg(amdf_abi_{since})");
        if abi >= since {
            println!("cargo::rustc-cfg=amdf_abi_{since}");
        }
    }
}
