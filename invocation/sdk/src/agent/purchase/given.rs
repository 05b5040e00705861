//! Paying from someone else's chequebook, which is all that an agent without an account can do.

use toolbooth_protocol::ChequebookId;

use super::{Payment, Purchases};
use crate::{
    agent::{
        backoff::Backoff,
        call::Call,
        chequebook::status,
        gateway::{Offer, Request},
        payer::cheque::NoCheque,
    },
    error::{Error, Result},
    wallet::chequebook::Shortfall,
};

impl Purchases {
    /// For a call that the chequebook `id` did not cover at first sight. At the gateway's limit, it
    /// waits for a claim to become final.
    pub(super) async fn choose_given(
        &self,
        id: ChequebookId,
        call: Call<'_>,
        request: &Request<'_>,
    ) -> Result<Payment<'_>> {
        let (cx, mut backoff) = (&*self.cx, Backoff::new(self.cx.options.timeout));
        let cannot = |reason: &str| Error::CannotPayByCheque { id, reason: reason.into() };
        let handle = status::find(cx, id).await?;
        loop {
            status::refresh(cx, handle).await?;
            let local = status::local(cx, handle)?.ok_or_else(|| cannot("it is closed"))?;
            if let Some(problem) = local.problem(cx.wallet.folder()) {
                return Err(cannot(problem));
            }
            let seller_limit = match request.offer().await? {
                Offer::Free(output) => return Ok(Payment::Free(output)),
                Offer::Pay { cheque_limit, .. } => {
                    cheque_limit.ok_or_else(|| cannot("the gateway takes no cheque for it"))?
                }
            };
            let limit = local.limit(seller_limit);
            match self.cheques.reserve(call, request, seller_limit)? {
                Ok(reserved) => return Ok(Payment::Cheque(reserved, seller_limit)),
                Err(NoCheque::Short(Shortfall::Balance)) => {
                    return Err(cannot(
                        "its balance is used up, and its payer can run `toolbooth chequebook top-up`",
                    ));
                }
                Err(_) if call.price <= limit && backoff.wait().await => {}
                Err(_) => {
                    let limit = cx.registry.money(limit);
                    return Err(cannot(&format!(
                        "it may owe the gateway at most {limit}, which is half its bond or the seller's limit"
                    )));
                }
            }
        }
    }
}
