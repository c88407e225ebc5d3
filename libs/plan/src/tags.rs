//! Tag filters, in pytest's syntax (`a and not (b or c)`) or in Bazel's (`a,b,-c`).

use serde::{Deserialize, Serialize};

const DEEPEST: usize = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Filter {
    Tag(String),
    Not(Box<Filter>),
    All(Vec<Filter>),
    Any(Vec<Filter>),
}

/// What is wrong, and at which character, from 1.
#[derive(Debug, PartialEq)]
pub struct Mistake {
    pub column: usize,
    pub message: &'static str,
}

impl Filter {
    pub fn parse(text: &str) -> Result<Self, Mistake> {
        let mut parser = Parser { tokens: tokens(text), next: 0, end: text.chars().count() + 1 };
        let is_bazel = text.contains(',') || text.trim_start().starts_with(['-', '+']);
        let filter = if is_bazel { parser.list()? } else { parser.any(0)? };
        match parser.peek() {
            None => Ok(filter),
            Some(_) if is_bazel => Err(parser.mistake("expected a comma; the two syntaxes do not mix")),
            Some(_) => Err(parser.mistake("expected `and` or `or`")),
        }
    }

    pub fn matches(&self, tags: &[String]) -> bool {
        match self {
            Self::Tag(tag) => tags.contains(tag),
            Self::Not(inner) => !inner.matches(tags),
            Self::All(parts) => parts.iter().all(|part| part.matches(tags)),
            Self::Any(parts) => parts.iter().any(|part| part.matches(tags)),
        }
    }

    /// Every tag that the filter names.
    pub fn tags(&self) -> Vec<&str> {
        match self {
            Self::Tag(tag) => vec![tag],
            Self::Not(inner) => inner.tags(),
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::tags).collect(),
        }
    }
}

/// Words and punctuation, with their columns.
fn tokens(text: &str) -> Vec<(usize, String)> {
    let mut tokens: Vec<(usize, String)> = Vec::new();
    let mut in_word = false;
    for (column, c) in (1..).zip(text.chars()) {
        let was_in_word = std::mem::replace(&mut in_word, is_tag_char(c));
        match tokens.last_mut() {
            Some((_, word)) if was_in_word && in_word => word.push(c),
            _ if c.is_whitespace() => {}
            _ => tokens.push((column, c.to_string())),
        }
    }
    tokens
}

fn is_tag_char(c: char) -> bool {
    !c.is_whitespace() && !"(),&|!\"'".contains(c)
}

struct Parser {
    tokens: Vec<(usize, String)>,
    next: usize,
    end: usize,
}

impl Parser {
    fn peek(&self) -> Option<&str> {
        self.tokens.get(self.next).map(|(_, token)| token.as_str())
    }

    fn take(&mut self, token: &str) -> bool {
        let found = self.peek() == Some(token);
        self.next += usize::from(found);
        found
    }

    fn mistake(&self, message: &'static str) -> Mistake {
        Mistake { column: self.tokens.get(self.next).map_or(self.end, |(column, _)| *column), message }
    }

    fn word(&mut self) -> Result<String, Mistake> {
        let is_tag = |word: &&str| word.starts_with(is_tag_char) && !["and", "or", "not", "-", "+"].contains(word);
        let word = self.peek().filter(is_tag).ok_or_else(|| self.mistake("expected a tag"))?.to_owned();
        self.next += 1;
        Ok(word)
    }

    /// Bazel's form: at least one of the plain tags, if there are any, and none of those with a minus.
    fn list(&mut self) -> Result<Filter, Mistake> {
        let (mut wanted, mut parts) = (Vec::new(), Vec::new());
        loop {
            let word = self.word()?;
            match word.strip_prefix('-') {
                Some(tag) => parts.push(Filter::Not(Box::new(Filter::Tag(tag.to_owned())))),
                None => wanted.push(Filter::Tag(word.strip_prefix('+').unwrap_or(&word).to_owned())),
            }
            if !self.take(",") {
                parts.extend((!wanted.is_empty()).then_some(Filter::Any(wanted)));
                return Ok(Filter::All(parts));
            }
        }
    }

    fn any(&mut self, depth: usize) -> Result<Filter, Mistake> {
        let mut alternatives = Vec::new();
        while alternatives.is_empty() || self.take("or") {
            let mut parts = vec![self.operand(depth)?];
            while self.take("and") {
                parts.push(self.operand(depth)?);
            }
            alternatives.push(Filter::All(parts));
        }
        Ok(Filter::Any(alternatives))
    }

    fn operand(&mut self, depth: usize) -> Result<Filter, Mistake> {
        if depth > DEEPEST {
            Err(self.mistake("nested deeper than the limit of 64"))
        } else if self.take("not") {
            Ok(Filter::Not(Box::new(self.operand(depth + 1)?)))
        } else if self.take("(") {
            let inner = self.any(depth + 1)?;
            if self.take(")") { Ok(inner) } else { Err(self.mistake("expected `)`")) }
        } else if self.peek().is_some_and(|word| word.starts_with('-')) {
            Err(self.mistake("write `not` for a minus; the two syntaxes do not mix"))
        } else {
            self.word().map(Filter::Tag)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_syntaxes_select() {
        for (filter, tags, expected) in [
            ("a and not b", "a", true),
            ("a and not b", "a b", false),
            ("a or b and c", "a", true),
            ("(a or b) and c", "a", false),
            ("requires-net", "requires-net", true),
            ("a,b,-c", "b", true),
            ("a, b, -c", "b c", false),
            ("a,b,-c", "d", false),
            ("-c", "d", true),
        ] {
            let tags: Vec<String> = tags.split(' ').map(str::to_owned).collect();
            assert_eq!(Filter::parse(filter).unwrap().matches(&tags), expected, "{filter} on {tags:?}");
        }
    }

    #[test]
    fn a_mistake_has_a_column() {
        let deep = "(".repeat(100_000);
        for (filter, column) in [
            ("", 1),
            ("a and", 6),
            ("a b", 3),
            ("(a or b", 8),
            ("a && b", 3),
            ("a,,b", 3),
            ("a and b,c", 3),
            (&deep, 66),
        ] {
            assert_eq!(Filter::parse(filter).unwrap_err().column, column, "{filter}");
        }
    }
}
