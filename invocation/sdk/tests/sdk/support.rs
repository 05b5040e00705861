//! A local tool, and seeded generators.

use async_trait::async_trait;
use proptest::{strategy::Strategy, test_runner::TestRunner};
use serde_json::{Value, json};
use toolbooth_sdk::{Category, Extensions, Tool, ToolFailure, ToolResult};

/// Who is calling: a value for a call's extensions.
#[derive(Clone)]
pub(crate) struct User(pub(crate) &'static str);

/// Answers with its name, its arguments and any [`User`].
pub(crate) struct Echo {
    pub(crate) name: String,
    pub(crate) category: Category,
}

pub(crate) fn echo(name: &str) -> Echo {
    Echo { name: name.into(), category: Category::Write }
}

#[async_trait]
impl Tool for Echo {
    fn name(&self) -> &str {
        &self.name
    }

    fn description(&self) -> &str {
        "Repeats"
    }

    fn parameters_schema(&self) -> Value {
        json!({ "type": "object" })
    }

    fn category(&self) -> Category {
        self.category
    }

    async fn execute(&self, given: Value, context: &Extensions) -> Result<ToolResult, ToolFailure> {
        if let Some(reason) = given["fail"].as_str() {
            return Ok(ToolResult::failed(reason));
        }
        let user = context.get::<User>().map_or("", |user| user.0);
        Ok(ToolResult::ok(format!("{} {given} {user}", self.name).trim_end()))
    }
}

/// Runs `check` on the same `cases` values every time, and shrinks one that fails.
pub(crate) fn seeded<S: Strategy>(cases: u32, values: S, check: impl Fn(S::Value)) {
    let mut runner = TestRunner::new(toolbooth_seeded::cases(cases));
    let ran = runner.run(&values, |value| {
        check(value);
        Ok(())
    });
    ran.unwrap_or_else(|failure| panic!("{failure}"));
}
