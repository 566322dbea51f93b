//! What a process has used, from `/proc`, and the statistics of a series of times.

use std::fs;
use std::time::Duration;

pub(crate) struct Process(pub(crate) u32);

impl Process {
    pub(crate) fn rss_mb(&self) -> f64 {
        self.megabytes("VmRSS:")
    }

    /// Without its code, which the kernel maps in and drops as it sees fit.
    pub(crate) fn heap_mb(&self) -> f64 {
        self.megabytes("RssAnon:")
    }

    pub(crate) fn peak_rss_mb(&self) -> f64 {
        self.megabytes("VmHWM:")
    }

    pub(crate) fn reset_peak(&self) {
        // Only root may do this to a process that is not dumpable. The peak is then since its start.
        _ = fs::write(format!("/proc/{}/clear_refs", self.0), "5");
    }

    fn megabytes(&self, field: &str) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0)).expect("a process");
        let line = status.lines().find_map(|line| line.strip_prefix(field)).expect("the field");
        line.trim_end_matches("kB").trim().parse::<f64>().expect("a number") * 1024.0 / 1e6
    }

    /// Of the threads that are alive. The scheduler counts it far finer than `stat` does.
    pub(crate) fn cpu(&self) -> Duration {
        let nanos = |text: String| text.split(' ').next()?.parse::<u64>().ok();
        Duration::from_nanos(self.of_each_thread("schedstat").filter_map(nanos).sum())
    }

    /// Zombies too.
    pub(crate) fn children(&self) -> usize {
        let parent = self.0.to_string();
        let all = fs::read_dir("/proc").expect("/proc").filter_map(Result::ok);
        let stats = all.filter_map(|entry| fs::read_to_string(entry.path().join("stat")).ok());
        let is_child = |stat: &String| {
            stat.rsplit_once(") ").and_then(|(_, rest)| rest.split(' ').nth(1)) == Some(&parent)
        };
        stats.filter(is_child).count()
    }

    fn of_each_thread(&self, file: &str) -> impl Iterator<Item = String> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.0)).expect("a process");
        threads.filter_map(move |thread| fs::read_to_string(thread.ok()?.path().join(file)).ok())
    }
}

pub(crate) fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

/// By the nearest rank, in milliseconds.
pub(crate) fn percentile(times: &mut [Duration], percent: usize) -> f64 {
    times.sort();
    millis(times[(times.len() * percent).div_ceil(100) - 1])
}
