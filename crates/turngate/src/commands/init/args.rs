//! The flags, each of which answers one question.

use std::num::NonZeroU32;
use std::path::PathBuf;

use super::bot_flags::AllBotFlags;
use super::import::Peer;

#[derive(clap::Args, Default)]
#[allow(clippy::doc_markdown, reason = "these comments are the help text")]
pub(crate) struct Args {
    /// Take the answers from this gateway's files, which are only read
    #[arg(long, value_name = "GATEWAY")]
    pub(super) from: Option<Peer>,
    /// Its folder [default: ~/.hermes or ~/.openclaw]
    #[arg(long, value_name = "DIR", requires = "from")]
    pub(super) from_dir: Option<PathBuf>,
    /// Replace an existing configuration without asking
    #[arg(long)]
    pub(super) force: bool,
    /// Ask nothing, even at a terminal
    #[arg(long)]
    pub(super) no_input: bool,
    /// Connect to nothing: write the answers untried
    #[arg(long)]
    pub(super) no_check: bool,
    /// Where conversations are stored
    #[arg(long, value_name = "DIR")]
    pub(super) data_dir: Option<PathBuf>,

    /// The model's name, as its provider spells it
    #[arg(long, value_name = "NAME", help_heading = "Model")]
    pub(super) model: Option<String>,
    /// The API that it speaks [default: openai]
    #[arg(long, value_name = "API", help_heading = "Model")]
    #[arg(value_parser = ["openai", "openai-chat", "openai-responses", "anthropic"])]
    pub(super) provider: Option<String>,
    /// Its server [default: the provider's own]
    #[arg(long, value_name = "URL", help_heading = "Model")]
    pub(super) base_url: Option<String>,
    /// Its key [default: $MODEL_API_KEY]
    #[arg(long, value_name = "KEY", help_heading = "Model")]
    pub(super) api_key: Option<String>,
    /// A file that holds the key
    #[arg(long, value_name = "FILE", help_heading = "Model", conflicts_with = "api_key")]
    pub(super) api_key_file: Option<PathBuf>,
    /// Its window [default: what the server says]
    #[arg(long, value_name = "COUNT", help_heading = "Model")]
    pub(super) context_tokens: Option<NonZeroU32>,

    #[command(flatten)]
    pub(super) bots: AllBotFlags,
}
