//! What the gateway is handed and can ask about a channel, against a Discord on loopback.
#![cfg(test)]

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use turngate_discord::{Discord, NAME};
use turngate_gateway::ports::{
    CatchUp, Chat, HistoryQuery, Intake, NotAccepted, Outgoing, Rejected, Sent,
};
use turngate_gateway::types::command::{CommandSpec, TABLE};
use turngate_gateway::types::{Health, Id, Line, Membership, Message, Place, PlaceKind, ReplyTo};
use turngate_tests::discord::{
    BOT, BOT_ROLE, CATEGORY, CHANNEL, FakeDiscord, Fault, GUILD, Route, TOKEN, channel, thread,
};
use turngate_tests::{ALICE, BOB, FakeChat, Log, Person, Room};

#[derive(Clone, Debug)]
struct Handed {
    message: Message,
    membership: Membership,
    /// Whether a bot wrote it. None if it addressed ours.
    overheard: Option<bool>,
}

#[derive(Default)]
struct Inbox {
    overhears: AtomicBool,
    handed: Log<Handed>,
}

#[async_trait]
impl Intake for Inbox {
    fn allows(&self, _: &Message, _: &Membership) -> bool {
        true
    }

    async fn receive(&self, message: Message, membership: Membership) -> Result<(), NotAccepted> {
        self.handed.push(Handed { message, membership, overheard: None });
        Ok(())
    }

    fn overhears(&self, _: &str) -> bool {
        self.overhears.load(Ordering::Relaxed)
    }

    fn may_answer(&self, _: &Message, _: &Membership) -> bool {
        true
    }

    async fn overhear(
        &self,
        message: Message,
        membership: Membership,
        is_by_bot: bool,
    ) -> Result<(), NotAccepted> {
        self.handed.push(Handed { message, membership, overheard: Some(is_by_bot) });
        Ok(())
    }

    fn press(&self, _: &Message, _: &Membership) -> &'static str {
        unreachable!("nobody presses")
    }

    fn suggest(&self, _: &Message, _: &Membership) -> Vec<String> {
        unreachable!("nobody drafts")
    }

    fn commands(&self) -> watch::Receiver<Vec<CommandSpec>> {
        watch::channel(TABLE.into()).1
    }

    fn report(&self, _: &str, _: Health) {}

    async fn catch_up(&self, _: &str) -> Result<CatchUp, NotAccepted> {
        Ok(CatchUp::default())
    }
}

struct Bot {
    fake: FakeDiscord,
    discord: Arc<Discord>,
    inbox: Arc<Inbox>,
    _listening: JoinSet<Result<(), Rejected>>,
}

impl Bot {
    /// Returns once the adapter has read all that its session began with.
    async fn start(fake: FakeDiscord) -> Self {
        let discord = Arc::new(Discord::new(&TOKEN.into(), &fake.url().parse().unwrap()).unwrap());
        let (inbox, mut listening) = (Arc::<Inbox>::default(), JoinSet::new());
        let (listener, intake) = (discord.clone(), inbox.clone());
        listening.spawn(async move { listener.listen(intake, CancellationToken::new()).await });
        fake.connected(1).await;
        let bot = Self { fake, discord, inbox, _listening: listening };
        bot.ask(Room::Direct(ALICE), "ready?").await;
        bot
    }

    async fn ask(&self, room: Room, text: &str) -> Handed {
        let text =
            if matches!(room, Room::Direct(_)) { text.into() } else { format!("<@{BOT}> {text}") };
        self.hand(&self.fake.message(ALICE, room, &text)).await
    }

    async fn hand(&self, message: &Value) -> Handed {
        self.fake.deliver(message);
        self.inbox.handed.find("the message", |it| message["id"] == it.message.id.as_str()).await
    }

    async fn read(
        &self,
        before: Option<&Id>,
        limit: usize,
        needs_roles: bool,
    ) -> Result<Vec<(Line, Membership)>, String> {
        self.discord.history(&place(CHANNEL), HistoryQuery { before, limit, needs_roles }).await
    }
}

fn with_intent() -> FakeDiscord {
    let fake = FakeDiscord::start();
    fake.switch_content_intent(true);
    fake
}

fn place(chat: u64) -> Place {
    Place { platform: NAME.into(), chat: Id::new(chat), topic: None }
}

/// Says something in the channel without a mention, and returns its id.
fn talk(fake: &FakeDiscord, person: Person, text: &str) -> u64 {
    let message = fake.message(person, Room::Group, text);
    fake.deliver(&message);
    message["id"].as_str().unwrap().parse().unwrap()
}

fn texts(lines: &[(Line, Membership)]) -> Vec<&str> {
    lines.iter().map(|(line, _)| &*line.text).collect()
}

#[tokio::test]
async fn mentions_are_names_in_the_text_and_the_quote_but_not_in_a_tools_arguments() {
    let bot = Bot::start(with_intent()).await;
    let written = format!("<@{}> <@&{BOT_ROLE}> <#{CHANNEL}> <#7>", BOB.0);
    let read = |name| format!("@{name} @role{BOT_ROLE} #channel{CHANNEL} <#7>");
    let mut message = bot.fake.message(ALICE, Room::Group, &format!("<@{BOT}> ask {written}"));
    message["mentions"][1]["member"] = json!({ "nick": "Bobby", "roles": [] });
    message["referenced_message"] = bot.fake.message(ALICE, Room::Group, &written);
    let message = bot.hand(&message).await.message;
    assert_eq!(message.text, format!("ask {}", read("Bobby")));
    assert_eq!(message.extras.quote.unwrap().text, read("bob"));

    let call = format!(r#"/tool ban {{"who": "{written}"}}"#);
    assert_eq!(bot.ask(Room::Group, &call).await.message.text, call);
}

#[tokio::test]
async fn only_peoples_talk_is_overheard_and_only_while_the_gateway_wants_it() {
    let bot = Bot::start(with_intent()).await;
    let fake = &bot.fake;
    talk(fake, BOB, "before it is wanted");
    bot.ask(Room::Group, "one").await;
    bot.inbox.overhears.store(true, Ordering::Relaxed);

    talk(fake, Person(BOT), "our own");
    talk(fake, BOB, "");
    let mut joined = fake.message(BOB, Room::Group, "a notice");
    joined["type"] = 7.into();
    let mut command = fake.message(BOB, Room::Group, "<@66> ban alice");
    command["mentions"][0]["bot"] = true.into();
    let mut alert = fake.message(Person(66), Room::Group, &format!("<@{BOT}>"));
    alert["author"]["bot"] = true.into();
    alert["embeds"] = json!([{ "title": "Disk", "fields": [{ "name": "used", "value": "99%" }] }]);
    for message in [joined, command, alert] {
        fake.deliver(&message);
    }
    bot.hand(&fake.message(BOB, Room::Group, "lunch?")).await;

    let handed = bot.inbox.handed.all();
    let seen: Vec<_> = handed[1..].iter().map(|it| (&*it.message.text, it.overheard)).collect();
    assert_eq!(seen, [("one", None), ("lunch?", Some(false))]);
    let history = bot.read(None, 2, false).await.unwrap();
    assert_eq!(texts(&history), [&format!("@person{BOT}\nDisk\nused: 99%"), "lunch?"]);
}

#[tokio::test]
async fn the_history_is_paged_and_ends_before_a_message_or_a_command() {
    let fake = with_intent();
    let ids: Vec<_> = (0..250).map(|n| talk(&fake, BOB, &n.to_string())).collect();
    talk(&fake, Person(BOT), "our own");
    let bot = Bot::start(fake).await;
    let expected: Vec<_> = (40..240).map(|n| n.to_string()).collect();
    for before in [ids[240].to_string(), format!("/{}", ids[240]), format!("//{}", ids[240])] {
        assert_eq!(texts(&bot.read(Some(&Id::new(before)), 999, false).await.unwrap()), expected);
    }
    assert_eq!(texts(&bot.read(None, 3, false).await.unwrap()), ["248", "249"]);
    assert_eq!(bot.read(Some(&Id::new(ids[0])), 5, false).await, Ok(Vec::new()));
    assert_eq!(bot.fake.called(Route::History, 0).await.len(), 8);
    assert!(bot.fake.called(Route::Member, 0).await.is_empty());
}

#[tokio::test]
async fn roles_are_looked_up_once_for_each_author_and_within_a_bound() {
    let fake = with_intent();
    for person in 1..=50 {
        talk(&fake, Person(person), "hello");
    }
    for text in ["one", "two"] {
        let mut message = fake.message(BOB, Room::Group, text);
        (message["member"]["roles"], message["member"]["nick"]) = (json!(["61"]), "Bobby".into());
        fake.deliver(&message);
    }
    let bot = Bot::start(fake).await;
    assert!(bot.read(None, 2, false).await.unwrap()[0].1.roles_unknown);
    bot.fake.fail(Route::Member, Fault::Refuse(500, 0));
    assert!(bot.read(None, 2, true).await.unwrap_err().contains("roles"));
    bot.fake.fail(Route::Member, Fault::Limit { wait: Duration::from_millis(20), global: false });
    for _ in 0..2 {
        let (line, membership) = bot.read(None, 2, true).await.unwrap().remove(0);
        assert_eq!(line.author_name, "Bobby");
        assert_eq!(membership.roles, [Id::new(61), Id::new(GUILD)]);
        assert_eq!(membership.parents, [Id::new(CATEGORY)]);
    }
    assert!(bot.read(None, 200, true).await.unwrap_err().contains("read fewer"));
    assert_eq!(bot.fake.called(Route::Member, 0).await.len(), 3);
}

#[tokio::test]
async fn a_history_that_discord_holds_back_is_an_error_with_its_cure() {
    let bot = Bot::start(FakeDiscord::start()).await;
    assert_eq!(bot.read(None, 5, false).await, Ok(Vec::new()));
    talk(&bot.fake, BOB, "withheld");
    let asked = bot.ask(Room::Group, "what was that?").await.message.id;
    assert!(bot.read(None, 5, false).await.unwrap_err().contains("Message Content Intent"));
    bot.fake.hide_history();
    for before in [None, Some(&asked), Some(&Id::new(format!("/{asked}")))] {
        assert!(bot.read(before, 5, false).await.unwrap_err().contains("Read Message History"));
    }
}

#[tokio::test]
async fn a_first_post_is_found_in_the_channel_or_in_a_forums_thread() {
    let fake = with_intent();
    let id = talk(&fake, BOB, &format!("Ask <@{}>", ALICE.0));
    fake.describe_channel(thread(id, CHANNEL));
    let mut forum = channel(70, None);
    forum["type"] = 15.into();
    fake.announce_channel(forum);
    fake.announce_channel(thread(71, 70));
    fake.announce_channel(thread(72, CHANNEL));
    let mut post = fake.message(BOB, Room::Other(71), "It is on fire.");
    post["id"] = "71".into();
    fake.deliver(&post);
    let bot = Bot::start(fake).await;

    let (line, membership) = bot.discord.first_post(&place(id)).await.unwrap().unwrap();
    assert_eq!((&*line.text, line.author), ("Ask @alice", Id::new(BOB.0)));
    assert_eq!(membership.parents, [Id::new(CHANNEL), Id::new(CATEGORY)]);
    assert!(!membership.roles_unknown);
    assert_eq!(bot.discord.first_post(&place(71)).await.unwrap().unwrap().0.text, "It is on fire.");
    assert_eq!(bot.discord.first_post(&place(72)).await, Ok(None));
    bot.fake.switch_content_intent(false);
    assert_eq!(bot.discord.first_post(&place(71)).await, Ok(None));
}

#[tokio::test]
async fn a_thread_is_opened_once_and_is_the_bots_own_from_then_on() {
    let bot = Bot::start(with_intent()).await;
    let (here, asked) = (place(CHANNEL), bot.ask(Room::Group, "help").await.message);
    assert_eq!(asked.place_info.kind, PlaceKind::Channel);
    bot.fake.fail(Route::OpenThread, Fault::Refuse(403, 50013));
    let refusal = bot.discord.open_thread(&here, &asked.id, "Help").await.unwrap_err();
    assert!(refusal.contains("Create Public Threads"), "{refusal}");
    let id = asked.id.as_str().parse().unwrap();
    for _ in 0..2 {
        let opened = bot.discord.open_thread(&here, &asked.id, &"long ".repeat(50)).await;
        assert_eq!(opened, Ok(Some(asked.id.clone())));
        let located = bot.discord.locate(&place(id));
        assert_eq!(located.parents, [Id::new(CHANNEL), Id::new(CATEGORY)]);
        assert_eq!(located.guild, Some(Id::new(GUILD)));
    }
    let Handed { message, membership, .. } = bot.ask(Room::Other(id), "more").await;
    assert_eq!(message.place_info.kind, PlaceKind::OwnThread);
    assert_eq!(message.place_info.within, format!("channel{CHANNEL}"));
    assert_eq!(membership.parents[0], Id::new(CHANNEL));

    for (chat, message) in [(id, message.id), (CHANNEL, Id::new("/5")), (CHANNEL, Id::new(5))] {
        assert_eq!(bot.discord.open_thread(&place(chat), &message, "None").await, Ok(None));
    }
    assert_eq!(bot.discord.locate(&place(7)), Membership::default());
}

#[tokio::test]
async fn every_part_of_a_private_reply_is_ephemeral_or_is_not_posted() {
    let bot = Bot::start(FakeDiscord::start()).await;
    bot.fake.slash(ALICE, Room::Group, "usage", &[("by", "person 7d")]).await;
    let command = bot.inbox.handed.nth(1).await.message;
    assert_eq!((&*command.text, command.place_info.kind), ("/usage person 7d", PlaceKind::Channel));
    let (here, reply_to) = (place(CHANNEL), ReplyTo { id: command.id, is_dm: false });
    let first = Outgoing { reply_to: Some(&reply_to), ..Outgoing::plain(&here, "one", "t1-0") };
    let later = |text| Outgoing { answers: Some(&reply_to), ..Outgoing::plain(&here, text, text) };
    for part in [first, Outgoing::plain(&here, "public", "t2-1"), later("two")] {
        assert!(matches!(bot.discord.send(part).await, Sent::Yes(_)));
    }
    bot.fake.fail(Route::FollowUp, Fault::Refuse(401, 50027));
    let before_a_restart = ReplyTo { id: Id::new("//5"), is_dm: false };
    for part in [later("three"), Outgoing { answers: Some(&before_a_restart), ..later("four") }] {
        let sent = bot.discord.send(part).await;
        assert!(matches!(sent, Sent::Never(_)), "{sent:?}");
    }

    let second = bot.fake.called(Route::FollowUp, 2).await.remove(0).body;
    assert_eq!((&second["content"], &second["flags"]), (&json!("two"), &json!(64 | 4)));
    let posts = bot.fake.called(Route::Post, 0).await;
    assert!(matches!(&posts[..], [only] if only.body["content"] == "public"), "{posts:?}");
}
