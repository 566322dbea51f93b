//! Against a provider that refuses some tools, in the words of real ones.

use serde_json::json;
use turngate_gateway::types::{Effect, FailureKind};

use super::*;
use crate::{failure, fake};

/// The provider's words about a request with these tools, if it refuses it.
type Rule = Box<dyn Fn(&[Arc<Tool>]) -> Option<String> + Send + Sync>;

struct Provider {
    rule: Rule,
    requests: Arc<Mutex<Vec<Vec<Arc<Tool>>>>>,
}

#[async_trait]
impl Model for Provider {
    async fn attempt(&self, request: ModelRequest<'_>, _: OnStream<'_>) -> Result<Reply, Failure> {
        self.requests.lock().push(request.tools.to_vec());
        let Some(words) = (self.rule)(request.tools) else { return Ok(Reply::default()) };
        let body = json!({ "error": { "message": words } }).to_string();
        let status = reqwest::StatusCode::BAD_REQUEST;
        Err(failure::refused(
            "http://host/v1/messages",
            status,
            &reqwest::header::HeaderMap::new(),
            body.as_bytes(),
        ))
    }
}

struct Client {
    model: RefusedTools,
    tools: Vec<Arc<Tool>>,
    requests: Arc<Mutex<Vec<Vec<Arc<Tool>>>>>,
}

impl Client {
    fn new(
        count: usize,
        rule: impl Fn(&[Arc<Tool>]) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        let requests = Arc::default();
        let provider = Provider { rule: Box::new(rule), requests: Arc::clone(&requests) };
        let tool = |number| {
            let schema = json!({ "type": "object", "properties": { "to": { "type": "string", "pattern": "(?!a)" } } });
            Arc::new(Tool {
                name: format!("kit__t{number}"),
                server: "kit".into(),
                remote_name: format!("t{number}"),
                description: String::new(),
                schema: serde_json::from_value(schema).unwrap(),
                hint: Effect::Reads,
                is_open_world: None,
            })
        };
        let model = RefusedTools::new(Box::new(provider), "m".into(), |_| true);
        Self { model, tools: (0..count).map(tool).collect(), requests }
    }

    /// How many requests one attempt made, and the tools of the one that was accepted.
    async fn ask(&self, history: &[Item]) -> (usize, Result<Vec<Arc<Tool>>, FailureKind>) {
        let request = fake::request(history, &self.tools);
        let result = self.model.attempt(request, &|_| {}).await;
        let mut requests = std::mem::take(&mut *self.requests.lock());
        (requests.len(), result.map(|_| requests.pop().unwrap()).map_err(|it| it.kind))
    }

    /// The tools that are offered once no request is refused any more. Every attempt has its answer.
    async fn settle(&self) -> Vec<Arc<Tool>> {
        for _ in 0..100 {
            self.ask(&[]).await.1.unwrap();
        }
        let (requests, tools) = self.ask(&[]).await;
        assert_eq!(requests, 1);
        tools.unwrap()
    }
}

const WORDINGS: [&str; 9] = [
    "Invalid schema for function 'NAME': '(?!a)' is not a 'regex'.",
    "Invalid 'tools[INDEX].function.description': string too long. Expected a maximum length of 1024",
    "tools.INDEX.custom.input_schema: JSON schema is invalid.",
    "* GenerateContentRequest.tools[0].function_declarations[INDEX].parameters: should be non-empty",
    "invalid JSON schema for tool NAME, tools[INDEX].function.parameters",
    "Invalid JSON schema: regex lookaround is not supported.",
    "Failed to initialize samplers: failed to parse grammar",
    "Request contains an invalid argument.",
    "Nein.",
];

fn complaint(wording: &str, tools: &[Arc<Tool>], is_bad: impl Fn(&Tool) -> bool) -> Option<String> {
    let at = tools.iter().position(|tool| is_bad(tool))?;
    Some(wording.replace("NAME", &tools[at].name).replace("INDEX", &at.to_string()))
}

#[tokio::test]
async fn a_schema_that_is_refused_is_simplified_and_no_tool_is_lost() {
    for wording in WORDINGS {
        for bad in ["t17", "t"] {
            let is_bad = move |it: &Tool| {
                it.remote_name.starts_with(bad) && json!(it.schema).to_string().contains("pattern")
            };
            let client = Client::new(40, move |tools| complaint(wording, tools, is_bad));
            assert_eq!(client.ask(&[]).await.1.unwrap().len(), 40, "{wording}");
            assert_eq!(client.ask(&[]).await.0, 1);
            assert!(client.model.refused_tools().unwrap().contains("simplified"));
        }
    }
}

#[tokio::test]
async fn tools_that_are_refused_in_any_form_are_found_and_only_those_are_left_out() {
    let mut random = fastrand::Rng::with_seed(1);
    for wording in WORDINGS.into_iter().cycle().take(90) {
        let count = random.usize(1..130);
        let bad: HashSet<_> =
            (0..random.usize(1..5)).map(|_| format!("t{}", random.usize(..count))).collect();
        let known = bad.clone();
        let client = Client::new(count, move |tools| {
            complaint(wording, tools, |it| known.contains(&it.remote_name))
        });
        assert_eq!(client.settle().await.len(), count - bad.len(), "{wording} {bad:?}");
        assert!(client.model.refused_tools().unwrap().contains("left out: kit__t"));
    }
}

#[tokio::test]
async fn a_limit_on_the_number_is_learnt_from_one_refusal() {
    let limits = [
        (
            "Invalid 'tools': array too long. Expected an array with maximum length 128, but got 400",
            128,
        ),
        ("'tools' : maximum number of items is 64", 64),
        ("Maximum tools limit reached. 400 tools have been provided but the maximum is 350", 350),
        ("Too many tools", 128),
        ("registry.ollama.ai/library/m:4b does not support tools", 0),
        ("No endpoints found that support tool use. Try disabling \"kit__t1\".", 0),
    ];
    for (words, limit) in limits {
        let client = Client::new(400, move |tools| (tools.len() > limit).then(|| words.into()));
        assert_eq!(client.ask(&[]).await, (2, Ok(client.tools[..limit].to_vec())), "{words}");
        assert_eq!(client.ask(&[]).await.0, 1);
        assert!(client.model.refused_tools().unwrap().contains(words));
    }
}

#[tokio::test]
async fn a_refusal_that_tools_have_not_caused_costs_none_of_them() {
    let wordings = [
        ("messages.3: `tool_use` ids were found without `tool_result` blocks", 1),
        ("Flagged.", 3),
        ("This mentions a tool, for no reason", MAX_REQUESTS),
    ];
    for (words, most_requests) in wordings {
        let client = Client::new(40, move |_| Some(words.into()));
        let (requests, result) = client.ask(&[]).await;
        assert!(
            requests <= most_requests && result == Err(FailureKind::Permanent),
            "{words}: {requests}"
        );
        assert_eq!(client.model.refused_tools(), None);
    }
    // One conversation's calls are refused, and are written as text in a request without tools.
    let client = Client::new(40, |tools| (!tools.is_empty()).then(|| "Bad tool block".into()));
    let history = [Item::Result { call_id: "a".into(), content: "".into() }];
    assert_eq!(client.ask(&history).await.1, Ok(Vec::new()));
    assert_eq!(client.model.refused_tools(), None);
}

#[tokio::test]
async fn a_refused_ban_or_a_model_with_a_fallback_costs_no_later_request_its_tools() {
    for (words, may_call, has_fallback) in [
        ("Bedrock doesn't support tool_choice=none", false, false),
        ("No endpoints found that support tool use", true, true),
    ] {
        let client = Client::new(4, move |tools| (!tools.is_empty()).then(|| words.into()));
        let request = ModelRequest { may_call, has_fallback, ..fake::request(&[], &client.tools) };
        assert_eq!(client.model.attempt(request, &|_| {}).await.is_err(), has_fallback);
        assert_eq!(client.model.refused_tools(), None);
    }
}

#[tokio::test(start_paused = true)]
async fn what_an_outage_has_taken_away_comes_back() {
    let ends = Instant::now() + Duration::from_mins(1);
    let client = Client::new(4, move |tools| {
        (!tools.is_empty() && Instant::now() < ends)
            .then(|| "DEGRADED function cannot be invoked".into())
    });
    assert_eq!(client.settle().await, []);
    tokio::time::sleep(REPAIRS_LAST).await;
    assert_eq!(client.ask(&[]).await, (1, Ok(client.tools.clone())));
    assert_eq!(client.model.refused_tools(), None);
}

#[tokio::test]
async fn a_list_that_has_been_accepted_is_not_blamed_for_an_unclear_refusal() {
    let has_answered = AtomicBool::new(false);
    let client = Client::new(3, move |_| {
        has_answered.swap(true, Ordering::Relaxed).then(|| "Flagged.".into())
    });
    client.ask(&[]).await.1.unwrap();
    assert_eq!(client.ask(&[]).await, (1, Err(FailureKind::Permanent)));
}
