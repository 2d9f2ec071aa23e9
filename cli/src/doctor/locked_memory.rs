//! The locked-memory limit, against which the NPU driver counts its buffers.

use std::fs;
use std::path::Path;

use super::finding::{Finding, Level, Topic::Limit};

const SUBJECT: &str = "locked memory";
/// Activating an NPU can take this much before the first buffer is made.
const NPU_HEAP_BYTES: u64 = 64 << 20;
const CAP_IPC_LOCK: u64 = 1 << 14;

pub(super) fn examine(root: &Path, may_have_npu: bool, npu_works: bool) -> Finding {
    let limits = field(root, "limits", "Max locked memory").unwrap_or_default();
    let (soft, hard) = match limits.split_whitespace().collect::<Vec<_>>()[..] {
        ["unlimited", ..] => return Limit.finding(Level::Ok, SUBJECT, "unlimited"),
        [soft, hard, ..] => (soft.parse::<u64>().ok(), hard),
        _ => (None, ""),
    };
    let Some(bytes) = soft else {
        return Limit.finding(
            Level::Warning,
            SUBJECT,
            "the limit cannot be read from /proc",
        );
    };
    let finding = |level, remark: &str| {
        Limit.finding(
            level,
            SUBJECT,
            format_args!("{} KiB; {remark}", bytes >> 10),
        )
    };

    let capabilities = field(root, "status", "CapEff:");
    let capabilities = capabilities.and_then(|bits| u64::from_str_radix(bits.trim(), 16).ok());
    if !may_have_npu {
        finding(Level::Ok, "only an NPU needs more")
    } else if capabilities.is_some_and(|bits| bits & CAP_IPC_LOCK != 0) {
        finding(Level::Ok, "CAP_IPC_LOCK exempts this process")
    } else if bytes > NPU_HEAP_BYTES {
        finding(Level::Ok, "NPU buffers count against it")
    } else {
        let advice = match hard {
            "unlimited" => "run `ulimit -l unlimited` in this shell",
            _ => {
                "add `* - memlock unlimited` to /etc/security/limits.conf and log in again, or \
                 start a container with `--ulimit memlock=-1`"
            }
        };
        if npu_works {
            finding(
                Level::Warning,
                "the NPU activates, but its buffers may count against it",
            )
        } else {
            finding(Level::Problem, "an NPU may need more than 64 MiB")
        }
        .advise(advice)
    }
}

/// The rest of the line that starts with `name` in one of this process's files in `/proc`.
fn field(root: &Path, file: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(root.join("proc/self").join(file)).ok()?;
    text.lines()
        .find_map(|line| line.strip_prefix(name))
        .map(str::to_owned)
}
