//! Where a run reports its cost to its batch: in the state folder, or from a pod, to its server.

use shotclock_client::link::Spent;
use shotclock_store::json_file;

use crate::budget::Report;
use crate::environment::Environment;
use crate::export::Address;

/// `None` unless the run's batch has a cap.
pub(super) fn way_to_budget(environment: &Environment) -> Option<Report> {
    let membership = environment.membership.clone().filter(|membership| membership.has_budget)?;
    let way = || -> Result<Report, Box<dyn std::error::Error>> {
        let address: Option<Address> = json_file::read(&environment.folder.private.link_address())?;
        if let Some(address) = address.filter(|address| address.is_pod) {
            let server = address.client(&environment.folder.id)?;
            return Ok(Box::new(move |cost_usd| {
                server.post("/spending", &Spent { cost_usd }).map_err(|error| error.to_string())
            }));
        }
        let batch = environment.home.batch(&membership.batch)?;
        Ok(Box::new(move |cost_usd| {
            batch.report_cost(membership.key, cost_usd).map_err(|error| error.to_string())
        }))
    };
    // A run that cannot report must not spend.
    Some(way().unwrap_or_else(|error| {
        let error = error.to_string();
        Box::new(move |_| Err(error.clone()))
    }))
}
