//! TLS with the model, and with both platforms, directly and through proxies.

use serde_json::{Value, json};
use turngate_tests::network::{Authority, BEHIND_PROXY, Hop, PROXY_PASSWORD, Proxy, ProxyKind};
use turngate_tests::process::has;
use turngate_tests::{
    ALICE, FakeChat, FakeDiscord, FakeModel, FakeTelegram, Room, Scene, Turngate,
};

const TRUST: &str = "SSL_CERT_FILE=ca.pem\n";

/// A platform behind TLS, and a model on plain loopback, which no proxy here would let through.
struct Secured<C> {
    chat: C,
    model: FakeModel,
    authority: Authority,
    front: Hop,
    api_url: String,
}

impl<C: FakeChat> Secured<C> {
    async fn at(host: &str) -> Self {
        let (chat, authority) = (C::start(), Authority::default());
        let front = authority.front(chat.config()["api_url"].as_str().expect("an address")).await;
        let api_url = format!("https://{host}:{}", front.port);
        Self { chat, model: FakeModel::echo(), authority, front, api_url }
    }

    fn config(&self) -> Value {
        let mut config = json!({ "model": self.model.config(), C::PLATFORM: self.chat.config() });
        config[C::PLATFORM]["api_url"] = self.api_url.as_str().into();
        config
    }

    fn gateway(&self, env: &[(&str, &str)], secrets: &str) -> Turngate {
        let files = [("ca.pem", &*self.authority.pem), ("secrets.env", secrets)];
        Turngate::with_files(self.config(), env, &files)
    }

    async fn answers_with_a_download(&self) {
        self.chat.connected(1).await;
        self.chat.send_file(&self.api_url, "look", "note.txt", b"buy milk");
        assert!(self.model.requests.nth(0).await.mentions("buy milk"));
        assert!(self.chat.posts(Room::Direct(ALICE), 1).await[0].starts_with("heard"));
    }
}

async fn a_whole_turn_runs_on_each_road<C: FakeChat>() {
    let direct = Secured::<C>::at("localhost").await;
    let _gateway = direct.gateway(&[("SSL_CERT_FILE", "ca.pem")], "");
    direct.answers_with_a_download().await;

    for (kind, variable, is_in_file) in [
        (ProxyKind::Http, "HTTPS_PROXY", false),
        (ProxyKind::Http, "all_proxy", true),
        (ProxyKind::Socks, "ALL_PROXY", false),
        (ProxyKind::Socks, "https_proxy", true),
    ] {
        let (secured, proxy) = (Secured::<C>::at(BEHIND_PROXY).await, Proxy::start(kind).await);
        let gateway = if is_in_file {
            secured.gateway(&[], &format!("{TRUST}{variable}='{}'\n", proxy.url))
        } else {
            secured.gateway(&[(variable, &proxy.url)], TRUST)
        };
        secured.answers_with_a_download().await;
        let reached = proxy.reached.all();
        assert!(
            reached.len() >= 2 && reached.iter().all(|port| *port == secured.front.port),
            "{kind:?}"
        );
        assert!(gateway.log.all().iter().all(|line| !line.contains(PROXY_PASSWORD)));
    }
}

#[tokio::test]
async fn telegram_is_reached_directly_and_through_each_proxy() {
    a_whole_turn_runs_on_each_road::<FakeTelegram>().await;
}

#[tokio::test]
async fn discord_is_reached_directly_and_through_each_proxy() {
    a_whole_turn_runs_on_each_road::<FakeDiscord>().await;
}

#[tokio::test]
async fn the_model_is_asked_over_tls_only_if_its_certificate_is_trusted() {
    let stranger = Authority::default();
    for is_trusted in [true, false] {
        let (chat, model) = (FakeTelegram::start(), FakeModel::echo());
        let mut config = json!({ "model": model.config(), "telegram": chat.config() });
        let plain = config["model"]["base_url"].as_str().expect("an address");
        let authority = Authority::default();
        let front = authority.front(plain.trim_end_matches("/v1")).await;
        config["model"]["base_url"] = format!("https://localhost:{}/v1", front.port).into();
        let pem = if is_trusted { &authority.pem } else { &stranger.pem };
        let _gateway =
            Turngate::with_files(config, &[], &[("ca.pem", pem), ("secrets.env", TRUST)]);
        chat.connected(1).await;
        let answer = chat.ask(ALICE, Room::Direct(ALICE), "hello").await;
        assert_eq!(answer.starts_with("heard"), is_trusted, "{answer}");
        assert_eq!(model.requests.all().len(), usize::from(is_trusted));
    }
}

async fn doctor_names_the_cause<C: FakeChat>() {
    let secured = Secured::<C>::at(BEHIND_PROXY).await;
    let (http, socks) = (Proxy::start(ProxyKind::Http).await, Proxy::start(ProxyKind::Socks).await);
    let wrong = |proxy: &Proxy| proxy.url.replace(PROXY_PASSWORD, "expired-pass-1");
    let gone = Proxy::start(ProxyKind::Http).await.url;
    for (proxy, trust, cause) in [
        (http.url.clone(), "", "add its certificate"),
        (wrong(&http), TRUST, "check that the proxy at 127.0.0.1"),
        (wrong(&socks), TRUST, "check that the proxy at 127.0.0.1"),
        (gone, TRUST, "check that the proxy at 127.0.0.1"),
    ] {
        let mut gateway = secured.gateway(&[], &format!("{trust}HTTPS_PROXY='{proxy}'\n"));
        gateway.logged(&[C::PLATFORM, "not connected"]).await;
        gateway.stop().await;
        let report = gateway.refusal("doctor").await;
        assert!(has(&report, cause) && !report.contains("-pass-"), "{report}");
    }
}

#[tokio::test]
async fn doctor_names_the_certificate_or_the_proxy() {
    doctor_names_the_cause::<FakeTelegram>().await;
    doctor_names_the_cause::<FakeDiscord>().await;
}

#[tokio::test]
async fn a_reload_says_that_a_new_proxy_needs_a_restart() {
    let scene = Scene::<FakeTelegram>::start(FakeModel::echo(), json!({})).await;
    std::fs::write(scene.gateway.folder().join("secrets.env"), "HTTPS_PROXY=127.0.0.1:1\n")
        .unwrap();
    assert_eq!(scene.gateway.data("reload").await["needs_restart"], json!(["HTTPS_PROXY"]));
}
