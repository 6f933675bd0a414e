//! A thread for each batch, which puts its runs in the queue as places come free.

use std::time::Duration;

use shotclock_runner::batch::{self, BatchError, Driver};
use shotclock_store::{BatchFolder, Home};

/// How long a batch rests after a fault, such as a full disk.
const RETRY_INTERVAL: Duration = Duration::from_secs(5);

pub(crate) fn drive(home: Home, driver: Driver) {
    std::thread::spawn(move || {
        let folder = driver.batch().clone();
        let mut result = driver.run(&mut |_| {}).map(drop);
        while let Err(error) = result {
            tracing::error!("batch {}: {error}", folder.id);
            std::thread::sleep(RETRY_INTERVAL);
            result = take_over(&home, &folder)
                .and_then(|driver| driver.map_or(Ok(()), |driver| driver.run(&mut |_| {}).map(drop)));
        }
    });
}

/// Goes on with the batches that the last server was running. Returns those that it cannot, each with the cause.
pub(crate) fn recover(home: &Home) -> shotclock_store::Result<Vec<(String, BatchError)>> {
    let mut failures = Vec::new();
    for folder in home.batches()? {
        match take_over(home, &folder) {
            Ok(Some(driver)) => drive(home.clone(), driver),
            Ok(None) => {}
            Err(error) => failures.push((folder.id, error)),
        }
    }
    Ok(failures)
}

fn take_over(home: &Home, folder: &BatchFolder) -> Result<Option<Driver>, BatchError> {
    if batch::interrupted_on_server(folder)? { Driver::take_over(home, folder) } else { Ok(None) }
}
