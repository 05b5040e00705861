//! Deposits, vouchers and debts for tests, with no chain behind them.

use toolbooth_protocol::{
    Address, Amount, ChannelId, ChannelStatus, Cheque, ChequebookId, Hash, Revision, SessionKey,
    Signature, SignedCheque, SignedVoucher, ToolId, Voucher,
};

use super::debt::{Debt, DebtId, DepositId, OnChain, Signed, Usage};

pub(crate) const TOOL: ToolId = ToolId([3; 16]);
pub(crate) const CHANNEL: DepositId = DepositId::Channel(ChannelId(1));
pub(crate) const CHEQUEBOOK: DepositId = DepositId::Chequebook(ChequebookId(1));

/// An open deposit that has paid nothing, with a bond as large as its balance.
pub(crate) fn on_chain(deposit: DepositId, balance: u128) -> OnChain {
    OnChain {
        id: (deposit, TOOL),
        payer: Address([4; 20]),
        session_key: SessionKey([5; 32]),
        status: ChannelStatus::Open,
        balance: Amount(balance),
        bond: Amount(balance),
        paid: Usage::default(),
        has_bounced: false,
        shortfall: Amount::ZERO,
        block: 1,
    }
}

pub(crate) fn signed((deposit, tool): DebtId, amount: u128, calls: u64) -> Signed {
    let (revision, amount, memo) = (Revision::FIRST, Amount(amount), Hash([1; 32]));
    let signature = Signature([0; 64]);
    match deposit {
        DepositId::Channel(channel) => {
            let voucher = Voucher { channel, revision, amount, calls, memo };
            Signed::Voucher(SignedVoucher { voucher, signature })
        }
        DepositId::Chequebook(chequebook) => {
            let cheque = Cheque { chequebook, tool, revision, amount, calls, memo };
            Signed::Cheque(SignedCheque { cheque, signature })
        }
    }
}

/// A debt of one call, since time 0, on a deposit that is far larger.
pub(crate) fn owing(deposit: DepositId, status: ChannelStatus, amount: u128) -> Debt {
    let (seen, price) = (on_chain(deposit, 1 << 40), Amount(amount));
    let mut debt = Debt::new(&seen).with_call(&seen, signed(seen.id, amount, 1), price, 0).unwrap();
    debt.end_call(price, Some(price));
    (debt.status, debt.stopped) = (status, status != ChannelStatus::Open);
    debt
}
