//! Exit codes. The systemd unit does not restart on the two that starting again cannot fix.

use std::process::ExitCode;

use turngate_store::OpenError;

use super::control;
use crate::{config, daemon};

/// `EX_DATAERR`
const BAD_DATA: u8 = 65;
/// `EX_CONFIG`
const BAD_CONFIGURATION: u8 = 78;

pub(crate) fn code(error: &anyhow::Error) -> ExitCode {
    if error.is::<config::Error>()
        || error.is::<control::NotReloaded>()
        || error.is::<daemon::AllRejected>()
    {
        BAD_CONFIGURATION.into()
    } else if error.downcast_ref().is_some_and(OpenError::is_about_the_data) {
        BAD_DATA.into()
    } else {
        ExitCode::FAILURE
    }
}
