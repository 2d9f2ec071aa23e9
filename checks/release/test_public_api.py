"""Shows that the comparison can fail, by making each kind of break in a small crate."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from public_api import Crate, breaks

# The released source, today's source, and the line to expect. Each pair is a module of its own.
BREAKS = [
    ("pub fn f() {}", "fn f() {}", "lost: fn M::f"),
    ("pub fn f(_: u32) {}", "pub fn f(_: u64) {}", "changed: fn M::f"),
    ("pub fn f<T>(_: T) {}", "pub fn f<T: Send>(_: T) {}", "changed: fn M::f"),
    ("pub fn f() {}", "pub unsafe fn f() {}", "lost: fn M::f is safe"),
    ("pub const fn f() {}", "pub fn f() {}", "lost: fn M::f is const"),
    ("pub const C: u32 = 1;", "pub const C: u32 = 2;", "changed: const M::C"),
    ("pub struct S(u8);", "pub struct S(*mut u8);", "lost: M::S: Send for S"),
    ("pub struct S<T>(fn(T));", "pub struct S<T>(T);", "changed: M::S: Sync for S<T>"),
    ("#[derive(Clone)] pub struct S;", "pub struct S;", "lost: M::S: Clone for S"),
    ("pub struct S { pub a: u8 }", "pub struct S { pub a: i8 }", "changed: field M::S::a"),
    ("pub struct S(pub u8);", "pub struct S(pub u8, u8);", "lost: M::S is exhaustive"),
    ("pub enum E { A }", "pub enum E { A, B }", "changed: M::E is exhaustive"),
    ("#[repr(C)] pub struct S(pub u8);", "pub struct S(pub u8);", "lost: repr of M::S"),
    ("pub trait T {}", "pub trait T { fn f(&self); }", "changed: trait M::T"),
    ("mod a { pub struct S; } pub use self::a::*;", "mod a { pub struct S; }", "lost: struct M::S"),
    (
        "pub struct S; impl S { pub fn f(&self) {} }",
        "pub struct S; impl S { pub fn f(&mut self) {} }",
        "changed: fn M::S::f",
    ),
]

COMPATIBLE = [
    ("pub fn f(a: u8) {}", "pub const fn f(b: u8) {} pub fn g() {}"),
    ("pub unsafe fn f() {}", "pub fn f() {}"),
    ("pub struct S(u8);", "#[derive(Clone)] pub struct S { a: u64 }"),
    ("#[non_exhaustive] pub enum E { A }", "#[non_exhaustive] pub enum E { A, B }"),
    (
        "pub struct S; pub fn f(_: S) {}",
        "mod a { pub struct S; } pub use self::a::S; pub fn f(_: a::S) {}",
    ),
]


def promises(modules: list[str]) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        source = "".join(f"pub mod m{at} {{ {text} }}\n" for at, text in enumerate(modules))
        Path(folder, "demo.rs").write_text(source)
        command = "rustdoc demo.rs --edition=2024 -Zunstable-options --output-format=json -o ."
        environment = {**os.environ, "RUSTC_BOOTSTRAP": "1"}
        subprocess.run(command.split(), cwd=folder, env=environment, check=True)
        return Crate(Path(folder, "demo.json")).promises()


def compare(cases: list) -> list[str]:
    return breaks(promises([case[0] for case in cases]), promises([case[1] for case in cases]))


class Comparison(unittest.TestCase):
    def test_each_kind_of_break_is_found(self) -> None:
        found = compare(BREAKS)
        for at, (_, _, expected) in enumerate(BREAKS):
            with self.subTest(expected):
                self.assertIn(expected.replace("M::", f"demo::m{at}::"), found)

    def test_compatible_changes_pass(self) -> None:
        self.assertEqual(compare(COMPATIBLE), [])


if __name__ == "__main__":
    unittest.main()
