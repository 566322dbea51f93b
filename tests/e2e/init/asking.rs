//! `turngate init` at a terminal, which util-linux's `script` provides.

use std::io::{Read, Write};
use std::path::Path;
use std::process::Stdio;

use turngate_tests::process::binary;
use turngate_tests::telegram::Method;
use turngate_tests::{ALICE, FakeChat, FakeModel, FakeTelegram, Log, Room, STRANGER, discord};

use super::{Home, Running, run};

const DOWN: &str = "j";

struct Session {
    script: Running,
    screen: Log<u8>,
    seen: usize,
}

impl Session {
    fn start(home: &Home, args: &[String]) -> Self {
        let words: Vec<_> = args.iter().map(|arg| format!("'{arg}'")).collect();
        Self::of(home, &format!("'{}' {}", binary().display(), words.join(" ")))
    }

    fn of(home: &Home, line: &str) -> Self {
        let line = format!("{line}; echo \"exit $?.\"");
        let mut script = home.program("script");
        script.args(["-qfc", &line, "/dev/null"]).env("TERM", "xterm").env("NO_COLOR", "1");
        let mut script = script
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("util-linux's script");
        let (mut output, screen) = (script.stdout.take().expect("a piped stdout"), Log::default());
        let copy = screen.clone();
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = output.read(&mut bytes) {
                bytes[..count].iter().for_each(|byte| copy.push(*byte));
            }
        });
        Self { script: Running(script), screen, seen: 0 }
    }

    /// With the model's key and name given, and these flags.
    fn past_the_model(home: &Home, flags: &[&str]) -> Self {
        let mut args = home.confined(&home.base_url());
        args.extend([format!("--api-key={}", FakeModel::KEY), "--model=m".into()]);
        args.extend(flags.iter().map(|flag| (*flag).to_owned()));
        Self::start(home, &args)
    }

    async fn see(&mut self, text: &str) {
        let is_it = |window: &[u8]| window == text.as_bytes();
        let look = |all: &[u8]| all[self.seen..].windows(text.len()).position(is_it);
        self.seen += self.screen.until(text, look).await + text.len();
    }

    async fn answer(&mut self, question: &str, keys: &str) {
        self.see(question).await;
        write!(self.script.0.stdin.as_ref().expect("a piped stdin"), "{keys}\r")
            .expect("typed keys");
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the screen:\n{}", String::from_utf8_lossy(&self.screen.all()));
        }
    }
}

#[tokio::test]
async fn slips_are_retyped_a_stranger_is_declined_and_the_first_dm_is_answered_once() {
    let home = Home::new();
    home.telegram.say(STRANGER, Room::Direct(STRANGER), "\x1b]0;title\x07 it is me");
    let mut session = Session::start(&home, &home.confined(&home.base_url()));
    session.answer("API key", "sk-wrong").await;
    session.answer("The model's name", FakeModel::NAME).await;
    session.answer("Type the key again", "").await;
    session.answer("API key", &format!(" '{}' ", FakeModel::KEY)).await;
    session.answer("Where will you talk", "").await;
    session.answer("Token", "1:wrong").await;
    session.see("Telegram refused the token").await;
    session.answer("Type the token again", "").await;
    session.answer("Token", &format!("“{}”", FakeTelegram::TOKEN.replace(':', ": "))).await;
    session.answer("I will send it", "").await;
    session.see(&STRANGER.0.to_string()).await;
    session.answer("Is that you?", "").await;
    session.see("a direct message now").await;
    home.telegram.say(ALICE, Room::Direct(ALICE), "hello");
    session.see(&ALICE.0.to_string()).await;
    session.answer("Is that you?", "y").await;
    session.see("exit 0.").await;
    assert!(!session.screen.all().contains(&7));
    assert!(home.read("config.yaml").contains(&format!("users: [{}]", ALICE.0)));

    let _gateway = home.start();
    home.telegram.posts(Room::Direct(ALICE), 1).await;
    let shown = home.telegram.shown();
    let visible = |all: &[_]| turngate_tests::chat::visible(all, Room::Direct(ALICE));
    shown.until("the answer", |all| (visible(all) == ["heard hello"]).then_some(())).await;
    let asked = home.model.requests.all();
    assert_eq!(asked.iter().filter(|asked| asked.last_said().contains("hello")).count(), 1);
}

#[tokio::test]
async fn discord_shows_its_invite_link_and_learns_the_operator() {
    let home = Home::new();
    let mut session = Session::past_the_model(&home, &["--discord-token", discord::TOKEN]);
    session.see("oauth2/authorize").await;
    session.answer("I will send it", "").await;
    session.see("a direct message now").await;
    home.discord.say(ALICE, Room::Direct(ALICE), "hello");
    session.answer("Is that you?", "y").await;
    session.see("gets no answer").await;
    session.see("exit 0.").await;
    assert!(home.read("config.yaml").contains(&format!("users: [{}]", ALICE.0)));
}

#[tokio::test]
async fn a_refused_token_may_be_kept_or_end_the_setup() {
    let home = Home::new();
    let mut session = Session::past_the_model(&home, &["--telegram-token=1:wrong"]);
    session.answer("Quit", &DOWN.repeat(3)).await;
    session.see("exit 1.").await;
    assert!(!home.path("").exists());

    let mut session = Session::past_the_model(&home, &["--telegram-token=1:wrong"]);
    session.answer("Keep it", &DOWN.repeat(2)).await;
    session.answer("I will type", "").await;
    session.answer("Your id", "42").await;
    session.see("exit 0.").await;
    assert!(home.read("secrets.env").contains("TELEGRAM_BOT_TOKEN=1:wrong\n"));

    let before = home.read("config.yaml");
    let mut session = Session::past_the_model(&home, &[]);
    session.answer("Replace it?", "").await;
    session.see("exit 1.").await;
    assert_eq!(home.read("config.yaml"), before);
}

#[tokio::test]
async fn a_yes_for_the_configuration_is_no_yes_for_a_secret() {
    let home = Home::new();
    home.write("config.yaml", "# by hand\n");
    home.write("secrets.env", "MODEL_API_KEY=older\n");
    for (answer, exit, is_kept) in [("n", "exit 1.", true), ("y", "exit 0.", false)] {
        let flags = ["--telegram-users=42", "--telegram-token", FakeTelegram::TOKEN];
        let mut session = Session::past_the_model(&home, &flags);
        session.answer("Replace it?", "y").await;
        session.see("another MODEL_API_KEY").await;
        session.answer("Replace it?", answer).await;
        session.see(exit).await;
        assert_eq!(home.read("secrets.env").contains("older"), is_kept);
        assert_eq!(home.read("config.yaml") == "# by hand\n", is_kept);
    }
}

#[tokio::test]
async fn beside_a_running_gateway_telegram_is_not_polled() {
    let home = Home::new();
    run(&mut home.init()).ended(0, &[]);
    let _gateway = home.start();
    home.telegram.called(Method::GetUpdates, 2).await;
    let flags = ["--force", "--telegram-token", FakeTelegram::TOKEN];
    let mut session = Session::past_the_model(&home, &flags);
    session.answer("I will type", "").await;
    session.answer("Your id", "42").await;
    session.see("exit 0.").await;
    assert!(!String::from_utf8_lossy(&session.screen.all()).contains("I will send it"));
}

#[tokio::test]
async fn plain_turngate_offers_init_only_at_a_terminal() {
    let mut plain = format!("'{}'", binary().display());
    if Path::new("/etc/turngate").exists() {
        // This machine's own configuration would be run, so an empty folder is laid over it.
        let hide = r#"mount -t tmpfs none /etc/turngate && exec "$0""#;
        plain = format!("unshare --map-root-user --mount sh -c '{hide}' {plain}");
    }
    let home = Home::new();
    run(home.program("sh").args(["-c", &plain])).ended(78, &["does not exist", "turngate init"]);
    let mut session = Session::of(&home, &plain);
    session.answer("Set one up now?", "n").await;
    session.see("exit 78.").await;
    let mut session = Session::of(&home, &plain);
    session.answer("Set one up now?", "").await;
    session.see("Who serves the model?").await;
}
