//! `chequebook`.

use anyhow::Result;
use toolbooth_client::Registry;
use toolbooth_protocol::{Account, Amount, ChequebookId, Deposit, SessionKey};
use toolbooth_sdk::{ChequebookReport, Stage};

use crate::{currency, failure::failure, output, session::Session, typed_amount};

#[derive(clap::Subcommand)]
pub(crate) enum Chequebook {
    /// Deposit for calls of any tool, which then need no transaction
    Open {
        #[command(flatten)]
        parts: Parts,
        /// Let the holder of this key pay from it, and not this wallet: its SS58 form, or 64 hex digits
        #[arg(long, value_name = "PUBLIC", value_parser = session_key)]
        key: Option<SessionKey>,
    },
    /// Show your chequebooks
    Show {
        /// Only this one
        id: Option<ChequebookId>,
        /// Search the whole chain, for those that this data folder does not know
        #[arg(long)]
        all: bool,
    },
    /// Add to a chequebook's balance and bond
    TopUp {
        /// Its number [default: your only open one]
        id: Option<ChequebookId>,
        #[command(flatten)]
        parts: Parts,
    },
    /// Stop a chequebook; run it again after the close delay to take back the balance and the bond
    Close {
        /// Its number [default: your only one]
        id: Option<ChequebookId>,
        /// After the close delay, also pay the bounced cheques that this wallet did not sign
        #[arg(long)]
        pay_shortfalls: bool,
    },
    /// As a seller, claim now what chequebooks owe your gateway
    Claim(super::gateway::ClaimCheques),
}

#[derive(clap::Args)]
pub(crate) struct Parts {
    /// What to pay in, the bond included
    #[arg(long, value_name = "X", value_parser = typed_amount::money)]
    deposit: Amount,
    /// The part that is the bond; a gateway lets the chequebook owe half of it [default: a fifth]
    #[arg(long, value_name = "X", value_parser = typed_amount::money)]
    bond: Option<Amount>,
}

impl Parts {
    fn in_registry(&self, registry: &Registry) -> Result<Deposit> {
        let Some(bond) = self.bond else { return Ok(Deposit::of(self.deposit, registry.unit())) };
        let too_large =
            |_| failure!("InvalidSetting", "--bond is a part of --deposit, so it cannot be larger");
        Ok(Deposit { balance: self.deposit.checked_sub(bond).map_err(too_large)?, bond })
    }
}

impl Chequebook {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let report = match self {
            Self::Claim(command) => return command.run(session).await,
            Self::Show { id, all } => return list(session, id, all).await,
            Self::Open { parts, key } => {
                let agent = session.agent().await?;
                // Afterwards the account may hold too little for an estimate.
                let least = agent.least_bond().await.unwrap_or_default();
                let report =
                    agent.open_chequebook(parts.in_registry(agent.registry())?, key).await?;
                warn_if_small(&report, least);
                if key.is_some() {
                    output::note(format!(
                        "The key's holder pays with `--chequebook {} --signer KEY`. They can take the \
                         whole balance, and lock the bond.",
                        report.chequebook_id
                    ));
                }
                report
            }
            Self::TopUp { id, parts } => {
                let agent = session.agent().await?;
                let mut open = agent.chequebooks_as_last_read()?;
                open.retain(|it| it.status == Stage::Open && !it.bounced);
                let id = named_or_only(id, &open)?;
                agent.top_up_chequebook(id, parts.in_registry(agent.registry())?).await?
            }
            Self::Close { id, pay_shortfalls } => {
                let agent = session.agent().await?;
                let held = Some(agent.chequebooks_as_last_read()?).filter(|all| !all.is_empty());
                let id = named_or_only(id, &held.unwrap_or(agent.closed_by_others()?.1))?;
                let report = match pay_shortfalls {
                    true => agent.close_chequebook_paying_shortfalls(id).await?,
                    false => agent.close_chequebook(id).await?,
                };
                show(session, &report);
                if report.reclaim_at.is_some() && report.shortfalls.is_empty() {
                    super::close::mention_sweep(agent.registry());
                }
                return Ok(());
            }
        };
        show(session, &report);
        Ok(())
    }
}

fn warn_if_small(report: &ChequebookReport, least_bond: Amount) {
    let Some(more) = least_bond.checked_sub(report.bond).ok().filter(|it| !it.is_zero()) else {
        return;
    };
    output::note(format!(
        "warning: the bond is too small for steady use. Each gateway serves calls for {}, and then no \
         more, since that is too little to claim. The least bond here is about {}: add to it with \
         `toolbooth chequebook top-up {} --deposit {more} --bond {more}`, or use a channel.",
        currency::money(Amount(report.bond.0 / 2)),
        currency::money(least_bond),
        report.chequebook_id,
        more = more.tokens(),
    ));
}

fn named_or_only(id: Option<ChequebookId>, all: &[ChequebookReport]) -> Result<ChequebookId> {
    if let Some(id) = id {
        return Ok(id);
    }
    let ids = Vec::from_iter(all.iter().map(|it| it.chequebook_id.0));
    match ids[..] {
        [only] => Ok(ChequebookId(only)),
        [] => Err(failure!(
            "UnknownChequebook",
            "this data folder has no such chequebook: see `toolbooth chequebook show --all`"
        )),
        _ => Err(failure!("AmbiguousChequebook", "name one of your chequebooks: {ids:?}")),
    }
}

async fn list(session: &Session, id: Option<ChequebookId>, all: bool) -> Result<()> {
    let agent = session.agent().await?;
    let mut reports = agent.chequebooks().await?;
    if all || id.is_some_and(|id| reports.iter().all(|it| it.chequebook_id != id)) {
        reports = agent.chequebooks_on_chain().await?;
    }
    reports.retain(|report| id.is_none_or(|id| id == report.chequebook_id));
    if let Some(id) = id.filter(|_| reports.is_empty()) {
        return Err(toolbooth_sdk::Error::UnknownChequebook(id).into());
    }
    for (index, report) in reports.iter().enumerate() {
        if index > 0 {
            session.out.say("");
        }
        show(session, report);
    }
    if reports.is_empty() {
        session.out.say("No chequebook. Open one with `toolbooth chequebook open --deposit X`.");
    }
    Ok(())
}

fn show(session: &Session, report: &ChequebookReport) {
    let (id, is_open) = (report.chequebook_id, report.status == Stage::Open);
    let unless_zero =
        |amount: Amount| output::optional((!amount.is_zero()).then(|| currency::amount(amount)));
    let mut fields = vec![
        ("Chequebook", id.to_string()),
        (
            "Status",
            format!("{}{}", report.status, if report.bounced { ", and bounced" } else { "" }),
        ),
        ("Balance", currency::amount(report.balance)),
        ("Bond", currency::amount(report.bond)),
        ("Calls", output::optional((report.calls > 0).then_some(report.calls))),
        ("Signed", unless_zero(report.signed)),
        ("Claimed", currency::amount(report.claimed)),
        ("Left to spend", unless_zero(report.available)),
        ("Signs nothing", output::optional(report.problem.as_ref().filter(|_| is_open))),
        ("Refunded", output::optional(report.refund.map(currency::amount))),
    ];
    fields.extend(report.shortfalls.iter().map(|it| {
        let whose = if it.signed_here { "this wallet signed" } else { "this wallet did not sign" };
        (
            "Shortfall",
            format!("{} to tool {}, which {whose}", currency::amount(it.amount), it.tool_id),
        )
    }));
    session.out.one(report, &fields);
    if !report.shortfalls.is_empty() {
        let unknown = report.shortfalls.iter().any(|it| !it.signed_here);
        output::note(format!(
            "The bond comes back once the shortfalls are paid. After the close delay, `toolbooth \
             chequebook close {id}{}` pays them from your account.",
            if unknown { " --pay-shortfalls" } else { "" }
        ));
    }
    if let Some((time, block)) = report.reclaim_at.zip(report.reclaim_block) {
        output::note(format!(
            "Sellers can claim until the close delay is over. From {} and block {block} on, run \
             `toolbooth chequebook close {id}` to take the rest.",
            output::time(time)
        ));
    }
}

fn session_key(text: &str) -> Result<SessionKey, &'static str> {
    match (text.parse(), text.parse()) {
        (Ok(key), _) => Ok(key),
        (_, Ok(Account::Native(key))) => Ok(SessionKey(key)),
        _ => Err(
            "expected a public key, as its SS58 form or as 0x and 64 hex digits; a 0x address is too short",
        ),
    }
}
