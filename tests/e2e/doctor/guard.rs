//! What `doctor` makes of the servers' hints.

use serde_json::{Value, json};
use turngate_tests::FakeModel;
use turngate_tests::mcp::{FakeMcp, Mode, Over};

use super::Patient;

fn web_and_files() -> FakeMcp {
    let tool = |name: &str, reads: bool, is_open: bool| json!({ "name": name, "annotations": { "readOnlyHint": reads, "openWorldHint": is_open } });
    let kit = FakeMcp::start(Mode::default());
    kit.set_tools(vec![
        tool("fetch", true, true),
        tool("read", true, false),
        tool("save", false, false),
    ]);
    kit
}

#[tokio::test]
async fn the_guard_that_is_proposed_for_a_risky_agent_ends_the_warning() {
    let (model, kit) = (FakeModel::echo(), web_and_files());
    let agent = |tools: Value| json!({ "where": { "telegram": "everyone" }, "tools": tools });
    let patient = Patient::new(&model)
        .with("mcp_servers", json!({ "kit": kit.config(Over::Http) }))
        .with("tools", json!(["kit__read", "kit__save"]))
        .with(
            "agents",
            json!({ "risky": agent(json!(["kit__*"])), "reader": agent(json!(["kit__fetch"])) }),
        );
    let warnings = |report: &super::Report| {
        report.findings().filter(|(check, it)| *check == "guard" && it["level"] == "warn").count()
    };
    let report = patient.examine().await;
    report.says("guard", "warn", &["the agent risky", "(kit__fetch)", "(kit__save)"]);
    assert_eq!(warnings(&report), 1);
    let (_, warning) = report.findings().find(|(check, _)| *check == "guard").unwrap();
    let proposal = r#"untrusted: ["kit__fetch"], outbound: ["kit__fetch"]"#;
    assert!(warning["cure"].as_str().unwrap().contains(proposal), "{warning}");

    let guard = json!({ "untrusted": ["kit__fetch"], "outbound": ["kit__fetch", "kit__fech"] });
    let report = patient.with("guard", guard).examine().await;
    assert_eq!(warnings(&report), 0);
    report.says("guard", "ok", &["1 of 3 tools", "2 tools need approval"]);
    report.says("tools", "warn", &["guard.outbound has kit__fech", "nearest is kit__fetch"]);
}

#[tokio::test]
async fn notes_count_as_writes_and_what_the_guard_lacks_or_cannot_know_is_said() {
    let (model, kit, plain) = (FakeModel::echo(), web_and_files(), FakeMcp::start(Mode::default()));
    let mut approved = kit.config(Over::Http);
    approved["approval"] = "writes".into();
    let patient = Patient::new(&model)
        .with("mcp_servers", json!({ "kit": approved, "plain": plain.config(Over::Http) }))
        .with("tools", json!(["kit__*"]))
        .with("memory", json!({ "notes": true }));
    let report = patient.examine().await;
    report.says("guard", "warn", &["write without approval (remember)"]);
    report.says("guard", "ok", &["no hint says who writes the results of plain"]);
    let report = patient.with("guard", json!({ "untrusted": ["kit__fetch"] })).examine().await;
    report.says("guard", "warn", &["lacks tools", "outbound"]);
}
