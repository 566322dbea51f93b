//! What a search finds.

use turngate_gateway::types::{Reply, Said, ToolCall};

use super::said::*;
use super::scheduled::reopened;
use super::*;

#[tokio::test]
async fn a_hit_stands_among_its_own_sessions_neighbours_and_none_comes_twice() {
    let (_folder, store) = indexing();
    for text in ["0", "1", "2", "I parked the bicycles.", "4", "a bicycle", "6", "7", "parks", "9"]
    {
        say(&store, "chat:1", text);
        say(&store, "chat:1/7", "elsewhere");
    }
    let hits = hits(&store, asking("chat:1", "Where did I park my bicycle?")).await;
    let expected =
        [vec!["1", "2", "I parked the bicycles.", "4", "a bicycle"], vec!["6", "7", "parks", "9"]];
    assert_eq!(hits, expected);
}

#[tokio::test]
async fn each_scope_finds_what_it_covers_and_nothing_else() {
    let (_folder, store) = indexing();
    let sessions = [
        "chat:1",
        "chat:1/2",
        "chat:1/3",
        "chat:12",
        "chat:12/2",
        "chat:1.5",
        "chat:-5",
        "chat:-5:1",
        "chat:-5:12",
        "chat:-5/2",
        "chat:-5/2:1",
        "chat:-5/22",
        "other:1",
    ];
    for session in sessions {
        say(&store, session, &format!("secret {session}"));
    }
    index_finished(&store).await;
    for name in sessions {
        for has_topics in [false, true] {
            let scope = MemoryScope { name: name.into(), has_topics };
            let covered = sessions.iter().filter(|it| scope.covers(&SessionId::new(**it)));
            let mut expected: Vec<_> = covered.map(|it| format!("secret {it}")).collect();
            expected.sort();
            for (query, since) in [("secret", None), ("", Some(second(0)))] {
                let search = Search { scope: scope.clone(), since, ..asking("", query) };
                let mut found = hits(&store, search).await.concat();
                found.sort();
                assert_eq!(found, expected, "{scope:?}");
            }
        }
    }
}

#[tokio::test]
async fn only_what_people_and_the_bot_said_in_a_conversation_is_indexed() {
    let (_folder, store) = indexing();
    let calls = vec![ToolCall::default()];
    let thinking = replied(1, "a", Reply { text: "tea".into(), calls, ..Reply::default() });
    for entry in [message("tea?"), message("/model tea"), text("tea ", 8), thinking, answer("Tea.")]
    {
        store.append(&session(), entry);
    }
    for name in ["job:a", "job:a@chat:1", "hook:a", "send:chat:1", "mcp:a"] {
        store.append(&SessionId::new(name), answer("tea"));
    }
    let said = |author, text: &str| Said { at: second(0), author, text: text.into(), taint: None };
    let found = store.search(asking("chat:1", "tea")).await.unwrap();
    assert_eq!(found.hits, [[said(message("tea?").event.author(), "tea?"), said(None, "Tea.")]]);
    index_finished(&store).await;
    assert_eq!(number(&store, "SELECT count(*) FROM said").await, 2);
}

#[tokio::test]
async fn the_turn_that_searches_is_neither_a_hit_nor_a_neighbour() {
    let (_folder, store) = indexing();
    say(&store, "chat:1", "green tea");
    let question = message("which tea?");
    let except = question.turn.unwrap();
    store.append(&session(), question);
    assert_eq!(hits(&store, Search { except, ..asking("chat:1", "tea") }).await, [["green tea"]]);
}

#[tokio::test]
async fn words_are_found_in_any_script_case_and_form() {
    let (_folder, store) = indexing();
    let cases = [
        ("我明天要去北京开会", "北京"),
        ("我的猫很可爱", "猫"),
        ("我买了iPhone手机", "iphone"),
        ("来週ラーメンを食べます", "ラーメン"),
        ("ｶﾞｲﾄﾞとＷｉＦｉ", "ガイド"),
        ("ｶﾞｲﾄﾞとＷｉＦｉ", "wifi"),
        ("내일 서울에서 만나요", "서울"),
        ("ฉันชอบกินข้าวผัด", "ข้าวผัด"),
        ("Un CAFÉ à Zürich", "cafe"),
        ("un cafe", "Cafe\u{301}"),
        ("Die Straße", "STRASSE"),
        ("Łódź", "lodz"),
        ("Ёлка в МОСКВЕ", "елка"),
        ("İstanbul", "istanbul"),
        ("मुझे किताब चाहिए", "किताब"),
        ("Bob’s running", "runs"),
        ("gate 47", "47"),
    ];
    for (number, (text, query)) in cases.into_iter().enumerate() {
        let name = format!("chat:{number}");
        say(&store, &name, text);
        assert_eq!(found(&store, &name, query).await, [text], "{query}");
        assert_eq!(found(&store, &name, "上海 パン 부산 कुतुब other").await, [""; 0], "{text}");
    }
}

#[tokio::test]
async fn nothing_in_a_query_is_syntax() {
    let (_folder, store) = indexing();
    assert_eq!(found(&store, "chat:1", "tea").await, [""; 0]);
    say(&store, "chat:1", "tea");
    let long = format!("tea {}", "語x ".repeat(500_000));
    for query in
        ["\"tea", "NOT tea", "terms:tea*", "NEAR(tea, 2) AND", "^{tea} -", "a\0tea';", &long]
    {
        assert_eq!(found(&store, "chat:1", query).await, ["tea"]);
    }
    for query in ["", " ", "\"", "*", "what is the", "te*", "\u{301}", &"x".repeat(100_000)] {
        assert_eq!(found(&store, "chat:1", query).await, [""; 0]);
    }
}

#[tokio::test]
async fn dates_bound_hits_and_neighbours_and_need_no_words() {
    let (_folder, store) = indexing();
    for at in 0..500 {
        store.append(&session(), dated(at, message(&format!("tea {at}"))));
    }
    let between = |since, until, query| Search {
        since: Some(second(since)),
        until: Some(second(until)),
        ..asking("chat:1", query)
    };
    for query in ["tea", "", "what did we do"] {
        let mut found = hits(&store, between(10, 14, query)).await.concat();
        found.sort();
        assert_eq!(found, ["tea 10", "tea 11", "tea 12", "tea 13"]);
        assert_eq!(hits(&store, between(500, 600, query)).await.len(), 0);
        assert_eq!(hits(&store, between(14, 10, query)).await.len(), 0);
    }
    let spread = hits(&store, between(100, 200, "")).await;
    let middles: Vec<_> = spread.iter().map(|hit| &hit[2]).collect();
    assert_eq!(middles, ["tea 110", "tea 130", "tea 150", "tea 170", "tea 190"]);
}

#[tokio::test]
async fn a_period_is_found_in_each_topic_however_much_lies_around_it() {
    let (_folder, store) = indexing();
    for at in 0..1200 {
        for topic in 1..=3 {
            let said = dated(at, message(&format!("tea {at} in {topic}")));
            store.append(&SessionId::new(format!("chat:1/{topic}")), said);
        }
    }
    let (since, until) = (Some(second(100)), Some(second(101)));
    let found = hits(&store, Search { since, until, ..asking("chat:1", "tea") }).await;
    assert_eq!(found, [["tea 100 in 3"], ["tea 100 in 2"], ["tea 100 in 1"]]);
}

#[tokio::test]
async fn a_long_message_is_cut_around_the_words_that_were_found() {
    let (_folder, store) = indexing();
    for (name, padding) in [("chat:1", "é word "), ("chat:2", "很好")] {
        let padding = padding.repeat(2000);
        say(&store, name, &format!("green{padding}green茶壶{padding}"));
        let [text] = &found(&store, name, "green 茶壶").await[..] else { panic!() };
        assert!(
            text.contains("green茶壶") && text.starts_with('…') && text.ends_with('…'),
            "{text}"
        );
        assert_eq!(text.chars().count(), 602);
    }
}

#[tokio::test]
async fn an_old_message_with_several_common_words_beats_newer_ones_with_one() {
    let (_folder, store) = indexing();
    say(&store, "chat:1", "green tea");
    for text in ["green", "tea"] {
        for _ in 0..1000 {
            say(&store, "chat:1", text);
        }
        say(&store, "chat:1", "x");
        say(&store, "chat:1", "x");
    }
    index_finished(&store).await;
    // The more words a query has, the fewer matches of each are read.
    let absent: Vec<_> = (0..30).map(|number| format!("absent{number}")).collect();
    let query = format!("green tea {}", absent.join(" "));
    assert_eq!(found(&store, "chat:1", &query).await[0], "green tea");
}

#[tokio::test]
async fn nothing_is_indexed_until_it_is_wanted_and_then_the_past_is_too() {
    let (folder, store) = on_disk();
    say(&store, "chat:1", "oldest");
    for _ in 0..5000 {
        store.append(&session(), entry(1, Event::Started));
    }
    say(&store, "chat:1", "newest");
    let unwanted = store.search(asking("chat:1", "newest")).await.unwrap();
    assert!(unwanted.is_partial && unwanted.hits.is_empty());
    assert_eq!(number(&store, "SELECT count(*) FROM said").await, 0);

    // As if the steps in the background had yet to come this far.
    let want = |db: &mut Database| {
        db.indexing.set_wanted(true);
        db.indexing.due = None;
        Ok(())
    };
    store.run(Job::Query, want).await.unwrap();
    let early = store.search(asking("chat:1", "oldest newest")).await.unwrap();
    assert!(early.is_partial);
    assert_eq!(early.hits.concat().into_iter().map(|it| it.text).collect::<Vec<_>>(), ["newest"]);

    let store = reopened(folder.path(), store).await;
    index_finished(&store).await;
    assert_eq!(found(&store, "chat:1", "oldest").await, ["oldest", "newest"]);
    store.close().await;
    assert!(contents(folder.path())[1].is_none(), "a connection is still open");
    assert!(inspect(folder.path()).unwrap().is_some());
}

#[tokio::test]
async fn a_new_message_is_indexed_without_any_search() {
    let (_folder, store) = indexing();
    index_finished(&store).await;
    say(&store, "chat:1", "tea");
    let began = Instant::now();
    while number(&store, "SELECT count(*) FROM said").await == 0 {
        assert!(began.elapsed() < Duration::from_mins(1));
        sleep(Duration::from_millis(50)).await;
    }
}

#[tokio::test]
async fn a_long_read_holds_up_no_commit_and_a_forget_waits_for_it() {
    let (folder, store) = indexing();
    say(&store, "chat:1", "private");
    store.commit().await;
    let (begun, has_begun) = oneshot::channel();
    let (end, may_end) = mpsc::channel();
    let read = store.read_aside(move |db| {
        db.prepare("SELECT * FROM events")?.exists([])?;
        begun.send(()).unwrap();
        Ok(may_end.recv().is_ok())
    });
    let others = async {
        has_begun.await.unwrap();
        let commit = async {
            while number(&store, "SELECT count(*) FROM events").await > 0 {}
            assert_eq!(store.accept(&other(), vec![message("tea")]).await, Accepted::New);
            end.send(()).unwrap();
        };
        let session = session();
        tokio::join!(store.forget(&session), commit).0
    };
    let (read, forgotten) = tokio::join!(read, others);
    assert!(read.unwrap() && forgotten.unwrap() == 1 && !holds(folder.path(), "private"));
}

#[test]
fn a_journal_in_memory_is_searched_without_a_runtime() {
    let store = Store::in_memory().unwrap();
    store.keep_index(true);
    say(&store, "chat:1", "tea");
    futures::executor::block_on(async {
        assert_eq!(found(&store, "chat:1", "tea").await, ["tea"]);
        assert_eq!(store.erase_notes(&scope("chat:1")).await.unwrap(), 0);
        store.forget(&session()).await.unwrap();
        assert_eq!(found(&store, "chat:1", "tea").await, [""; 0]);
    });
}
