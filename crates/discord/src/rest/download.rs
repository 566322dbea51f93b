//! Fetches attachments: from Discord's file hosts alone, without the token, following no redirect.

use turngate_gateway::util::body::read_capped;
use turngate_gateway::util::text::with_causes;
use url::Url;

use super::Rest;

const FILE_HOSTS: [&str; 2] = ["cdn.discordapp.com", "media.discordapp.net"];

pub(crate) async fn fetch(rest: &Rest, source: &str, max_bytes: usize) -> Result<Vec<u8>, String> {
    let url = Url::parse(source).ok().filter(|url| is_discords(url, &rest.api_url));
    let url = url.ok_or("its address is neither on Discord's file hosts nor at discord.api_url")?;
    // The address is signed, so it stays out of the log.
    let failed = |error: reqwest012::Error| with_causes(&error.without_url());
    let response = rest.client.get(url).send().await.map_err(failed)?;
    if !response.status().is_success() {
        return Err(format!("Discord's file host answered {}", response.status()));
    }
    let announced = response.content_length();
    read_capped(response.bytes_stream(), announced, max_bytes).await.map_err(failed)
}

fn is_discords(url: &Url, api_url: &Url) -> bool {
    let is_file_host = url.host_str().is_some_and(|host| FILE_HOSTS.contains(&host));
    (is_file_host && url.scheme() == "https" && url.port().is_none())
        || url.origin() == api_url.origin()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_discords_own_hosts_pass() {
        let api_url = "https://proxy.example:8443/discord".parse().unwrap();
        for (url, passes) in [
            ("https://cdn.discordapp.com/attachments/1/2/a.png?ex=1", true),
            ("https://media.discordapp.net/a.png", true),
            ("https://proxy.example:8443/a.png", true),
            ("https://proxy.example/a.png", false),
            ("http://cdn.discordapp.com/a.png", false),
            ("https://cdn.discordapp.com:444/a.png", false),
            ("https://cdn.discordapp.com.other.example/a.png", false),
            ("https://cdn.discordapp.com@other.example/a.png", false),
            ("file:///a.png", false),
        ] {
            assert_eq!(is_discords(&url.parse().unwrap(), &api_url), passes, "{url}");
        }
    }
}
