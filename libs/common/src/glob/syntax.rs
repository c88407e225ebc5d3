//! Reads a glob. The syntax is that of the crate `globset`, and the tests hold it to that.

use std::ops::RangeInclusive;

const DEEPEST_BRACES: usize = 100;

/// The names in `[[:digit:]]`, each with the first and last characters of its ranges.
const NAMED_CLASSES: &[(&str, &[u8])] = &[
    ("alnum", b"09AZaz"),
    ("alpha", b"AZaz"),
    ("blank", b"\t\t  "),
    ("cntrl", b"\0\x1f\x7f\x7f"),
    ("digit", b"09"),
    ("graph", b"!~"),
    ("lower", b"az"),
    ("print", b" ~"),
    ("punct", b"!/:@[`{~"),
    ("space", b"\t\r  "),
    ("upper", b"AZ"),
    ("xdigit", b"09AFaf"),
];

pub enum Token {
    Literal(char),
    /// One byte: `[a-z]`, or `?`, which is a negated class with no ranges.
    Class {
        is_negated: bool,
        ranges: Vec<RangeInclusive<char>>,
    },
    /// `*`
    Star,
    /// `**/` at the start.
    LeadingDirectories,
    /// `/**/`
    InnerDirectories,
    /// `/**` at the end.
    EverythingBelow,
    /// `{a,b}`. There is at least one choice, and none is empty.
    Choices(Vec<Vec<Token>>),
}

pub fn parse(glob: &str) -> Result<Vec<Token>, String> {
    Parser { glob, rest: glob }.sequence(0)
}

struct Parser<'a> {
    glob: &'a str,
    rest: &'a str,
}

impl Parser<'_> {
    fn next(&mut self) -> Option<char> {
        self.rest.chars().next().inspect(|c| self.rest = &self.rest[c.len_utf8()..])
    }

    fn skip(&mut self, expected: char) -> bool {
        self.rest.strip_prefix(expected).map(|rest| self.rest = rest).is_some()
    }

    /// Reads to the end of the glob or, inside `depth` braces, of one choice.
    fn sequence(&mut self, depth: usize) -> Result<Vec<Token>, String> {
        let mut tokens = Vec::new();
        while !self.is_at_end_of_sequence(depth) {
            let before = &self.glob[..self.glob.len() - self.rest.len()];
            let token = match self.next() {
                Some('*') if self.skip('*') => self.double_star(before, depth, &mut tokens),
                Some('*') => Token::Star,
                Some('?') => Token::Class { is_negated: true, ranges: Vec::new() },
                Some('[') => self.class()?,
                Some('{') => Token::Choices(self.choices(depth + 1)?),
                Some('}') => {
                    return Err("unopened alternate group; missing '{' (maybe escape '}' with '[}]'?)".to_owned());
                }
                Some('\\') => Token::Literal(self.next().ok_or("dangling '\\'")?),
                Some(c) => Token::Literal(c),
                None => break,
            };
            tokens.push(token);
        }
        // `{}` stands for nothing. It is kept until now, since a `**` after it is not at the start.
        tokens.retain(|token| !matches!(token, Token::Choices(choices) if choices.is_empty()));
        Ok(tokens)
    }

    fn is_at_end_of_sequence(&self, depth: usize) -> bool {
        self.rest.is_empty() || depth > 0 && self.rest.starts_with([',', '}'])
    }

    /// `**` means directories only as a whole component. It then takes the place of the separator before it.
    fn double_star(&mut self, before: &str, depth: usize, tokens: &mut Vec<Token>) -> Token {
        if tokens.is_empty() {
            return if self.rest.is_empty() || self.skip('/') { Token::LeadingDirectories } else { Token::Star };
        }
        let starts_component = before.ends_with('/') || depth > 0 && before.ends_with([',', '{']);
        let is_last = self.is_at_end_of_sequence(depth);
        if !(starts_component && (is_last || self.skip('/'))) {
            return Token::Star;
        }
        match tokens.pop() {
            Some(earlier @ (Token::LeadingDirectories | Token::EverythingBelow)) => earlier,
            _ if is_last => Token::EverythingBelow,
            _ => Token::InnerDirectories,
        }
    }

    /// Empty choices are left out: `a{,b}` does not match `a`.
    fn choices(&mut self, depth: usize) -> Result<Vec<Vec<Token>>, String> {
        if depth > DEEPEST_BRACES {
            return Err("alternate groups nested too deeply".to_owned());
        }
        let mut choices = Vec::new();
        loop {
            choices.extend(Some(self.sequence(depth)?).filter(|choice| !choice.is_empty()));
            match self.next() {
                Some('}') => return Ok(choices),
                Some(_comma) => {}
                None => return Err("unclosed alternate group; missing '}' (maybe escape '{' with '[{]'?)".to_owned()),
            }
        }
    }

    /// `]` is a member if it comes first, and `-` if it comes first or last. `\` is always one.
    fn class(&mut self) -> Result<Token, String> {
        let is_negated = self.skip('!') || self.skip('^');
        let mut ranges: Vec<RangeInclusive<char>> = Vec::new();
        loop {
            match (self.next().ok_or("unclosed character class; missing ']'")?, ranges.last_mut()) {
                (']', Some(_)) => return Ok(Token::Class { is_negated, ranges }),
                ('-', Some(range)) if !self.rest.starts_with(']') => {
                    let Some(last) = self.next() else { continue };
                    let first = *range.start();
                    if first > last {
                        return Err(format!("invalid range; '{first}' > '{last}'"));
                    }
                    *range = first..=last;
                }
                ('[', _) => ranges.extend(self.named_class().chunks(2).map(|ends| ends[0].into()..=ends[1].into())),
                (c, _) => ranges.push(c..=c),
            }
        }
    }

    /// After a `[` inside a class. With no name, or an unknown one, it stands for `[` itself.
    fn named_class(&mut self) -> &'static [u8] {
        let is_name = |name: &str| name.len() <= 8 && name.bytes().all(|byte| byte.is_ascii_lowercase());
        let named = self.rest.strip_prefix(':').and_then(|rest| rest.split_once(":]"));
        let Some((name, rest)) = named.filter(|(name, _)| is_name(name)) else { return b"[[" };
        self.rest = rest;
        NAMED_CLASSES.iter().find(|(known, _)| *known == name).map_or(b"[[", |(_, ends)| ends)
    }
}
