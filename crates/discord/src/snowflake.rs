//! Discord's ids, which begin with the time at which they were made.

use jiff::Timestamp;

/// The start of 2015, in milliseconds.
const EPOCH: i64 = 1_420_070_400_000;
const BITS_AFTER_TIME: u32 = 22;

/// The lowest id of that millisecond.
pub(crate) fn id_at(time: Timestamp) -> u64 {
    u64::try_from(time.as_millisecond() - EPOCH).unwrap_or(0) << BITS_AFTER_TIME
}

pub(crate) fn time_of(id: u64) -> Timestamp {
    // 42 bits reach the year 2154, well within range.
    Timestamp::from_millisecond(EPOCH + (id >> BITS_AFTER_TIME).cast_signed()).unwrap_or_default()
}
