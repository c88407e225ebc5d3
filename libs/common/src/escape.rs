//! Users' text stays text, wherever it is shown.

use std::borrow::Cow;

/// A CI system obeys a line that begins with one of these.
const LINE_COMMANDS: [&str; 5] = ["::", "--- ", "+++ ", "~~~ ", "^^^ "];

/// One word for a POSIX shell. What a CI system would obey is broken up by empty quotes, so [`log`] leaves it alone.
pub fn shell(word: &str) -> Cow<'_, str> {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-./:,+@%".contains(&byte);
    if !word.is_empty() && word.bytes().all(plain) {
        return word.into();
    }
    without_commands(&format!("'{}'", word.replace('\'', r"'\''")), "''", "''").into()
}

/// Shell text that does what `text` does, and still does once [`log`] has printed it.
pub fn command(text: &str) -> String {
    if log(text) == text {
        return text.to_owned();
    }
    let spelled = |c: char| match is_printable(c) {
        true => c.to_string(),
        false => {
            let octal: String = c.to_string().bytes().map(|byte| format!("\\{byte:03o}")).collect();
            format!(r#"'"$(printf '{octal}')"'"#)
        }
    };
    format!("eval {}", shell(text).chars().map(spelled).collect::<String>())
}

/// Text for a CI log or a terminal: no colour codes or control characters, and nothing that a CI system obeys.
pub fn log(text: &str) -> String {
    without_commands(&printable(text), " ", "\\")
}

/// Puts `inside` into each command that counts anywhere in a line, and `before` in front of each that begins one.
fn without_commands(text: &str, inside: &str, before: &str) -> String {
    let text = text.replace("##[", &format!("##{inside}[")).replace("##vso[", &format!("##{inside}vso["));
    let line = |line: &str| {
        let words = line.trim_start();
        match LINE_COMMANDS.iter().any(|command| words.starts_with(command)) {
            true => format!("{}{before}{words}", &line[..line.len() - words.len()]),
            false => line.to_owned(),
        }
    };
    text.split('\n').map(line).collect::<Vec<_>>().join("\n")
}

fn is_printable(c: char) -> bool {
    matches!(c, '\n' | '\t') || !(c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'))
}

/// `text` without colour codes, and without control characters other than tab and line feed.
pub fn printable(text: &str) -> String {
    let mut clean = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        if c == '\x1b' && chars.next_if_eq(&'[').is_some() {
            while chars.next_if(|c| c.is_ascii_digit() || *c == ';').is_some() {}
            chars.next_if(char::is_ascii_alphabetic);
        } else if is_printable(c) {
            clean.push(c);
        }
    }
    clean
}

/// Text or an attribute's value in XML or HTML.
pub fn xml(text: &str) -> String {
    let text = printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    text.replace('"', "&quot;").replace('\'', "&#39;").replace("##", "#&#35;")
}

/// Text on one line of Markdown, a table's cell included.
pub fn markdown(text: &str) -> String {
    let (text, mut plain) = (printable(text), String::new());
    let is_word = |c: Option<char>| c.is_some_and(char::is_alphanumeric);
    for (at, c) in text.char_indices() {
        match c {
            '\n' | '\t' => plain.push(' '),
            // Inside a word it means nothing, and tests' names are full of them.
            '_' if is_word(text[..at].chars().next_back()) && is_word(text[at + 1..].chars().next()) => plain.push(c),
            '<' => plain.push_str("&lt;"),
            '&' => plain.push_str("&amp;"),
            _ if r"\`*_[]>|#~$@".contains(c) => plain.extend(['\\', c]),
            _ => plain.push(c),
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_in_a_log_line_is_obeyed() {
        let text = "  ::error::x\na #\x07#[group]b ##vso[task.complete]\n--- a\n\x1b[31mred\x1b[0m\r";
        assert_eq!(log(text), "  \\::error::x\na ## [group]b ## vso[task.complete]\n\\--- a\nred");
    }

    #[test]
    fn markdown_gets_no_cell_link_or_tag_from_text() {
        assert_eq!(markdown("a_b _c|[d](e)\n<i> ##[&"), r"a_b \_c\|\[d\](e) &lt;i\> \#\#\[&amp;");
    }

    #[test]
    fn a_shell_reads_back_the_same_word() {
        for word in
            ["", "a b", "it's $5", "a\nb", "*", "~", "x=1", "`id`", "a ###[1:3]'##vso[\n ::b\n--- c", "#\x07#[\r"]
        {
            let script = log(&command(&format!("printf %s {}", shell(word))));
            let printed = std::process::Command::new("sh").args(["-c", &script]).output().unwrap().stdout;
            assert_eq!(printed, word.as_bytes());
        }
    }
}
