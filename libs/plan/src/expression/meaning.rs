//! What an expression matches. `regex-syntax` has a translator of its own, but neither of its modes will do: one needs
//! Unicode's tables for `\w` and `(?i)`, and in the other `.` is a byte and a class cannot hold `é`.
//!
//! Here `.` and classes match whole characters but never a line break, every anchor is that of a line, and `\w`, `\d`,
//! `\s`, `\b` and `(?i)` know only ASCII. Of the flags, that leaves only `i` with anything to say.

use regex_syntax::ast::{
    AssertionKind, Ast, ClassAsciiKind, ClassPerl, ClassPerlKind, ClassSet, ClassSetItem, Flag, RepetitionKind,
    RepetitionRange,
};
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, Look, Repetition};

const NO_UNICODE_CLASSES: &str = "Unicode character classes are not supported";

pub fn of(syntax: &Ast) -> Result<Hir, &'static str> {
    translate(syntax, &mut false)
}

/// `(?i)` sets `ignores_case` for the rest of its group.
fn translate(syntax: &Ast, ignores_case: &mut bool) -> Result<Hir, &'static str> {
    let mut each = |parts: &[Ast]| parts.iter().map(|it| translate(it, ignores_case)).collect::<Result<Vec<_>, _>>();
    Ok(match syntax {
        Ast::Empty(_) => Hir::empty(),
        Ast::Concat(concat) => Hir::concat(each(&concat.asts)?),
        Ast::Alternation(alternation) => Hir::alternation(each(&alternation.asts)?),
        Ast::Flags(set) => {
            *ignores_case = set.flags.flag_state(Flag::CaseInsensitive).unwrap_or(*ignores_case);
            Hir::empty()
        }
        Ast::Group(group) => {
            let own = group.flags().and_then(|flags| flags.flag_state(Flag::CaseInsensitive));
            translate(&group.ast, &mut own.unwrap_or(*ignores_case))?
        }
        Ast::Repetition(repetition) => {
            let (min, max) = counts(&repetition.op.kind);
            let sub = Box::new(translate(&repetition.ast, ignores_case)?);
            Hir::repetition(Repetition { min, max, greedy: repetition.greedy, sub })
        }
        Ast::Assertion(assertion) => Hir::look(look(&assertion.kind)),
        Ast::Dot(_) => within_line(range('\0', char::MAX)),
        Ast::Literal(literal) => within_line(folded_if(*ignores_case, range(literal.c, literal.c))),
        Ast::ClassPerl(class) => within_line(perl_class(class)),
        Ast::ClassBracketed(class) => {
            let ClassSet::Item(item) = &class.kind else { return Err("&&, -- and ~~ are not supported in a class") };
            within_line(negated_if(class.negated, folded_if(*ignores_case, members(item)?)))
        }
        Ast::ClassUnicode(_) => return Err(NO_UNICODE_CLASSES),
    })
}

fn counts(kind: &RepetitionKind) -> (u32, Option<u32>) {
    match *kind {
        RepetitionKind::ZeroOrOne => (0, Some(1)),
        RepetitionKind::ZeroOrMore => (0, None),
        RepetitionKind::OneOrMore => (1, None),
        RepetitionKind::Range(RepetitionRange::Exactly(count)) => (count, Some(count)),
        RepetitionKind::Range(RepetitionRange::AtLeast(min)) => (min, None),
        RepetitionKind::Range(RepetitionRange::Bounded(min, max)) => (min, Some(max)),
    }
}

fn look(kind: &AssertionKind) -> Look {
    match kind {
        AssertionKind::StartLine | AssertionKind::StartText => Look::StartLF,
        AssertionKind::EndLine | AssertionKind::EndText => Look::EndLF,
        AssertionKind::WordBoundary => Look::WordAscii,
        AssertionKind::NotWordBoundary => Look::WordAsciiNegate,
        AssertionKind::WordBoundaryStart | AssertionKind::WordBoundaryStartAngle => Look::WordStartAscii,
        AssertionKind::WordBoundaryEnd | AssertionKind::WordBoundaryEndAngle => Look::WordEndAscii,
        AssertionKind::WordBoundaryStartHalf => Look::WordStartHalfAscii,
        AssertionKind::WordBoundaryEndHalf => Look::WordEndHalfAscii,
    }
}

fn members(item: &ClassSetItem) -> Result<ClassUnicode, &'static str> {
    Ok(match item {
        ClassSetItem::Empty(_) => ClassUnicode::empty(),
        ClassSetItem::Literal(literal) => range(literal.c, literal.c),
        ClassSetItem::Range(ends) => range(ends.start.c, ends.end.c),
        ClassSetItem::Ascii(class) => negated_if(class.negated, named_class(&class.kind)),
        ClassSetItem::Perl(class) => perl_class(class),
        ClassSetItem::Union(union) => {
            let mut all = ClassUnicode::empty();
            for item in &union.items {
                all.union(&members(item)?);
            }
            all
        }
        ClassSetItem::Bracketed(_) => return Err(r"a class cannot hold another; write \[ for a bracket"),
        ClassSetItem::Unicode(_) => return Err(NO_UNICODE_CLASSES),
    })
}

fn perl_class(class: &ClassPerl) -> ClassUnicode {
    let kind = match class.kind {
        ClassPerlKind::Digit => ClassAsciiKind::Digit,
        ClassPerlKind::Space => ClassAsciiKind::Space,
        ClassPerlKind::Word => ClassAsciiKind::Word,
    };
    negated_if(class.negated, named_class(&kind))
}

fn named_class(kind: &ClassAsciiKind) -> ClassUnicode {
    ascii_where(|c| match kind {
        ClassAsciiKind::Alnum => c.is_ascii_alphanumeric(),
        ClassAsciiKind::Alpha => c.is_ascii_alphabetic(),
        ClassAsciiKind::Ascii => true,
        ClassAsciiKind::Blank => matches!(c, ' ' | '\t'),
        ClassAsciiKind::Cntrl => c.is_ascii_control(),
        ClassAsciiKind::Digit => c.is_ascii_digit(),
        ClassAsciiKind::Graph => c.is_ascii_graphic(),
        ClassAsciiKind::Lower => c.is_ascii_lowercase(),
        ClassAsciiKind::Print => !c.is_ascii_control(),
        ClassAsciiKind::Punct => c.is_ascii_punctuation(),
        ClassAsciiKind::Space => matches!(c, ' ' | '\t'..='\r'),
        ClassAsciiKind::Upper => c.is_ascii_uppercase(),
        ClassAsciiKind::Word => c.is_ascii_alphanumeric() || c == '_',
        ClassAsciiKind::Xdigit => c.is_ascii_hexdigit(),
    })
}

fn ascii_where(is_member: impl Fn(char) -> bool) -> ClassUnicode {
    ClassUnicode::new(('\0'..='\x7f').filter(|&c| is_member(c)).map(|c| ClassUnicodeRange::new(c, c)))
}

fn range(first: char, last: char) -> ClassUnicode {
    ClassUnicode::new([ClassUnicodeRange::new(first, last)])
}

fn folded_if(ignores_case: bool, mut class: ClassUnicode) -> ClassUnicode {
    if ignores_case {
        let has = |c: char| class.iter().any(|range| (range.start()..=range.end()).contains(&c));
        let either_case = ascii_where(|c| has(c.to_ascii_lowercase()) || has(c.to_ascii_uppercase()));
        class.union(&either_case);
    }
    class
}

fn negated_if(is_negated: bool, mut class: ClassUnicode) -> ClassUnicode {
    if is_negated {
        class.negate();
    }
    class
}

fn within_line(mut class: ClassUnicode) -> Hir {
    class.difference(&range('\n', '\n'));
    Hir::class(Class::Unicode(class))
}
