//! The names of functions and arguments.

use serde_json::{Value, json};
use toolbooth_protocol::Function;
use toolbooth_transport::{
    import::{self, Choices, OpenApi, OperationNames},
    respell_arguments,
};

use crate::support::{Recorder, call, upstream};

/// A document with a GET at each path.
fn document(paths: &[(&str, &str)]) -> OpenApi {
    let path =
        |(path, id): &(&str, &str)| (path.to_string(), json!({ "get": { "operationId": id } }));
    let paths = Value::from_iter(paths.iter().map(path));
    let servers = json!([{ "url": "https://library.example" }]);
    let text = json!({ "openapi": "3.1.0", "servers": servers, "paths": paths }).to_string();
    OpenApi::parse(&text, None).unwrap()
}

fn named(document: &OpenApi) -> Vec<String> {
    document.operations().into_iter().map(|(name, key)| format!("{name} {}", &key[4..])).collect()
}

#[test]
fn a_name_stays_with_its_method_and_path_and_is_never_given_again() {
    let mut first = document(&[("/books", "all"), ("/loans/{id}", "loan"), ("/readers", "all")]);
    let known = first.keep_names(OperationNames::new(), &[]);
    assert_eq!(named(&first), ["all /books", "loan /loans/{id}", "all_2 /readers"]);
    let registered = first.import(&Choices::default()).unwrap().record.functions;

    let second = [
        ("/authors", "all"),
        ("/books", "books"),
        ("/fines", "all"),
        ("/loans/{loan}", "one"),
        ("/readers", "loan"),
    ];
    let expected =
        ["all_0 /authors", "all /books", "all_2_2 /fines", "loan /loans/{loan}", "all_2 /readers"];
    // Another gateway knows only the record.
    for (known, registered) in [(known.clone(), &[][..]), (OperationNames::new(), &registered)] {
        let mut second = document(&second);
        second.keep_names(known, registered);
        assert_eq!(named(&second), expected);
    }

    let known = document(&[("/books", "all")]).keep_names(known, &[]);
    let mut last = document(&[("/debts", "loan"), ("/readers", "readers")]);
    last.keep_names(known, &[]);
    assert_eq!(named(&last), ["loan_0 /debts", "all_2 /readers"]);
}

#[test]
fn operations_that_only_a_fragment_keeps_apart_keep_their_names() {
    let first = document(&[("/#lend", "lend"), ("/#scrap", "scrap")]);
    let only = ["lend".into()];
    let registered = first.import(&Choices { only: &only, ..Choices::default() }).unwrap().record;
    let mut second = document(&[("/#buy", "buy"), ("/#lend", "lend"), ("/#scrap", "scrap")]);
    let known = second.keep_names(OperationNames::new(), &registered.functions);
    assert_eq!(known["lend"], "GET /#lend");

    let mut third = document(&[("/#burn", "lend")]);
    third.keep_names(known, &registered.functions);
    assert_eq!(named(&third), ["lend_0 /#burn"]);
}

/// The name of the argument whose description starts with `own`.
fn argument(function: &Function, own: &str) -> String {
    let all = function.0["inputSchema"]["properties"].as_object().unwrap();
    let is_it =
        |schema: &Value| schema["description"].as_str().is_some_and(|it| it.starts_with(own));
    all.iter().find(|(_, schema)| is_it(schema)).unwrap().0.clone()
}

#[tokio::test]
async fn an_argument_in_another_script_has_a_name_of_its_own_and_says_which_it_is() {
    let server = Recorder::start(|_| "").await;
    let import = |names: &[&str]| {
        let parameter =
            |name: &&str| json!({ "name": name, "in": "query", "description": "Where" });
        let fields = json!({ "properties": { "اسم": { "type": "string" }, "عمر": true }, "required": ["اسم"] });
        let operation = json!({
            "operationId": "查询",
            "parameters": Value::from_iter(names.iter().map(parameter)),
            "requestBody": { "content": { "application/json": { "schema": fields } } },
        });
        let paths = json!({ "/q": { "post": operation } });
        let text =
            json!({ "openapi": "3.1.0", "servers": [{ "url": server.url }], "paths": paths });
        import::openapi(&text.to_string(), None, None, &[]).unwrap().record
    };
    let record = import(&["城", "区"]);
    let function = &record.functions[0];
    let [city, area, name, age] =
        ["城: Where", "区: Where", "اسم", "عمر"].map(|it| argument(function, it));
    assert_eq!(argument(&import(&["国", "区"]).functions[0], "区"), area);
    assert_eq!(function.0["inputSchema"]["required"], json!([name]));
    assert!([&city, &area, &name, &age].iter().all(|it| it.is_ascii()));
    assert_eq!(function.0["description"], "查询");

    // A model may use the name that it read in the description.
    let mut arguments = json!({ city: 1, "区": 2, name: "a", "عمر": 3 });
    assert!(respell_arguments(&function.0["inputSchema"], &mut arguments));
    call(&upstream(&record), "post_q", arguments).await.unwrap();
    assert_eq!(server.last().target, "/q?%E5%9F%8E=1&%E5%8C%BA=2");
    assert_eq!(
        serde_json::from_str::<Value>(&server.last().body).unwrap(),
        json!({ "اسم": "a", "عمر": 3 })
    );
}
