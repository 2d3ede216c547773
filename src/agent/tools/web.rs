//! Gives the web tools what they must know of their agent.

use std::sync::{Arc, Weak};

use crate::agent::{Agent, Shared, gate};
use crate::permissions::{Action, Verdict};
use crate::tools::Tool;
use crate::tools::web_fetch::WebFetch;
use crate::tools::web_search::WebSearch;
use crate::workspace::Place;

pub fn tools(agent: &Weak<Agent>, shared: &Shared, place: &Arc<Place>) -> [Arc<dyn Tool>; 2] {
    let (searcher, fetcher) = (agent.clone(), agent.clone());
    let model = Box::new(move || Some(searcher.upgrade()?.model()));
    let may_visit = Box::new(move |host: &str| {
        let visit = Action::Network { host: Some(host.to_owned()) };
        fetcher
            .upgrade()
            .is_some_and(|agent| gate::judge(&agent, "web_fetch", &visit).verdict == Verdict::Allow)
    });
    [
        Arc::new(WebSearch { settings: shared.settings.clone(), client: shared.client.clone(), model }),
        Arc::new(WebFetch { settings: shared.settings.clone(), place: place.clone(), may_visit }),
    ]
}
