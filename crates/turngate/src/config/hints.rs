//! What an unknown key or word was meant to be.
//!
//! A hint is followed without much thought, so it is given only for a slip of spelling or of
//! indentation, or for a name that is known to mean the same. A mere likeness would send
//! `blocked_users` to `allow.users`.

use super::section::{keys_of, list};
use super::{
    access, attachments, audio, budget, features, hooks, http, jobs, log, model, platform, servers,
    session, top_level, turn, yaml,
};

/// Other programs' names, each with ours.
const SYNONYMS: &[(&str, &str)] = &[
    ("allow_from", "allow"),
    ("allowed_users", "allow"),
    ("api_base", "base_url"),
    ("arguments", "args"),
    ("bot_token", "token"),
    ("cmd", "command"),
    ("context_length", "context_tokens"),
    ("context_window", "context_tokens"),
    ("environment", "env"),
    ("instructions", "system_prompt"),
    ("max_iterations", "max_rounds"),
    ("mcp", "mcp_servers"),
    ("model", "name"),
    ("tz", "timezone"),
    ("warning", "warn"),
];
/// Fields of a request to the model.
const PARAMS: &[&str] =
    &["max_completion_tokens", "max_tokens", "reasoning_effort", "temperature", "top_p"];
/// From this length a word may have two slips.
const LONG_WORD: usize = 8;
/// Up to this length, a word with one other letter is another word.
const SHORT_WORD: usize = 4;

struct Section {
    /// Such as `session.idle_reset.`, which begins with the path of each section around it.
    path: &'static str,
    /// How to say where it is.
    place: String,
    keys: Vec<&'static str>,
}

/// `known` are the keys of the section that has `key`.
pub(super) fn for_unknown_key(key: &str, known: &[&str]) -> String {
    if key.contains('\u{a0}') {
        return format!("it {}", yaml::NO_BREAK_SPACE);
    }
    if key.contains([':', '=', ' ']) {
        return "write `key: value`, with a space after the colon".to_owned();
    }
    if key.contains('.') {
        return "write the part after the dot on an indented line of its own".to_owned();
    }
    let all = sections();
    let own = all.iter().find(|section| section.keys == known).map(|section| section.path);
    if matches!(own, Some("" | "model." | "turn.")) && PARAMS.contains(&key) {
        return "to send it with each request, put it under `model.params`".to_owned();
    }
    // Wrong indentation moves a key into or out of a section, and not across to another.
    let is_related = |section: &&Section| match own {
        Some(own) => own.starts_with(section.path) || section.path.starts_with(own),
        None => section.path.is_empty(),
    };
    let related = || all.iter().filter(is_related);
    let places = related().filter(|section| section.keys.contains(&key));
    let places = places.map(|section| section.place.as_str()).collect::<Vec<_>>().join(" or ");
    match (nearest(key, known), places.is_empty()) {
        (Some(near), true) => format!("did you mean `{near}`?"),
        (Some(near), false) => format!("did you mean `{near}`, or to put it {places}?"),
        (None, false) => format!("did you mean to put it {places}?"),
        (None, true) => related()
            .filter_map(|section| Some((nearest(key, &section.keys)?, &section.place)))
            .min_by_key(|(near, _)| slips(key, near))
            .map_or_else(
                || format!("remove it, or use one of {}", list(known)),
                |(near, place)| format!("did you mean `{near}` {place}?"),
            ),
    }
}

pub(super) fn for_unknown_name(name: &str, known: &[&str]) -> String {
    let guess = nearest(name, known).map(|near| format!("did you mean `{near}`?"));
    guess.unwrap_or_else(|| format!("use one of {}", list(known)))
}

pub(super) fn nearest<'a>(word: &str, known: &[&'a str]) -> Option<&'a str> {
    let scored = known.iter().filter_map(|known| Some((slips(word, known)?, *known)));
    scored.min_by_key(|(slips, _)| *slips).map(|(_, known)| known)
}

/// How many slips make `word` of `known`. None if it is more likely another word.
fn slips(word: &str, known: &str) -> Option<usize> {
    let letters = |text: &str| text.to_lowercase().replace(['_', '-'], "");
    let (word, meant) = (letters(word), letters(known));
    if SYNONYMS.iter().any(|(theirs, ours)| *ours == known && letters(theirs) == word) {
        return Some(0);
    }
    let shared = word.chars().zip(meant.chars()).take_while(|(a, b)| a == b).count();
    let is_replacement = word.len() == meant.len() && strsim::levenshtein(&word, &meant) == 1;
    let slips = strsim::osa_distance(&word, &meant);
    let is_slip = match slips {
        0 => true,
        1 => meant.len() > SHORT_WORD || (shared > 0 && !is_replacement),
        // The beginning tells `min_` from `max_`, and `un` from its absence.
        2 => meant.len() >= LONG_WORD && shared >= 2,
        _ => false,
    };
    is_slip.then_some(slips)
}

fn sections() -> Vec<Section> {
    let platforms: Vec<_> = platform::names().iter().map(|name| format!("`{name}`")).collect();
    let under_platform = format!("under {}", platforms.join(" or "));
    let top_level_keys = top_level::key_names();
    let sections = [
        ("", "at the top level", top_level_keys.as_slice()),
        ("model.", "under `model`", keys_of::<model::Keys>()),
        ("transcription.", "under `transcription`", keys_of::<audio::TranscriptionKeys>()),
        ("speech.", "under `speech`", keys_of::<audio::SpeechKeys>()),
        ("attachments.", "under `attachments`", keys_of::<attachments::Keys>()),
        ("PLATFORM.", under_platform.as_str(), keys_of::<platform::Keys>()),
        ("PLATFORM.allow.", "under a platform's `allow`", keys_of::<access::RuleKeys>()),
        ("session.", "under `session`", keys_of::<session::Keys>()),
        ("session.idle_reset.", "under `session.idle_reset`", keys_of::<session::IdleKeys>()),
        ("turn.", "under `turn`", keys_of::<turn::Keys>()),
        ("mcp_servers.", "under a server's name in `mcp_servers`", keys_of::<servers::Keys>()),
        ("mcp_servers.sandbox.", "under a server's `sandbox`", keys_of::<servers::sandbox::Keys>()),
        ("episode.", "under `episode`", keys_of::<budget::EpisodeKeys>()),
        ("spend.", "under `spend`", keys_of::<budget::SpendKeys>()),
        ("memory.", "under `memory`", keys_of::<features::MemoryKeys>()),
        ("channel_history.", "under `channel_history`", keys_of::<features::HistoryKeys>()),
        // An agent's other keys are the top level's too.
        ("agents.", "under an agent's name in `agents`", &["where"]),
        ("schedules.", "under `schedules`", keys_of::<jobs::ScheduleKeys>()),
        ("jobs.", "under a job's name in `jobs`", keys_of::<jobs::Keys>()),
        ("http.", "under `http`", keys_of::<http::Keys>()),
        (
            "http.mcp_clients.",
            "under a client's name in `http.mcp_clients`",
            keys_of::<http::ClientKeys>(),
        ),
        ("http.hooks.", "under a hook's name in `http.hooks`", keys_of::<hooks::Keys>()),
        ("log.", "under `log`", keys_of::<log::Keys>()),
    ];
    let section = |(path, place, keys): (_, &str, &[_])| Section {
        path,
        place: place.to_owned(),
        keys: keys.to_vec(),
    };
    sections.into_iter().map(section).collect()
}
