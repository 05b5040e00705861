//! The front page: a search, its facets, and recent activity.

use askama::Template;
use axum::{extract::State, http::StatusCode};
use toolbooth_protocol::{Account, Amount, ToolId};

use super::{
    Reply,
    activity::ActivitySummary,
    assets,
    form::{self, Form},
    render, show,
    site::Site,
    text,
};
use crate::query::{Answer, FacetCount, Facets, Page, Queries, QueryError, Tool, ToolFilter};

const RESULTS: i64 = 20;

const SORTS: [(&str, &str); 9] = [
    ("", "Best match"),
    ("rating", "Best rated"),
    ("volume", "Most earned"),
    ("calls", "Most called"),
    ("payers", "Most payers"),
    ("price", "Cheapest"),
    ("newest", "Newest"),
    ("oldest", "Oldest"),
    ("name", "Name"),
];

/// A filter whose values are counted.
struct Facet {
    name: &'static str,
    title: &'static str,
    /// The value that admits every tool.
    any: &'static str,
    /// The value that a blank stands for.
    default: &'static str,
    counts: fn(&Facets) -> &[FacetCount],
    label: fn(&str) -> &str,
}

static FACETS: [Facet; 4] = [
    Facet::new("category", "Category", |facets| &facets.categories),
    Facet {
        label: show::tool_type,
        ..Facet::new("tool_type", "Type", |facets| &facets.tool_types)
    },
    Facet::new("capability", "Capability", |facets| &facets.capabilities),
    Facet {
        any: "any",
        default: "active",
        ..Facet::new("status", "Status", |facets| &facets.statuses)
    },
];

/// One radio button.
struct Choice {
    value: String,
    label: String,
    count: Option<u32>,
    chosen: bool,
}

struct Found {
    tools: Page<Tool>,
    total: u32,
    /// The matches of every status.
    total_of_any_status: u32,
    facets: Vec<(&'static Facet, Vec<Choice>)>,
}

#[derive(Template)]
#[template(path = "search.html")]
struct SearchPage {
    site: Site,
    form: Form,
    pulse: ActivitySummary,
    found: Found,
    /// What is wrong with the form.
    mistake: Option<String>,
}

pub(super) async fn page(State(queries): State<Queries>, form: Form) -> Reply {
    let (status, found, mistake) = match find(&queries, &form).await {
        Ok(found) => (StatusCode::OK, found, None),
        Err(QueryError::Invalid(cause)) => (StatusCode::BAD_REQUEST, nothing(&form), Some(cause)),
        Err(error) => return Err(error.into()),
    };
    let (site, pulse) = (Site::load(&queries).await?, ActivitySummary::load(&queries).await?);
    Ok(render(status, &SearchPage { site, form, pulse, found, mistake }))
}

fn filter(form: &Form) -> Answer<ToolFilter> {
    let price = form.given("price").map(|tokens| Amount::from_tokens(&tokens)).transpose();
    let price = price.map_err(|error| QueryError::invalid("price", error))?;
    let stars = form.given("min_rating").map(|stars| stars.parse()).transpose();
    let stars =
        stars.map_err(|_| QueryError::invalid("rating", "expected a number from 1 to 5"))?;
    Ok(ToolFilter {
        min_rating: stars,
        q: form.given("q"),
        category: form.given("category"),
        tool_type: form.given("tool_type"),
        capability: form.given("capability"),
        status: form.given("status"),
        callable: form.given("callable").map(|value| value != "false"),
        max_price: price.map(|price| price.to_string()),
        sort: form.given("sort"),
        ..ToolFilter::default()
    })
}

async fn find(queries: &Queries, form: &Form) -> Answer<Found> {
    let wanted = filter(form)?;
    let tools = queries.tools(&wanted, &form.paging("cursor", RESULTS)).await?;
    let narrow = queries.facets(&wanted).await?;

    let mut found =
        Found { tools, total: narrow.total, total_of_any_status: 0, facets: Vec::new() };
    for facet in &FACETS {
        // A facet is counted without its own choice, so that the others stay on offer.
        let wide = match form.get(facet.name) == facet.any {
            true => None,
            false => Some(queries.facets(&filter(&form.with(facet.name, facet.any))?).await?),
        };
        let counted = wide.as_ref().unwrap_or(&narrow);
        if facet.name == "status" {
            found.total_of_any_status = counted.total;
        }
        found.facets.push((facet, facet.choices(form, (facet.counts)(counted))));
    }
    Ok(found)
}

/// No results, and facets that keep what was chosen.
fn nothing(form: &Form) -> Found {
    Found {
        tools: Page { items: Vec::new(), next_cursor: None },
        total: 0,
        total_of_any_status: 0,
        facets: FACETS.iter().map(|facet| (facet, facet.choices(form, &[]))).collect(),
    }
}

impl Facet {
    const fn new(
        name: &'static str,
        title: &'static str,
        counts: fn(&Facets) -> &[FacetCount],
    ) -> Self {
        Self { name, title, any: "", default: "", counts, label: |value| value }
    }

    fn choices(&self, form: &Form, counts: &[FacetCount]) -> Vec<Choice> {
        let chosen = form.given(self.name).map_or(self.default.into(), |text| text.to_lowercase());
        let choice = |value: &str, count| Choice {
            value: if value == self.default { "" } else { value }.into(),
            label: if value == self.any { "Any" } else { (self.label)(value) }.into(),
            count,
            chosen: value == chosen,
        };
        let mut choices = vec![choice(self.any, None)];
        let counts = counts.iter().filter(|one| one.value != self.any);
        choices.extend(counts.map(|one| choice(&one.value, Some(one.count))));
        if !choices.iter().any(|choice| choice.chosen) {
            choices.insert(1, choice(&chosen, None));
        }
        choices
    }
}

impl SearchPage {
    /// The page of an id or an address that was pasted into the search, and what that page is.
    fn shortcut(&self) -> Option<(String, &'static str)> {
        let words = self.form.get("q");
        let tool = words.parse::<ToolId>().ok().map(|id| (format!("/tools/{id}"), "tool"));
        let account = words.parse::<Account>().ok();
        tool.or(account.map(|account| (format!("/accounts/{}", account.address()), "account")))
    }

    fn is_sorted_by(&self, order: &str) -> bool {
        self.form.get("sort") == order
    }

    /// The filters in force, in words.
    fn filters(&self) -> Vec<String> {
        let facets = FACETS.iter().filter_map(|facet| {
            Some(format!("{}: {}", facet.title, (facet.label)(&self.form.given(facet.name)?)))
        });
        let symbol = &self.site.status.token_symbol;
        let price = self.form.given("price").map(|price| format!("At most {price} {symbol}"));
        let callable = self.form.given("callable").map(|value| match &*value {
            "false" => "Not callable now".into(),
            _ => "Callable now".into(),
        });
        let rating = self.form.given("min_rating").map(|stars| format!("Rated {stars} or more"));
        facets.chain(price).chain(rating).chain(callable).collect()
    }
}
