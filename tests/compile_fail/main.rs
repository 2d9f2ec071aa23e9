//! Misuse that the types refuse. `TRYBUILD=overwrite` writes the expected errors again.

#[test]
#[cfg_attr(
    all(windows, target_env = "gnu"),
    ignore = "under Wine there is no Cargo to run"
)]
fn misuse_does_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/compile_fail/ui/*.rs");
}
