//! What filters and sorts read: one row for each tool, by position.

mod labels;
mod sketch;

use parity_scale_codec::{Decode, Encode};
use toolbooth_protocol::{Address, Amount, Status, ToolStatus};

pub(crate) use self::labels::Labels;
use crate::{Clock, filter::Marks};

/// A score rises by this share for each digit of the whole tokens that its tool has been paid.
const GAIN_PER_DIGIT: f32 = 0.05;
const MOST_DIGITS: u32 = 6;
/// With at least this rating, all of a tool's sales count.
const GOOD_RATING: u16 = 4 * Rating::STAR;

/// What a tool's payers think of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Rating {
    /// The mean of their stars, weighted by what each has paid, from 100 to 500.
    pub hundredths: u16,
    /// What they have paid.
    pub volume: Amount,
}

impl Rating {
    /// One star, in hundredths.
    pub const STAR: u16 = 100;

    /// The mean, in stars.
    pub fn stars(self) -> f64 {
        f64::from(self.hundredths) / f64::from(Self::STAR)
    }
}

/// What changes with a payment, a rating, a heartbeat or a transfer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[non_exhaustive]
pub struct Attributes {
    /// The status last recorded on chain.
    pub status: Status,
    /// Its last heartbeat, resumption or registration, in Unix seconds.
    pub last_seen_at: u64,
    /// The price of one call.
    pub price: Amount,
    /// Its owner.
    pub owner: Address,
    /// The wallet that it pays.
    pub wallet: Option<Address>,
    /// The account to which it is offered.
    pub offered_to: Option<Address>,
    /// The sum of all payments for it.
    pub volume: Amount,
    /// How many accounts have paid for it.
    pub payers: u32,
    /// Its paid calls, and the free ones that it reports.
    pub calls: u64,
    /// `None` if no rating counts.
    pub rating: Option<Rating>,
}

impl Attributes {
    /// A tool that nobody has paid for.
    pub fn new(status: Status, last_seen_at: u64, price: Amount, owner: Address) -> Self {
        Self {
            status,
            last_seen_at,
            price,
            owner,
            wallet: None,
            offered_to: None,
            volume: Amount::ZERO,
            payers: 0,
            calls: 0,
            rating: None,
        }
    }

    /// The same, with money received and distinct payers.
    pub fn with_earnings(self, volume: Amount, payers: u32) -> Self {
        Self { volume, payers, ..self }
    }

    /// The money that speaks for the tool. A poor rating discounts only what its raters have paid,
    /// so that one cheap call cannot undo a rival's sales.
    pub(crate) fn ranked_volume(&self) -> u128 {
        let Some(rating) = self.rating.filter(|it| it.hundredths < GOOD_RATING) else {
            return self.volume.0;
        };
        let squared = |hundredths: u16| u128::from(hundredths.saturating_sub(Rating::STAR)).pow(2);
        let kept = rating.volume.0 / squared(GOOD_RATING) * squared(rating.hundredths);
        self.volume.0.saturating_sub(rating.volume.0 - kept)
    }

    /// Only money raises a score, since faking that costs the commission.
    fn sales_digits(&self) -> u8 {
        let digits =
            (self.ranked_volume() / Amount::TOKEN.0).checked_ilog10().map_or(0, |log| log + 1);
        digits.min(MOST_DIGITS) as u8
    }
}

fn sales_factor(digits: u8) -> f32 {
    1.0 + GAIN_PER_DIGIT * f32::from(digits)
}

/// Columns, since most rows are turned down on their marks or attributes alone.
#[derive(Default, Encode, Decode)]
pub(crate) struct Table {
    attributes: Vec<Option<Attributes>>,
    labels: Vec<Option<Labels>>,
    marks: Vec<Marks>,
    sales_digits: Vec<u8>,
    most_sales_digits: u8,
    /// How often a tool's sales have begun to raise its score.
    pub(crate) first_sales: u64,
}

/// A tool that has both text and attributes.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    pub(crate) position: u32,
    pub(crate) attributes: &'a Attributes,
    pub(crate) labels: &'a Labels,
}

impl Table {
    /// One more than the highest position that has had text.
    pub(crate) fn end(&self) -> u32 {
        self.labels.len() as u32
    }

    pub(crate) fn row(&self, position: u32) -> Option<Row<'_>> {
        let attributes = self.attributes.get(position as usize)?.as_ref()?;
        let labels = self.labels.get(position as usize)?.as_ref()?;
        Some(Row { position, attributes, labels })
    }

    pub(crate) fn set_attributes(&mut self, position: u32, attributes: Attributes) {
        let digits = attributes.sales_digits();
        let before = std::mem::replace(slot(&mut self.sales_digits, position), digits);
        self.first_sales += u64::from(before == 0 && digits > 0);
        self.most_sales_digits = self.most_sales_digits.max(digits);
        *slot(&mut self.attributes, position) = Some(attributes);
        self.mark(position);
    }

    pub(crate) fn set_labels(&mut self, position: u32, labels: Option<Labels>) {
        *slot(&mut self.labels, position) = labels;
        self.mark(position);
    }

    pub(crate) fn marks(&self, position: u32) -> Marks {
        self.marks.get(position as usize).copied().unwrap_or_default()
    }

    /// By position.
    pub(crate) fn all_marks(&self) -> &[Marks] {
        &self.marks
    }

    /// What the tool's text score is multiplied by.
    pub(crate) fn sales_factor(&self, position: u32) -> f32 {
        sales_factor(self.sales_digits.get(position as usize).copied().unwrap_or_default())
    }

    pub(crate) fn highest_sales_factor(&self) -> f32 {
        sales_factor(self.most_sales_digits)
    }

    fn mark(&mut self, position: u32) {
        let marks = self.row(position).map(|Row { attributes, labels, .. }| {
            let accounts = [attributes.wallet, attributes.offered_to, Some(attributes.owner)];
            let accounts = accounts.into_iter().flatten();
            Marks::default().with(labels.values()).with(accounts.map(|account| account.0))
        });
        *slot(&mut self.marks, position) = marks.unwrap_or_default();
    }
}

/// The entry at `position`, for which the column grows if it must.
pub(crate) fn slot<T: Default>(column: &mut Vec<T>, position: u32) -> &mut T {
    let position = position as usize;
    if column.len() <= position {
        column.resize_with(position + 1, T::default);
    }
    &mut column[position]
}

impl Row<'_> {
    /// The price of its cheapest function.
    pub(crate) fn lowest_price(self) -> Amount {
        self.price_within(self.labels.lowest_function_price.as_deref().copied())
    }

    /// The price of a function that states its `own`.
    pub(crate) fn price_within(self, own: Option<Amount>) -> Amount {
        own.map_or(self.attributes.price, |own| own.min(self.attributes.price))
    }

    /// The same rule as the contract's `ToolState::status_at`.
    pub(crate) fn status(self, clock: Clock) -> ToolStatus {
        let quiet_for = clock.now.saturating_sub(self.attributes.last_seen_at);
        match self.attributes.status {
            Status::Active if quiet_for > clock.liveness_ttl.into() => ToolStatus::Inactive,
            recorded => recorded.in_record().0,
        }
    }
}
