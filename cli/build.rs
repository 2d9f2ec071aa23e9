//! Tells the self-test which core ABI the raw bindings describe.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let cfgs = std::env::var("DEP_AMDF_PRIVATE_CFGS").expect("amdf-sys lists its cfgs");
    for (name, holds) in cfgs.split(',').filter_map(|cfg| cfg.split_once('=')) {
        println!("cargo::rustc-check-cfg=cfg({name})");
        if holds == "1" {
            println!("cargo::rustc-cfg={name}");
        }
    }
}
