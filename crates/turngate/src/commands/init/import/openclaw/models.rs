//! OpenClaw's model and fallbacks, each of which it names `provider/model`.

use anyhow::Result;
use serde_json::Value;

use super::OpenClaw;
use crate::commands::init::import::models::{Model, Provider};
use crate::commands::init::import::source::settings_if_present;
use crate::commands::init::import::tree::{entries, items, merge, text};

const STORED_KEYS: &str =
    "SELECT value_json FROM config_machine_state WHERE state_key = 'authProfiles.store'";

impl OpenClaw {
    pub(super) fn read_models(&mut self) -> Result<()> {
        let (chosen, aliases) = (self.agent.take("model"), self.agent.take("models"));
        let providers = self.settings.take("models.providers");
        self.settings.take("models.mode");
        let mut stored =
            settings_if_present(&self.folder.join("agents/main/agent/auth-profiles.json"))?;
        match self.database.texts("The stored API keys", STORED_KEYS, &[]) {
            Ok(rows) => rows
                .iter()
                .for_each(|row| merge(&mut stored, serde_json::from_str(row).unwrap_or_default())),
            Err(cause) => self.found.leave(cause),
        }
        let first = text(&chosen).or_else(|| text(&chosen["primary"]));
        let names = [first.unwrap_or_default()]
            .into_iter()
            .chain(items(&chosen["fallbacks"]).filter_map(text));
        let mut models = Vec::new();
        for name in names {
            let meant = entries(&aliases)
                .find(|(_, it)| it["alias"] == *name)
                .map_or(&name, |(full, _)| full);
            models.push((name.clone(), self.model(meant, &providers, &stored["profiles"])));
        }
        self.found.add_models(models);
        Ok(())
    }

    fn model(
        &mut self,
        reference: &str,
        providers: &Value,
        profiles: &Value,
    ) -> Result<Model, String> {
        let (id, name) = reference.split_once('/').ok_or("none is named with its provider")?;
        // A model's own name may have an `@` too, but a profile's has a colon.
        let (name, chosen) =
            name.rsplit_once('@').filter(|it| it.1.contains(':')).unwrap_or((name, ""));
        let (written, known) = (&providers[id], Provider::named(id));
        let address = self.variables.filled(&written["baseUrl"]).or_else(|| Some(known?.address()));
        let address = address.ok_or_else(|| Provider::unknown(id))?;
        let profile = (entries(profiles).filter(|(id, _)| chosen.is_empty() || *id == chosen))
            .map(|(_, it)| it)
            .find(|it| it["provider"] == id && it["type"] == "api_key");
        let key = (profile
            .and_then(|it| self.secret(&it["key"]).or_else(|| self.secret(&it["keyRef"]))))
        .or_else(|| self.secret(&written["apiKey"]))
        .or_else(|| known?.key(&mut self.variables));
        let listed = items(&written["models"]).find(|it| it["id"] == name).unwrap_or(&Value::Null);
        let window =
            if listed["contextTokens"].is_u64() { "contextTokens" } else { "contextWindow" };
        let api = listed["api"].as_str().or(written["api"].as_str());
        if written["headers"].is_object() {
            self.found
                .leave(format!("The headers of the provider {id}; write them under model.headers"));
        }
        Model::new(name.into(), &address, api, key, &listed[window])
    }
}
