//! Has a release's linker save memory. It puts the code that starts and turns run in one place: the
//! kernel maps a program in large pieces, so scattered code would bring most of the rest with it.
//! It also packs the table of relocations, which each start reads whole.

use std::process::Command;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=hot-code.ld");
    let variable = |name| env::var(name).unwrap_or_default();
    // GNU ld and lld read such a script. mold and gold, which take a flag to choose, do not.
    let flags = variable("CARGO_ENCODED_RUSTFLAGS");
    let has_usual_linker = !flags.contains("link") && variable("RUSTC_LINKER").is_empty();
    if variable("PROFILE") == "release" && has_usual_linker {
        // Cargo corrects only a path below `OUT_DIR` when the checkout has moved.
        let script = format!("{}/hot-code.ld", variable("OUT_DIR"));
        fs::copy("hot-code.ld", &script)?;
        println!("cargo::rustc-link-arg-bins=-T{script}");
        if variable("HOST") == variable("TARGET") && glibc_minor_version() >= Some(36) {
            println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
        }
    }
    Ok(())
}

/// Before 2.36, glibc refuses a program with packed relocations.
fn glibc_minor_version() -> Option<u32> {
    let output = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?;
    String::from_utf8(output.stdout).ok()?.trim().split('.').nth(1)?.parse().ok()
}
