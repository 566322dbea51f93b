//! The real binary, against loopback fakes.
