//! Hermes's model and fallbacks.

use anyhow::Result;
use serde_json::{Value, json};

use super::Hermes;
use crate::commands::init::import::models::{Model, Provider};
use crate::commands::init::import::source::settings_if_present;
use crate::commands::init::import::tree::{entries, items, merge, text};

/// Its names for a server that `base_url` alone describes.
const CUSTOM: [&str; 4] = ["custom", "llamacpp", "ollama", "vllm"];
const ROUTER: &str = "openrouter";

impl Hermes {
    pub(super) fn read_models(&mut self) -> Result<()> {
        let mut first = json!({});
        for key in ["provider", "base_url", "context_length"] {
            first[key] = self.settings.take(key);
        }
        match self.settings.take("model") {
            Value::String(name) => first["default"] = name.into(),
            section @ Value::Object(_) => merge(&mut first, section),
            _ => {}
        }
        let mut written = vec![first];
        for key in ["fallback_providers", "fallback_model"] {
            match self.settings.take(key) {
                Value::Array(list) => written.extend(list),
                one => written.push(one),
            }
        }
        let mut endpoints: Vec<_> = entries(&self.settings.take("providers"))
            .map(|(id, it)| (id.clone(), it.clone()))
            .collect();
        for endpoint in items(&self.settings.take("custom_providers")) {
            let name = text(&endpoint["name"]).unwrap_or_default().to_lowercase().replace(' ', "-");
            endpoints.push((name, endpoint.clone()));
        }
        let stored = settings_if_present(&self.folder.join("auth.json"))?;
        let mut models = Vec::new();
        for (number, mut entry) in written.into_iter().enumerate() {
            let Some(name) = first_of(&entry, &["default", "model", "name"]) else {
                models.extend((number == 0).then(|| (String::new(), Err("none is named".into()))));
                continue;
            };
            if number == 0 {
                self.settle_first(&mut entry);
            }
            models.push((name.clone(), self.model(name, &entry, &endpoints, &stored)));
        }
        self.found.add_models(models);
        Ok(())
    }

    /// The section `model` may lack its provider, and keeps the address and the key of an earlier one.
    fn settle_first(&mut self, entry: &mut Value) {
        let variables = &mut self.variables;
        let written =
            text(&entry["provider"]).or_else(|| variables.get("HERMES_INFERENCE_PROVIDER"));
        let mut id = written.unwrap_or_default().to_lowercase();
        let mut address = first_of(entry, &["base_url", "api_base"]);
        if let Some(key) = variables.get("OPENAI_API_KEY").filter(|key| key.starts_with("sk-or-")) {
            variables.add_default("OPENROUTER_API_KEY", key);
        }
        if ["", "auto"].contains(&&*id) {
            let router = Provider::named(ROUTER).filter(|it| it.key(variables).is_some());
            let found = match &address {
                Some(address) => Provider::at(address),
                None => router.or_else(|| Provider::any_with_key(variables)),
            };
            id = found.map_or(CUSTOM[0], Provider::name).into();
        }
        if CUSTOM.contains(&&*id) {
            address = variables.get("CUSTOM_BASE_URL").or(address);
        } else {
            entry["api_key"] = Value::Null;
            let own = Provider::named(&id).map(Provider::name);
            address = address.filter(|address| match (own, Provider::at(address)) {
                (own, Some(other)) => own == Some(other.name()),
                (Some(ROUTER), None) => false,
                (Some("anthropic"), None) => address.contains("anthropic"),
                _ => true,
            });
        }
        (entry["provider"], entry["base_url"]) = (id.into(), address.into());
    }

    /// `endpoints` are the providers that the file defines, and `stored` is `auth.json`.
    fn model(
        &mut self,
        name: String,
        entry: &Value,
        endpoints: &[(String, Value)],
        stored: &Value,
    ) -> Result<Model, String> {
        let variables = &mut self.variables;
        let id = text(&entry["provider"]).unwrap_or_default().to_lowercase();
        let known = Provider::named(&id).filter(|_| !CUSTOM.contains(&&*id));
        let endpoint = endpoints.iter().find(|(name, _)| name == id.trim_start_matches("custom:"));
        let endpoint = endpoint.filter(|_| known.is_none()).map_or(&Value::Null, |(_, it)| it);
        let written = variables.filled(&entry["base_url"]);
        let address = match known {
            Some(known) => {
                written.or_else(|| known.other_address(variables)).or(Some(known.address()))
            }
            None if CUSTOM.contains(&&*id) => written,
            None if endpoint.is_null() => return Err(Provider::unknown(&id)),
            None => variables.filled(&first_of(endpoint, &["api", "url", "base_url"]).into()),
        };
        let address = address.ok_or("its server's address is not written")?;
        let mut key_in = |section: &Value| {
            let named =
                first_of(section, &["key_env", "api_key_env"]).and_then(|it| variables.get(&it));
            variables.filled(&section["api_key"]).or(named)
        };
        let mut pool = items(&stored["credential_pool"][&id]).filter(|_| known.is_some());
        // A key is taken only from where it was written for this server.
        let key = (key_in(endpoint).or_else(|| key_in(entry)))
            .or_else(|| known.or_else(|| Provider::at(&address))?.key(variables))
            .or_else(|| text(&pool.find(|it| it["auth_type"] == "api_key")?["access_token"]));
        let api =
            text(&entry["api_mode"]).or_else(|| first_of(endpoint, &["api_mode", "transport"]));
        let windows = [
            &entry["context_length"],
            &endpoint["models"][&name]["context_length"],
            &endpoint["context_length"],
        ];
        let window = windows.into_iter().find(|it| it.is_u64()).unwrap_or(&Value::Null);
        let extras = ["max_tokens", "extra_headers", "extra_body"].map(String::from).into_iter();
        let extras: Vec<_> =
            extras.filter(|key| !entry[key].is_null() || !endpoint[key].is_null()).collect();
        self.found.leave_names(&format!("Of the model {name}"), &extras);
        Model::new(name, &address, api.as_deref(), key, window)
    }
}

fn first_of(section: &Value, keys: &[&str]) -> Option<String> {
    keys.iter().find_map(|key| text(&section[key]))
}
