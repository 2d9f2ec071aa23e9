//! `ROCR_VISIBLE_DEVICES`, with which a scheduler gives each job its own GPUs.

use std::path::Path;

use super::Endpoint;
use super::kfd;
use crate::error::{Error, ErrorKind, Result};
use crate::info::NativeIdentity;

pub(super) const VARIABLE: &str = "ROCR_VISIBLE_DEVICES";

/// A GPU as the variable can name it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Gpu {
    /// Its position among the provider's GPUs, or `None` if only KFD has it.
    position: Option<usize>,
    render_minor: Option<u32>,
    unique_id: Option<u64>,
}

impl Gpu {
    pub(super) fn of((position, endpoint): (usize, &Endpoint)) -> Self {
        let identity = endpoint.info().ok().and_then(|info| info.native_identity());
        Self {
            position: Some(position),
            render_minor: match identity {
                Some(NativeIdentity::LinuxDevice { minor, .. }) => Some(minor),
                _ => None,
            },
            unique_id: endpoint.gpu_info().ok().and_then(|info| info.unique_id()),
        }
    }

    fn uuid(&self) -> Option<String> {
        self.unique_id.map(|id| format!("GPU-{id:016x}"))
    }
}

/// The GPUs in ROCr's order, where that is known.
pub(super) struct Numbering {
    gpus: Vec<Gpu>,
    is_known: bool,
}

impl Numbering {
    /// Simulated GPUs are not in the system's topology, and count in the order of their list.
    pub(super) fn simulated(gpus: Vec<Gpu>) -> Self {
        Self {
            gpus,
            is_known: true,
        }
    }

    /// libamdf lists GPUs in directory order, which is not KFD's. So each is found in KFD's list by
    /// its render node.
    pub(super) fn of_system(listed: Vec<Gpu>, root: &Path) -> Self {
        let matched = |gpu: kfd::KfdGpu| {
            let render_minor = Some(gpu.render_minor);
            let same = listed.iter().find(|it| it.render_minor == render_minor);
            Gpu {
                position: same.and_then(|it| it.position),
                render_minor,
                unique_id: gpu.unique_id,
            }
        };
        let has_nodes = listed.iter().any(|gpu| gpu.render_minor.is_some());
        match kfd::gpus(root).filter(|_| has_nodes) {
            Some(gpus) => Self {
                gpus: gpus.into_iter().map(matched).collect(),
                is_known: true,
            },
            None => Self {
                is_known: listed.len() == 1,
                gpus: listed,
            },
        }
    }

    /// The positions, among the provider's GPUs, of those that `value` names, in its order.
    pub(super) fn select(&self, value: &str) -> Result<Vec<usize>> {
        // These are the usual ways to ask for no GPU.
        if matches!(value.trim(), "" | "-1") {
            return Ok(Vec::new());
        }
        let mut chosen = Vec::new();
        for word in value.split(',').map(str::trim) {
            let index = match parse_index(word) {
                Some(_) if !self.is_known => return Err(self.unknown_order(value)),
                Some(index) => Some(index).filter(|&index| index < self.gpus.len()),
                None => self.by_unique_id(word),
            };
            // ROCr ends the list at the first entry that names no new GPU.
            match index {
                Some(index) if !chosen.contains(&index) => chosen.push(index),
                _ => break,
            }
        }
        let positions = chosen.iter().filter_map(|&index| self.gpus[index].position);
        let positions: Vec<_> = positions.collect();
        if positions.is_empty() {
            return Err(self.no_match(value));
        }
        Ok(positions)
    }

    /// The start of an id is enough, if only one GPU has it.
    fn by_unique_id(&self, word: &str) -> Option<usize> {
        let starts_with_word = |uuid: String| {
            let start = uuid.get(..word.len()).filter(|it| it.len() > "GPU-".len());
            start.is_some_and(|start| start.eq_ignore_ascii_case(word))
        };
        let indices = 0..self.gpus.len();
        let mut matches = indices.filter(|&at| self.gpus[at].uuid().is_some_and(starts_with_word));
        matches.next().filter(|_| matches.next().is_none())
    }

    pub(super) fn no_match(&self, value: &str) -> Error {
        let message = format!("{VARIABLE} is {value:?}, which names none of the GPUs: {self}");
        Error::new(ErrorKind::NotFound, message)
            .with_hint(format!("set {VARIABLE} to one of these, or unset it"))
    }

    fn unknown_order(&self, value: &str) -> Error {
        Error::unsupported(format!(
            "{VARIABLE} is {value:?}, but which GPU has which number cannot be told without \
             KFD's topology in /{} and the GPUs' render nodes; the GPUs are: {self}",
            kfd::TOPOLOGY
        ))
        .with_hint(format!("set {VARIABLE} to a `GPU-` id, or unset it"))
    }
}

impl std::fmt::Display for Numbering {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.gpus.is_empty() {
            return f.write_str("this process may open none");
        }
        for (index, gpu) in self.gpus.iter().enumerate() {
            let mut facts = vec![gpu.uuid().unwrap_or("no known `GPU-` id".to_owned())];
            facts.extend(gpu.render_minor.map(|minor| format!("renderD{minor}")));
            if gpu.position.is_none() {
                facts.push("not listed by libamdf".to_owned());
            }
            f.write_str(if index == 0 { "" } else { ", " })?;
            if self.is_known {
                write!(f, "{index} ")?;
            }
            write!(f, "({})", facts.join(", "))?;
        }
        Ok(())
    }
}

/// Reads a number as C's `strtol` does for ROCr: `0x` starts hexadecimal, and `0` octal.
fn parse_index(word: &str) -> Option<usize> {
    let word = word.strip_prefix('+').unwrap_or(word).to_ascii_lowercase();
    let (digits, radix) = match word.strip_prefix("0x") {
        Some(digits) => (digits, 16),
        None if word.starts_with('0') => (&*word, 8),
        None => (&*word, 10),
    };
    usize::from_str_radix(digits, radix).ok()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn listed(minors: &[u32]) -> Vec<Gpu> {
        let gpu = |(position, &minor)| Gpu {
            position: Some(position),
            render_minor: Some(minor),
            unique_id: Some(u64::from(minor) << 56),
        };
        minors.iter().enumerate().map(gpu).collect()
    }

    /// A CPU, then GPUs whose nodes, render nodes and directory names each sort differently.
    fn machine() -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir_all(root.path().join("dev/dri")).unwrap();
        for (node, simds, minor, id) in [
            (0, 0, 0, 0_u64),
            (2, 1216, 144, 0xbaba_0000_0000_0001),
            (3, 1216, 128, 0xbaba_0000_0000_0002),
            (9, 1216, 152, 0),
            (10, 1216, 136, 0x00ab_0000_0000_0003),
        ] {
            let folder = root.path().join(format!("{}/{node}", kfd::TOPOLOGY));
            fs::create_dir_all(&folder).unwrap();
            let text = format!("simd_count {simds}\ndrm_render_minor {minor}\nunique_id {id}\n");
            fs::write(folder.join("properties"), text).unwrap();
            fs::write(root.path().join(format!("dev/dri/renderD{minor}")), "").unwrap();
        }
        root
    }

    #[test]
    fn values_are_read_as_rocr_reads_them() {
        let numbering = Numbering::of_system(listed(&[128, 136, 144, 152]), machine().path());
        for (value, positions) in [
            ("0,1,2,3", &[2, 0, 3, 1][..]),
            (" 3 , 0x1,+02,", &[1, 0, 3]),
            ("1,1,2", &[0]),
            ("1,4,2", &[0]),
            ("1,-1,2", &[0]),
            ("gpu-00AB,GPU-baba000000000002", &[1, 0]),
            ("2,GPU-baba,0", &[3]),
            ("3,GPU-00ab,0", &[1]),
            ("", &[]),
            ("-1", &[]),
        ] {
            assert_eq!(numbering.select(value).unwrap(), positions, "{value}");
        }
        for value in ["4", "08", "1x", ",1", "GPU-", "GPU-XX", "GPU-baba", "GPU-é"] {
            let error = numbering.select(value).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::NotFound, "{value}");
            let listing = "3 (GPU-00ab000000000003, renderD136)";
            assert!(error.to_string().contains(listing), "{error}");
        }
    }

    #[test]
    fn only_gpus_that_the_process_may_open_have_a_number() {
        let root = machine();
        fs::remove_file(root.path().join("dev/dri/renderD144")).unwrap();
        let numbering = Numbering::of_system(listed(&[128, 136, 144]), root.path());
        assert_eq!(numbering.select("0,1,2").unwrap(), [0, 1]);
        let error = numbering.select("1").unwrap_err().to_string();
        assert!(error.contains("renderD152, not listed"), "{error}");
    }

    #[test]
    fn without_a_topology_a_number_is_not_guessed() {
        let root = tempfile::tempdir().unwrap();
        let two = Numbering::of_system(listed(&[128, 129]), root.path());
        assert_eq!(two.select("1").unwrap_err().kind(), ErrorKind::Unsupported);
        assert_eq!(two.select("GPU-81").unwrap(), [1]);
        let one = Numbering::of_system(listed(&[128]), root.path());
        assert_eq!(one.select("0").unwrap(), [0]);
    }
}
