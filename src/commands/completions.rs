//! `completions`.

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;

use crate::{Arguments, output, session::Session};

#[derive(clap::Args)]
pub(crate) struct Completions {
    /// The shell to write a script for
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Completions {
    pub(crate) fn run(self, session: &Session) -> Result<()> {
        // The generator panics if it cannot write, as to a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Arguments::command(), "toolbooth", &mut script);
        let script = String::from_utf8(script)?;
        if session.out.json {
            output::json_line(&json!({ "script": script }));
        }
        session.out.say(script.trim_end());
        Ok(())
    }
}
