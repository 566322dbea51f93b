//! Makes the C library give large freed blocks back to the system.
//!
//! Left alone, glibc raises the size from which it does so to that of the largest block freed so
//! far, up to 32 MiB. One large file would then leave tens of megabytes in the process permanently.

#[cfg(target_env = "gnu")]
pub(crate) fn return_large_blocks() {
    /// Blocks of this size and above are returned. A file's part in base64 and an ordinary request
    /// are smaller, and are better reused.
    const OWN_MAPPING_BYTES: libc::c_int = 512 << 10;
    /// Free memory that each heap may keep at its end.
    const KEPT_BYTES: libc::c_int = 2 << 20;
    #[expect(unsafe_code, reason = "no safe crate offers mallopt")]
    // SAFETY: mallopt takes two integers, and changes only the allocator's own settings, under its lock.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, OWN_MAPPING_BYTES);
        libc::mallopt(libc::M_TRIM_THRESHOLD, KEPT_BYTES);
    }
}

/// Other C libraries do so by themselves.
#[cfg(not(target_env = "gnu"))]
pub(crate) fn return_large_blocks() {}
