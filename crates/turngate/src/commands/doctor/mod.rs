//! `turngate doctor`: tries everything that the configuration names, all at once.
//!
//! It stores nothing but a sandboxed server's home, and a running gateway does not notice it. Each
//! module here checks one part, and gives `Finding`s; `report` shows them.

mod account;
mod addresses;
mod agents;
mod folder;
mod guard;
mod models;
mod network;
mod offers;
mod platforms;
mod progress;
mod report;
mod servers;
mod service;
mod settings;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use futures::FutureExt;
use futures::future::{LocalBoxFuture, join_all};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use turngate_gateway::types::Catalogue;
use turngate_gateway::util::text::HumanDuration;

use self::account::Account;
use self::progress::Progress;
use self::report::{Check, Report};
use self::service::ServiceState;
use crate::config::{self, Config, Purpose};
use crate::support::finding::{Finding, Level};
use crate::support::output::OutputFormat;
use crate::support::signals::Signals;
use crate::support::{http_client, runtime};

/// The exit code by which a shell reports Ctrl-C.
const INTERRUPTED: u8 = 130;

#[derive(clap::Args, Clone, Copy)]
pub(crate) struct Args {
    /// How long to wait for the model, a platform or an MCP server
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = config::duration)]
    timeout: Duration,
    #[command(flatten)]
    format: OutputFormat,
}

/// What every check is given, and what the checks learn for the last ones, in `agents`, `guard` and `offers`.
struct DoctorContext<'a> {
    config: &'a Config,
    account: &'a Account,
    service: ServiceState,
    http: reqwest::Client,
    limit: Duration,
    stop: CancellationToken,
    /// The real window of each model whose server tells it, by the model's section.
    windows: RefCell<BTreeMap<String, usize>>,
    /// The servers that have listed their tools, with those.
    catalogue: RefCell<Catalogue>,
    /// The sections of the models that have answered.
    answering: RefCell<BTreeSet<String>>,
}

type Checking<'a> = LocalBoxFuture<'a, Vec<Finding>>;

pub(crate) fn run(path: Option<&Path>, args: Args) -> Result<ExitCode> {
    let config = config::load(path, Purpose::Serve)?;
    let account = account::become_owner(&config.data_dir)?;
    // MCP servers run as our user, and could otherwise read our environment from /proc.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let stop = CancellationToken::new();
    let checks = runtime::block_on(async {
        let mut signals = Signals::listen()?;
        let mut examination = Box::pin(examine(&config, &account, args.timeout, stop.clone()));
        tokio::select! {
            checks = &mut examination => return checks,
            () = signals.next() => {}
        }
        stop.cancel();
        examination.await
    })?;
    let report = Report::new(checks, stop.is_cancelled(), &config.settings.secrets);
    args.format.show(&report, Report::lines)?;
    Ok(if report.interrupted { INTERRUPTED } else { u8::from(!report.ok) }.into())
}

async fn examine(
    config: &Config,
    account: &Account,
    limit: Duration,
    stop: CancellationToken,
) -> Result<Vec<Check>> {
    let progress = Progress::start();
    let http = http_client::general()?;
    // The service is asked first, since whether it runs decides what the other checks may do.
    let service = progress.follow("service", ServiceState::ask(&config.data_dir)).await;
    let context = DoctorContext {
        config,
        account,
        service,
        http,
        limit,
        stop,
        windows: RefCell::default(),
        catalogue: RefCell::default(),
        answering: RefCell::default(),
    };
    let mut checks = vec![
        Check::new("configuration", settings::check(config)),
        Check::new("service", context.service.check(config)),
    ];
    if !config.proxies.is_empty() {
        checks.push(Check::new("proxy", network::check(&config.proxies).await));
    }
    let follow = async |(name, checking): (String, Checking<'_>)| {
        let mut findings = progress.follow(&name, checking).await;
        for finding in &mut findings {
            network::name_the_cause(finding, &config.proxies);
        }
        Check::new(name, findings)
    };
    checks.extend(join_all(context.checks().into_iter().map(follow)).await);
    checks.extend(agents::check(&context));
    checks.extend(guard::check(&config.settings, &context.catalogue.borrow()));
    checks.extend(join_all(offers::checks(&context).into_iter().map(follow)).await);
    Ok(checks)
}

impl DoctorContext<'_> {
    fn checks(&self) -> Vec<(String, Checking<'_>)> {
        let config = self.config;
        let mut checks =
            vec![("data folder".into(), self.bounded(Level::Fail, folder::check(self)))];
        if let Some(address) = config.http.listen
            && self.service.is_stopped()
        {
            checks.push(("http".into(), service::listen(address).boxed_local()));
        }
        for bot in config.bots.values() {
            let checking = self.bounded(Level::Fail, platforms::check(self, bot));
            checks.push((bot.platform().into(), checking));
            let mut used = addresses::used(&config.settings);
            used.retain(|address| address.place.platform == bot.platform());
            if !used.is_empty() {
                let checking = self.bounded(Level::Fail, addresses::check(bot, used));
                checks.push((format!("{} chats", bot.platform()), checking));
            }
        }
        for model in models::all(config) {
            checks.push((model.title.clone(), self.stoppable(models::check(self, model))));
        }
        if let Some(transcription) = &config.transcription {
            let checking = self.bounded(Level::Warn, models::transcription(self, transcription));
            checks.push(("transcription".into(), checking));
        }
        if let Some(speech) = &config.speech {
            checks.push(("speech".into(), self.bounded(Level::Warn, models::speech(self, speech))));
        }
        if let Some(folder) = &config.settings.save_attachments_to {
            checks.push((
                "attachments".into(),
                self.bounded(Level::Warn, folder::attachments(folder)),
            ));
        }
        // The servers' checks watch `stop` themselves, since they have processes to end.
        for server in &config.servers {
            checks
                .push((format!("mcp {}", server.name), servers::check(self, server).boxed_local()));
        }
        checks
    }

    /// Gives `check` the time limit. Running out of time is a finding of `timeout_level`.
    fn bounded<'a>(
        &'a self,
        timeout_level: Level,
        check: impl Future<Output = Vec<Finding>> + 'a,
    ) -> Checking<'a> {
        self.stoppable(async move {
            timeout(self.limit, check).await.unwrap_or_else(|_| {
                let text = format!("no answer came within {}", HumanDuration(self.limit));
                let fix = "check that it can be reached; if it is only slow, raise --timeout";
                vec![Finding::new(timeout_level, text, fix)]
            })
        })
    }

    fn stoppable<'a>(&'a self, check: impl Future<Output = Vec<Finding>> + 'a) -> Checking<'a> {
        let checking = self.stop.run_until_cancelled(Box::pin(check));
        checking.map(|found| found.unwrap_or_else(|| vec![Finding::interrupted()])).boxed_local()
    }
}
