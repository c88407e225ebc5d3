//! The history as it is stored: JSON with a test on each line, sorted, so that it can live in version control.
//!
//! ```text
//! {"version":1,"sections":{
//! "default":{"day":20812,"reports":["3f2a9c0d1b7e4a55"],"tests":{
//! "a.py::seen":[1.5,1.25],
//! "a.py::measured":{"seconds":[2.0],"megabytes":[310,312]},
//! "a.py::gone":{"seconds":[0.5],"missed":2,"idle":1}
//! }}
//! }}
//! ```

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Write};

use common::versioned::Format;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::{History, Samples, Section, Times};
use crate::timing_files::{Key, Series};

impl Format for History {
    const NAME: &'static str = "timing history";
    const VERSION: u32 = 1;
}

/// A test about which there is more to say than its samples.
#[derive(Default, Serialize, Deserialize)]
struct Noted<S> {
    seconds: S,
    /// Its peaks.
    #[serde(default, skip_serializing_if = "is_default")]
    megabytes: Vec<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    provisional: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    missed: u8,
    #[serde(default, skip_serializing_if = "is_default")]
    idle: u8,
    #[serde(default, skip_serializing_if = "is_default")]
    file: Option<String>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl History {
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        write!(out, "{{\"version\":{},\"sections\":{{", Self::VERSION)?;
        for (place, (name, section)) in self.sections.iter().enumerate() {
            begin_line(out, place, name)?;
            write!(out, "{{\"day\":{},\"reports\":", section.day)?;
            serde_json::to_writer(&mut *out, &section.reports)?;
            out.write_all(b",\"tests\":{")?;
            write_tests(out, &section.times)?;
            out.write_all(b"\n}}")?;
        }
        out.write_all(b"\n}}\n")
    }
}

fn begin_line(out: &mut impl Write, place: usize, key: &str) -> io::Result<()> {
    out.write_all(if place == 0 { b"\n" } else { b",\n" })?;
    serde_json::to_writer(&mut *out, key)?;
    out.write_all(b":")
}

fn write_tests(out: &mut impl Write, times: &Times) -> io::Result<()> {
    let mut tests: Vec<_> = times.tests.iter().filter(|(_, samples)| !samples.is_empty()).collect();
    tests.sort_by_key(|&(id, _)| id);
    for (place, (id, samples)) in tests.into_iter().enumerate() {
        begin_line(out, place, id)?;
        let seconds: Vec<f64> = samples.micros().iter().map(|&micros| micros as f64 / 1e6).collect();
        let (Samples { provisional, missed, idle, .. }, file) = (*samples, times.file_of(samples).map(str::to_owned));
        let megabytes: Vec<u32> = samples.peaks.megabytes().collect();
        match (provisional, missed, idle, &file) {
            (false, 0, 0, None) if megabytes.is_empty() => serde_json::to_writer(&mut *out, &seconds)?,
            _ => serde_json::to_writer(&mut *out, &Noted { seconds, megabytes, provisional, missed, idle, file })?,
        }
    }
    Ok(())
}

impl<'de> Deserialize<'de> for History {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct StoredHistory {
            sections: BTreeMap<String, StoredSection>,
        }
        #[derive(Deserialize)]
        struct StoredSection {
            day: u32,
            reports: Vec<String>,
            #[serde(deserialize_with = "read_tests")]
            tests: Times,
        }
        let section = |(name, StoredSection { day, reports, tests })| (name, Section { times: tests, day, reports });
        Ok(Self { sections: StoredHistory::deserialize(input)?.sections.into_iter().map(section).collect() })
    }
}

fn read_tests<'de, D: Deserializer<'de>>(input: D) -> Result<Times, D::Error> {
    struct Tests;
    impl<'de> Visitor<'de> for Tests {
        type Value = Times;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("tests with their times")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Times, A::Error> {
            let mut times = Times::default();
            while let Some((Key(id), StoredTest(noted))) = map.next_entry()? {
                let Noted { seconds: Series(mut samples), megabytes, provisional, missed, idle, file } = noted;
                megabytes.into_iter().for_each(|peak| samples.peaks.push(peak));
                (samples.provisional, samples.missed, samples.idle) = (provisional, missed, idle);
                times.set(&id, samples, file.as_deref());
            }
            Ok(times)
        }
    }
    input.deserialize_map(Tests)
}

/// Either form of a test.
#[derive(Default)]
struct StoredTest(Noted<Series>);

impl<'de> Deserialize<'de> for StoredTest {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for StoredTest {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a test's times")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self, A::Error> {
        Ok(Self(Noted { seconds: Series::deserialize(SeqAccessDeserializer::new(list))?, ..self.0 }))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self, A::Error> {
        Noted::deserialize(MapAccessDeserializer::new(map)).map(Self)
    }
}
