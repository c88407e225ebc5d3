//! What decides every task of a run besides files, and is known only where it runs.

use std::process::Stdio;
use std::time::Duration;

use common::digest::Hasher;
use common::{Error, Exit, Result, output};
use plan::config::Recipe;
use serde::{Deserialize, Serialize};
use sys::child::Stream;

use crate::input::{Input, digest_of};
use crate::machine::{Places, Variables, names_in};
use crate::records::{SetId, Table, keys_of};

const SHOWN_BYTES: usize = 4096;
const COMMAND_LIMIT: Duration = Duration::from_secs(600);

/// The part that a wrapper does not change.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Given {
    inputs: Vec<Input>,
    /// The incidental variables that the command names.
    named: Vec<String>,
    digest_of_keys: String,
}

#[derive(Clone)]
pub struct Settings {
    /// For [`crate::records::Trial::settings`].
    pub set: SetId,
    /// For [`crate::products::Maker::settings`].
    pub digest: String,
    pub variables: Variables,
    pub place: String,
}

impl Given {
    /// `command` was given after `--`. It runs the stage's `input_commands`.
    pub fn of(recipe: &Recipe, command: Option<&str>, places: &Places) -> Result<Self> {
        let after_dashes = command.filter(|&words| Some(words) != recipe.source.command.as_deref().map(str::trim));
        let portable = |words: &str| places.without_places(words.as_bytes());
        let mut inputs =
            Vec::from_iter(after_dashes.map(|it| Input::setting("the command after --", &[&portable(it)])));
        for name in recipe.reuse.iter().flat_map(|rules| &rules.input_env) {
            let value = std::env::var_os(name).map(|value| places.without_places(value.as_encoded_bytes()));
            inputs.push(Input::setting(format!("the variable {name}"), value.as_deref().as_slice()));
        }
        for text in recipe.reuse.iter().flat_map(|rules| &rules.input_commands) {
            inputs.push(output_of(text)?);
        }
        let texts = command.into_iter().chain(recipe.source.command.as_deref()).chain(recipe.step.as_deref());
        let named = texts.flat_map(|text| names_in(text.as_bytes())).collect();
        Ok(Self { inputs, named, digest_of_keys: digest_of(keys_of(recipe, places).map(|key| key.state)) })
    }

    /// Of a lone command. `digest` is of all that tells it from another.
    pub fn of_command(words: &[String], digest: &str) -> Self {
        let named = words.iter().flat_map(|word| names_in(word.as_bytes())).collect();
        Self { inputs: Vec::new(), named, digest_of_keys: digest.to_owned() }
    }

    pub fn presuming(mut self, premise: Option<(&str, String)>) -> Self {
        self.inputs.extend(premise.map(|(name, state)| Input::setting(name, &[state.as_bytes()])));
        self
    }

    /// The name of one that is not as in `earlier`.
    pub fn changed_since(&self, earlier: &Self) -> Option<&str> {
        self.inputs.iter().find(|it| !earlier.inputs.contains(it)).map(|it| &*it.name)
    }

    /// Behind a wrapper, `words` are those with which that has started the runner.
    pub fn with(&self, variables: Variables, words: Option<Input>, place: String, table: &mut Table) -> Settings {
        let named = self.named.iter().map(|name| variables.input(name));
        let inputs: Vec<Input> =
            self.inputs.iter().cloned().chain(words).chain(variables.of_every_task()).chain(named).collect();
        let digest = digest_of(inputs.iter().flat_map(|it| [&it.name, &it.state]).chain([&self.digest_of_keys]));
        Settings { set: table.add(inputs), digest, variables, place }
    }
}

/// Some tools print their version on standard error, so that counts too.
fn output_of(text: &str) -> Result<Input> {
    let failed = |how: String| Error::bad_input(format!("input_commands: `{text}` {how}"));
    let (mut digests, mut said) = ([Hasher::default(), Hasher::default()], Vec::new());
    let status = common::shell::strict(text).stdin(Stdio::null()).copy_output(COMMAND_LIMIT, |stream, bytes| {
        digests[stream as usize].update(bytes);
        if stream == Stream::Err && said.len() < SHOWN_BYTES {
            said.extend_from_slice(bytes);
        }
    });
    if let Some(signal) = sys::signal::received() {
        return Err(Error::new(Exit::Signal(signal), format!("`{text}` was interrupted")));
    }
    let status = status.map_err(|why| failed(format!("gave no answer: {why}")))?;
    if !status.success() {
        let said = String::from_utf8_lossy(&said);
        let (how, lines) = (results::ledger::describe(status.into()), said.lines().collect::<Vec<_>>());
        return Err(failed(format!("{how}{}", output::some(&lines, 10))));
    }
    let [out, err] = digests.map(|digest| digest.hex());
    Ok(Input::setting(format!("the output of `{text}`"), &[out.as_bytes(), err.as_bytes()]))
}
