//! The keys `timezone`, `schedules` and `jobs`.

use std::collections::BTreeMap;

use config::{Value, ValueKind};
use jiff::Timestamp;
use serde::Deserialize;
use turngate_gateway::types::{
    Access, JobSettings, JobSpec, Schedule, ScheduleSettings, Settings, Task, Timing, Watch, Zone,
};

use super::error::{Problem, Within, join, without_value};
use super::values::{Count, Flag, RANKS, Text, Time, Words, check_name, choose, switch, written};
use super::{Warning, address, section};

const MAX_PER_PERSON: usize = 1000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ScheduleKeys {
    who: Option<Text>,
    per_person: Option<Count>,
    min_interval: Option<Time>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Keys {
    cron: Option<Text>,
    every: Option<Time>,
    at: Option<Text>,
    timezone: Option<Text>,
    to: Option<Text>,
    prompt: Option<Text>,
    say: Option<Text>,
    #[serde(deserialize_with = "written")]
    watch: Option<Value>,
    #[serde(deserialize_with = "written")]
    tools: Option<Words>,
    #[serde(deserialize_with = "written")]
    agent: Option<Text>,
    start_paused: Option<Flag>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WatchKeys {
    tool: Option<Text>,
    arguments: Value,
}

pub(super) fn zone(written: Option<Text>) -> Result<Option<Zone>, &'static str> {
    Text::filled(written).map(|name| Zone::named(&name)).transpose()
}

pub(super) fn schedules(
    value: Value,
    above: Option<ScheduleSettings>,
) -> Result<Option<ScheduleSettings>, Problem> {
    const MISSING: &str =
        "is missing; write who may make jobs in chat: `trusted`, `everyone` or `admins`";
    let keys: ScheduleKeys = match switch(&value) {
        Some(false) => return Ok(None),
        Some(true) => section::read(ValueKind::Nil.into())?,
        None => section::read(value)?,
    };
    // An empty `who`, as from an unset variable, inherits nothing.
    let who = match keys.who {
        None => above.map(|it| it.who),
        written => choose(written, RANKS).within("who")?,
    };
    let who = who.ok_or(MISSING).within("who")?;
    let defaults = above.unwrap_or_else(|| ScheduleSettings::for_rank(who));
    let per_person = keys.per_person.map_or(defaults.per_person, |count| count.0);
    if per_person > MAX_PER_PERSON {
        return Err(Problem::at(
            "per_person",
            format!("is too many; write at most {MAX_PER_PERSON}"),
        ));
    }
    let min_interval = keys.min_interval.map_or(defaults.min_interval, |time| time.0);
    Ok(Some(ScheduleSettings { who, per_person, min_interval }))
}

pub(super) fn read(
    value: Value,
    default_zone: &Zone,
    platforms: &BTreeMap<String, Access>,
) -> Result<BTreeMap<String, JobSettings>, Problem> {
    let mut jobs = BTreeMap::new();
    for (name, value) in section::entries(value, "jobs by name")? {
        let job = check_name(&name).and_then(|()| job(value, default_zone, platforms));
        let job = job.within(&without_value(&name))?;
        jobs.insert(name, job);
    }
    Ok(jobs)
}

fn job(
    value: Value,
    default_zone: &Zone,
    platforms: &BTreeMap<String, Access>,
) -> Result<JobSettings, Problem> {
    let keys: Keys = section::read(value)?;
    let zone = zone(keys.timezone).within("timezone")?.unwrap_or_else(|| default_zone.clone());
    let written_at = Text::filled(keys.at);
    let timing = match (Text::filled(keys.cron), keys.every, &written_at) {
        (Some(line), None, None) => Timing::cron(&line).within("cron")?,
        (None, Some(Time(interval)), None) => Timing::every(interval).within("every")?,
        (None, None, Some(text)) => Timing::at(text, &zone).within("at")?,
        _ => {
            return Err("needs exactly one of `cron`, `every` and `at`, to say when it runs".into());
        }
    };
    let task = match (Text::filled(keys.prompt), Text::filled(keys.say)) {
        (Some(prompt), None) => Task::Prompt(prompt),
        (None, Some(_)) if keys.tools.is_some() => {
            return Err(Problem::at(
                "tools",
                "has no use with `say`, which asks no model; remove it, or write `prompt`",
            ));
        }
        (None, Some(text)) => Task::Say(text),
        _ => return Err("needs either `prompt`, for the model, or `say`, to post as it is".into()),
    };
    let spec = JobSpec {
        schedule: Schedule { timing, zone: zone.name().into(), written_at },
        to: address::read(keys.to, platforms).within("to")?,
        task,
        watch: keys.watch.map(watch).transpose().within("watch")?,
    };
    Ok(JobSettings {
        spec,
        tools: keys.tools.map(|words| words.0),
        agent: agent(keys.agent)?,
        start_paused: keys.start_paused.is_some_and(|flag| flag.0),
    })
}

/// An empty name is refused, since the turn would otherwise go to whichever agent has the chat.
pub(super) fn agent(written: Option<Text>) -> Result<Option<String>, Problem> {
    let name =
        |text| Text::filled(Some(text)).ok_or("is empty; name an agent, or leave the key out");
    written.map(name).transpose().within("agent")
}

fn watch(value: Value) -> Result<Watch, Problem> {
    let keys: WatchKeys = section::read(value)?;
    let tool = Text::filled(keys.tool).filter(|tool| tool.contains("__")).ok_or_else(|| {
        Problem::at(
            "tool",
            "should be a tool's whole name, SERVER__TOOL; `turngate tools` lists them",
        )
    })?;
    let arguments = section::entries(keys.arguments, "the tool's arguments").and_then(|table| {
        Value::from(table).try_deserialize().map_err(|error| Problem::new(error.to_string()))
    });
    Ok(Watch { tool, arguments: arguments.within("arguments")? })
}

pub(super) fn review(settings: &Settings, warnings: &mut Vec<Warning>) {
    for (name, job) in &settings.jobs {
        if matches!(job.spec.schedule.timing, Timing::At(moment) if moment < Timestamp::now()) {
            warnings.push(Warning::new(
                format!("{}: has passed", join(&join("jobs", name), "at")),
                "remove the job once it has run; if it has not, it runs late or is reported as missed",
            ));
        }
    }
}
