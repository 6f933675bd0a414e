//! Taking a run up again whose batch may have moved on.

use shotclock_client::control;
use shotclock_core::batch::{Membership, Rest, RunKey};
use shotclock_store::{Home, RunFolder, json_file};

use super::error::{OfflineError, Result};

/// Refuses a run whose item another run has, and puts any other under the budget that its batch has now.
pub(super) fn rejoin_batch(home: &Home, folder: &RunFolder) -> Result<()> {
    let Some(mut membership) = json_file::read::<Membership>(&folder.private.membership())? else {
        return Ok(());
    };
    let is_of_the_item = |other: &RunFolder| {
        RunKey::from_id(&membership.batch, &other.id).is_some_and(|key| key.item == membership.key.item)
    };
    for other in home.runs()?.into_iter().filter(|other| other.id != folder.id && is_of_the_item(other)) {
        let Ok(record) = control::reconciled_record(&other) else { continue };
        let has_failed = Rest::of(&record).is_some_and(|rest| rest.ended.is_some() && !rest.has_passed);
        if !has_failed && record.batch.as_ref() == Some(&membership.batch) {
            return Err(OfflineError::ItemIsTaken {
                run: folder.id.clone(),
                status: record.status(),
                other: other.id,
            });
        }
    }
    let settings = home.batch(&membership.batch)?.settings()?;
    if !membership.has_budget && settings.is_some_and(|settings| settings.budget_usd.is_some()) {
        membership.has_budget = true;
        json_file::write(&folder.private.membership(), &membership)?;
    }
    Ok(())
}
