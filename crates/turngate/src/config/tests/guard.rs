//! `guard` and `approvers`.

use turngate_gateway::types::Guard;

use super::{good, refused, server, warnings_of};

fn with_server(guard: &str) -> String {
    format!("{}\nguard: {guard}", server("command: c"))
}

#[test]
fn a_guard_is_a_switch_or_lists() {
    let guard = |written: &str| good(&with_server(written)).settings.guard;
    assert_eq!(guard("off"), None);
    for written in ["on", "true", "{}", ""] {
        assert_eq!(guard(written), Some(Guard::default()), "{written}");
    }
    let listed =
        Guard { untrusted: vec!["s__a".into(), "s__b*".into()], outbound: vec!["s__*".into()] };
    assert_eq!(guard("{ untrusted: [s__a, 's__b*'], outbound: 's__*' }"), Some(listed));
}

#[test]
fn a_mistake_never_weakens_a_guard_in_silence() {
    refused(&with_server("{ untrustd: [s__a] }"), &[], &["did you mean `untrusted`"]);
    refused(&with_server("'${UNSET:-}'"), &[], &["guard"]);
    refused(&server("command: c, approvers: admin"), &[], &["approvers", "admins"]);
    let warnings = warnings_of(&good(&with_server("{ untrusted: [web__fetch] }")));
    assert!(warnings.iter().any(|it| it.contains("web__fetch, which names no")), "{warnings:?}");
}
