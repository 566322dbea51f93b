//! One module for each command or family of commands, and the exit codes that they share.

pub(crate) mod audit;
pub(crate) mod chat;
pub(crate) mod check;
pub(crate) mod control;
pub(crate) mod convert;
pub(crate) mod doctor;
pub(crate) mod exit;
pub(crate) mod explain;
pub(crate) mod forget;
pub(crate) mod init;
pub(crate) mod jobs;
pub(crate) mod login;
pub(crate) mod manual;
pub(crate) mod run;
pub(crate) mod send;
pub(crate) mod service;
pub(crate) mod usage;
