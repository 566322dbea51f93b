//! A client of `/healthz` and `/metrics`.

use std::collections::BTreeMap;

use reqwest::Client;

use crate::Turngate;

pub struct Probe {
    pub address: String,
    http: Client,
}

impl Probe {
    /// Waits until the gateway listens.
    pub async fn of(gateway: &Turngate) -> Self {
        let line = gateway.logged(&["listening for HTTP"]).await;
        let address = line.rsplit_once("address=").expect("an address").1.into();
        Self { address, http: crate::client().build().expect("a client") }
    }

    pub async fn get(&self, path: &str) -> (u16, String) {
        let request = self.http.get(format!("http://{}{path}", self.address));
        let response = request.send().await.expect("a response");
        (response.status().as_u16(), response.text().await.expect("a body"))
    }

    /// By series, without `turngate_`.
    pub async fn metrics(&self) -> BTreeMap<String, f64> {
        let (status, text) = self.get("/metrics").await;
        assert_eq!(status, 200, "{text}");
        let samples = text.lines().filter(|line| !line.starts_with('#')).map(|line| {
            let (series, value) = line.rsplit_once(' ').expect("a sample");
            let series = series.strip_prefix("turngate_").expect("our prefix");
            (series.to_owned(), value.parse().expect("a number"))
        });
        samples.collect()
    }
}
