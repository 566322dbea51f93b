//! What is made of each gateway's settings. The files have the keys and forms that theirs have.

use std::fs;

use serde_json::{Value, json};

use super::{Draft, Imported, hermes, openclaw};

fn read(files: &[(&str, &str)]) -> Imported {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let read = if files[0].0 == "openclaw.json" { openclaw::read } else { hermes::read };
    read(Some(folder.path())).unwrap().0
}

fn from_hermes(settings: &str, env: &str) -> Imported {
    read(&[("config.yaml", settings), (".env", &env.replace(' ', "\n"))])
}

fn from_openclaw(settings: &str) -> Imported {
    read(&[("openclaw.json", &format!("{{ {settings} }}"))])
}

/// The only bot's `allow` and `deny`, without comments, and whether anything of them was left behind.
fn heard(imported: &Imported) -> (String, bool) {
    let rules = imported.bots[0].rules();
    let allow = rules.allow.iter().map(|line| line.split("  #").next().unwrap().to_owned());
    let deny = rules.denied_chats.iter().map(|chat| format!("deny {chat}"));
    let is_narrower = imported.left_behind.iter().any(|line| line.starts_with("Of who is heard"));
    (allow.chain(deny).collect::<Vec<_>>().join(" "), is_narrower)
}

#[test]
fn hermes_hears_nobody_new() {
    let telegram = [
        ("", "", "", false),
        ("", "TELEGRAM_ALLOWED_USERS=1,2", "{ users: [1, 2] }", false),
        ("TELEGRAM_ALLOWED_USERS: 1,2", "", "{ users: [1, 2] }", false),
        ("", "TELEGRAM_ALLOWED_USERS=1,@sam", "{ users: [1] }", true),
        ("", "TELEGRAM_ALLOWED_USERS=*", "", true),
        ("", "GATEWAY_ALLOW_ALL_USERS=true", "", true),
        ("telegram: { allow_from: [2, 3] }", "TELEGRAM_ALLOWED_USERS=1,2", "{ users: [2] }", false),
        ("telegram: { allow_from: [] }", "TELEGRAM_ALLOWED_USERS=1", "", false),
        (
            "platforms: { telegram: { extra: { allowed_chats: [-5] } } }",
            "TELEGRAM_ALLOWED_USERS=1",
            "{ users: [1], chats: [-5] }",
            false,
        ),
        ("", "TELEGRAM_ALLOWED_USERS=1 TELEGRAM_GROUP_ALLOWED_USERS=2", "{ users: [1] }", true),
        (
            "",
            "TELEGRAM_GROUP_ALLOWED_CHATS=-5,-6 TELEGRAM_ALLOWED_CHATS=-5",
            "{ chats: [-5] }",
            false,
        ),
        (
            "",
            "TELEGRAM_ALLOWED_USERS=1 TELEGRAM_IGNORED_THREADS=7",
            "{ users: [1], chats: [] }",
            true,
        ),
    ];
    let discord = [
        ("", "DISCORD_ALLOWED_USERS=<@!1>,sam GATEWAY_ALLOWED_USERS=2", "{ users: [1] }", true),
        (
            "DISCORD_ALLOWED_CHANNELS: 900000000000000001",
            "DISCORD_ALLOWED_ROLES=7",
            "{ roles: [7], channels: [900000000000000001] }",
            false,
        ),
        ("", "DISCORD_ALLOWED_CHANNELS=5", "", false),
        (
            "discord: { reactions: true }\nplatforms: { discord: { allow_from: [1] } }",
            "",
            "",
            false,
        ),
        (
            "discord: { ignored_channels: 5 }",
            "DISCORD_ALLOWED_USERS=1",
            "{ users: [1] } deny 5",
            false,
        ),
        (
            "discord: { ignored_channels: [staff] }",
            "DISCORD_ALLOWED_USERS=1",
            "{ users: [1], channels: [] }",
            true,
        ),
        (
            "",
            "DISCORD_ALLOWED_USERS=1 DISCORD_ALLOWED_CHANNELS=bots",
            "{ users: [1], channels: [] }",
            true,
        ),
    ];
    for (token, cases) in [("TELEGRAM", &telegram[..]), ("DISCORD", &discord)] {
        for (settings, env, rules, is_narrower) in cases {
            let imported = from_hermes(settings, &format!("{token}_BOT_TOKEN=t {env}"));
            assert_eq!(heard(&imported), ((*rules).into(), *is_narrower), "{settings} {env}");
        }
    }
    assert!(from_hermes("telegram: { enabled: off }", "TELEGRAM_BOT_TOKEN=t").bots.is_empty());
}

#[test]
fn openclaw_hears_nobody_new() {
    let telegram = [
        ("", "{ users: [1, 2], chats: [] }", false),
        ("dmPolicy: 'disabled'", "", false),
        ("dmPolicy: 'something new'", "", false),
        ("direct: { '2': { enabled: false } }", "{ users: [1], chats: [] }", true),
        ("groups: { '*': {} }", "{ users: [1, 2] }", false),
        ("groups: { '*': {} }, groupPolicy: 'disabled'", "{ users: [1, 2], chats: [] }", false),
        ("groups: { '*': {}, '-5': { enabled: false } }", "{ users: [1, 2] } deny -5", false),
        (
            "groups: { '*': {}, '-5': { allowFrom: [1] } }",
            "{ users: [1], chats: [-5] } { users: [2], chats: [] }",
            true,
        ),
        ("groups: { '-5': {} }, groupAllowFrom: [1, 2, 3]", "{ users: [1, 2], chats: [-5] }", true),
        (
            "groups: { '-5': { groupPolicy: 'open' } }",
            "{ chats: [-5] } { users: [1, 2], chats: [] }",
            false,
        ),
        (
            "groups: { '-5': { topics: { '7': { enabled: false } } } }",
            "{ users: [1, 2], chats: [] } deny -5",
            true,
        ),
        (
            "accounts: { default: { allowFrom: ['*'] } }, groups: { '-5': {} }",
            "{ users: [1, 2], chats: [-5] }",
            false,
        ),
        ("groupPolicy: 'open'", "{ users: [1, 2] }", true),
        (
            "accounts: { default: { allowFrom: [1] }, other: { allowFrom: [9] } }",
            "{ users: [1], chats: [] }",
            false,
        ),
    ];
    let discord = [
        ("dm: { enabled: false }, guilds: { '8': {} }", "{ guilds: [8] }", false),
        (
            "guilds: { '8': { users: [1, 2], roles: [7] } }",
            "{ users: [1, 2], roles: [7], guilds: [8] }",
            false,
        ),
        (
            "guilds: { '8': { users: [1, 2], channels: { '5': {}, '6': { enabled: false } } } }",
            "{ users: [1, 2], channels: [5] } deny 6",
            false,
        ),
        (
            "guilds: { '8': { channels: { '*': {}, staff: { enabled: false } } } }",
            "{ users: [1, 2], channels: [] }",
            true,
        ),
        (
            "guilds: { '*': { users: [1, 2] }, '8': { channels: { '5': { users: [1, 2] } } } }",
            "{ users: [1, 2], channels: [5] }",
            true,
        ),
        ("guilds: { 'my-server': {} }", "{ users: [1, 2], channels: [] }", true),
    ];
    for (platform, cases) in [("telegram", &telegram[..]), ("discord", &discord)] {
        for (keys, rules, is_narrower) in cases {
            let bot = format!("token: 't', allowFrom: [1, '{platform}:2'], {keys}");
            let imported = from_openclaw(&format!("channels: {{ {platform}: {{ {bot} }} }}"));
            assert_eq!(heard(&imported), ((*rules).into(), *is_narrower), "{keys}");
        }
    }
}

/// The keys that say which tools of the server `notes` the model gets.
fn tools_of_notes(imported: &Imported) -> Value {
    let mut keys = imported.servers.iter().find(|it| it.name == "notes").unwrap().keys.clone();
    keys.retain(|key, _| key != "command" && key != "timeout");
    keys.into()
}

#[test]
fn a_tool_that_was_hidden_stays_hidden() {
    let off = json!({ "enabled": false });
    for (settings, expected) in [
        ("platform_toolsets: { telegram: [web, notes], discord: [no_mcp] }", &json!({})),
        ("platform_toolsets: { telegram: [other] }", &off),
        ("platform_toolsets: { telegram: [unset] }", &off),
        ("platform_toolsets: { telegram: [no_mcp] }", &off),
        ("agent: { disabled_toolsets: [mcp-notes] }", &off),
    ] {
        let servers = "mcp_servers: { notes: { command: c }, other: { command: c }, unset: { url: '${NO_SUCH}' } }";
        let imported = from_hermes(&format!("{servers}\n{settings}"), "TELEGRAM_BOT_TOKEN=t");
        assert_eq!(tools_of_notes(&imported), *expected, "{settings}");
    }
    for (settings, expected) in [
        ("tools: { profile: 'coding', deny: ['exec', 'web_*'] }", &json!({})),
        ("tools: { profile: 'minimal', alsoAllow: ['bundle-mcp'] }", &json!({})),
        ("tools: { profile: 'minimal' }", &off),
        ("tools: { allow: ['read'] }", &off),
        ("tools: { deny: ['Notes*'] }", &off),
        ("tools: { deny: ['NOTES__A-b'] }", &json!({ "exclude": ["a?b", "A?b"] })),
        (
            "tools: { allow: ['notes__read*'], deny: ['*secret*'] }",
            &json!({ "include": ["read*"], "exclude": ["*secret*"] }),
        ),
        ("agents: { entries: { main: { tools: { deny: ['group:plugins'] } } } }", &off),
        ("agents: { defaults: { sandbox: { mode: 'non-main' } } }", &off),
        ("bindings: [{ agentId: 'family' }]", &off),
        (
            "channels: { telegram: { botToken: 't', groups: { '-5': { tools: { deny: ['*'] } } } } }",
            &off,
        ),
    ] {
        let imported = from_openclaw(&format!(
            "mcp: {{ servers: {{ notes: {{ command: 'c' }} }} }}, {settings}"
        ));
        assert_eq!(tools_of_notes(&imported), *expected, "{settings}");
    }
}

#[test]
fn a_key_goes_only_to_the_server_that_it_was_for() {
    let env = "OPENAI_API_KEY=openai OPENROUTER_API_KEY=router ANTHROPIC_API_KEY=sk-ant-oat01 LAB=\"la$b\"";
    let lab = "custom_providers: [{ name: My Lab, base_url: 'http://lab', key_env: LAB, api_mode: anthropic_messages }]";
    for (model, expected) in [
        ("m", "openai https://openrouter.ai/api/v1 router"),
        ("{ default: m, provider: openai-api }", "openai https://api.openai.com/v1 openai"),
        ("{ default: m, provider: custom, base_url: 'http://gpu/v1' }", "openai http://gpu/v1 "),
        (
            "{ default: m, base_url: 'http://gpu/v1', api_key: '${LAB}' }",
            "openai http://gpu/v1 la$b",
        ),
        ("{ default: m, provider: 'custom:my-lab' }", "anthropic http://lab/v1 la$b"),
        (
            "{ default: m, provider: openrouter, base_url: 'http://old/v1', api_key: old }",
            "openai https://openrouter.ai/api/v1 router",
        ),
        (
            "{ default: m, provider: openai-api, base_url: 'https://openrouter.ai/api/v1' }",
            "openai https://api.openai.com/v1 openai",
        ),
        ("{ default: m, provider: anthropic }", "login cannot be carried over"),
        ("{ default: m, provider: nous, base_url: 'http://gpu/v1' }", "does not know the provider"),
    ] {
        let imported = from_hermes(&format!("model: {model}\n{lab}"), env);
        match imported.model {
            Some(it) => assert_eq!(
                format!("{} {} {}", it.provider, it.base_url, it.key.unwrap_or_default()),
                expected
            ),
            None => {
                assert!(imported.no_model.unwrap().contains(expected), "{model}");
            }
        }
    }
}

#[test]
fn openclaws_includes_and_references_are_followed() {
    let imported = read(&[
        (
            "openclaw.json",
            "{ // mine\n $include: ['parts/a.json5'], agents: { defaults: { model: 'fast', \
          models: { 'ollama/q': { alias: 'fast' } } } }, channels: { telegram: { tokenFile: 'token' } } }",
        ),
        (
            "parts/a.json5",
            "{ channels: { discord: { token: { source: 'file', id: '/bots/d' } } }, \
          secrets: { providers: { default: { path: 'keys.json' } } } }",
        ),
        ("token", "\u{feff}1:a\r\n"),
        ("keys.json", r#"{ "bots": { "d": "Bot d" } }"#),
    ]);
    assert_eq!(imported.bots.iter().map(|it| &it.token).collect::<Vec<_>>(), ["1:a", "d"]);
    assert_eq!(imported.model.unwrap().base_url, "http://127.0.0.1:11434/v1");
}

#[test]
fn no_secret_of_a_server_stands_in_the_configuration() {
    let servers = r#"mcp_servers:
      a: { command: c, env: { PIN: 77001, DB: "Server=db;Pwd=77002" }, args: [--password, 77003, plain] }
      b: { command: sh, args: [-c, "API_TOKEN=77004 run", '{"key":"77005abc-1234-1234-1234-123456789abc"}'] }
      c: { url: "http://h/hooks/TSEVENSEVENzeroZEROsixABCDEF" }"#;
    let mut draft =
        Draft::new("/srv/bot/config.yaml".as_ref(), Some("/srv/data".as_ref())).unwrap();
    (draft.model.name, draft.model.key) = ("m".into(), "key-77007-of-the-model".into());
    let files = [("config.yaml", servers), ("SOUL.md", "Your key is key-77007-of-the-model.")];
    read(&files).add_to(&mut draft);
    let yaml = draft.render().yaml;
    assert!(!yaml.contains("7700") && !yaml.contains("SEVEN") && yaml.contains("plain"), "{yaml}");
    assert_eq!(draft.load().unwrap().servers.len(), 3);
}

#[test]
fn what_is_left_behind_is_named_and_never_quoted() {
    let imported = from_hermes(
        "telegram: { a_new_rule: hush }\nbrowser: { key: hush }\nmcp_servers: { s: { command: c, sampling: { a: hush } } }",
        "TELEGRAM_BOT_TOKEN=t SLACK_BOT_TOKEN=hush",
    );
    let left = imported.left_behind.concat();
    for name in ["a_new_rule", "browser", "sampling", "SLACK_BOT_TOKEN"] {
        assert!(left.contains(name) && !left.contains("hush"), "{left}");
    }
}
