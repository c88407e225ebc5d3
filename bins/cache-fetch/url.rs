//! Keeps the credentials in a URL out of logs, records and keys.

const HIDDEN: &str = "***";

/// `text` without the user, password, query and fragment of any URL in it. Keys are often URLs, so they pass here too.
pub fn redact(text: &str) -> String {
    let Some((before, rest)) = text.split_once("://") else { return text.to_owned() };
    let (user, place, query) = split(rest);
    let hide = |secret: &str, shown: String| if secret.is_empty() { String::new() } else { shown };
    format!("{before}://{}{place}{}", hide(user, format!("{HIDDEN}@")), hide(query, format!("?{HIDDEN}")))
}

/// What `word` names, if it is a URL: all but its user, its password and the parameters that are known to be credentials.
/// Unlike [`redact`], this keeps what it cannot tell, since that may choose the content.
pub fn without_credentials(word: &str) -> String {
    const TOKENS: &str = "token access_token private_token job_token api_key apikey password sig signature";
    /// What a signature of Amazon's, Google's or Azure's comes with.
    const SIGNED: &str =
        "expires policy key-pair-id awsaccesskeyid googleaccessid se st sp sv spr skoid sktid skt ske sks skv";
    let Some((scheme, rest)) = word.split_once("://").filter(|_| !word.contains(char::is_whitespace)) else {
        return word.to_owned();
    };
    let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
    let user_end = place.split(['/', '#']).next().and_then(|authority| authority.rfind('@'));
    let name_of = |pair: &str| pair.split('=').next().unwrap_or_default().to_ascii_lowercase();
    let is_signed = query.split('&').any(|pair| matches!(&*name_of(pair), "sig" | "signature"));
    let is_credential = |name: &str| {
        let is_in = |list: &str| list.split(' ').any(|known| known == name);
        is_in(TOKENS) || (is_signed && is_in(SIGNED)) || name.starts_with("x-amz-") || name.starts_with("x-goog-")
    };
    let kept: Vec<&str> = query.split('&').filter(|pair| !is_credential(&name_of(pair))).collect();
    format!("{scheme}://{}?{}", &place[user_end.map_or(0, |at| at + 1)..], kept.join("&"))
}

/// What curl said about `url`, unless it repeats part of a secret, as it does when it misreads an unescaped password.
pub fn safe_message<'a>(message: &'a str, url: &str) -> Option<&'a str> {
    let (user, _, query) = split(url.split_once("://").map_or(url, |(_, rest)| rest));
    let values = query.split('&').map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
    let mut secrets = user.split(|c| ":/@?#".contains(c)).chain(values).filter(|secret| secret.len() >= 4);
    (!secrets.any(|secret| message.contains(secret))).then_some(message)
}

/// Cuts what follows the scheme into credentials, host and path, and query. People paste passwords with `/`, `?` and
/// `@` in them, so this hides too much where it cannot tell.
fn split(rest: &str) -> (&str, &str, &str) {
    let authority = &rest[..rest.find(['/', '?', '#']).unwrap_or(rest.len())];
    let ends_user = |&at: &usize| authority.contains([':', '@']) || !rest[..at].ends_with('/');
    let user_end = rest.rfind('@').filter(ends_user);
    let (user, rest) = user_end.map_or(("", rest), |at| (&rest[..at], &rest[at + 1..]));
    if user.contains(['?', '#']) {
        return (user, "", rest);
    }
    let (place, query) = rest.split_once(['?', '#']).unwrap_or((rest, ""));
    (user, place, query)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_hidden_and_the_place_is_not() {
        for (text, shown) in [
            ("tools@v2?", "tools@v2?"),
            ("https://host:8/a.tgz", "https://host:8/a.tgz"),
            ("https://host/@scope/a.tgz", "https://host/@scope/a.tgz"),
            ("v1 https://ci:SECRET@host/a?sig=SECRET", "v1 https://***@host/a?***"),
            ("https://SECRET@host/a#SECRET", "https://***@host/a?***"),
            ("https://ci:SE/CR@ET/@host/a", "https://***@host/a"),
            ("https://ci:SE?CRET@host/a", "https://***@?***"),
            ("https://host/a?user=a@b&token=SECRET", "https://***@?***"),
        ] {
            assert_eq!(redact(text), shown);
        }
    }

    #[test]
    fn only_credentials_are_left_out_of_a_source() {
        let is_same = |a: &str, b: &str| {
            without_credentials(&format!("https://{a}")) == without_credentials(&format!("https://{b}"))
        };
        assert!(
            is_same("u:p@h/a?X-Amz-Date=1&X-Amz-Signature=x", "h/a") && is_same("h/a?se=1&sig=x", "h/a?se=2&sig=y")
        );
        assert!(
            !is_same("h/a?se=1", "h/a?se=2") && !is_same("h:1/a@1", "h:1/b@1") && !is_same("h/a?id=1@x", "h/a?id=2@x")
        );
    }

    #[test]
    fn a_message_that_repeats_a_secret_is_dropped() {
        let url = "https://ci:open@sesame/1@host/a?token=abcdef";
        assert_eq!(safe_message("Could not resolve host: sesame", url), None);
        assert_eq!(safe_message("no abcdef", url), None);
        assert!(safe_message("Could not resolve host: host", url).is_some());
    }
}
