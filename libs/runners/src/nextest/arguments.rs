//! What a project's `command` and `targets` tell nextest, where that bears on the arguments that we add.

use common::{Error, Result};

pub const PROFILE_VARIABLE: &str = "NEXTEST_PROFILE";

#[derive(Debug, Default, PartialEq)]
pub struct Arguments {
    pub profile: Option<String>,
    pub config_file: Option<String>,
    /// The workspace's directory, or a manifest in it, where that is given.
    pub workspace: Option<String>,
    /// The targets, without what we pass ourselves and what would change our list: the listing has applied that.
    pub for_running: Vec<String>,
}

impl Arguments {
    /// `command` is shell text, of which only plain words are understood.
    pub fn read(command: &str, targets: &[String]) -> Result<Self> {
        let words: Vec<String> = command.split_whitespace().map(|word| word.replace(['"', '\''], "")).collect();
        let assigned = words.iter().find_map(|word| word.strip_prefix(PROFILE_VARIABLE)?.strip_prefix('='));
        let mut found = Self { profile: assigned.map(str::to_owned), ..Self::default() };
        // Earlier words are a wrapper's, such as `docker compose --profile`.
        let own = words.iter().rposition(|word| word == "nextest").map_or(&[][..], |at| &words[at..]);
        found.take(own);
        found.for_running = found.take(targets);
        match found.profile.as_ref().filter(|name| name.contains(['$', '`'])) {
            Some(name) => Err(Error::bad_input(format!("nextest's profile {name} in `command` is no plain word"))
                .hint(format!("set {PROFILE_VARIABLE} in the job's environment instead"))),
            None => Ok(found),
        }
    }

    /// Notes the options among `words`, and gives the words that a run keeps.
    fn take(&mut self, words: &[String]) -> Vec<String> {
        let (mut kept, mut at) = (Vec::new(), 0);
        while let Some(word) = words.get(at).filter(|word| *word != "--") {
            let (option, attached) = match word.strip_prefix("-P").filter(|name| !name.is_empty()) {
                Some(name) => ("-P", Some(name.trim_start_matches('='))),
                None => word.split_once('=').map_or((word.as_str(), None), |(option, value)| (option, Some(value))),
            };
            let value = attached.map(str::to_owned).or_else(|| words.get(at + 1).cloned());
            let length = if attached.is_some() { 1 } else { 2 };
            at += match option {
                "-P" | "--profile" => {
                    self.profile = value;
                    length
                }
                "--config-file" => {
                    self.config_file = value;
                    length
                }
                "--partition" => length,
                "--ignore-default-filter" => 1,
                _ => {
                    if matches!(option, "--manifest-path" | "--workspace-remap") {
                        self.workspace = value;
                    }
                    kept.push(word.clone());
                    1
                }
            };
        }
        kept.extend(words.iter().skip(at).cloned());
        kept
    }
}

#[test]
fn options_are_found_in_every_spelling_and_a_wrapper_s_are_not() {
    let read = |command, targets: &str| {
        Arguments::read(command, &targets.split(' ').map(str::to_owned).collect::<Vec<_>>()).unwrap()
    };
    for targets in ["-P ci -p a", "-Pci -p a", "-p a --profile=ci", "--partition count:1/2 --profile ci -p a"] {
        let found = read("", targets);
        assert_eq!((found.profile.as_deref(), found.for_running.join(" ")), (Some("ci"), "-p a".to_owned()));
    }
    assert_eq!(read("NEXTEST_PROFILE='ci' cargo nextest", "a").profile.as_deref(), Some("ci"));
    assert_eq!(read("docker compose --profile db run x cargo nextest", "a").profile, None);
    assert_eq!(read("", "a -- --profile").for_running, ["a", "--", "--profile"]);
    assert!(Arguments::read("NEXTEST_PROFILE=$P cargo nextest", &[]).is_err());
}
