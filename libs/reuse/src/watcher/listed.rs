//! The text of `$SHARDYARD_DEPS`: on each line a path as it is, or a rule in Make's form. Pure.

/// The paths in `text`. A line that `is_file` is a path, whatever else it looks like. An error has the line's number.
pub fn paths(text: &str, is_file: impl Fn(&str) -> bool) -> Result<Vec<String>, String> {
    let (mut paths, mut lines) = (Vec::new(), (1..).zip(text.lines()));
    while let Some((number, line)) = lines.next() {
        if is_file(line) {
            paths.push(line.to_owned());
            continue;
        }
        if line.trim().is_empty() || line.trim_start().starts_with('#') {
            continue;
        }
        let mut whole = line.to_owned();
        while whole.ends_with('\\') {
            whole.pop();
            let (_, next) = lines.next().ok_or(format!("line {number} is continued past the end of the file"))?;
            whole.extend([" ", next]);
        }
        match prerequisites(&whole) {
            Some(words) => paths.extend(words),
            None if whole == line => paths.push(line.trim().to_owned()),
            None => return Err(format!("line {number} is continued, but is not a rule like `target: file file`")),
        }
    }
    Ok(paths)
}

/// The words after the targets, if `line` is a rule. gcc escapes no colon, so only one that ends a word counts.
fn prerequisites(line: &str) -> Option<Vec<String>> {
    let (mut words, mut word, mut first_prerequisite) = (Vec::new(), String::new(), None);
    let mut characters = line.chars().chain([' ']).peekable();
    while let Some(character) = characters.next() {
        match (character, characters.peek()) {
            ('\\', Some(' ' | '\t' | '#' | ':')) | ('$', Some('$')) => word.extend(characters.next()),
            (':', Some(' ' | '\t')) if first_prerequisite.is_none() => {
                word.clear();
                first_prerequisite = Some(words.len());
            }
            (' ' | '\t', _) => words.extend((!word.is_empty()).then(|| std::mem::take(&mut word))),
            _ => word.push(character),
        }
    }
    Some(words.split_off(first_prerequisite?).into_iter().filter(|word| word != "|").collect())
}

#[test]
fn reads_what_iverilog_gcc_and_verilator_write() {
    let read = |text| paths(text, |line| line == "odd: name").map(|paths| paths.join("|"));
    assert_eq!(read("t.v\r\n\r\na b/x#$.vh\r\nodd: name").unwrap(), "t.v|a b/x#$.vh|odd: name");
    assert_eq!(read("t.o: t.c a\\ b/x\\#$$:.h\na\\ b/x\\#$$:.h:\n").unwrap(), "t.c|a b/x#$:.h");
    assert_eq!(read("a.o \\\r\n b.o : a.c \\\r\n\tb.h | c\n# note\nc.o: d.h\ne.v").unwrap(), "a.c|b.h|c|d.h|e.v");
    assert!(read("a.v\nt.o: t.c \\\n").unwrap_err().starts_with("line 2"));
    assert!(read("a.v \\\nb.v").is_err());
}
