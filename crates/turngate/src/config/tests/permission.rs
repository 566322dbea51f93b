use turngate_gateway::types::Approval;

use super::{good, refused, server, warnings_of};

#[test]
fn a_tool_may_loosen_what_its_server_demands() {
    let keys = "command: c, approval: always, access: admins, \
                tools: { t: { approval: never, access: everyone } }";
    let settings = &good(&server(keys)).settings.servers["s"];
    let (all, own) = (settings.rules, settings.tools["t"]);
    assert_eq!((all.approval, all.admins_only), (Some(Approval::Always), Some(true)));
    assert_eq!((own.approval, own.admins_only), (Some(Approval::Never), Some(false)));
}

#[test]
fn a_wrong_word_is_refused_with_the_right_ones() {
    refused(&server("command: c, approval: true"), &[], &["s.approval", "`writes`"]);
    let keys = "command: c, tools: { t: { access: admin } }";
    refused(&server(keys), &[], &["s.tools.t.access", "did you mean `admins`"]);
}

#[test]
fn tools_for_admins_are_warned_of_while_there_are_no_admins() {
    for keys in ["access: admins", "tools: { t: { access: admins } }"] {
        let text = server(&format!("command: c, {keys}"));
        assert!(warnings_of(&good(&text)).concat().contains("no platform has admins"), "{keys}");
        let admins = "telegram: { token: '1:a', allow: everyone, admins: { users: [1] } }";
        assert_eq!(good(&format!("{text}\n{admins}")).warnings, []);
    }
}

#[test]
fn with_pairing_nobody_needs_to_be_allowed() {
    assert_eq!(good("telegram: { token: '1:a', pairing: true }").warnings, []);
    assert_eq!(good("telegram: { token: '1:a', pairing: false }").warnings.len(), 1);
}
