//! Requests on an open session. Answers are plain JSON, so that one odd tool or result cannot spoil the rest.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CancelledNotification, CancelledNotificationParam, ClientRequest,
    ErrorCode, ListToolsRequest, PaginatedRequestParams, RequestId,
};
use rmcp::service::{Peer, PeerRequestOptions, RoleClient, ServiceError};
use serde_json::Value;

const MOST_PAGES: usize = 200;
const MOST_TOOLS: usize = 5_000;

#[derive(Clone)]
pub struct Line(pub(super) Peer<RoleClient>);

/// Cancels a request that nobody waits for any more.
struct Pending<'a>(&'a Peer<RoleClient>, Option<RequestId>);

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        let Some(id) = self.1.take() else { return };
        let notice = CancelledNotification::new(CancelledNotificationParam::new(Some(id), None));
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let peer = self.0.clone();
            runtime.spawn(async move { peer.send_notification(notice.into()).await.ok() });
        }
    }
}

impl Line {
    pub async fn call(&self, tool: &str, arguments: Value, timeout: Duration) -> Result<Value> {
        let Value::Object(arguments) = arguments else { bail!("a tool's arguments must be an object") };
        let call = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        self.request(CallToolRequest::new(call).into(), timeout).await
    }

    /// Each report of progress starts the `timeout` anew.
    async fn request(&self, request: ClientRequest, timeout: Duration) -> Result<Value> {
        let options = PeerRequestOptions::with_timeout(timeout).reset_timeout_on_progress();
        let handle = self.0.send_request_with_option(request, options).await?;
        let mut pending = Pending(&self.0, Some(handle.id.clone()));
        let result = handle.await_response().await;
        pending.1 = None;
        let result = serde_json::to_value(result?)?;
        let is_complete = result["resultType"].as_str().is_none_or(|kind| kind == "complete");
        ensure!(is_complete, "it asks for input or started a task, and deepcode supports neither");
        Ok(result)
    }

    /// Every page of them. A tool may be there twice.
    pub async fn tools(&self, timeout: Duration) -> Result<Vec<Value>> {
        let (mut tools, mut cursors, mut cursor) = (Vec::new(), HashSet::new(), None);
        let has_none = |error: &anyhow::Error| {
            let offers_tools = self.0.peer_info().is_some_and(|info| info.capabilities.tools.is_some());
            matches!(error.downcast_ref(), Some(ServiceError::McpError(error))
                if error.code == ErrorCode::METHOD_NOT_FOUND || !offers_tools)
        };
        loop {
            let list = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
            let mut page = match self.request(list.into(), timeout).await {
                Err(error) if has_none(&error) => return Ok(tools),
                page => page?,
            };
            tools.append(page.get_mut("tools").and_then(Value::as_array_mut).unwrap_or(&mut Vec::new()));
            ensure!(
                tools.len() <= MOST_TOOLS && cursors.len() < MOST_PAGES,
                "it lists over {MOST_TOOLS} tools or {MOST_PAGES} pages"
            );
            match page["nextCursor"].as_str().filter(|cursor| !cursor.is_empty()) {
                Some(next) if cursors.insert(next.to_owned()) => cursor = Some(next.to_owned()),
                _ => return Ok(tools),
            }
        }
    }

    pub fn instructions(&self) -> String {
        self.0.peer_info().and_then(|info| info.instructions.clone()).unwrap_or_default()
    }
}
