//! The benchmark's output, as Markdown that can go into the docs.

use std::fs;
use std::time::Duration;

use gangway_tests::docker;

/// Names all that a figure depends on.
pub fn print_setting() {
    let processor =
        system_fact("/proc/cpuinfo", "model name").unwrap_or_else(|| std::env::consts::ARCH.to_owned());
    let cores = std::thread::available_parallelism().unwrap();
    let memory = system_fact("/proc/meminfo", "MemTotal").unwrap();
    let gibibytes = memory.trim_end_matches(" kB").parse::<f64>().unwrap() / f64::from(1 << 20);
    let engine = docker(&[
        "info",
        "--format",
        "Linux {{.KernelVersion}}, Docker {{.ServerVersion}}, cgroup v{{.CgroupVersion}}, {{.Driver}}",
    ]);
    let profile =
        if cfg!(debug_assertions) { "Debug build, whose figures mean little" } else { "Release build" };
    println!("{processor}, {cores} cores, {gibibytes:.0} GiB. {engine}. {profile}.");
}

/// One row for each way, with ratios to the first.
pub fn print<'a>(title: &str, rows: impl Iterator<Item = (&'a str, Vec<Duration>)>) {
    println!("\n| {title:<52} |    median |   ratio |       p99 |   ratio |");
    println!("|{:-<54}|----------:|--------:|----------:|--------:|", "");
    let mut baseline = None;
    for (name, mut times) in rows {
        times.sort();
        let figures =
            [50, 99].map(|percent| times[(times.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1e3);
        print!("| {name:<52} |");
        for (milliseconds, base) in figures.into_iter().zip(*baseline.get_or_insert(figures)) {
            print!(" {milliseconds:>6.2} ms | {:>6.2}× |", milliseconds / base);
        }
        println!();
    }
}

pub fn system_fact(file: &str, name: &str) -> Option<String> {
    let facts = fs::read_to_string(file).ok()?;
    let (_, value) = facts.lines().find(|line| line.starts_with(name))?.split_once(':')?;
    Some(value.trim().to_owned())
}

pub fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

pub fn heading(title: &str) {
    println!("\n| {title:<52} | |\n|{:-<54}|--:|", "");
}

pub fn row(name: &str, figure: f64, unit: &str) {
    println!("| {name:<52} | {figure:.2} {unit} |");
}
