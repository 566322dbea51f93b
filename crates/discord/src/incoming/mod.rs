//! What Discord sends, and what it means to the gateway. Nothing here makes a request to Discord.
//!
//! An [`Event`] is read from JSON. The [`Directory`] remembers what events say about guilds, and
//! with its help [`addressing`] turns a [`Post`] into an [`Incoming`] message.

pub(crate) mod addressing;
mod content;
mod directory;
mod event;
mod handover;
mod interaction;
mod members;
mod mentions;
mod message;
mod model;
mod post;
mod shown;

pub(crate) use self::directory::Directory;
pub(crate) use self::event::{Event, post_from_history};
pub(crate) use self::handover::{Handover, Stage};
pub(crate) use self::interaction::{COMMAND_ID_PREFIX, Interaction, is_private_command};
pub(crate) use self::members::Standing;
pub(crate) use self::message::{Incoming, JOURNAL_RETRY};
pub(crate) use self::model::{Channel, ChannelKind, Guild, MEDIA_CHANNEL, Member, User};
pub(crate) use self::post::Post;
