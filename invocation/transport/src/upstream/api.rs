//! A REST service as a tool.

mod body;
mod file;
mod reply;
mod request;
pub(crate) mod route;
mod style;

use std::{collections::HashMap, sync::Arc};

use reqwest::{
    Method, Request, Response, StatusCode,
    header::{ACCEPT, LOCATION},
};
use serde_json::{Map, Value, json};
use toolbooth_protocol::{Function, ToolDefinition};
use url::Url;

use self::{body::Fields, route::Route};
use crate::{
    error::Error,
    output::Output,
    reach::{REDIRECTS, Reach, looks_private},
    upstream::{
        endpoint::Endpoint, names::ArgumentNames, options::UpstreamOptions, origin::CallOrigin,
    },
};

/// Origins that one tool's routes lead to.
const ORIGINS: usize = 16;

pub(crate) struct Api {
    /// One for each origin, the record's first.
    endpoints: Vec<Arc<Endpoint>>,
    operations: HashMap<String, Operation>,
    pub(crate) functions: Vec<Function>,
}

/// A REST request that is ready but for its keys.
pub struct CheckedRequest(Box<Request>);

struct Operation {
    route: Route,
    /// The URL that its path follows, and the endpoint at that origin.
    server: Url,
    endpoint: Arc<Endpoint>,
}

impl Api {
    pub(crate) fn new(record: &ToolDefinition, options: &UpstreamOptions) -> Result<Self, Error> {
        let keys = options.keys(record.upstream_auth.as_ref())?;
        let endpoint = Endpoint::new(record.endpoint.as_deref(), &keys, options)?;
        let functions = match record.functions.is_empty() {
            true => vec![only_function(record)],
            false => record.functions.clone(),
        };
        let mut api = Self {
            endpoints: vec![endpoint.into()],
            operations: HashMap::new(),
            functions: vec![],
        };
        for function in &functions {
            let route = Route::of(function)?;
            let (server, endpoint) = api.server(route.server.as_deref(), options)?;
            api.operations.insert(function.name().into(), Operation { route, server, endpoint });
        }
        Ok(Self { functions, ..api })
    }

    /// A route may be a stranger's text. So an origin that only a route names gets no key, and must
    /// be public.
    fn server(
        &mut self,
        named: Option<&str>,
        options: &UpstreamOptions,
    ) -> Result<(Url, Arc<Endpoint>), Error> {
        let main = self.endpoints[0].clone();
        let Some(named) = named else { return Ok((main.url.clone(), main)) };
        let url = options.servers.get(named).cloned().or_else(|| Url::parse(named).ok());
        let url = url.ok_or_else(|| {
            Error::Invalid(
                "a function's server is not known: add the tool from its document".into(),
            )
        })?;
        if let Some(known) = self.endpoints.iter().find(|it| it.url.origin() == url.origin()) {
            return Ok((url, known.clone()));
        }
        if self.endpoints.len() == ORIGINS {
            return Err(Error::Invalid(format!("its functions use over {ORIGINS} servers")));
        }
        let is_trusted = options.servers.values().any(|it| it.origin() == url.origin());
        let reach = if is_trusted { options.reach } else { Reach::Public };
        let endpoint = Arc::new(main.other(url.clone(), reach, is_trusted)?);
        self.endpoints.push(endpoint.clone());
        Ok((url, endpoint))
    }

    /// Puts the arguments into a request, or refuses them. It sends nothing.
    pub(crate) fn check<'a>(
        &self,
        function: &str,
        names: Option<&'a ArgumentNames>,
        arguments: impl Iterator<Item = (&'a String, &'a Value)>,
    ) -> Result<CheckedRequest, Error> {
        let mut arguments = Fields::from_iter(arguments);
        names.into_iter().for_each(|names| names.restore_borrowed(&mut arguments));
        let Operation { route, server, endpoint } =
            self.operations.get(function).ok_or(Error::UnknownFunction)?;
        Ok(CheckedRequest(request::build(route, endpoint, server, arguments)?.into()))
    }

    pub(crate) async fn send(
        &self,
        origin: CallOrigin,
        function: &str,
        CheckedRequest(mut request): CheckedRequest,
    ) -> Result<Output, Error> {
        let Operation { route, server, endpoint } =
            self.operations.get(function).ok_or(Error::UnknownFunction)?;
        origin.set_headers(request.headers_mut());
        let accept = request.headers().get(ACCEPT).cloned();
        let mut has_body = request.method() != Method::HEAD;
        let spare = request.try_clone().map(Box::new);
        let mut response = endpoint.exchange(*request, &route.without_keys).await?;
        if let Some((path, mut request)) = with_other_slash(&response).zip(spare) {
            request.url_mut().set_path(&path);
            response = Box::pin(endpoint.exchange(*request, &route.without_keys)).await?;
        }

        // 303 says that the request has been carried out, and where to get its result.
        for _ in 0..REDIRECTS {
            let Some(url) = see_other(&response).filter(|url| url.origin() == server.origin())
            else {
                break;
            };
            let mut request = endpoint.request(Method::GET, url).build()?;
            request.headers_mut().extend(accept.clone().map(|accept| (ACCEPT, accept)));
            let exchange = Box::pin(endpoint.exchange(request, &route.without_keys));
            (response, has_body) = (exchange.await?, true);
        }
        if see_other(&response).is_none_or(|url| self.is_own(&url)) {
            response = endpoint.successful(response).await?;
        }
        let headers = reply::passed_on(&response, endpoint, |url| self.is_own(url));
        let accept = accept.as_ref().and_then(|accept| accept.to_str().ok());
        let takes_page = accept.is_none_or(|it| it.contains("html") || it.contains("/*"));
        reply::output(endpoint, response, has_body, takes_page, headers).await
    }

    /// Whether `url` is on a host of this tool's, or on one that only its network can reach.
    fn is_own(&self, url: &Url) -> bool {
        self.endpoints.iter().any(|it| it.url.host() == url.host()) || looks_private(url)
    }

    /// Asks for the endpoint's `OPTIONS` without the key, which runs nothing.
    pub(crate) async fn probe(&self) -> Result<StatusCode, Error> {
        let request = self.endpoints[0].request(Method::OPTIONS, self.endpoints[0].url.clone());
        match request.send().await?.status() {
            status if (502..=504).contains(&status.as_u16()) => {
                Err(Error::Status { status: status.as_u16(), detail: "the service is down".into() })
            }
            status => Ok(status),
        }
    }
}

fn location(response: &Response) -> Option<Url> {
    response.url().join(response.headers().get(LOCATION)?.to_str().ok()?).ok()
}

fn see_other(response: &Response) -> Option<Url> {
    location(response).filter(|_| response.status() == StatusCode::SEE_OTHER)
}

/// The path to which a 307 or 308 leads, if only its last slash differs. Any other could be an
/// operation that is not for sale.
fn with_other_slash(response: &Response) -> Option<String> {
    let (old, new) = (response.url(), location(response)?);
    let is_same = old.origin() == new.origin()
        && old.path().trim_end_matches('/') == new.path().trim_end_matches('/');
    (is_same && matches!(response.status().as_u16(), 307 | 308)).then(|| new.path().into())
}

/// The function of a record that lists none.
fn only_function(record: &ToolDefinition) -> Function {
    Function(Map::from_iter([
        ("name".into(), "call".into()),
        ("description".into(), record.description.clone().into()),
        ("inputSchema".into(), json!({ "type": "object" })),
    ]))
}
