//! What became of the tests, for people, scripts and CI servers.

use std::{fmt, time::Duration};

use anyhow::Result;
use console::{strip_ansi_codes, style};
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};
use serde::{Serialize, Serializer};

use crate::cli::terminal::plain;

#[derive(Serialize)]
pub struct FileResult {
    pub file: String,
    /// Why its cases could not be run.
    pub error: Option<String>,
    pub cases: Vec<CaseResult>,
}

#[derive(Serialize)]
pub struct CaseResult {
    pub name: String,
    pub passed: bool,
    #[serde(serialize_with = "without_colour")]
    pub failure: Option<String>,
    #[serde(skip)]
    pub took: Duration,
}

fn without_colour<S: Serializer>(text: &Option<String>, serializer: S) -> Result<S::Ok, S::Error> {
    text.as_deref().map(strip_ansi_codes).serialize(serializer)
}

impl FileResult {
    pub fn is_empty(&self) -> bool {
        self.error.is_none() && self.cases.is_empty()
    }

    pub fn has_passed(&self) -> bool {
        self.error.is_none() && self.cases.iter().all(|case| case.passed)
    }
}

impl fmt::Display for FileResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", style(plain(&self.file)).bold())?;
        if let Some(error) = &self.error {
            write!(f, "\n  {}  {}", style("ERROR").red(), plain(error))?;
        }
        for case in &self.cases {
            let verdict = if case.passed { style("ok   ").green() } else { style("FAIL ").red() };
            write!(f, "\n  {verdict}  {}", plain(&case.name))?;
            for line in case.failure.iter().flat_map(|failure| failure.lines().chain([""])) {
                write!(f, "\n{}", format!("         {line}").trim_end())?;
            }
        }
        Ok(())
    }
}

pub fn tally(files: &[FileResult]) -> String {
    let count =
        |passed| files.iter().flat_map(|file| &file.cases).filter(|case| case.passed == passed).count();
    let broken = match files.iter().filter(|file| file.error.is_some()).count() {
        0 => String::new(),
        1 => ", 1 file could not be run".to_owned(),
        many => format!(", {many} files could not be run"),
    };
    format!("\n{} passed, {} failed{broken}", count(true), count(false))
}

pub fn junit(files: &[FileResult]) -> Result<String> {
    let failed = |kind, text: &str| {
        let text = strip_ansi_codes(text);
        let mut status = TestCaseStatus::non_success(kind);
        status.set_message(text.lines().next().unwrap_or_default()).set_description(&*text);
        status
    };
    let mut report = Report::new("weir");
    for file in files {
        let mut suite = TestSuite::new(&*file.file);
        if let Some(error) = &file.error {
            suite.add_test_case(TestCase::new(&*file.file, failed(NonSuccessKind::Error, error)));
        }
        for case in &file.cases {
            let failure = case.failure.as_deref().map(|failure| failed(NonSuccessKind::Failure, failure));
            let mut entry = TestCase::new(&*case.name, failure.unwrap_or_else(TestCaseStatus::success));
            entry.set_classname(&*file.file).set_time(case.took);
            suite.add_test_case(entry);
        }
        report.add_test_suite(suite);
    }
    Ok(report.to_string()?)
}
