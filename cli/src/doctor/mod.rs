//! The examination behind `amdf doctor`.

mod activation;
mod finding;
mod hardware;
mod library;
mod locked_memory;
mod nodes;

use std::io::{self, Write};
use std::path::Path;

use amdf::Fabric;
use amdf::info::ProviderKind;
use serde::Serialize;

use crate::host::Host;
use crate::output::printable;
use crate::provider::ProviderSummary;
use finding::{Finding, Level};

#[derive(Debug, Serialize)]
pub(crate) struct Diagnosis {
    host: Host,
    provider: Option<ProviderSummary>,
    findings: Vec<Finding>,
}

/// `root` stands in for `/` when the system's files are read. Libraries load as they always do.
pub(crate) fn examine(root: Option<&Path>) -> Diagnosis {
    let has_linux_tree = cfg!(target_os = "linux") || root.is_some();
    let root = root.unwrap_or(Path::new("/"));
    let fabric = Fabric::builder().mock_fallback(false).open();
    let provider = fabric.as_ref().ok().map(Fabric::provider);

    let mut findings = library::examine(root, fabric.as_ref());
    if has_linux_tree {
        let is_mock = provider.is_some_and(|provider| provider.kind() == ProviderKind::Mock);
        for mut finding in examine_system(root) {
            // The mock was asked for, and works whatever the machine lacks.
            if is_mock && finding.level == Level::Problem {
                finding.level = Level::Warning;
            }
            findings.push(finding);
        }
    }
    findings.extend(fabric.iter().flat_map(activation::examine));
    Diagnosis {
        host: Host::under(root),
        provider: provider.map(ProviderSummary::of),
        findings,
    }
}

fn examine_system(root: &Path) -> Vec<Finding> {
    let (hardware, mut findings) = hardware::examine(root);
    findings.extend(nodes::examine(root, &hardware));
    findings.push(locked_memory::examine(
        root,
        hardware.may_have(hardware::Engine::Npu),
    ));
    findings
}

impl Diagnosis {
    pub(crate) fn problems(&self) -> usize {
        self.findings
            .iter()
            .filter(|finding| finding.level == Level::Problem)
            .count()
    }

    pub(crate) fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "{}", printable(&self.host))?;
        for group in self.findings.chunk_by(|a, b| a.topic == b.topic) {
            writeln!(out, "\n{}", group[0].topic.heading())?;
            for finding in group {
                let Finding {
                    subject, detail, ..
                } = finding;
                let text = printable(format_args!("{subject}: {detail}"));
                writeln!(out, "  {:<8} {text}", finding.level.label())?;
                if let Some(advice) = &finding.advice {
                    writeln!(out, "  {:<8} -> {}", "", printable(advice))?;
                }
            }
        }
        if self.problems() == 0 {
            writeln!(
                out,
                "\nNo problem found. `amdf selftest` runs work on each device."
            )?;
        }
        Ok(())
    }
}
