//! One thing that the examination found.

use std::fmt::Display;

use serde::Serialize;

/// The advice for a failure whose cause only the system knows.
pub(super) const READ_THE_LOG: &str = if cfg!(windows) {
    "read the driver's reason in the System log of `eventvwr`, restart, and run `amdf doctor` again"
} else {
    "read the driver's reason with `sudo dmesg | grep -i amd`, reboot, and run `amdf doctor` again"
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Topic {
    Library,
    Driver,
    Node,
    Limit,
    Device,
    Memory,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Level {
    Ok,
    /// Neither good nor bad by itself.
    Info,
    /// Something works less well than it could, or could not be checked.
    Warning,
    /// A device, or everything, does not work.
    Problem,
}

#[derive(Debug, Serialize)]
pub(super) struct Finding {
    pub(super) topic: Topic,
    pub(super) level: Level,
    pub(super) subject: String,
    pub(super) detail: String,
    pub(super) advice: Option<String>,
}

impl Topic {
    pub(super) fn heading(self) -> &'static str {
        match self {
            Self::Library => "Library",
            Self::Driver => "Hardware and kernel drivers",
            Self::Node => "Device nodes",
            Self::Limit => "Limits",
            Self::Device => "Activation and queues",
            Self::Memory => "Memory for kernels",
        }
    }

    pub(super) fn finding(
        self,
        level: Level,
        subject: impl Display,
        detail: impl Display,
    ) -> Finding {
        Finding {
            topic: self,
            level,
            subject: subject.to_string(),
            detail: detail.to_string(),
            advice: None,
        }
    }

    /// A problem from one of the library's errors, whose hint becomes the advice.
    pub(super) fn error(self, subject: impl Display, error: &amdf::Error) -> Finding {
        let text = error.to_string();
        let hint = error.hint().map(|hint| format!(" (hint: {hint})"));
        let detail = hint
            .and_then(|hint| text.strip_suffix(&hint))
            .unwrap_or(&text);
        Finding {
            advice: Some(error.hint().unwrap_or(READ_THE_LOG).to_owned()),
            ..self.finding(Level::Problem, subject, detail)
        }
    }
}

impl Level {
    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Info => "info",
            Self::Warning => "warning",
            Self::Problem => "PROBLEM",
        }
    }
}

impl Finding {
    pub(super) fn advise(self, advice: impl Display) -> Self {
        Self {
            advice: Some(advice.to_string()),
            ..self
        }
    }
}
