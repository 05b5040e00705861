//! The `toolbooth` command: arguments and output. The work is done by the other crates.

mod commands;
mod currency;
mod failure;
mod output;
mod selection;
mod semantic;
mod session;
mod settings;
mod signal;
#[cfg(feature = "devnet")]
mod stack;
mod tool_name;
mod typed_amount;
mod waits;

use std::{io::IsTerminal, process::ExitCode};

use clap::Parser;
use tracing_subscriber::EnvFilter;

use crate::{commands::Command, session::Session, settings::Flags};

/// A pay-per-call registry for the tools that AI agents use.
///
/// Start with `toolbooth demo`. While `toolbooth dev` runs, no command needs any option. Amounts
/// are such as 0.25 or 0.25USDC, in the registry's asset if it has one, and else in the chain's token.
/// Addresses are SS58 or 0x. A TOOL is an id or OWNER/NAME; a bare name serves for reading and for
/// your own tools.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten, next_help_heading = "Options for every command")]
    flags: Flags,
}

/// With glibc's allocator, a gateway serves about a fifth fewer paid calls.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> ExitCode {
    let Arguments { command, flags } = Arguments::parse();
    let filter =
        EnvFilter::try_from_env("TOOLBOOTH_LOG").unwrap_or_else(|_| command.default_log().into());
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    // Reporting a failed write would panic when standard error is a file on a full disk.
    log.log_internal_errors(false).with_ansi(std::io::stderr().is_terminal()).init();

    match async { command.run(&Session::new(flags)?).await }.await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            failure::report(&error);
            ExitCode::FAILURE
        }
    }
}
