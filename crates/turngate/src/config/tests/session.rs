use std::time::Duration;

use turngate_gateway::types::SessionSettings;

use super::{good, refused};

#[test]
fn each_key_reaches_the_settings_and_leaves_the_others_alone() {
    let (defaults, hours) = (SessionSettings::default(), Duration::from_hours);
    let cases = [
        ("", defaults),
        ("idle_reset: {}, retention: never", defaults),
        ("catch_up: 2h", SessionSettings { catch_up: hours(2), ..defaults }),
        ("retention: 90d", SessionSettings { retention: Some(hours(90 * 24)), ..defaults }),
        ("idle_reset: { group: Never }", SessionSettings { idle_reset_group: None, ..defaults }),
        (
            "idle_reset: { direct: 3600 }",
            SessionSettings { idle_reset_dm: Some(hours(1)), ..defaults },
        ),
    ];
    for (keys, expected) in cases {
        assert_eq!(good(&format!("session: {{ {keys} }}")).settings.session, expected, "{keys}");
    }
}

#[test]
fn a_mistake_names_its_key_and_the_fix() {
    let cases = [
        ("catch_up: never", ["session.catch_up", "should be a duration"]),
        ("retention: 0", ["session.retention", "`never`"]),
        ("idle_reset: 24h", ["session.idle_reset", "`group`, `direct`"]),
        ("idle_reset: { group: off }", ["session.idle_reset.group", "`never`"]),
        ("direct: 1h", ["session.direct", "under `session.idle_reset`"]),
    ];
    for (keys, parts) in cases {
        refused(&format!("session: {{ {keys} }}"), &[], &parts);
    }
}
