//! The quick part of matching. An outline is literal pieces with any text between them, such as `tests/*_slow*`.
//!
//! The usual globs are exactly a few outlines. For any other, outlines rule out most texts before the regex is asked.

use memchr::memmem::Finder;

use super::syntax::Token;

const MOST_OUTLINES: usize = 256;

/// The literal pieces of one outline; at least one.
type Pieces = Vec<String>;

pub struct Outlines {
    outlines: Vec<Outline>,
    /// Otherwise they match more than the glob does.
    pub are_exact: bool,
}

impl Outlines {
    pub fn of(tokens: &[Token], star_matches_slash: bool) -> Self {
        let mut are_exact = true;
        let outlines = expand(tokens, star_matches_slash, &mut are_exact).iter().map(Outline::new).collect();
        Self { outlines, are_exact }
    }

    pub fn is_match(&self, text: &[u8]) -> bool {
        self.outlines.iter().any(|outline| outline.is_match(text))
    }
}

fn expand(tokens: &[Token], star_matches_slash: bool, are_exact: &mut bool) -> Vec<Pieces> {
    let spelled = |outlines: &[&str]| outlines.iter().map(|it| it.split('*').map(String::from).collect()).collect();
    let mut outlines = vec![vec![String::new()]];
    for token in tokens {
        let exact: Option<Vec<Pieces>> = match token {
            Token::Literal(c) => Some(vec![vec![c.to_string()]]),
            Token::Class { .. } => None,
            Token::Star => star_matches_slash.then(|| spelled(&["*"])),
            Token::LeadingDirectories => Some(spelled(&["", "*/"])),
            Token::InnerDirectories => Some(spelled(&["/", "/*/"])),
            Token::EverythingBelow => Some(spelled(&["/*"])),
            Token::Choices(choices) => {
                Some(choices.iter().flat_map(|choice| expand(choice, star_matches_slash, are_exact)).collect())
            }
        };
        let exact = exact.filter(|endings| endings.len() * outlines.len() <= MOST_OUTLINES);
        *are_exact &= exact.is_some();
        let endings = exact.unwrap_or_else(|| spelled(&["*"]));
        let count = outlines.len();
        (1..endings.len()).for_each(|_| outlines.extend_from_within(..count));
        for (copies, ending) in outlines.chunks_mut(count).zip(&endings) {
            for pieces in copies {
                let last = pieces.len() - 1;
                pieces[last].push_str(&ending[0]);
                pieces.extend_from_slice(&ending[1..]);
            }
        }
    }
    outlines
}

enum Outline {
    Literal(String),
    WithGaps { prefix: String, inner: Vec<Finder<'static>>, suffix: String },
}

impl Outline {
    fn new(pieces: &Pieces) -> Self {
        let [prefix, inner @ .., suffix] = &pieces[..] else { return Self::Literal(pieces.concat()) };
        let inner = inner.iter().filter(|piece| !piece.is_empty()).map(|piece| Finder::new(piece).into_owned());
        Self::WithGaps { prefix: prefix.clone(), inner: inner.collect(), suffix: suffix.clone() }
    }

    fn is_match(&self, text: &[u8]) -> bool {
        match self {
            Self::Literal(literal) => text == literal.as_bytes(),
            Self::WithGaps { prefix, inner, suffix } => {
                let middle = text.strip_prefix(prefix.as_bytes()).and_then(|rest| rest.strip_suffix(suffix.as_bytes()));
                let Some(middle) = middle else { return false };
                inner
                    .iter()
                    .try_fold(middle, |rest, piece| Some(&rest[piece.find(rest)? + piece.needle().len()..]))
                    .is_some()
            }
        }
    }
}
