//! Timing files in JSON: our history, pytest-split's `.test_durations`, and FINN's seed, master and sidecar.

use std::borrow::Cow;
use std::fmt;
use std::path::Path;

use common::Error;
use common::versioned::{self, Format, Unreadable};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use results::check_seconds;

use crate::micros::micros;
use crate::times::{History, Samples, Times};
use reports::spelling::{names_a_file, without_group};

#[derive(Debug)]
pub enum Timings {
    History(History),
    /// Another tool's file.
    Foreign(Times),
}

/// Why a file gave no timings.
#[derive(Debug)]
pub enum Refusal {
    /// It is not JSON, as after a crash or a bad merge.
    Garbled(Error),
    /// It is JSON of another shape, or has an impossible time.
    Wrong(Error),
    /// A later release wrote it.
    Newer(Error),
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let (Refusal::Garbled(error) | Refusal::Wrong(error) | Refusal::Newer(error)) = refusal;
        error
    }
}

/// Reads any of the formats. `path` is for messages.
pub fn parse(text: &str, path: &Path) -> Result<Timings, Refusal> {
    /// The keys that tell the formats apart.
    #[derive(Default, Deserialize)]
    struct Marks {
        version: Option<Value>,
        schema_version: Option<Value>,
        groups: Option<IgnoredAny>,
    }
    #[derive(Deserialize)]
    struct Finn {
        groups: Groups,
    }
    let refuse = |why| refusal(text, path, why);
    if text.starts_with(&format!("{{\"version\":{},\"sections\":", History::VERSION)) {
        return serde_json::from_str(text).map(Timings::History).map_err(refuse);
    }
    // The plain form fails on the first entry of any other, so trying it first reads a large file only once.
    let not_plain = match serde_json::from_str(text) {
        Ok(Plain(entries)) => return Ok(Timings::Foreign(entries.into_times())),
        Err(why) => why,
    };
    let marks = match serde_json::from_str::<Marks>(text) {
        Err(why) if !why.is_data() => return Err(refuse(why)),
        marks => marks.ok().filter(|_| text.trim_start().starts_with('{')).unwrap_or_default(),
    };
    if marks.groups.is_some() {
        if let Some(version) = marks.schema_version.filter(|version| *version != 1) {
            let message = format!("{path:?} has FINN's schema_version {version}; this release reads version 1");
            return Err(Refusal::Newer(Error::bad_input(message)));
        }
        return serde_json::from_str(text)
            .map(|Finn { groups }| Timings::Foreign(groups.0.into_times()))
            .map_err(refuse);
    }
    if !marks.version.is_some_and(|version| version.is_u64()) {
        return Err(refuse(not_plain));
    }
    versioned::decode(text.as_bytes(), path).map(Timings::History).map_err(|why| match why {
        Unreadable::Newer(error) => Refusal::Newer(error),
        Unreadable::Damaged(error) => Refusal::Wrong(error),
    })
}

fn refusal(text: &str, path: &Path, why: serde_json::Error) -> Refusal {
    let at = |message: &str| Error::at(path.display(), why.line().max(1), message);
    let message = why.to_string();
    let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
    let message = &message[..message.floor_char_boundary(300)];
    let line = text.split('\n').nth(why.line().saturating_sub(1)).unwrap_or_default().as_bytes();
    let culprit = line.get(why.column().saturating_sub(1)..).unwrap_or_default();
    // Python writes these two, although JSON has neither.
    let is_not_finite =
        why.line() * why.column() > 1 && (culprit.starts_with(b"NaN") || culprit.starts_with(b"Infinity"));
    if is_not_finite || message == "number out of range" {
        return Refusal::Wrong(at("a time is not a finite number").hint("correct or remove that entry"));
    }
    if why.is_data() && message.contains("possible time") {
        return Refusal::Wrong(at(message).hint("correct or remove that entry"));
    }
    let formats = "timings are JUnit XML, a history, a .test_durations file or one of FINN's timing files";
    match why.is_data() {
        true => Refusal::Wrong(at(message).hint(formats)),
        false => Refusal::Garbled(at(&format!("this is not valid JSON: {message}")).hint(formats)),
    }
}

/// A string that is copied only if it has an escape.
#[derive(Deserialize)]
pub(crate) struct Key<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// A file's entries. `id@group` is stored as `id`, unless the file has a time for that too.
#[derive(Default)]
struct Entries {
    times: Times,
    grouped: Vec<(String, Samples)>,
}

impl Entries {
    fn set(&mut self, id: &str, samples: Samples) {
        match without_group(id).len() < id.len() && names_a_file(id) {
            true => self.grouped.push((id.to_owned(), samples)),
            false => *self.times.tests.entry(id) = samples,
        }
    }

    fn into_times(mut self) -> Times {
        self.grouped.sort_by(|a, b| a.0.cmp(&b.0));
        for (id, samples) in self.grouped {
            let bare = Some(without_group(&id)).filter(|bare| self.times.tests.keys.find(bare).is_none());
            *self.times.tests.entry(bare.unwrap_or(&id)) = samples;
        }
        self.times
    }
}

/// Makes a type its own visitor of any JSON value.
macro_rules! visits_itself {
    ($($name:ident),*) => {$(
        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                input.deserialize_any(Self::default())
            }
        }
    )*};
}
visits_itself!(Time, Series, Plain, Groups, Group);

/// One time.
#[derive(Default)]
struct Time {
    micros: u64,
    is_integer: bool,
}

impl Time {
    fn samples(&self) -> Samples {
        let mut samples = Samples::default();
        samples.push(self.micros);
        samples
    }
}

impl Visitor<'_> for Time {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a number of seconds")
    }

    fn visit_f64<E: de::Error>(self, seconds: f64) -> Result<Self, E> {
        Ok(Self { micros: micros(check_seconds(seconds).map_err(E::custom)?), ..self })
    }

    fn visit_u64<E: de::Error>(self, seconds: u64) -> Result<Self, E> {
        Self { is_integer: true, ..self }.visit_f64(seconds as f64)
    }

    fn visit_i64<E: de::Error>(self, seconds: i64) -> Result<Self, E> {
        self.visit_f64(seconds as f64)
    }
}

/// A list of times, the oldest first.
#[derive(Default)]
pub(crate) struct Series(pub Samples);

impl<'de> Visitor<'de> for Series {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of seconds")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(Time { micros, .. }) = list.next_element()? {
            self.0.push(micros);
        }
        Ok(self)
    }
}

/// `{id: seconds}`, or `[[id, seconds]]` as early releases of pytest-split wrote it.
#[derive(Default)]
struct Plain(Entries);

impl<'de> Visitor<'de> for Plain {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object from test ids to seconds")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((Key(id), time)) = map.next_entry::<_, Time>()? {
            if time.is_integer && id == "version" {
                return Err(de::Error::custom("a version stands where a test should"));
            }
            self.0.set(&id, time.samples());
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some((Key(id), time)) = list.next_element::<(_, Time)>()? {
            self.0.set(&id, time.samples());
        }
        Ok(self)
    }
}

/// FINN's `groups`: an object in the seed and the master, a list in a shard's sidecar.
#[derive(Default)]
struct Groups(Entries);

impl<'de> Visitor<'de> for Groups {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("groups with their times")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((Key(name), Group(samples))) = map.next_entry()? {
            self.0.set(&name, samples);
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        #[derive(Deserialize)]
        struct Row {
            name: String,
            seconds: Time,
        }
        while let Some(Row { name, seconds }) = list.next_element()? {
            // FINN names a grouped test's row by the group, with or without a node id and `@` before it.
            let group = name.get(without_group(&name).len() + 1..).unwrap_or(&name);
            self.0.times.tests.entry(group).add(seconds.micros, false);
        }
        Ok(self)
    }
}

/// One of FINN's groups: seconds, a list of them, or `{"samples": [...]}`.
#[derive(Default)]
struct Group(Samples);

impl<'de> Visitor<'de> for Group {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("seconds, or an object with samples")
    }

    fn visit_f64<E: de::Error>(self, seconds: f64) -> Result<Self, E> {
        Ok(Self(Time::default().visit_f64(seconds)?.samples()))
    }

    fn visit_u64<E: de::Error>(self, seconds: u64) -> Result<Self, E> {
        self.visit_f64(seconds as f64)
    }

    fn visit_i64<E: de::Error>(self, seconds: i64) -> Result<Self, E> {
        self.visit_f64(seconds as f64)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self, A::Error> {
        Series::deserialize(SeqAccessDeserializer::new(list)).map(|Series(samples)| Self(samples))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self, A::Error> {
        #[derive(Deserialize)]
        struct Window {
            samples: Series,
        }
        Window::deserialize(MapAccessDeserializer::new(map)).map(|window| Self(window.samples.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ANY_TIMINGS: &str = concat!(
        r#"(\{|\{"groups":\{|\{"version":1,"sections":\{"s":\{"day":(0|4294967295),"reports":\[\],"tests":\{)"#,
        r#"("(|a|é\.py::t|a\.py::t@g|version)":(-?[0-9]{1,9}(e[0-9]{1,3})?|\[[0-9](,1e7){0,7}\]|NaN|"#,
        r#"\{"(samples|seconds)":\[2\](,"(idle|missed)":25[56])?\}),?\n?){0,3}\}{1,4}"#,
    );

    fn read(text: &str) -> Result<Timings, Refusal> {
        parse(text, Path::new("t.json"))
    }

    #[test]
    fn every_foreign_format_gives_its_times() {
        for (text, id) in [
            (r#"{"a.py::t@group": 2}"#, "a.py::t"),
            (r#"{"version": 2.0}"#, "version"),
            (r#"{"groups": 2}"#, "groups"),
            (r#"[["a\u00e9", 2.0]]"#, "aé"),
            (r#"{"_comment": "seed", "groups": {"g": 2.0}, "sources": []}"#, "g"),
            (r#"{"schema_version": 1, "groups": {"g": {"samples": [2, 9, 2]}}}"#, "g"),
            (r#"{"wall_seconds": 9, "groups": [{"name": "g", "seconds": 2, "count": 3}]}"#, "g"),
        ] {
            let Ok(Timings::Foreign(times)) = read(text) else { panic!("{text}") };
            assert_eq!(times.estimates().collect::<Vec<_>>(), [(id, 2_000_000)], "{text}");
        }
    }

    #[test]
    fn damage_is_told_from_a_wrong_file_and_from_a_newer_one() {
        for text in ["", "{\"a\": 1", "<<<<<<< HEAD", "NaN of it", "{\"version\":1,\"sections\":{"] {
            assert!(matches!(read(text), Err(Refusal::Garbled(_))), "{text}");
        }
        for value in ["-1", "NaN", "Infinity", "-Infinity", "1e999", "1e9", "null", "\"1\"", "{}"] {
            for text in [format!("{{\"a\": 1,\n\"b\": {value}}}"), format!("{{\"groups\":\n{{\"b\": {value}}}}}")] {
                assert!(
                    matches!(read(&text), Err(Refusal::Wrong(why)) if why.message.starts_with("t.json:2: ")),
                    "{text}"
                );
            }
        }
        for text in ["7", "[1, 2]", r#"{"version": 1}"#, r#"{"name": "package", "version": "1.0"}"#] {
            assert!(matches!(read(text), Err(Refusal::Wrong(_))), "{text}");
        }
        for text in [r#"{"version": 2}"#, r#"{"sections": 5, "version": 2}"#, r#"{"schema_version": 2, "groups": {}}"#]
        {
            assert!(matches!(read(text), Err(Refusal::Newer(_))), "{text}");
        }
    }

    proptest::proptest! {
        #[test]
        fn no_file_panics_and_what_is_read_can_be_learned(text in ANY_TIMINGS) {
            match read(&text) {
                Ok(Timings::Foreign(times)) => History::of(times).write(&mut Vec::new()).unwrap(),
                Ok(Timings::History(mut history)) => {
                    let measured_runs = history.clone().into_sections();
                    let measured_run = |(section, times)| crate::times::MeasuredRun { section, source: String::new(), times };
                    history.learn(&measured_runs.map(measured_run).collect::<Vec<_>>(), 1);
                }
                Err(refusal) => assert!(Error::from(refusal).message.contains("t.json")),
            }
        }
    }
}
