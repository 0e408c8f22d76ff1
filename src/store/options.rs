//! Turns `CARTD_MYSQL_URL` and `CARTD_MYSQL_CA` into the driver's options.

use std::path::Path;

use mysql_async::{Opts, OptsBuilder, SslOpts};
use reqwest::Url;

use super::{Error, Result};

/// A server sends events up to this size, whatever its own `max_allowed_packet` is.
const MAX_BINLOG_EVENT_BYTES: usize = 1 << 30;

pub fn parse(url: &str, tls_ca: Option<&Path>) -> Result<Opts> {
    // The parser's own message may quote the URL, and so the password.
    let unusable = || {
        Error::Unfit(
            "CARTD_MYSQL_URL must look like mysql://user:password@host:3306/database".into(),
        )
    };
    let mut url = Url::parse(url).map_err(|_| unusable())?;
    let is_ssl_mode = |name: &str| name.replace(['-', '_'], "").eq_ignore_ascii_case("sslmode");
    let (ssl_mode, others): (Vec<_>, Vec<_>) =
        url.query_pairs().into_owned().partition(|(name, _)| is_ssl_mode(name));
    url.query_pairs_mut().clear().extend_pairs(others);
    let options = Opts::from_url(url.as_str()).ok().filter(|options| options.db_name().is_some());
    let options = options.ok_or_else(unusable)?;

    let mut tls = match ssl_mode.last() {
        Some((_, mode)) => tls_for_mode(mode, tls_ca.is_some())?,
        None => options.ssl_opts().cloned().or(tls_ca.map(|_| SslOpts::default())),
    };
    if let Some(ca) = tls_ca {
        let with_ca = |tls: SslOpts| tls.with_root_certs(vec![ca.to_owned().into()]);
        tls = tls.map(|tls| with_ca(tls).with_disable_built_in_roots(true));
    }
    if let Some(tls) = tls.as_mut().filter(|tls| tls.skip_domain_validation()) {
        // The driver knows a wrong name by this word in the text of rustls's error. That text no
        // longer has it, but does quote the name that was expected. A wrong authority is reported first.
        *tls = tls.clone().with_danger_tls_hostname_override(Some("NotValidForName.invalid"));
    }
    let options = OptsBuilder::from_opts(options)
        .prefer_socket(false)
        .tcp_nodelay(true)
        .stmt_cache_size(0)
        .max_allowed_packet(Some(MAX_BINLOG_EVENT_BYTES))
        .ssl_opts(tls);
    Ok(options.into())
}

/// The modes mean what they do to the `mysql` client, except that none falls back to plain text.
fn tls_for_mode(mode: &str, has_ca: bool) -> Result<Option<SslOpts>> {
    let tls = SslOpts::default();
    Ok(Some(match mode.to_ascii_uppercase().replace('-', "_").as_str() {
        "DISABLED" if has_ca => {
            return Err(Error::Unfit("CARTD_MYSQL_CA needs TLS, and ssl-mode is DISABLED".into()));
        }
        // Anyone can get a certificate from a public authority.
        "VERIFY_CA" if !has_ca => {
            return Err(Error::Unfit("ssl-mode=VERIFY_CA needs CARTD_MYSQL_CA".into()));
        }
        "DISABLED" => return Ok(None),
        "PREFERRED" | "REQUIRED" if !has_ca => tls.with_danger_accept_invalid_certs(true),
        "PREFERRED" | "REQUIRED" | "VERIFY_CA" => tls.with_danger_skip_domain_validation(true),
        "VERIFY_IDENTITY" => tls,
        _ => {
            return Err(Error::Unfit(
                "ssl-mode in CARTD_MYSQL_URL is DISABLED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY"
                    .into(),
            ));
        }
    }))
}
