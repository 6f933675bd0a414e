//! Where a run's files are.

mod batch_folder;
mod claim;
mod folder;
mod home;
mod ownership;
mod private_dir;
mod remote_run;
pub(crate) mod result_file;

pub use self::batch_folder::{BatchFolder, BatchLock, BatchRequest, BatchSettings, BatchSite, RoundFolder};
pub use self::claim::Claim;
pub use self::folder::RunFolder;
pub use self::home::Home;
pub(crate) use self::home::is_id_char;
pub use self::private_dir::PrivateDir;
pub use self::remote_run::{PodLaunch, RemoteRun};
