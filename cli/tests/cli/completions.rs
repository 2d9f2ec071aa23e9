use crate::support::{amdf, run};

#[test]
fn every_shell_gets_a_script_that_knows_the_commands() {
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        let outcome = run(&mut amdf(&["completions", shell])).succeeds();
        assert!(outcome.stdout.contains("completions"), "{shell}");
        assert_eq!(outcome.stderr, "");
    }
}

#[test]
fn an_unknown_shell_is_wrong_usage() {
    run(&mut amdf(&["completions", "csh"])).fails(2, "possible values");
}
