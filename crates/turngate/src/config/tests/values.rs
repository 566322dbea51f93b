use std::path::Path;
use std::time::Duration;
use turngate_mcp::Transport;

use super::{Purpose, complete, good, load, load_at, refused, server, warnings_of};

#[test]
fn durations_have_a_unit_or_are_few_seconds() {
    let cases = [
        ("500ms", 500),
        ("30s", 30_000),
        ("1.5s", 1500),
        ("5m", 300_000),
        ("5 min", 300_000),
        ("1m30s", 90_000),
        ("1h", 3_600_000),
        ("90d", 7_776_000_000),
        ("45", 45_000),
        ("'45'", 45_000),
        ("0.5", 500),
        ("3600", 3_600_000),
    ];
    for (written, millis) in cases {
        let turn = good(&format!("turn: {{ timeout: {written} }}")).settings.turn;
        assert_eq!(turn.timeout, Duration::from_millis(millis), "{written}");
    }
    let cases = [
        ("3601", "add the unit"),
        ("1e300", "add the unit"),
        ("0", "at least 1ms"),
        ("0s", "at least 1ms"),
        ("5us", "at least 1ms"),
        ("3651d", "at most 3650d"),
        ("99999999999999999999h", "such as"),
        ("-5s", "such as"),
        ("-5", "such as"),
        ("'1,500ms'", "such as"),
        ("5mo", "such as"),
        ("never", "such as"),
        ("inf", "such as"),
        ("nan", "such as"),
        ("true", "such as"),
        ("[5s]", "such as"),
    ];
    for (written, fix) in cases {
        refused(&format!("turn: {{ timeout: {written} }}"), &[], &["turn.timeout: ", fix]);
    }
}

#[test]
fn counts_are_whole_and_positive() {
    let keys =
        ["max_rounds", "max_tool_calls", "max_attempts", "max_concurrent", "max_result_chars"];
    for key in keys {
        for written in ["0", "-1", "1.6", "128.000", "yes", "true", "''", "8k", "1000000001", "[1]"]
        {
            refused(&format!("turn: {{ {key}: {written} }}"), &[], &[&format!("turn.{key}: ")]);
        }
    }
    assert_eq!(good("turn: { max_concurrent: 10_000 }").settings.turn.max_concurrent, 10_000);
}

#[test]
fn results_are_cut_to_a_small_context_unless_told_otherwise() {
    let limit = |text: &str| good(text).settings.turn.max_result_chars;
    let small = "model: { name: m, context_tokens: 4096 }";
    assert_eq!(limit("turn:\nlog:\nmcp_servers:\ndiscord:"), 30_000);
    assert_eq!(limit(small), 4096);
    assert_eq!(limit(&format!("{small}\nturn: {{ max_result_chars: 9000 }}")), 9000);
}

#[test]
fn a_command_gets_what_was_written() {
    let keys = "command: /opt/my tools/run, args: [--port, 8080, true, no, '1.10', ' ', ''], \
                env: { Mixed.Case: 1 }, cwd: ./work";
    let Transport::Stdio { command, args, env, cwd, .. } =
        good(&server(keys)).servers.remove(0).transport
    else {
        panic!("not stdio");
    };
    assert_eq!(command, "/opt/my tools/run");
    assert_eq!(args, ["--port", "8080", "true", "no", "1.10", " ", ""]);
    assert_eq!(env, [("Mixed.Case".to_owned(), "1".to_owned())].into());
    assert_eq!(cwd.unwrap(), Path::new("/srv/bot/work"));
}

#[test]
fn a_server_that_is_switched_off_need_not_work() {
    for switch in ["disabled: true", "enabled: no", "disabled: 1, enabled: false"] {
        let config = good(&server(&format!("type: sse, url: 'http://h', {switch}")));
        assert!(config.servers.is_empty() && config.settings.servers.is_empty());
    }
}

#[test]
fn an_empty_include_offers_nothing() {
    assert_eq!(good(&server("command: c")).servers[0].include, ["*"]);
    for empty in ["", "[]", "''"] {
        let config = good(&server(&format!("command: c, include: {empty}")));
        assert!(config.servers[0].include.is_empty());
        assert!(warnings_of(&config).concat().contains("mcp_servers.s.include: is empty"));
    }
}

#[test]
fn the_data_folder_follows_the_file() {
    let data_dir = |text| load(text, &[("HOME", "/home/ann")]).unwrap().data_dir;
    assert_eq!(data_dir("data_dir: data"), Path::new("/srv/bot/data"));
    assert_eq!(data_dir("data_dir: /data"), Path::new("/data"));
    assert_eq!(data_dir("data_dir: ~/data"), Path::new("/home/ann/data"));
    let system =
        load_at(Path::new("/etc/turngate/config.yaml"), &complete(""), Purpose::Serve, &[]);
    assert_eq!(system.unwrap().data_dir, Path::new("/var/lib/turngate"));
}
