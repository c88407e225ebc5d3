//! Literal text that every match of a regular expression contains, so that most lines need not be held against it.

use std::iter::Peekable;
use std::str::Chars;

/// Every match contains one of `any_of`, in lower case if `ignores_case`.
#[derive(Debug, PartialEq)]
pub struct Required {
    pub any_of: Vec<String>,
    pub ignores_case: bool,
}

/// `pattern` must be valid. `None` if nothing is required, or if it has syntax that is not understood here.
pub fn required_by(pattern: &str) -> Option<Required> {
    let mut parser = Parser { rest: pattern.chars().peekable(), ignores_case: false };
    let mut any_of = parser.alternatives().filter(|found| !found.is_empty())?;
    if parser.ignores_case {
        any_of.iter_mut().for_each(|literal| literal.make_ascii_lowercase());
    }
    Some(Required { any_of, ignores_case: parser.ignores_case })
}

/// Its methods give `None` for unknown syntax, and an empty list where nothing is required.
struct Parser<'p> {
    rest: Peekable<Chars<'p>>,
    ignores_case: bool,
}

impl Parser<'_> {
    fn alternatives(&mut self) -> Option<Vec<String>> {
        let mut each = vec![self.sequence()?];
        while self.rest.next() == Some('|') {
            each.push(self.sequence()?);
        }
        Some(if each.iter().any(Vec::is_empty) { Vec::new() } else { each.concat() })
    }

    /// Of all that a sequence requires, the choice whose shortest literal is longest.
    fn sequence(&mut self) -> Option<Vec<String>> {
        let (mut choices, mut run) = (Vec::new(), String::new());
        while let Some(next) = self.rest.next_if(|next| !matches!(next, '|' | ')')) {
            let (literal, group) = match next {
                '(' => (None, self.group()?),
                '[' => (None, self.skip_class().map(|()| Vec::new())?),
                '\\' => match self.rest.next()? {
                    'x' | 'u' | 'U' => return None,
                    escaped => {
                        (Some(escaped).filter(|it| !it.is_alphanumeric() && !matches!(it, '<' | '>')), Vec::new())
                    }
                },
                '.' | '^' | '$' => (None, Vec::new()),
                plain => (Some(plain), Vec::new()),
            };
            let (literal, repetition) = (literal.filter(char::is_ascii), self.repetition());
            if matches!(&*repetition, "" | "+" | "+?") {
                run.extend(literal);
                choices.push(group);
            }
            if literal.is_none() || !repetition.is_empty() {
                choices.push(vec![std::mem::take(&mut run)]);
            }
        }
        choices.push(vec![run]);
        let shortest = |choice: &Vec<String>| choice.iter().map(String::len).min().unwrap_or(0);
        Some(choices.into_iter().max_by_key(shortest).filter(|best| shortest(best) > 0).unwrap_or_default())
    }

    fn repetition(&mut self) -> String {
        let mut operators = String::new();
        while let Some(operator) = self.rest.next_if(|next| matches!(next, '*' | '+' | '?' | '{')) {
            operators.push(operator);
            if operator == '{' {
                self.rest.find(|&next| next == '}');
            }
        }
        operators
    }

    fn group(&mut self) -> Option<Vec<String>> {
        if self.rest.next_if_eq(&'?').is_some() {
            loop {
                match self.rest.next()? {
                    'P' | '<' => break self.rest.find(|&next| next == '>').map(drop)?,
                    ':' => break,
                    ')' => return self.repetition().is_empty().then(Vec::new),
                    'i' => self.ignores_case = true,
                    'x' => return None,
                    _ => {}
                }
            }
        }
        self.alternatives()
    }

    fn skip_class(&mut self) -> Option<()> {
        self.rest.next_if_eq(&'^');
        self.rest.next_if_eq(&']');
        loop {
            match self.rest.next()? {
                ']' => return Some(()),
                '\\' => self.rest.next().map(drop)?,
                '[' => self.rest.find(|&next| next == ']').map(drop)?,
                _ => {}
            }
        }
    }
}
