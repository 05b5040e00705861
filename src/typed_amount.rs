//! Amounts as people type them: `0.25`, or with a symbol, as in `0.25USDC`.
//!
//! Arguments are parsed before any registry is known. So the parsers only note each symbol, and
//! [`check_symbols`] holds them to the chain before the command runs.

use std::sync::Mutex;

use anyhow::Result;
use toolbooth_protocol::{Address, Amount, ParseError};

use crate::{failure::failure, session::Session};

/// Each symbol that was typed, with whether its amount is always in the chain's token.
static SYMBOLS: Mutex<Vec<(String, bool)>> = Mutex::new(Vec::new());

/// What a command's amounts are in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Currency {
    OfRegistry,
    Native,
    Asset(Address),
}

/// For a price, a deposit or a cap.
pub(crate) fn money(text: &str) -> Result<Amount, ParseError> {
    parse(text, false)
}

/// For fees and storage deposits.
pub(crate) fn native(text: &str) -> Result<Amount, ParseError> {
    parse(text, true)
}

fn parse(text: &str, is_native: bool) -> Result<Amount, ParseError> {
    let (amount, symbol) = Amount::from_tokens_with_symbol(text)?;
    let mut symbols = SYMBOLS.lock().expect("nothing panics under this lock");
    symbols.extend(symbol.map(|symbol| (symbol.into(), is_native)));
    Ok(amount)
}

/// Refuses an amount that was typed with the symbol of another currency than it would be taken in.
pub(crate) async fn check_symbols(session: &Session, currency: Currency) -> Result<()> {
    let typed = std::mem::take(&mut *SYMBOLS.lock().expect("nothing panics under this lock"));
    if typed.is_empty() {
        return Ok(());
    }
    let chain = session.chain().await?;
    for (symbol, is_native) in typed {
        let asset = match currency {
            _ if is_native => None,
            Currency::Native => None,
            Currency::OfRegistry => session.registry_on(&chain).await?.asset().cloned(),
            Currency::Asset(address) => Some(chain.erc20(address).await?),
        };
        let expected = asset.as_ref().map_or(&chain.token().symbol, |asset| &asset.symbol);
        if !symbol.eq_ignore_ascii_case(expected) {
            return Err(failure!(
                "WrongCurrency",
                "nothing was done: an amount says {symbol}, and here it would be in {expected}"
            ));
        }
    }
    Ok(())
}
