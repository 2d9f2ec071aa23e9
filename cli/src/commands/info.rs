use std::fmt::Display;
use std::io::{self, Write};

use amdf::Endpoint;
use amdf::info::{EngineKind, GpuInfo, PciInfo, QueueFamily};
use anyhow::Result;
use serde::Serialize;

use crate::output::printable;
use crate::provider::{self, ProviderSummary};
use crate::timer_rows::Decimal;

/// List the provider and its GPUs and NPUs; activates nothing
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Print JSON: `provider`, and an `endpoints` array with their `queue_families`
    #[arg(long)]
    json: bool,
}

#[derive(Debug, Serialize)]
struct Report {
    provider: ProviderSummary,
    endpoints: Vec<EndpointReport>,
}

#[derive(Debug, Serialize)]
struct EndpointReport {
    id: String,
    kind: String,
    name: String,
    target: Option<String>,
    architecture: Option<String>,
    flags: Vec<String>,
    pci: Option<Pci>,
    gpu: Option<Gpu>,
    queue_families: Vec<Family>,
    /// Why some of the above is missing.
    error: Option<String>,
}

#[derive(Debug, Serialize)]
struct Pci {
    vendor_id: u32,
    device_id: u32,
    revision_id: u32,
}

#[derive(Debug, Serialize)]
struct Gpu {
    compute_units: u32,
    wavefront_size: u32,
    xccs: u32,
    lds_bytes: Decimal<u64>,
}

#[derive(Debug, Serialize)]
struct Family {
    ordinal: u32,
    command_type: String,
    format_version: u32,
    publication_modes: Vec<String>,
    roles: Vec<String>,
}

pub(crate) fn run(args: &Args, out: &mut impl Write) -> Result<()> {
    let fabric = provider::open()?;
    let report = Report {
        provider: ProviderSummary::of(fabric.provider()),
        endpoints: fabric.endpoints()?.iter().map(EndpointReport::of).collect(),
    };
    if args.json {
        serde_json::to_writer_pretty(&mut *out, &report)?;
        return Ok(writeln!(out)?);
    }
    writeln!(out, "provider: {}", printable(&report.provider))?;
    if report.endpoints.is_empty() {
        writeln!(out, "\nno GPU or NPU is listed")?;
    }
    for (index, endpoint) in report.endpoints.iter().enumerate() {
        endpoint.print(index, out)?;
    }
    Ok(())
}

fn lower(value: impl Display) -> String {
    value.to_string().to_lowercase()
}

/// Unknown bits come last, as one hexadecimal number.
fn names(flags: impl Iterator<Item: Display>) -> Vec<String> {
    flags.map(lower).collect()
}

impl EndpointReport {
    fn of(endpoint: &Endpoint) -> Self {
        let architecture = match endpoint.kind() {
            EngineKind::GPU => endpoint
                .gpu_info()
                .map(|gpu| Some(lower(gpu.architecture()))),
            EngineKind::XDNA => endpoint
                .xdna_info()
                .map(|npu| Some(lower(npu.architecture()))),
            _ => endpoint.info().map(|_| None),
        };
        let families = endpoint.queue_families().unwrap_or_default();
        Self {
            id: endpoint.id().to_string(),
            kind: lower(endpoint.kind()),
            name: endpoint.name().to_owned(),
            target: endpoint.target().ok().map(str::to_owned),
            flags: names(endpoint.flags().iter()),
            pci: endpoint.info().ok().map(|info| Pci::of(info.pci())),
            gpu: endpoint.gpu_info().ok().map(Gpu::of),
            queue_families: families.iter().map(Family::of).collect(),
            error: architecture.as_ref().err().map(ToString::to_string),
            architecture: architecture.unwrap_or_default(),
        }
    }

    fn print(&self, index: usize, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "\n{index}: {} ({})", printable(&self.name), self.kind)?;
        let mut line = |label: &str, text: &str| writeln!(out, "  {label:<9}{}", printable(text));
        if let (Some(target), Some(architecture)) = (&self.target, &self.architecture) {
            line("target", &format!("{target} ({architecture})"))?;
        }
        if let Some(pci) = &self.pci {
            let (vendor, device, revision) = (pci.vendor_id, pci.device_id, pci.revision_id);
            line(
                "PCI",
                &format!("{vendor:04x}:{device:04x} revision {revision:02x}"),
            )?;
        }
        if !self.flags.is_empty() {
            line("flags", &self.flags.join(", "))?;
        }
        if let Some(gpu) = &self.gpu {
            let (units, wave) = (gpu.compute_units, gpu.wavefront_size);
            line("compute", &format!("{units} units, waves of {wave}"))?;
        }
        for family in &self.queue_families {
            let (modes, roles) = (
                family.publication_modes.join(" and "),
                family.roles.join(", "),
            );
            let text = format!("{}, {modes} mode: {roles}", family.command_type);
            line(&format!("queue {}", family.ordinal), &text)?;
        }
        self.error.iter().try_for_each(|error| line("error", error))
    }
}

impl Pci {
    fn of(pci: PciInfo) -> Self {
        Self {
            vendor_id: pci.vendor_id(),
            device_id: pci.device_id(),
            revision_id: pci.revision_id(),
        }
    }
}

impl Gpu {
    fn of(gpu: &GpuInfo) -> Self {
        Self {
            compute_units: gpu.compute_units(),
            wavefront_size: gpu.wavefront_size(),
            xccs: gpu.xccs(),
            lds_bytes: Decimal(gpu.lds_bytes()),
        }
    }
}

impl Family {
    fn of(family: &QueueFamily) -> Self {
        Self {
            ordinal: family.ordinal(),
            command_type: lower(family.command_type()),
            format_version: family.format_version(),
            publication_modes: names(family.publication_modes().iter()),
            roles: names(family.roles().iter()),
        }
    }
}
