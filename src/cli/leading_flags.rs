//! Flags before the command, as in `kube-hush -n ops check`, which kubectl allows.
//!
//! clap's global flags would be accepted by every command, also by one that must then ignore them.
//! Moving the command to the front leaves it to each command to take or refuse a flag.

use std::ffi::{OsStr, OsString};

use clap::{Arg, Command};

/// Moves the command's name to right after the program's, if only flags come between them.
pub fn move_command_first(parser: &Command, command_line: &mut [OsString]) {
    let mut position = 1;
    while let Some(word) = command_line.get(position) {
        if parser.find_subcommand(word).is_some() {
            command_line[1..=position].rotate_right(1);
            return;
        }
        if word == "--" || !word.as_encoded_bytes().starts_with(b"-") {
            return;
        }
        let mut flags = parser.get_subcommands().flat_map(Command::get_arguments);
        let has_value = flags.any(|flag| is_spelled(flag, word) && takes_next_word(flag));
        position += if has_value { 2 } else { 1 };
    }
}

fn is_spelled(flag: &Arg, word: &OsStr) -> bool {
    let long = flag.get_long().map(|name| format!("--{name}"));
    let short = flag.get_short().map(|letter| format!("-{letter}"));
    long.iter().chain(&short).any(|own| word == own.as_str())
}

fn takes_next_word(flag: &Arg) -> bool {
    flag.get_action().takes_values() && !flag.is_require_equals_set()
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::cli::Cli;

    #[test]
    fn the_command_is_the_first_word_that_is_neither_a_flag_nor_its_value() {
        for (given, expected) in [
            ("k", "k"),
            ("k check -n report", "k check -n report"),
            ("k -n report check a", "k check -n report a"),
            ("k -nops -A --as=a report", "k report -nops -A --as=a"),
            ("k --dry-run try a", "k try --dry-run a"),
            ("k --context a run -- try", "k run --context a -- try"),
            ("k -n check", "k -n check"),
            ("k chek report", "k chek report"),
            ("k -- check", "k -- check"),
        ] {
            let mut words = Vec::from_iter(given.split(' ').map(OsString::from));
            move_command_first(&Cli::command(), &mut words);
            assert_eq!(words.join(OsStr::new(" ")), expected);
        }
    }
}
