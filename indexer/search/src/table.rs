//! What filters and sorts read: one row for each tool, by position.

use toolbooth_protocol::{Address, Amount, Function, Status, ToolDefinition, ToolStatus, ToolType};

use crate::{Clock, filter::Marks, limits};

/// A score rises by this share for each digit of the whole tokens that its tool has been paid.
const GAIN_PER_DIGIT: f32 = 0.05;
const MOST_DIGITS: u32 = 6;

/// What changes with a payment, a heartbeat or a transfer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    /// The sum of all payments for it.
    pub volume: Amount,
    /// How many accounts have paid for it.
    pub payers: u32,
}

impl Attributes {
    /// A tool that nobody has paid for.
    pub fn new(status: Status, last_seen_at: u64, price: Amount, owner: Address) -> Self {
        Self { status, last_seen_at, price, owner, wallet: None, volume: Amount::ZERO, payers: 0 }
    }

    /// The same, with money received and distinct payers.
    pub fn with_earnings(self, volume: Amount, payers: u32) -> Self {
        Self { volume, payers, ..self }
    }

    /// The same, with the wallet that it pays.
    pub fn with_wallet(self, wallet: Option<Address>) -> Self {
        Self { wallet, ..self }
    }

    /// What its text score is multiplied by. Only money counts, since faking that costs the commission.
    fn sales_factor(&self) -> f32 {
        let digits = (self.volume.0 / Amount::TOKEN.0).checked_ilog10().map_or(0, |log| log + 1);
        1.0 + GAIN_PER_DIGIT * digits.min(MOST_DIGITS) as f32
    }
}

/// What changes only with a tool's text.
pub(crate) struct Labels {
    /// In lower case, as are `category` and `capabilities`.
    pub(crate) name: Box<str>,
    pub(crate) category: Box<str>,
    pub(crate) capabilities: Names,
    pub(crate) functions: Names,
    /// What each of `functions` states as its price. It is empty if none states any.
    function_prices: Box<[Option<Amount>]>,
    lowest_function_price: Option<Amount>,
    pub(crate) tool_type: ToolType,
    pub(crate) creator_did: Option<Box<str>>,
    pub(crate) has_gateway: bool,
    marks: Marks,
}

impl Labels {
    pub(crate) fn new(tool: &ToolDefinition) -> Self {
        let mut capabilities: Vec<_> = tool.capabilities.iter().map(|c| c.to_lowercase()).collect();
        capabilities.sort_unstable();
        capabilities.dedup();
        let category = tool.category.to_lowercase();
        let marks = Marks::default()
            .with([<&str>::from(tool.tool_type)])
            .with(capabilities.iter().chain([&category]).chain(&tool.creator_did));
        let prices = || tool.functions.iter().map(Function::own_price);
        let lowest_function_price = prices().flatten().min();
        let priced = if lowest_function_price.is_some() { limits::FUNCTIONS } else { 0 };
        Self {
            function_prices: prices().take(priced).collect(),
            lowest_function_price,
            name: tool.name.to_lowercase().into(),
            category: category.into(),
            capabilities: Names::new(capabilities.iter().map(String::as_str)),
            functions: Names::new(tool.functions.iter().take(limits::FUNCTIONS).map(|f| f.name())),
            tool_type: tool.tool_type,
            creator_did: tool.creator_did.as_deref().map(Into::into),
            has_gateway: tool.gateway.is_some(),
            marks,
        }
    }
}

/// A list of short strings in one allocation. Each ends in NUL, which no valid record holds.
pub(crate) struct Names(Box<str>);

impl Names {
    fn new<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        Self(names.flat_map(|name| name.split('\0').chain(["\0"])).collect())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.split_terminator('\0')
    }
}

/// Columns, since most rows are turned down on their marks or attributes alone.
#[derive(Default)]
pub(crate) struct Table {
    attributes: Vec<Option<Attributes>>,
    labels: Vec<Option<Labels>>,
    marks: Vec<Marks>,
    sales_factors: Vec<f32>,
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
        *slot(&mut self.sales_factors, position) = attributes.sales_factor();
        *slot(&mut self.attributes, position) = Some(attributes);
        self.mark(position);
    }

    pub(crate) fn set_labels(&mut self, position: u32, labels: Option<Labels>) {
        *slot(&mut self.labels, position) = labels;
        self.mark(position);
    }

    /// The marks of each position below [`Table::end`].
    pub(crate) fn marks(&self) -> &[Marks] {
        &self.marks[..self.labels.len()]
    }

    pub(crate) fn sales_factor(&self, position: u32) -> f32 {
        self.sales_factors.get(position as usize).copied().unwrap_or(1.0)
    }

    fn mark(&mut self, position: u32) {
        let marks = self
            .row(position)
            .map(|row| row.labels.marks.with([row.attributes.owner]).with(row.attributes.wallet));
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
        self.price_within(self.labels.lowest_function_price)
    }

    pub(crate) fn function_price(self, index: usize) -> Amount {
        self.price_within(self.labels.function_prices.get(index).copied().flatten())
    }

    fn price_within(self, own: Option<Amount>) -> Amount {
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
