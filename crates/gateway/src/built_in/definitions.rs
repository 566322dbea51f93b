//! The built-in tools as the model is shown them. The schemas are flat and plain, since llama.cpp
//! makes a grammar of each.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::types::{
    BUILT_IN, CALL_TOOL, Effect, FIND_TOOLS, FORGET_NOTE, MAX_LINES, NOTHING_TO_REPORT, READ_CHAT,
    READ_RESOURCE, READ_SKILL, REMEMBER, SCHEDULE, SEARCH_HISTORY, Tool,
};

pub(super) fn all() -> [Arc<Tool>; 10] {
    [
        schedule(),
        nothing_to_report(),
        remember(),
        forget_note(),
        search_history(),
        read_chat(),
        read_skill(),
        read_resource(),
        find_tools(),
        call_tool(),
    ]
}

fn nothing_to_report() -> Arc<Tool> {
    let purpose = "Ends this run and posts nothing. Call it when nothing is worth telling.";
    tool(NOTHING_TO_REPORT, purpose, json!({ "type": "object", "properties": {} }), Effect::Reads)
}

fn remember() -> Arc<Tool> {
    let purpose = "Saves a short note that you will see in later conversations in this chat. Use it \
                   for lasting facts and wishes that the user has stated.";
    let schema = taking("text", json!({ "text": text("One fact, which must stand alone") }));
    tool(REMEMBER, purpose, schema, Effect::Writes)
}

fn forget_note() -> Arc<Tool> {
    let purpose = "Removes one of your notes that is wrong or no longer needed.";
    let schema = taking("text", json!({ "text": text("The note, or words that only it has") }));
    tool(FORGET_NOTE, purpose, schema, Effect::Writes)
}

fn search_history() -> Arc<Tool> {
    let purpose = "Searches your earlier conversations with the user in this chat, also those that \
                   you no longer see. It matches words, not meanings.";
    let properties = json!({
        "query": text("Words that were probably used"),
        "since": text("The first day to look at: 2027-01-05"),
        "until": text("The last day to look at"),
    });
    tool(SEARCH_HISTORY, purpose, taking("query", properties), Effect::Reads)
}

fn read_chat() -> Arc<Tool> {
    let purpose = "Reads the latest messages that people have written in this chat, to anyone.";
    let limit = json!({ "type": "integer", "description": format!("How many, up to {MAX_LINES}") });
    let schema = json!({ "type": "object", "properties": { "limit": limit } });
    tool(READ_CHAT, purpose, schema, Effect::Reads)
}

fn read_skill() -> Arc<Tool> {
    let purpose = "Reads the instructions of one of your skills, or another of its files.";
    let properties = json!({
        "name": text("The skill"),
        "file": text("A path within the skill's folder. Leave it out for the instructions"),
    });
    tool(READ_SKILL, purpose, taking("name", properties), Effect::Reads)
}

fn read_resource() -> Arc<Tool> {
    let purpose = "Reads a resource of an MCP server, such as one that a tool's result links to.";
    let properties = json!({ "uri": text("The resource. Leave it out for a list of them"), "server": text("Its server, if you know it") });
    tool(
        READ_RESOURCE,
        purpose,
        json!({ "type": "object", "properties": properties }),
        Effect::Reads,
    )
}

fn find_tools() -> Arc<Tool> {
    let purpose = "Searches the tools that you are not shown, and gives the definitions of the best \
                   five. It matches words, not meanings, so try other words if none fits.";
    let schema = taking(
        "query",
        json!({ "query": text("What the tool should do, in English, or its name") }),
    );
    tool(FIND_TOOLS, purpose, schema, Effect::Reads)
}

/// A grammar would leave an object empty that is not declared to be open.
fn call_tool() -> Arc<Tool> {
    let purpose = format!("Calls a tool that {FIND_TOOLS} has found.");
    let arguments = json!({ "type": "object", "additionalProperties": true, "description": "As its schema says" });
    let properties = json!({ "name": text("The tool's full name"), "arguments": arguments });
    let schema =
        json!({ "type": "object", "properties": properties, "required": ["name", "arguments"] });
    tool(CALL_TOOL, &purpose, schema, Effect::Undeclared)
}

fn schedule() -> Arc<Tool> {
    let purpose = "Adds, lists or removes the user's reminders and scheduled jobs, which post in \
                   this chat. To add one, give exactly one of in, at, every and cron, and one of \
                   say and prompt. Times are in the user's zone.";
    let schema = json!({
        "type": "object",
        "properties": {
            "action": { "type": "string", "enum": ["add", "list", "remove"] },
            "in": text("Once, after this long: 20m, 2h, 3d"),
            "at": text("Once, at this local time: 2027-01-05T09:00"),
            "every": text("Again and again, this far apart: 30m, 6h"),
            "cron": text("Again and again, by minute hour day month weekday: 0 9 * * 1-5"),
            "say": text("A reminder: this text is posted as it is"),
            "prompt": text("A task for you to do then. It must stand alone: you will not see this chat"),
            "id": text("The job to remove"),
        },
        "required": ["action"],
    });
    tool(SCHEDULE, purpose, schema, Effect::Writes)
}

fn text(description: &str) -> Value {
    json!({ "type": "string", "description": description })
}

fn taking(required: &str, properties: Value) -> Value {
    let mut schema = json!({ "type": "object", "required": [required] });
    schema["properties"] = properties;
    schema
}

fn tool(name: &str, description: &str, schema: Value, hint: Effect) -> Arc<Tool> {
    let schema = if let Value::Object(schema) = schema { schema.into() } else { Arc::default() };
    Arc::new(Tool {
        name: name.into(),
        server: BUILT_IN.into(),
        remote_name: name.into(),
        description: description.into(),
        schema,
        hint,
        is_open_world: None,
    })
}
