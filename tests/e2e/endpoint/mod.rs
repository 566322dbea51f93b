//! The gateway's own `/mcp`, as outside agents meet it.

mod calls;
mod guards;
mod setup;

use serde_json::{Value, json};
use turngate_tests::agent::{Agent, Revision};
use turngate_tests::mcp::{FakeMcp, Mode, Over};
use turngate_tests::{FakeModel, Turngate};

const ADA: &str = "ada-token-5e1f09c2";
const BEN: &str = "ben-token-77a3d4b8";

/// A gateway without a platform. Ada may make three calls; Ben any number, to `search` and `slow`.
struct Site {
    gateway: Turngate,
    kit: FakeMcp,
    model: FakeModel,
}

impl Site {
    async fn start() -> Self {
        let (kit, model) = (FakeMcp::start(Mode::default()), FakeModel::echo());
        let clients = json!({
            "ada": { "token": ADA, "episode": { "max_steps": 3 } },
            "ben": { "token": BEN, "include": ["kit__s*"] },
        });
        let mut entry = kit.config(Over::Stdio);
        entry["tools"] = json!({ "slow": { "timeout": "1h" }, "huge": { "read_only": false } });
        let gateway = Turngate::start(json!({
            "model": model.config(),
            "mcp_servers": { "kit": entry },
            "http": Agent::config(&clients),
        }));
        gateway.logged(&["MCP server connected"]).await;
        Self { gateway, kit, model }
    }

    async fn agent(&self, token: &str, revision: Revision) -> Agent {
        Agent::connect(&self.gateway, token, revision).await
    }
}

fn query(text: &str) -> Value {
    json!({ "query": text })
}
