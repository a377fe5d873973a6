//! How much memory there is.

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// The bytes that this process could still take without swapping, within the limits of its cgroup and of those above it.
pub fn available_memory() -> u64 {
    let Ok(mut system) = System::new() else { return u64::MAX };
    system.refresh_memory();
    let own_limits = sysinfo::get_current_pid().ok().and_then(|id| {
        let nothing = ProcessRefreshKind::nothing().without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, nothing);
        system.process(id)?.cgroup_limits()
    });
    // A cgroup's free memory leaves out its page cache, which gives way.
    let allowed = own_limits.map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    // A system that does not say is taken to have room.
    Some(system.available_memory()).filter(|&bytes| bytes > 0).unwrap_or(u64::MAX).min(allowed)
}

/// Whether so many values of so many bytes fit.
pub fn fits(shape: &[usize], width: usize) -> bool {
    let bytes = shape.iter().fold(width as u64, |product, &size| product.saturating_mul(size.max(1) as u64));
    bytes < 1 << 26 || bytes < available_memory().min(1 << 60)
}

/// The bytes in a size such as `512M`, `1.5GB` or `4 GiB`. A K is 1,024.
///
/// # Errors
/// If it is no such size, or under a megabyte.
pub fn bytes_in(size: &str) -> polyad::Result<u64> {
    let text = size.to_uppercase();
    let text = text.trim().trim_end_matches('B').trim_end_matches('I');
    let power = text.chars().last().and_then(|unit| "KMGT".find(unit)).map_or(0, |position| position + 1);
    let number =
        text[..text.len() - power.min(1)].trim().parse::<f64>().map(|number| number * 1024f64.powi(power as i32));
    let bytes = number.ok().filter(|&bytes| bytes >= f64::from(1 << 20)).map(|bytes| bytes as u64);
    bytes.ok_or_else(|| {
        polyad::Error::Invalid(format!("the memory must be at least 1M, and written as 512M or 4G, not as {size}"))
    })
}
