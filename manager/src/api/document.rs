//! What holds for every operation of the OpenAPI document, added once rather than said at each handler.

use heck::ToLowerCamelCase;
use qod_protocol::browser::SESSION_COOKIE;
use utoipa::openapi::path::{Operation, ParameterBuilder, ParameterIn};
use utoipa::openapi::security::{ApiKey, ApiKeyValue, Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Ref, RefOr, Required, ResponseBuilder};
use utoipa::{OpenApi, PartialSchema};

use super::Routes;
use crate::error::ApiError;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "qod",
        description = "With Basic or an identity provider's token, the header `x-qod-tenant` names the user's tenant; \
            without it they are looked for among the superusers. With the cookie, any method but GET needs the header \
            `x-qod-csrf`, with any value."
    ),
    components(schemas(ApiError)),
    security(("bearer" = []), ("basic" = []), ("cookie" = []))
)]
struct Document;

pub fn start() -> Routes {
    Routes::with_openapi(Document::openapi())
}

pub fn finish(mut document: utoipa::openapi::OpenApi) -> utoipa::openapi::OpenApi {
    document.components.get_or_insert_default().add_security_schemes_from_iter([
        ("bearer", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer))),
        ("basic", SecurityScheme::Http(Http::new(HttpAuthScheme::Basic))),
        ("cookie", SecurityScheme::ApiKey(ApiKey::Cookie(ApiKeyValue::new(SESSION_COOKIE)))),
    ]);
    for (path, item) in &mut document.paths.paths {
        let operations = [&mut item.get, &mut item.post, &mut item.put, &mut item.patch, &mut item.delete];
        operations.into_iter().flatten().for_each(|operation| complete(path, operation));
    }
    document
}

fn complete(path: &str, operation: &mut Operation) {
    operation.operation_id = operation.operation_id.as_deref().map(ToLowerCamelCase::to_lower_camel_case);
    let names = path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
    let parameter = |name| ParameterBuilder::new().name(name).parameter_in(ParameterIn::Path).required(Required::True);
    let parameters = names.map(|name| parameter(name).schema(Some(String::schema())).build().into());
    operation.parameters.get_or_insert_default().splice(..0, parameters);
    let mut failures = vec![("4XX", "The request is refused"), ("5XX", "The manager failed")];
    if operation.parameters.iter().flatten().any(|given| matches!(given, RefOr::T(given) if given.name == "If-Match")) {
        failures.push(("412", "A precondition does not hold, and nothing was changed"));
    }
    for (statuses, meaning) in failures {
        let error = Content::new(Some(Ref::from_schema_name("ApiError")));
        let response = ResponseBuilder::new().description(meaning).content("application/json", error);
        operation.responses.responses.insert(statuses.into(), response.into());
    }
}
