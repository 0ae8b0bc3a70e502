//! Running a program within limits of time and size.

use std::{
    fs::File,
    io::{self, Read, Seek},
    process::{Child, Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};

const MAX_TIME: Duration = Duration::from_secs(60);
const MAX_OUTPUT_BYTES: u64 = 64 << 20;
#[cfg(target_os = "linux")]
const MAX_MEMORY_BYTES: u64 = 2 << 30;
const MAX_MESSAGE_CHARACTERS: usize = 600;

/// The program's standard output, or `None` if it is not installed.
pub fn run(command: &mut Command) -> Result<Option<String>> {
    run_within(command, MAX_TIME, MAX_OUTPUT_BYTES)
}

fn run_within(command: &mut Command, max_time: Duration, max_bytes: u64) -> Result<Option<String>> {
    let name = command.get_program().to_string_lossy().into_owned();
    // Unlike pipes, files need no threads to read them, and cannot block after the program ends.
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command
        .stdin(Stdio::null())
        .stdout(stdout.try_clone()?)
        .stderr(stderr.try_clone()?);
    let mut child = match command.spawn() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        child => child.with_context(|| format!("cannot run {name}"))?,
    };
    // Helm holds all of its output in memory before it prints any. This fails if it has ended.
    #[cfg(target_os = "linux")]
    {
        let limits = Some((MAX_MEMORY_BYTES, MAX_MEMORY_BYTES));
        rlimit::prlimit(child.id() as i32, rlimit::Resource::DATA, limits, None).ok();
    }
    let status = match wait(&mut child, [&stdout, &stderr], max_time, max_bytes) {
        Ok(status) => status,
        Err(reason) => {
            child.kill()?;
            child.wait()?;
            bail!("{name} was stopped: {reason}");
        }
    };
    if !status.success() {
        bail!("{name} failed: {}", summarize(&read(stderr)?, status));
    }
    Ok(Some(read(stdout)?))
}

fn wait(
    child: &mut Child,
    outputs: [&File; 2],
    max_time: Duration,
    max_bytes: u64,
) -> Result<ExitStatus> {
    let started = Instant::now();
    loop {
        let status = child.try_wait()?;
        for output in outputs {
            if output.metadata()?.len() > max_bytes {
                bail!("it printed more than {} MiB", max_bytes >> 20);
            }
        }
        if let Some(status) = status {
            return Ok(status);
        }
        if started.elapsed() >= max_time {
            bail!("it ran for more than {} seconds", max_time.as_secs());
        }
        thread::sleep(Duration::from_millis(2));
    }
}

fn read(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy_owned(bytes))
}

/// The error on one line, without warnings and hints. The end of a long one names the cause.
fn summarize(stderr: &str, status: ExitStatus) -> String {
    if stderr.contains("out of memory") || stderr.contains("cannot allocate memory") {
        return "it ran out of memory".into();
    }
    let start = stderr.find("Error: ").or_else(|| stderr.find("error: "));
    let error = &stderr[start.map_or(0, |at| at + "Error: ".len())..];
    let error = error.split("Use --debug flag").next().unwrap_or(error);
    let line = error.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth_back(MAX_MESSAGE_CHARACTERS) {
        Some((at, _)) => format!("...{}", &line[at..]),
        None if line.is_empty() => status.to_string(),
        None => line,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_that_hangs_or_prints_without_end_is_stopped() {
        let hangs = run_within(Command::new("sleep").arg("600"), Duration::ZERO, 1 << 20);
        assert_eq!(
            hangs.unwrap_err().to_string(),
            "sleep was stopped: it ran for more than 0 seconds"
        );
        let prints = run_within(&mut Command::new("yes"), MAX_TIME, 1 << 20);
        assert_eq!(
            prints.unwrap_err().to_string(),
            "yes was stopped: it printed more than 1 MiB"
        );
    }
}
