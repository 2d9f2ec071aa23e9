"""Fails if `amdf` or `amdf-sys` would break a program that was written against the release.

It compares the public items of both versions, and type-checks the release's own examples, tests,
benchmarks and command against today's crates. Nothing is linked or run, and no C is compiled.
"""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

from public_api import Crate, breaks

RELEASE = "5e79d3a"
HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
# Shared with the other builds, so that the dependencies are compiled once.
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
SCRATCH = TARGET / "tmp" / "release"


def cargo(folder: Path, *arguments: str, **variables: str) -> bool:
    # With DOCS_RS set, the build script leaves out the mock's C.
    environment = {**os.environ, "CARGO_TARGET_DIR": str(TARGET), "DOCS_RS": "1", **variables}
    return subprocess.run(["cargo", *arguments], cwd=folder, env=environment).returncode == 0


def unpack(folder: Path, *paths: str) -> None:
    """Writes files of the release into `folder`, with today's versions of the dependencies."""
    archive = subprocess.run(["git", "archive", RELEASE, *paths], cwd=ROOT, capture_output=True)
    if archive.returncode != 0:
        sys.exit(f"Cannot read commit {RELEASE}; a shallow clone needs `git fetch --unshallow`.")
    folder.mkdir(parents=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    shutil.copy(ROOT / "Cargo.lock", folder)


def replace_in(file: Path, old: str, new: str) -> None:
    file.write_text(file.read_text().replace(old, new))


def promises(workspace: Path, sources: Path, *flags: str) -> dict[str, str]:
    """The features and public items of the crates in `sources`, which `workspace` builds."""
    # Only rustdoc may see RUSTC_BOOTSTRAP. Cargo would rebuild several dependencies for it.
    rustdoc = SCRATCH / "rustdoc"
    rustdoc.write_text('#!/bin/sh\nRUSTC_BOOTSTRAP=1 exec rustdoc "$@"\n')
    rustdoc.chmod(0o755)
    command = ["doc", "--quiet", "--no-deps", "-p", "amdf", "-p", "amdf-sys", *flags]
    as_json = "-Zunstable-options --output-format=json --cap-lints=allow"
    if not cargo(workspace, *command, RUSTDOC=str(rustdoc), RUSTDOCFLAGS=as_json):
        sys.exit(f"The crates in {sources} cannot be documented.")
    found: dict[str, str] = {}
    for crate, manifest in ("amdf", "Cargo.toml"), ("amdf_sys", "sys/Cargo.toml"):
        output = TARGET / "doc" / f"{crate}.json"
        found |= Crate(output).promises()
        # Both versions write this file, so one must never be taken for the other.
        output.unlink()
        for feature in tomllib.loads((sources / manifest).read_text())["features"]:
            found[f"feature {feature} of {crate}"] = ""
    return found


def main() -> int:
    shutil.rmtree(SCRATCH, ignore_errors=True)
    release, programs = SCRATCH / "crates", SCRATCH / "programs"

    unpack(release)
    # Another version keeps Cargo from mixing up the release's build products with today's.
    replace_in(release / "Cargo.toml", '\nversion = "0.1.0"', '\nversion = "0.1.0+release"')
    released = promises(release, release, "--features", "amdf/async,amdf/kernels,amdf/mock")

    unpack(programs, "benches", "cli/build.rs", "cli/src", "docs", "examples", "tests")
    shutil.copy(HERE / "programs.toml", programs / "Cargo.toml")
    replace_in(programs / "Cargo.toml", "@ROOT@", ROOT.as_posix())
    current = promises(programs, ROOT)

    # The other way round, a later addition must show as lost, or one version was read twice.
    if "lost: fn amdf::Rejected::into_parts" not in breaks(current, released):
        sys.exit("The comparison cannot tell today's crates from the release.")

    lines = (HERE / "compatible.txt").read_text().splitlines()
    reviewed = {line for line in lines if line.startswith("changed: ")}
    found = set(breaks(released, current))
    faults = sorted(found - reviewed)
    faults += [f"compatible.txt has a needless line: {line}" for line in sorted(reviewed - found)]
    if not cargo(programs, "check", "--quiet", "--all-targets"):
        faults.append("the release's own programs no longer compile")
    print(*faults, f"{len(released)} promises of {RELEASE} checked, {len(faults)} faults", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
