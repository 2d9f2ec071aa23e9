//! Compiles `mock/` once, and links that object into every form that `amdf::mock` embeds.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::{Result, cfgs, setting};

pub(crate) fn build(abi: u32) -> Result<()> {
    println!("cargo::rerun-if-env-changed=DOCS_RS");
    if env::var_os("DOCS_RS").is_some() {
        return Ok(());
    }
    if setting("CARGO_CFG_TARGET_OS")? != "linux" {
        println!(
            "cargo::warning=the mock provider runs on Linux only; on {} using it is an error",
            setting("TARGET")?
        );
        return Ok(());
    }
    println!("cargo::rerun-if-changed=mock");
    let out = PathBuf::from(setting("OUT_DIR")?);
    let include = stage_headers(&out)?;
    fs::create_dir_all(out.join("export"))?;
    let mut compiler = cc::Build::new();
    compiler
        .std("c11")
        .include(&include)
        .define("AMDF_MOCK_ABI", abi.to_string().as_str())
        .define("AMDF_MOCK_ENTRY", "amdf_mock_builtin_query_api")
        .opt_level(if setting("OPT_LEVEL")? == "0" { 1 } else { 2 })
        .debug(false)
        .pic(true)
        .flag("-pthread");
    for (name, holds) in cfgs()? {
        if let Some(declaration) = name.strip_prefix("amdf_has_") {
            let name = format!("AMDF_MOCK_HAS_{}", declaration.to_uppercase());
            compiler.define(&name, if holds { "1" } else { "0" });
        }
    }
    // GCC clears small structs with `rep stos`, whose start-up would be much of a fast-mode call.
    if setting("CARGO_CFG_TARGET_ARCH")? == "x86_64" {
        compiler.flag_if_supported("-mstringop-strategy=libcall");
    }
    let compile = |source| compiler.clone().file(source).try_compile_intermediates();
    let provider = compile("mock/amdf_mock.c")?;
    let exported = [provider.clone(), compile("mock/build/export_entry.c")?].concat();

    compiler
        .clone()
        .objects(&provider)
        .try_compile("amdf_mock_builtin")?;
    compiler
        .clone()
        .cargo_metadata(false)
        .objects(&exported)
        .out_dir(out.join("export"))
        .try_compile("amdf_static")?;

    // The loader matches sonames across a process. The copy that tests load has its own, so that
    // it is never taken for a vendor library.
    let soname = format!("libamdf.so.{abi}");
    link(
        &compiler,
        &exported,
        &soname,
        &out.join("export/libamdf.so"),
    )?;
    let private_name = "libamdf_mock.so";
    link(&compiler, &exported, private_name, &out.join(private_name))?;
    println!("cargo::rustc-env=AMDF_MOCK_SONAME={soname}");
    println!("cargo::rustc-cfg=amdf_mock_compiled");
    Ok(())
}

/// Gathers the headers in one folder, so that `amdf_mock.h` finds those of the chosen ABI next to
/// it, and lists them in `headers.rs`.
fn stage_headers(out: &Path) -> Result<PathBuf> {
    let include = out.join("include");
    if include.exists() {
        fs::remove_dir_all(&include)?;
    }
    let mut headers = vec![("amdf_mock.h".to_owned(), "include/amdf_mock.h".into())];
    let abi_headers = Path::new(&setting("DEP_AMDF_INCLUDE")?).join("amdf");
    find_headers(&abi_headers, "amdf", &mut headers)?;
    headers.sort();

    let mut list = String::new();
    for (name, source) in &headers {
        println!("cargo::rerun-if-changed={}", source.display());
        let staged = include.join(name);
        fs::create_dir_all(staged.parent().unwrap_or(&include))?;
        fs::write(&staged, fs::read(source)?)?;
        // Relative to `headers.rs`, so that the build folder can move.
        list += &format!(
            "({name:?}, include_bytes!({:?})),\n",
            format!("include/{name}")
        );
    }
    fs::write(out.join("headers.rs"), format!("&[\n{list}]\n"))?;
    Ok(include)
}

fn find_headers(folder: &Path, prefix: &str, found: &mut Vec<(String, PathBuf)>) -> Result<()> {
    for entry in fs::read_dir(folder).map_err(|error| format!("{}: {error}", folder.display()))? {
        let entry = entry?;
        let name = format!("{prefix}/{}", entry.file_name().display());
        if entry.path().is_dir() {
            find_headers(&entry.path(), &name, found)?;
        } else if name.ends_with(".h") {
            found.push((name, entry.path()));
        }
    }
    Ok(())
}

fn link(compiler: &cc::Build, objects: &[PathBuf], soname: &str, library: &Path) -> Result<()> {
    let mut command = compiler.try_get_compiler()?.to_command();
    command
        .args([
            "-shared",
            "-Wl,--version-script=mock/build/export_entry.map",
        ])
        // Worker threads and the exit report outlive a client's dlclose.
        .arg(format!("-Wl,-z,nodelete,-soname,{soname}"))
        .args(objects)
        .arg("-o")
        .arg(library);
    let output = command.output()?;
    if output.status.success() {
        return Ok(());
    }
    let log = String::from_utf8_lossy(&output.stderr);
    Err(format!("linking the mock provider failed: {command:?}\n{log}").into())
}
