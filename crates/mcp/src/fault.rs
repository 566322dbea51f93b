//! Why a message got no reply, on either transport.

use std::{fmt, io};

use reqwest::StatusCode;
use rmcp::transport::DynamicTransportError;
use rmcp::transport::auth::AuthError;
use turngate_gateway::util::json_depth;
use turngate_gateway::util::text::{HumanDuration, with_causes};

use crate::buffer::MAX_ARRIVAL;
use crate::http::Error;
use crate::reason::Reason;
use crate::stdin::MAX_UNREAD;
use crate::{ENDLESS_LINE_BYTES, MAX_MESSAGE_BYTES};

/// Quotes neither URL nor body, since either may hold a secret.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Fault {
    BrokenPipe,
    Unreachable(String),
    Expired,
    Status(u16),
    /// A login is needed, or a fresh one.
    Unauthorized(Reason),
    /// The login needs renewing, which this process has been told to leave to another.
    RenewalDeclined,
    ReservedHeader(String),
    TooLarge,
    TooDeep,
    TooSlow,
    EndlessLine,
    /// The server reads none of its input.
    Unread,
    NotMcp,
    Broken(String),
}

impl Fault {
    pub(crate) fn of(error: &DynamicTransportError) -> Self {
        match error.error.downcast_ref() {
            Some(error) => Self::of_http(error),
            None if error.error.is::<io::Error>() => Self::BrokenPipe,
            None => Self::Broken(error.error.to_string()),
        }
    }

    pub(crate) fn of_http(error: &Error) -> Self {
        match error {
            Error::Client(error) => match error.status() {
                Some(status) => Self::Status(status.as_u16()),
                None if error.is_connect() => Self::Unreachable(with_causes(error)),
                None => Self::Broken(with_causes(error)),
            },
            Error::SessionExpired => Self::Expired,
            Error::Io(inner) => match inner.get_ref().and_then(|it| it.downcast_ref::<Reason>()) {
                Some(reason) => Self::Unauthorized(reason.clone()),
                None => Self::Broken(error.to_string()),
            },
            Error::Auth(AuthError::TokenExpired) => Self::RenewalDeclined,
            Error::AuthRequired(_) => Self::Status(401),
            Error::InsufficientScope(_) => Self::Status(403),
            Error::HttpStatus(error) => Self::Status(error.status),
            Error::UnexpectedServerResponse(_)
            | Error::UnexpectedContentType(_)
            | Error::Deserialize(_) => Self::NotMcp,
            Error::ReservedHeaderConflict(name) => Self::ReservedHeader(name.clone()),
            other => Self::Broken(other.to_string()),
        }
    }

    /// A 5xx may come from a proxy whose server is at work, and so may the 4xx codes left out here.
    pub(crate) fn ran_nothing(&self) -> bool {
        matches!(
            self,
            Self::BrokenPipe
                | Self::Unreachable(_)
                | Self::Expired
                | Self::Unauthorized(_)
                | Self::RenewalDeclined
                | Self::ReservedHeader(_)
                | Self::Status(400..=407 | 410..=417 | 421 | 422 | 429 | 431)
        )
    }

    /// The fault in words for the operator, with its fix where one is known.
    pub(crate) fn with_fix(&self) -> Reason {
        let fix = match self {
            Self::Unreachable(_) => "check its url, and that it is running",
            Self::Status(401 | 403) => "give it a valid token in its headers, as Authorization",
            Self::Status(400 | 404 | 405) | Self::NotMcp => {
                "check its url. The legacy SSE transport (often /sse) is not supported: use the \
                 server's Streamable HTTP endpoint (often /mcp)"
            }
            Self::Status(300..400) => "set its url to the address that it redirects to",
            Self::ReservedHeader(_) => "remove it from its headers",
            Self::Unread => {
                "it is restarted once no call is under way. If it was only busy with a call that \
                 ran out of time, raise that tool's timeout"
            }
            Self::Unauthorized(reason) => return reason.clone(),
            _ => return self.to_string().into(),
        };
        Reason::new(self.to_string(), fix)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BrokenPipe => f.write_str("the server's process has ended"),
            Self::Unreachable(cause) => write!(f, "the server cannot be reached ({cause})"),
            Self::Expired => f.write_str("the server has forgotten our session"),
            Self::Status(code) => {
                let status = StatusCode::from_u16(*code).ok();
                let phrase = status.and_then(|status| status.canonical_reason());
                write!(f, "the server answered HTTP {code} ({})", phrase.unwrap_or("unassigned"))
            }
            Self::Unauthorized(reason) => reason.fmt(f),
            Self::RenewalDeclined => f.write_str("its login is for another process to renew"),
            Self::ReservedHeader(name) => write!(f, "the header {name} belongs to the protocol"),
            Self::TooLarge => {
                write!(f, "the reply was over {} MiB; ask for less", MAX_MESSAGE_BYTES >> 20)
            }
            Self::TooDeep => {
                write!(f, "the reply was nested over {} levels deep", json_depth::READABLE)
            }
            Self::TooSlow => write!(
                f,
                "the server took over {} to send a large reply, which was given up; ask for less",
                HumanDuration(MAX_ARRIVAL)
            ),
            Self::Unread => {
                write!(f, "the server has read none of its input for {}", HumanDuration(MAX_UNREAD))
            }
            Self::EndlessLine => write!(
                f,
                "the server wrote a line of over {} MiB and was stopped; a reply may have {} MiB",
                ENDLESS_LINE_BYTES >> 20,
                MAX_MESSAGE_BYTES >> 20
            ),
            Self::NotMcp => f.write_str("the server's answer was not MCP"),
            Self::Broken(cause) => write!(f, "the connection to the server broke ({cause})"),
        }
    }
}
