//! Why a session has ended, and what each of Discord's close codes means for it.

use turngate_gateway::ports::Rejected;

#[derive(Debug)]
pub(crate) enum Disconnect {
    /// It failed before any IDENTIFY could be sent.
    Unreachable(String),
    Lost(String),
    /// It asked for the Message Content intent, which the application does not have.
    ContentRefused,
    Rejected(Rejected),
}

impl Disconnect {
    pub(crate) fn bad_token() -> Self {
        Self::Rejected(Rejected(
            "Discord refused discord.token: reset the token on the Bot page of the Discord \
             developer portal, and put the new one in the configuration"
                .into(),
        ))
    }

    /// None if the session can be resumed.
    pub(super) fn of_close_code(code: u16, asked_for_content: bool) -> Option<Self> {
        let rejected = |what: &str| {
            Self::Rejected(Rejected(format!(
                "Discord refused {what} (close code {code}): look for a notice on the bot's page in \
                 the Discord developer portal, and for a newer turngate"
            )))
        };
        Some(match code {
            4004 => Self::bad_token(),
            4014 if asked_for_content => Self::ContentRefused,
            4013 | 4014 => rejected(
                "the intents for guilds, guild messages and direct messages, though none is privileged",
            ),
            4010 => rejected("the shard that it had advised"),
            4012 => rejected("this version of its API"),
            // The next session asks anew how many shards there should be, which mends 4011.
            4003 | 4006 | 4007 | 4009 | 4011 => {
                Self::Lost(format!("Discord ended the session with close code {code}"))
            }
            _ => return None,
        })
    }
}
