//! What a valid configuration may say, and its author is unlikely to mean.

use super::{Config, KnownRunner, Stage};

impl Config {
    /// For `check` and `make`. Each names the file and the line.
    pub fn warnings(&self, runners: &[KnownRunner]) -> Vec<String> {
        let (mut seen, mut warnings) = (Vec::new(), Vec::new());
        for stage in &self.stages {
            // Stages inherit the top's text, and one warning is enough for it.
            for (key, text) in judged_by_status(stage, runners).filter(|(_, text)| can_hide_a_failure(text)) {
                if matches!(key, "step" | "after") || !seen.contains(&text) {
                    seen.push(text);
                    warnings.push(self.error_in(stage, lacks_set_e(key)).message);
                }
            }
        }
        if self.stages.is_empty() && !self.file.is_empty() {
            let mut implied = self.clone();
            implied.ensure_stage(&[]);
            return implied.warnings(runners);
        }
        warnings
    }
}

fn lacks_set_e(key: &str) -> String {
    format!("has several lines in its {key} and no `set -e`, so only the last can fail it; begin it with `set -e`")
}

/// The shell texts of whose failure nothing but the exit status tells.
fn judged_by_status<'a>(stage: &'a Stage, runners: &[KnownRunner]) -> impl Iterator<Item = (&'static str, &'a str)> {
    let (recipe, source) = (&stage.recipe, &stage.recipe.source);
    let has_tests = recipe.step.is_none();
    let runner = KnownRunner::named(source.runner.as_deref(), runners);
    let texts = [
        ("step", recipe.step.as_deref()),
        ("after", recipe.after.as_deref()),
        ("collect", source.collect.as_deref().filter(|_| has_tests)),
        (
            "command",
            source.command.as_deref().filter(|_| has_tests && runner.is_some_and(|it| it.judges_by_exit_status)),
        ),
    ];
    texts.into_iter().filter_map(|(key, text)| Some((key, text?)))
}

fn can_hide_a_failure(text: &str) -> bool {
    let lines = command_lines(text);
    lines.len() > 1 && !lines.iter().flat_map(|line| line.split([';', '&', '(', '{'])).any(sets_errexit)
}

fn sets_errexit(command: &str) -> bool {
    let words: Vec<&str> = command.split_whitespace().collect();
    let ["set", options @ ..] = &words[..] else { return false };
    let options = options.split(|word| *word == "--").next().unwrap_or_default();
    let has = |word: &str, letter| word.starts_with('-') && word.contains(letter);
    options.iter().any(|word| has(word, 'e')) || options.windows(2).any(|it| has(it[0], 'o') && it[1] == "errexit")
}

/// The lines as the shell takes them: continued ones are joined, and comments, blank lines, here-documents and what is
/// inside quotes are left out.
fn command_lines(text: &str) -> Vec<String> {
    let (mut lines, mut line, mut quote) = (Vec::new(), String::new(), None);
    let mut rows = text.lines();
    while let Some(row) = rows.next() {
        let (mut chars, mut is_continued, mut document_end) = (row.chars(), false, None);
        while let Some(c) = chars.next() {
            match (quote, c) {
                (None | Some('"'), '\\') => is_continued = chars.next().is_none(),
                (Some(open), _) => quote = quote.filter(|_| c != open),
                (None, '#') if line.is_empty() || line.ends_with([' ', '\t', ';']) => break,
                (None, _) => {
                    quote = Some(c).filter(|c| "'\"".contains(*c));
                    line.push(c);
                    if line.ends_with("<<") && line.matches("((").count() <= line.matches("))").count() {
                        let word = chars.as_str().trim_start_matches(['-', ' ']).split([' ', ';', '|', '>']).next();
                        document_end = word.map(|word| word.trim_matches(['\'', '"', '\\']));
                    }
                }
            }
        }
        if let Some(end) = document_end {
            rows.find(|row| row.trim() == end);
        }
        if !(is_continued || quote.is_some() || line.trim_end().ends_with('|') || line.trim_end().ends_with("&&")) {
            lines.push(std::mem::take(&mut line));
        }
    }
    lines.push(line);
    lines.retain(|line| !line.trim().is_empty());
    lines
}

#[cfg(test)]
mod tests {
    use super::can_hide_a_failure;

    #[test]
    fn only_several_commands_with_no_set_e_can_hide_a_failure() {
        for text in [
            "a\nb",
            "#!/bin/sh -e\na\nb",
            "# set -e\na\nb",
            "echo 'x; set -e'\nb",
            "set -x\na\nb",
            "set +e\na\nb",
            "set -o pipefail\na\nb",
            "set -- -e\na",
            "a # it's \\\nb",
            "a <<E\nset -e\nE\nb",
            "a $((1 << 2))\nb",
        ] {
            assert!(can_hide_a_failure(text), "{text}");
        }
        for text in [
            "\n  a\n\n",
            "# why\na",
            "a \\\n  b",
            "a &&\n\n  b |\n c ||\n d",
            "a 'x\ny' \"\\\"\nz\"",
            "a <<-'E'\nx\ny\nE",
            "set -e\r\na\r\nb",
            "  set -xeu -o pipefail\na\nb",
            "set -u; set -o errexit # stop\na\nb",
        ] {
            assert!(!can_hide_a_failure(text), "{text}");
        }
    }
}
