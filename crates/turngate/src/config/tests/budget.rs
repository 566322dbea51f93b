use std::time::Duration;

use turngate_gateway::types::{Cost, EpisodeLimits, Price, SpendLimits};

use super::{good, load, refused, server};

const FREE: &str = "model: { name: m, api_key: k, price: { input: 0, output: 0 } }\n";

#[test]
fn limits_and_prices_reach_the_settings() {
    let text = "model: { name: m, price: { input: 0.15, output: '${OUT}' } }\n\
                episode: { max_steps: 7, max_duration: 1h, max_tokens: 2_000, max_cost: 5 }\n\
                spend: { per_user_per_day: 0.1, per_day: 2e1 }";
    let settings = load(text, &[("OUT", "0.6")]).unwrap().settings;
    let cost = |amount: f64| Some(Cost::from(amount));
    let price = Price { input: Cost(150_000_000), output: Cost(600_000_000), ..Price::default() };
    assert_eq!(settings.model.price, Some(price));
    let episode = EpisodeLimits {
        max_steps: Some(7),
        max_duration: Some(Duration::from_hours(1)),
        max_tokens: Some(2000),
        max_cost: cost(5.0),
    };
    assert_eq!(settings.episode, episode);
    assert_eq!(
        settings.spend,
        SpendLimits { per_user_per_day: cost(0.1), per_day: cost(20.0), ..SpendLimits::default() }
    );
}

#[test]
fn every_amount_is_finite_and_not_negative() {
    for bad in ["-1", "-0.01", "inf", "NaN", "1e30", "'$5'", "'1,50'", "true", "[1]", "''"] {
        let places = [
            (format!("{FREE}episode: {{ max_cost: {bad} }}"), "episode.max_cost"),
            (format!("{FREE}spend: {{ per_day: {bad} }}"), "spend.per_day"),
            (format!("model: {{ name: m, price: {{ input: {bad}, output: 1 }} }}"), "price.input"),
            (server(&format!("command: c, cost: {bad}")), "s.cost"),
            (server(&format!("command: c, tools: {{ t: {{ cost: {bad} }} }}")), "tools.t.cost"),
        ];
        for (text, key) in places {
            // YAML's parser itself turns away some spellings of what is not finite.
            let error = refused(&text, &[], &[]);
            assert!(error.contains(key) || error.contains("`.inf`"), "{text}\ngave: {error}");
        }
    }
}

#[test]
fn a_cost_cap_needs_a_price_which_may_be_zero() {
    for cap in ["episode: { max_cost", "spend: { per_day", "spend: { per_user_per_day"] {
        let key = cap.replace(": { ", ".");
        refused(&format!("{cap}: 1 }}"), &[], &[&key, "needs `model.price`", "with 0 for both"]);
        assert_eq!(good(&format!("{FREE}{cap}: 1 }}")).warnings, []);
        assert!(good(&format!("{FREE}{cap}: 0 }}")).warnings[0].text.contains("allows nothing"));
    }
    refused("model: { name: m, price: { input: 1 } }", &[], &["model.price.output: is missing"]);
}
