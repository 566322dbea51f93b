//! What has been used, summed from the stored events a page at a time.
//!
//! A cost is stored twice: in `charged`, and with the request or call that had it. The sums by model
//! and by tool take the second, and all others the first, as the caps do.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use jiff::tz::Offset;
use rusqlite::{Connection, Result, params};
use turngate_gateway::types::{
    Cause, Cost, DEFAULT_AGENT, Entry, Event, OutcomeKind, SessionId, TurnId, Usage, UsageBy,
    UsageQuery, UsageRow,
};

use crate::tables::{self, MAX_EVENT_BYTES, limit};

const PAGE_EVENTS: i64 = 4096;
/// Between this many and twice as many of the latest turns are kept in memory.
const MAX_TURNS: usize = 4096;
/// The stored name of an event that has fields.
const NAME: &str = r#"substr(event, 3, instr(substr(event, 3, 24), '"') - 1)"#;
const SAYS_WHOSE: &str = "'received', 'triggered', 'requested', 'routed'";
const SAYS_WHAT: &str = "'replied', 'attempt_failed', 'summarised', 'call_sent', 'call_ended', 'late_outcome', 'charged'";

pub(crate) struct Sums {
    query: UsageQuery,
    /// The seqs that are yet to be read lie after this one, up to `last`.
    after: i64,
    last: i64,
    rows: BTreeMap<String, UsageRow>,
    turns: HashMap<TurnId, Turn>,
    older_turns: HashMap<TurnId, Turn>,
}

#[derive(Default)]
struct Turn {
    payer: Option<String>,
    name: Option<String>,
    agent: Option<String>,
    /// The last that answered, whose calls follow.
    model: Option<String>,
    /// The tool and the cost of each call that has no outcome yet.
    open_calls: HashMap<usize, (String, Cost)>,
    /// The keys of the rows that have counted it.
    counted_in: Vec<String>,
}

/// What one event adds.
#[derive(Default)]
struct Use {
    /// Whether it asks a model or calls a tool.
    is_work: bool,
    tool: Option<String>,
    calls: u64,
    tokens: Usage,
    charged: Cost,
    model_cost: Cost,
    tool_cost: Cost,
}

impl Sums {
    pub(crate) fn begin(db: &Connection, query: UsageQuery) -> Result<Self> {
        let end = |which| {
            let sql = format!("SELECT coalesce({which}(seq), 0) FROM main.events");
            db.query_one(&sql, [], |row| row.get::<_, i64>(0))
        };
        Ok(Self {
            query,
            after: end("min")? - 1,
            last: end("max")?,
            rows: BTreeMap::new(),
            turns: HashMap::new(),
            older_turns: HashMap::new(),
        })
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.after >= self.last
    }

    pub(crate) fn add_page(&mut self, db: &Connection) -> Result<()> {
        let until = self.last.min(self.after + PAGE_EVENTS);
        let mut query = db.prepare_cached(&format!(
            "SELECT seq, turn, at, event, session FROM events WHERE seq > ? AND seq <= ? AND at >= ?
             AND octet_length(event) <= ? AND {NAME} IN ({SAYS_WHOSE}, {SAYS_WHAT}) ORDER BY seq"
        ))?;
        let since = self.query.since.as_millisecond();
        let mut rows = query.query([self.after, until, since, limit(MAX_EVENT_BYTES)])?;
        while let Some(row) = rows.next()? {
            let Some(entry) = tables::entry(row)? else { continue };
            let Some(id) = entry.turn else { continue };
            let session: String = row.get(4)?;
            let mut turn = match self.turns.remove(&id).or_else(|| self.older_turns.remove(&id)) {
                Some(turn) => turn,
                None if opens_a_turn(&entry.event) => Turn::default(),
                None => Turn::before(db, &session, id, row.get(0)?)?,
            };
            if let Some(used) = turn.note(&session, &entry.event) {
                self.add(&session, &entry, &mut turn, &used);
            }
            if self.turns.len() == MAX_TURNS {
                self.older_turns = std::mem::take(&mut self.turns);
            }
            self.turns.insert(id, turn);
        }
        self.after = until;
        Ok(())
    }

    fn add(&mut self, session: &str, entry: &Entry, turn: &mut Turn, used: &Use) {
        let by = self.query.by;
        let (key, cost) = match by {
            // Only the session is known of a turn whose trigger has expired.
            UsageBy::Person => {
                (Some(turn.payer.as_deref().unwrap_or(session).into()), used.charged)
            }
            UsageBy::Agent => {
                (Some(turn.agent.as_deref().unwrap_or(DEFAULT_AGENT).into()), used.charged)
            }
            UsageBy::Day => {
                (Some(Offset::UTC.to_datetime(entry.at).date().to_string()), used.charged)
            }
            UsageBy::Model => (turn.model.clone().filter(|_| used.is_work), used.model_cost),
            UsageBy::Tool => (used.tool.clone(), used.tool_cost),
        };
        let Some(key) = key.filter(|_| used.is_work || cost != Cost::ZERO) else { return };
        let row = self.rows.entry(key.clone()).or_default();
        if used.is_work && !turn.counted_in.contains(&key) {
            row.turns += 1;
            turn.counted_in.push(key);
        }
        if by == UsageBy::Person && turn.name.is_some() {
            row.name.clone_from(&turn.name);
        }
        row.calls += used.calls;
        row.tokens_in = row.tokens_in.saturating_add(used.tokens.input);
        row.tokens_cached = row.tokens_cached.saturating_add(used.tokens.cached);
        row.tokens_out = row.tokens_out.saturating_add(used.tokens.output);
        row.cost += cost;
    }

    pub(crate) fn into_rows(self) -> Vec<UsageRow> {
        let mut rows: Vec<_> =
            self.rows.into_iter().map(|(key, row)| UsageRow { key, ..row }).collect();
        if self.query.by != UsageBy::Day {
            rows.sort_by_key(|row| {
                Reverse((
                    row.cost,
                    row.tokens_in.saturating_add(row.tokens_out),
                    row.calls,
                    row.turns,
                ))
            });
        }
        rows
    }
}

fn opens_a_turn(event: &Event) -> bool {
    matches!(event, Event::Received { .. } | Event::Triggered(_) | Event::Requested { .. })
}

impl Turn {
    /// Whose a turn is that began before the period, by its session's last events before `seq`.
    fn before(db: &Connection, session: &str, id: TurnId, seq: i64) -> Result<Self> {
        let mut query = db.prepare_cached(&format!(
            "SELECT seq, turn, at, event FROM events WHERE seq IN (
                 SELECT seq FROM events WHERE session = ? AND seq < ? ORDER BY seq DESC LIMIT ?)
             AND turn = ? AND {NAME} IN ({SAYS_WHOSE}) ORDER BY seq"
        ))?;
        let mut turn = Self::default();
        for entry in query.query_map(params![session, seq, PAGE_EVENTS, id.0], tables::entry)? {
            if let Some(entry) = entry? {
                turn.note(session, &entry.event);
            }
        }
        Ok(turn)
    }

    fn note(&mut self, session: &str, event: &Event) -> Option<Use> {
        match event {
            Event::Received { message, .. } => {
                self.payer = Some(format!("{}:{}", message.place.platform, message.author));
                self.name = Some(message.author_name.clone());
            }
            Event::Triggered(occasion) if let Some(person) = occasion.person() => {
                (self.payer, self.name) = (Some(person.key()), Some(person.name.clone()));
            }
            Event::Triggered(occasion) if let Cause::Run(run) = &occasion.cause => {
                self.payer = Some(SessionId::of_job(&run.job, None).to_string());
            }
            Event::Triggered(_) | Event::Requested { .. } => self.payer = Some(session.into()),
            Event::Routed { agent } => self.agent = Some(agent.clone()),
            _ => return self.use_of(event),
        }
        None
    }

    fn use_of(&mut self, event: &Event) -> Option<Use> {
        Some(match event {
            Event::Replied { model, .. }
            | Event::AttemptFailed { model, .. }
            | Event::Summarised { model, .. } => {
                self.model = Some(model.clone());
                let usage = event.usage().unwrap_or_default();
                let model_cost = usage.cost.map(Cost::from).unwrap_or_default();
                Use { is_work: true, tokens: usage, model_cost, ..Use::default() }
            }
            Event::CallSent { call, intent } => {
                self.open_calls.insert(*call, (intent.tool.clone(), intent.cost));
                let tool = Some(intent.tool.clone());
                Use { is_work: true, tool, calls: 1, tool_cost: intent.cost, ..Use::default() }
            }
            Event::CallEnded { call, outcome, .. } | Event::LateOutcome { call, outcome, .. } => {
                // The charge for a call that could not be sent is taken back.
                let call = self.open_calls.remove(call);
                let (tool, cost) = call.filter(|_| outcome.kind == OutcomeKind::NotSent)?;
                Use { tool: Some(tool), tool_cost: -cost, ..Use::default() }
            }
            Event::Charged { payer, cost } => {
                self.payer = Some(payer.clone());
                Use { charged: *cost, ..Use::default() }
            }
            _ => return None,
        })
    }
}
