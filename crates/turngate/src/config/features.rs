//! The keys that the top level and an agent both have, beside `system_prompt`, `model` and `turn`.
//!
//! Each is laid over what is there already: the defaults for the top level, and the top level for an
//! agent. A section is laid over it key by key, a list replaces it, and `off` switches it off.

use std::collections::BTreeMap;

use config::{Value, ValueKind};
use serde::Deserialize;
use turngate_gateway::types::{
    ChannelHistory, LinesFrom, Listen, MAX_LINES, MemorySettings, Rank, Settings, ToolSearch,
    command,
};
use turngate_skills::{Fault, Search};

use super::error::{Problem, Within, join, without_value};
use super::values::{
    Count, CountOrZero, Flag, RANKS, Text, choose, choose_strictly, list_or_off, switch,
};
use super::{Paths, Warning, jobs, section};

/// The notes are in every request.
pub(crate) const MAX_NOTE_CHARS: usize = 100_000;
const LISTEN: &[(&str, Listen)] = &[("mentions", Listen::Mentions), ("all", Listen::All)];
const TOOL_SEARCH: &[(&str, ToolSearch)] =
    &[("auto", ToolSearch::Auto), ("on", ToolSearch::On), ("off", ToolSearch::Off)];
const FROM: &[(&str, LinesFrom)] =
    &[("allowed", LinesFrom::Allowed), ("everyone", LinesFrom::Everyone)];

/// Serde cannot flatten this into a section that denies unknown keys, so both repeat its fields.
pub(super) struct Keys {
    pub tools: Option<Value>,
    pub tool_search: Option<Text>,
    pub listen: Option<Text>,
    pub threads: Option<Flag>,
    pub memory: Value,
    pub skills: Option<Value>,
    pub schedules: Option<Value>,
    pub channel_history: Option<Value>,
    pub commands: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct MemoryKeys {
    notes: Option<Flag>,
    search: Option<Flag>,
    max_chars: Option<Count>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct HistoryKeys {
    from: Option<Text>,
    recent: Option<CountOrZero>,
}

/// What the top level and all agents share while they are read.
pub(super) struct Context<'a> {
    pub paths: &'a Paths,
    pub warnings: &'a mut Vec<Warning>,
}

/// `section` is where the keys are written, for the warnings.
pub(super) fn apply(
    keys: Keys,
    section: &str,
    settings: &mut Settings,
    context: &mut Context,
) -> Result<(), Problem> {
    if let Some(value) = keys.tools {
        settings.tools = Some(list_or_off(value).within("tools")?);
    }
    settings.tool_search =
        tool_search(keys.tool_search).within("tool_search")?.unwrap_or(settings.tool_search);
    settings.listen = listen(keys.listen).within("listen")?.unwrap_or(settings.listen);
    settings.threads = keys.threads.map_or(settings.threads, |flag| flag.0);
    settings.memory = memory(keys.memory, settings.memory).within("memory")?;
    if let Some(value) = keys.skills {
        let Search { skills, faults } = skills(value, context.paths).within("skills")?;
        settings.skills = skills;
        let key = join(section, "skills");
        context.warnings.extend(faults.into_iter().map(|Fault { path, text, fix }| {
            Warning::new(format!("{key}: {} {text}", path.display()), fix)
        }));
    }
    if let Some(value) = keys.schedules {
        settings.schedules = jobs::schedules(value, settings.schedules).within("schedules")?;
    }
    if let Some(value) = keys.channel_history {
        settings.channel_history =
            channel_history(value, settings.channel_history).within("channel_history")?;
    }
    settings.commands.extend(commands(keys.commands).within("commands")?);
    Ok(())
}

fn listen(written: Option<Text>) -> Result<Option<Listen>, String> {
    if written.as_ref().is_some_and(|text| text.0.contains(':')) {
        return Err("should be `mentions` or `all`; did you mean to put it under `http`?".into());
    }
    choose(written, LISTEN)
}

fn memory(value: Value, above: MemorySettings) -> Result<MemorySettings, Problem> {
    if let Some(is_on) = switch(&value) {
        return Ok(MemorySettings { notes: is_on, search: is_on, ..above });
    }
    let keys: MemoryKeys = section::read(value)?;
    let max_chars = keys.max_chars.map_or(above.max_chars, |count| count.0);
    if max_chars > MAX_NOTE_CHARS {
        let message =
            format!("is too many for every request to carry; write at most {MAX_NOTE_CHARS}");
        return Err(Problem::at("max_chars", message));
    }
    Ok(MemorySettings {
        notes: keys.notes.map_or(above.notes, |flag| flag.0),
        search: keys.search.map_or(above.search, |flag| flag.0),
        max_chars,
    })
}

fn skills(value: Value, paths: &Paths) -> Result<Search, Problem> {
    let mut search = Search::default();
    let mut folders = Vec::new();
    for (written, number) in list_or_off(value)?.iter().zip(1..) {
        let folder = paths.resolve(written)?;
        if folders.contains(&folder) {
            continue;
        }
        search.add_folder(&folder).map_err(|error| {
            format!(
                "cannot read entry {number}, the folder {}: {error}; create it, or check its path \
                 and owner",
                folder.display()
            )
        })?;
        folders.push(folder);
    }
    if let Some(skill) = search.skills.iter().find(|skill| paths.lie_within(&skill.folder)) {
        let message = format!(
            "would let the model read this file and its secrets, which lie within the skill {}; move \
             the skill to a folder of its own, such as skills/NAME",
            skill.folder.display()
        );
        return Err(message.into());
    }
    Ok(search)
}

fn channel_history(
    value: Value,
    above: Option<ChannelHistory>,
) -> Result<Option<ChannelHistory>, Problem> {
    const MISSING: &str =
        "is missing; write whose messages the model may read: `allowed` or `everyone`";
    let keys: HistoryKeys = match switch(&value) {
        Some(false) => return Ok(None),
        Some(true) => section::read(ValueKind::Nil.into())?,
        None => section::read(value)?,
    };
    let from = choose_strictly(keys.from, FROM).within("from")?.or(above.map(|it| it.from));
    let recent = keys.recent.map(|count| count.0).or(above.map(|it| it.recent)).unwrap_or(0);
    if recent > MAX_LINES {
        return Err(Problem::at("recent", format!("is too many; write at most {MAX_LINES}")));
    }
    Ok(Some(ChannelHistory { from: from.ok_or(MISSING).within("from")?, recent }))
}

fn commands(value: Value) -> Result<BTreeMap<String, Rank>, Problem> {
    let names = command::TABLE.map(|spec| spec.name);
    let mut ranks = BTreeMap::new();
    for (written, value) in section::entries(value, "who may use each command, by its name")? {
        let key = without_value(&written);
        let name = written.trim_start_matches('/').to_lowercase();
        if !names.contains(&name.as_str()) {
            let fix = super::hints::for_unknown_name(&name, &names);
            return Err(Problem::at(&key, format!("is no command; {fix}")));
        }
        // An empty value, as from an unset variable, must not open the command to everyone.
        let rank = choose(Text::try_from(value).ok(), RANKS).within(&key)?;
        let rank = rank.ok_or("should be `everyone`, `trusted` or `admins`").within(&key)?;
        if ranks.insert(name, rank).is_some() {
            return Err(Problem::at(&key, "is written twice, in two spellings; remove one"));
        }
    }
    Ok(ranks)
}

/// `on` and `off` may be written as any other switch is.
fn tool_search(written: Option<Text>) -> Result<Option<ToolSearch>, String> {
    match written.as_ref().and_then(|text| switch(&text.0.as_str().into())) {
        Some(is_on) => Ok(Some(if is_on { ToolSearch::On } else { ToolSearch::Off })),
        None => choose(written, TOOL_SEARCH),
    }
}
