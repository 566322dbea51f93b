//! The usual cast of a test: one platform, one model and the gateway between them.

use serde_json::{Value, json};

use crate::mcp::{FakeMcp, Over};
use crate::{ALICE, FakeChat, FakeModel, Room, Turngate};

pub struct Scene<C> {
    // First, so that it is killed before the fakes go away.
    pub gateway: Turngate,
    pub chat: C,
    pub model: FakeModel,
}

impl<C: FakeChat> Scene<C> {
    /// Returns once the gateway is connected. `settings` is merged into the configuration.
    pub async fn start(model: FakeModel, settings: Value) -> Self {
        let chat = C::start();
        let mut config = json!({ "model": model.config(), C::PLATFORM: chat.config() });
        merge(&mut config, settings);
        let gateway = Turngate::start(config);
        chat.connected(1).await;
        Self { gateway, chat, model }
    }

    /// The same, and returns once `kit` is connected too, over HTTP and under that name.
    pub async fn with_kit(kit: &FakeMcp, model: FakeModel, mut settings: Value) -> Self {
        merge(&mut settings["mcp_servers"]["kit"], kit.config(Over::Http));
        let scene = Self::start(model, settings).await;
        scene.gateway.logged(&["MCP server connected", "kit"]).await;
        scene
    }

    /// Alice says something in her DM.
    pub fn say(&self, text: &str) {
        self.chat.say(ALICE, Room::Direct(ALICE), text);
    }

    /// Alice says something in her DM, and waits for the next post there.
    pub async fn ask(&self, text: &str) -> String {
        self.chat.ask(ALICE, Room::Direct(ALICE), text).await
    }

    /// Waits until Alice's DM has at least `count` posts, and returns all that it has.
    pub async fn posts(&self, count: usize) -> Vec<String> {
        self.chat.posts(Room::Direct(ALICE), count).await
    }
}

fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, over) => *base = over,
    }
}
