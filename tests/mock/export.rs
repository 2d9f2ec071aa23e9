//! `amdf::mock::export`, as a C program and a loader see it.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::process::Command;

use amdf::ErrorKind;
use amdf::mock::{Machine, Mock, export};
use amdf::native::{AMDF_ABI_VERSION_LATEST, LoadErrorKind};

use crate::c_program::{compile, run, scratch};

fn count_endpoints(folder: &Path, library: &str) -> String {
    let (program, include) = (folder.join("client"), folder.join("include"));
    let library = folder.join(library);
    let flags = [
        OsStr::new("-I"),
        include.as_ref(),
        library.as_ref(),
        "-pthread".as_ref(),
    ];
    compile("export/client.c", &program, &flags);
    run(Command::new(program)
        .env("LD_LIBRARY_PATH", folder.join("lib"))
        .env("AMDF_MOCK_MACHINE", "mi300x-8"))
}

#[test]
fn a_c_program_links_either_library() {
    let folder = scratch("export");
    export(&folder).unwrap();
    let of_another_abi = folder.join("lib/libamdf.so.9");
    std::os::unix::fs::symlink("libamdf.so", &of_another_abi).unwrap();
    export(&folder).expect("exporting again replaces the files");
    assert!(!of_another_abi.exists());
    assert_eq!(count_endpoints(&folder, "lib/libamdf.so"), "8\n");
    let soname = folder.join(format!("lib/libamdf.so.{AMDF_ABI_VERSION_LATEST}"));
    assert_eq!(fs::read_link(&soname).unwrap(), Path::new("libamdf.so"));

    fs::remove_file(soname).unwrap();
    assert_eq!(count_endpoints(&folder, "lib/libamdf_static.a"), "8\n");
    fs::remove_dir_all(folder).unwrap();
}

#[test]
fn a_vendor_install_is_left_alone() {
    for file in [
        "lib/libamdf.so",
        "lib/libamdf_static.a",
        "include/amdf/amdf.h",
    ] {
        let folder = scratch("vendor");
        let path = folder.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, "the vendor's").unwrap();
        assert_eq!(
            export(&folder).unwrap_err().kind(),
            ErrorKind::InvalidArgument
        );
        assert_eq!(fs::read(&path).unwrap(), b"the vendor's");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
        fs::remove_dir_all(folder).unwrap();
    }
}

#[test]
fn an_unwritable_folder_is_named() {
    let file = scratch("not-a-folder");
    fs::write(&file, "").unwrap();
    let error = export(&file).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Io);
    assert!(error.to_string().contains("not-a-folder"), "{error}");
    fs::remove_file(file).unwrap();
}

#[test]
fn a_loaded_mock_does_not_answer_to_the_vendors_soname() {
    let mock = Mock::new(Machine::None).unwrap();
    let soname = amdf::native::LIBRARY_NAMES[0];
    // SAFETY: a library of this name is libamdf.
    match unsafe { amdf::native::load(soname.as_ref()) } {
        Ok(system) => mock.with_entry(|entry| assert_ne!(entry as usize, system as usize)),
        Err(error) => assert_eq!(error.kind(), LoadErrorKind::NotFound),
    }
}
