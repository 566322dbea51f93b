use std::time::Duration;

use turngate_gateway::types::SessionSettings;

use super::{good, refused};

#[test]
fn each_key_reaches_the_settings_and_leaves_the_others_alone() {
    let (usual, hours) = (SessionSettings::default(), Duration::from_hours);
    let cases = [
        ("", usual),
        ("idle_reset: {}, retention: never", usual),
        ("catch_up: 2h", SessionSettings { catch_up: hours(2), ..usual }),
        ("retention: 90d", SessionSettings { retention: Some(hours(90 * 24)), ..usual }),
        ("idle_reset: { group: Never }", SessionSettings { idle_reset_group: None, ..usual }),
        (
            "idle_reset: { direct: 3600 }",
            SessionSettings { idle_reset_dm: Some(hours(1)), ..usual },
        ),
    ];
    for (keys, expected) in cases {
        assert_eq!(good(&format!("session: {{ {keys} }}")).settings.session, expected, "{keys}");
    }
}

#[test]
fn a_mistake_names_its_key_and_the_cure() {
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
