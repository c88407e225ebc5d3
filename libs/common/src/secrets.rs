//! Keeps secrets out of what is stored: a variable's name stands for its value.
//!
//! Nothing marks a variable as secret, so its name has to tell, or a password in the address that it holds.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::OnceLock;

use crate::escape;

/// A shorter value would be found in innocent text.
const SHORTEST: usize = 6;
/// A stream is read in pieces of this size.
const PIECE: u64 = 256 << 10;
/// A word of a name that ends in one of these says that the value is secret.
const SURE_ENDINGS: [&str; 9] =
    ["TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "PSW", "APIKEY", "CREDENTIAL", "CREDENTIALS"];
/// These words name harmless things too, as in `CACHE_KEY`. The value must then look random.
const DOUBTFUL_WORDS: [&str; 8] = ["KEY", "PASS", "PWD", "AUTH", "PAT", "JWT", "CREDS", "COOKIE"];

/// Names and values, the longest value first.
pub struct Secrets {
    known: Vec<(String, String)>,
    /// These only look random. They count where they are a command's whole argument.
    possible: Vec<(String, String)>,
}

/// Those of this process's environment.
pub fn here() -> &'static Secrets {
    static FOUND: OnceLock<Secrets> = OnceLock::new();
    let text = |(name, value): (OsString, OsString)| name.into_string().ok().zip(value.into_string().ok());
    // A variable such as `TOKEN_FILE` or `SSH_AUTH_SOCK` only says where a secret is.
    let is_place = |value: &str| value.starts_with('/') && Path::new(value).exists();
    let may_be_secret = |(name, value): &(String, String)| !(is_secret(name, value) && is_place(value));
    FOUND.get_or_init(|| Secrets::among(std::env::vars_os().filter_map(text).filter(may_be_secret)))
}

impl Secrets {
    pub fn among(variables: impl Iterator<Item = (String, String)>) -> Self {
        let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let mut all: Vec<_> = variables.filter(|(name, value)| is_name(name) && value.len() >= SHORTEST).collect();
        all.sort_by(|a, b| b.1.len().cmp(&a.1.len()).then_with(|| a.0.cmp(&b.0)));
        let (known, mut possible): (Vec<_>, Vec<_>) = all.into_iter().partition(|(name, value)| is_secret(name, value));
        possible.retain(|(_, value)| looks_random(value) && !value.contains(['/', '.']));
        Self { known, possible }
    }

    pub fn are_any(&self) -> bool {
        !self.known.is_empty()
    }

    /// Each one's name and value.
    pub fn all(&self) -> impl Iterator<Item = (&str, &str)> {
        self.known.iter().map(|(name, value)| (&**name, &**value))
    }

    /// The name of a secret whose value is in `text`.
    pub fn first_in(&self, text: &str) -> Option<&str> {
        self.known.iter().find(|(_, value)| text.contains(value)).map(|(name, _)| &**name)
    }

    /// Puts `$NAME` in the place of each secret.
    pub fn hide(&self, text: &mut String) {
        if self.first_in(text).is_some() {
            *text = String::from_utf8_lossy(&self.hidden(std::mem::take(text).into_bytes())).into_owned();
        }
    }

    /// The same, for a file's content.
    pub fn hidden(&self, bytes: Vec<u8>) -> Vec<u8> {
        self.known.iter().fold(bytes, |mut bytes, (name, value)| take_hidden(&mut bytes, name, value, 0).0)
    }

    /// The same, for a stream of any length, in bounded memory. Says whether anything was hidden.
    pub fn copy_hidden(&self, mut from: impl Read, mut to: impl Write) -> io::Result<bool> {
        // For each secret, the bytes that may be the start of its value.
        let (mut undecided, mut has_hidden) = (vec![Vec::new(); self.known.len()], false);
        loop {
            let mut piece = Vec::with_capacity(PIECE as usize);
            let is_last = from.by_ref().take(PIECE).read_to_end(&mut piece)? < PIECE as usize;
            for ((name, value), bytes) in self.known.iter().zip(&mut undecided) {
                bytes.append(&mut piece);
                let (hidden, was_found) = take_hidden(bytes, name, value, if is_last { 0 } else { value.len() - 1 });
                piece = hidden;
                has_hidden |= was_found;
            }
            to.write_all(&piece)?;
            if is_last {
                return Ok(has_hidden);
            }
        }
    }

    /// `words` as shell text, which runs the same command where the variables are set. The value of an option such as
    /// `--password`, which no variable holds, becomes `"$PASSWORD"`.
    pub fn command(&self, words: &[OsString]) -> String {
        let words: Vec<_> = words.iter().map(|word| word.to_string_lossy()).collect();
        let shown = |(at, word): (usize, &std::borrow::Cow<str>)| {
            let before = at.checked_sub(1).map(|at| &*words[at]).filter(|it| it.starts_with('-') && !it.contains('='));
            let (key, value) = word.split_once('=').unwrap_or(("", word));
            let as_whole = || self.variable_for(before.filter(|_| !word.starts_with('-')).unwrap_or_default(), word);
            if self.first_in(word).is_some() {
                self.with_variables(word)
            } else if let Some(name) = as_whole() {
                format!("\"${name}\"")
            } else if let Some(name) = self.variable_for(key, value) {
                format!("{}\"${name}\"", escape::shell(&format!("{key}=")))
            } else {
                escape::shell(word).into_owned()
            }
        };
        words.iter().enumerate().map(shown).collect::<Vec<_>>().join(" ")
    }

    /// The variable that is to stand for `value`, which follows the option or the key `label`.
    fn variable_for(&self, label: &str, value: &str) -> Option<String> {
        let held = self.possible.iter().find(|(_, held)| held == value).map(|(name, _)| name.clone());
        let name = label.trim_start_matches(['-', '+']).replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let name = name.to_ascii_uppercase();
        let is_told = name.rsplit('_').next().is_some_and(is_sure_word) || name.ends_with("API_KEY");
        held.or(is_told.then_some(name)).or(has_password(value).then(|| "URL_WITH_PASSWORD".to_owned()))
    }

    fn with_variables(&self, word: &str) -> String {
        match self.known.iter().find_map(|(name, value)| Some((name, word.split_once(value)?))) {
            Some((name, (before, after))) => {
                format!("{}\"${name}\"{}", self.with_variables(before), self.with_variables(after))
            }
            None if word.is_empty() => String::new(),
            None => escape::shell(word).into_owned(),
        }
    }
}

/// Takes all but at most the last `left` of `bytes`, with `$name` for each `value`. Says whether there was one.
fn take_hidden(bytes: &mut Vec<u8>, name: &str, value: &str, left: usize) -> (Vec<u8>, bool) {
    let (mut hidden, mut from) = (Vec::new(), 0);
    for at in memchr::memmem::find_iter(bytes, value) {
        hidden.extend([&bytes[from..at], b"$", name.as_bytes()].concat());
        from = at + value.len();
    }
    let rest = bytes.split_off(bytes.len().saturating_sub(left).max(from));
    let taken = std::mem::replace(bytes, rest);
    if from == 0 { (taken, false) } else { ([&hidden, &taken[from..]].concat(), true) }
}

fn is_secret(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase().replace("API_KEY", "APIKEY");
    let last = name.rsplit('_').next().unwrap_or_default();
    let has = |is_such: &dyn Fn(&str) -> bool| name.split('_').any(is_such);
    is_sure_word(last)
        || has_password(value)
        || (has(&|word| is_sure_word(word) || DOUBTFUL_WORDS.contains(&word)) && looks_random(value))
}

fn is_sure_word(word: &str) -> bool {
    SURE_ENDINGS.iter().any(|ending| word.ends_with(ending))
}

fn looks_random(value: &str) -> bool {
    let has = |class: fn(&u8) -> bool| value.as_bytes().iter().any(class);
    value.len() >= 12 && has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic) && !has(u8::is_ascii_whitespace)
}

/// As `https://ci:secret@host/`.
pub fn has_password(value: &str) -> bool {
    let authority = value.split_once("://").and_then(|(_, rest)| rest.split('/').next());
    authority.and_then(|it| it.rsplit_once('@')).is_some_and(|(user, _)| user.contains(':'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secrets() -> Secrets {
        let variables = [
            ("API_TOKEN", "hunter2"),
            ("AWS_SECRET_ACCESS_KEY", "wJalr/K7MDENG+x"),
            ("REPO", "https://ci:pw@git.example/soc"),
            ("LICENCE", "a81f00c2d9e47b35"),
            ("BUILDKITE_STEP_KEY", "simulation"),
            ("SIM", "verilator"),
        ];
        Secrets::among(variables.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())))
    }

    #[test]
    fn a_command_names_the_variables_in_place_of_their_values() {
        for (words, shown) in [
            ("sim --token hunter2", r#"sim --token "$API_TOKEN""#),
            ("sim -Hx:hunter2,hunter2!", r#"sim -Hx:"$API_TOKEN","$API_TOKEN"'!'"#),
            ("git clone https://ci:pw@git.example/soc", r#"git clone "$REPO""#),
            ("sim a81f00c2d9e47b35 +l=a81f00c2d9e47b35", r#"sim "$LICENCE" '+l='"$LICENCE""#),
            (
                "sim --password x --api-key=y --token --key z",
                r#"sim --password "$PASSWORD" '--api-key='"$API_KEY" --token --key z"#,
            ),
            ("verilator simulation token x", "verilator simulation token x"),
        ] {
            assert_eq!(secrets().command(&Vec::from_iter(words.split(' ').map(OsString::from))), shown);
        }
    }

    #[test]
    fn a_stream_loses_a_secret_wherever_its_pieces_meet() {
        let copy = |text: &str| {
            let mut to = Vec::new();
            (secrets().copy_hidden(text.as_bytes(), &mut to).unwrap(), String::from_utf8(to).unwrap())
        };
        for before in 0..40 {
            let start = ".".repeat(PIECE as usize - before);
            let hidden = format!("{start}$AWS_SECRET_ACCESS_KEY$API_TOKEN hunter");
            assert!(copy(&format!("{start}wJalr/K7MDENG+xhunter2 hunter")) == (true, hidden), "{before}");
        }
        assert_eq!(copy("hunter"), (false, "hunter".to_owned()));
    }

    #[test]
    fn output_loses_only_what_is_known_to_be_secret() {
        let mut text = "hunter2 wJalr/K7MDENG+x simulation a81f00c2d9e47b35 hunter2".to_owned();
        secrets().hide(&mut text);
        assert_eq!(text, "$API_TOKEN $AWS_SECRET_ACCESS_KEY simulation a81f00c2d9e47b35 $API_TOKEN");
    }
}
