//! Loopback fakes, and tests that run the real binary against them.
