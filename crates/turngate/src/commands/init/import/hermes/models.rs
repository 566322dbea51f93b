//! Hermes's model and fallbacks.

use anyhow::Result;
use serde_json::{Value, json};

use super::Hermes;
use crate::commands::init::import::models::{Model, Provider};
use crate::commands::init::import::source::{entries, items, merge, settings_if_present, text};

/// Its names for a server that `base_url` alone describes.
const CUSTOM: [&str; 4] = ["custom", "llamacpp", "ollama", "vllm"];

impl Hermes {
    pub(super) fn read_models(&mut self) -> Result<()> {
        let mut first = json!({});
        for key in ["provider", "base_url", "context_length"] {
            first[key] = self.settings.take(key);
        }
        match self.settings.take("model") {
            Value::String(name) => first["default"] = name.into(),
            section => merge(&mut first, section),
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
        for (number, entry) in written.iter().enumerate() {
            match first_of(entry, &["default", "model", "name"]) {
                Some(name) => {
                    models.push((name.clone(), self.model(name, entry, &endpoints, &stored)))
                }
                None if number == 0 => models.push((String::new(), Err("none is named".into()))),
                None => {}
            }
        }
        self.found.add_models(models);
        Ok(())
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
        let written =
            text(&entry["provider"]).or_else(|| variables.get("HERMES_INFERENCE_PROVIDER"));
        let mut id = written.unwrap_or_default().to_lowercase();
        let mut address =
            first_of(entry, &["base_url", "api_base"]).and_then(|it| variables.fill(&it).ok());
        if ["", "auto"].contains(&&*id) {
            let router = Provider::named("openrouter").filter(|it| it.key(variables).is_some());
            let found = router.or_else(|| Provider::any_with_key(variables));
            id = found.filter(|_| address.is_none()).map_or(CUSTOM[0], Provider::name).into();
        }
        let known = Provider::named(&id).filter(|_| !CUSTOM.contains(&&*id));
        let endpoint = endpoints.iter().find(|(name, _)| name == id.trim_start_matches("custom:"));
        let endpoint = endpoint.filter(|_| known.is_none()).map_or(&Value::Null, |(_, it)| it);
        if let Some(known) = known {
            address = known.other_address(variables).or(address).or_else(|| Some(known.address()));
        } else if !endpoint.is_null() {
            address = first_of(endpoint, &["api", "url", "base_url"])
                .and_then(|it| variables.fill(&it).ok());
        } else if CUSTOM.contains(&&*id) {
            address = variables.get("CUSTOM_BASE_URL").or(address);
        } else {
            return Err(format!(
                "turngate does not know the provider `{id}`, or it takes no API key"
            ));
        }
        let address = address.ok_or("its server's address is not written")?;
        let mut key_in = |section: &Value| {
            let named =
                first_of(section, &["key_env", "api_key_env"]).and_then(|it| variables.get(&it));
            variables.filled(&section["api_key"]).or(named)
        };
        // A key is taken only from where it was written for this server.
        let key = (key_in(endpoint).or_else(|| key_in(entry)))
            .or_else(|| known.or_else(|| Provider::at(&address))?.key(variables))
            .or_else(|| {
                let mut pool = items(&stored["credential_pool"][&id]);
                text(&pool.find(|it| it["auth_type"] == "api_key" && known.is_some())?["access_token"])
            });
        let api =
            text(&entry["api_mode"]).or_else(|| first_of(endpoint, &["api_mode", "transport"]));
        let windows = [
            &entry["context_length"],
            &endpoint["models"][&name]["context_length"],
            &endpoint["context_length"],
        ];
        let window = windows.into_iter().find(|it| it.is_u64()).unwrap_or(&Value::Null);
        Model::new(name, &address, api.as_deref(), key, window)
    }
}

fn first_of(section: &Value, keys: &[&str]) -> Option<String> {
    keys.iter().find_map(|key| text(&section[key]))
}
