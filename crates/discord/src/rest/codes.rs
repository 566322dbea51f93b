//! The codes in the bodies of Discord's errors.

pub(crate) const UNKNOWN_CHANNEL: u32 = 10_003;
pub(crate) const UNKNOWN_MEMBER: u32 = 10_007;
pub(crate) const UNKNOWN_MESSAGE: u32 = 10_008;
pub(crate) const UNKNOWN_USER: u32 = 10_013;
pub(crate) const OPENING_DMS_TOO_FAST: u32 = 40_003;
/// Cloudflare stopped the request, which says nothing about the channel.
pub(crate) const BLOCKED_BY_CLOUDFLARE: u32 = 40_333;
pub(crate) const MISSING_ACCESS: u32 = 50_001;
pub(crate) const CANNOT_MESSAGE_USER: u32 = 50_007;
pub(crate) const MISSING_PERMISSIONS: u32 = 50_013;
pub(crate) const WRONG_CHANNEL_TYPE: u32 = 50_024;
pub(crate) const INVALID_RECIPIENT: u32 = 50_033;
pub(crate) const WRONG_MESSAGE_TYPE: u32 = 50_068;
pub(crate) const THREAD_ARCHIVED: u32 = 50_083;
pub(crate) const NO_MUTUAL_GUILDS: u32 = 50_278;
pub(crate) const HAS_THREAD: u32 = 160_004;
pub(crate) const THREAD_LOCKED: u32 = 160_005;
pub(crate) const BLOCKED_BY_AUTOMOD: u32 = 200_000;
pub(crate) const BLOCKED_LINK: u32 = 240_000;
