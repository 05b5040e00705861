//! The commands. Each holds its arguments, and runs itself.

mod call;
mod channel;
mod chequebook;
mod close;
mod completions;
#[cfg(feature = "devnet")]
mod demo;
mod deploy;
#[cfg(feature = "devnet")]
mod dev;
mod gateway;
mod index;
mod job;
mod key;
mod liveness;
mod mcp;
mod ownership;
mod pay;
mod policy;
mod rate;
mod read;
mod receipt;
mod record_file;
mod register;
mod search;
mod source;
mod spending;
mod status;
mod toolset;
mod update;
mod verify;
mod wallet;

use anyhow::Result;

#[cfg(feature = "devnet")]
pub(crate) use self::{liveness::sweep_all, wallet::FAUCET};
use crate::{
    session::Session,
    typed_amount::{self, Currency},
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Run the whole story on a throwaway chain: register, pay, find
    #[cfg(feature = "devnet")]
    Demo(demo::Demo),
    /// Run a local stack that keeps its state: node, contract, indexer, gateway and sweeper
    #[cfg(feature = "devnet")]
    Dev(dev::Dev),
    /// Run a local node alone
    #[cfg(feature = "devnet")]
    Devnet(dev::Node),
    /// Deploy the registry contract to any pallet-revive chain
    Deploy(deploy::Deploy),
    /// Check that the code at an address is a released registry contract
    Verify(verify::Verify),
    /// Mirror the contract into a database, and serve the APIs
    Index(index::Index),
    /// Compare an indexer's database with contract state
    Audit(index::Audit),
    /// Sell tools: approve them, serve paid calls, and see the money
    Gateway(Box<gateway::Gateway>),
    /// Register the records in a file, an MCP server or an OpenAPI service
    Register(Box<register::Register>),
    /// Change your tool's definition, functions, price, wallet or operator
    Update(update::Update),
    /// Stop payments to your tool until you resume it
    Pause(status::SetStatus),
    /// Make your paused tool active
    Resume(status::SetStatus),
    /// Retire your tool for good
    Deprecate(status::SetStatus),
    /// Tell the registry that tools you own or operate are alive
    Heartbeat(liveness::Heartbeat),
    /// Record that tools have gone silent, and refund deposits whose close delay is over
    Sweep(liveness::Sweep),
    /// Offer a tool to a new owner, or accept one
    Transfer(ownership::Transfer),
    /// Show the treasury, or hand on its role
    Treasury(ownership::Treasury),
    /// Write records from the chain as JSON Lines, which `register` reads
    Export(read::Export),
    /// Read a tool from the chain
    Show(read::Show),
    /// Find tools through an indexer
    Search(search::Search),
    /// Make and list keys
    #[command(subcommand)]
    Key(key::Key),
    /// Show what an account holds
    Balance(wallet::Balance),
    /// Send tokens, or the registry's asset
    Send(wallet::Send),
    /// Take payouts that could not be delivered to you
    Withdraw(wallet::Withdraw),
    /// Get free tokens, and the registry's asset, on a dev chain
    Fund(wallet::Fund),
    /// Pay for one call of a tool
    Pay(pay::Pay),
    /// Call a tool, and pay for the call if it has a price
    Call(call::Call),
    /// List, collect and cancel the calls that run as jobs
    #[command(subcommand)]
    Job(job::Job),
    /// Check a seller's signed receipt
    #[command(subcommand)]
    Receipt(receipt::Receipt),
    /// Give a tool that you have paid from 1 to 5 stars
    Rate(rate::Rate),
    /// Open, show, top up and close a chequebook: one deposit that pays any tool
    #[command(subcommand)]
    Chequebook(chequebook::Chequebook),
    /// Open, list, top up, claim and close payment channels
    #[command(subcommand)]
    Channel(channel::Channel),
    /// Close every channel and chequebook, and say when each comes back
    Close(close::Close),
    /// Show and set what agents may do and spend
    Policy(policy::Policy),
    /// Show what each tool has cost this wallet, on each day
    Spending(crate::selection::Selection),
    /// Check and install toolsets
    #[command(subcommand)]
    Toolset(toolset::Toolset),
    /// Serve the registry to an MCP client, on standard input and output
    Mcp(mcp::Mcp),
    /// Print the script with which a shell completes these commands
    Completions(completions::Completions),
}

impl Command {
    /// What it logs unless `TOOLBOOTH_LOG` says otherwise.
    pub(crate) fn default_log(&self) -> &'static str {
        match self {
            #[cfg(feature = "devnet")]
            Self::Demo(_) => "error,toolbooth=warn",
            _ => "error,toolbooth=info",
        }
    }

    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let currency = match &self {
            Self::Send(command) => command.currency(),
            Self::Policy(command) => command.currency(),
            _ => Currency::OfRegistry,
        };
        typed_amount::check_symbols(session, currency).await?;

        match self {
            #[cfg(feature = "devnet")]
            Self::Demo(command) => command.run(session).await,
            #[cfg(feature = "devnet")]
            Self::Dev(command) => command.run(session).await,
            #[cfg(feature = "devnet")]
            Self::Devnet(command) => command.run(session).await,
            Self::Deploy(command) => command.run(session).await,
            Self::Verify(command) => command.run(session).await,
            Self::Index(command) => command.run(session).await,
            Self::Audit(command) => command.run(session).await,
            Self::Gateway(command) => command.run(session).await,
            Self::Register(command) => command.run(session).await,
            Self::Update(command) => command.run(session).await,
            Self::Pause(command) => command.run(session, status::Action::Pause).await,
            Self::Resume(command) => command.run(session, status::Action::Resume).await,
            Self::Deprecate(command) => command.run(session, status::Action::Deprecate).await,
            Self::Heartbeat(command) => command.run(session).await,
            Self::Sweep(command) => command.run(session).await,
            Self::Transfer(command) => command.run(session).await,
            Self::Treasury(command) => command.run(session).await,
            Self::Export(command) => command.run(session).await,
            Self::Show(command) => command.run(session).await,
            Self::Search(command) => command.run(session).await,
            Self::Key(command) => command.run(session),
            Self::Balance(command) => command.run(session).await,
            Self::Send(command) => command.run(session).await,
            Self::Withdraw(command) => command.run(session).await,
            Self::Fund(command) => command.run(session).await,
            Self::Pay(command) => command.run(session).await,
            Self::Call(command) => command.run(session).await,
            Self::Job(command) => command.run(session).await,
            Self::Receipt(command) => command.run(session).await,
            Self::Rate(command) => command.run(session).await,
            Self::Chequebook(command) => command.run(session).await,
            Self::Channel(command) => command.run(session).await,
            Self::Close(command) => command.run(session).await,
            Self::Policy(command) => command.run(session).await,
            Self::Spending(selection) => spending::run(session, selection).await,
            Self::Toolset(command) => command.run(session).await,
            Self::Mcp(command) => command.run(session).await,
            Self::Completions(command) => command.run(session),
        }
    }
}
