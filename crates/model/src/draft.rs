//! A reply while it arrives, in any format.

use serde_json::{Value, json};
use turngate_gateway::ports::{OnStream, Streamed};
use turngate_gateway::types::{Failure, ProviderData, Reply, Usage};

use crate::calls::{Calls, Delta};
use crate::failure;
use crate::finish::Finish;
use crate::json::Fields;
use crate::visible::{self, Finished, Visible};

/// Text and calls together: about twice what the largest models can write at once.
pub(crate) const MAX_REPLY_BYTES: usize = 1 << 20;

pub(crate) struct Draft<'a> {
    on_stream: OnStream<'a>,
    filter: Visible,
    /// Whether the text shown so far ends within a line.
    mid_line: bool,
    calls: Calls,
    written: usize,
    /// Each finished block, as the provider wrote it. Chat Completions has none.
    pub(crate) blocks: Vec<Value>,
    usage: Option<Usage>,
}

impl<'a> Draft<'a> {
    pub(crate) fn new(on_stream: OnStream<'a>) -> Self {
        Self {
            on_stream,
            filter: Visible::default(),
            mid_line: false,
            calls: Calls::default(),
            written: 0,
            blocks: Vec::new(),
            usage: None,
        }
    }

    pub(crate) fn add_text(&mut self, piece: &str) {
        let shown = self.filter.push(piece);
        self.hide(piece.len().saturating_sub(shown.len()));
        self.show(&shown);
    }

    /// Keeps the text that follows from running into the text so far.
    pub(crate) fn begin_paragraph(&mut self) {
        if self.mid_line {
            self.add_text("\n\n");
        }
    }

    /// Comes before the call's own block is added.
    pub(crate) fn add_call(&mut self, id: &str, name: &str, arguments: &str) {
        let call = json!({ "id": id, "function": { "name": name, "arguments": arguments } });
        self.calls.add(&Delta::read(&call, u64::try_from(self.blocks.len()).ok()));
    }

    pub(crate) fn add_call_delta(&mut self, delta: &Delta<'_>) -> Result<(), Failure> {
        let kept = self.calls.add(delta);
        self.hide(delta.arguments.len());
        self.count(kept)
    }

    pub(crate) fn add_usage(&mut self, more: Usage) {
        // All zeros is how some servers say that they did not count.
        if more != Usage::default() {
            *self.usage.get_or_insert_default() += more;
        }
    }

    pub(crate) fn report_activity(&self) {
        (self.on_stream)(Streamed::Hidden(0));
    }

    pub(crate) fn hide(&self, bytes: usize) {
        if bytes > 0 {
            (self.on_stream)(Streamed::Hidden(bytes));
        }
    }

    /// Accounts for bytes that are about to be kept.
    pub(crate) fn count(&mut self, bytes: usize) -> Result<(), Failure> {
        self.written += bytes;
        if self.written > MAX_REPLY_BYTES {
            return Err(failure::too_large("the reply", MAX_REPLY_BYTES));
        }
        Ok(())
    }

    /// `keep` chooses what of the blocks must go back to the provider.
    pub(crate) fn into_reply(
        mut self,
        finish: Finish,
        keep: impl FnOnce(Vec<Value>) -> Option<ProviderData>,
    ) -> Result<Reply, Failure> {
        let blocks = std::mem::take(&mut self.blocks);
        let (reply, _) = self.finish(finish)?;
        let provider = if matches!(finish, Finish::Withheld(..)) { None } else { keep(blocks) };
        Ok(Reply { provider, ..reply })
    }

    /// The reply without provider data, and the provider's own fields of each call.
    pub(crate) fn finish(mut self, finish: Finish) -> Result<(Reply, Vec<Fields>), Failure> {
        let Finished { rest, text, leaked } = std::mem::take(&mut self.filter).finish();
        self.show(&rest);
        let cut_short = finish != Finish::Complete;
        let counted = |failure| Failure { usage: self.usage.map(Box::new), ..failure };
        let (calls, extras): (Vec<_>, _) = match finish {
            Finish::Withheld(kind, why) if text.trim().is_empty() => {
                return Err(counted(Failure::new(kind, why)));
            }
            Finish::Withheld(..) => Default::default(),
            _ => self.calls.finish(cut_short).into_iter().unzip(),
        };
        if leaked && calls.is_empty() {
            return Err(counted(visible::leaked_call()));
        }
        if finish == Finish::Unknown && calls.is_empty() && text.trim().is_empty() {
            return Err(counted(failure::broken("it is empty, and its finish reason is unknown")));
        }
        Ok((Reply { text, calls, cut_short, usage: self.usage, provider: None }, extras))
    }

    fn show(&mut self, piece: &str) {
        if !piece.is_empty() {
            self.mid_line = !piece.ends_with('\n');
            (self.on_stream)(Streamed::Text(piece));
        }
    }
}
