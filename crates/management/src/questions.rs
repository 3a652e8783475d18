//! What plans ask of chart repositories. A slow one holds up only the template that needs it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use slipway_api::Chart;
use slipway_chart::FetchError;
use slipway_plan::management::observe::answers::ChartFailure;
use slipway_runtime::errand::Errand;
use slipway_runtime::queue::{Queue, Slot};

/// Nothing tells us when a repository gains a chart or a refusal ends, so we ask again.
pub const ASK_AGAIN: Duration = Duration::from_secs(3);

/// One at a time for each Application.
#[derive(Default)]
pub struct Questions(Mutex<HashMap<String, Question>>);

struct Question {
    chart: Chart,
    errand: Option<Errand<Result<String, FetchError>>>,
    /// It stands while the question is asked again.
    failure: Option<(ChartFailure, Instant)>,
}

impl Questions {
    /// `None` until the repository has answered, which brings on another pass.
    pub async fn ask(
        &self,
        (queue, key, slot): (&Arc<Queue>, &str, &mut Slot),
        chart: &Chart,
        work: impl Future<Output = Result<String, FetchError>> + Send + 'static,
    ) -> Option<Result<String, ChartFailure>> {
        let earlier = self.0.lock().remove(key).filter(|it| it.chart == *chart);
        let mut question = earlier.unwrap_or(Question { chart: chart.clone(), errand: None, failure: None });
        let is_due = question.failure.as_ref().is_none_or(|(_, time)| time.elapsed() >= ASK_AGAIN / 2);
        if is_due && question.errand.is_none() {
            question.errand = Some(Errand::start(queue, key, work));
        }
        if let Some(errand) = &mut question.errand
            && let Some(outcome) = errand.outcome(slot).await
        {
            let Err(error) = outcome else { return outcome.ok().map(Ok) };
            let failure = ChartFailure { reason: error.reason(), message: error.to_string() };
            (question.errand, question.failure) = (None, Some((failure, Instant::now())));
        }
        let failure = question.failure.clone().map(|(failure, _)| Err(failure));
        queue.add_after(key, ASK_AGAIN);
        self.0.lock().insert(key.into(), question);
        failure
    }

    /// Ends a download that no plan needs any more.
    pub fn withdraw(&self, key: &str) {
        self.0.lock().remove(key);
    }
}
