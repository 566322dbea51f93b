use std::fs;

use turngate_gateway::types::{
    ChannelHistory, Id, LinesFrom, Listen, MemorySettings, Rank, ToolSearch,
};

use super::{Purpose, complete, good, load_at, refused, warnings_of};

#[test]
fn each_is_off_until_it_is_written() {
    for text in [
        "",
        "memory:\ncommands:\nlisten:\nthreads:\nskills:\nagents:",
        "memory: off\nchannel_history: false\nskills: off\nschedules: no",
    ] {
        let settings = good(text).settings;
        assert_eq!((settings.memory, settings.channel_history), (MemorySettings::default(), None));
        assert_eq!(
            (settings.tools, settings.listen, settings.threads),
            (None, Listen::Mentions, false)
        );
        assert!(settings.skills.is_empty() && settings.commands.is_empty());
        assert!(settings.agents.is_empty() && settings.schedules.is_none());
    }
}

#[test]
fn each_reaches_the_settings() {
    let settings = good(
        "memory: { notes: yes, max_chars: 4_000 }\n\
         channel_history: { from: Allowed, recent: '20' }\n\
         commands: { /Model: admins, new: trusted, help: everyone }\n\
         tools: 'a__*, b__c'\nlisten: all\nthreads: on\n\
         spend: { turns_per_user_per_hour: 20, turns_per_user_per_day: 100 }\n\
         discord: { token: t, deny: { users: [1], channels: [2], chats: [3], guilds: [4] } }",
    )
    .settings;
    assert_eq!(settings.memory, MemorySettings { notes: true, search: false, max_chars: 4000 });
    assert_eq!(
        settings.channel_history,
        Some(ChannelHistory { from: LinesFrom::Allowed, recent: 20 })
    );
    let commands = [("help", Rank::Member), ("model", Rank::Admin), ("new", Rank::Trusted)];
    assert_eq!(settings.commands, commands.map(|(name, rank)| (name.to_owned(), rank)).into());
    assert_eq!(settings.tools.unwrap(), ["a__*", "b__c"]);
    assert_eq!((settings.listen, settings.threads), (Listen::All, true));
    assert_eq!(settings.spend.turns_per_user_per_hour, Some(20));
    assert_eq!(settings.spend.turns_per_user_per_day, Some(100));
    let access = &settings.access["discord"];
    assert_eq!(access.deny.users, [Id::new(1)].into());
    assert_eq!(access.deny_places.chats, [Id::new(2), Id::new(3)].into());
    assert_eq!(access.deny_places.guilds, [Id::new(4)].into());

    let memory = good("memory: true").settings.memory;
    assert!(memory.notes && memory.search);
    let history = good("channel_history: { from: everyone, recent: 0 }").settings.channel_history;
    assert_eq!(history, Some(ChannelHistory { from: LinesFrom::Everyone, recent: 0 }));
    for (word, switch) in
        [("on", ToolSearch::On), ("false", ToolSearch::Off), ("Auto", ToolSearch::Auto)]
    {
        assert_eq!(good(&format!("tool_search: {word}")).settings.tool_search, switch);
    }
    assert_eq!(good("tools:").settings.tools, Some(Vec::new()));
}

#[test]
fn a_mistake_names_its_key_and_the_fix() {
    for (text, expected) in [
        ("memory: { note: true }", "memory.note: unknown key; did you mean `notes`?"),
        ("memory: { max_chars: 200000 }", "memory.max_chars: is too many"),
        ("notes: true", "did you mean to put it under `memory`?"),
        ("channel_history: true", "channel_history.from: is missing; write whose"),
        ("channel_history:", "channel_history.from: is missing"),
        ("channel_history: { from: all }", "should be one of `allowed`, `everyone`"),
        (
            "channel_history: { from: allowed, recent: 201 }",
            "recent: is too many; write at most 200",
        ),
        ("channel_history: { from: allowed, recent: -1 }", "recent: should be 0 or more"),
        ("commands: { modle: admins }", "commands.modle: is no command; did you mean `model`?"),
        ("commands: { new: admin }", "did you mean `admins`?"),
        ("commands: { new: '${WHO:-}' }", "commands.new: should be `everyone`, `trusted` or"),
        ("commands: { new: admins, /new: everyone }", "is written twice"),
        ("listen: mention", "did you mean `mentions`?"),
        ("listen: 127.0.0.1:8787", "did you mean to put it under `http`?"),
        ("tool_search: always", "tool_search: should be"),
        ("mcp_servers: { s: { command: x, defer: soon } }", "s.defer: "),
        ("model: { name: m, price: { input: 1, output: 1, cache: 1 } }", "did you mean `cached`?"),
        ("tools: true", "tools: should be a list"),
        ("skills: [gone]", "skills: cannot read entry 1, the folder /srv/bot/gone"),
        ("spend: { turns_per_user_per_day: 0 }", "turns_per_user_per_day: is zero"),
        ("telegram: { token: t, deny: { guilds: [1] } }", "deny.guilds: exists only on Discord"),
    ] {
        refused(text, &[], &[expected]);
    }
}

#[test]
fn skills_are_found_beside_the_file_and_at_home_and_a_broken_one_is_a_warning() {
    let root = tempfile::tempdir().unwrap();
    for (folder, text) in [
        ("bot/skills/refunds", "---\ndescription: Use when: asked\n---\n"),
        ("bot/skills/broken", "No front matter."),
        ("home/shared/rules", "---\ndescription: The rules\n---\n"),
    ] {
        fs::create_dir_all(root.path().join(folder)).unwrap();
        fs::write(root.path().join(folder).join("SKILL.md"), text).unwrap();
    }
    let text = "skills: [skills, ~/shared, ./skills/]\nagents:\n\
                \x20 same: { where: { telegram: { chats: [1] } } }\n\
                \x20 own: { where: { telegram: { chats: [2] } }, skills: ~/shared }\n\
                \x20 none: { where: { telegram: { chats: [3] } }, skills: [] }";
    let (file, home) = (root.path().join("bot/config.yaml"), root.path().join("home"));
    let env = [("HOME", home.to_str().unwrap())];
    let config = load_at(&file, &complete(text), Purpose::Serve, &env).unwrap();
    let names = config.settings.of_all_agents().map(|settings| {
        settings.skills.iter().map(|skill| skill.name.as_str()).collect::<Vec<_>>().join(" ")
    });
    assert_eq!(names.collect::<Vec<_>>(), ["refunds rules", "refunds rules", "rules", ""]);
    let warnings = warnings_of(&config);
    assert!(
        matches!(&warnings[..], [it] if it.contains("skills/broken/SKILL.md does not")),
        "{warnings:?}"
    );
}

#[test]
fn a_skill_that_the_file_lies_within_is_refused() {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir_all(root.path().join("bot/etc")).unwrap();
    fs::write(root.path().join("bot/SKILL.md"), "---\ndescription: All\n---\n").unwrap();
    for (file, folder) in [("bot/config.yaml", "."), ("bot/etc/config.yaml", "../..")] {
        let text = complete(&format!("skills: [{folder}]"));
        let error = load_at(&root.path().join(file), &text, Purpose::Serve, &[]).err().unwrap();
        assert!(error.contains("read this file and its secrets"), "{error}");
    }
}
