//! Misuse that the types refuse. `TRYBUILD=overwrite` writes the expected errors again.

#[test]
fn misuse_does_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/compile_fail/ui/*.rs");
}
