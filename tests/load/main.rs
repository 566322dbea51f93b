//! `cargo bench`: the release binary under load, among the loopback fakes.
//!
//! Name some of the parts to run only those, as in `cargo bench -- speed soak`. A part panics if a
//! message goes unanswered or is answered twice; its figures are for the reader to judge.

mod cost;
mod crowd;
mod history;
mod jobs;
mod limits;
mod search;
mod size;
mod soak;
mod speed;
mod stage;
mod tools;

use std::process::{Command, ExitCode};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use turngate_tests::process::BINARY_VARIABLE;
use turngate_tests::{FakeDiscord, FakeTelegram};

const PARTS: [&str; 9] =
    ["speed", "crowd", "limits", "history", "size", "jobs", "search", "tools", "soak"];

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let named: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    if let Some(unknown) = named.iter().find(|name| !PARTS.contains(&name.as_str())) {
        eprintln!("there is no part {unknown:?}; the parts are {}", PARTS.join(", "));
        return ExitCode::FAILURE;
    }
    let needs_binary = named != ["search"];
    if needs_binary && std::env::var_os(BINARY_VARIABLE).is_none() && !build_binary() {
        return ExitCode::FAILURE;
    }
    // The fake model holds a connection for each session.
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).expect("a new limit");

    // Discord's loads are the smaller ones because its limit sets their pace.
    let wanted = |part| named.is_empty() || named.iter().any(|name| name == part);
    if wanted("speed") {
        speed::run::<FakeTelegram>().await;
        speed::run::<FakeDiscord>().await;
    }
    if wanted("crowd") {
        crowd::run::<FakeTelegram>(&[1000, 2500, 5000, 10_000]).await;
        crowd::run::<FakeDiscord>(&[1000]).await;
    }
    if wanted("limits") {
        limits::run::<FakeTelegram>().await;
        limits::run::<FakeDiscord>().await;
    }
    if wanted("history") {
        history::run().await;
    }
    if wanted("size") {
        size::run().await;
    }
    if wanted("jobs") {
        jobs::idle().await;
        jobs::burst::<FakeTelegram>().await;
        jobs::burst::<FakeDiscord>().await;
        jobs::hooks().await;
    }
    if wanted("search") {
        search::run().await;
    }
    if wanted("tools") {
        tools::run().await;
    }
    if wanted("soak") {
        soak::run::<FakeTelegram>(100_000).await;
        soak::run::<FakeDiscord>(26_000).await;
    }
    ExitCode::SUCCESS
}

/// On its own, so that it has none of the features that only the fakes need.
fn build_binary() -> bool {
    let arguments = ["build", "--release", "--locked", "--package", "turngate"];
    Command::new(env!("CARGO")).args(arguments).status().is_ok_and(|status| status.success())
}
