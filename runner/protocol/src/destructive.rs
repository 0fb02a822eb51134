//! Spotting commands that plainly destroy data. It only informs: the container is the boundary.

/// What the first such command in a script does.
pub fn effect(script: &str) -> Option<&'static str> {
    script.split(['\n', ';', '&', '|', '(', ')', '`']).find_map(effect_of_line)
}

/// What one command does.
pub fn effect_of_line(command: &str) -> Option<&'static str> {
    let is_lead_in =
        |word: &&str| matches!(*word, "sudo" | "xargs" | "then" | "else" | "do" | "{") || word.contains('=');
    let words: Vec<_> = command.split_whitespace().skip_while(is_lead_in).collect();
    let (program, arguments) = words.split_first()?;
    effect_of_command(program.rsplit('/').next()?, arguments)
}

fn effect_of_command(program: &str, arguments: &[&str]) -> Option<&'static str> {
    let has_flag = |letters: &[char], long: &str| {
        let is_short =
            |word: &str| word.starts_with('-') && !word.starts_with("--") && word.contains(letters);
        arguments.iter().any(|word| *word == long || is_short(word))
    };
    let is_forced = has_flag(&['f'], "--force");
    let writes_a_disk =
        |word: &&str| ["of=/dev/sd", "of=/dev/vd", "of=/dev/nvme"].iter().any(|disk| word.starts_with(disk));
    match (program, arguments.first().copied()) {
        ("rm", _) if has_flag(&['r', 'R'], "--recursive") => Some("deletes whole folders"),
        ("find", _) if arguments.contains(&"-delete") => Some("deletes every file that it finds"),
        ("shred" | "wipefs", _) => Some("erases data"),
        ("dd", _) if arguments.iter().any(writes_a_disk) => Some("overwrites a disk"),
        ("git", Some("reset")) if arguments.contains(&"--hard") => Some("discards uncommitted changes"),
        ("git", Some("clean")) if is_forced => Some("deletes untracked files"),
        ("git", Some("push")) if is_forced => Some("overwrites a remote's history"),
        _ if program.starts_with("mkfs") => Some("formats a file system"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_count_and_mentions_do_not() {
        for script in
            ["rm -rf build", "cd x && sudo /bin/rm -fR /", "A=1 git push -f", "if x; then mkfs.ext4 a; fi"]
        {
            assert!(effect(script).is_some(), "{script}");
        }
        for script in
            ["rm -f a-rather-old-file", "echo rm -rf /", "git push --force-with-lease", "dd of=/dev/null", ""]
        {
            assert_eq!(effect(script), None, "{script}");
        }
    }
}
